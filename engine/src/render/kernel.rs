//! The render kernel: one resampling pass or a plain copy, with a store generated for the output's format.

use std::{fmt::Write, ops::Range, sync::Arc};

use bytes::Bytes;
use feedmill_pipeline::{Layout, Table};

use super::{
    OnDevice, Span, Surface, X, Y,
    route::{Pass, Placement},
    surface::area,
    weights::PRECISION_BITS,
};
use crate::{
    EngineError,
    gpu::{Address, Gpu, Kernel, Source, Task, wgsl_struct},
};

const THREADS: u32 = 256;
/// Pixels that one thread computes, unless they have so many taps that lavapipe would cut its loops short.
const PIXELS_PER_THREAD: u32 = 16;
pub(super) const MOST_TAPS_PER_THREAD: u32 = 32_768;
/// A store takes four pixels at a time, which fill whole words in every format.
pub(super) const QUAD: u32 = 4;
/// Render jobs follow the decoder's, and stores come last, so that all of a submission share a dispatch.
const FIRST_RANK: u32 = 1 << 8;
const STORE_RANK: u32 = u32::MAX;

wgsl_struct! {
    struct Render {
        source: Address,
        step_along: i32,
        step_across: i32,
        vertical: u32,
        weights: Address,
        /// 0 for a plain copy.
        taps: u32,
        /// The target's pixel `p` is the pass's pixel `origin + direction·p`, or black if that is outside `extent`.
        origin: [i32; 2],
        direction: [i32; 2],
        extent: [u32; 2],
        result: Address,
        width: u32,
        /// Pixels or quads, as the format has it.
        items: u32,
        per_thread: u32,
        table: Address,
    }
}

#[derive(Debug, Clone, Copy)]
pub(crate) enum Format {
    /// A [`Surface`].
    Words,
    Tensor {
        layout: Layout,
        element_bytes: usize,
        has_table: bool,
    },
}

pub(crate) fn compile(gpu: &Gpu, format: Format) -> Result<Arc<Kernel>, EngineError> {
    let name = if matches!(format, Format::Words) { "resample" } else { "resample and store" };
    let source = Source::new::<Render>(name, THREADS).constant("PRECISION_BITS", PRECISION_BITS);
    gpu.compile(source.code(include_str!("render.wgsl")).code(write_function(format)))
}

fn write_function(format: Format) -> String {
    let mut code = "fn write(job: Render, item: u32) {\n".to_owned();
    let mut line = |text: String| writeln!(code, "    {text}").expect("strings grow");
    let Format::Tensor { layout, element_bytes, has_table } = format else {
        line("let rgb = pixel(job, position(job, item));".to_owned());
        line("heap[job.result + item] = rgb.r | (rgb.g << 8u) | (rgb.b << 16u);".to_owned());
        return code + "}";
    };

    line(format!("let at0 = position(job, item * {QUAD}u);"));
    (1..QUAD).for_each(|index| line(format!("let at{index} = advance(job, at{});", index - 1)));
    (0..QUAD).for_each(|index| line(format!("let rgb{index} = pixel(job, at{index});")));
    let value = |pixel: u32, channel: usize| match has_table {
        true => format!("heap[job.table + {}u + rgb{pixel}[{channel}]]", 256 * channel),
        false => format!("rgb{pixel}[{channel}]"),
    };
    let planes: Vec<Vec<String>> = match layout {
        Layout::Hwc => {
            vec![(0..QUAD).flat_map(|pixel| (0..3).map(move |channel| value(pixel, channel))).collect()]
        }
        Layout::Chw => (0..3).map(|channel| (0..QUAD).map(|pixel| value(pixel, channel)).collect()).collect(),
    };
    for (plane, values) in planes.iter().enumerate() {
        let words = values.chunks(4 / element_bytes);
        let start = format!("job.result + ({plane}u * job.items + item) * {}u", words.len());
        for (word, values) in words.enumerate() {
            let parts = values
                .iter()
                .enumerate()
                .map(|(at, value)| format!("({value} << {}u)", 8 * element_bytes * at));
            line(format!("heap[{start} + {word}u] = {};", parts.collect::<Vec<_>>().join(" | ")));
        }
    }
    code + "}"
}

/// Pixels on the device, with a pass that has yet to be run on them.
#[derive(Clone, Copy)]
pub(super) struct Lazy<'a> {
    pub pixels: OnDevice,
    pub pass: Option<&'a Pass>,
}

impl Lazy<'_> {
    /// The pass may be run on only some of its lines, so its source decides their number.
    pub fn extent(self) -> [u32; 2] {
        let mut extent = self.pixels.surface.extent;
        self.pass.inspect(|pass| extent[pass.axis] = pass.extent[pass.axis]);
        extent
    }

    /// Adds the job that writes the result as a surface at `result`. It is the `depth`th of its chain.
    pub fn write_words(self, task: &mut Task, kernel: &Arc<Kernel>, depth: u32, result: Address) -> OnDevice {
        let extent = self.extent();
        let placement = Placement { window: extent.map(Span::of), reversed: [false; 2] };
        let (args, groups) = self.job(task, placement, extent, 1);
        task.job(FIRST_RANK + depth, kernel, Render { result, ..args }, groups);
        OnDevice { base: result, surface: Surface::dense(extent) }
    }

    /// The arguments and workgroups for a target of `size`, whose items have `item_pixels` each.
    fn job(self, task: &mut Task, placement: Placement, size: [u32; 2], item_pixels: u32) -> (Render, u32) {
        let (axis, reversed, taps) =
            self.pass.map_or((X, false, 0), |pass| (pass.axis, pass.reversed, pass.weights.taps));
        let source = self.pixels.surface.reversed_if(axis, reversed);
        let Placement { window, reversed } = placement;
        let items = area(size).div_ceil(item_pixels.into()) as u32;
        let per_thread = (PIXELS_PER_THREAD.min(MOST_TAPS_PER_THREAD / (taps + 1)) / item_pixels).max(1);
        let args = Render {
            source: self.pixels.base.offset(source.origin),
            step_along: source.step[axis] as i32,
            step_across: source.step[1 - axis] as i32,
            vertical: u32::from(axis == Y),
            weights: self.pass.map(|pass| task.upload(&pass.weights.table)).unwrap_or_default(),
            taps,
            origin: [X, Y]
                .map(|axis| if reversed[axis] { window[axis].end - 1 } else { -window[axis].start } as i32),
            direction: reversed.map(|reversed| if reversed { -1 } else { 1 }),
            extent: window.map(Span::len),
            width: size[X],
            items,
            per_thread,
            ..Render::default()
        };
        (args, items.div_ceil(per_thread * THREADS))
    }
}

/// The kernel that writes one output's tensor.
pub(crate) struct Store {
    kernel: Arc<Kernel>,
    layout: Layout,
    element_bytes: usize,
    /// The output's table with a word for each entry, or nothing.
    table: Vec<u32>,
}

impl Store {
    pub fn compile(gpu: &Gpu, layout: Layout, table: Option<&Table>) -> Result<Self, EngineError> {
        let element_bytes = table.map_or(1, |table| table.dtype().size());
        let kernel = compile(gpu, Format::Tensor { layout, element_bytes, has_table: table.is_some() })?;
        let word = |entry: &[u8]| entry.iter().rfold(0, |word, &byte| word << 8 | u32::from(byte));
        let table = table.iter().flat_map(|table| table.bytes().chunks(element_bytes).map(word)).collect();
        Ok(Self { kernel, layout, element_bytes, table })
    }

    pub(super) fn pixel_bytes(&self) -> u64 {
        3 * self.element_bytes as u64
    }

    /// Adds the job that writes a tensor of `size`, with `image` at `placement`.
    pub(super) fn write(
        &self,
        task: &mut Task,
        image: Lazy,
        placement: Placement,
        size: [u32; 2],
    ) -> TensorPlace {
        let (args, groups) = image.job(task, placement, size, QUAD);
        let padded_bytes = u64::from(args.items * QUAD) * self.pixel_bytes();
        let (result, table) = (task.output(padded_bytes / 4), task.upload(&self.table));
        task.job(STORE_RANK, &self.kernel, Render { result, table, ..args }, groups);

        let planes = if self.layout == Layout::Chw { 3 } else { 1 };
        let (stride, len) =
            (padded_bytes as usize / planes, (area(size) * self.pixel_bytes()) as usize / planes);
        TensorPlace { start: result.output_byte(), planes, stride, len }
    }
}

/// Where a tensor lies in its task's output. Each plane is padded to whole quads.
pub(crate) struct TensorPlace {
    start: usize,
    planes: usize,
    stride: usize,
    len: usize,
}

impl TensorPlace {
    pub(super) fn planes(&self) -> impl Iterator<Item = Range<usize>> {
        (0..self.planes).map(|plane| self.start + plane * self.stride).map(|start| start..start + self.len)
    }

    /// As few slices of `output` as make up the tensor.
    pub fn pieces(&self, output: &Bytes) -> Vec<Bytes> {
        if self.stride == self.len {
            return vec![output.slice(self.start..self.start + self.planes * self.len)];
        }
        self.planes().map(|plane| output.slice(plane)).collect()
    }
}

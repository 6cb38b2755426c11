//! One dispatch's worth of work on one image, and the job that does it.

use std::sync::Arc;

use feedmill_pipeline::Routine;

use super::{
    OnDevice, Span, Storage, Window, X, Y,
    calls::{Call, Histogram, Render, items},
    emit::{Calls, Reading, THREADS, Variant, quads_at_once},
    route::{Pass, Placement},
    storage::QUAD,
    surface::{View, area},
};
use crate::{
    EngineError,
    gpu::{Address, Kernel, Task},
};

const QUADS_PER_THREAD: u32 = 4;
/// A copy with a step or two does so little to each quad that fetching its arguments would show.
const COPIED_QUADS_PER_THREAD: u32 = 16;
/// The most that a kernel takes at once.
const QUADS_AT_ONCE: u32 = quads_at_once(1);
/// Lavapipe ends a thread's loops after 65,535 iterations in all. This leaves half of them to the routines.
pub(super) const MOST_TAPS_PER_THREAD: u32 = 32_768;
const PIXELS_PER_HISTOGRAM: u64 = 16_384;
const MOST_HISTOGRAMS: u64 = 256;
/// A table's 256 entries for each of three channels, as an image of floats.
pub(super) const TABLE_EXTENT: [u32; 2] = [256, 1];
/// Stages follow the decoder's jobs, and outputs come last, so that all of a submission share a dispatch.
const FIRST_RANK: u32 = 1 << 8;
const OUTPUT_RANK: u32 = u32::MAX;

pub(crate) type Kernels<'a> = dyn Fn(Variant) -> Result<Arc<Kernel>, EngineError> + 'a;
/// Makes a view's pixels available to a task.
pub(super) type Locate<'a> = dyn FnMut(&mut Task, View) -> OnDevice + 'a;

pub(super) enum Reader<'a> {
    Copy,
    Resample(Pass),
    Gather(&'a feedmill_pipeline::Call),
    /// Gives a table, not pixels.
    Tabulate(&'a feedmill_pipeline::Call),
}

/// A call of a per-pixel routine.
#[derive(Clone, Copy)]
pub(super) struct Step<'a> {
    pub call: &'a feedmill_pipeline::Call,
    pub other: Option<View>,
    /// Stands in for the call's list.
    pub table: Option<View>,
}

pub(super) struct Stage<'a> {
    pub source: View,
    pub reader: Reader<'a>,
    pub placement: Placement,
    pub steps: Vec<Step<'a>>,
    pub extent: [u32; 2],
    pub storage: Storage,
    /// How many stages lie on the longest way to it.
    pub depth: u32,
    pub is_output: bool,
    /// Such a stage is a pass and nothing more.
    pub is_on_host: bool,
}

impl Stage<'_> {
    pub fn inputs(&self) -> impl Iterator<Item = View> {
        self.steps.iter().flat_map(|step| [step.other, step.table]).flatten().chain([self.source])
    }

    pub fn words(&self) -> u64 {
        self.storage.words(self.extent)
    }

    pub fn whole(&self) -> Window {
        self.extent.map(Span::of)
    }

    pub fn host_pass(&self) -> Option<&Pass> {
        match &self.reader {
            Reader::Resample(pass) if self.is_on_host => Some(pass),
            _ => None,
        }
    }

    /// The kernels that it runs, in order.
    pub fn variants(&self) -> impl Iterator<Item = Variant> {
        let (source, target) = (self.source.storage, self.storage);
        let calls = match self.steps[..] {
            [] => Calls::None,
            [step] if self.copies_rows() => Calls::One(step.call.routine),
            _ => Calls::Any,
        };
        let render = |reading| [None, Some(Variant::Render { source, reading, calls, target })];
        let variants = match &self.reader {
            _ if self.is_on_host => [None, None],
            Reader::Copy if self.copies_rows() => render(Reading::CopyRows),
            Reader::Copy => render(Reading::Copy),
            Reader::Resample(pass) => render(Reading::Resample(pass.arithmetic)),
            Reader::Gather(call) => render(Reading::Gather(call.routine)),
            Reader::Tabulate(call) => {
                [Some(Variant::Histogram(source)), Some(Variant::Tabulate(call.routine))]
            }
        };
        variants.into_iter().flatten()
    }

    fn copies_rows(&self) -> bool {
        matches!(self.reader, Reader::Copy)
            && self.storage != Storage::WORDS
            && self.extent[X].is_multiple_of(QUAD)
            && self.placement.window == self.whole()
            && !self.source.is_transposed()
    }

    /// What it does, for people.
    pub fn describe(&self, routines: &[Routine]) -> String {
        let reader = match &self.reader {
            Reader::Copy => "copy".to_owned(),
            Reader::Resample(pass) => format!("resample {}", ["rows", "columns"][pass.axis]),
            Reader::Gather(call) => routines[call.routine].name.to_owned(),
            Reader::Tabulate(call) => return format!("histogram, table for {}", routines[call.routine].name),
        };
        let steps: String =
            self.steps.iter().map(|step| format!(" + {}", routines[step.call.routine].name)).collect();
        let ([from_width, from_height], [width, height]) = (self.source.window.map(Span::len), self.extent);
        format!(
            "{reader}{steps}: {from_width}×{from_height} {} to {width}×{height} {}",
            self.source.storage, self.storage
        )
    }

    /// Adds the jobs that write `band` of the image at `result`. A pass takes only bands of whole lines.
    pub fn lower(
        &self,
        task: &mut Task,
        kernels: &Kernels,
        locate: &mut Locate,
        band: Window,
        result: Address,
    ) -> Result<(), EngineError> {
        let rank = if self.is_output { OUTPUT_RANK } else { FIRST_RANK + 2 * self.depth };
        let mut variants = self.variants();
        let mut next_kernel = || kernels(variants.next().expect("each job has a variant"));
        let (source, Placement { window, reversed }) = self.narrowed(band);
        let mut source = locate(task, source);

        let mut job = Render::default();
        match &self.reader {
            Reader::Copy => {}
            Reader::Resample(pass) => {
                source.surface = source.surface.reversed_if(pass.axis, pass.reversed);
                job.vertical = u32::from(pass.axis == Y);
                (job.weights, job.taps) = (task.upload(&pass.weights.table), pass.weights.taps);
            }
            Reader::Gather(call) => job.gather = upload_call(call, task),
            Reader::Tabulate(call) => {
                let parts = area(source.surface.extent).div_ceil(PIXELS_PER_HISTOGRAM).min(MOST_HISTOGRAMS);
                let (counts, call) = (task.scratch(4 * 256 * parts), upload_call(call, task));
                let job = Histogram { source: source.into(), parts: parts as u32, counts, call, result };
                task.job(rank, &next_kernel()?, job, job.parts);
                task.job(rank + 1, &next_kernel()?, job, 1);
                return Ok(());
            }
        }

        let calls: Vec<_> = self.steps.iter().map(|step| step.lower(task, locate, band)).collect();
        let job = Render {
            source: source.into(),
            origin: [X, Y]
                .map(|axis| if reversed[axis] { window[axis].end - 1 } else { -window[axis].start } as i32),
            direction: reversed.map(|reversed| if reversed { -1 } else { 1 }),
            extent: window.map(Span::len),
            calls: task.upload(&calls),
            call_count: calls.len() as u32,
            first: band.map(|span| span.start as i32),
            size: self.extent.map(|len| len as i32),
            result,
            width: band[X].len(),
            items: items(band.map(Span::len)),
            per_thread: self.quads_per_thread(band, job.taps),
            ..job
        };
        task.job(rank, &next_kernel()?, job, job.items.div_ceil(job.per_thread * THREADS));
        Ok(())
    }

    fn quads_per_thread(&self, band: Window, taps: u32) -> u32 {
        if !self.copies_rows() || self.steps.len() > 2 {
            return (MOST_TAPS_PER_THREAD / (taps + 1)).clamp(1, QUADS_PER_THREAD);
        }
        let rows = items(band.map(Span::len)).div_ceil(THREADS).max(1);
        rows.div_ceil(rows.div_ceil(COPIED_QUADS_PER_THREAD)).next_multiple_of(QUADS_AT_ONCE)
    }

    /// The source and the placement for one band.
    fn narrowed(&self, band: Window) -> (View, Placement) {
        let (mut source, mut placement) = (self.source, self.placement);
        if matches!(self.reader, Reader::Copy | Reader::Resample(_)) {
            for axis in [X, Y].into_iter().filter(|&axis| band[axis] != self.whole()[axis]) {
                let window = placement.window[axis];
                let shown = window.within(band[axis]);
                let lines = shown.shifted(-window.start);
                source = source.narrowed(
                    axis,
                    if placement.reversed[axis] { lines.mirrored(window.len()) } else { lines },
                );
                placement.window[axis] = shown.shifted(-band[axis].start);
            }
        }
        (source, placement)
    }
}

impl Step<'_> {
    fn lower(self, task: &mut Task, locate: &mut Locate, band: Window) -> Call {
        let mut call = Call::new(self.call, task);
        if let Some(other) = self.other {
            call.other = locate(task, other.narrowed(X, band[X]).narrowed(Y, band[Y])).into();
        }
        if let Some(table) = self.table {
            (call.list, call.list_length) = (locate(task, table).base, 3 * TABLE_EXTENT[X]);
        }
        call
    }
}

fn upload_call(call: &feedmill_pipeline::Call, task: &mut Task) -> Address {
    let call = Call::new(call, task);
    task.upload(&[call])
}

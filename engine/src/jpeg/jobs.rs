//! Lowers a baseline JPEG to jobs. The stages, each in its own WGSL file:
//!
//! 1. `tables` builds look-up tables for the Huffman codes.
//! 2. `synchronize` cuts the scan into pieces, and finds the decoder's state at the start of each.
//! 3. `sum` adds up the pieces' block counts.
//! 4. `index` proves those states right, and notes where each block starts.
//! 5. `sum` adds up the pieces' DC differences.
//! 6. `blocks` decodes and transforms only the blocks under the needed region.
//! 7. `colour` upsamples the chroma and converts to RGB.

use std::sync::Arc;

use super::{
    header::{Baseline, ColourSpace},
    huffman::{FIRST_SYMBOL_SHIFT, TABLE_WORDS},
    layout::{
        LOOKUP_SLOTS, PIECE_BYTES, Plane, Scan, THREADS, Tables, distinct_tables, lay_out_plane, lay_out_scan,
    },
};
use crate::{
    EngineError,
    gpu::{Address, Gpu, Kernel, Source, Task, Wgsl, wgsl_struct},
    render::{OnDevice, Span, Window},
};

/// A workgroup may end before its predecessor's last correction. Each further dispatch catches up on those.
const RESUMPTIONS: u32 = 2;
const BLOCK_THREADS: u32 = 128;
const BLOCKS_PER_THREAD: u32 = 2;
const PIXELS_PER_THREAD: u32 = 16;
/// The status word of an image that no stage has objected to. It is not 0, which idle memory would hold.
const DECODED: u32 = 0x600D_F11E;

wgsl_struct! {
    /// Exclusive prefix sums that start anew with each restart segment.
    struct Sum {
        values: Address,
        sums: Address,
        starts: Address,
        count: u32,
    }
}

wgsl_struct! {
    struct Blocks {
        tables: Tables,
        data: Address,
        starts: Address,
        dc_sums: Address,
        index: Address,
        /// In zigzag order: the divisor, and above it the coefficient's place in the block.
        quantization: Address,
        sampling: [u32; 2],
        mcus_across: u32,
        blocks_per_mcu: u32,
        /// The component's first block within an MCU.
        first_in_mcu: u32,
        plane: Plane,
    }
}

wgsl_struct! {
    struct Colour {
        first: Plane,
        second: Plane,
        third: Plane,
        space: u32,
        origin: [u32; 2],
        extent: [u32; 2],
        result: Address,
    }
}

pub(crate) struct Kernels {
    tables: Arc<Kernel>,
    guess: Arc<Kernel>,
    resume: Arc<Kernel>,
    sum: Arc<Kernel>,
    index: Arc<Kernel>,
    blocks: Arc<Kernel>,
    colour: Arc<Kernel>,
}

/// Where a task's output tells whether its image was decoded.
#[derive(Clone, Copy)]
pub(crate) struct Verdict(Address);

impl Verdict {
    pub fn is_decoded(self, output: &[u8]) -> bool {
        output[self.0.output_byte()..].starts_with(&DECODED.to_le_bytes())
    }
}

fn huffman_kernel<Args: Wgsl>(name: &str, threads: u32) -> Source {
    Source::new::<Args>(name, threads)
        .constant("TABLE_WORDS", TABLE_WORDS as u32)
        .constant("FIRST_SYMBOL_SHIFT", FIRST_SYMBOL_SHIFT)
        .constant("LOOKUP_SLOTS", LOOKUP_SLOTS)
        .constant("DECODED", DECODED)
        .code(include_str!("huffman.wgsl"))
}

fn piece_kernel(name: &str) -> Source {
    huffman_kernel::<Scan>(name, THREADS)
        .constant("PIECE_BITS", 8 * PIECE_BYTES)
        .code(include_str!("pieces.wgsl"))
}

impl Kernels {
    pub fn compile(gpu: &Gpu) -> Result<Self, EngineError> {
        let synchronize = |name, resumes: bool| {
            let source = piece_kernel(name).code(format!("const RESUMES = {resumes};"));
            gpu.compile(source.code(include_str!("synchronize.wgsl")))
        };
        let blocks =
            huffman_kernel::<Blocks>("jpeg blocks", BLOCK_THREADS).constant("PER_THREAD", BLOCKS_PER_THREAD);
        let colour = Source::new::<Colour>("jpeg colour", THREADS)
            .constant("PER_THREAD", PIXELS_PER_THREAD)
            .constant("GREY", ColourSpace::Grey as u32)
            .constant("RGB", ColourSpace::Rgb as u32);
        Ok(Self {
            tables: gpu.compile(
                huffman_kernel::<Tables>("jpeg tables", THREADS).code(include_str!("tables.wgsl")),
            )?,
            guess: synchronize("jpeg synchronize", false)?,
            resume: synchronize("jpeg resynchronize", true)?,
            sum: gpu.compile(Source::new::<Sum>("jpeg sum", THREADS).code(include_str!("sum.wgsl")))?,
            index: gpu.compile(piece_kernel("jpeg index").code(include_str!("index.wgsl")))?,
            blocks: gpu.compile(blocks.code(include_str!("blocks.wgsl")))?,
            colour: gpu.compile(colour.code(include_str!("colour.wgsl")))?,
        })
    }

    /// Adds the jobs that decode `region` of the image. `None` if its scan is not plainly valid.
    pub fn lower(&self, image: &Baseline, region: Window, task: &mut Task) -> Option<(OnDevice, Verdict)> {
        let (pairs, pair_of) = distinct_tables(image);
        let scan = lay_out_scan(image, &pairs, &pair_of, task)?;
        let components = image.components.len() as u32;
        let piece_groups = scan.piece_count.div_ceil(THREADS);
        let row = |first: Address, index: u32| first.offset((index * scan.piece_count).into());
        let sum = |values, sums| Sum { values, sums, starts: scan.starts, count: scan.piece_count };
        let mut ranks = 0..;
        let mut next_rank = || ranks.next().expect("the range is endless");

        let rank = next_rank();
        (0..scan.table_count).for_each(|pair| task.job(rank, &self.tables, scan.tables.nth(pair), 1));
        task.job(next_rank(), &self.guess, scan, piece_groups);
        (0..RESUMPTIONS).for_each(|_| task.job(next_rank(), &self.resume, scan, piece_groups));
        task.job(next_rank(), &self.sum, sum(scan.counts, scan.blocks_before), 1);
        task.job(next_rank(), &self.index, scan, piece_groups);
        let rank = next_rank();
        for dc_sums in (0..components).map(|component| row(scan.dc_sums, component)) {
            task.job(rank, &self.sum, sum(dc_sums, dc_sums), 1);
        }

        let rank = next_rank();
        let mut planes = [Plane::default(); 3];
        let mut first_in_mcu = 0;
        for (index, component) in image.components.iter().enumerate() {
            let plane = lay_out_plane(image, component, region, task);
            let quantization: [u32; 64] =
                std::array::from_fn(|at| u32::from(component.quantization[at]) | ZIGZAG[at] << 16);
            let blocks = Blocks {
                tables: scan.tables.nth(pair_of[index]),
                data: scan.data,
                starts: scan.starts,
                dc_sums: row(scan.dc_sums, index as u32),
                index: scan.index,
                quantization: task.upload(&quantization),
                sampling: component.sampling,
                mcus_across: image.mcus()[0],
                blocks_per_mcu: scan.blocks_per_mcu,
                first_in_mcu,
                plane,
            };
            let groups = (plane.blocks[0] * plane.blocks[1]).div_ceil(BLOCK_THREADS * BLOCKS_PER_THREAD);
            task.job(rank, &self.blocks, blocks, groups);
            first_in_mcu += component.sampling[0] * component.sampling[1];
            planes[index] = plane;
        }

        let [first, second, third] = planes;
        let (origin, extent) = (region.map(|span| span.start as u32), region.map(Span::len));
        let result = task.scratch((extent[0] * extent[1]).into());
        let colour =
            Colour { first, second, third, space: image.colour_space as u32, origin, extent, result };
        task.job(
            next_rank(),
            &self.colour,
            colour,
            (extent[0] * extent[1]).div_ceil(THREADS * PIXELS_PER_THREAD),
        );
        Some((OnDevice::dense(result, extent), Verdict(scan.tables.status)))
    }
}

/// Where the nth coefficient of the stream lies in its block: it runs to and fro along the diagonals.
const ZIGZAG: [u32; 64] = {
    let mut places = [0; 64];
    let (mut count, mut step) = (0, 0);
    while count < 64 {
        let (diagonal, along) = (step / 8, step % 8);
        let row = if diagonal % 2 == 0 { 7 - along } else { along };
        if row <= diagonal && diagonal - row < 8 {
            places[count] = 8 * row + diagonal - row;
            count += 1;
        }
        step += 1;
    }
    places
};

//! Where a JPEG's scan, tables and planes lie in its task.

use super::{
    header::{Baseline, Component},
    huffman::{HuffmanTable, TABLE_WORDS},
    scan::unstuff,
};
use crate::{
    gpu::{Address, Task, wgsl_struct},
    render::Window,
};

pub(super) const THREADS: u32 = 256;
pub(super) const PIECE_BYTES: u32 = 128;
/// Bit positions must leave their top bit free for a flag.
const MOST_SCAN_BYTES: usize = 1 << 27;
/// The size of a look-up table: its three ranges in `huffman.wgsl`.
pub(super) const LOOKUP_SLOTS: u32 = 496 + 224 + 256;

wgsl_struct! {
    /// A DC table and an AC table.
    pub(super) struct Tables {
        codes: Address,
        /// [`LOOKUP_SLOTS`] words, each with the DC entry in its low half and the AC entry in its high half.
        lookup: Address,
        status: Address,
    }
}

wgsl_struct! {
    pub(super) struct Scan {
        /// The first of `table_count` distinct pairs, whose codes and look-up tables lie one after the other.
        tables: Tables,
        table_count: u32,
        /// Two bits for each block of an MCU: its pair of tables, and its component.
        block_tables: u32,
        block_components: u32,
        blocks_per_mcu: u32,
        /// After how many blocks the tables repeat. If all share them, the data cannot tell the place in the MCU.
        period: u32,
        data: Address,
        /// For each restart segment and one more: its first piece, and its first bit.
        segments: Address,
        segment_count: u32,
        blocks_per_segment: u32,
        block_count: u32,
        piece_count: u32,
        /// For each workgroup of pieces and one more: the latest exit of the piece before it.
        handovers: Address,
        /// The following have a word for each piece. `starts` is its first bit, flagged if it starts a segment.
        starts: Address,
        entries: Address,
        exits: Address,
        counts: Address,
        blocks_before: Address,
        /// One such row for each of three components.
        dc_sums: Address,
        /// Two words for each block: its piece; and its first AC bit within that, above its DC within that.
        index: Address,
    }
}

wgsl_struct! {
    /// The part of a component that is decoded: one byte per sample.
    pub(super) struct Plane {
        samples: Address,
        first_block: [u32; 2],
        blocks: [u32; 2],
        /// The whole component's extent in samples.
        extent: [u32; 2],
        /// Pixels per sample.
        factor: [u32; 2],
        /// Whether libjpeg interpolates at that factor, or repeats samples.
        is_smooth: u32,
    }
}

impl Baseline<'_> {
    /// Roughly the heap that decoding `region` takes.
    pub fn heap_bytes(&self, region: Window) -> u64 {
        let pixels = u64::from(region[0].len()) * u64::from(region[1].len());
        self.scan.len() as u64 + 8 * u64::from(self.blocks()) + 5 * pixels
    }
}

impl Tables {
    pub(super) fn nth(self, pair: u32) -> Self {
        let codes = self.codes.offset(i64::from(pair) * 2 * TABLE_WORDS as i64);
        Self { codes, lookup: self.lookup.offset((pair * LOOKUP_SLOTS).into()), ..self }
    }
}

/// The distinct pairs of tables, and which one each component uses.
pub(super) fn distinct_tables<'a>(image: &Baseline<'a>) -> (Vec<[HuffmanTable<'a>; 2]>, Vec<u32>) {
    let mut pairs = Vec::new();
    let pair_of = image.components.iter().map(|component| {
        pairs.iter().position(|pair| *pair == component.tables).unwrap_or_else(|| {
            pairs.push(component.tables);
            pairs.len() - 1
        }) as u32
    });
    let pair_of = pair_of.collect();
    (pairs, pair_of)
}

pub(super) fn lay_out_scan(
    image: &Baseline,
    pairs: &[[HuffmanTable; 2]],
    pair_of: &[u32],
    task: &mut Task,
) -> Option<Scan> {
    let (block_count, blocks_per_mcu) = (image.blocks(), image.blocks_per_mcu());
    // A block takes two bits at the least.
    if image.scan.len() > MOST_SCAN_BYTES || image.scan.len() * 4 < block_count as usize {
        return None;
    }
    let (data, ends) = task.upload_with(|input| unstuff(image.scan, input));
    let ends = ends?;
    let blocks_per_segment =
        if image.restart_interval == 0 { block_count } else { image.restart_interval * blocks_per_mcu };
    if ends.len() != block_count.div_ceil(blocks_per_segment) as usize {
        return None;
    }
    let mut segments = vec![[0, 0]];
    let (mut piece_count, mut start) = (0, 0);
    for end in ends {
        piece_count += (end - start).div_ceil(PIECE_BYTES).max(1);
        segments.push([piece_count, 8 * end]);
        start = end;
    }

    let components_of_blocks = (0..).zip(&image.components).flat_map(|(index, component)| {
        std::iter::repeat_n(index, (component.sampling[0] * component.sampling[1]) as usize)
    });
    let pack = |field: &dyn Fn(u32) -> u32| {
        components_of_blocks
            .clone()
            .enumerate()
            .map(|(block, component)| field(component) << (2 * block))
            .sum()
    };
    let codes: Vec<_> = pairs.as_flattened().iter().map(|table| table.words()).collect();
    let pieces = u64::from(piece_count);
    Some(Scan {
        tables: Tables {
            codes: task.upload(&codes),
            lookup: task.scratch(pairs.len() as u64 * u64::from(LOOKUP_SLOTS)),
            status: task.output(1),
        },
        table_count: pairs.len() as u32,
        block_tables: pack(&|component| pair_of[component as usize]),
        block_components: pack(&|component| component),
        blocks_per_mcu,
        period: if pairs.len() == 1 { 1 } else { blocks_per_mcu },
        data,
        segments: task.upload(&segments),
        segment_count: segments.len() as u32 - 1,
        blocks_per_segment,
        block_count,
        piece_count,
        handovers: task.upload(&vec![0u32; piece_count.div_ceil(THREADS) as usize + 1]),
        starts: task.scratch(pieces),
        entries: task.scratch(pieces),
        exits: task.scratch(pieces),
        counts: task.scratch(pieces),
        blocks_before: task.scratch(pieces),
        dc_sums: task.scratch(3 * pieces),
        index: task.scratch(2 * u64::from(block_count)),
    })
}

pub(super) fn lay_out_plane(
    image: &Baseline,
    component: &Component,
    region: Window,
    task: &mut Task,
) -> Plane {
    let whole = image.mcu_blocks();
    let factor = [0, 1].map(|axis| whole[axis] / component.sampling[axis]);
    let extent = [image.size.width.div_ceil(factor[0]), image.size.height.div_ceil(factor[1])];
    let is_smooth = factor == [1, 2] || (matches!(factor, [2, 1 | 2]) && extent[0] > 2);
    let block_span = |axis: usize| {
        let margin = u32::from(is_smooth && factor[axis] == 2);
        let first = (region[axis].start as u32 / factor[axis]).saturating_sub(margin);
        let last = ((region[axis].end as u32 - 1) / factor[axis] + margin).min(extent[axis] - 1);
        (first / 8, last / 8 - first / 8 + 1)
    };
    let ((left, across), (top, down)) = (block_span(0), block_span(1));
    Plane {
        samples: task.scratch(u64::from(across * down) * 64 / 4),
        first_block: [left, top],
        blocks: [across, down],
        extent,
        factor,
        is_smooth: is_smooth.into(),
    }
}

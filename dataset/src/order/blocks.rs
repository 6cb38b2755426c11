//! Shuffles Parquet as the first release did, which its checkpoints need.
//!
//! The row groups, or blocks, are shuffled and then cut into windows. The rows of a window are shuffled together.

use super::random::Key;
use crate::{limits, manifest::Block};

pub(super) fn are_one_window(blocks: &[Block]) -> bool {
    let bytes = blocks.iter().map(|block| block.bytes).fold(0, u64::saturating_add);
    blocks.len() == 1 || !blocks.is_empty() && bytes <= limits::SHUFFLE_WINDOW_BYTES
}

/// The blocks of one epoch.
#[derive(Default)]
pub(super) struct Layout {
    /// In the epoch's order: how many rows come before each block, and its first row in the manifest.
    blocks: Vec<(u64, u64)>,
    /// How many rows come before each window, and then all of them.
    windows: Vec<u64>,
}

impl Layout {
    pub fn new(blocks: &[Block], key: Key) -> Self {
        let first_rows: Vec<_> =
            blocks.iter().scan(0, |next, block| Some(std::mem::replace(next, *next + block.rows))).collect();
        let (mut layout, mut before, mut window_bytes) = (Self::default(), 0, u64::MAX);
        for place in 0..blocks.len() as u64 {
            let index = key.permute(place, blocks.len() as u64) as usize;
            window_bytes = window_bytes.saturating_add(blocks[index].bytes);
            if window_bytes > limits::SHUFFLE_WINDOW_BYTES {
                layout.windows.push(before);
                window_bytes = blocks[index].bytes;
            }
            layout.blocks.push((before, first_rows[index]));
            before += blocks[index].rows;
        }
        layout.windows.push(before);
        layout
    }

    pub fn row(&self, index: u64, key: Key) -> u64 {
        let window = self.windows.partition_point(|&before| before <= index) - 1;
        let (start, end) = (self.windows[window], self.windows[window + 1]);
        let index = start + key.at(window as u64).permute(index - start, end - start);
        let (before, first_row) =
            self.blocks[self.blocks.partition_point(|&(before, _)| before <= index) - 1];
        first_row + (index - before)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn each_row_comes_once_and_a_window_mixes_only_the_blocks_that_fit() {
        let blocks =
            vec![Block { rows: 10, bytes: limits::SHUFFLE_WINDOW_BYTES / 4, chunks: Vec::new() }; 18];
        let key = Key::new("test", &[]);
        let layout = Layout::new(&blocks, key);
        let rows: Vec<_> = (0..180).map(|index| layout.row(index, key)).collect();
        assert_eq!(rows[..8], [95, 22, 93, 119, 120, 21, 125, 115], "checkpoints rely on this order");
        assert!(rows.iter().copied().collect::<BTreeSet<_>>().into_iter().eq(0..180));
        for window in rows.chunks(40) {
            let blocks_in = |rows: &[u64]| rows.iter().map(|row| row / 10).collect::<BTreeSet<_>>().len();
            assert_eq!(blocks_in(window), window.len() / 10);
            assert!(blocks_in(&window[..10]) > 1);
        }
    }
}

//! Finds the Parquet row group of a manifest's row.

use feedmill_proto::v1::ParquetChunk;

use super::Header;

pub(super) struct Groups {
    /// The row after each.
    ends: Vec<u64>,
    /// The decoded bytes of each column, in all of them.
    column_sizes: Vec<u64>,
}

impl Groups {
    pub fn new(header: &Header) -> Self {
        let (mut ends, mut column_sizes) = (Vec::new(), vec![0u64; header.columns.len()]);
        for block in &header.blocks {
            ends.push(ends.last().unwrap_or(&0) + block.rows);
            column_sizes
                .iter_mut()
                .zip(&block.chunks)
                .for_each(|(sum, chunk)| *sum = sum.saturating_add(chunk.size));
        }
        Self { ends, column_sizes }
    }

    /// Those of the group that holds `row`, in the order of the header's columns.
    pub fn chunks(&self, header: &Header, row: u64) -> impl Iterator<Item = ParquetChunk> {
        let block = header.blocks.get(self.ends.partition_point(|&end| end <= row));
        let chunks = block.into_iter().flat_map(|block| &block.chunks);
        chunks.zip(&self.column_sizes).map(|(chunk, &column_size)| ParquetChunk { column_size, ..*chunk })
    }
}

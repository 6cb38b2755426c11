//! Cuts an epoch into the steps of one rank.
//!
//! Every rank has the same number of steps, and together they cover each position once.

use super::Epoch;
use crate::{Error, LastBatch, Result, limits};

/// One row of a batch.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Row {
    /// The place in the epoch, which keys the random draws. Padding has places past the epoch's end.
    pub position: u64,
    /// The row of the manifest. Padding repeats real rows.
    pub id: u64,
    /// False for padding.
    pub valid: bool,
}

/// One rank's steps from a position to the end of an epoch. Steps count from 0 at that position.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Schedule {
    length: u64,
    start: u64,
    batch_size: u64,
    rank: u64,
    world_size: u64,
    last_batch: LastBatch,
}

impl Schedule {
    /// The whole epoch of `length` positions, for rank 0 of 1, with a short last batch.
    pub fn new(length: u64, batch_size: u32) -> Result<Self> {
        if length > limits::EPOCH_LENGTH {
            return Err(Error::EpochLength { length, most: limits::EPOCH_LENGTH });
        }
        if batch_size == 0 {
            return Err(Error::EmptyBatch);
        }
        let batch_size = batch_size.into();
        Ok(Self { length, start: 0, batch_size, rank: 0, world_size: 1, last_batch: LastBatch::Short })
    }

    pub fn for_rank(self, rank: u32, world_size: u32) -> Result<Self> {
        if rank >= world_size {
            return Err(Error::BadRank { rank, world_size });
        }
        Ok(Self { rank: rank.into(), world_size: world_size.into(), ..self })
    }

    /// Resumes at a global position, which any batch size and world size may have reached.
    pub fn starting_at(self, start: u64) -> Result<Self> {
        if start > self.length {
            return Err(Error::StartPastEnd { start, length: self.length });
        }
        Ok(Self { start, ..self })
    }

    pub fn with_last_batch(self, last_batch: LastBatch) -> Self {
        Self { last_batch, ..self }
    }

    pub fn steps(&self) -> u64 {
        let left = self.length - self.start;
        match self.last_batch {
            LastBatch::Drop => left / self.stride(),
            LastBatch::Short | LastBatch::Pad | LastBatch::Fill => left.div_ceil(self.stride()),
        }
    }

    /// The first global position that no rank has taken after `step`: what a checkpoint stores.
    /// A dropped tail is not taken, since a smaller world may still fill batches from it.
    pub fn position_after(&self, step: u64) -> u64 {
        self.start.saturating_add(step.saturating_add(1).saturating_mul(self.stride())).min(self.length)
    }

    /// The rows of this rank's batch at `step`, the valid ones first.
    ///
    /// # Panics
    /// If there is no such step.
    pub fn rows(&self, epoch: &Epoch, step: u64) -> Vec<Row> {
        let valid_length = self.length.min(epoch.valid_length());
        let row = |position| Row { position, id: epoch.row(position), valid: position < valid_length };
        self.positions(step).map(row).collect()
    }

    /// This rank's rows of one step whose `ids` a client has chosen for all ranks, from `start` on.
    /// The batch size gives way to a step that is larger.
    pub fn share_out(&self, start: u64, ids: &[u64]) -> Result<Vec<Row>> {
        let (count, length) = (ids.len() as u64, start.saturating_add(ids.len() as u64));
        if count == 0 {
            return Err(Error::EmptyBatch);
        }
        if length > limits::EPOCH_LENGTH {
            return Err(Error::EpochLength { length, most: limits::EPOCH_LENGTH });
        }
        let batch_size = self.batch_size.max(count.div_ceil(self.world_size));
        // What is to be dropped, the client does not send.
        let last_batch = if self.last_batch == LastBatch::Drop { LastBatch::Short } else { self.last_batch };
        let positions = Self { length, start, batch_size, last_batch, ..*self }.positions(0);
        let row = |position| Row {
            position,
            id: ids[((position - start) % count) as usize],
            valid: position < length,
        };
        Ok(positions.map(row).collect())
    }

    fn positions(&self, step: u64) -> impl Iterator<Item = u64> + use<> {
        assert!(step < self.steps(), "step {step} is past the end of the epoch");
        let first = self.start + step * self.stride();
        let taken = match self.last_batch {
            LastBatch::Fill => self.stride(),
            _ => self.position_after(step) - first,
        };
        let (each, extra) = (taken / self.world_size, taken % self.world_size);
        let own_first = first + self.rank * each + self.rank.min(extra);
        let own = each + u64::from(self.rank < extra);

        let size = if self.last_batch == LastBatch::Pad { self.batch_size } else { 1 };
        let first_padding = self.length + self.rank * size;
        (own_first..own_first + own).chain(first_padding..first_padding + size.saturating_sub(own))
    }

    fn stride(&self) -> u64 {
        self.batch_size * self.world_size
    }
}

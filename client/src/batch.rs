//! What a loader yields.

use std::{ops::AddAssign, time::Duration};

use bytes::Bytes;

use crate::{BadSample, Position, Tensor};

#[derive(Debug)]
pub struct Batch {
    /// One for each of the pipeline's outputs, in its order.
    pub tensors: Vec<Tensor>,
    /// Each row's place in the manifest.
    pub ids: Vec<u64>,
    /// Each row's file, as a path or URL. That of a tar member is its shard's, a slash and its name.
    pub paths: Vec<Bytes>,
    /// False for padding and for substitutes: rows that hold a real sample, but are not to be counted.
    pub valid: Vec<bool>,
    /// The files that were skipped for this batch.
    pub bad_samples: Vec<BadSample>,
    /// Where the job goes on after this batch. The epoch is the batch's own.
    pub next: Position,
    pub times: StageTimes,
}

impl Batch {
    /// One whose rows are still to be prepared.
    pub(crate) fn blank(rows: usize, next: Position) -> Self {
        Self {
            tensors: Vec::new(),
            ids: vec![0; rows],
            paths: vec![Bytes::new(); rows],
            valid: vec![false; rows],
            bad_samples: Vec::new(),
            next,
            times: StageTimes::default(),
        }
    }

    pub fn rows(&self) -> usize {
        self.ids.len()
    }

    pub fn tensor(&self, name: &str) -> Option<&Tensor> {
        self.tensors.iter().find(|tensor| tensor.name() == name)
    }
}

/// Where batches spent their time. Many are on their way at once, so sums can exceed the time that passed.
#[derive(Debug, Clone, Copy, Default)]
pub struct StageTimes {
    /// On the worker, waiting for memory.
    pub queued: Duration,
    /// On the worker, being read, decoded and transformed.
    pub prepare: Duration,
    pub transfer: Duration,
    pub look_up: Duration,
}

impl StageTimes {
    pub fn by_name(self) -> [(&'static str, Duration); 4] {
        let Self { queued, prepare, transfer, look_up } = self;
        [("queued", queued), ("prepare", prepare), ("transfer", transfer), ("look_up", look_up)]
    }
}

impl AddAssign for StageTimes {
    fn add_assign(&mut self, other: Self) {
        self.queued += other.queued;
        self.prepare += other.prepare;
        self.transfer += other.transfer;
        self.look_up += other.look_up;
    }
}

//! How a loader runs. Nothing here changes the samples that a position holds.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;

use crate::{Allocator, Coordinators, Position, Security, Wait};

/// Called several times a second while a loader waits, with how long it has gone without progress.
pub type OnWait = Arc<dyn Fn(&Wait, Duration) + Send + Sync>;

#[derive(Clone)]
pub struct Options {
    /// It uses one at a time, and moves to the next when that fails.
    pub coordinators: Coordinators,
    pub security: Security,
    pub start: Position,
    /// The first epoch that is not wanted. Without it, prefetching always runs on into the next epoch.
    pub end_epoch: Option<u64>,
    /// An earlier job's digest or `listing`. A dataset that no longer has it is refused.
    pub manifest_digest: Option<String>,
    /// The encoded table, if the job's dataset names one. It is sent to each coordinator that asks for it.
    pub table: Option<Bytes>,
    pub form: Form,
    pub prefetch: Prefetch,
    /// The most connections to one worker. One carries 2 to 3 GB/s.
    pub connections: usize,
    /// How long to wait without progress before failing.
    pub timeout: Duration,
    /// Supplies the memory of the tensors that the loader yields. Without it, they are on the heap.
    pub allocator: Option<Arc<dyn Allocator>>,
    pub on_wait: Option<OnWait>,
}

impl Options {
    pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(600);

    pub fn new(coordinators: impl Into<Coordinators>) -> Self {
        Self {
            coordinators: coordinators.into(),
            security: Security::default(),
            start: Position::default(),
            end_epoch: None,
            manifest_digest: None,
            table: None,
            form: Form::default(),
            prefetch: Prefetch::default(),
            connections: 12,
            timeout: Self::DEFAULT_TIMEOUT,
            allocator: None,
            on_wait: None,
        }
    }
}

/// What an output that ends in a normalise or a cast is yielded as. Either way it travels as 8-bit pixels.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Form {
    /// The 8-bit pixels, with the table that the caller is to look them up in.
    #[default]
    Compact,
    /// The declared type, looked up ahead of time on a pool of threads.
    Declared,
}

pub(crate) const LEAST_BATCHES: usize = 2;

/// How far a loader works ahead of its caller: the smallest of the bounds, and at least two batches.
#[derive(Debug, Clone, Copy)]
pub struct Prefetch {
    pub samples: usize,
    /// Each batch on its way has a call and buffers of its own, however small it is.
    pub batches: usize,
    pub bytes: usize,
}

impl Default for Prefetch {
    /// Enough for a GPU to work on large submissions while others are read and sent.
    fn default() -> Self {
        Self { samples: 5120, batches: 256, bytes: 1 << 30 }
    }
}

impl Prefetch {
    pub(crate) fn window(self, batch_size: usize, batch_bytes: usize) -> usize {
        let fitting = self.bytes / batch_bytes.max(1);
        self.samples.div_ceil(batch_size).min(self.batches).min(fitting).max(LEAST_BATCHES)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tightest_bound_sets_the_window() {
        let window = |rows| Prefetch::default().window(rows, rows * 150_528);
        assert_eq!([1, 32, 256, 8192].map(window), [256, 160, 20, 2]);
        assert_eq!(Prefetch::default().window(256, 256 << 20), 4);
    }
}

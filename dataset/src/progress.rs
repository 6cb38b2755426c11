//! Lets a caller watch indexing, and stops the indexing threads when the caller has gone.

use std::sync::{
    Arc,
    atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
};

use crate::{Error, Result};

/// Counts what indexing has found so far. Clones share the count, so poll one while indexing runs.
#[derive(Debug, Clone, Default)]
pub struct Progress(Arc<AtomicU64>);

impl Progress {
    pub fn samples(&self) -> u64 {
        self.0.load(Relaxed)
    }
}

/// The indexing threads' side of a [`Progress`].
#[derive(Clone)]
pub(crate) struct Tally {
    progress: Progress,
    cancelled: Arc<AtomicBool>,
}

/// Cancels its [`Tally`] when dropped.
pub(crate) struct CancelOnDrop(Arc<AtomicBool>);

impl Tally {
    pub fn new(progress: &Progress) -> (Self, CancelOnDrop) {
        let cancelled = Arc::<AtomicBool>::default();
        (Self { progress: progress.clone(), cancelled: cancelled.clone() }, CancelOnDrop(cancelled))
    }

    /// Counts samples, and fails once nobody waits for the result.
    pub fn add(&self, samples: usize) -> Result<()> {
        self.progress.0.fetch_add(samples as u64, Relaxed);
        if self.cancelled.load(Relaxed) { Err(Error::Cancelled) } else { Ok(()) }
    }
}

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}

//! The engine's host threads.

use std::{
    sync::Arc,
    thread::{self, JoinHandle},
};

use rayon::{ThreadPool, ThreadPoolBuildError, ThreadPoolBuilder};

/// A pool that is joined when dropped: drivers crash if a process exits while threads are inside them.
pub(crate) struct Threads {
    pool: ThreadPool,
    /// Each piece of work holds a clone until it ends.
    ticket: Arc<()>,
    /// Fields drop in order, so the pool has told its threads to stop by then.
    _joiner: Joiner,
}

struct Joiner(Vec<JoinHandle<()>>);

impl Threads {
    pub fn start(count: usize) -> Result<Self, ThreadPoolBuildError> {
        let mut handles = Vec::new();
        let pool = ThreadPoolBuilder::new()
            .num_threads(count)
            .panic_handler(|_| tracing::error!("a thread panicked while preparing samples"))
            .spawn_handler(|worker| {
                handles.push(thread::Builder::new().name("prepare".to_owned()).spawn(|| worker.run())?);
                Ok(())
            })
            .build()?;
        Ok(Self { pool, ticket: Arc::default(), _joiner: Joiner(handles) })
    }

    /// Work starts in the order of these calls.
    pub fn spawn(&self, work: impl FnOnce() + Send + 'static) {
        let ticket = self.ticket.clone();
        self.pool.spawn(move || {
            work();
            drop(ticket);
        });
    }

    /// The pieces of work that are queued or running.
    pub fn unfinished(&self) -> usize {
        Arc::strong_count(&self.ticket) - 1
    }
}

impl Drop for Joiner {
    fn drop(&mut self) {
        for handle in self.0.drain(..) {
            let _ = handle.join();
        }
    }
}

//! Says what a loader waits for, and ends a wait that makes no progress.

use std::{
    fmt,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use tokio::sync::watch;

use crate::{Address, Error, OnWait, Options};

const TICK: Duration = Duration::from_millis(100);
const WARN_EVERY: Duration = Duration::from_secs(10);

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Wait {
    pub on: Awaited,
    /// The latest failure since anything succeeded.
    pub failure: Option<Arc<str>>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Awaited {
    Coordinator(Address),
    Listing {
        files: u64,
    },
    /// None of the workers that are registered can take the next batch.
    AnyWorker {
        registered: u32,
    },
    Worker(Arc<str>),
}

impl fmt::Display for Wait {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.on {
            Awaited::Coordinator(address) => write!(f, "the coordinator at {address}"),
            Awaited::Listing { files } => write!(f, "the dataset's listing, which has found {files} files"),
            Awaited::AnyWorker { registered: 0 } => {
                write!(f, "a worker: none is registered; start one with `feedmill worker`")
            }
            Awaited::AnyWorker { registered } => write!(f, "a usable worker among {registered} registered"),
            Awaited::Worker(address) => write!(f, "the next batch from worker {address}"),
        }?;
        self.failure.iter().try_for_each(|failure| write!(f, " (last failure: {failure})"))
    }
}

/// What a loader and the task behind it both count or read.
#[derive(Default)]
pub(crate) struct Tally {
    waited_nanoseconds: AtomicU64,
    pub retries: AtomicU64,
}

impl Tally {
    pub fn waited(&self) -> Duration {
        Duration::from_nanos(self.waited_nanoseconds.load(Relaxed))
    }
}

/// Counts only the time that the caller spends waiting, and adds up waits that were cancelled.
pub(crate) struct Patience {
    timeout: Duration,
    on_wait: Option<OnWait>,
    pub tally: Arc<Tally>,
    without_progress: Duration,
    warnings: u32,
    listed_files: u64,
}

impl Patience {
    pub fn new(options: &Options) -> Self {
        Self {
            timeout: options.timeout,
            on_wait: options.on_wait.clone(),
            tally: Arc::default(),
            without_progress: Duration::ZERO,
            warnings: 0,
            listed_files: 0,
        }
    }

    pub async fn wait<T>(
        &mut self,
        why: &watch::Receiver<Wait>,
        future: impl Future<Output = T>,
    ) -> Result<T, Error> {
        tokio::pin!(future);
        loop {
            let stopwatch = Stopwatch(Instant::now(), self);
            let result = tokio::time::timeout(TICK, &mut future).await;
            drop(stopwatch);
            if let Ok(result) = result {
                self.start_over();
                return Ok(result);
            }
            let wait = why.borrow().clone();
            self.bear(wait)?;
        }
    }

    fn bear(&mut self, wait: Wait) -> Result<(), Error> {
        if let Awaited::Listing { files } = wait.on
            && files > self.listed_files
        {
            self.listed_files = files;
            self.start_over();
        }
        let waited = self.without_progress;
        if waited >= self.timeout {
            self.start_over();
            return Err(Error::TimedOut { waited, wait: Box::new(wait) });
        }
        if let Some(on_wait) = &self.on_wait {
            on_wait(&wait, waited);
        }
        if waited >= WARN_EVERY * (self.warnings + 1) {
            self.warnings += 1;
            tracing::warn!(seconds = waited.as_secs(), "waiting for {wait}");
        }
        Ok(())
    }

    fn start_over(&mut self) {
        self.without_progress = Duration::ZERO;
        self.warnings = 0;
    }
}

struct Stopwatch<'a>(Instant, &'a mut Patience);

impl Drop for Stopwatch<'_> {
    fn drop(&mut self) {
        let elapsed = self.0.elapsed();
        self.1.tally.waited_nanoseconds.fetch_add(elapsed.as_nanos() as u64, Relaxed);
        // A far longer tick means that this process was suspended, which is not the cluster's fault.
        self.1.without_progress += elapsed.min(10 * TICK);
    }
}

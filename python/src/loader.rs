//! The client's loader behind calls that block without the GIL, and that Ctrl-C and `close` can end.

use std::{
    cell::RefCell,
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use feedmill_client::{Checkpoint, Error, FieldKind, GivenStep, Options, PipelineChange, Position, Spec};
use parking_lot::ReentrantMutex;
use pyo3::prelude::*;

use crate::{
    batch::Batch,
    error::{CheckpointError, FeedmillError, raise},
    host::Host,
    process::{ParentOnly, refuse_forked},
    settings::{JobSettings, RunSettings},
    stats::Stats,
};

#[pyclass(frozen, module = "feedmill._native")]
pub(crate) struct Loader {
    /// Reentrant, so that a signal handler that interrupts a call gets an error and not a deadlock.
    open: ParentOnly<ReentrantMutex<RefCell<Option<Open>>>>,
    closed: AtomicBool,
}

struct Open {
    client: feedmill_client::Loader,
    host: Arc<Host>,
}

#[derive(IntoPyObject)]
struct Info {
    listing: String,
    samples: u64,
    classes: BTreeMap<String, i64>,
    field_kinds: BTreeMap<String, &'static str>,
    epoch_length: u64,
    batches_per_epoch: u64,
    batches_left: u64,
    window: usize,
    warnings: Vec<String>,
}

#[pymethods]
impl Loader {
    #[new]
    fn open(py: Python<'_>, job: JobSettings, run: RunSettings) -> PyResult<Self> {
        let (table, job) = (job.table(), job.into_job()?);
        // What is wrong with the job is found before a device is opened.
        Spec::new(&job).map_err(raise)?;
        refuse_forked()?;
        py.detach(|| {
            let host = Host::shared(&run)?;
            // It prepares nothing until `go` has named its start.
            let idle = Options { table, end_epoch: Some(0), ..host.options() };
            let opening = feedmill_client::Loader::open(job, run.over(idle)?);
            let client = host.threads.wait(opening, || Ok(()))?.map_err(raise)?;
            let open = ReentrantMutex::new(RefCell::new(Some(Open { client, host })));
            Ok(Self { open: ParentOnly::new(open), closed: AtomicBool::new(false) })
        })
    }

    /// The next batch, or `None` at the end of the epoch. Signal handlers may use the loader meanwhile.
    fn next(&self, py: Python<'_>) -> PyResult<Option<Batch>> {
        loop {
            let attempt = self.with(py, |Open { client, host }| {
                host.threads.briefly(client.next()).transpose().map_err(raise)
            })?;
            match attempt {
                Some(batch) => return batch.map(|batch| Batch::new(py, batch)).transpose(),
                None => py.check_signals()?,
            }
        }
    }

    /// The epoch's next batch if it has arrived. A failure is left for `next`, which repeats it.
    fn next_if_ready(&self, py: Python<'_>) -> PyResult<Option<Batch>> {
        let ready = self.with(py, |Open { client, host }| {
            let is_ready = client.left_in_epoch() > 0 && client.stats().ready > 0;
            Ok(is_ready.then(|| host.threads.briefly(client.next())?.ok()?).flatten())
        })?;
        ready.map(|batch| Batch::new(py, batch)).transpose()
    }

    /// Goes to a position of `job`, and keeps what was prefetched if it can.
    fn go(
        &self,
        py: Python<'_>,
        job: JobSettings,
        epoch: u64,
        offset: u64,
        end_epoch: Option<u64>,
    ) -> PyResult<()> {
        let (job, start) = (job.into_job()?, Position { epoch, offset });
        self.with(py, |Open { client, host }| self.wait(host, client.change(job, start, end_epoch)))
    }

    /// Adds a step to a streamed job.
    fn give(&self, py: Python<'_>, position: u64, ids: Vec<u64>) -> PyResult<()> {
        self.with(py, |open| {
            open.client.give(GivenStep { position, ids });
            Ok(())
        })
    }

    fn checkpoint(&self, py: Python<'_>) -> PyResult<String> {
        self.with(py, |open| Ok(to_json(&open.client.checkpoint())))
    }

    /// `checkpoint` in this release's terms.
    fn upgraded(&self, py: Python<'_>, checkpoint: &str) -> PyResult<String> {
        let checkpoint = parse(checkpoint)?;
        self.with(py, |open| Ok(to_json(&checkpoint.upgraded(open.client.info()))))
    }

    /// Fails if `checkpoint` is none, or if it does not belong to the job that `current` was taken from.
    #[staticmethod]
    fn check(checkpoint: &str, current: &str, allow_pipeline_change: bool) -> PyResult<()> {
        let change = if allow_pipeline_change { PipelineChange::Allow } else { PipelineChange::Refuse };
        parse(checkpoint)?.resume(&parse(current)?, change).map(drop).map_err(raise)
    }

    fn labels(&self, py: Python<'_>) -> PyResult<Vec<i64>> {
        self.with(py, |Open { client, host }| self.wait(host, client.labels()))
    }

    fn info(&self, py: Python<'_>) -> PyResult<Info> {
        self.with(py, |Open { client, .. }| {
            let info = client.info();
            let kind = |name: &str| FieldKind::try_from(info.field_kinds[name]).unwrap_or_default();
            Ok(Info {
                listing: info.listing.clone(),
                samples: info.samples,
                classes: info.classes.clone(),
                field_kinds: info
                    .field_kinds
                    .keys()
                    .map(|name| (name.clone(), kind(name).as_str_name()))
                    .collect(),
                epoch_length: info.epoch_length,
                batches_per_epoch: info.batches_per_epoch,
                batches_left: client.left_in_epoch(),
                window: client.window(),
                warnings: info.warnings.clone(),
            })
        })
    }

    fn stats(&self, py: Python<'_>) -> PyResult<Stats> {
        self.with(py, |open| Ok(Stats(open.client.stats())))
    }

    /// Ends the job, and any wait for it on another thread.
    fn close(&self, py: Python<'_>) {
        self.closed.store(true, Relaxed);
        if refuse_forked().is_ok() {
            py.detach(|| drop(self.open.lock().try_borrow_mut().map(|mut open| open.take())));
        }
    }
}

impl Loader {
    fn with<T: Send>(
        &self,
        py: Python<'_>,
        call: impl FnOnce(&mut Open) -> PyResult<T> + Send,
    ) -> PyResult<T> {
        refuse_forked()?;
        self.refuse_closed()?;
        py.detach(|| {
            let lock = self.open.lock();
            let mut open = lock.try_borrow_mut().map_err(|_| {
                FeedmillError::new_err(
                    "a signal handler used the loader while it was seeking; use it afterwards",
                )
            })?;
            let result = call(open.as_mut().ok_or_else(closed)?);
            // A signal handler has closed it meanwhile.
            open.take_if(|_| self.closed.load(Relaxed));
            result
        })
    }

    fn wait<T>(&self, host: &Host, future: impl Future<Output = Result<T, Error>>) -> PyResult<T> {
        host.threads.wait(future, || self.refuse_closed())?.map_err(raise)
    }

    fn refuse_closed(&self) -> PyResult<()> {
        if self.closed.load(Relaxed) { Err(closed()) } else { Ok(()) }
    }
}

fn closed() -> PyErr {
    FeedmillError::new_err("the loader is closed; open a new one")
}

fn to_json(checkpoint: &Checkpoint) -> String {
    serde_json::to_string(checkpoint).expect("it has only numbers and text")
}

fn parse(checkpoint: &str) -> PyResult<Checkpoint> {
    // Through a value, so that the error names no line of a text that the user never saw.
    serde_json::from_str(checkpoint).and_then(serde_json::from_value).map_err(|cause| {
        CheckpointError::new_err(format!(
            "this is no loader's state ({cause}); give what state_dict returned"
        ))
    })
}

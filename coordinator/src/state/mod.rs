//! Workers, jobs, and which worker has which batch. Nothing here does I/O or reads a clock.
//!
//! ```text
//! credited ──▶ due ──placed──▶ leased ──fetched──▶ gone
//!               ▲                │ └──late──▶ leased to one more worker
//!               └──── its last lease failed, or that worker left
//! ```
//!
//! The earliest due batch is always placed first.

mod job;
#[cfg(test)]
mod tests;

use std::{
    collections::{BTreeMap, HashMap},
    ops::Range,
    sync::Arc,
    time::{Duration, Instant},
};

use feedmill_proto::{
    transport::HEARTBEAT_INTERVAL,
    v1::{Heartbeat, WorkerStatus},
};
use tokio::sync::mpsc::UnboundedSender;

use self::job::Job;

/// A worker that has been silent for this long is gone.
const SILENCE: Duration = HEARTBEAT_INTERVAL.saturating_mul(4);

/// Names a job, or one registration of a worker.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct CallId(pub u64);

pub(crate) enum Event {
    Heartbeat(CallId, Heartbeat),
    Opened {
        job: CallId,
        batches: Range<u64>,
        batch_size: u32,
        decisions: UnboundedSender<Decision>,
    },
    Credit {
        job: CallId,
        below: u64,
    },
    Fetched {
        job: CallId,
        batch: u64,
    },
    Failed {
        job: CallId,
        batch: u64,
        worker: String,
    },
    /// A job's or a worker's call has ended.
    Ended(CallId),
    Tick,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Decision {
    Assign { batch: u64, worker: Arc<str> },
    Unplaced { workers: usize },
}

struct Worker {
    call: CallId,
    heartbeat: Heartbeat,
    heard_at: Instant,
    /// The samples of its leases.
    assigned: u64,
    /// What it held beyond those at its last heartbeat: work from other coordinators.
    foreign: u64,
}

/// By address.
type Workers = BTreeMap<Arc<str>, Worker>;

#[derive(Default)]
pub(crate) struct State {
    workers: Workers,
    jobs: HashMap<CallId, Job>,
}

impl State {
    pub fn apply(&mut self, event: Event, now: Instant) {
        match event {
            Event::Heartbeat(call, heartbeat) => self.hear(call, heartbeat, now),
            Event::Opened { job, batches, batch_size, decisions } => {
                self.jobs.insert(job, Job::new(batches, batch_size, decisions));
            }
            Event::Credit { job, below } => self.change(job, now, |job, _| job.credit(below)),
            Event::Fetched { job, batch } => {
                self.change(job, now, |job, workers| job.fetched(batch, workers, now));
            }
            Event::Failed { job, batch, worker } => {
                self.change(job, now, |job, workers| job.failed(batch, &worker, workers, now));
            }
            Event::Ended(call) => match self.jobs.remove(&call) {
                Some(job) => job.close(&mut self.workers),
                None => self.remove_workers("its call ended", now, |worker| worker.call == call),
            },
            Event::Tick => {
                self.remove_workers("it fell silent", now, |worker| now - worker.heard_at > SILENCE);
                for job in self.jobs.values_mut() {
                    job.place_due(&mut self.workers, now);
                    job.copy_late(&mut self.workers, now);
                }
            }
        }
    }

    pub fn workers(&self) -> Vec<WorkerStatus> {
        let status = |worker: &Worker| WorkerStatus {
            heartbeat: Some(worker.heartbeat.clone()),
            assigned_samples: worker.assigned,
        };
        self.workers.values().map(status).collect()
    }

    fn change(&mut self, job: CallId, now: Instant, change: impl FnOnce(&mut Job, &mut Workers)) {
        if let Some(job) = self.jobs.get_mut(&job) {
            change(job, &mut self.workers);
            job.place_due(&mut self.workers, now);
        }
    }

    fn hear(&mut self, call: CallId, heartbeat: Heartbeat, now: Instant) {
        if let Some(worker) = self.workers.get_mut(heartbeat.address.as_str()) {
            let foreign = heartbeat.held_samples.saturating_sub(worker.assigned);
            *worker = Worker { call, heartbeat, heard_at: now, foreign, ..*worker };
            return;
        }
        tracing::info!(address = heartbeat.address, adapter = heartbeat.adapter, "a worker joined");
        let address: Arc<str> = heartbeat.address.as_str().into();
        self.workers
            .insert(address.clone(), Worker { call, heartbeat, heard_at: now, assigned: 0, foreign: 0 });
        for job in self.jobs.values_mut() {
            job.forgive(&address);
            job.place_due(&mut self.workers, now);
        }
    }

    fn remove_workers(&mut self, reason: &str, now: Instant, is_gone: impl Fn(&Worker) -> bool) {
        let before = self.workers.len();
        self.workers.retain(|address, worker| {
            if is_gone(worker) {
                tracing::info!(
                    address = &**address,
                    assigned_samples = worker.assigned,
                    reason,
                    "a worker left"
                );
            }
            !is_gone(worker)
        });
        if self.workers.len() < before {
            for job in self.jobs.values_mut() {
                job.recall_lost(&self.workers);
                job.place_due(&mut self.workers, now);
            }
        }
    }
}

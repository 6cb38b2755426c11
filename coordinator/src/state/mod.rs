//! Workers, jobs, and which worker has which batch. Nothing here does I/O or reads a clock.
//!
//! ```text
//! credited ──▶ due ──placed──▶ leased ──fetched──▶ gone
//!               ▲                │ └──late──▶ leased to one more worker
//!               └──── its last lease failed, or that worker left
//! ```
//!
//! The earliest due batch is always placed first.

mod demand;
mod fleet;
mod job;
#[cfg(test)]
mod tests;

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    ops::Range,
    sync::Arc,
    time::{Duration, Instant},
};

use feedmill_pipeline::Needs;
use feedmill_proto::{
    transport::HEARTBEAT_INTERVAL,
    v1::{CoordinatorStatus, FetchFailed, Heartbeat, Progress, RankStatus, Unplaced, WorkerStatus},
};
use tokio::sync::mpsc::UnboundedSender;

use self::{
    fleet::{Fleet, Source, Worker},
    job::Job,
};

/// A worker or a coordinator that has been silent for this long is gone.
const SILENCE: Duration = HEARTBEAT_INTERVAL.saturating_mul(3);

/// Names a job, or one registration of a worker.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct CallId(pub u64);

pub(crate) enum Event {
    Heartbeat(CallId, Heartbeat),
    /// What the other coordinators report, or why that is not known.
    Peers(Result<Vec<CoordinatorStatus>, String>),
    Opened {
        job: CallId,
        batches: Range<u64>,
        rank: RankStatus,
        needs: Needs,
        decisions: UnboundedSender<Decision>,
    },
    Refused,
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
        failure: FetchFailed,
    },
    Progress {
        job: CallId,
        progress: Progress,
    },
    /// A job's or a worker's call has ended.
    Ended(CallId),
    Tick,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Decision {
    Assign { batch: u64, worker: Arc<str>, followers: Option<u32>, has_alternatives: bool },
    Unplaced(Unplaced),
}

/// Since the coordinator started.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Totals {
    pub delivered_samples: u64,
    pub trainer_seconds: f64,
    pub waited_seconds: f64,
    pub refused_ranks: u64,
    /// Batches that were assigned again, by cause.
    pub failed: u64,
    pub late: u64,
    pub recalled: u64,
}

#[derive(Default)]
pub(crate) struct State {
    fleet: Fleet,
    /// Oldest first.
    jobs: BTreeMap<CallId, Job>,
    /// By id, with the time of their latest report.
    peers: HashMap<Arc<str>, (CoordinatorStatus, Instant)>,
    totals: Totals,
}

impl State {
    pub fn apply(&mut self, event: Event, now: Instant) {
        match event {
            Event::Heartbeat(call, heartbeat) => self.hear(Source::Call(call), heartbeat, now),
            Event::Peers(Ok(peers)) => {
                self.fleet.store_failure = None;
                peers.into_iter().for_each(|peer| self.hear_peer(peer, now));
            }
            Event::Peers(Err(failure)) => {
                // Clients reach these workers without Redis, and will say which of them fail.
                let reported =
                    self.fleet.workers.values_mut().filter(|worker| matches!(worker.source, Source::Peer(_)));
                reported.for_each(|worker| worker.heard_at = now);
                self.fleet.store_failure = Some(failure);
            }
            Event::Opened { job, batches, rank, needs, decisions } => {
                let stream = rank.stream;
                self.jobs.insert(job, Job::new(batches, rank, needs, decisions));
                self.find_twins(|other| other == stream);
            }
            Event::Refused => self.totals.refused_ranks += 1,
            Event::Credit { job, below } => self.change(job, now, |job, _, _| job.credit(below)),
            Event::Fetched { job, batch } => self.change(job, now, |job, fleet, totals| {
                totals.delivered_samples += job.fetched(batch, fleet, now);
            }),
            Event::Failed { job, failure } => self.change(job, now, |job, fleet, totals| {
                totals.failed += 1;
                job.failed(failure, fleet, now);
            }),
            Event::Progress { job, progress: Progress { seconds, waited_seconds } } => {
                if seconds.is_normal() && seconds > 0.0 && waited_seconds >= 0.0 {
                    self.change(job, now, |job, _, totals| {
                        totals.trainer_seconds += seconds;
                        totals.waited_seconds += waited_seconds.min(seconds);
                        job.progress(seconds, waited_seconds.min(seconds));
                    });
                }
            }
            Event::Ended(call) => match self.jobs.remove(&call) {
                Some(job) => job.close(&mut self.fleet),
                None => {
                    self.remove_workers("its call ended", now, |worker| worker.source == Source::Call(call))
                }
            },
            Event::Tick => self.tick(now),
        }
    }

    pub fn workers(&self) -> Vec<WorkerStatus> {
        let status = |worker: &Worker| WorkerStatus {
            heartbeat: Some(worker.heartbeat.clone()),
            assigned_samples: worker.assigned,
        };
        self.fleet.workers.values().map(status).collect()
    }

    /// This coordinator's own workers and ranks.
    pub fn report(&self) -> CoordinatorStatus {
        let own = self.fleet.workers.values().filter(|worker| matches!(worker.source, Source::Call(_)));
        let ranks: Vec<_> = self.jobs.values().map(Job::status).collect();
        CoordinatorStatus {
            workers: own.map(|worker| worker.heartbeat.clone()).collect(),
            unmet_demand: demand::unmet(&ranks, self.fleet.mean_rate()),
            ranks,
            store_failure: self.fleet.store_failure.clone().unwrap_or_default(),
            ..CoordinatorStatus::default()
        }
    }

    pub fn peers(&self) -> impl Iterator<Item = &CoordinatorStatus> {
        self.peers.values().map(|(peer, _)| peer)
    }

    pub fn totals(&self) -> Totals {
        self.totals
    }

    fn tick(&mut self, now: Instant) {
        for (reason, is_own) in [
            ("its heartbeats stopped reaching the coordinator", true),
            ("its coordinator stopped reporting to Redis", false),
        ] {
            self.remove_workers(reason, now, |worker| {
                now - worker.heard_at > SILENCE && matches!(worker.source, Source::Call(_)) == is_own
            });
        }
        // A report outlives its coordinator, and must have expired before it is forgotten.
        self.peers.retain(|_, (_, heard_at)| now - *heard_at < 2 * SILENCE);
        self.find_twins(|_| true);
        for job in self.jobs.values_mut() {
            job.place_due(&mut self.fleet, now);
            self.totals.late += job.copy_late(&mut self.fleet, now);
        }
    }

    /// Tells the jobs of the chosen streams where all ranks that get the same batches are.
    fn find_twins(&mut self, is_chosen: impl Fn(u64) -> bool) {
        // A loader that opens its job again has two calls for a while, and must not wait for itself.
        let remote = self.peers().flat_map(|peer| &peer.ranks);
        let remote = remote.map(|rank| (rank.loader, (None, (rank.stream, rank.next_batch))));
        let local = self.jobs.iter().map(|(&call, job)| (job.loader(), (Some(call), job.place())));
        let latest: HashMap<_, _> =
            remote.chain(local).filter(|&(_, (_, (stream, _)))| is_chosen(stream)).collect();
        let mut streams = HashMap::<u64, Vec<u64>>::new();
        for &(_, (stream, next_batch)) in latest.values() {
            streams.entry(stream).or_default().push(next_batch);
        }
        let sorted = streams.into_iter().map(|(stream, mut places)| {
            places.sort_unstable();
            (stream, Arc::from(places))
        });
        let streams: HashMap<u64, Arc<[u64]>> = sorted.collect();
        for (&call, job) in &mut self.jobs {
            if let Some(places) = streams.get(&job.place().0) {
                let is_latest = latest.get(&job.loader()).is_some_and(|&(latest, _)| latest == Some(call));
                job.know_twins(if is_latest { places.clone() } else { Arc::default() });
            }
        }
    }

    fn change(&mut self, job: CallId, now: Instant, change: impl FnOnce(&mut Job, &mut Fleet, &mut Totals)) {
        if let Some(job) = self.jobs.get_mut(&job) {
            change(job, &mut self.fleet, &mut self.totals);
            job.place_due(&mut self.fleet, now);
        }
    }

    fn hear(&mut self, source: Source, heartbeat: Heartbeat, now: Instant) {
        // Batches that wait are placed at the next tick, so that the first of many to join does not get them all.
        if let Some(joined) = self.fleet.hear(source, heartbeat, now) {
            self.jobs.values_mut().for_each(|job| job.welcome(&joined));
        }
    }

    fn hear_peer(&mut self, mut peer: CoordinatorStatus, now: Instant) {
        let id: Arc<str> = peer.id.as_str().into();
        if self.peers.get(&id).is_some_and(|(known, _)| known.sequence >= peer.sequence) {
            return;
        }
        let (source, workers) = (Source::Peer(id.clone()), std::mem::take(&mut peer.workers));
        let listed: HashSet<_> = workers.iter().map(|worker| worker.address.as_str()).collect();
        self.remove_workers("its coordinator lost it", now, |worker| {
            worker.source == source && !listed.contains(worker.heartbeat.address.as_str())
        });
        workers.into_iter().for_each(|worker| self.hear(source.clone(), worker, now));
        self.peers.insert(id, (peer, now));
    }

    fn remove_workers(&mut self, reason: &str, now: Instant, is_gone: impl Fn(&Worker) -> bool) {
        if self.fleet.remove(reason, is_gone) {
            for job in self.jobs.values_mut() {
                self.totals.recalled += job.recall_lost(&self.fleet, now);
                job.place_due(&mut self.fleet, now);
            }
        }
    }
}

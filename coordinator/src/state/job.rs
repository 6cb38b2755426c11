//! One job's batches between credit and delivery.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    ops::Range,
    sync::Arc,
    time::{Duration, Instant},
};

use tokio::sync::mpsc::UnboundedSender;

use super::{Decision, Workers};
use crate::placement::{self, Candidate};

/// The most batches that a job has due or leased, whatever its credit.
const OPEN_BATCHES: usize = 8192;

/// A lease is late after this many times the job's slowest recent batch, and never before the floor.
const LATE_FACTOR: u32 = 4;
const LATE_FLOOR: Duration = Duration::from_secs(5);
/// Stands for the slowest batch until one has arrived. The first also compiles the kernels.
const FIRST_BATCH: Duration = Duration::from_secs(8);

/// How long a job stays away from a worker that failed it. The pause doubles while the failures go on.
const SHORTEST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

pub(super) struct Job {
    /// The batches that have not come due yet.
    coming: Range<u64>,
    credit: u64,
    batch_size: u64,
    due: BTreeSet<u64>,
    /// Oldest first, and never empty.
    leases: BTreeMap<u64, Vec<Lease>>,
    pauses: HashMap<Arc<str>, Pause>,
    slowest_recent: Option<Duration>,
    /// The number of workers of which the client was last told that none can take a batch.
    told_unplaced: Option<usize>,
    decisions: UnboundedSender<Decision>,
}

struct Lease {
    worker: Arc<str>,
    since: Instant,
}

struct Pause {
    length: Duration,
    until: Instant,
}

impl Job {
    pub fn new(batches: Range<u64>, batch_size: u32, decisions: UnboundedSender<Decision>) -> Self {
        Self {
            coming: batches,
            credit: 0,
            batch_size: batch_size.into(),
            due: BTreeSet::new(),
            leases: BTreeMap::new(),
            pauses: HashMap::new(),
            slowest_recent: None,
            told_unplaced: None,
            decisions,
        }
    }

    pub fn credit(&mut self, below: u64) {
        self.credit = self.credit.max(below);
    }

    pub fn fetched(&mut self, batch: u64, workers: &mut Workers, now: Instant) {
        self.due.remove(&batch);
        let leases = self.leases.remove(&batch).unwrap_or_default();
        if let [only] = leases.as_slice() {
            self.forgive(&only.worker);
        }
        if let Some(newest) = leases.last() {
            let fading = self.slowest_recent.unwrap_or_default().mul_f64(0.95);
            self.slowest_recent = Some(fading.max(now - newest.since));
        }
        leases.iter().for_each(|lease| self.release(&lease.worker, workers));
    }

    pub fn failed(&mut self, batch: u64, worker: &str, workers: &mut Workers, now: Instant) {
        let Some(leases) = self.leases.get_mut(&batch) else { return };
        let Some(index) = leases.iter().position(|lease| *lease.worker == *worker) else { return };
        let Lease { worker, .. } = leases.remove(index);
        if leases.is_empty() {
            self.leases.remove(&batch);
            self.due.insert(batch);
        }
        self.release(&worker, workers);

        // Batches that fail together lengthen the pause once.
        let length = match self.pauses.get(&worker) {
            Some(pause) if now < pause.until => return,
            Some(pause) => LONGEST_PAUSE.min(pause.length * 2),
            None => SHORTEST_PAUSE,
        };
        self.pauses.insert(worker, Pause { length, until: now + length });
    }

    pub fn forgive(&mut self, worker: &str) {
        self.pauses.remove(worker);
    }

    /// Takes back the leases of workers that have left.
    pub fn recall_lost(&mut self, workers: &Workers) {
        self.leases.retain(|&batch, leases| {
            leases.retain(|lease| workers.contains_key(&lease.worker));
            if leases.is_empty() {
                self.due.insert(batch);
            }
            !leases.is_empty()
        });
        // The workers that the job stayed away from may be all that is left.
        self.pauses.clear();
    }

    pub fn close(self, workers: &mut Workers) {
        self.leases.values().flatten().for_each(|lease| self.release(&lease.worker, workers));
    }

    pub fn place_due(&mut self, workers: &mut Workers, now: Instant) {
        while self.coming.start < self.credit && self.due.len() + self.leases.len() < OPEN_BATCHES {
            let Some(batch) = self.coming.next() else { break };
            self.due.insert(batch);
        }
        while let Some(&batch) = self.due.first() {
            if !self.lease(batch, workers, now) {
                if self.told_unplaced.replace(workers.len()) != Some(workers.len()) {
                    let _ = self.decisions.send(Decision::Unplaced { workers: workers.len() });
                }
                return;
            }
            self.due.remove(&batch);
        }
    }

    /// Gives late batches to one more worker, if there is one. The client keeps the copy that arrives first.
    pub fn copy_late(&mut self, workers: &mut Workers, now: Instant) {
        let allowed = LATE_FLOOR.max(self.slowest_recent.unwrap_or(FIRST_BATCH) * LATE_FACTOR);
        let newest = self.leases.iter().filter_map(|(&batch, leases)| Some((batch, leases.last()?)));
        let late = newest.filter(|(_, lease)| now - lease.since > allowed);
        for (batch, worker) in late.map(|(batch, lease)| (batch, lease.worker.clone())).collect::<Vec<_>>() {
            if self.lease(batch, workers, now) {
                tracing::info!(batch, worker = &*worker, "a batch is late, so another worker gets it too");
                self.pauses.insert(worker, Pause { length: LONGEST_PAUSE, until: now + LONGEST_PAUSE });
            }
        }
    }

    /// Assigns `batch` to a worker that does not have it yet. False if there is none.
    fn lease(&mut self, batch: u64, workers: &mut Workers, now: Instant) -> bool {
        let holders = self.leases.get(&batch).map_or(&[][..], Vec::as_slice);
        let usable = workers.iter().filter(|&(address, worker)| {
            worker.heartbeat.healthy
                && self.pauses.get(address).is_none_or(|pause| now >= pause.until)
                && holders.iter().all(|lease| lease.worker != *address)
        });
        let candidates = usable.map(|(address, worker)| {
            let rate = Some(worker.heartbeat.samples_per_second).filter(|&rate| rate > 0.0);
            let load = worker.assigned.saturating_add(worker.foreign);
            (address, Candidate { load, rate, is_cpu: worker.heartbeat.is_cpu })
        });
        let Some(worker) = placement::place(candidates, self.batch_size).cloned() else { return false };

        workers.entry(worker.clone()).and_modify(|worker| worker.assigned += self.batch_size);
        self.leases.entry(batch).or_default().push(Lease { worker: worker.clone(), since: now });
        self.told_unplaced = None;
        let _ = self.decisions.send(Decision::Assign { batch, worker });
        true
    }

    fn release(&self, worker: &str, workers: &mut Workers) {
        if let Some(worker) = workers.get_mut(worker) {
            worker.assigned -= self.batch_size;
        }
    }
}

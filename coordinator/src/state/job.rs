//! One job's batches between credit and delivery.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    ops::Range,
    sync::Arc,
    time::{Duration, Instant},
};

use feedmill_pipeline::Needs;
use feedmill_proto::v1::{FetchFailed, RankStatus, Unplaced};
use tokio::sync::mpsc::UnboundedSender;

use super::{Decision, Fleet, Worker};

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
/// How long a job that the remaining workers refuse waits for one that has left to come back.
const RESTART: Duration = Duration::from_secs(30);

/// Ranks that get the same batches share them while they are no further apart than this. It allows for the age
/// of another coordinator's report.
const NEAR_SAMPLES: u64 = 1 << 18;
/// The time over which the rate and the waiting are averaged.
const SMOOTHING_SECONDS: f64 = 3.0;

pub(super) struct Job {
    /// Its `next_batch` stays at the job's start.
    rank: RankStatus,
    needs: Needs,
    first_batch: u64,
    samples_since_progress: u64,
    /// The `next_batch` of every rank with the same stream, in order, and this one's among them.
    twins: (Arc<[u64]>, u64),
    /// The batches that have not come due yet.
    coming: Range<u64>,
    credit: u64,
    batch_size: u64,
    due: BTreeSet<u64>,
    /// Oldest first, and never empty.
    leases: BTreeMap<u64, Vec<Lease>>,
    pauses: HashMap<Arc<str>, Pause>,
    /// The workers that have said that they cannot prepare a batch.
    refusers: HashMap<u64, HashSet<Arc<str>>>,
    last_loss: Option<Instant>,
    slowest_recent: Option<Duration>,
    told_unplaced: Option<Unplaced>,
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
    pub fn new(
        batches: Range<u64>,
        rank: RankStatus,
        needs: Needs,
        decisions: UnboundedSender<Decision>,
    ) -> Self {
        Self {
            first_batch: batches.start,
            samples_since_progress: 0,
            twins: (Arc::default(), u64::MAX),
            coming: batches,
            credit: 0,
            batch_size: rank.batch_size.into(),
            rank,
            needs,
            due: BTreeSet::new(),
            leases: BTreeMap::new(),
            pauses: HashMap::new(),
            refusers: HashMap::new(),
            last_loss: None,
            slowest_recent: None,
            told_unplaced: None,
            decisions,
        }
    }

    /// Its stream, and the first batch in it that the client has not fetched.
    pub fn place(&self) -> (u64, u64) {
        let open = self.due.first().into_iter().chain(self.leases.keys().next());
        (self.rank.stream, self.index_in_stream(open.copied().min().unwrap_or(self.coming.start)))
    }

    pub fn loader(&self) -> u64 {
        self.rank.loader
    }

    pub fn status(&self) -> RankStatus {
        RankStatus { next_batch: self.place().1, ..self.rank.clone() }
    }

    pub fn know_twins(&mut self, places: Arc<[u64]>) {
        self.twins = (places, self.place().1);
    }

    pub fn progress(&mut self, seconds: f64, waited_seconds: f64) {
        let weight = (seconds / SMOOTHING_SECONDS).min(1.0);
        let rate = std::mem::take(&mut self.samples_since_progress) as f64 / seconds;
        self.rank.samples_per_second += weight * (rate - self.rank.samples_per_second);
        self.rank.waiting += weight * (waited_seconds / seconds - self.rank.waiting);
    }

    pub fn credit(&mut self, below: u64) {
        self.credit = self.credit.max(below);
    }

    /// Gives the samples that this delivers, which are none for a second copy.
    pub fn fetched(&mut self, batch: u64, fleet: &mut Fleet, now: Instant) -> u64 {
        let is_open = self.due.remove(&batch) || self.leases.contains_key(&batch);
        let leases = self.leases.remove(&batch).unwrap_or_default();
        self.refusers.remove(&batch);
        if let [only] = leases.as_slice() {
            self.pauses.remove(&only.worker);
        }
        if let Some(newest) = leases.last() {
            let fading = self.slowest_recent.unwrap_or_default().mul_f64(0.95);
            self.slowest_recent = Some(fading.max(now - newest.since));
        }
        leases.iter().for_each(|lease| self.release(&lease.worker, fleet));
        let samples = if is_open { self.batch_size } else { 0 };
        self.samples_since_progress += samples;
        samples
    }

    pub fn failed(
        &mut self,
        FetchFailed { batch, worker, refusal }: FetchFailed,
        fleet: &mut Fleet,
        now: Instant,
    ) {
        let Some(leases) = self.leases.get_mut(&batch) else { return };
        let Some(index) = leases.iter().position(|lease| *lease.worker == *worker) else { return };
        let Lease { worker, .. } = leases.remove(index);
        if leases.is_empty() {
            self.leases.remove(&batch);
            self.due.insert(batch);
        }
        self.release(&worker, fleet);
        if !refusal.is_empty() {
            self.refusers.entry(batch).or_default().insert(worker.clone());
            if !self.pauses.contains_key(&worker) {
                tracing::warn!(
                    worker = &*worker,
                    dataset = self.rank.dataset,
                    refusal,
                    "a worker cannot serve a job"
                );
            }
        }

        // Batches that fail together lengthen the pause once.
        let length = match self.pauses.get(&worker) {
            Some(pause) if now < pause.until => return,
            Some(pause) => LONGEST_PAUSE.min(pause.length * 2),
            None => SHORTEST_PAUSE,
        };
        self.pauses.insert(worker, Pause { length, until: now + length });
    }

    /// A worker that joins may have been put right.
    pub fn welcome(&mut self, worker: &str) {
        self.pauses.remove(worker);
        self.refusers.values_mut().for_each(|refusers| _ = refusers.remove(worker));
    }

    /// Takes back the leases of workers that have left, and gives the number of batches that are due again.
    pub fn recall_lost(&mut self, fleet: &Fleet, now: Instant) -> u64 {
        self.last_loss = Some(now);
        let before = self.due.len();
        self.leases.retain(|&batch, leases| {
            leases.retain(|lease| fleet.workers.contains_key(&lease.worker));
            if leases.is_empty() {
                self.due.insert(batch);
            }
            !leases.is_empty()
        });
        // The workers that the job stayed away from may be all that is left.
        self.pauses.clear();
        (self.due.len() - before) as u64
    }

    pub fn close(self, fleet: &mut Fleet) {
        self.leases.values().flatten().for_each(|lease| self.release(&lease.worker, fleet));
    }

    pub fn place_due(&mut self, fleet: &mut Fleet, now: Instant) {
        while self.coming.start < self.credit && self.due.len() + self.leases.len() < OPEN_BATCHES {
            let Some(batch) = self.coming.next() else { break };
            self.due.insert(batch);
        }
        while let Some(&batch) = self.due.first() {
            if !self.lease(batch, fleet, now, |_| true) {
                let unplaced = fleet.unplaced(&self.needs);
                if self.told_unplaced.replace(unplaced.clone()).as_ref() != Some(&unplaced) {
                    let _ = self.decisions.send(Decision::Unplaced(unplaced));
                }
                return;
            }
            self.due.remove(&batch);
        }
    }

    /// Gives late batches to one more worker, and counts them. The client keeps the copy that arrives first.
    pub fn copy_late(&mut self, fleet: &mut Fleet, now: Instant) -> u64 {
        let allowed = LATE_FLOOR.max(self.slowest_recent.unwrap_or(FIRST_BATCH) * LATE_FACTOR);
        // In an overloaded cluster every batch is late, and copies would only add to the load.
        let has_time = |worker: &Worker| {
            let worker = worker.candidate();
            worker.rate.is_none_or(|rate| worker.load as f64 / rate < allowed.as_secs_f64())
        };
        let newest = self.leases.iter().filter_map(|(&batch, leases)| Some((batch, leases.last()?)));
        let late = newest.filter(|(_, lease)| now - lease.since > allowed);
        let mut copies = 0;
        for (batch, worker) in late.map(|(batch, lease)| (batch, lease.worker.clone())).collect::<Vec<_>>() {
            if !self.lease(batch, fleet, now, has_time) {
                break;
            }
            tracing::info!(batch, worker = &*worker, "a batch is late, so another worker gets it too");
            self.pauses.insert(worker, Pause { length: LONGEST_PAUSE, until: now + LONGEST_PAUSE });
            copies += 1;
        }
        copies
    }

    /// Assigns `batch` to a worker that suits and does not have it yet. False if there is none.
    fn lease(
        &mut self,
        batch: u64,
        fleet: &mut Fleet,
        now: Instant,
        suits: impl Fn(&Worker) -> bool,
    ) -> bool {
        let holders = self.leases.get(&batch).map_or(&[][..], Vec::as_slice);
        let is_usable = |address: &str, worker: &Worker| {
            self.pauses.get(address).is_none_or(|pause| now >= pause.until)
                && holders.iter().all(|lease| *lease.worker != *address)
                && suits(worker)
                && self.needs.are_met_by(worker.heartbeat.abilities.as_ref())
        };
        let index = self.index_in_stream(batch);
        let followers = self.followers(index);
        let shared = followers.map(|_| self.rank.stream.wrapping_add(index));
        let has_refused = |address: &str| self.refusers.get(&batch).is_some_and(|all| all.contains(address));
        let untried = |address: &str, worker: &Worker| !has_refused(address) && is_usable(address, worker);
        let chosen = fleet.choose(self.batch_size, shared, untried);
        let Some(worker) = chosen.or_else(|| fleet.choose(self.batch_size, shared, is_usable)) else {
            return false;
        };
        let has_alternatives = self.last_loss.is_some_and(|loss| now - loss < RESTART)
            || fleet.workers.iter().any(|(address, other)| {
                *address != worker
                    && !has_refused(address)
                    && self.needs.are_met_by(other.heartbeat.abilities.as_ref())
            });

        fleet.workers.entry(worker.clone()).and_modify(|worker| worker.assigned += self.batch_size);
        self.leases.entry(batch).or_default().push(Lease { worker: worker.clone(), since: now });
        self.told_unplaced = None;
        let _ = self.decisions.send(Decision::Assign { batch, worker, followers, has_alternatives });
        true
    }

    fn index_in_stream(&self, batch: u64) -> u64 {
        self.rank.next_batch.saturating_add(batch - self.first_batch)
    }

    /// If other ranks are near the batch with this index, how many of them have yet to fetch it.
    fn followers(&self, index: u64) -> Option<u32> {
        let ((places, own), near) = (&self.twins, NEAR_SAMPLES / self.batch_size);
        let first = index.saturating_sub(near);
        let others_up_to = |last: u64| {
            let all = places.partition_point(|&place| place <= last)
                - places.partition_point(|&place| place < first);
            all.saturating_sub((first..=last).contains(own).into()) as u32
        };
        (others_up_to(index.saturating_add(near)) > 0).then(|| others_up_to(index))
    }

    fn release(&self, worker: &str, fleet: &mut Fleet) {
        if let Some(worker) = fleet.workers.get_mut(worker) {
            worker.assigned -= self.batch_size;
        }
    }
}

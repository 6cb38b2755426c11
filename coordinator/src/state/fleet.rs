//! The workers, whether they are registered here or with another coordinator.

use std::{
    collections::BTreeMap,
    ops::Bound::{Excluded, Unbounded},
    sync::Arc,
    time::Instant,
};

use feedmill_client::short_digest;
use feedmill_pipeline::Needs;
use feedmill_proto::v1::{Heartbeat, Unplaced};

use super::CallId;
use crate::placement::{self, Candidate};

/// In a larger fleet, each batch chooses among so many workers, which take turns at being looked at.
const CANDIDATES: usize = 32;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Source {
    Call(CallId),
    /// The id of the coordinator that reports it.
    Peer(Arc<str>),
}

pub(super) struct Worker {
    pub source: Source,
    pub heartbeat: Heartbeat,
    pub heard_at: Instant,
    /// The samples of its leases.
    pub assigned: u64,
    /// What it held beyond those at its last heartbeat: work from other coordinators.
    foreign: u64,
    name_digest: u64,
}

#[derive(Default)]
pub(super) struct Fleet {
    /// By address.
    pub workers: BTreeMap<Arc<str>, Worker>,
    /// Why workers of other coordinators may be missing.
    pub store_failure: Option<String>,
    /// How the latest worker left, unless one has joined since.
    last_loss: Option<(String, Source)>,
    last_candidate: Arc<str>,
}

impl Worker {
    pub fn candidate(&self) -> Candidate {
        Candidate {
            load: self.assigned.saturating_add(self.foreign),
            rate: Some(self.heartbeat.samples_per_second).filter(|&rate| rate > 0.0),
            is_cpu: self.heartbeat.is_cpu,
            name_digest: self.name_digest,
        }
    }
}

impl Fleet {
    /// Gives the worker's address if it is new.
    pub fn hear(&mut self, source: Source, heartbeat: Heartbeat, now: Instant) -> Option<Arc<str>> {
        if let Some(worker) = self.workers.get_mut(heartbeat.address.as_str()) {
            // Its own word is fresher than a peer's.
            if !matches!((&worker.source, &source), (Source::Call(_), Source::Peer(_))) {
                let foreign = heartbeat.held_samples.saturating_sub(worker.assigned);
                *worker = Worker { source, heartbeat, heard_at: now, foreign, ..*worker };
            }
            return None;
        }
        tracing::info!(address = heartbeat.address, adapter = heartbeat.adapter, "a worker joined");
        let address: Arc<str> = heartbeat.address.as_str().into();
        let name_digest = short_digest(address.as_bytes());
        let worker = Worker { source, heartbeat, heard_at: now, assigned: 0, foreign: 0, name_digest };
        self.workers.insert(address.clone(), worker);
        self.last_loss = None;
        Some(address)
    }

    /// Tells whether any was gone.
    pub fn remove(&mut self, reason: &str, is_gone: impl Fn(&Worker) -> bool) -> bool {
        let before = self.workers.len();
        self.workers.retain(|address, worker| {
            let is_gone = is_gone(worker);
            if is_gone {
                tracing::info!(
                    address = &**address,
                    assigned_samples = worker.assigned,
                    reason,
                    "a worker left"
                );
                self.last_loss =
                    Some((format!("worker {address} left because {reason}"), worker.source.clone()));
            }
            !is_gone
        });
        self.workers.len() < before
    }

    /// The worker for a batch. With a `shared` key, every job that asks for that batch gets the same.
    pub fn choose(
        &mut self,
        samples: u64,
        shared: Option<u64>,
        is_usable: impl Fn(&str, &Worker) -> bool,
    ) -> Option<Arc<str>> {
        let last = &*self.last_candidate;
        let later = self.workers.range::<str, _>((Excluded(last), Unbounded));
        let earlier = self.workers.iter().take_while(|(address, _)| ***address <= *last);
        let usable = later
            .chain(earlier)
            .filter(|(address, worker)| worker.heartbeat.healthy && is_usable(address, worker));
        let candidates = usable.map(|(address, worker)| (address, worker.candidate()));
        if let Some(key) = shared {
            return placement::place_shared(&candidates.collect::<Vec<_>>(), key).cloned();
        }
        let candidates: Vec<_> = candidates.take(CANDIDATES).collect();
        if let Some(&(last, _)) = candidates.get(CANDIDATES - 1) {
            self.last_candidate = last.clone();
        }
        placement::place(&candidates, samples).cloned()
    }

    /// What a job is told when no worker can take its batch.
    pub fn unplaced(&self, needs: &Needs) -> Unplaced {
        let loss = self.last_loss.as_ref().filter(|_| self.workers.is_empty());
        let cause = self.store_failure.as_ref().map(|failure| format!("the coordinator {failure}"));
        let abilities =
            self.workers.iter().map(|(address, worker)| (&**address, worker.heartbeat.abilities.as_ref()));
        Unplaced {
            workers: self.workers.len() as u32,
            cut_off: cause.is_some() || matches!(loss, Some((_, Source::Peer(_)))),
            cause: cause
                .or(loss.map(|(how, _)| how.clone()))
                .or_else(|| needs.shortfall(abilities))
                .unwrap_or_default(),
        }
    }

    /// Samples per second, of those that have been measured.
    pub fn mean_rate(&self) -> Option<f64> {
        let rates: Vec<_> = self.workers.values().filter_map(|worker| worker.candidate().rate).collect();
        (!rates.is_empty()).then(|| rates.iter().sum::<f64>() / rates.len() as f64)
    }
}

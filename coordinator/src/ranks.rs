//! Tells the ranks of one job, which share a listing, from a new job, which gets a new one.
//!
//! Ranks have no name in common but their settings. So they are counted: the n-th loader that one rank opens belongs
//! with the n-th of each other rank, and the first of those to arrive has the dataset listed. The count is kept in the
//! shared store, and only while that first loader is open and ranks are missing. Losing it costs a new listing.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    sync::{
        Arc, Weak,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use feedmill_client::Spec;
use feedmill_dataset::Manifest;
use parking_lot::Mutex;
use prost::Message;
use tonic::Status;

use crate::{
    Store,
    manifests::{Manifests, listing_name},
    upload::TableRequest,
};

/// One rank's place in a job of several.
#[derive(Clone)]
pub(crate) struct Seat {
    /// A digest of the settings that the ranks have in common.
    pub job: String,
    pub rank: u32,
    ranks: u32,
    loader: u64,
}

impl Seat {
    fn of(spec: &Spec, loader: u64) -> Option<Self> {
        // Pipelines that each read a shard differ, often in their seeds too.
        let (rank, ranks, settings) = match spec.sampling.shard.filter(|shard| shard.count > 1) {
            Some(shard) => (shard.index, shard.count, u64::from(spec.batch_size)),
            None => (spec.rank, spec.world_size, spec.job_id()),
        };
        let job =
            blake3::hash(&[format!("{ranks} {settings} ").into(), spec.dataset.encode_to_vec()].concat());
        (ranks > 1).then(|| Self { job: job.to_string(), rank, ranks, loader })
    }
}

/// Which ranks have come for a listing.
#[derive(Message)]
struct Roll {
    /// The loader that had the dataset listed last, and its coordinator.
    #[prost(fixed64, tag = "1")]
    leader: u64,
    #[prost(string, tag = "2")]
    coordinator: String,
    #[prost(string, tag = "3")]
    listing: String,
    #[prost(uint32, tag = "4")]
    ranks: u32,
    #[prost(btree_map = "uint32, message", tag = "5")]
    arrivals: BTreeMap<u32, Arrivals>,
}

#[derive(Clone, Copy, PartialEq, Message)]
struct Arrivals {
    #[prost(uint32, tag = "1")]
    count: u32,
    /// The latest. A loader that asks again, after a lost call, counts once.
    #[prost(fixed64, tag = "2")]
    loader: u64,
}

impl Roll {
    /// The name of the listing that waits for this rank, if one does.
    fn join(&mut self, seat: &Seat) -> Option<String> {
        let own = self.arrivals.get(&seat.rank).copied().unwrap_or_default();
        if own.loader != seat.loader {
            self.arrivals.values().find(|other| other.count > own.count)?;
            self.count(seat);
        }
        Some(self.listing.clone())
    }

    /// Offers a new listing to the other ranks. Those that are loaders behind stay so, unless the dataset has changed.
    fn lead(&mut self, seat: &Seat, listing: String, coordinator: &str) -> String {
        if listing != self.listing {
            *self = Self { listing, ranks: seat.ranks, ..Self::default() };
        }
        (self.leader, self.coordinator) = (seat.loader, coordinator.to_owned());
        self.count(seat);
        self.listing.clone()
    }

    fn count(&mut self, seat: &Seat) {
        let own = self.arrivals.entry(seat.rank).or_default();
        *own = Arrivals { count: own.count + 1, loader: seat.loader };
    }

    fn is_complete(&self) -> bool {
        let counts: HashSet<_> = self.arrivals.values().map(|arrivals| arrivals.count).collect();
        counts.len() <= 1 && self.arrivals.len() == self.ranks as usize
    }
}

pub(crate) struct Ranks {
    coordinator: String,
    shared: Store,
    /// Serves the ranks of this coordinator while the shared store fails.
    own: Store,
    is_cut_off: AtomicBool,
    /// Ranks that changed a roll at the same time would all have to try again. It holds the jobs that are led from here.
    turn: tokio::sync::Mutex<HashSet<String>>,
    loaders: Mutex<HashMap<u64, Weak<()>>>,
}

/// A loader counts as open while any of its calls holds one.
pub(crate) struct Presence(#[expect(dead_code, reason = "only its count is read")] Arc<()>);

impl Ranks {
    pub fn new(shared: Store, coordinator: &str) -> Self {
        Self {
            coordinator: coordinator.to_owned(),
            shared,
            own: Store::in_memory(),
            is_cut_off: AtomicBool::new(false),
            turn: Default::default(),
            loaders: Mutex::default(),
        }
    }

    pub fn attend(&self, loader: u64) -> Presence {
        let mut loaders = self.loaders.lock();
        let presence = loaders.get(&loader).and_then(Weak::upgrade).unwrap_or_default();
        loaders.insert(loader, Arc::downgrade(&presence));
        Presence(presence)
    }

    /// The manifest for a loader that names none.
    pub async fn first_manifest(
        &self,
        spec: &Spec,
        loader: u64,
        manifests: &Manifests,
        table: TableRequest,
        on_progress: impl Fn(u64),
    ) -> Result<Arc<Manifest>, Status> {
        let Some(seat) = Seat::of(spec, loader) else {
            return manifests.list_anew(&spec.dataset, None, table, on_progress).await;
        };
        if let Some(listing) = self.update(&seat.job, |roll| roll.join(&seat)).await {
            return manifests.find(&spec.dataset, &listing, table, on_progress).await;
        }
        let listed = manifests.list_anew(&spec.dataset, Some(&seat), table, &on_progress).await?;
        let settle = |roll: &mut Roll| {
            roll.join(&seat).unwrap_or_else(|| roll.lead(&seat, listing_name(&listed), &self.coordinator))
        };
        let listing = self.update(&seat.job, settle).await;
        manifests.find(&spec.dataset, &listing, TableRequest::default(), on_progress).await
    }

    /// Keeps the rolls of the jobs that are led from here alive, or removes them.
    pub async fn renew(&self, is_cut_off: bool) {
        self.is_cut_off.store(is_cut_off, Relaxed);
        self.loaders.lock().retain(|_, presence| presence.strong_count() > 0);
        let led = self.turn.lock().await.clone();
        for job in led {
            self.update(&job, |_| ()).await;
        }
    }

    /// Changes a job's roll as one step among all coordinators.
    async fn update<T>(&self, job: &str, change: impl Fn(&mut Roll) -> T) -> T {
        let (mut led, mut stored) = (self.turn.lock().await, Vec::new());
        loop {
            let roll = Roll::decode(stored.as_slice()).ok().filter(|roll| !self.is_abandoned(roll));
            let mut roll = roll.unwrap_or_default();
            let result = change(&mut roll);
            let store = if self.is_cut_off.load(Relaxed) { &self.own } else { &self.shared };
            match store.swap(job, &stored, &roll.encode_to_vec()).await {
                Ok(found) if found == stored => {
                    match roll.coordinator == self.coordinator && !roll.is_complete() {
                        true => led.insert(job.to_owned()),
                        false => led.remove(job),
                    };
                    return result;
                }
                Ok(found) => stored = found,
                Err(_) => self.is_cut_off.store(true, Relaxed),
            }
        }
    }

    fn is_abandoned(&self, roll: &Roll) -> bool {
        roll.coordinator == self.coordinator
            && self.loaders.lock().get(&roll.leader).is_none_or(|presence| presence.strong_count() == 0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each arrival is a rank of two and the name that a listing would have then. Gives the names that they get, in
    /// capitals where the dataset was listed.
    fn listings(arrivals: &[(u32, char)]) -> String {
        let mut roll = Roll::default();
        let arrive = |(loader, &(rank, listing)): (u64, &(u32, char))| {
            let seat = Seat { job: String::new(), rank, ranks: 2, loader };
            let got = roll.join(&seat).unwrap_or_else(|| roll.lead(&seat, listing.into(), "").to_uppercase());
            assert_eq!(roll.join(&seat), Some(got.to_lowercase()), "a loader that asks again counts once");
            got
        };
        (1..).zip(arrivals).map(arrive).collect()
    }

    #[test]
    fn a_rank_shares_the_listing_that_waits_for_it_and_no_older_one() {
        assert_eq!(listings(&[(0, 'a'), (1, 'b'), (1, 'b'), (0, 'c')]), "AaBb");
        // One rank is two loaders ahead.
        assert_eq!(listings(&[(0, 'a'), (0, 'a'), (1, 'a'), (1, 'a'), (0, 'b'), (1, 'c')]), "AAaaBb");
        // The first job never got its second rank.
        assert_eq!(listings(&[(0, 'a'), (0, 'b'), (1, 'b'), (1, 'c'), (0, 'c')]), "ABbCc");
    }
}

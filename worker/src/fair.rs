//! A semaphore that jobs share equally, however much each asks for.
//!
//! It is start-time fair queuing. Each request is stamped with what its job has asked for before, on a clock that
//! advances as requests are granted, and the lowest stamp goes first. An idle job saves nothing up.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use parking_lot::Mutex;
use tokio::sync::oneshot;

pub(crate) struct Fair {
    capacity: u64,
    queue: Mutex<Queue>,
}

/// A stamp, and a number that keeps equal ones in their order of arrival.
type Place = (u64, u64);

#[derive(Default)]
struct Queue {
    free: u64,
    clock: u64,
    arrivals: u64,
    /// The stamp of each job's next request.
    stamps: HashMap<u64, u64>,
    waiting: BTreeMap<Place, (u64, oneshot::Sender<()>)>,
}

/// Gives back its units, or its place in the queue, when it is dropped.
pub(crate) struct Share {
    fair: Arc<Fair>,
    units: u64,
    place: Place,
}

impl Fair {
    pub fn new(capacity: u64) -> Arc<Self> {
        Arc::new(Self { capacity, queue: Mutex::new(Queue { free: capacity, ..Queue::default() }) })
    }

    pub fn capacity(&self) -> u64 {
        self.capacity
    }

    pub fn taken(&self) -> u64 {
        self.capacity - self.queue.lock().free
    }

    /// Waits for `units`, or for all if there are fewer, and charges `cost` to the job.
    pub async fn take(self: &Arc<Self>, job: u64, units: u64, cost: u64) -> Share {
        let (units, (grant, granted)) = (units.min(self.capacity), oneshot::channel());
        let share = {
            let queue = &mut *self.queue.lock();
            let next = queue.stamps.entry(job).or_default();
            let place = (queue.clock.max(*next), queue.arrivals);
            (*next, queue.arrivals) = (place.0 + cost, queue.arrivals + 1);
            queue.waiting.insert(place, (units, grant));
            queue.grant();
            Share { fair: self.clone(), units, place }
        };
        granted.await.expect("only the share takes its place away");
        share
    }
}

impl Queue {
    fn grant(&mut self) {
        while let Some(first) = self.waiting.first_entry().filter(|first| first.get().0 <= self.free) {
            let ((stamp, _), (units, grant)) = first.remove_entry();
            (self.clock, self.free) = (stamp, self.free - units);
            let _ = grant.send(());
        }
        if self.waiting.is_empty() {
            self.stamps.clear();
        } else if self.stamps.len() > 2 * self.waiting.len() {
            self.stamps.retain(|_, stamp| *stamp > self.clock);
        }
    }
}

impl Share {
    /// Whether it has `units`, or could take them without passing a request that waits.
    pub fn grow_to(&mut self, units: u64) -> bool {
        let lacking = units.min(self.fair.capacity).saturating_sub(self.units);
        let mut queue = self.fair.queue.lock();
        let fits = lacking == 0 || (queue.waiting.is_empty() && lacking <= queue.free);
        if fits {
            queue.free -= lacking;
            self.units += lacking;
        }
        fits
    }

    pub fn shrink_to(&mut self, units: u64) {
        let spare = self.units.saturating_sub(units);
        self.units -= spare;
        let mut queue = self.fair.queue.lock();
        queue.free += spare;
        queue.grant();
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        let mut queue = self.fair.queue.lock();
        if queue.waiting.remove(&self.place).is_none() {
            queue.free += self.units;
        }
        queue.grant();
    }
}

#[cfg(test)]
mod tests {
    use futures::{FutureExt, StreamExt, stream::FuturesUnordered};

    use super::*;

    #[test]
    fn jobs_get_equal_costs_whatever_they_queue_and_cancelled_requests_leave_nothing() {
        let fair = Fair::new(1);
        let first = fair.take(9, 1, 1).now_or_never().unwrap();
        let requests = [(0, 4); 50].into_iter().chain([(1, 1); 20]);
        let mut waiting: FuturesUnordered<_> = requests
            .map(|(job, cost)| fair.take(job, 1, cost).map(move |share| (job, cost, share)))
            .collect();
        assert!(waiting.next().now_or_never().is_none());
        drop(first);

        let mut costs = [0; 2];
        for _ in 0..20 {
            let (job, cost, _share) = futures::executor::block_on(waiting.next()).unwrap();
            costs[job as usize] += cost;
        }
        assert_eq!(costs, [16, 16]);
        drop(waiting);
        assert_eq!((fair.taken(), fair.queue.lock().stamps.len()), (0, 0));
    }
}

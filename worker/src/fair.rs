//! A semaphore that jobs share equally, however much each asks for.
//!
//! It is start-time fair queuing. Each job is stamped with what it has been granted, on a clock that advances with
//! the grants, and the lowest stamp goes first. An idle job saves nothing up.
//!
//! Within a job the oldest request goes first, so the retry of a batch passes the later ones that wait.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
    time::Instant,
};

use parking_lot::Mutex;
use tokio::sync::oneshot;

pub(crate) struct Fair {
    capacity: u64,
    queue: Mutex<Queue>,
}

/// Who asks, and since when it has wanted this.
#[derive(Clone, Copy)]
pub(crate) struct Asker {
    pub job: u64,
    pub since: Instant,
}

/// A request's age, and a number that tells equal ones apart.
type Place = (Instant, u64);

#[derive(Default)]
struct Queue {
    free: u64,
    clock: u64,
    arrivals: u64,
    accounts: HashMap<u64, Account>,
    /// The stamp and the job of each account that has requests.
    turns: BTreeSet<(u64, u64)>,
}

#[derive(Default)]
struct Account {
    stamp: u64,
    waiting: BTreeMap<Place, Request>,
}

struct Request {
    units: u64,
    cost: u64,
    grant: oneshot::Sender<()>,
}

/// Gives back its units, or its place in the queue, when it is dropped.
pub(crate) struct Share {
    fair: Arc<Fair>,
    units: u64,
    job: u64,
    place: Place,
}

impl Fair {
    pub fn new(capacity: u64) -> Arc<Self> {
        Arc::new(Self { capacity, queue: Mutex::new(Queue { free: capacity, ..Queue::default() }) })
    }

    pub fn capacity(&self) -> u64 {
        self.capacity
    }

    /// Waits for `units`, or for all if there are fewer, and charges `cost` to the job.
    pub async fn take(self: &Arc<Self>, Asker { job, since }: Asker, units: u64, cost: u64) -> Share {
        let (units, (grant, granted)) = (units.min(self.capacity), oneshot::channel());
        let share = {
            let queue = &mut *self.queue.lock();
            let (account, place) = (queue.accounts.entry(job).or_default(), (since, queue.arrivals));
            queue.arrivals += 1;
            if account.waiting.is_empty() {
                account.stamp = account.stamp.max(queue.clock);
                queue.turns.insert((account.stamp, job));
            }
            account.waiting.insert(place, Request { units, cost, grant });
            queue.grant();
            Share { fair: self.clone(), units, job, place }
        };
        granted.await.expect("only the share takes its place away");
        share
    }
}

impl Queue {
    fn grant(&mut self) {
        while let Some(&(stamp, job)) = self.turns.first() {
            let account = self.accounts.get_mut(&job).expect("a turn has an account");
            let Some(first) = account.waiting.first_entry().filter(|first| first.get().units <= self.free)
            else {
                break;
            };
            let Request { units, cost, grant } = first.remove();
            (self.clock, self.free, account.stamp) = (stamp, self.free - units, stamp + cost);
            self.turns.pop_first();
            self.turns.extend((!account.waiting.is_empty()).then_some((account.stamp, job)));
            let _ = grant.send(());
        }
        if self.turns.is_empty() {
            self.accounts.clear();
        } else if self.accounts.len() > 2 * self.turns.len() {
            self.accounts.retain(|_, account| account.stamp > self.clock || !account.waiting.is_empty());
        }
    }

    /// False if it has been granted.
    fn withdraw(&mut self, job: u64, place: Place) -> bool {
        let Some(account) = self.accounts.get_mut(&job) else { return false };
        let was_waiting = account.waiting.remove(&place).is_some();
        if account.waiting.is_empty() {
            self.turns.remove(&(account.stamp, job));
        }
        was_waiting
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        let mut queue = self.fair.queue.lock();
        if !queue.withdraw(self.job, self.place) {
            queue.free += self.units;
        }
        queue.grant();
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use futures::{FutureExt, StreamExt, stream::FuturesUnordered};

    use super::*;

    fn asker(job: u64) -> Asker {
        Asker { job, since: Instant::now() }
    }

    #[test]
    fn jobs_get_equal_costs_whatever_they_queue_and_cancelled_requests_leave_nothing() {
        let fair = Fair::new(1);
        let first = fair.take(asker(9), 1, 1).now_or_never().unwrap();
        let requests = [(0, 4); 50].into_iter().chain([(1, 1); 20]);
        let mut waiting: FuturesUnordered<_> = requests
            .map(|(job, cost)| fair.take(asker(job), 1, cost).map(move |share| (job, cost, share)))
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
        let queue = fair.queue.lock();
        assert_eq!((queue.free, queue.accounts.len()), (1, 0));
    }

    #[test]
    fn a_jobs_oldest_request_goes_first_whenever_it_arrives() {
        let (fair, now) = (Fair::new(1), Instant::now());
        let first = fair.take(asker(0), 1, 1).now_or_never().unwrap();
        let ask = |order| {
            fair.take(Asker { job: 0, since: now + Duration::from_secs(order) }, 1, 1).map(move |_| order)
        };
        let mut waiting = FuturesUnordered::from_iter([1, 3, 0, 2].map(ask));
        assert!(waiting.next().now_or_never().is_none());
        drop(first);
        assert_eq!(futures::executor::block_on(waiting.collect::<Vec<_>>()), [0, 1, 2, 3]);
    }
}

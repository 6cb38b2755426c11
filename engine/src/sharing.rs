//! Shares the engine among jobs by the time that they spend on it.
//!
//! Each job has an account of its time on the host and on the device. Wherever jobs wait for the same thing, the one
//! that has spent least goes first. Nothing is kept idle for a job that cannot use it, and an idle job saves nothing up.

use std::{
    cell::Cell,
    collections::HashMap,
    ops::Range,
    sync::{
        Arc,
        atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed},
    },
    thread,
    time::{Duration, Instant},
};

use parking_lot::Mutex;

use crate::EngineError;

/// Accounts that differ by less than this are level.
const SLACK: Duration = Duration::from_millis(10);
/// The most that one account is ahead of another, and so the longest that a job waits for one that catches up.
const MOST_LEAD: Duration = Duration::from_millis(500);
/// An account outlives a gap between two batches.
const REMEMBERED: Duration = Duration::from_secs(2);
const PAUSE: Duration = Duration::from_millis(4);
const MOST_PAUSES: usize = 64;

#[derive(Clone, Copy)]
pub(crate) enum Resource {
    /// All cores together.
    Host,
    Device,
}

/// A plan's digest.
pub(crate) type Digest = [u8; 32];

/// A job, and the devices that its program may use.
type Key = (u64, Range<usize>);

#[derive(Default)]
struct Totals {
    active_jobs: AtomicUsize,
    computing_threads: AtomicUsize,
    most_spent: [AtomicU64; 2],
}

#[derive(Default)]
pub(crate) struct Account {
    pub id: u64,
    totals: Arc<Totals>,
    /// Nanoseconds of each resource.
    spent: [AtomicU64; 2],
    /// Its threads that compute, or would if it were their turn.
    ready_threads: AtomicUsize,
}

impl Account {
    pub fn is_alone(&self) -> bool {
        self.totals.active_jobs.load(Relaxed) <= 1
    }

    pub fn spent(&self, resource: Resource) -> Duration {
        let [own, most] = [&self.spent, &self.totals.most_spent]
            .map(|spent| Duration::from_nanos(spent[resource as usize].load(Relaxed)));
        own.max(most.saturating_sub(MOST_LEAD))
    }

    pub fn is_ahead_of(&self, other: &Self, resource: Resource) -> bool {
        self.spent(resource) > other.spent(resource) + SLACK
    }

    pub fn charge(&self, resource: Resource, time: Duration) {
        self.raise_to(resource, self.spent(resource));
        let time = time.as_nanos() as u64;
        let before = self.spent[resource as usize].fetch_add(time, Relaxed);
        self.totals.most_spent[resource as usize].fetch_max(before + time, Relaxed);
    }

    fn raise_to(&self, resource: Resource, spent: Duration) {
        self.spent[resource as usize].fetch_max(spent.as_nanos() as u64, Relaxed);
    }
}

struct Entry {
    account: Arc<Account>,
    batches: usize,
    device: usize,
    last_active: Instant,
}

pub(crate) struct Ledger {
    cores: usize,
    totals: Arc<Totals>,
    next_id: AtomicU64,
    entries: Mutex<HashMap<Key, Entry>>,
}

impl Ledger {
    pub fn new(cores: usize) -> Arc<Self> {
        Arc::new(Self { cores, totals: Arc::default(), next_id: 0.into(), entries: Mutex::default() })
    }

    /// Counts a batch of the job. Its first gets the one of `devices` with the fewest jobs, or `usual` if that is one.
    pub fn enter(self: &Arc<Self>, job: u64, devices: Range<usize>, usual: usize) -> Presence {
        let (key, mut entries) = ((job, devices.clone()), self.entries.lock());
        if entries.get(&key).is_none_or(|entry| entry.batches == 0) {
            entries.retain(|_, entry| entry.batches > 0 || entry.last_active.elapsed() < REMEMBERED);
            let account = entries.remove(&key).map_or_else(|| self.open_account(), |entry| entry.account);
            let active = || entries.values().filter(|entry| entry.batches > 0);
            for resource in [Resource::Host, Resource::Device] {
                let least = active().map(|entry| entry.account.spent(resource)).min();
                let most = Duration::from_nanos(self.totals.most_spent[resource as usize].load(Relaxed));
                account.raise_to(resource, least.unwrap_or(most));
            }
            let crowding =
                |&device: &usize| (active().filter(|entry| entry.device == device).count(), device != usual);
            let device = devices.min_by_key(crowding).expect("there is a device");
            entries.insert(key.clone(), Entry { account, batches: 0, device, last_active: Instant::now() });
            self.totals.active_jobs.fetch_add(1, Relaxed);
        }
        let entry = entries.get_mut(&key).expect("it is there by now");
        entry.batches += 1;
        Presence { ledger: self.clone(), account: entry.account.clone(), device: entry.device, key }
    }

    fn open_account(&self) -> Arc<Account> {
        let id = self.next_id.fetch_add(1, Relaxed);
        Arc::new(Account { id, totals: self.totals.clone(), ..Account::default() })
    }

    /// Whether another thread of this job would take a core from a job that has had less.
    fn must_give_way(&self, account: &Account) -> bool {
        let is_owed = |Entry { account: other, .. }: &Entry| {
            other.ready_threads.load(Relaxed) > 0 && account.is_ahead_of(other, Resource::Host)
        };
        self.totals.computing_threads.load(Relaxed) > self.cores && self.entries.lock().values().any(is_owed)
    }
}

/// Keeps a job active while one of its batches is in the engine.
pub(crate) struct Presence {
    ledger: Arc<Ledger>,
    key: Key,
    pub account: Arc<Account>,
    pub device: usize,
}

impl Drop for Presence {
    fn drop(&mut self) {
        let mut entries = self.ledger.entries.lock();
        let entry = entries.get_mut(&self.key).expect("an active entry stays");
        (entry.batches, entry.last_active) = (entry.batches - 1, Instant::now());
        if entry.batches == 0 {
            self.ledger.totals.active_jobs.fetch_sub(1, Relaxed);
        }
    }
}

/// One thread's work for a batch. The job pays for all of its time that is not spent [`Self::waiting`].
pub(crate) struct Shift<'a> {
    presence: &'a Presence,
    /// The batch's plan, if it has bulky code. Only that can take a device without limit.
    pub suspect: Option<Digest>,
    is_abandoned: &'a dyn Fn() -> bool,
    computing_since: Cell<Option<Instant>>,
}

impl<'a> Shift<'a> {
    pub fn new(presence: &'a Presence, suspect: Option<Digest>, is_abandoned: &'a dyn Fn() -> bool) -> Self {
        let shift = Self { presence, suspect, is_abandoned, computing_since: Cell::new(None) };
        shift.resume();
        shift
    }

    pub fn account(&self) -> &'a Arc<Account> {
        &self.presence.account
    }

    /// Runs something that blocks, and leaves the core to others.
    pub fn waiting<T>(&self, wait: impl FnOnce() -> T) -> T {
        self.rest();
        let result = wait();
        self.resume();
        result
    }

    /// Comes before each sample and piece. It waits for the job's turn, and fails if the caller has gone.
    pub fn proceed(&self) -> Result<(), EngineError> {
        let Presence { ledger, account, .. } = self.presence;
        if !account.is_alone() {
            account.ready_threads.fetch_add(1, Relaxed);
            self.waiting(|| {
                (0..MOST_PAUSES)
                    .take_while(|_| ledger.must_give_way(account))
                    .for_each(|_| thread::sleep(PAUSE))
            });
            account.ready_threads.fetch_sub(1, Relaxed);
        }
        if (self.is_abandoned)() { Err(EngineError::Abandoned) } else { Ok(()) }
    }

    fn resume(&self) {
        let account = self.account();
        account.totals.computing_threads.fetch_add(1, Relaxed);
        account.ready_threads.fetch_add(1, Relaxed);
        self.computing_since.set(Some(Instant::now()));
    }

    fn rest(&self) {
        let (Some(since), account) = (self.computing_since.take(), self.account()) else { return };
        account.ready_threads.fetch_sub(1, Relaxed);
        let threads = account.totals.computing_threads.fetch_sub(1, Relaxed);
        if !account.is_alone() {
            // More threads than cores take turns on them.
            account.charge(Resource::Host, since.elapsed() / threads.max(self.presence.ledger.cores) as u32);
        }
    }
}

impl Drop for Shift<'_> {
    fn drop(&mut self) {
        self.rest();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_job_gives_way_only_to_one_that_has_had_less_and_fills_the_cores() {
        let ledger = Ledger::new(1);
        let [spender, modest] = [1, 2].map(|job| ledger.enter(job, 0..1, 0));
        spender.account.charge(Resource::Host, 100 * MOST_LEAD);
        assert_eq!(spender.account.spent(Resource::Host) - modest.account.spent(Resource::Host), MOST_LEAD);

        let shifts = [(); 2].map(|()| Shift::new(&modest, None, &|| false));
        assert!(ledger.must_give_way(&spender.account) && !ledger.must_give_way(&modest.account));
        assert!(!shifts[0].waiting(|| ledger.must_give_way(&spender.account)));
    }

    #[test]
    fn jobs_spread_over_the_devices_and_return_to_their_usual_one() {
        let ledger = Ledger::new(1);
        let batches = [(1, 2), (2, 2), (1, 0), (3, 0)].map(|(job, usual)| ledger.enter(job, 0..3, usual));
        assert_eq!(batches.each_ref().map(|batch| batch.device), [2, 0, 2, 1]);
    }
}

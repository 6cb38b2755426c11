//! Shares the memory for tensors among jobs, so that one that is slow to give it back holds up no other.
//!
//! Each job has a claim to an equal part, and what it has lately wanted of that part is kept free for it. The rest is
//! lent to whichever job holds least. A loan that is tied up for long can be [recalled](recall).
//!
//! Within a job the oldest request goes first, so the retry of a batch passes the later ones that wait.

mod recall;
#[cfg(test)]
mod tests;

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use tokio::sync::oneshot;

use self::recall::Delay;
use crate::turns::{Asker, Place};

/// A job's demand is remembered for one or two of these, which outlasts a trainer's step.
const PERIOD: Duration = Duration::from_secs(2);

pub(crate) struct OutputMemory(Mutex<Ledger>);

struct Ledger {
    capacity: u64,
    free: u64,
    /// Counts requests and grants.
    sequence: u64,
    accounts: HashMap<u64, Account>,
    /// By the number of the share that each ties up.
    delays: BTreeMap<u64, Delay>,
    period_start: Instant,
}

#[derive(Default)]
struct Account {
    held: u64,
    waiting: BTreeMap<Place, Request>,
    /// What it holds and waits for.
    demand: u64,
    /// The highest demand of this period and of the one before.
    peaks: [u64; 2],
    last_grant: u64,
}

struct Request {
    bytes: u64,
    grant: oneshot::Sender<()>,
}

/// Gives back its bytes, or its place in the queue, when it is dropped.
pub(crate) struct Share {
    memory: Arc<OutputMemory>,
    bytes: u64,
    job: u64,
    place: Place,
}

impl OutputMemory {
    pub fn new(capacity: u64) -> Arc<Self> {
        Arc::new(Self(Mutex::new(Ledger {
            capacity,
            free: capacity,
            sequence: 0,
            accounts: HashMap::new(),
            delays: BTreeMap::new(),
            period_start: Instant::now(),
        })))
    }

    pub fn capacity(&self) -> u64 {
        self.0.lock().capacity
    }

    pub fn taken(&self) -> u64 {
        let ledger = self.0.lock();
        ledger.capacity - ledger.free
    }

    /// Waits for `bytes`, or for all if there are fewer.
    pub async fn take(self: &Arc<Self>, Asker { job, since }: Asker, bytes: u64) -> Share {
        let (grant, granted) = oneshot::channel();
        let share = {
            let ledger = &mut *self.0.lock();
            ledger.sequence += 1;
            let (bytes, place) = (bytes.min(ledger.capacity), (since, ledger.sequence));
            let account = ledger.accounts.entry(job).or_default();
            account.waiting.insert(place, Request { bytes, grant });
            account.want(bytes);
            ledger.grant();
            Share { memory: self.clone(), bytes, job, place }
        };
        granted.await.expect("only the share takes its place away");
        share
    }

    /// Call it several times a second.
    pub fn review(&self, now: Instant) {
        let ledger = &mut *self.0.lock();
        if now - ledger.period_start >= PERIOD {
            ledger.period_start = now;
            ledger.accounts.retain(|_, account| {
                account.peaks = [account.demand, account.peaks[0]];
                account.peaks != [0; 2] || !account.waiting.is_empty()
            });
            ledger.grant();
        }
        ledger.recall(now);
    }
}

impl Account {
    fn want(&mut self, bytes: u64) {
        self.demand += bytes;
        self.peaks[0] = self.peaks[0].max(self.demand);
    }

    /// What is kept free for it.
    fn reserve(&self, part: u64) -> u64 {
        self.peaks[0].max(self.peaks[1]).min(part).saturating_sub(self.held)
    }
}

impl Ledger {
    /// Each job's equal part.
    fn part(&self) -> u64 {
        self.capacity / self.accounts.len().max(1) as u64
    }

    /// The job whose turn it is, and the bytes that it asks for. Others wait until those fit, or a large order
    /// would never get in.
    fn next(&self) -> Option<(u64, u64)> {
        let part = self.part();
        let reserved: u64 = self.accounts.values().map(|account| account.reserve(part)).sum();
        let allowed = self.accounts.iter().filter_map(|(&job, account)| {
            let bytes = account.waiting.first_key_value()?.1.bytes;
            let is_own = account.held == 0 || account.held + bytes <= part;
            let is_spare = bytes + reserved - account.reserve(part) <= self.free;
            (is_own || is_spare).then_some((account.held, account.last_grant, job, bytes))
        });
        allowed.min().map(|(_, _, job, bytes)| (job, bytes))
    }

    fn grant(&mut self) {
        while let Some((job, bytes)) = self.next().filter(|&(_, bytes)| bytes <= self.free) {
            let account = self.accounts.get_mut(&job).expect("it was just seen");
            let (_, request) = account.waiting.pop_first().expect("it was just seen");
            self.sequence += 1;
            (self.free, account.held, account.last_grant) =
                (self.free - bytes, account.held + bytes, self.sequence);
            let _ = request.grant.send(());
        }
    }
}

impl Share {
    /// Whether it has `bytes`, or could take them without passing a request that comes first.
    pub fn grow_to(&mut self, bytes: u64) -> bool {
        let ledger = &mut *self.memory.0.lock();
        let (lacking, part) = (bytes.min(ledger.capacity).saturating_sub(self.bytes), ledger.part());
        if lacking == 0 {
            return true;
        }
        let is_wanted = ledger.accounts.values().any(|account| !account.waiting.is_empty());
        let account = ledger.accounts.entry(self.job).or_default();
        let is_own = account.waiting.is_empty() && account.held + lacking <= part;
        let fits = lacking <= ledger.free && (is_own || !is_wanted);
        if fits {
            account.want(lacking);
            (ledger.free, account.held, self.bytes) =
                (ledger.free - lacking, account.held + lacking, self.bytes + lacking);
        }
        fits
    }

    pub fn shrink_to(&mut self, bytes: u64) {
        let spare = self.bytes.saturating_sub(bytes);
        self.bytes -= spare;
        let ledger = &mut *self.memory.0.lock();
        let account = ledger.accounts.entry(self.job).or_default();
        account.demand -= spare;
        if account.waiting.remove(&self.place).is_none() {
            (ledger.free, account.held) = (ledger.free + spare, account.held - spare);
        }
        ledger.delays.remove(&self.place.1);
        ledger.grant();
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.shrink_to(0);
    }
}

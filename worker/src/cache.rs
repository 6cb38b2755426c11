//! Lets jobs that ask for the same batch at about the same time share the work.
//!
//! The key is a digest of the whole order, computed here, so no client can poison another's batch. A batch is kept
//! only while other jobs are known to follow, and a job that runs alone never gets here.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use bytes::Bytes;
use feedmill_dataset::{current_since, now};
use feedmill_proto::v1::{Report, WorkOrder};
use parking_lot::Mutex;
use prost::Message;
use tokio::sync::OnceCell;

const KEPT_FOR: Duration = Duration::from_secs(30);
/// What an entry counts for beyond its data, which bounds their number.
const ENTRY_BYTES: u64 = 64 << 10;

/// The answer to an order.
#[derive(Clone)]
pub(crate) struct Answer {
    pub report: Report,
    pub data: Vec<Bytes>,
}

impl Answer {
    pub fn bytes(&self) -> u64 {
        self.data.iter().map(|piece| piece.len() as u64).sum()
    }
}

pub(crate) struct Cache {
    capacity: u64,
    entries: Mutex<HashMap<blake3::Hash, Entry>>,
}

struct Entry {
    cell: Arc<OnceCell<Answer>>,
    /// How many more orders are expected.
    followers: u32,
    was_shared: bool,
    /// 0 until the answer is there.
    bytes: u64,
    since: Instant,
    /// No file was read for it before then. A job that was listed later may have to see newer ones.
    begun_at: i64,
}

/// One order's hold on an answer, which it or another order prepares.
pub(crate) struct Claim<'a> {
    cache: &'a Cache,
    key: blake3::Hash,
    pub cell: Arc<OnceCell<Answer>>,
}

impl Cache {
    pub fn new(capacity: u64) -> Self {
        Self { capacity, entries: Mutex::default() }
    }

    pub fn bytes(&self) -> u64 {
        self.entries.lock().values().map(|entry| entry.bytes).sum()
    }

    /// `None` if no other job is expected to want this order's answer, or if a shared one could be stale.
    pub fn claim(&self, order: &WorkOrder) -> Option<Claim<'_>> {
        let followers = order.followers?;
        let mut samples = order.rows.iter().filter_map(|row| row.sample.as_ref());
        let needed_since = samples.try_fold(0, |latest, sample| Some(current_since(sample)?.max(latest)))?;
        let mut content = WorkOrder {
            job: 0,
            age_milliseconds: 0,
            followers: None,
            suspect: false,
            traceparent: String::new(),
            ..order.clone()
        };
        // Each job has a listing of its own, at its own time.
        content.rows.iter_mut().filter_map(|row| row.sample.as_mut()).for_each(|sample| sample.listed_at = 0);
        let key = blake3::hash(&content.encode_to_vec());

        let mut entries = self.entries.lock();
        if entries.get(&key).is_some_and(|entry| entry.begun_at < needed_since) {
            return None;
        }
        let entry = entries.entry(key).and_modify(|entry| {
            (entry.followers, entry.was_shared) = (entry.followers.saturating_sub(1), true);
        });
        let new = || Entry {
            cell: Arc::default(),
            followers,
            was_shared: false,
            bytes: 0,
            since: Instant::now(),
            begun_at: now(),
        };
        Some(Claim { cache: self, key, cell: entry.or_insert_with(new).cell.clone() })
    }

    pub fn forget_old(&self) {
        self.entries.lock().retain(|_, entry| entry.bytes == 0 || entry.since.elapsed() < KEPT_FOR);
    }

    /// Answers in a failed device's buffers would keep it open.
    pub fn clear(&self) {
        self.entries.lock().clear();
    }
}

impl Drop for Claim<'_> {
    fn drop(&mut self) {
        let mut entries = self.cache.entries.lock();
        // Under the lock, so that of two claims that end together, one knows that it is the last.
        drop(std::mem::take(&mut self.cell));
        let Some(mut entry) = entries.remove(&self.key) else { return };
        let keep = match entry.cell.get() {
            None => Arc::strong_count(&entry.cell) > 1,
            Some(_) if entry.followers == 0 => false,
            Some(_) if entry.bytes > 0 => true,
            Some(answer) => {
                (entry.bytes, entry.since) = (answer.bytes() + ENTRY_BYTES, Instant::now());
                make_room(&mut entries, entry.bytes, self.cache.capacity)
            }
        };
        if keep {
            entries.insert(self.key, entry);
        }
    }
}

/// Evicts only what has been of use already. If the newest replaced the oldest, a job that lags by more than the
/// cache holds would never get a batch from it, and so never catch up.
fn make_room(entries: &mut HashMap<blake3::Hash, Entry>, bytes: u64, capacity: u64) -> bool {
    let mut total = bytes + entries.values().map(|entry| entry.bytes).sum::<u64>();
    while total > capacity {
        let used = entries.iter().filter(|(_, entry)| entry.was_shared && entry.bytes > 0);
        let Some((&oldest, entry)) = used.min_by_key(|(_, entry)| entry.since) else { return false };
        total -= entry.bytes;
        entries.remove(&oldest);
    }
    true
}

#[cfg(test)]
mod tests {
    use feedmill_proto::v1::{Row, Sample};

    use super::*;

    /// Whether the cache had the answer.
    fn ask(cache: &Cache, epoch: u64, job: u64, followers: u32) -> bool {
        let claim = cache.claim(&WorkOrder { epoch, job, followers: Some(followers), ..Default::default() });
        claim.unwrap().cell.set(Answer { report: Report::default(), data: Vec::new() }).is_err()
    }

    #[test]
    fn an_answer_is_shared_only_while_its_files_are_known_to_be_current() {
        let cache = Cache::new(8 * ENTRY_BYTES);
        let is_shared = |version, listed_at| {
            let sample = Some(Sample { version, listed_at, ..Sample::default() });
            let rows = vec![Row { sample, ..Row::default() }];
            let claim = cache.claim(&WorkOrder { rows, followers: Some(9), ..WorkOrder::default() });
            claim.is_some_and(|claim| {
                claim.cell.set(Answer { report: Report::default(), data: Vec::new() }).is_err()
            })
        };
        let (early, late) = (now() - 1_000_000, i64::MAX);
        assert_eq!([is_shared(1, early), is_shared(1, early + 1), is_shared(1, 0)], [false, true, true]);
        assert!(!is_shared(3, early), "the file has another version");
        assert!(!is_shared(1, late), "a saved manifest was opened after the files were read");
        assert_eq!([is_shared(2, 0), is_shared(2, 0)], [false; 2], "the store gives no ETag");
    }

    #[test]
    fn an_answer_is_kept_until_its_followers_have_it_and_within_the_capacity() {
        let cache = Cache::new(2 * ENTRY_BYTES);
        assert!(cache.claim(&WorkOrder::default()).is_none());
        assert_eq!([0, 1, 2].map(|epoch| ask(&cache, epoch, 1, 1)), [false; 3]);
        assert_eq!(cache.bytes(), 2 * ENTRY_BYTES);
        assert_eq!([0, 1, 2].map(|epoch| ask(&cache, epoch, 2, 0)), [true, true, false]);
        drop(cache.claim(&WorkOrder { followers: Some(3), ..WorkOrder::default() }));
        assert!(cache.entries.lock().is_empty());
    }
}

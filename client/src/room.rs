//! Keeps a loader within its prefetch bytes when a batch's size is known only from the worker's report.
//!
//! Credit follows the largest recent batch, so batches seldom lack room. The next two always have it.

use std::collections::BTreeMap;

use parking_lot::Mutex;
use tokio::sync::watch;

use crate::{Prefetch, options::LEAST_BATCHES};

pub(crate) struct Room {
    prefetch: Prefetch,
    batch_size: usize,
    /// How many batches the caller has taken.
    taken: watch::Receiver<u64>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The bytes of each batch.
    claims: BTreeMap<u64, usize>,
    largest_recent: Option<usize>,
}

/// One batch's way to ask for room, which it keeps until the caller has taken it.
#[derive(Clone, Copy)]
pub(crate) struct Claim<'a> {
    pub room: &'a Room,
    pub batch: u64,
}

impl Room {
    pub fn new(prefetch: Prefetch, batch_size: usize, taken: watch::Receiver<u64>) -> Self {
        Self { prefetch, batch_size, taken, state: Mutex::default() }
    }

    /// How many batches are likely to fit.
    pub fn window(&self) -> usize {
        self.prefetch.window(self.batch_size, self.state.lock().largest_recent.unwrap_or(usize::MAX))
    }
}

impl Claim<'_> {
    /// Whether the batch now has room for `bytes` in all.
    pub fn try_take(self, bytes: usize) -> bool {
        let (taken, state) = (*self.room.taken.borrow(), &mut *self.room.state.lock());
        let fading = state.largest_recent.map_or(0, |largest| largest - largest / 32);
        state.largest_recent = Some(fading.max(bytes));
        state.claims = state.claims.split_off(&taken);

        let held = state.claims.get(&self.batch).copied().unwrap_or(0);
        let others = state.claims.values().sum::<usize>() - held;
        let fits = bytes <= held
            || self.batch < taken + LEAST_BATCHES as u64
            || others + bytes <= self.room.prefetch.bytes;
        if fits {
            state.claims.insert(self.batch, bytes.max(held));
        }
        fits
    }

    pub async fn take(self, bytes: usize) {
        let mut taken = self.room.taken.clone();
        while !self.try_take(bytes) && taken.changed().await.is_ok() {}
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[test]
    fn batches_that_grow_wait_for_room_except_the_next_two() {
        let (taken, receiver) = watch::channel(0);
        let room = Room::new(Prefetch { samples: 64, batches: 64, bytes: 100 }, 1, receiver);
        let claim = |batch| Claim { room: &room, batch };
        assert_eq!(room.window(), 2);
        assert!(claim(5).try_take(10));
        assert_eq!(room.window(), 10);

        assert!(claim(4).try_take(80) && !claim(3).try_take(80));
        assert!(claim(0).try_take(500) && claim(1).try_take(500));
        assert_eq!(room.window(), 2);
        let mut waiting = claim(3).take(80).boxed();
        assert!((&mut waiting).now_or_never().is_none());
        taken.send_replace(2);
        assert!(waiting.now_or_never().is_some());
    }
}

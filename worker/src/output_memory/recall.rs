//! Takes memory back from orders that wait for a store, slow kernels or their client, when other orders need it.
//!
//! A recalled order starts again in its turn. A recalled answer loses its connection, and its client asks again.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use feedmill_proto::Caller;
use tokio_util::sync::CancellationToken;

use super::{Ledger, Share};

/// How long an order may tie up memory that another job has a claim to.
pub(super) const PATIENCE: Duration = Duration::from_millis(750);
/// A client that reads nothing for this long has stopped.
pub(super) const SILENCE: Duration = Duration::from_secs(2);

pub(super) struct Delay {
    job: u64,
    bytes: u64,
    overdue_at: Instant,
    cause: Cause,
}

enum Cause {
    Store(CancellationToken),
    Engine(CancellationToken),
    Client { caller: Caller, sent_bytes: u64, read_at: Instant },
}

impl Delay {
    fn recall(&self) {
        match &self.cause {
            Cause::Store(order) | Cause::Engine(order) => order.cancel(),
            Cause::Client { caller, .. } => caller.hang_up(),
        }
    }

    fn is_recalled(&self) -> bool {
        match &self.cause {
            Cause::Store(order) | Cause::Engine(order) => order.is_cancelled(),
            Cause::Client { caller, .. } => caller.is_hung_up(),
        }
    }

    fn client_has_stopped(&mut self, now: Instant) -> bool {
        let Cause::Client { caller, sent_bytes, read_at } = &mut self.cause else { return false };
        if std::mem::replace(sent_bytes, caller.sent_bytes()) != *sent_bytes {
            *read_at = now;
        }
        now - *read_at >= SILENCE
    }
}

impl Share {
    /// Gives `None` if the memory is recalled first. Each earlier recall of the order doubles its time, so that a store
    /// that is only slow gets through.
    pub async fn fetch<T>(&self, fetching: impl Future<Output = T>, earlier_recalls: u32) -> Option<T> {
        let recalled = CancellationToken::new();
        self.delay(Cause::Store(recalled.clone()), PATIENCE * (1 << earlier_recalls.min(16)));
        recalled.run_until_cancelled(fetching).await
    }

    /// From now on the share waits for the engine. The token is cancelled if it is recalled.
    pub fn prepare(&self) -> CancellationToken {
        let recalled = CancellationToken::new();
        self.delay(Cause::Engine(recalled.clone()), PATIENCE);
        recalled
    }

    /// From now on the share waits only for this client to read.
    pub fn send_to(&self, caller: Caller) {
        self.delay(
            Cause::Client { sent_bytes: caller.sent_bytes(), caller, read_at: Instant::now() },
            PATIENCE,
        );
    }

    fn delay(&self, cause: Cause, patience: Duration) {
        let delay = Delay { job: self.job, bytes: self.bytes, overdue_at: Instant::now() + patience, cause };
        self.memory.0.lock().delays.insert(self.place.1, delay);
    }
}

impl Ledger {
    pub(super) fn recall(&mut self, now: Instant) {
        let is_wanted = self.accounts.values().any(|account| !account.waiting.is_empty());
        for delay in self.delays.values_mut() {
            if delay.client_has_stopped(now) && is_wanted {
                delay.recall();
            }
        }
        let Some((job, bytes)) = self.next() else { return };

        let mut kept: HashMap<_, _> =
            self.accounts.iter().map(|(&job, account)| (job, account.held)).collect();
        let (mut free, mut overdue) = (self.free, Vec::new());
        // The newest first, since a job needs its oldest batches soonest.
        for delay in self.delays.values().rev() {
            if delay.is_recalled() {
                free += delay.bytes;
                kept.entry(delay.job).and_modify(|kept| *kept -= delay.bytes);
            } else if delay.job != job && now >= delay.overdue_at {
                overdue.push(delay);
            }
        }

        let needed = self.accounts[&job].reserve(self.part()).max(bytes);
        overdue.retain(|delay| {
            let kept = kept.entry(delay.job).or_default();
            let is_recalled = free < needed && *kept > self.part().max(delay.bytes);
            if is_recalled {
                delay.recall();
                (free, *kept) = (free + delay.bytes, *kept - delay.bytes);
            }
            !is_recalled
        });

        // Even fetches within their jobs' parts give way to an order that could never get in beside them.
        overdue.retain(|delay| matches!(delay.cause, Cause::Store(_)));
        let mut stuck: u64 = overdue.iter().map(|delay| delay.bytes).sum();
        for delay in overdue {
            if self.capacity - stuck < bytes {
                delay.recall();
                stuck -= delay.bytes;
            }
        }
    }
}

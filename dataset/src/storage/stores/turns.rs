//! Limits the requests in flight, so that a store that stalls leaves the others at least a quarter of them.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
};

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, SemaphorePermit};

/// Each file is a request, so a store 50 ms away gives 40,000 a second at most. More cost memory and gain nothing nearer.
pub(super) const MOST_PER_ORIGIN: usize = 2048;

pub(super) struct Turns {
    all: Semaphore,
    per_origin: usize,
    /// An origin's limit lives as long as a request holds it or waits for it.
    origins: Mutex<HashMap<String, Weak<Semaphore>>>,
}

pub(crate) struct Turn<'a> {
    _of_origin: OwnedSemaphorePermit,
    _of_all: SemaphorePermit<'a>,
}

impl Turns {
    pub fn new(requests: usize) -> Self {
        Self {
            all: Semaphore::new(requests.clamp(1, Semaphore::MAX_PERMITS)),
            per_origin: (requests - requests.div_ceil(4)).clamp(1, MOST_PER_ORIGIN),
            origins: Mutex::default(),
        }
    }

    pub async fn take(&self, origin: &str) -> Turn<'_> {
        // In this order, a request that waits for its own store holds nothing that others need.
        let _of_origin = self.of_origin(origin).acquire_owned().await.expect("the semaphore is never closed");
        Turn { _of_origin, _of_all: self.all.acquire().await.expect("the semaphore is never closed") }
    }

    fn of_origin(&self, origin: &str) -> Arc<Semaphore> {
        let mut origins = self.origins.lock();
        if let Some(limit) = origins.get(origin).and_then(Weak::upgrade) {
            return limit;
        }
        // A list may name a million hosts.
        if origins.len() == origins.capacity() {
            origins.retain(|_, limit| limit.strong_count() > 0);
            let in_use = origins.len();
            origins.reserve(in_use);
        }
        let limit = Arc::new(Semaphore::new(self.per_origin));
        origins.insert(origin.into(), Arc::downgrade(&limit));
        limit
    }
}

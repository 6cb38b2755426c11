//! Where coordinators tell each other of their workers and jobs: Redis, or memory for one that is alone.
//!
//! Everything in it is written again twice a second and expires within seconds, so losing it loses nothing.

mod redis;
#[cfg(test)]
mod tests;

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;

use self::redis::Redis;
pub use self::redis::RedisSettings;

const LIFETIME: Duration = Duration::from_secs(5);

/// It names the server, and never the password.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{0}")]
pub struct StoreError(String);

/// Clones share their content.
#[derive(Clone)]
pub struct Store {
    backend: Backend,
    lifetime: Duration,
}

#[derive(Clone)]
enum Backend {
    Memory(Arc<Mutex<Memory>>),
    Redis(Arc<Redis>),
}

/// Each value comes with the time at which it expires.
#[derive(Default)]
struct Memory {
    reports: HashMap<String, (Vec<u8>, Instant)>,
    values: HashMap<String, (Vec<u8>, Instant)>,
}

impl Store {
    pub fn in_memory() -> Self {
        Self { backend: Backend::Memory(Arc::default()), lifetime: LIFETIME }
    }

    /// Checks the settings. It connects at its first use, and again after each failure.
    pub fn redis(settings: RedisSettings) -> Result<Self, StoreError> {
        Ok(Self { backend: Backend::Redis(Arc::new(Redis::new(settings)?)), lifetime: LIFETIME })
    }

    /// Leaves a coordinator's report, and gives those of the others.
    pub(crate) async fn exchange(&self, id: &str, report: Vec<u8>) -> Result<Vec<Vec<u8>>, StoreError> {
        match &self.backend {
            Backend::Redis(redis) => redis.exchange(id, report, self.lifetime).await,
            Backend::Memory(memory) => {
                let (reports, now) = (&mut memory.lock().reports, Instant::now());
                reports.retain(|other, (_, end)| other != id && now < *end);
                let others = reports.values().map(|(report, _)| report.clone()).collect();
                reports.insert(id.to_owned(), (report, now + self.lifetime));
                Ok(others)
            }
        }
    }

    /// Gives what `key` holds, and replaces it with `new` if that is `expected`. Empty stands for no value.
    pub(crate) async fn swap(&self, key: &str, expected: &[u8], new: &[u8]) -> Result<Vec<u8>, StoreError> {
        match &self.backend {
            Backend::Redis(redis) => redis.swap(key, expected, new, self.lifetime).await,
            Backend::Memory(memory) => {
                let (values, now) = (&mut memory.lock().values, Instant::now());
                values.retain(|_, (_, end)| now < *end);
                let held = values.get(key).map_or_else(Vec::new, |(value, _)| value.clone());
                if held == expected {
                    values.insert(key.to_owned(), (new.into(), now + self.lifetime));
                }
                Ok(held)
            }
        }
    }
}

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
    claims: HashMap<String, (String, Instant)>,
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

    /// Gives each key its value unless it has one, renews it, and returns what the keys hold.
    pub(crate) async fn claim(&self, wishes: &[(String, String)]) -> Result<Vec<String>, StoreError> {
        match &self.backend {
            _ if wishes.is_empty() => Ok(Vec::new()),
            Backend::Redis(redis) => redis.claim(wishes, self.lifetime).await,
            Backend::Memory(memory) => {
                let (claims, now) = (&mut memory.lock().claims, Instant::now());
                claims.retain(|_, (_, end)| now < *end);
                let claim = |(key, value): &(String, String)| {
                    let (held, end) = claims.entry(key.clone()).or_insert((value.clone(), now));
                    *end = now + self.lifetime;
                    held.clone()
                };
                Ok(wishes.iter().map(claim).collect())
            }
        }
    }

    pub(crate) async fn release(&self, key: &str) -> Result<(), StoreError> {
        match &self.backend {
            Backend::Redis(redis) => redis.release(key).await?,
            Backend::Memory(memory) => drop(memory.lock().claims.remove(key)),
        }
        Ok(())
    }
}

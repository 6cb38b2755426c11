//! Connections to workers. One connection is bound by one core at each end, so a busy worker gets several.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use feedmill_proto::transport::{AddressError, Connection};
use parking_lot::Mutex;

use crate::{Address, Security};

/// Connections to a worker that was not used for this long are closed when another worker appears.
const UNUSED: Duration = Duration::from_secs(60);

pub(crate) struct Connections {
    security: Security,
    most_per_worker: usize,
    workers: Mutex<HashMap<Arc<str>, Worker>>,
}

struct Worker {
    connections: Vec<Arc<Connection>>,
    last_used: Instant,
}

impl Connections {
    pub fn new(security: Security, most_per_worker: usize) -> Self {
        Self { security, most_per_worker, workers: Mutex::default() }
    }

    /// The least busy connection to `worker`. It counts as busy while the caller holds it.
    pub fn lease(&self, worker: &Arc<str>) -> Result<Arc<Connection>, AddressError> {
        let now = Instant::now();
        let mut workers = self.workers.lock();
        if !workers.contains_key(worker) {
            workers.retain(|_, other| now - other.last_used < UNUSED);
        }
        let known =
            workers.entry(worker.clone()).or_insert(Worker { connections: Vec::new(), last_used: now });
        known.last_used = now;

        let full = known.connections.len() >= self.most_per_worker;
        let least_busy = known.connections.iter().min_by_key(|each| Arc::strong_count(each));
        if let Some(connection) = least_busy.filter(|each| full || Arc::strong_count(each) == 1) {
            return Ok(connection.clone());
        }
        let connection = Arc::new(worker.parse::<Address>()?.connect(&self.security));
        known.connections.push(connection.clone());
        Ok(connection)
    }
}

//! A number of bytes that threads wait for in turn.

use tokio::sync::{Semaphore, SemaphorePermit};

const UNIT: u64 = 4096;

pub(crate) struct Budget {
    units: Semaphore,
    total: u32,
}

/// Gives its bytes back when dropped.
pub(crate) type Reservation<'a> = SemaphorePermit<'a>;

impl Budget {
    pub fn new(bytes: u64) -> Self {
        let total = u32::try_from(bytes / UNIT).unwrap_or(u32::MAX);
        Self { units: Semaphore::new(total as usize), total }
    }

    /// Blocks until `bytes` are free. A need above the whole budget waits until it has the budget to itself.
    pub fn reserve(&self, bytes: u64) -> Reservation<'_> {
        let units = bytes.div_ceil(UNIT).min(self.total.into()) as u32;
        pollster::block_on(self.units.acquire_many(units)).expect("the semaphore is never closed")
    }
}

//! Lets orders in, first come first served, while the tensors that they will make fit the memory.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tonic::Status;

/// Memory is counted in these units, since one request to a semaphore is a `u32`.
const UNIT: u64 = 4096;
/// Orders that wait take memory too, a few hundred bytes a row.
const MOST_HELD_SAMPLES: u64 = 1 << 20;

pub(crate) struct Admission {
    units: u32,
    free_units: Arc<Semaphore>,
    meter: Mutex<Meter>,
}

/// What a worker holds, and what it has done since it started.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Load {
    pub held_samples: u64,
    pub prepared_samples: u64,
    /// The time in which it held any order.
    pub busy: Duration,
}

struct Meter {
    load: Load,
    counted_until: Instant,
}

/// An order's place in the worker, until its last byte has been sent.
pub(crate) struct Ticket {
    admission: Arc<Admission>,
    samples: u64,
    memory: Option<OwnedSemaphorePermit>,
}

impl Admission {
    pub fn new(bytes: u64) -> Self {
        let units = u32::try_from(bytes / UNIT).unwrap_or(u32::MAX);
        let meter = Mutex::new(Meter { load: Load::default(), counted_until: Instant::now() });
        Self { units, free_units: Arc::new(Semaphore::new(units as usize)), meter }
    }

    pub async fn admit(self: &Arc<Self>, samples: u64, bytes: u64) -> Result<Ticket, Status> {
        let units = u32::try_from(bytes.div_ceil(UNIT)).ok().filter(|&units| units <= self.units);
        let units = units.ok_or_else(|| {
            Status::invalid_argument(format!(
                "a batch of {samples} takes {bytes} bytes, and this worker has {} for tensors; lower the batch \
                 size, or raise the worker's --output-memory",
                u64::from(self.units) * UNIT
            ))
        })?;
        let mut ticket = Ticket { admission: self.clone(), samples, memory: None };
        if self.update(|load| load.held_samples += samples).held_samples > MOST_HELD_SAMPLES {
            return Err(Status::resource_exhausted("this worker's queue is full; add workers"));
        }
        ticket.memory = self.free_units.clone().acquire_many_owned(units).await.ok();
        Ok(ticket)
    }

    pub fn load(&self) -> Load {
        self.update(|_| {})
    }

    fn update(&self, change: impl FnOnce(&mut Load)) -> Load {
        let meter = &mut *self.meter.lock();
        let since = std::mem::replace(&mut meter.counted_until, Instant::now());
        if meter.load.held_samples > 0 {
            meter.load.busy += meter.counted_until - since;
        }
        change(&mut meter.load);
        meter.load
    }
}

impl Ticket {
    pub fn count_as_prepared(&self) {
        self.admission.update(|load| load.prepared_samples += self.samples);
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        self.admission.update(|load| load.held_samples -= self.samples);
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[test]
    fn an_order_waits_until_its_bytes_fit_and_leaves_no_load_behind() {
        let admission = Arc::new(Admission::new(10 * UNIT));
        let first = admission.admit(6, 6 * UNIT).now_or_never().unwrap().unwrap();
        let mut second = admission.admit(5, 5 * UNIT).boxed();
        assert!((&mut second).now_or_never().is_none());
        assert_eq!(admission.load().held_samples, 11);
        drop(first);
        assert!(second.now_or_never().unwrap().is_ok());
        assert_eq!(admission.load().held_samples, 0);
    }

    #[test]
    fn an_order_that_can_never_fit_is_refused_at_once() {
        let admission = Arc::new(Admission::new(10 * UNIT));
        let refusal = admission.admit(1, 10 * UNIT + 1).now_or_never().unwrap().err().unwrap();
        assert!(refusal.message().contains("--output-memory"));
    }
}

//! Lets orders in, first come first served, while their tensors and the files that they fetch fit the memory.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use feedmill_proto::transport::ORDER_BYTES;
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tonic::Status;

/// Memory is counted in these units, since one request to a semaphore is a `u32`.
const UNIT: u64 = 4096;
/// Orders that wait take memory too: a few hundred bytes a row, and the images that clients send.
const MOST_HELD_SAMPLES: u64 = 1 << 20;
const MOST_WAITING_BYTES: u64 = 2 * ORDER_BYTES as u64;

pub(crate) struct Admission {
    units: u32,
    free_units: Arc<Semaphore>,
    meter: Mutex<Meter>,
}

/// What a worker holds, and what it has done since it started.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Load {
    pub held_samples: u64,
    /// The size of the orders that are not admitted yet.
    waiting_bytes: u64,
    pub prepared_samples: u64,
    /// The time in which it held any order.
    pub busy: Duration,
}

struct Meter {
    load: Load,
    counted_until: Instant,
}

/// An order's place in the worker, until its last byte has been sent. Asked for more memory than there is, it
/// takes all.
pub(crate) struct Ticket {
    admission: Arc<Admission>,
    samples: u64,
    waiting_bytes: u64,
    memory: Option<OwnedSemaphorePermit>,
}

impl Admission {
    pub fn new(bytes: u64) -> Self {
        let units = u32::try_from(bytes / UNIT).unwrap_or(u32::MAX);
        let meter = Mutex::new(Meter { load: Load::default(), counted_until: Instant::now() });
        Self { units, free_units: Arc::new(Semaphore::new(units as usize)), meter }
    }

    pub fn bytes(&self) -> u64 {
        u64::from(self.units) * UNIT
    }

    /// What a batch's tensors leave of the memory. Fails if they can never fit.
    pub fn spare_beside(&self, samples: u64, bytes: u64) -> Result<u64, Status> {
        self.bytes().checked_sub(bytes).ok_or_else(|| {
            Status::invalid_argument(format!(
                "a batch of {samples} takes at least {bytes} bytes, and this worker has {} for tensors; lower \
                 the batch size, or raise the worker's --output-memory",
                self.bytes()
            ))
        })
    }

    /// Takes in an order that is `waiting_bytes` long, without giving it memory yet.
    pub fn enter(self: &Arc<Self>, samples: u64, waiting_bytes: u64) -> Result<Ticket, Status> {
        let ticket = Ticket { admission: self.clone(), samples, waiting_bytes, memory: None };
        let load = self.update(|load| {
            load.held_samples += samples;
            load.waiting_bytes += waiting_bytes;
        });
        if load.held_samples > MOST_HELD_SAMPLES || load.waiting_bytes > MOST_WAITING_BYTES {
            return Err(Status::resource_exhausted("this worker's queue is full; add workers"));
        }
        Ok(ticket)
    }

    pub fn load(&self) -> Load {
        self.update(|_| {})
    }

    fn units_for(&self, bytes: u64) -> u32 {
        bytes.div_ceil(UNIT).min(self.units.into()) as u32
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
    /// Gives up the memory that it has, and waits its turn for `bytes`.
    pub async fn queue_for(&mut self, bytes: u64) {
        self.memory = None;
        let units = self.admission.units_for(bytes);
        self.memory = self.admission.free_units.clone().acquire_many_owned(units).await.ok();
        let waited = std::mem::take(&mut self.waiting_bytes);
        self.admission.update(|load| load.waiting_bytes -= waited);
    }

    /// Whether it has `bytes`, or could take them at once.
    pub fn grow_to(&mut self, bytes: u64) -> bool {
        let Some(memory) = &mut self.memory else { return false };
        let lacking = self.admission.units_for(bytes).saturating_sub(memory.num_permits() as u32);
        self.admission
            .free_units
            .clone()
            .try_acquire_many_owned(lacking)
            .map(|more| memory.merge(more))
            .is_ok()
    }

    /// Gives up what it has beyond `bytes`.
    pub fn keep(&mut self, bytes: u64) {
        if let Some(memory) = &mut self.memory {
            drop(memory.split(memory.num_permits().saturating_sub(self.admission.units_for(bytes) as usize)));
        }
    }

    pub fn count_as_prepared(&self) {
        self.admission.update(|load| load.prepared_samples += self.samples);
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        self.admission.update(|load| {
            load.held_samples -= self.samples;
            load.waiting_bytes -= self.waiting_bytes;
        });
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[test]
    fn an_order_waits_until_its_bytes_fit_and_leaves_no_load_behind() {
        let admission = Arc::new(Admission::new(10 * UNIT));
        let (mut first, mut second) = (admission.enter(6, 1).unwrap(), admission.enter(5, 1).unwrap());
        first.queue_for(4 * UNIT).now_or_never().unwrap();
        assert!(first.grow_to(6 * UNIT));
        let mut queued = second.queue_for(5 * UNIT).boxed();
        assert!((&mut queued).now_or_never().is_none());
        assert!(!first.grow_to(7 * UNIT), "the order that waits comes first");
        assert_eq!(admission.load().held_samples, 11);
        first.keep(5 * UNIT);
        assert!(queued.now_or_never().is_some());
        drop((first, second));
        assert_eq!((admission.load().held_samples, admission.load().waiting_bytes), (0, 0));
    }

    #[test]
    fn an_order_that_can_never_fit_or_finds_the_queue_full_is_refused_at_once() {
        let admission = Arc::new(Admission::new(10 * UNIT));
        let refusal = admission.spare_beside(1, 10 * UNIT + 1).unwrap_err();
        assert!(refusal.message().contains("--output-memory"));
        let _waiting = admission.enter(1, MOST_WAITING_BYTES).unwrap();
        assert_eq!(admission.enter(1, 1).err().unwrap().code(), tonic::Code::ResourceExhausted);
    }
}

//! Lets orders in while their tensors and the files that they fetch fit the memory. Jobs take turns.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use feedmill_proto::{Caller, transport::ORDER_BYTES};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;
use tonic::Status;

use crate::{
    output_memory::{OutputMemory, Share},
    turns::Asker,
};

/// Orders that wait take memory too: a few hundred bytes a row, and the images that clients send.
const MOST_HELD_SAMPLES: u64 = 1 << 20;
const MOST_WAITING_BYTES: u64 = 2 * ORDER_BYTES as u64;

pub(crate) struct Admission {
    pub memory: Arc<OutputMemory>,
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
    /// The samples that each job has here.
    jobs: HashMap<u64, u64>,
    counted_until: Instant,
}

/// An order's place in the worker, until its last byte has been sent. Asked for more memory than there is, it
/// takes all.
pub(crate) struct Ticket {
    admission: Arc<Admission>,
    pub asker: Asker,
    samples: u64,
    waiting_bytes: u64,
    memory: Option<Share>,
    recalls: u32,
}

impl Admission {
    pub fn new(bytes: u64) -> Self {
        let meter =
            Mutex::new(Meter { load: Load::default(), jobs: HashMap::new(), counted_until: Instant::now() });
        Self { memory: OutputMemory::new(bytes), meter }
    }

    pub fn bytes(&self) -> u64 {
        self.memory.capacity()
    }

    pub fn bytes_in_use(&self) -> u64 {
        self.memory.taken()
    }

    /// What a batch's tensors leave of the memory. Fails if they can never fit on this worker.
    pub fn spare_beside(&self, samples: u64, bytes: u64) -> Result<u64, Status> {
        self.bytes().checked_sub(bytes).ok_or_else(|| {
            Status::out_of_range(format!(
                "a batch of {samples} takes at least {bytes} bytes, and this worker has {} for tensors; lower \
                 the batch size, or raise the worker's --output-memory",
                self.bytes()
            ))
        })
    }

    /// Takes in an order that is `waiting_bytes` long, without giving it memory yet.
    pub fn enter(self: &Arc<Self>, asker: Asker, samples: u64, waiting_bytes: u64) -> Result<Ticket, Status> {
        let job = asker.job;
        let ticket =
            Ticket { admission: self.clone(), asker, samples, waiting_bytes, memory: None, recalls: 0 };
        let (load, is_large) = self.update(|Meter { load, jobs, .. }| {
            let held = jobs.get(&job).copied().unwrap_or(0);
            let is_large = held > 0 && held * jobs.len() as u64 >= load.held_samples;
            jobs.insert(job, held + samples);
            load.held_samples += samples;
            load.waiting_bytes += waiting_bytes;
            (*load, is_large)
        });
        // The second half of the queue is kept for jobs that hold less than the mean.
        let part = if is_large { 2 } else { 1 };
        if load.held_samples > MOST_HELD_SAMPLES / part || load.waiting_bytes > MOST_WAITING_BYTES / part {
            return Err(Status::resource_exhausted("this worker's queue is full; add workers"));
        }
        Ok(ticket)
    }

    pub fn load(&self) -> Load {
        self.update(|meter| meter.load)
    }

    fn update<T>(&self, change: impl FnOnce(&mut Meter) -> T) -> T {
        let meter = &mut *self.meter.lock();
        let since = std::mem::replace(&mut meter.counted_until, Instant::now());
        if meter.load.held_samples > 0 {
            meter.load.busy += meter.counted_until - since;
        }
        change(meter)
    }
}

impl Ticket {
    /// Gives up the memory that it has, and waits its turn for `bytes`.
    pub async fn queue_for(&mut self, bytes: u64) {
        self.memory = None;
        self.memory = Some(self.admission.memory.take(self.asker, bytes).await);
        let waited = std::mem::take(&mut self.waiting_bytes);
        self.admission.update(|meter| meter.load.waiting_bytes -= waited);
    }

    /// Whether it has `bytes`, or could take them at once.
    pub fn grow_to(&mut self, bytes: u64) -> bool {
        self.memory.as_mut().is_some_and(|memory| memory.grow_to(bytes))
    }

    /// Gives up what it has beyond `bytes`.
    pub fn keep(&mut self, bytes: u64) {
        self.memory.iter_mut().for_each(|memory| memory.shrink_to(bytes));
    }

    /// Gives `None` if the memory is recalled meanwhile. The order must then drop what it has, and queue again.
    pub async fn fetch<T>(&mut self, fetching: impl Future<Output = T>) -> Option<T> {
        let fetched = self.memory.as_ref()?.fetch(fetching, self.recalls).await;
        self.recalls += u32::from(fetched.is_none());
        fetched
    }

    /// The same holds for work in the engine, once this is cancelled.
    pub fn prepare(&self) -> CancellationToken {
        self.memory.as_ref().map(Share::prepare).unwrap_or_default()
    }

    pub fn send_to(&self, caller: Caller) {
        self.memory.iter().for_each(|memory| memory.send_to(caller.clone()));
    }

    pub fn count_as_prepared(&self) {
        self.admission.update(|meter| meter.load.prepared_samples += self.samples);
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        self.admission.update(|Meter { load, jobs, .. }| {
            load.held_samples -= self.samples;
            load.waiting_bytes -= self.waiting_bytes;
            let left = jobs.remove(&self.asker.job).unwrap_or(0) - self.samples;
            jobs.extend((left > 0).then_some((self.asker.job, left)));
        });
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    fn job(job: u64) -> Asker {
        Asker { job, since: Instant::now() }
    }

    #[test]
    fn an_order_waits_until_its_bytes_fit_and_leaves_no_load_behind() {
        let admission = Arc::new(Admission::new(10));
        let (mut first, mut second) =
            (admission.enter(job(0), 6, 1).unwrap(), admission.enter(job(0), 5, 1).unwrap());
        first.queue_for(4).now_or_never().unwrap();
        assert!(first.grow_to(6));
        let mut queued = second.queue_for(5).boxed();
        assert!((&mut queued).now_or_never().is_none());
        assert!(!first.grow_to(7), "the order that waits comes first");
        assert_eq!(admission.load().held_samples, 11);
        first.keep(5);
        assert!(queued.now_or_never().is_some());
        drop((first, second));
        assert_eq!((admission.load().held_samples, admission.load().waiting_bytes), (0, 0));
    }

    #[test]
    fn an_order_that_can_never_fit_or_finds_its_jobs_part_of_the_queue_full_is_refused_at_once() {
        let admission = Arc::new(Admission::new(10));
        let refusal = admission.spare_beside(1, 11).unwrap_err();
        assert!(refusal.message().contains("--output-memory"));
        let _waiting = admission.enter(job(0), 1, MOST_WAITING_BYTES / 2).unwrap();
        assert_eq!(admission.enter(job(0), 1, 1).err().unwrap().code(), tonic::Code::ResourceExhausted);
        assert!(admission.enter(job(1), 1, 1).is_ok());
        assert!(admission.enter(job(1), 1, MOST_WAITING_BYTES).is_err());
    }
}

//! The batches that wait for a thread, and how much of one a thread takes at a time.
//!
//! A client yields batches in order, so a late one holds back all others and its credit comes back in bursts. Hence
//! threads work through one batch after the other, in chunks that are brief however slow the samples are.

use std::{
    collections::VecDeque,
    ops::Range,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use parking_lot::{Condvar, Mutex};
use tokio::sync::oneshot;

use crate::{
    EngineError, Program, Samples,
    prepare::{Indexed, Preparer, Resources},
};

/// Large chunks make large submissions, which the device needs.
const MOST_SAMPLES: usize = 32;
const LEAST_SAMPLES: usize = 4;
const CHUNK_TIME: Duration = Duration::from_millis(20);
/// Orders that are sent together arrive in any order. A batch is passed only by those that come this soon after it.
const TOGETHER: Duration = Duration::from_millis(200);
/// On an idle engine a batch is shared among this many threads, for latency.
const MOST_SHARING: usize = 8;

type Outcome = Result<Vec<Indexed>, EngineError>;

/// How many of a program's samples recently took [`CHUNK_TIME`] on the host.
pub(crate) struct Pace(AtomicUsize);

impl Default for Pace {
    fn default() -> Self {
        Self(LEAST_SAMPLES.into())
    }
}

impl Pace {
    fn learn(&self, samples: usize, time: Duration) {
        let fitting = CHUNK_TIME.div_duration_f64(time) * samples as f64;
        self.0.store((fitting as usize).clamp(LEAST_SAMPLES, MOST_SAMPLES), Relaxed);
    }
}

/// It replies when its last chunk lets go of it.
struct Batch {
    program: Arc<Program>,
    samples: Arc<dyn Samples>,
    outcome: Mutex<Outcome>,
    reply: Option<oneshot::Sender<Outcome>>,
}

impl Batch {
    fn prepare(&self, resources: &Resources, groups: Range<usize>) {
        let preparer = Preparer::new(resources, &self.program, &*self.samples);
        let prepared = catch_unwind(AssertUnwindSafe(|| preparer.run(groups)));
        match (prepared.unwrap_or(Err(EngineError::Panicked)), &mut *self.outcome.lock()) {
            (Ok((results, host_time)), Ok(all)) => {
                self.program.pace.learn(results.len(), host_time);
                all.extend(results);
            }
            (Err(error), outcome @ Ok(_)) => *outcome = Err(error),
            (_, Err(_)) => {}
        }
    }
}

impl Drop for Batch {
    fn drop(&mut self) {
        let outcome = std::mem::replace(self.outcome.get_mut(), Ok(Vec::new()));
        // The caller may have left meanwhile.
        self.reply.take().map(|reply| reply.send(outcome));
    }
}

struct Waiting {
    batch: Arc<Batch>,
    /// The groups of samples that no thread has taken, and the most that one may take.
    groups: Range<usize>,
    most_groups: usize,
    arrived: Instant,
    /// Its first sample's epoch and position.
    place: (u64, u64),
}

#[derive(Default)]
struct State {
    waiting: VecDeque<Waiting>,
    busy_threads: usize,
    is_closed: bool,
}

pub(crate) struct Queue {
    state: Mutex<State>,
    has_work: Condvar,
    cores: usize,
}

impl Queue {
    pub fn new(cores: usize) -> Self {
        Self { state: Mutex::default(), has_work: Condvar::new(), cores }
    }

    /// Dropping the receiver abandons the samples that have not been started.
    pub fn push(&self, program: Arc<Program>, samples: Arc<dyn Samples>) -> oneshot::Receiver<Outcome> {
        let (reply, outcome) = oneshot::channel();
        let groups = samples.count().div_ceil(program.group_size());
        let results = Mutex::new(Ok(Vec::with_capacity(samples.count())));
        let batch = Arc::new(Batch { program, samples, outcome: results, reply: Some(reply) });
        if groups == 0 {
            return outcome;
        }
        let first = batch.samples.key(0);
        let (place, arrived) = ((first.epoch, first.position), Instant::now());

        let mut state = self.state.lock();
        let sharing = self.cores.saturating_sub(state.busy_threads).clamp(1, MOST_SHARING);
        let is_passed = |other: &&Waiting| {
            other.place > place && arrived.saturating_duration_since(other.arrived) < TOGETHER
        };
        let turn = state.waiting.len() - state.waiting.iter().rev().take_while(is_passed).count();
        let waiting =
            Waiting { batch, groups: 0..groups, most_groups: groups.div_ceil(sharing), arrived, place };
        state.waiting.insert(turn, waiting);
        drop(state);
        // Each of these wakes another while work is left.
        for _ in 0..groups.min(MOST_SHARING) {
            self.has_work.notify_one();
        }
        outcome
    }

    /// Works until the queue is closed and empty.
    pub fn serve(&self, resources: &Resources) {
        while let Some((batch, groups)) = self.take() {
            if batch.reply.as_ref().is_some_and(|reply| !reply.is_closed()) {
                batch.prepare(resources, groups);
            }
            self.state.lock().busy_threads -= 1;
        }
    }

    fn take(&self) -> Option<(Arc<Batch>, Range<usize>)> {
        let mut state = self.state.lock();
        self.has_work.wait_while(&mut state, |state| state.waiting.is_empty() && !state.is_closed);
        let Waiting { batch, groups, most_groups, .. } = state.waiting.front_mut()?;
        let paced = batch.program.pace.0.load(Relaxed) / batch.program.group_size();
        let taken = groups.start..groups.end.min(groups.start + paced.min(*most_groups));
        groups.start = taken.end;
        let batch = batch.clone();
        if taken.end == groups.end {
            state.waiting.pop_front();
        }
        state.busy_threads += 1;
        if !state.waiting.is_empty() {
            self.has_work.notify_one();
        }
        Some((batch, taken))
    }

    pub fn close(&self) {
        self.state.lock().is_closed = true;
        self.has_work.notify_all();
    }
}

#[cfg(test)]
mod tests {
    use feedmill_pipeline::{Delivery, Plan, SampleKey, parse};

    use super::*;
    use crate::{Fusion, InMemory, render::Strategy};

    #[test]
    fn a_batch_passes_later_ones_that_came_with_it_and_no_others() {
        let pipeline = parse(br#"{"version": 1, "steps": [{"op": "decode"}], "outputs": [{}]}"#).unwrap();
        let strategy = Strategy { fusion: Fusion::On, resamples_on_host: false };
        let program = Arc::new(Program::new(Plan::new(&pipeline).unwrap(), Delivery::Compact, strategy));
        let queue = Queue::new(1);
        let push = |position, came: Instant| {
            let sample = (SampleKey { position, ..SampleKey::default() }, Default::default());
            drop(queue.push(program.clone(), Arc::new(InMemory(vec![sample]))));
            let mut state = queue.state.lock();
            state.waiting.iter_mut().find(|each| each.place.1 == position).unwrap().arrived = came;
        };
        // Moments to come stay recent however slowly the test runs.
        let (earlier, just_now) = (Instant::now() - 2 * TOGETHER, Instant::now() + 1000 * TOGETHER);
        push(9, earlier);
        [3, 1, 2].into_iter().for_each(|position| push(position, just_now));
        queue.close();
        let served = std::iter::from_fn(|| queue.take()).map(|(batch, _)| batch.samples.key(0).position);
        assert_eq!(served.collect::<Vec<_>>(), [9, 1, 2, 3]);
    }
}

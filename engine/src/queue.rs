//! The batches that wait for a thread, and how much of one a thread takes at a time.
//!
//! A client yields batches in order, so a late one holds back all others and its credit comes back in bursts. Hence
//! threads work through one batch after the other, in chunks that are brief however slow the samples are.
//!
//! Each job has a line of its own. One job may hold all the usual threads, and for long, so there are spare ones for
//! jobs that have less than an equal part.

use std::{
    collections::VecDeque,
    iter::repeat_n,
    ops::Range,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use parking_lot::{Condvar, Mutex, MutexGuard};
use tokio::sync::oneshot;

use crate::{
    EngineError, Program, Samples,
    prepare::{Indexed, Resources, prepare},
    sharing::{Account, Presence, Resource, Shift},
};

/// Large chunks make large submissions, which the device needs.
const MOST_SAMPLES: usize = 32;
const LEAST_SAMPLES: usize = 4;
const CHUNK_TIME: Duration = Duration::from_millis(20);
/// Orders that are sent together arrive in any order. A batch is passed only by those that come this soon after it.
const TOGETHER: Duration = Duration::from_millis(200);
/// On an idle engine a batch is shared among this many threads, for latency.
const MOST_SHARING: usize = 8;
const LEAST_SPARE_THREADS: usize = 24;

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
    presence: Presence,
    program: Arc<Program>,
    samples: Arc<dyn Samples>,
    outcome: Mutex<Outcome>,
    reply: Option<oneshot::Sender<Outcome>>,
}

impl Batch {
    fn prepare(&self, resources: &Resources, groups: Range<usize>) {
        let is_abandoned = || self.reply.as_ref().is_none_or(oneshot::Sender::is_closed);
        let prepared = catch_unwind(AssertUnwindSafe(|| {
            let device = resources.devices.get(self.presence.device)?;
            let shift = Shift::new(&self.presence, self.program.suspect, &is_abandoned);
            prepare(resources, device, &shift, (&self.program, &*self.samples), groups)
        }));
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

/// The batches of one job.
struct Line {
    account: Arc<Account>,
    waiting: VecDeque<Waiting>,
    busy_threads: usize,
}

#[derive(Default)]
struct State {
    /// Those with a batch that waits or a busy thread.
    lines: Vec<Line>,
    busy_threads: usize,
    is_closed: bool,
}

impl State {
    fn line_of(&self, account: u64) -> Option<usize> {
        self.lines.iter().position(|line| line.account.id == account)
    }
}

/// Spare threads sleep while usual ones will do, which keeps their memory untouched.
#[derive(Clone, Copy)]
pub(crate) enum Crew {
    Usual,
    Spare,
}

pub(crate) struct Queue {
    state: Mutex<State>,
    /// For each crew.
    has_work: [Condvar; 2],
    cores: usize,
    usual_threads: usize,
}

impl Queue {
    pub fn new(cores: usize, usual_threads: usize) -> Self {
        Self { state: Mutex::default(), has_work: Default::default(), cores, usual_threads }
    }

    /// One for each thread that is to serve.
    pub fn crews(&self) -> impl Iterator<Item = Crew> + use<> {
        let spare = repeat_n(Crew::Spare, self.usual_threads.max(LEAST_SPARE_THREADS));
        repeat_n(Crew::Usual, self.usual_threads).chain(spare)
    }

    /// Dropping the receiver abandons the work that has not been started.
    pub fn push(
        &self,
        presence: Presence,
        program: Arc<Program>,
        samples: Arc<dyn Samples>,
    ) -> oneshot::Receiver<Outcome> {
        let (reply, outcome) = oneshot::channel();
        let groups = samples.count().div_ceil(program.group_size());
        let results = Mutex::new(Ok(Vec::with_capacity(samples.count())));
        let batch = Arc::new(Batch { presence, program, samples, outcome: results, reply: Some(reply) });
        if groups == 0 {
            return outcome;
        }
        let (first, account) = (batch.samples.key(0), batch.presence.account.clone());
        let (place, arrived) = ((first.epoch, first.position), Instant::now());

        let mut state = self.state.lock();
        let sharing = self.cores.saturating_sub(state.busy_threads).clamp(1, MOST_SHARING);
        let line = state.line_of(account.id).unwrap_or_else(|| {
            state.lines.push(Line { account, waiting: VecDeque::new(), busy_threads: 0 });
            state.lines.len() - 1
        });
        let line = &mut state.lines[line].waiting;
        let is_passed = |other: &&Waiting| {
            other.place > place && arrived.saturating_duration_since(other.arrived) < TOGETHER
        };
        let turn = line.len() - line.iter().rev().take_while(is_passed).count();
        let most_groups = groups.div_ceil(sharing);
        line.insert(turn, Waiting { batch, groups: 0..groups, most_groups, arrived, place });
        self.wake_a_thread(&state);
        drop(state);
        // Each of these wakes another while work is left.
        for _ in 1..groups.min(MOST_SHARING) {
            self.has_work[Crew::Usual as usize].notify_one();
        }
        outcome
    }

    /// Works until the queue is closed and has nothing for this thread.
    pub fn serve(&self, crew: Crew, resources: &Resources) {
        let mut state = self.state.lock();
        loop {
            while let Some((batch, groups)) = self.take(&mut state) {
                let account = batch.presence.account.id;
                MutexGuard::unlocked(&mut state, move || batch.prepare(resources, groups));
                Self::release(&mut state, account);
            }
            if state.is_closed {
                return;
            }
            self.has_work[crew as usize].wait(&mut state);
        }
    }

    /// The line that gets the next thread, if any may have one.
    fn next_line(&self, state: &State) -> Option<usize> {
        let may_grow = |line: &Line| {
            state.busy_threads < self.usual_threads
                || line.busy_threads * state.lines.len() < self.usual_threads
        };
        let open =
            state.lines.iter().enumerate().filter(|(_, line)| !line.waiting.is_empty() && may_grow(line));
        open.min_by_key(|(_, line)| line.account.spent(Resource::Host)).map(|(index, _)| index)
    }

    fn wake_a_thread(&self, state: &State) {
        if self.next_line(state).is_some() && !self.has_work[Crew::Usual as usize].notify_one() {
            self.has_work[Crew::Spare as usize].notify_one();
        }
    }

    fn take(&self, state: &mut State) -> Option<(Arc<Batch>, Range<usize>)> {
        let line = self.next_line(state)?;
        let line = &mut state.lines[line];
        let Waiting { batch, groups, most_groups, .. } = line.waiting.front_mut()?;
        let paced = batch.program.pace.0.load(Relaxed) / batch.program.group_size();
        let taken = groups.start..groups.end.min(groups.start + paced.min(*most_groups));
        groups.start = taken.end;
        let batch = batch.clone();
        if taken.end == groups.end {
            line.waiting.pop_front();
        }
        line.busy_threads += 1;
        state.busy_threads += 1;
        self.wake_a_thread(state);
        Some((batch, taken))
    }

    fn release(state: &mut State, account: u64) {
        let index = state.line_of(account).expect("a line stays while it has a thread");
        state.busy_threads -= 1;
        let line = &mut state.lines[index];
        line.busy_threads -= 1;
        if line.busy_threads == 0 && line.waiting.is_empty() {
            state.lines.remove(index);
        }
    }

    pub fn close(&self) {
        self.state.lock().is_closed = true;
        for crew in &self.has_work {
            crew.notify_all();
        }
    }
}

#[cfg(test)]
mod tests {
    use feedmill_pipeline::{Delivery, Plan, SampleKey, parse};

    use super::*;
    use crate::{Fusion, InMemory, render::Strategy, sharing::Ledger};

    #[test]
    fn a_batch_passes_later_ones_that_came_with_it_and_no_others() {
        let pipeline = parse(br#"{"version": 1, "steps": [{"op": "decode"}], "outputs": [{}]}"#).unwrap();
        let strategy = Strategy { fusion: Fusion::On, resamples_on_host: false };
        let program = Arc::new(Program::new(Plan::new(&pipeline).unwrap(), Delivery::Compact, strategy));
        let (queue, ledger) = (Queue::new(1, 4), Ledger::new(1));
        let push = |position, came: Instant| {
            let sample = (SampleKey { position, ..SampleKey::default() }, Default::default());
            drop(queue.push(ledger.enter(0, 0..1, 0), program.clone(), Arc::new(InMemory(vec![sample]))));
            let waiting = &mut queue.state.lock().lines[0].waiting;
            waiting.iter_mut().find(|each| each.place.1 == position).unwrap().arrived = came;
        };
        // Moments to come stay recent however slowly the test runs.
        let (earlier, just_now) = (Instant::now() - 2 * TOGETHER, Instant::now() + 1000 * TOGETHER);
        push(9, earlier);
        [3, 1, 2].into_iter().for_each(|position| push(position, just_now));
        let served = std::iter::from_fn(|| queue.take(&mut queue.state.lock()));
        assert_eq!(served.map(|(batch, _)| batch.samples.key(0).position).collect::<Vec<_>>(), [9, 1, 2, 3]);
    }
}

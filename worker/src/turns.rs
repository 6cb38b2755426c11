//! Keeps each job's orders in line until the engine has room for them. The engine itself shares its time among jobs.
//!
//! A job's oldest request goes first, so the retry of a batch passes the later ones that wait.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
    time::Instant,
};

use parking_lot::Mutex;
use tokio::sync::oneshot;

pub(crate) struct Turns {
    /// The samples that one job may have in the engine.
    capacity: u64,
    lines: Mutex<HashMap<u64, Line>>,
}

/// Who asks, and since when it has wanted this.
#[derive(Clone, Copy)]
pub(crate) struct Asker {
    pub job: u64,
    pub since: Instant,
}

/// A request's age, and a number that tells equal ones apart.
pub(crate) type Place = (Instant, u64);

#[derive(Default)]
struct Line {
    held: u64,
    arrivals: u64,
    waiting: BTreeMap<Place, (u64, oneshot::Sender<()>)>,
}

/// Ends the turn, or gives up the place in line, when it is dropped.
pub(crate) struct Turn {
    turns: Arc<Turns>,
    samples: u64,
    job: u64,
    place: Place,
}

impl Turns {
    pub fn new(capacity: u64) -> Arc<Self> {
        Arc::new(Self { capacity, lines: Mutex::default() })
    }

    /// Two orders of any size fit at once, so the engine never runs dry.
    pub async fn take(self: &Arc<Self>, Asker { job, since }: Asker, samples: u64) -> Turn {
        let (samples, (grant, granted)) = (samples.clamp(1, self.capacity / 2), oneshot::channel());
        let turn = {
            let mut lines = self.lines.lock();
            let line = lines.entry(job).or_default();
            line.arrivals += 1;
            let place = (since, line.arrivals);
            line.waiting.insert(place, (samples, grant));
            line.grant(self.capacity);
            Turn { turns: self.clone(), samples, job, place }
        };
        granted.await.expect("only the turn takes its place away");
        turn
    }
}

impl Line {
    fn grant(&mut self, capacity: u64) {
        while let Some(first) =
            self.waiting.first_entry().filter(|first| self.held + first.get().0 <= capacity)
        {
            let (samples, grant) = first.remove();
            self.held += samples;
            let _ = grant.send(());
        }
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        let mut lines = self.turns.lines.lock();
        let line = lines.get_mut(&self.job).expect("a line stays while it has a turn");
        if line.waiting.remove(&self.place).is_none() {
            line.held -= self.samples;
        }
        line.grant(self.turns.capacity);
        if line.held == 0 {
            lines.remove(&self.job);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use futures::{FutureExt, StreamExt, stream::FuturesUnordered};

    use super::*;

    #[test]
    fn a_jobs_oldest_request_goes_first_and_other_jobs_do_not_wait_for_it() {
        let (turns, now) = (Turns::new(2), Instant::now());
        let ask = |job, order| turns.take(Asker { job, since: now + Duration::from_secs(order) }, 5);
        let [first, second] = [(); 2].map(|()| ask(0, 0).now_or_never().unwrap());
        let mut waiting =
            FuturesUnordered::from_iter([1, 3, 0, 2].map(|order| ask(0, order).map(move |_| order)));
        assert!(waiting.next().now_or_never().is_none());
        assert!(ask(0, 0).now_or_never().is_none());
        assert!(ask(1, 9).now_or_never().is_some());
        drop(first);
        assert_eq!(futures::executor::block_on(waiting.collect::<Vec<_>>()), [0, 1, 2, 3]);
        drop(second);
        assert!(turns.lines.lock().is_empty());
    }
}

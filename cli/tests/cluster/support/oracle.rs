//! A job that is compared with an undisturbed run on one worker.

use std::{path::Path, time::Duration};

use feedmill_client::{Awaited, Error, Job, Loader, Options, Stats};
use tokio::{sync::OnceCell, time::timeout};

use super::*;

pub const SAMPLES: u64 = 120;
const GLANCE: Duration = Duration::from_millis(300);

/// The first epoch of [`job`] over a [`dataset`] of [`SAMPLES`].
pub async fn undisturbed() -> &'static [Seen] {
    static ROWS: OnceCell<Vec<Seen>> = OnceCell::const_new();
    let run = async || {
        let data = dataset(SAMPLES);
        let cluster = Cluster::start(data.path(), 1).await;
        rest_of_epoch(&mut cluster.open(job(data.path(), 16)).await).await
    };
    ROWS.get_or_init(run).await
}

pub struct Run {
    pub loader: Loader,
    seen: Vec<Seen>,
}

impl Run {
    /// Takes the first batch.
    pub async fn start(data: &Path, options: Options) -> Self {
        Self::start_job(job(data, 4), options).await
    }

    pub async fn start_job(job: Job, options: Options) -> Self {
        let mut run = Self::open(job, options).await;
        run.take(1).await;
        run
    }

    pub async fn open(job: Job, options: Options) -> Self {
        let loader = Loader::open(job, Options { end_epoch: Some(1), ..options }).await.unwrap();
        Self { loader, seen: Vec::new() }
    }

    pub async fn take(&mut self, batches: usize) {
        for _ in 0..batches {
            self.seen.extend(next_rows(&mut self.loader).await);
        }
    }

    /// Reads on until the loader is held up in a way that `is_meant` accepts, and gives the loader's words for it.
    pub async fn read_until(&mut self, mut is_meant: impl FnMut(&Awaited, &str) -> bool) -> String {
        let reading = async {
            loop {
                match timeout(GLANCE, self.loader.next()).await {
                    Ok(Err(Error::TimedOut { .. })) => {}
                    Ok(batch) => self.seen.extend(rows(&batch.unwrap().expect("the fault holds the job up"))),
                    Err(_) => {
                        let wait = self.loader.waiting_for();
                        if is_meant(&wait.on, &wait.to_string()) {
                            return wait.to_string();
                        }
                    }
                }
            }
        };
        let words = timeout(PATIENCE, reading).await;
        words.unwrap_or_else(|_| panic!("it waits for {}", self.loader.waiting_for()))
    }

    /// Hangs the GPU thread of the worker that has the next batch, in the middle of a submission, and gives its index.
    pub async fn hang_busy(&mut self, workers: &[Server]) -> usize {
        let addresses: Vec<_> = workers.iter().map(|worker| worker.address.to_string()).collect();
        self.hang_busy_at(workers, &addresses).await
    }

    /// For workers that advertise other `addresses`.
    pub async fn hang_busy_at(&mut self, workers: &[Server], addresses: &[String]) -> usize {
        workers.iter().for_each(Server::hang);
        let mut busy = None;
        self.read_until(|awaited, _| {
            let index = addresses.iter().position(|at| *awaited == Awaited::Worker(at.as_str().into()));
            busy = index.filter(|&index| workers[index].is_hanging());
            busy.is_some()
        })
        .await;
        (0..workers.len()).filter(|&index| Some(index) != busy).for_each(|index| workers[index].release());
        busy.unwrap()
    }

    /// Reads the rest of the epoch, and checks all of it.
    pub async fn finish(mut self) -> Stats {
        self.seen.extend(rest_of_epoch(&mut self.loader).await);
        assert_eq!(self.seen, undisturbed().await);
        self.loader.stats()
    }
}

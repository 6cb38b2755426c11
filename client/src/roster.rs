//! A coordinator's list of workers, kept fresh in the background so that no request has to ask for it.

use std::{collections::HashMap, sync::Arc, time::Duration};

use feedmill_pipeline::Needs;
use feedmill_proto::{
    coordinators::Link,
    transport::{HEARTBEAT_INTERVAL, describe},
    v1::{Heartbeat, ListWorkersRequest},
};
use parking_lot::Mutex;
use tokio::{sync::watch, task::JoinSet};
use tonic::Status;

use crate::{Awaited, Error, Options, Wait, error::is_refusal};

/// How often it asks while there is no worker.
const EAGER_INTERVAL: Duration = Duration::from_millis(100);

pub(crate) struct Roster {
    pub coordinator: Arc<Link>,
    needs: Needs,
    news: watch::Receiver<News>,
    /// The samples that this client has on each worker.
    loads: Mutex<HashMap<Arc<str>, u64>>,
    _asking: JoinSet<()>,
}

/// The last list stays in use while the coordinator is away.
#[derive(Default)]
struct News {
    workers: Option<Vec<Heartbeat>>,
    failure: Option<Status>,
}

/// Counts as load on its worker until it is dropped.
pub(crate) struct Choice<'a> {
    pub worker: Arc<str>,
    samples: u64,
    roster: &'a Roster,
}

impl Roster {
    pub fn new(options: &Options, needs: Needs) -> Self {
        let (latest, news) = watch::channel(News::default());
        let coordinator = Arc::new(options.coordinators.link(&options.security));
        let link = coordinator.clone();
        let mut _asking = JoinSet::new();
        _asking.spawn(async move {
            loop {
                let answer = link.client().list_workers(ListWorkersRequest {}).await;
                let workers =
                    answer.map(|answer| answer.into_inner().workers.into_iter().flat_map(|w| w.heartbeat));
                let workers = workers.map(Vec::from_iter);
                let any = workers.as_ref().is_ok_and(|workers| !workers.is_empty());
                if !any {
                    link.move_on();
                }
                latest.send_modify(|news| match workers {
                    Ok(workers) => *news = News { workers: Some(workers), failure: None },
                    Err(status) => news.failure = Some(status),
                });
                tokio::time::sleep(if any { HEARTBEAT_INTERVAL } else { EAGER_INTERVAL }).await;
            }
        });
        Self { coordinator, needs, news, loads: Mutex::default(), _asking }
    }

    /// The least busy worker, a GPU before a CPU, and of those that `failed` the one that did so longest ago.
    /// While there is none, `wait` says why.
    pub async fn choose(
        &self,
        samples: u64,
        failed: &[Arc<str>],
        wait: &watch::Sender<Wait>,
    ) -> Result<Choice<'_>, Error> {
        let mut news = self.news.clone();
        loop {
            if let Some(choice) = self.choose_now(&news.borrow_and_update(), samples, failed, wait)? {
                return Ok(choice);
            }
            news.changed().await.map_err(|_| Error::Stopped)?;
        }
    }

    /// Whether a worker that can run the pipeline has such an address.
    pub fn has_any(&self, is_wanted: impl Fn(&str) -> bool) -> bool {
        let is_able = |worker: &Heartbeat| self.needs.are_met_by(worker.abilities.as_ref());
        self.news
            .borrow()
            .workers
            .iter()
            .flatten()
            .any(|worker| is_able(worker) && is_wanted(&worker.address))
    }

    fn choose_now(
        &self,
        News { workers, failure }: &News,
        samples: u64,
        failed: &[Arc<str>],
        wait: &watch::Sender<Wait>,
    ) -> Result<Option<Choice<'_>>, Error> {
        let mut loads = self.loads.lock();
        let is_usable =
            |worker: &&Heartbeat| worker.healthy && self.needs.are_met_by(worker.abilities.as_ref());
        let best = workers.iter().flatten().filter(is_usable).min_by_key(|worker| {
            let own = loads.get(worker.address.as_str()).copied().unwrap_or(0);
            let last_failure = failed.iter().rposition(|address| **address == worker.address);
            (last_failure, worker.is_cpu, own.saturating_add(worker.held_samples))
        });
        let worker = best.map(|best| Arc::<str>::from(best.address.as_str()));
        let on = match (&worker, workers, failure) {
            (Some(worker), ..) => Awaited::Worker(worker.clone()),
            (_, _, Some(status)) if is_refusal(status) => return Err(Error::refused(status)),
            (_, Some(workers), None) => Awaited::AnyWorker { registered: workers.len() as u32 },
            _ => Awaited::Coordinator(self.coordinator.address()),
        };
        wait.send_modify(|wait| {
            let abilities = workers.iter().flatten().map(|each| (&*each.address, each.abilities.as_ref()));
            let cause = || failure.as_ref().map(describe).or_else(|| self.needs.shortfall(abilities));
            let cause = worker.is_none().then(cause).flatten().map(Into::into);
            *wait = Wait { on, failure: cause.or(wait.failure.take()) };
        });
        Ok(worker.map(|worker| {
            *loads.entry(worker.clone()).or_default() += samples;
            Choice { worker, samples, roster: self }
        }))
    }
}

impl Choice<'_> {
    /// Ends when the coordinator no longer lists the worker, as when it has frozen.
    pub async fn lost(&self) {
        let is_listed = |news: &News| news.workers.iter().flatten().any(|each| each.address == *self.worker);
        let _ = self.roster.news.clone().wait_for(|news| !is_listed(news)).await;
    }
}

impl Drop for Choice<'_> {
    fn drop(&mut self) {
        let mut loads = self.roster.loads.lock();
        let left = loads.remove(&self.worker).unwrap_or(0).saturating_sub(self.samples);
        loads.extend((left > 0).then(|| (self.worker.clone(), left)));
    }
}

//! The caller's side of a job: its position, which counts only what was yielded, and its error budget.

use std::{
    collections::HashSet,
    sync::{Arc, atomic::Ordering},
    time::{Duration, Instant},
};

use feedmill_proto::v1::ListLabelsRequest;

use crate::{
    Batch, Checkpoint, Error, GivenStep, Job, JobInfo, Options, PipelineChange, Position, Spec, StageTimes,
    Wait, driver::Feed, fetch::Fetcher, new_loader_id, waiting::Patience,
};

const LEAST_ERROR_BUDGET: u64 = 16;

/// One rank's view of a job. It works ahead on the Tokio runtime on which it was opened.
///
/// Every future here may be dropped before it ends: the loader then stays where it was.
pub struct Loader {
    id: u64,
    job: Arc<Job>,
    spec: Spec,
    has_own_seed: bool,
    options: Options,
    fetcher: Arc<Fetcher>,
    feed: Feed,
    position: Position,
    left_in_epoch: u64,
    /// What ended the feed. It is repeated until the caller seeks.
    failed: Option<Error>,
    bad_ids: HashSet<u64>,
    patience: Patience,
    opened_at: Instant,
    stats: Stats,
}

/// What a loader has done since it was opened.
#[derive(Debug, Clone, Copy, Default)]
pub struct Stats {
    pub batches: u64,
    /// Valid rows.
    pub samples: u64,
    pub bytes: u64,
    pub elapsed: Duration,
    /// The part of `elapsed` that the caller spent in [`Loader::next`].
    pub waited: Duration,
    pub times: StageTimes,
    /// Batches that wait for the caller now. While there are some, the cluster is not the limit.
    pub ready: usize,
    /// Fetches that failed and were asked for again.
    pub retries: u64,
    /// Different files that were skipped.
    pub bad_samples: u64,
}

impl Stats {
    /// The stage in which batches spent longest, if the caller waited for more than a twentieth of its time.
    pub fn limit(&self) -> Option<&'static str> {
        let longest = self.times.by_name().into_iter().max_by_key(|&(_, time)| time);
        longest.filter(|(_, time)| !time.is_zero() && self.waited > self.elapsed / 20).map(|(stage, _)| stage)
    }
}

impl Loader {
    /// Checks the job, waits until a coordinator has opened it, and starts to prefetch.
    pub async fn open(job: Job, mut options: Options) -> Result<Self, Error> {
        let spec = Spec::new(&job)?;
        let fetcher = Arc::new(Fetcher::new(&job, &spec, &options));
        let (id, job, patience) = (new_loader_id(), Arc::new(job), Patience::new(&options));
        let feed = Feed::open(id, job.clone(), &options, fetcher.clone(), patience.tally.clone()).await?;
        if options.manifest_digest.replace(feed.info.listing.clone()).is_none() {
            feed.info.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
        }
        Ok(Self {
            id,
            has_own_seed: job.seed.or(job.pipeline.as_ref().and_then(|pipeline| pipeline.seed)).is_some(),
            job,
            spec,
            fetcher,
            position: options.start,
            left_in_epoch: feed.info.batches_in_first_epoch,
            feed,
            failed: None,
            bad_ids: HashSet::new(),
            patience,
            options,
            opened_at: Instant::now(),
            stats: Stats::default(),
        })
    }

    /// The next batch, or `None` at the end of the epoch, after which the next call starts the next epoch.
    /// From [`Options::end_epoch`] on, it is always `None`, and so it is while a streamed job has no step left.
    ///
    /// After [`Error::TimedOut`], another call waits again. Other errors repeat until the loader seeks.
    pub async fn next(&mut self) -> Result<Option<Batch>, Error> {
        if let Some(error) = &self.failed {
            return Err(error.clone());
        }
        if self.is_finished() || self.left_in_epoch == 0 && self.spec.sampling.streamed {
            return Ok(None);
        }
        if self.left_in_epoch == 0 {
            self.position = Position { epoch: self.position.epoch.saturating_add(1), offset: 0 };
            self.left_in_epoch = self.feed.info.batches_per_epoch;
            return Ok(None);
        }
        let received = self.patience.wait(&self.feed.wait, self.feed.batches.recv()).await?;
        let batch = received.unwrap_or(Err(Error::Stopped)).and_then(|batch| self.report_bad_samples(batch));
        let batch = batch.inspect_err(|error| self.failed = Some(error.clone()))?;

        self.feed.taken.send_modify(|taken| *taken += 1);
        self.position = batch.next;
        self.left_in_epoch -= 1;
        self.stats.batches += 1;
        self.stats.samples += batch.valid.iter().filter(|&&valid| valid).count() as u64;
        self.stats.bytes += batch.tensors.iter().map(|tensor| tensor.bytes().len() as u64).sum::<u64>();
        self.stats.times += batch.times;
        Ok(Some(batch))
    }

    fn report_bad_samples(&mut self, batch: Batch) -> Result<Batch, Error> {
        let budget = self.job.error_budget.unwrap_or((self.info().samples / 100).max(LEAST_ERROR_BUDGET));
        for bad in &batch.bad_samples {
            if self.bad_ids.insert(bad.id) {
                tracing::warn!("skipped {}: {}", bad.name, bad.cause);
            }
            if self.bad_ids.len() as u64 > budget {
                return Err(Error::OverBudget { budget, latest: bad.clone() });
            }
        }
        Ok(batch)
    }

    /// Whether the position has reached [`Options::end_epoch`].
    pub fn is_finished(&self) -> bool {
        self.options.end_epoch.is_some_and(|end| self.position.epoch >= end)
    }

    /// Goes on from `position`. What was prefetched is dropped, unless the loader is there already.
    pub async fn seek(&mut self, position: Position) -> Result<(), Error> {
        if position == self.position && self.failed.is_none() {
            return Ok(());
        }
        // The next epoch's start follows this one's last batch, so it is being prefetched.
        let next_epoch = Position { epoch: self.position.epoch.saturating_add(1), offset: 0 };
        let is_at_end = self.left_in_epoch == 0 && !self.spec.sampling.streamed;
        if position == next_epoch && is_at_end && self.failed.is_none() && !self.is_finished() {
            return self.next().await.map(drop);
        }
        self.reopen(self.job.clone(), position, self.options.end_epoch).await
    }

    /// Goes to the start of `epoch`, unless the loader is somewhere in it.
    pub async fn set_epoch(&mut self, epoch: u64) -> Result<(), Error> {
        if epoch == self.position.epoch { Ok(()) } else { self.seek(Position { epoch, offset: 0 }).await }
    }

    /// Goes on from `start` with another `job` on the same listing, as when a sampler has chosen the next epoch's
    /// rows. If only the position differs, it is the same as [`Self::seek`].
    pub async fn change(&mut self, job: Job, start: Position, end_epoch: Option<u64>) -> Result<(), Error> {
        if job == *self.job && end_epoch == self.options.end_epoch && !self.spec.sampling.streamed {
            return self.seek(start).await;
        }
        self.reopen(Arc::new(job), start, end_epoch).await
    }

    /// Adds the next step to a job whose sampling is streamed. Give [`Self::window`] steps ahead to keep it busy.
    pub fn give(&mut self, step: GivenStep) {
        // If the driver has ended, `next` tells why.
        let _ = self.feed.steps.send(step);
        self.left_in_epoch += 1;
    }

    async fn reopen(&mut self, job: Arc<Job>, start: Position, end_epoch: Option<u64>) -> Result<(), Error> {
        let (spec, options) = (Spec::new(&job)?, Options { start, end_epoch, ..self.options.clone() });
        let fetcher = match (spec.job_id(), spec.on_error) == (self.spec.job_id(), self.spec.on_error) {
            true => self.fetcher.clone(),
            false => Arc::new(Fetcher::new(&job, &spec, &options)),
        };
        self.feed =
            Feed::open(self.id, job.clone(), &options, fetcher.clone(), self.patience.tally.clone()).await?;
        self.left_in_epoch = self.feed.info.batches_in_first_epoch;
        (self.job, self.spec, self.options, self.fetcher) = (job, spec, options, fetcher);
        (self.position, self.failed) = (start, None);
        Ok(())
    }

    pub fn checkpoint(&self) -> Checkpoint {
        Checkpoint {
            version: Checkpoint::VERSION,
            epoch: self.position.epoch,
            position: self.position.offset,
            seed: Some(self.spec.seed),
            pipeline_digest: blake3::Hash::from(self.spec.plan.digest()).to_string(),
            manifest_digest: self.info().manifest_digest.clone(),
            order_digest: self.info().order_digest.clone(),
            windowed_epoch: self.spec.sampling.windowed_epoch,
        }
    }

    /// Goes on from a checkpoint, which any rank may have taken at any batch size and world size.
    /// A loader whose job and pipeline have no seed takes the checkpoint's.
    pub async fn restore(&mut self, checkpoint: &Checkpoint, change: PipelineChange) -> Result<(), Error> {
        let (seed, mut job, mut reseeded) = (checkpoint.seed.unwrap_or(0), Job::clone(&self.job), None);
        if !self.has_own_seed && seed != self.spec.seed {
            job.seed = Some(seed);
            let idle = Options { start: Position::default(), end_epoch: Some(0), ..self.options.clone() };
            reseeded = Some(Self::open(job.clone(), idle).await?);
        }
        let current = reseeded.as_ref().unwrap_or(self);
        let checkpoint = checkpoint.clone().upgraded(current.info());
        let start = checkpoint.resume(&current.checkpoint(), change)?;
        if checkpoint.windowed_epoch != self.spec.sampling.windowed_epoch {
            job.sampling.get_or_insert_default().windowed_epoch = checkpoint.windowed_epoch;
        }
        if job == *self.job {
            self.seek(start).await
        } else {
            self.change(job, start, self.options.end_epoch).await
        }
    }

    /// Every sample's label, in the manifest's order; -1 where there is none.
    pub async fn labels(&self) -> Result<Vec<i64>, Error> {
        let request = ListLabelsRequest {
            dataset: Some(self.spec.dataset.clone()),
            manifest_digest: self.info().listing.clone(),
        };
        let mut coordinator = self.fetcher.coordinator.client();
        let call = async {
            let mut parts = coordinator.list_labels(request).await?.into_inner();
            let mut labels = Vec::new();
            while let Some(part) = parts.message().await? {
                labels.extend(part.labels);
            }
            Ok(labels)
        };
        call.await.map_err(|status| Error::refused(&status))
    }

    /// The dataset's length and classes, and the length of an epoch.
    pub fn info(&self) -> &JobInfo {
        &self.feed.info
    }

    pub fn spec(&self) -> &Spec {
        &self.spec
    }

    /// Where the next batch starts.
    pub fn position(&self) -> Position {
        self.position
    }

    /// The most batches that it works ahead.
    pub fn window(&self) -> usize {
        self.fetcher.window
    }

    /// How many batches this epoch still has.
    pub fn left_in_epoch(&self) -> u64 {
        self.left_in_epoch
    }

    /// What the first batch that has not arrived yet waits for.
    pub fn waiting_for(&self) -> Wait {
        self.feed.wait.borrow().clone()
    }

    pub fn stats(&self) -> Stats {
        Stats {
            elapsed: self.opened_at.elapsed(),
            waited: self.patience.tally.waited(),
            ready: self.feed.batches.len(),
            retries: self.patience.tally.retries.load(Ordering::Relaxed),
            bad_samples: self.bad_ids.len() as u64,
            ..self.stats
        }
    }
}

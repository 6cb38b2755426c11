//! Turns a job's batch numbers, which count on across epochs, into rows.

use std::{
    collections::{BTreeMap, VecDeque},
    ops::Range,
    sync::Arc,
};

use feedmill_client::{JobError, Spec, short_digest};
use feedmill_dataset::{Epoch, Error, Manifest, Order, Schedule};
use feedmill_pipeline::{Content, limits};
use feedmill_proto::v1::{Assignment, GivenStep, Job, JobInfo, OpenJob, Position, RankStatus, Row, Sample};
use tonic::Status;

use crate::manifests::{listing_name, status};

/// The most rows of streamed steps that a job may have sent and not yet fetched.
const WAITING_ROWS: usize = 1 << 24;

/// A job's samples in their order.
pub(crate) struct Ordered {
    spec: Spec,
    manifest: Arc<Manifest>,
    order: Order,
    field_kinds: BTreeMap<String, i32>,
    /// Around the end of an epoch, retries ask for the one before.
    recent_epochs: VecDeque<(u64, Epoch)>,
}

impl Ordered {
    pub async fn new(spec: Spec, manifest: Arc<Manifest>) -> Result<Self, Status> {
        blocking(move || {
            let order = Order::new(&manifest, &spec.sampling, spec.seed).map_err(status)?;
            if spec.plan.needs_label() {
                manifest.check_labelled().map_err(status)?;
            }
            let mut field_kinds = BTreeMap::new();
            for output in spec.plan.outputs() {
                if let Content::Bytes(field) = &output.content {
                    manifest.field_kind(field).map_err(status)?;
                } else if let Content::Field(field) = &output.content {
                    field_kinds
                        .insert(output.name.clone(), manifest.field_kind(field).map_err(status)?.into());
                }
            }
            Ok(Self { spec, manifest, order, field_kinds, recent_epochs: VecDeque::new() })
        })
        .await?
    }

    pub async fn substitutes(
        &mut self,
        epoch: u64,
        positions: &[u64],
        attempt: u32,
    ) -> Result<Vec<Sample>, Status> {
        if self.order.epoch_length() == 0 || positions.len() > self.spec.batch_size as usize {
            return Err(Status::invalid_argument("these positions are not one batch of the job"));
        }
        let epoch = self.epoch(epoch).await?;
        Ok(positions
            .iter()
            .map(|&position| self.manifest.sample(epoch.substitute(position, attempt)))
            .collect())
    }

    async fn epoch(&mut self, number: u64) -> Result<Epoch, Status> {
        if let Some((_, epoch)) = self.recent_epochs.iter().find(|(other, _)| *other == number) {
            return Ok(epoch.clone());
        }
        let order = self.order.clone();
        let epoch = blocking(move || order.epoch(number)).await?;
        self.recent_epochs.truncate(1);
        self.recent_epochs.push_front((number, epoch.clone()));
        Ok(epoch)
    }
}

/// One rank's batches from a position on.
pub(crate) struct Timeline {
    ordered: Ordered,
    first_epoch: u64,
    rest_of_first_epoch: Schedule,
    whole_epoch: Schedule,
    pub batches: Range<u64>,
    /// Present if the client sends each step's rows.
    streamed: Option<Streamed>,
}

#[derive(Default)]
struct Streamed {
    /// By their batch numbers, until they are fetched: this rank's rows, and the position after the step.
    steps: BTreeMap<u64, (Vec<feedmill_dataset::Row>, u64)>,
    sent: u64,
    waiting_rows: usize,
}

impl Timeline {
    pub fn new(ordered: Ordered, open: &OpenJob) -> Result<Self, Status> {
        let (spec, length) = (&ordered.spec, ordered.order.epoch_length());
        let whole_epoch = Schedule::new(length, spec.batch_size)
            .and_then(|schedule| schedule.for_rank(spec.rank, spec.world_size))
            .map_err(status)?
            .with_last_batch(spec.last_batch);
        let start = open.start.unwrap_or_default();
        if spec.sampling.streamed {
            return Ok(Self {
                ordered,
                first_epoch: start.epoch,
                rest_of_first_epoch: whole_epoch,
                whole_epoch,
                batches: open.first_batch..u64::MAX,
                streamed: Some(Streamed::default()),
            });
        }
        if whole_epoch.steps() == 0 {
            return Err(Status::invalid_argument(format!(
                "an epoch of {length} samples gives no batch of {} on each of {} ranks; lower the batch size, \
                 or keep the last batch",
                spec.batch_size, spec.world_size
            )));
        }
        let rest_of_first_epoch = whole_epoch.starting_at(start.offset).map_err(status)?;

        let count = match open.end_epoch.unwrap_or(u64::MAX).saturating_sub(start.epoch) {
            0 => 0,
            epochs => {
                (epochs - 1).saturating_mul(whole_epoch.steps()).saturating_add(rest_of_first_epoch.steps())
            }
        };
        let batches = open.first_batch..open.first_batch.saturating_add(count);
        Ok(Self {
            ordered,
            first_epoch: start.epoch,
            rest_of_first_epoch,
            whole_epoch,
            batches,
            streamed: None,
        })
    }

    /// At its first batch.
    pub fn rank(&self) -> RankStatus {
        let (Ordered { spec, order, .. }, steps) = (&self.ordered, self.whole_epoch.steps());
        let (job, skipped) = (spec.job_id(), steps.saturating_sub(self.rest_of_first_epoch.steps()));
        RankStatus {
            job,
            dataset: spec.dataset.location.clone(),
            rank: spec.rank,
            world_size: spec.world_size,
            batch_size: spec.batch_size,
            stream: short_digest(format!("{job} {} {}", spec.rank, order.digest()).as_bytes()),
            next_batch: self.first_epoch.saturating_mul(steps).saturating_add(skipped),
            batches_per_epoch: steps,
            ..RankStatus::default()
        }
    }

    pub fn needs(&self) -> feedmill_pipeline::Needs {
        self.ordered.spec.plan.needs()
    }

    pub fn info(&self) -> JobInfo {
        let Ordered { manifest, order, .. } = &self.ordered;
        JobInfo {
            manifest_digest: manifest.digest().to_string(),
            listing: listing_name(manifest),
            order_digest: order.digest().to_string(),
            windowed_order_digest: order
                .windowed_digest()
                .map(|digest| digest.to_string())
                .unwrap_or_default(),
            samples: manifest.len(),
            classes: manifest.classes().iter().map(|class| (class.name.clone(), class.label)).collect(),
            epoch_length: order.epoch_length(),
            batches_per_epoch: self.whole_epoch.steps(),
            batches_in_first_epoch: if self.streamed.is_some() {
                0
            } else {
                self.rest_of_first_epoch.steps()
            },
            field_kinds: self.ordered.field_kinds.clone(),
            warnings: manifest.warnings().to_vec(),
        }
    }

    pub fn add_step(&mut self, GivenStep { position, ids }: GivenStep) -> Result<(), Status> {
        let streamed =
            self.streamed.as_mut().ok_or_else(|| Status::invalid_argument("the job takes no steps"))?;
        let samples = self.ordered.manifest.len();
        if let Some(&row) = ids.iter().find(|&&row| row >= samples) {
            return Err(status(Error::NoSuchRow { row, rows: samples }));
        }
        let rows = self.whole_epoch.share_out(position, &ids).map_err(status)?;
        if rows.len() > limits::BATCH_SIZE as usize {
            return Err(feedmill_client::Error::from(JobError::BatchSize(rows.len() as u32)).into());
        }
        streamed.waiting_rows += rows.len();
        if streamed.waiting_rows > WAITING_ROWS {
            return Err(Status::invalid_argument(format!(
                "over {WAITING_ROWS} rows wait; lower the prefetch"
            )));
        }
        streamed
            .steps
            .insert(self.batches.start.saturating_add(streamed.sent), (rows, position + ids.len() as u64));
        streamed.sent += 1;
        Ok(())
    }

    pub fn fetched(&mut self, batch: u64) {
        if let Some(streamed) = &mut self.streamed {
            streamed.waiting_rows -= streamed.steps.remove(&batch).map_or(0, |(rows, _)| rows.len());
        }
    }

    /// `batch` must be one of [`Self::batches`]. `None` is for a streamed step that was fetched meanwhile.
    pub async fn assignment(&mut self, batch: u64, worker: &str) -> Result<Option<Assignment>, Status> {
        let (rows, next) = match self.streamed.as_ref().map(|streamed| streamed.steps.get(&batch)) {
            None => self.scheduled(batch).await?,
            Some(Some((rows, offset))) => {
                (rows.clone(), Position { epoch: self.first_epoch, offset: *offset })
            }
            Some(None) => return Ok(None),
        };
        let rows = rows.into_iter().map(|row| Row {
            sample: Some(self.ordered.manifest.sample(row.id)),
            position: row.position,
            valid: row.valid,
        });
        Ok(Some(Assignment {
            batch,
            worker: worker.to_owned(),
            rows: rows.collect(),
            next: Some(next),
            ..Assignment::default()
        }))
    }

    /// A batch's rows, and the position after it.
    async fn scheduled(&mut self, batch: u64) -> Result<(Vec<feedmill_dataset::Row>, Position), Status> {
        let (index, steps) = (batch - self.batches.start, self.whole_epoch.steps());
        let (epoch, schedule, step) = match index.checked_sub(self.rest_of_first_epoch.steps()) {
            None => (self.first_epoch, self.rest_of_first_epoch, index),
            Some(later) => (self.first_epoch + 1 + later / steps, self.whole_epoch, later % steps),
        };
        let rows = schedule.rows(&self.ordered.epoch(epoch).await?, step);
        Ok((rows, Position { epoch, offset: schedule.position_after(step) }))
    }
}

pub(crate) async fn check_job(job: Option<Job>) -> Result<Spec, Status> {
    let spec = blocking(move || Spec::new(&job.unwrap_or_default())).await?;
    Ok(spec.map_err(feedmill_client::Error::from)?)
}

/// Keeps work that grows with the dataset away from the threads that hear heartbeats.
pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, Status> {
    tokio::task::spawn_blocking(work).await.map_err(|error| Status::internal(error.to_string()))
}

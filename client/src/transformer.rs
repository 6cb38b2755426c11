//! Runs a pipeline on images that the caller holds.
//!
//! A call is one round trip to a worker, on a connection that stays open. The coordinator only names the workers.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use bytes::Bytes;
use feedmill_pipeline::{Pipeline, Plan, limits};
use feedmill_proto::{
    transport::{SENT_BYTES, describe},
    v1::{Part, Row, Sample, WorkOrder, part::Place},
};
use tokio::sync::watch;
use tonic::Status;

use crate::{
    Awaited, Batch, Error, JobError, Options, Position, Spec, Wait,
    error::Attempts,
    prepare::{Failure, Preparer},
    roster::Roster,
    waiting::Patience,
};

/// The pause before a worker that has failed a call is asked again.
const RETRY_DELAY: Duration = Duration::from_millis(250);

/// Any number of tasks may use one at the same time.
pub struct Transformer {
    preparer: Preparer,
    roster: Roster,
    options: Options,
    next_offset: AtomicU64,
}

/// The images of one call.
#[derive(Debug, Clone, Default)]
pub struct Images {
    /// The content of image files.
    pub files: Vec<Bytes>,
    /// One for each file, or none. An output of labels then holds -1.
    pub labels: Vec<i64>,
    /// The first image's place, which fixes the random draws as in a job. By default, images count on from
    /// [`Options::start`], call after call.
    pub start: Option<Position>,
}

impl Transformer {
    /// Needs a Tokio runtime. Without a `seed`, the pipeline's counts, or 0.
    pub fn new(pipeline: &Pipeline, seed: Option<u64>, options: Options) -> Result<Self, Error> {
        let plan = Plan::new(pipeline).map_err(JobError::from)?;
        let (_, seed) = Spec::settle(pipeline, None, seed);
        Ok(Self {
            preparer: Preparer::new(pipeline, &plan, seed, &options, None),
            roster: Roster::new(&options, plan.needs()),
            next_offset: options.start.offset.into(),
            options,
        })
    }

    /// Gives one row for each image, with its position as its id. An image that cannot be decoded is listed in
    /// [`Batch::bad_samples`], and its row is invalid: black, or empty where the shape varies.
    pub async fn transform(&self, images: Images) -> Result<Batch, Error> {
        let mut order = self.order(images)?;
        let on = Awaited::Coordinator(self.roster.coordinator.address());
        let (wait, why) = watch::channel(Wait { on, failure: None });
        let batch = Patience::new(&self.options).wait(&why, self.try_workers(&mut order, &wait)).await??;
        self.preparer.look_up(batch).await
    }

    fn order(&self, Images { files, labels, start }: Images) -> Result<WorkOrder, JobError> {
        let (count, bytes) = (files.len(), files.iter().map(Bytes::len).sum());
        if !(1..=limits::BATCH_SIZE as usize).contains(&count) || bytes > SENT_BYTES {
            return Err(JobError::Sent { images: count, bytes });
        }
        if !labels.is_empty() && labels.len() != count {
            return Err(JobError::LabelCount { labels: labels.len(), images: count });
        }
        let start = start.unwrap_or_else(|| Position {
            offset: self.next_offset.fetch_add(count as u64, Ordering::Relaxed),
            ..self.options.start
        });
        let rows = files.into_iter().enumerate().map(|(index, file)| {
            let sample = Sample {
                // Messages name an image by its id, and the caller knows it by its index.
                id: index as u64,
                label: labels.get(index).copied(),
                size: file.len() as u64,
                part: Some(Part { place: Some(Place::Inline(file)) }),
                ..Sample::default()
            };
            Row { sample: Some(sample), position: start.offset.wrapping_add(index as u64), valid: true }
        });
        Ok(self.preparer.order(start.epoch, rows.collect()))
    }

    async fn try_workers(&self, order: &mut WorkOrder, wait: &watch::Sender<Wait>) -> Result<Batch, Error> {
        let (mut failed, mut refusers, mut attempts) = (Vec::new(), Vec::new(), Attempts::default());
        loop {
            let choice = self.roster.choose(order.rows.len() as u64, &failed, wait).await?;
            let worker = &choice.worker;
            if let Some(index) = failed.iter().position(|other| other == worker) {
                failed.remove(index);
                tokio::time::sleep(RETRY_DELAY).await;
            }
            let result = tokio::select! {
                biased;
                result = self.prepare(worker, order) => result,
                () = choice.lost() => Err(Failure::Worker(Status::unavailable("it has left the cluster"))),
            };
            let status = match result {
                Ok(batch) => return Ok(batch),
                Err(Failure::Final(error)) => return Err(error),
                Err(Failure::Worker(status) | Failure::Coordinator(status)) => status,
            };
            let has_alternatives =
                self.roster.has_any(|other| *other != **worker && !refusers.contains(&other.into()));
            refusers.extend(attempts.count(worker, &status, has_alternatives)?.map(|_| worker.clone()));
            order.suspect = attempts.is_suspect(false);
            let failure = format!("worker {worker}: {}", describe(&status));
            wait.send_modify(|wait| wait.failure = Some(failure.into()));
            failed.push(worker.clone());
        }
    }

    async fn prepare(&self, worker: &Arc<str>, order: &WorkOrder) -> Result<Batch, Failure> {
        let end = order.rows.last().map_or(0, |row| row.position.wrapping_add(1));
        let mut batch = Batch::blank(order.rows.len(), Position { epoch: order.epoch, offset: end });
        let places = Vec::from_iter(0..batch.rows());
        batch.bad_samples = self.preparer.prepare(worker, order, &places, &mut batch, None).await?;
        batch.ids = order.rows.iter().map(|row| row.position).collect();
        for bad in &mut batch.bad_samples {
            let row = bad.row as usize;
            bad.id = batch.ids[row];
            batch.tensors.iter_mut().for_each(|tensor| tensor.row_mut(row).fill(0));
        }
        Ok(batch)
    }
}

//! Fetches one assigned batch from one worker, with substitutes for its bad samples.
//!
//! Each attempt writes into buffers of its own, and yields them only when every row was written.

use std::{sync::Arc, time::Duration};

use feedmill_pipeline::limits;
use feedmill_proto::{
    coordinators::Link,
    v1::{Assignment, Row, SubstituteRequest},
};
use tokio::sync::watch;
use tonic::Status;

use crate::{
    BadSample, Batch, Error, Job, OnError, Options, Prefetch, Spec,
    prepare::{Failure, Preparer, Usual, fixed_sample_bytes},
    room::{Claim, Room},
};

const SUBSTITUTE_ATTEMPTS: u32 = 32;
/// Beyond the prefetch, a caller usually holds the batch that it works on and the one before.
const HELD_BATCHES: usize = 2;

/// What stays the same while a loader keeps its pipeline, seed and batch size.
pub(crate) struct Fetcher {
    pub coordinator: Link,
    job_id: u64,
    /// How many batches may be on their way or waiting for the caller, unless their size varies.
    pub window: usize,
    /// Present if it does.
    varying: Option<Prefetch>,
    preparer: Preparer,
    batch_size: usize,
    on_error: OnError,
    mixes_samples: bool,
}

/// A job as a coordinator has opened it.
pub(crate) struct OpenedJob {
    pub job: Arc<Job>,
    pub manifest_digest: String,
}

impl OpenedJob {
    pub fn is_streamed(&self) -> bool {
        self.job.sampling.as_ref().is_some_and(|sampling| sampling.streamed)
    }
}

/// What earlier attempts at a batch mean for the next.
#[derive(Clone, Copy)]
pub(crate) struct History {
    pub age: Duration,
    pub is_suspect: bool,
}

impl Fetcher {
    pub fn new(job: &Job, spec: &Spec, options: &Options) -> Self {
        let batch_size = spec.batch_size as usize;
        let window =
            options.prefetch.window(batch_size, batch_size * fixed_sample_bytes(&spec.plan, options.form));
        let usual = Usual { rows: batch_size, at_once: window + HELD_BATCHES };
        let pipeline = job.pipeline.as_ref().expect("a job with a spec has a pipeline");
        Self {
            coordinator: options.coordinators.link(&options.security),
            job_id: spec.job_id(),
            window,
            varying: spec
                .plan
                .outputs()
                .iter()
                .any(|output| output.shape.contains(&0))
                .then_some(options.prefetch),
            preparer: Preparer::new(pipeline, &spec.plan, spec.seed, options, Some(usual)),
            batch_size,
            on_error: spec.on_error,
            mixes_samples: spec.plan.mixes_samples(),
        }
    }

    /// Batches of a known size need none, since their window is their bound.
    pub fn room(&self, taken: &watch::Receiver<u64>) -> Option<Arc<Room>> {
        self.varying.map(|prefetch| Arc::new(Room::new(prefetch, self.batch_size, taken.clone())))
    }

    pub async fn fetch(
        &self,
        job: &OpenedJob,
        worker: &Arc<str>,
        assignment: Assignment,
        history: History,
        room: Option<&Room>,
    ) -> Result<Batch, Failure> {
        let rows = assignment.rows.len();
        let most = if job.is_streamed() { limits::BATCH_SIZE as usize } else { self.batch_size };
        if !(1..=most).contains(&rows) {
            return Err(Failure::Coordinator(Status::internal(format!(
                "it assigned a batch of {rows} rows"
            ))));
        }
        let claim = room.map(|room| Claim { room, batch: assignment.batch });
        let mut batch = Batch::blank(rows, assignment.next.unwrap_or_default());
        let mut order = self.preparer.order(batch.next.epoch, assignment.rows);
        (order.job, order.followers) = (self.job_id, assignment.followers);
        (order.suspect, order.traceparent) = (history.is_suspect, assignment.traceparent);
        // For each row of the order, its row in the batch.
        let mut places: Vec<usize> = (0..rows).collect();
        for attempt in 0.. {
            order.age_milliseconds = history.age.as_millis() as u32;
            let bad = self.preparer.prepare(worker, &order, &places, &mut batch, claim).await?;
            if bad.is_empty() {
                break;
            }
            let positions = bad.iter().map(|bad| order.rows[bad.row as usize].position).collect();
            places = bad.iter().map(|bad| places[bad.row as usize]).collect();
            let bad = bad.into_iter().zip(&places).map(|(bad, &row)| BadSample { row: row as u32, ..bad });
            // A file may be drawn as its own substitute.
            let new: Vec<_> = bad.filter(|bad| !batch.bad_samples.contains(bad)).collect();
            batch.bad_samples.extend(new);
            if self.on_error == OnError::Fail {
                return Err(Error::BadSamples(batch.bad_samples).into());
            }
            if attempt == SUBSTITUTE_ATTEMPTS {
                return Err(Error::NoSubstitute(batch.bad_samples.swap_remove(0)).into());
            }
            let substitutes = self.substitutes(job, order.epoch, positions, attempt).await?;
            if self.mixes_samples {
                // A row's partner is known by its place, so the whole batch is prepared again.
                places.iter().zip(substitutes).for_each(|(&place, row)| order.rows[place] = row);
                places = (0..rows).collect();
            } else {
                order.rows = substitutes;
            }
        }
        Ok(self.preparer.look_up(batch).await?)
    }

    async fn substitutes(
        &self,
        OpenedJob { job, manifest_digest }: &OpenedJob,
        epoch: u64,
        positions: Vec<u64>,
        attempt: u32,
    ) -> Result<Vec<Row>, Failure> {
        let request = SubstituteRequest {
            job: Some(Job::clone(job)),
            manifest_digest: manifest_digest.clone(),
            epoch,
            positions: positions.clone(),
            attempt,
        };
        let response = self.coordinator.client().substitute(request).await.map_err(Failure::Coordinator)?;
        let samples = response.into_inner().samples;
        if samples.len() != positions.len() {
            return Err(Failure::Coordinator(Status::internal("it gave the wrong number of substitutes")));
        }
        let rows = samples.into_iter().zip(positions);
        Ok(rows.map(|(sample, position)| Row { sample: Some(sample), position, valid: false }).collect())
    }
}

//! Fetches one assigned batch from one worker, with substitutes for its bad samples.
//!
//! Each attempt writes into buffers of its own, and yields them only when every row was written.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use feedmill_pipeline::{Content, PlannedOutput};
use feedmill_proto::{
    frames::Answer,
    transport::Connection,
    v1::{Assignment, Row, Sample, SubstituteRequest, WorkOrder, coordinator_client::CoordinatorClient},
};
use tonic::Status;

use crate::{
    Allocator, BadSample, Batch, Error, Form, Job, OnError, Options, Spec, StageTimes, Tensor,
    batch::table_of,
    buffers::{Heap, Pool},
    connections::Connections,
};

const SUBSTITUTE_ATTEMPTS: u32 = 32;
/// Beyond the prefetch, a caller usually holds the batch that it works on and the one before.
const HELD_BATCHES: usize = 2;

pub(crate) enum Failure {
    /// No other attempt would end differently.
    Final(Error),
    Worker(Status),
    Coordinator(Status),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Final(error)
    }
}

/// What stays the same for a loader's life.
pub(crate) struct Fetcher {
    pub coordinator: CoordinatorClient<Connection>,
    /// How many batches may be on their way or waiting for the caller.
    pub window: usize,
    connections: Connections,
    outputs: Vec<Output>,
    /// An order without its epoch and rows.
    blank_order: WorkOrder,
    batch_size: usize,
    on_error: OnError,
}

struct Output {
    planned: Arc<PlannedOutput>,
    compact_row_bytes: usize,
    compact: Arc<Pool>,
    /// Present if the loader is to look the output up.
    declared: Option<Arc<Pool>>,
}

/// A job as a coordinator has opened it.
pub(crate) struct OpenedJob {
    pub job: Arc<Job>,
    pub manifest_digest: String,
}

impl Fetcher {
    pub fn new(job: &Job, spec: &Spec, options: &Options) -> Self {
        let batch_size = spec.batch_size as usize;
        // The bytes of one row as it arrives, and after the look-up if there is one.
        let row_bytes = |output: &PlannedOutput| match (table_of(output), options.form) {
            (None, _) => (output.elements() * output.dtype.size(), None),
            (Some(_), Form::Compact) => (output.elements(), None),
            (Some(_), Form::Declared) => (output.elements(), Some(output.elements() * output.dtype.size())),
        };
        let planned = spec.plan.outputs();
        let sample_bytes: usize = planned.iter().map(row_bytes).map(|(a, b)| a + b.unwrap_or(0)).sum();
        let window = options.prefetch.batches(batch_size, batch_size * sample_bytes);

        let heap: Arc<dyn Allocator> = Arc::new(Heap);
        let yielded = options.allocator.as_ref().unwrap_or(&heap);
        let pool = |allocator: &Arc<dyn Allocator>, row_bytes: usize| {
            Pool::new(allocator.clone(), batch_size * row_bytes, window + HELD_BATCHES)
        };
        let outputs = planned.iter().map(|output| {
            let (compact_row_bytes, declared_row_bytes) = row_bytes(output);
            Output {
                planned: Arc::new(output.clone()),
                compact_row_bytes,
                compact: pool(if declared_row_bytes.is_some() { &heap } else { yielded }, compact_row_bytes),
                declared: declared_row_bytes.map(|row_bytes| pool(yielded, row_bytes)),
            }
        });
        let pipeline = job.pipeline.as_ref().map(feedmill_pipeline::to_binary).unwrap_or_default().into();
        Self {
            coordinator: options.coordinator.coordinator(&options.security),
            window,
            connections: Connections::new(options.security.clone(), options.connections),
            outputs: outputs.collect(),
            blank_order: WorkOrder { pipeline, compact: true, seed: spec.seed, ..WorkOrder::default() },
            batch_size,
            on_error: spec.on_error,
        }
    }

    pub async fn fetch(
        &self,
        job: &OpenedJob,
        worker: &Arc<str>,
        assignment: Assignment,
    ) -> Result<Batch, Failure> {
        let rows = assignment.rows.len();
        if !(1..=self.batch_size).contains(&rows) {
            return Err(Failure::Coordinator(Status::internal(format!(
                "it assigned a batch of {rows} rows"
            ))));
        }
        let mut batch = Batch {
            tensors: Vec::new(),
            ids: vec![0; rows],
            valid: vec![false; rows],
            bad_samples: Vec::new(),
            next: assignment.next.unwrap_or_default(),
            times: StageTimes::default(),
        };
        let mut order =
            WorkOrder { epoch: batch.next.epoch, rows: assignment.rows, ..self.blank_order.clone() };
        // For each row of the order, its row in the batch.
        let mut places: Vec<usize> = (0..rows).collect();
        for attempt in 0.. {
            let bad = self.prepare(worker, &order, &places, &mut batch).await?;
            if bad.is_empty() {
                break;
            }
            let positions = bad.iter().map(|bad| order.rows[bad.row as usize].position).collect();
            places = bad.iter().map(|bad| places[bad.row as usize]).collect();
            let bad = bad.into_iter().zip(&places).map(|(bad, &row)| BadSample { row: row as u32, ..bad });
            batch.bad_samples.extend(bad);
            if self.on_error == OnError::Fail {
                return Err(Error::BadSamples(batch.bad_samples).into());
            }
            if attempt == SUBSTITUTE_ATTEMPTS {
                return Err(Error::NoSubstitute(batch.bad_samples.swap_remove(0)).into());
            }
            order.rows = self.substitutes(job, order.epoch, positions, attempt).await?;
        }
        Ok(self.look_up(batch).await?)
    }

    /// Has `order` prepared, writes its good rows to their `places` in `batch`, and returns the bad ones.
    async fn prepare(
        &self,
        worker: &Arc<str>,
        order: &WorkOrder,
        places: &[usize],
        batch: &mut Batch,
    ) -> Result<Vec<BadSample>, Failure> {
        let connection = self.connections.lease(worker);
        let connection =
            connection.map_err(|error| Failure::Worker(Status::unavailable(error.to_string())))?;
        let mut answer =
            Answer::request(Connection::clone(&connection), order).await.map_err(Failure::Worker)?;
        let report = answer.report().await.map_err(Failure::Worker)?;
        let started = Instant::now();

        let mut bad_rows = report.bad_samples.iter().peekable();
        let mut good: Vec<(usize, &Sample)> = Vec::with_capacity(places.len());
        for (index, (row, &place)) in order.rows.iter().zip(places).enumerate() {
            if bad_rows.next_if(|bad| bad.row as usize == index).is_none() {
                let no_sample =
                    || Failure::Coordinator(Status::internal("it assigned a row without a sample"));
                let sample = row.sample.as_ref().ok_or_else(no_sample)?;
                (batch.ids[place], batch.valid[place]) = (sample.id, row.valid);
                good.push((place, sample));
            }
        }
        if bad_rows.next().is_some() {
            return Err(Failure::Worker(Status::internal("its report names rows that were not ordered")));
        }

        // Taken only now, so that an order that waits on a worker holds no memory here.
        for output in &self.outputs[batch.tensors.len()..] {
            let buffer = output.compact.take(batch.rows() * output.compact_row_bytes).await?;
            batch.tensors.push(Tensor::compact(output.planned.clone(), batch.rows(), buffer));
        }
        for (output, tensor) in self.outputs.iter().zip(&mut batch.tensors) {
            for &(place, sample) in &good {
                let row =
                    &mut tensor.bytes_mut()[place * output.compact_row_bytes..][..output.compact_row_bytes];
                match output.planned.content {
                    Content::Image(_) => answer.read(row).await.map_err(Failure::Worker)?,
                    Content::Label => row.copy_from_slice(&label(sample)?.to_le_bytes()),
                }
            }
        }
        answer.finish().await.map_err(Failure::Worker)?;

        batch.times += StageTimes {
            queued: Duration::try_from_secs_f64(report.queued_seconds).unwrap_or_default(),
            prepare: Duration::try_from_secs_f64(report.prepare_seconds).unwrap_or_default(),
            transfer: started.elapsed(),
            look_up: Duration::ZERO,
        };
        Ok(report.bad_samples)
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
        let response = self.coordinator.clone().substitute(request).await.map_err(Failure::Coordinator)?;
        let samples = response.into_inner().samples;
        if samples.len() != positions.len() {
            return Err(Failure::Coordinator(Status::internal("it gave the wrong number of substitutes")));
        }
        let rows = samples.into_iter().zip(positions);
        Ok(rows.map(|(sample, position)| Row { sample: Some(sample), position, valid: false }).collect())
    }

    async fn look_up(&self, mut batch: Batch) -> Result<Batch, Error> {
        let started = Instant::now();
        for (output, mut tensor) in self.outputs.iter().zip(std::mem::take(&mut batch.tensors)) {
            if let Some(pool) = &output.declared {
                let buffer = pool.take(tensor.bytes().len() * output.planned.dtype.size()).await?;
                tensor = tensor.look_up(buffer).await?;
            }
            batch.tensors.push(tensor);
        }
        batch.times.look_up = started.elapsed();
        Ok(batch)
    }
}

fn label(sample: &Sample) -> Result<i64, Error> {
    sample.label.ok_or_else(|| Error::Unlabelled(String::from_utf8_lossy(&sample.location).into_owned()))
}

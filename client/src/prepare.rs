//! Sends work orders, and reads their answers into the tensors of a batch.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use bytes::Bytes;
use feedmill_pipeline::{Content, Pipeline, Plan, PlannedOutput};
use feedmill_proto::{
    frames::Answer,
    printable,
    transport::Connection,
    v1::{Report, Row, Sample, WorkOrder, part::Place},
};
use tonic::Status;

use crate::{
    Allocator, BadSample, Batch, Error, Form, Options, StageTimes, Tensor,
    buffers::{Heap, Pool},
    connections::Connections,
    room::Claim,
    short_digest,
    tensor::{Rows, table_of},
};

/// Buffers of unlike sizes are seldom reused, and no bound in bytes is known for them.
const IDLE_UNLIKE_BUFFERS: usize = 4;

/// A worker may take half of the timeout for an order, which leaves time to ask again, and at least this long.
const LEAST_DEADLINE: Duration = Duration::from_secs(120);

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

pub(crate) struct Preparer {
    connections: Connections,
    deadline: Duration,
    outputs: Vec<Output>,
    /// An order without its epoch and rows.
    blank_order: WorkOrder,
}

/// The batches that buffers are made for.
#[derive(Clone, Copy)]
pub(crate) struct Usual {
    pub rows: usize,
    pub at_once: usize,
}

struct Output {
    planned: Arc<PlannedOutput>,
    widths: Widths,
    compact: Arc<Pool>,
    /// Present if the client is to look the output up.
    declared: Option<Arc<Pool>>,
}

/// The bytes of one element as it arrives, and after the look-up if there is one.
#[derive(Clone, Copy)]
struct Widths(usize, Option<usize>);

impl Widths {
    fn of(output: &PlannedOutput, form: Form) -> Self {
        match table_of(output) {
            None => Self(output.dtype.size(), None),
            Some(_) => Self(1, (form == Form::Declared).then_some(output.dtype.size())),
        }
    }

    fn sum(self) -> usize {
        self.0 + self.1.unwrap_or(0)
    }
}

/// The memory that one sample takes in the client, apart from outputs that vary.
pub(crate) fn fixed_sample_bytes(plan: &Plan, form: Form) -> usize {
    let fixed = plan.outputs().iter().filter(|output| !output.shape.contains(&0));
    fixed.map(|output| output.elements() * Widths::of(output, form).sum()).sum()
}

/// A row that a worker has prepared, and its place in the batch.
type Good<'a> = (usize, &'a Row, &'a Sample);

impl Preparer {
    pub fn new(pipeline: &Pipeline, plan: &Plan, seed: u64, options: &Options, usual: Option<Usual>) -> Self {
        let heap: Arc<dyn Allocator> = Arc::new(Heap);
        let yielded = options.allocator.as_ref().unwrap_or(&heap);
        let outputs = plan.outputs().iter().map(|output| {
            let pool = |allocator: &Arc<dyn Allocator>, width: usize| match usual
                .filter(|_| !output.shape.contains(&0))
            {
                Some(usual) => {
                    Pool::new(allocator.clone(), usual.rows * output.elements() * width, usual.at_once)
                }
                None => Pool::new(allocator.clone(), 1, IDLE_UNLIKE_BUFFERS),
            };
            let widths = Widths::of(output, options.form);
            Output {
                planned: Arc::new(output.clone()),
                widths,
                compact: pool(if widths.1.is_some() { &heap } else { yielded }, widths.0),
                declared: widths.1.map(|width| pool(yielded, width)),
            }
        });
        let mut pipeline = Pipeline { reader: None, ..pipeline.clone() };
        for (output, planned) in pipeline.outputs.iter_mut().zip(plan.outputs()) {
            output.optional = planned.is_optional;
        }
        let pipeline = feedmill_pipeline::to_binary(&pipeline).into();
        Self {
            connections: Connections::new(options.security.clone(), options.connections),
            deadline: LEAST_DEADLINE.max(options.timeout / 2),
            outputs: outputs.collect(),
            blank_order: WorkOrder {
                pipeline,
                compact: true,
                seed,
                job: short_digest(&plan.digest()),
                ..WorkOrder::default()
            },
        }
    }

    pub fn order(&self, epoch: u64, rows: Vec<Row>) -> WorkOrder {
        WorkOrder { epoch, rows, ..self.blank_order.clone() }
    }

    /// Has `order` prepared, writes its good rows to their `places` in `batch`, and returns the bad ones.
    pub async fn prepare(
        &self,
        worker: &Arc<str>,
        order: &WorkOrder,
        places: &[usize],
        batch: &mut Batch,
        claim: Option<Claim<'_>>,
    ) -> Result<Vec<BadSample>, Failure> {
        loop {
            let connection = self.connections.lease(worker);
            let connection =
                connection.map_err(|error| Failure::Worker(Status::unavailable(error.to_string())))?;
            let asking = async {
                let mut answer = Answer::request(Connection::clone(&connection), order).await?;
                answer.report().await.map(|report| (answer, report))
            };
            let too_late = |_| Err(Status::unavailable(format!("no answer within {:?}", self.deadline)));
            let (answer, report) = tokio::time::timeout(self.deadline, asking)
                .await
                .unwrap_or_else(too_late)
                .map_err(Failure::Worker)?;
            let started = Instant::now();

            let good = good_rows(order, places, &report)?;
            let layouts = self.lay_out(batch, &good, &report).ok_or_else(|| misreported("shapes"))?;
            let sizes =
                self.outputs.iter().zip(&layouts).map(|(output, rows)| rows.elements() * output.widths.sum());
            let bytes = sizes.sum();
            if let Some(claim) = claim.filter(|claim| !claim.try_take(bytes)) {
                // An answer that waited here would hold the worker's memory, which earlier batches may need.
                drop((answer, connection));
                claim.take(bytes).await;
                continue;
            }
            self.allocate(batch, layouts).await?;
            self.read(answer, &good, batch).await?;
            batch.times += StageTimes {
                queued: Duration::try_from_secs_f64(report.queued_seconds).unwrap_or_default(),
                prepare: Duration::try_from_secs_f64(report.prepare_seconds).unwrap_or_default(),
                transfer: started.elapsed(),
                look_up: Duration::ZERO,
            };
            return Ok(report.bad_samples.into_iter().map(fit_to_print).collect());
        }
    }

    /// Where each output's rows will lie.
    fn lay_out(&self, batch: &Batch, good: &[Good], report: &Report) -> Option<Vec<Rows>> {
        let (count, mut reported) = (batch.rows(), report.shapes.iter());
        let rows = self.outputs.iter().enumerate().map(|(index, Output { planned, .. })| {
            if !planned.shape.contains(&0) {
                return Some(Rows::Alike { count, elements: planned.elements() });
            }
            let places = good.iter().map(|&(place, ..)| place);
            Rows::varying(planned, count, batch.tensors.get(index), places, reported.next()?)
        });
        rows.collect()
    }

    /// Memory is taken only after the report, so that an order that waits on a worker holds none here.
    async fn allocate(&self, batch: &mut Batch, layouts: Vec<Rows>) -> Result<(), Error> {
        let mut earlier = std::mem::take(&mut batch.tensors).into_iter();
        for (output, rows) in self.outputs.iter().zip(layouts) {
            batch.tensors.push(match earlier.next() {
                Some(tensor) if !tensor.varies() => tensor,
                earlier => {
                    let buffer = output.compact.take(rows.elements() * output.widths.0).await?;
                    Tensor::compact(output.planned.clone(), rows, buffer, earlier.as_ref())
                }
            });
        }
        Ok(())
    }

    async fn read(&self, mut answer: Answer, good: &[Good<'_>], batch: &mut Batch) -> Result<(), Failure> {
        for &(place, row, sample) in good {
            (batch.ids[place], batch.valid[place]) = (sample.id, row.valid);
            batch.paths[place] = path(sample);
        }
        for (output, tensor) in self.outputs.iter().zip(&mut batch.tensors) {
            for &(place, _, sample) in good {
                let row = tensor.row_mut(place);
                match output.planned.content {
                    Content::Label => row.copy_from_slice(&label(sample)?.to_le_bytes()),
                    _ => answer.read(row).await.map_err(Failure::Worker)?,
                }
            }
        }
        answer.finish().await.map_err(Failure::Worker)
    }

    pub async fn look_up(&self, mut batch: Batch) -> Result<Batch, Error> {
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

fn good_rows<'a>(order: &'a WorkOrder, places: &[usize], report: &Report) -> Result<Vec<Good<'a>>, Failure> {
    let mut bad_rows = report.bad_samples.iter().peekable();
    let mut good = Vec::with_capacity(places.len());
    for (index, (row, &place)) in order.rows.iter().zip(places).enumerate() {
        if bad_rows.next_if(|bad| bad.row as usize == index).is_none() {
            let no_sample = || Failure::Coordinator(Status::internal("it assigned a row without a sample"));
            good.push((place, row, row.sample.as_ref().ok_or_else(no_sample)?));
        }
    }
    bad_rows.next().map_or(Ok(good), |_| Err(misreported("rows")))
}

fn misreported(what: &str) -> Failure {
    Failure::Worker(Status::internal(format!("its report names {what} that were not ordered")))
}

fn path(sample: &Sample) -> Bytes {
    match sample.part.as_ref().and_then(|part| part.place.as_ref()) {
        Some(Place::Member(member)) => [&sample.location[..], b"/", &member.name].concat().into(),
        _ => sample.location.clone(),
    }
}

/// It goes into errors, logs and users' own reports.
fn fit_to_print(bad: BadSample) -> BadSample {
    BadSample { name: printable::line(&bad.name), cause: printable::line(&bad.cause), ..bad }
}

fn label(sample: &Sample) -> Result<i64, Failure> {
    match sample.label {
        Some(label) => Ok(label),
        // A sent image is in no file. A pipeline made for training serves inference as it is.
        None if sample.location.is_empty() => Ok(-1),
        None => Err(Failure::Worker(Status::internal("it took a sample without a label for a good one"))),
    }
}

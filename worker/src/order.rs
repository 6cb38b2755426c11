//! Fills one order within the memory that its ticket holds.
//!
//! Where sizes vary, the ticket starts at a guess and grows with the results. If it cannot, the order drops them
//! and queues again for more: orders that waited while holding memory could wait for each other for ever.
//!
//! The engine may get an order in several parts, unless the plan mixes its samples.

use std::{sync::Arc, time::Instant};

use bytes::Bytes;
use feedmill_dataset::{ErrorKind, bytes_fetched_ahead, field_bytes, sample_name};
use feedmill_engine::{Prepared, ReadError, SampleError};
use feedmill_pipeline::SampleKey;
use feedmill_proto::v1::{BadSample, Report, RowShapes, WorkOrder};
use futures::{StreamExt, stream};
use tonic::{Code, Status};

use crate::{
    admission::Ticket,
    cache::Answer,
    device::Device,
    programs::{Compiled, Source},
    samples::{Keyed, OneSample, OpenSamples, runs},
    service::{Service, engine_failure},
};

/// Files that are fetched ahead take at most this part of the memory for one order.
const FETCHED_SHARE: u64 = 4;
/// How many images of unknown size one order has in the engine.
const UNMEASURED_IMAGES: usize = 64;
/// The least that a buffer of the engine takes.
const SMALL_RESULT: u64 = 64 << 10;

type Results = Vec<Result<Prepared, SampleError>>;

pub(crate) struct Order<'a> {
    service: &'a Service,
    device: &'a Device,
    compiled: Arc<Compiled>,
    runs: Vec<Vec<Keyed>>,
    rows: u64,
    /// The bytes of its answer that are known ahead.
    known: u64,
    /// The bytes of the request, and those that it fetches at a time.
    carried: u64,
    fetched: u64,
}

enum Stop {
    Failed(Status),
    /// The order takes at least so many bytes beyond the known ones.
    NoRoom(u64),
    /// Another job needed the memory while this order waited for its store or the engine.
    Recalled,
}

impl From<Status> for Stop {
    fn from(status: Status) -> Self {
        Self::Failed(status)
    }
}

/// One try at an order.
struct Attempt<'a> {
    ticket: &'a mut Ticket,
    /// The bytes of the answer so far, beyond the known ones.
    measured: u64,
    rows: usize,
    bad_samples: Vec<BadSample>,
    /// One for each output that is sent.
    columns: Vec<Column>,
}

#[derive(Clone, Default)]
struct Column {
    data: Vec<Bytes>,
    shapes: RowShapes,
}

impl<'a> Order<'a> {
    pub fn new(
        service: &'a Service,
        device: &'a Device,
        compiled: Arc<Compiled>,
        order: WorkOrder,
    ) -> Result<Self, Status> {
        let (seed, epoch) = (order.seed, order.epoch);
        let keyed = |row: feedmill_proto::v1::Row| {
            Some((SampleKey { seed, epoch, position: row.position }, row.sample?))
        };
        let samples: Option<Vec<Keyed>> = order.rows.into_iter().map(keyed).collect();
        let samples = samples.ok_or_else(|| Status::invalid_argument("a row of the order has no sample"))?;

        let rows = samples.len() as u64;
        let fields = samples
            .iter()
            .flat_map(|(_, sample)| compiled.fields.iter().map(|name| field_bytes(sample, name)));
        let known = rows * compiled.fixed_bytes + fields.sum::<u64>();
        let carried = samples.iter().map(|(_, sample)| prost::Message::encoded_len(sample) as u64).sum();
        let spare = service.admission.spare_beside(rows, known)?;
        let most_fetched = spare.min(service.admission.bytes() / FETCHED_SHARE);
        let mixes = compiled.program.plan().mixes_samples();
        let runs: Vec<_> =
            runs(samples.into_iter(), usize::MAX, if mixes { u64::MAX } else { most_fetched }).collect();
        let fetched = runs.iter().map(|run| run.iter().map(|(_, sample)| bytes_fetched_ahead(sample)).sum());
        let fetched = fetched.max().unwrap_or(0);
        if mixes {
            service.admission.spare_beside(rows, known + fetched)?;
        }
        Ok(Self { service, device, compiled, rows, known, carried, fetched, runs })
    }

    pub async fn fill(self, ticket: &mut Ticket) -> Result<Answer, Status> {
        let arrived = Instant::now();
        let mut guess = self.rows * self.compiled.guess_per_row();
        loop {
            ticket.queue_for(self.bytes_with(guess)).await;
            let admitted = Instant::now();
            let columns = vec![Column::default(); self.compiled.sent.len()];
            let mut attempt =
                Attempt { ticket: &mut *ticket, measured: 0, rows: 0, bad_samples: Vec::new(), columns };
            match self.attempt(&mut attempt).await {
                Ok(()) => {}
                Err(Stop::Failed(status)) => return Err(status),
                Err(Stop::Recalled) => continue,
                Err(Stop::NoRoom(measured)) => {
                    guess = 2 * measured;
                    continue;
                }
            }
            let Attempt { measured, bad_samples, columns, .. } = attempt;
            self.compiled.learn(measured / self.rows);
            ticket.keep(self.known + measured);

            let (data, shapes): (Vec<_>, Vec<_>) =
                columns.into_iter().map(|each| (each.data, each.shapes)).unzip();
            let varying = shapes.into_iter().zip(&self.compiled.sent).filter(|(_, sent)| sent.varies);
            let report = Report {
                bad_samples,
                queued_seconds: (admitted - arrived).as_secs_f64(),
                prepare_seconds: admitted.elapsed().as_secs_f64(),
                shapes: varying.map(|(shapes, _)| shapes).collect(),
            };
            return Ok(Answer { report, data: data.into_iter().flatten().collect() });
        }
    }

    fn bytes_with(&self, varying: u64) -> u64 {
        self.known + self.carried + self.fetched + varying
    }

    async fn attempt(&self, attempt: &mut Attempt<'_>) -> Result<(), Stop> {
        let Compiled { fields, required, .. } = &*self.compiled;
        for run in &self.runs {
            let opening = OpenSamples::open(run.clone(), fields.clone(), required, &self.service.reader);
            let opened = attempt.ticket.fetch(opening).await.ok_or(Stop::Recalled)?;
            let samples = Arc::new(opened.map_err(|error| unreadable(error.into()))?);
            let (recalled, running) = (attempt.ticket.prepare(), self.run(&samples, attempt));
            let results = recalled.run_until_cancelled(running).await.ok_or(Stop::Recalled)??;
            let fields = self.read_fields(&samples, attempt).await?;
            self.sort_out(&samples, results, &fields, attempt)?;
        }
        Ok(())
    }

    async fn run(&self, samples: &Arc<OpenSamples>, attempt: &mut Attempt<'_>) -> Result<Results, Stop> {
        let (asker, program) = (attempt.ticket.asker, &self.compiled.program);
        let _turn = self.device.turns.take(asker, samples.batch.samples().len() as u64).await;
        if self.compiled.images_vary() && !program.plan().mixes_samples() {
            return self.run_one_by_one(samples, attempt).await;
        }
        let results = self.device.engine.run_for(asker.job, program.clone(), samples.clone()).await;
        let results = results.map_err(engine_failure)?;
        if self.compiled.images_vary() {
            self.count(results.iter().flatten().map(|prepared| self.varying_bytes(prepared)).sum(), attempt)?;
        }
        Ok(results)
    }

    /// Counts each result as it comes, so that only what is inside the engine's own budgets is uncounted.
    async fn run_one_by_one(
        &self,
        samples: &Arc<OpenSamples>,
        attempt: &mut Attempt<'_>,
    ) -> Result<Results, Stop> {
        let (engine, program, job) = (&self.device.engine, &self.compiled.program, attempt.ticket.asker.job);
        let start = |index| {
            let result = engine.run_for(job, program.clone(), Arc::new(OneSample(samples.clone(), index)));
            async move { (index, result.await) }
        };
        let count = samples.batch.samples().len();
        let mut running = stream::iter(0..count).map(start).buffer_unordered(UNMEASURED_IMAGES);
        let mut results = Vec::with_capacity(count);
        while let Some((index, result)) = running.next().await {
            let mut result = result.map_err(engine_failure)?.remove(0);
            if let Ok(prepared) = &mut result {
                let bytes = self.varying_bytes(prepared);
                if bytes + self.compiled.fixed_bytes < SMALL_RESULT {
                    prepared.outputs.iter_mut().for_each(|pieces| *pieces = vec![pieces.concat().into()]);
                }
                self.count(bytes, attempt)?;
            }
            results.push((index, result));
        }
        results.sort_unstable_by_key(|&(index, _)| index);
        Ok(results.into_iter().map(|(_, result)| result).collect())
    }

    fn varying_bytes(&self, prepared: &Prepared) -> u64 {
        let bytes: usize = prepared.outputs.iter().flatten().map(Bytes::len).sum();
        (bytes as u64).saturating_sub(self.compiled.fixed_bytes)
    }

    /// For each sample, each field, if it has that.
    async fn read_fields(
        &self,
        samples: &Arc<OpenSamples>,
        attempt: &mut Attempt<'_>,
    ) -> Result<Vec<Option<Bytes>>, Stop> {
        let names = &self.compiled.fields;
        if names.is_empty() {
            return Ok(Vec::new());
        }
        let reading = samples.clone();
        let fields = tokio::task::spawn_blocking(move || reading.read_fields()).await;
        let fields = fields.map_err(|panic| Status::internal(panic.to_string()))?;
        let fields = fields.map_err(|error| unreadable(error.into()))?;

        let read: usize = fields.iter().flatten().map(Bytes::len).sum();
        let stated = samples
            .batch
            .samples()
            .iter()
            .flat_map(|sample| names.iter().map(|name| field_bytes(sample, name)));
        self.count((read as u64).saturating_sub(stated.sum()), attempt)?;
        Ok(fields)
    }

    fn count(&self, bytes: u64, attempt: &mut Attempt) -> Result<(), Stop> {
        attempt.measured += bytes;
        self.service.admission.spare_beside(self.rows, self.known + attempt.measured)?;
        let fits = attempt.ticket.grow_to(self.bytes_with(attempt.measured));
        if fits { Ok(()) } else { Err(Stop::NoRoom(attempt.measured)) }
    }

    /// Adds a run's bad samples to the report, and the others to the columns.
    fn sort_out(
        &self,
        samples: &OpenSamples,
        results: Results,
        fields: &[Option<Bytes>],
        attempt: &mut Attempt,
    ) -> Result<(), Status> {
        for (index, (result, sample)) in results.into_iter().zip(samples.batch.samples()).enumerate() {
            let row = attempt.rows as u32;
            attempt.rows += 1;
            let bad = |cause| BadSample { row, id: sample.id, name: sample_name(sample), cause };
            if let Some(gap) = samples.gap(index, &result) {
                attempt.bad_samples.push(bad(gap.to_string()));
                continue;
            }
            let mut prepared = match result {
                Ok(prepared) => prepared,
                Err(SampleError::Unreadable(error)) => return Err(unreadable(error)),
                Err(SampleError::Unfit(cause)) => {
                    return Err(Status::invalid_argument(format!("{}: {cause}", sample_name(sample))));
                }
                Err(SampleError::Undecodable(verdict)) => {
                    attempt.bad_samples.push(bad(verdict.to_string()));
                    continue;
                }
            };
            for (sent, Column { data, shapes }) in self.compiled.sent.iter().zip(&mut attempt.columns) {
                match sent.source {
                    Source::Engine(output) => {
                        data.append(&mut prepared.outputs[output]);
                        if sent.varies {
                            shapes
                                .lengths
                                .extend(prepared.shapes[output].iter().map(|&length| length as u64));
                        }
                    }
                    Source::Field { index: field, length } if !sent.varies => {
                        let value =
                            fields[index * self.compiled.fields.len() + field].clone().unwrap_or_default();
                        let padding = length.checked_sub(value.len()).ok_or_else(|| {
                            let (sample, name) = (sample_name(sample), &self.compiled.fields[field]);
                            Status::invalid_argument(format!(
                                "{sample}: {name} has {} bytes; pad it to more than {length}",
                                value.len()
                            ))
                        })?;
                        data.push([&value[..], &vec![0; padding]].concat().into());
                    }
                    Source::Field { index: field, .. } => {
                        let value = &fields[index * self.compiled.fields.len() + field];
                        shapes.missing.extend(value.is_none().then_some(shapes.lengths.len() as u32));
                        shapes.lengths.push(value.as_ref().map_or(0, Bytes::len) as u64);
                        data.extend(value.clone());
                    }
                }
            }
        }
        Ok(())
    }
}

/// After `Aborted` a client asks a few times more, since this machine's view of the storage may be at fault.
fn unreadable(error: ReadError) -> Status {
    let code = match error.downcast_ref().map(feedmill_dataset::Error::kind) {
        Some(ErrorKind::Denied) => Code::PermissionDenied,
        Some(ErrorKind::Invalid) => Code::InvalidArgument,
        Some(ErrorKind::NotFound | ErrorKind::Changed | ErrorKind::Storage) | None => Code::Aborted,
    };
    Status::new(code, error.to_string())
}

//! The way of one order: check, admit, read, run, send. A client that leaves cancels it at any point.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use feedmill_dataset::Reader;
use feedmill_engine::{Delivery, Engine, EngineError};
use feedmill_pipeline::limits;
use feedmill_proto::{
    Caller,
    frames::Frames,
    trace::Span,
    v1::{PrepareResponse, WorkOrder, worker_server::Worker},
};
use parking_lot::Mutex;
use prost::Message;
use tonic::{Code, Request, Response, Status};

use crate::{
    Memory,
    admission::{Admission, Ticket},
    cache::{Answer, Cache},
    device::Device,
    metrics::Metrics,
    order::Order,
    trial::Trials,
    turns::Asker,
};

pub(crate) struct Service {
    pub device: Mutex<Arc<Device>>,
    /// Why no device can be opened any more.
    pub broken: Mutex<Option<String>>,
    pub reader: Reader,
    pub memory: Memory,
    pub admission: Arc<Admission>,
    pub cache: Cache,
    pub trials: Option<Trials>,
    pub metrics: Arc<Mutex<Metrics>>,
}

#[tonic::async_trait]
impl Worker for Service {
    /// The messages travel as [`Frames`], which spares the tensors a copy.
    type PrepareStream = tokio_stream::Empty<Result<PrepareResponse, Status>>;

    async fn prepare(&self, request: Request<WorkOrder>) -> Result<Response<Self::PrepareStream>, Status> {
        let (caller, order) = (Caller::of(&request), request.into_inner());
        let span = Span::start("prepare", &order.traceparent);
        span.set("rows", order.rows.len() as i64);
        let (answer, ticket) = self.answer(order).await.inspect_err(|status| {
            span.fail(status.message().to_owned());
            match status.code() {
                Code::ResourceExhausted => self.metrics.lock().refused_orders += 1,
                _ => self.metrics.lock().failed_orders += 1,
            }
        })?;
        span.set("queued_seconds", answer.report.queued_seconds);
        span.set("prepare_seconds", answer.report.prepare_seconds);

        ticket.send_to(caller);
        let sending = Sending::start(&self.metrics, &answer, span);
        let mut response = Response::new(tokio_stream::empty());
        response.extensions_mut().insert(Frames::new(answer.report, answer.data, (ticket, sending)));
        Ok(response)
    }
}

impl Service {
    pub fn new(engine: Engine, reader: Reader, memory: Memory, trials: Option<Trials>) -> Self {
        Self {
            device: Mutex::new(Device::new(engine)),
            broken: Mutex::default(),
            reader,
            memory,
            admission: Arc::new(Admission::new(memory.output)),
            cache: Cache::new(memory.batch_cache),
            trials,
            metrics: Arc::default(),
        }
    }

    pub fn device(&self) -> Arc<Device> {
        self.device.lock().clone()
    }

    /// The ticket holds the answer's memory.
    pub async fn answer(&self, order: WorkOrder) -> Result<(Answer, Ticket), Status> {
        let rows = order.rows.len() as u64;
        if !(1..=limits::BATCH_SIZE.into()).contains(&rows) {
            let message = format!("the order has {rows} rows; give 1 to {}", limits::BATCH_SIZE);
            return Err(Status::invalid_argument(message));
        }
        let (now, age) = (Instant::now(), Duration::from_millis(order.age_milliseconds.into()));
        let asker = Asker { job: order.job, since: now.checked_sub(age).unwrap_or(now) };
        let mut ticket = self.admission.enter(asker, rows, order.encoded_len() as u64)?;
        let answer = match self.cache.claim(&order) {
            None => self.fill(order, &mut ticket).await?,
            Some(claim) => {
                let mut is_shared = true;
                let filling = claim.cell.get_or_try_init(|| {
                    is_shared = false;
                    self.fill(order, &mut ticket)
                });
                let mut answer = filling.await?.clone();
                if is_shared {
                    // The cache may let go of the data while this order still sends it.
                    ticket.queue_for(answer.bytes()).await;
                    (answer.report.queued_seconds, answer.report.prepare_seconds) = (0.0, 0.0);
                    self.metrics.lock().cached_samples += rows;
                }
                answer
            }
        };
        ticket.count_as_prepared();
        Ok((answer, ticket))
    }

    async fn fill(&self, order: WorkOrder, ticket: &mut Ticket) -> Result<Answer, Status> {
        if let Some(trials) = self.trials.as_ref().filter(|_| order.suspect) {
            trials.clear(&order).await?;
        }
        #[cfg(debug_assertions)]
        crate::trial::crash_if_told(&order);
        let (device, rows) = (self.device(), order.rows.len() as u64);
        device.engine.check().map_err(|error| Status::unavailable(error.to_string()))?;
        let delivery = if order.compact { Delivery::Compact } else { Delivery::Declared };
        let compiled = device.programs.get(&order.pipeline, delivery).await?;
        let admit = || device.engine.admit(&compiled.program).map_err(engine_failure);
        admit()?;
        let answer = tokio::select! {
            answer = Order::new(self, &device, compiled.clone(), order)?.fill(ticket) => answer,
            error = device.failure() => Err(engine_failure(error)),
        };
        // If the device has failed meanwhile, this pipeline may be known to be the cause.
        let answer = answer.or_else(|failure| admit().and(Err(failure)))?;
        self.metrics.lock().engine_samples += rows;
        Ok(answer)
    }
}

/// Lives until an answer's last byte has been sent.
struct Sending {
    metrics: Arc<Mutex<Metrics>>,
    since: Instant,
    _span: Span,
}

impl Sending {
    fn start(metrics: &Arc<Mutex<Metrics>>, answer: &Answer, _span: Span) -> Self {
        let (bytes, mut counts) = (answer.bytes(), metrics.lock());
        counts.orders += 1;
        counts.sent_bytes += bytes;
        counts.bad_samples += answer.report.bad_samples.len() as u64;
        counts.queued_seconds += answer.report.queued_seconds;
        counts.prepare_seconds += answer.report.prepare_seconds;
        Self { metrics: metrics.clone(), since: Instant::now(), _span }
    }
}

impl Drop for Sending {
    fn drop(&mut self) {
        self.metrics.lock().send_seconds += self.since.elapsed().as_secs_f64();
    }
}

/// Any order that was under way may have made the device fail, so clients count that like a worker's death.
pub(crate) fn engine_failure(error: EngineError) -> Status {
    match error {
        EngineError::Device(_) => Status::data_loss(error.to_string()),
        EngineError::Hangs => Status::invalid_argument(error.to_string()),
        EngineError::TooSmall(_) => Status::out_of_range(error.to_string()),
        _ => Status::internal(error.to_string()),
    }
}

//! The task behind a loader. It grants credit, starts a fetch for each assignment, puts the results in
//! order, and reopens the job on the next coordinator when one is lost.
//!
//! Credit is a range of batch numbers and not a count of buffers, so the retry of the earliest batch is
//! admitted however many later ones have arrived.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::{Arc, atomic::Ordering},
    time::{Duration, Instant},
};

use bytes::Bytes;
use feedmill_proto::{
    trace::Span,
    transport::{CHUNK_BYTES, describe, describe_first_call},
    v1::{
        Assignment, FetchFailed, Fetched, GivenStep, JobEvent, JobRequest, OpenJob, Progress,
        job_event::Kind as Event, job_request::Kind as Request,
    },
};
use futures::{StreamExt, TryFutureExt, stream::BoxStream};
use tokio::{
    sync::{mpsc, oneshot, watch},
    task::{AbortHandle, JoinSet},
};
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::Status;

use crate::{
    Awaited, Batch, Error, Job, JobError, JobInfo, Options, Position, Wait,
    error::{Attempts, is_refusal},
    fetch::{Fetcher, History, OpenedJob},
    prepare::Failure,
    room::Room,
    waiting::{Patience, Tally},
};

/// The first orders leave together, and arrive in any order. Each counts as this much older than the next.
const HEAD_START: Duration = Duration::from_millis(20);
const RECONNECT_DELAY: Duration = Duration::from_millis(250);
const PROGRESS_INTERVAL: Duration = Duration::from_secs(1);
/// How long to stay with a coordinator that has no workers and is cut off from the others.
const CUT_OFF_PATIENCE: Duration = Duration::from_secs(2);

/// A job's batches from one position on. Dropping it cancels what is on its way.
pub(crate) struct Feed {
    pub info: JobInfo,
    pub batches: mpsc::UnboundedReceiver<Result<Batch, Error>>,
    /// How many batches the caller has taken.
    pub taken: watch::Sender<u64>,
    /// Takes the steps of a job whose sampling is streamed.
    pub steps: mpsc::UnboundedSender<GivenStep>,
    pub wait: watch::Receiver<Wait>,
    _driver: JoinSet<()>,
}

impl Feed {
    /// Opens `job` at `options.start`.
    pub async fn open(
        loader: u64,
        job: Arc<Job>,
        options: &Options,
        fetcher: Arc<Fetcher>,
        tally: Arc<Tally>,
    ) -> Result<Self, Error> {
        let (opened, info) = oneshot::channel();
        let (output, mut batches) = mpsc::unbounded_channel();
        let (taken, taken_receiver) = watch::channel(0);
        let (steps, new_steps) = mpsc::unbounded_channel();
        let blocked_on = Awaited::Coordinator(fetcher.coordinator.address());
        let (wait_sender, wait) = watch::channel(Wait { on: blocked_on.clone(), failure: None });
        let manifest_digest = options.manifest_digest.clone().unwrap_or_default();
        let driver = Driver {
            loader,
            room: fetcher.room(&taken_receiver),
            fetcher,
            job: Arc::new(OpenedJob { job, manifest_digest }),
            end_epoch: options.end_epoch,
            table: options.table.clone(),
            new_steps,
            steps: VecDeque::new(),
            requests: mpsc::unbounded_channel().0,
            head: 0,
            position: options.start,
            slots: BTreeMap::new(),
            fetches: JoinSet::new(),
            opened: Some(opened),
            output,
            taken: taken_receiver,
            blocked_on,
            unplaced_cause: None,
            failure: None,
            wait: wait_sender,
            cut_off_since: None,
            reported: (Instant::now(), tally.waited()),
            tally,
        };
        let mut _driver = JoinSet::new();
        _driver.spawn(driver.run());
        match Patience::new(options).wait(&wait, info).await? {
            Ok(info) => Ok(Self { info, batches, taken, steps, wait, _driver }),
            Err(_) => Err(batches.recv().await.and_then(Result::err).unwrap_or(Error::Stopped)),
        }
    }
}

struct Driver {
    loader: u64,
    fetcher: Arc<Fetcher>,
    room: Option<Arc<Room>>,
    job: Arc<OpenedJob>,
    end_epoch: Option<u64>,
    table: Option<Bytes>,
    requests: mpsc::UnboundedSender<Request>,
    new_steps: mpsc::UnboundedReceiver<GivenStep>,
    /// The streamed steps from the head batch on. Each new call gets them again.
    steps: VecDeque<GivenStep>,

    /// The number of the first batch that is not handed on yet, and the position at which it starts.
    head: u64,
    position: Position,
    slots: BTreeMap<u64, Slot>,
    fetches: JoinSet<Outcome>,

    opened: Option<oneshot::Sender<JobInfo>>,
    output: mpsc::UnboundedSender<Result<Batch, Error>>,
    taken: watch::Receiver<u64>,

    /// What the head batch waits for while no worker has it.
    blocked_on: Awaited,
    /// Why no worker takes it. Unlike a failure, this outlasts the batches that still arrive.
    unplaced_cause: Option<Arc<str>>,
    failure: Option<Arc<str>>,
    wait: watch::Sender<Wait>,
    cut_off_since: Option<Instant>,
    /// When the coordinator was last told of the progress, and how long the caller had waited by then.
    reported: (Instant, Duration),
    tally: Arc<Tally>,
}

/// An assigned batch that is not handed on yet.
#[derive(Default)]
struct Slot {
    /// The fetches under way, by worker.
    fetches: BTreeMap<Arc<str>, AbortHandle>,
    attempts: Attempts,
    first_asked: Option<Instant>,
    /// An error also waits for its turn, so that the caller gets all the batches before it.
    result: Option<Result<Batch, Error>>,
}

struct Outcome {
    batch: u64,
    worker: Arc<str>,
    has_alternatives: bool,
    result: Result<Batch, Failure>,
}

type Events = BoxStream<'static, Result<JobEvent, Status>>;

impl Driver {
    async fn run(mut self) {
        if let Err(error) = self.drive().await {
            let _ = self.output.send(Err(error));
        }
    }

    async fn drive(&mut self) -> Result<(), Error> {
        let mut events = self.open(Duration::ZERO);
        let mut reports =
            tokio::time::interval_at((Instant::now() + PROGRESS_INTERVAL).into(), PROGRESS_INTERVAL);
        reports.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        loop {
            tokio::select! {
                event = events.next() => match event {
                    Some(Ok(event)) => self.on_event(event)?,
                    Some(Err(status)) if is_refusal(&status) => return Err(Error::refused(&status)),
                    lost => {
                        self.on_lost_call(lost.and_then(Result::err));
                        events = self.move_on();
                    }
                },
                Some(outcome) = self.fetches.join_next() => match outcome {
                    Ok(outcome) => self.on_outcome(outcome)?,
                    Err(error) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
                    Err(_second_copy) => {}
                },
                Ok(()) = self.taken.changed() => self.grant_credit(),
                Some(step) = self.new_steps.recv() => {
                    self.send(Request::Step(step.clone()));
                    self.steps.push_back(step);
                    self.grant_credit();
                }
                _ = reports.tick() => {
                    self.report_progress();
                    if self.cut_off_since.is_some_and(|since| since.elapsed() > CUT_OFF_PATIENCE) {
                        events = self.move_on();
                    }
                }
            }
            let worker = self.slots.get(&self.head).and_then(|slot| slot.fetches.keys().next());
            let on = worker.map_or_else(|| self.blocked_on.clone(), |worker| Awaited::Worker(worker.clone()));
            let cause = self.unplaced_cause.clone().filter(|_| matches!(on, Awaited::AnyWorker { .. }));
            self.wait.send_replace(Wait { on, failure: cause.or_else(|| self.failure.clone()) });
        }
    }

    fn on_lost_call(&mut self, status: Option<tonic::Status>) {
        let cause = status.map(|status| match self.opened {
            Some(_) => describe_first_call(&status, self.fetcher.coordinator.security()),
            None => describe(&status),
        });
        self.failure = Some(cause.as_deref().unwrap_or("it ended the call").into());
        self.blocked_on = Awaited::Coordinator(self.fetcher.coordinator.address());
    }

    fn move_on(&mut self) -> Events {
        self.fetcher.coordinator.move_on();
        self.cut_off_since = None;
        self.open(RECONNECT_DELAY)
    }

    fn report_progress(&mut self) {
        let (since, waited) = std::mem::replace(&mut self.reported, (Instant::now(), self.tally.waited()));
        let (seconds, waited_seconds) =
            (since.elapsed().as_secs_f64(), (self.reported.1 - waited).as_secs_f64());
        self.send(Request::Progress(Progress { seconds, waited_seconds }));
    }

    /// Opens the job at the head batch. Fetches that are under way go on meanwhile.
    fn open(&mut self, delay: Duration) -> Events {
        let (requests, receiver) = mpsc::unbounded_channel();
        self.requests = requests;
        self.send(Request::Open(OpenJob {
            job: Some(Job::clone(&self.job.job)),
            start: Some(self.position),
            first_batch: self.head,
            end_epoch: self.end_epoch,
            manifest_digest: self.job.manifest_digest.clone(),
            loader: self.loader,
        }));
        self.steps.iter().for_each(|step| self.send(Request::Step(step.clone())));
        self.grant_credit();

        let mut coordinator = self.fetcher.coordinator.client();
        let requests = UnboundedReceiverStream::new(receiver).map(job_request as fn(_) -> _);
        let call = async move {
            tokio::time::sleep(delay).await;
            coordinator.run_job(requests).await.map(tonic::Response::into_inner)
        };
        call.try_flatten_stream().boxed()
    }

    fn send(&self, request: Request) {
        // If the call is gone, its events end too, and the job is reopened.
        let _ = self.requests.send(request);
    }

    fn grant_credit(&self) {
        let window = self.room.as_ref().map_or(self.fetcher.window, |room| room.window());
        let known = if self.job.is_streamed() { self.head + self.steps.len() as u64 } else { u64::MAX };
        self.send(Request::Credit(known.min(*self.taken.borrow() + window as u64)));
    }

    fn send_table(&self) -> Result<(), JobError> {
        let table = self.table.as_ref().ok_or(JobError::NoTable)?;
        let parts = table.chunks(CHUNK_BYTES).map(|part| table.slice_ref(part));
        parts.chain([Bytes::new()]).for_each(|part| self.send(Request::TablePart(part)));
        Ok(())
    }

    fn on_event(&mut self, event: JobEvent) -> Result<(), Error> {
        match event.kind {
            Some(Event::IndexedFiles(files)) => {
                self.blocked_on = Awaited::Listing { files };
                self.failure = None;
            }
            Some(Event::Opened(info)) => {
                self.blocked_on = Awaited::Coordinator(self.fetcher.coordinator.address());
                self.failure = None;
                if let Some(opened) = self.opened.take() {
                    let manifest_digest = info.listing.clone();
                    self.job = Arc::new(OpenedJob { job: self.job.job.clone(), manifest_digest });
                    let _ = opened.send(info);
                }
            }
            Some(Event::Assignment(assignment)) => self.on_assignment(assignment),
            Some(Event::Unplaced(unplaced)) => {
                self.blocked_on = Awaited::AnyWorker { registered: unplaced.workers };
                self.cut_off_since = unplaced.cut_off.then(Instant::now);
                self.unplaced_cause = (!unplaced.cause.is_empty()).then(|| unplaced.cause.into());
            }
            Some(Event::TableWanted(_)) => self.send_table()?,
            None => {}
        }
        Ok(())
    }

    fn on_assignment(&mut self, mut assignment: Assignment) {
        let Assignment { batch, has_alternatives, .. } = assignment;
        self.blocked_on = Awaited::Coordinator(self.fetcher.coordinator.address());
        self.cut_off_since = None;
        if batch < self.head || self.slots.get(&batch).is_some_and(|slot| slot.result.is_some()) {
            return self.send(Request::Fetched(Fetched { batch }));
        }
        let worker: Arc<str> = assignment.worker.as_str().into();
        let later_batches = (self.fetcher.window as u64).saturating_sub(batch + 1);
        let slot = self.slots.entry(batch).or_default();
        let history = History {
            age: slot.first_asked.get_or_insert_with(Instant::now).elapsed()
                + HEAD_START * later_batches as u32,
            is_suspect: slot.attempts.is_suspect(!slot.fetches.is_empty()),
        };
        slot.fetches.entry(worker.clone()).or_insert_with(|| {
            let span = Span::start("fetch", &assignment.traceparent);
            span.set("batch", batch as i64);
            span.set("worker", worker.clone());
            assignment.traceparent = span.traceparent();
            let (fetcher, job, room) = (self.fetcher.clone(), self.job.clone(), self.room.clone());
            self.fetches.spawn(async move {
                let result = fetcher.fetch(&job, &worker, assignment, history, room.as_deref()).await;
                if let Err(Failure::Worker(status) | Failure::Coordinator(status)) = &result {
                    span.fail(describe(status));
                }
                Outcome { batch, worker, has_alternatives, result }
            })
        });
    }

    fn on_outcome(
        &mut self,
        Outcome { batch, worker, has_alternatives, result }: Outcome,
    ) -> Result<(), Error> {
        let Some(slot) = self.slots.get_mut(&batch).filter(|slot| slot.result.is_none()) else {
            return Ok(());
        };
        slot.fetches.remove(&worker);
        let result = match result {
            Ok(batch) => Ok(batch),
            Err(Failure::Final(error)) => Err(error),
            Err(Failure::Coordinator(status)) if is_refusal(&status) => Err(Error::refused(&status)),
            Err(Failure::Coordinator(status)) => {
                self.retry(batch, &worker, format!("the coordinator: {}", describe(&status)), None);
                return Ok(());
            }
            Err(Failure::Worker(status)) => match slot.attempts.count(&worker, &status, has_alternatives) {
                Ok(refusal) => {
                    self.retry(batch, &worker, format!("worker {worker}: {}", describe(&status)), refusal);
                    return Ok(());
                }
                Err(error) => Err(error),
            },
        };
        slot.result = Some(result);
        std::mem::take(&mut slot.fetches).values().for_each(AbortHandle::abort);
        self.send(Request::Fetched(Fetched { batch }));
        self.hand_on()
    }

    fn retry(&mut self, batch: u64, worker: &str, failure: String, refusal: Option<String>) {
        if self.failure.as_deref() != Some(&failure) {
            tracing::info!(batch, failure, "asking for a batch again");
        }
        self.failure = Some(failure.into());
        self.tally.retries.fetch_add(1, Ordering::Relaxed);
        let refusal = refusal.unwrap_or_default();
        self.send(Request::Failed(FetchFailed { batch, worker: worker.to_owned(), refusal }));
    }

    /// Passes on the results that are next in order.
    fn hand_on(&mut self) -> Result<(), Error> {
        while let Some(result) = self.slots.get_mut(&self.head).and_then(|slot| slot.result.take()) {
            let batch = result?;
            self.slots.remove(&self.head);
            self.steps.pop_front();
            self.head += 1;
            self.position = batch.next;
            self.failure = None;
            let _ = self.output.send(Ok(batch));
        }
        Ok(())
    }
}

fn job_request(kind: Request) -> JobRequest {
    JobRequest { kind: Some(kind) }
}

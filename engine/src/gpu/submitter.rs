//! Feeds the device's queue. A thread merges the parcels that are waiting into one submission.
//!
//! A kernel takes as long as its slowest workgroup, so one dispatch for many images costs far less than many
//! dispatches. The busier the device, the more parcels wait, and the larger submissions become, up to a limit on their
//! work. The job that has had the least of the device goes first.

use std::{
    collections::VecDeque,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{Arc, mpsc},
    thread::{self, JoinHandle},
    time::Duration,
};

use bytes::Bytes;
use parking_lot::Mutex;
use wgpu::MapMode;

use super::{
    device::{Activity, Device},
    parcel::Sealed,
    recorder::Recorder,
    timer::Timer,
};
use crate::{
    EngineError,
    sharing::{Account, Digest, Resource},
};

/// One submission runs while the next is queued behind it.
const IN_FLIGHT: usize = 2;
/// How long to wait for the device before looking for new parcels again.
const GLANCE: Duration = Duration::from_micros(200);

type Reply = mpsc::SyncSender<Result<Vec<Bytes>, EngineError>>;

pub(super) struct Request {
    pub parcel: Sealed,
    pub account: Arc<Account>,
    /// Such a request shares the device with no other plan's, so that a failure can be laid at its door.
    pub suspect: Option<Digest>,
    pub reply: Reply,
}

/// Stops the thread when dropped.
pub(super) struct Handle {
    submitter: Arc<Mutex<Submitter>>,
    thread: Option<(mpsc::Sender<Request>, JoinHandle<()>)>,
}

impl Handle {
    pub fn spawn(device: Arc<Device>) -> Self {
        let (sender, requests) = mpsc::channel();
        let submitter = Submitter { device, recorder: Recorder::default(), idle_timers: Vec::new() };
        let submitter = Arc::new(Mutex::new(submitter));
        let shared = submitter.clone();
        let serve = move || requests.iter().for_each(|first| shared.lock().serve(first, Some(&requests)));
        let thread = thread::Builder::new().name("submit".to_owned()).spawn(serve);
        Self { submitter, thread: Some((sender, thread.expect("the system starts a thread"))) }
    }

    /// If the device panics, the request's `reply` is dropped, which tells the caller.
    pub fn send(&self, request: Request) {
        // Waking the thread and being woken by it would take a lone image longer than its kernels do.
        if request.parcel.tasks.len() == 1
            && let Some(mut idle) = self.submitter.try_lock()
        {
            idle.serve(request, None);
        } else if let Some((sender, _)) = &self.thread {
            let _ = sender.send(request);
        }
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        // Joining keeps the thread out of the driver while the process exits.
        if let Some((sender, thread)) = self.thread.take() {
            drop(sender);
            let _ = thread.join();
        }
    }
}

struct Submission {
    /// `None` if the queue refused it, which the device has recorded as its failure.
    index: Option<wgpu::SubmissionIndex>,
    requests: Vec<Request>,
    timer: Option<Timer>,
    /// Gives the outcome of each buffer's mapping, and closes after the last.
    mapped: mpsc::Receiver<Result<(), wgpu::BufferAsyncError>>,
}

struct Submitter {
    device: Arc<Device>,
    recorder: Recorder,
    idle_timers: Vec<Timer>,
}

impl Submitter {
    /// Runs `first`, and any `more` that come meanwhile.
    fn serve(&mut self, first: Request, more: Option<&mpsc::Receiver<Request>>) {
        *self.device.activity.lock() = Some(Activity::start(None));
        // wgpu panics in some calls on a lost device.
        if catch_unwind(AssertUnwindSafe(|| self.work_until_idle(first, more))).is_err() {
            self.device.fail("the thread that feeds it panicked");
        }
        *self.device.activity.lock() = None;
    }

    fn work_until_idle(&mut self, first: Request, more: Option<&mpsc::Receiver<Request>>) {
        let mut waiting = VecDeque::from([first]);
        let mut in_flight = VecDeque::<Submission>::new();
        while !(waiting.is_empty() && in_flight.is_empty()) {
            waiting.extend(more.into_iter().flat_map(mpsc::Receiver::try_iter));
            if waiting.front().is_some_and(|request| !request.account.is_alone()) {
                waiting
                    .make_contiguous()
                    .sort_by_cached_key(|request| request.account.spent(Resource::Device));
            }
            // A suspect neither follows another submission nor is followed.
            let has_room = in_flight.len() < IN_FLIGHT
                && in_flight.iter().all(|each| self.may_follow(&each.requests[0]));
            if has_room && waiting.front().is_some_and(|next| next.suspect.is_none() || in_flight.is_empty())
            {
                let merged = self.take_what_fits(&mut waiting);
                in_flight.push_back(self.submit(merged));
                #[cfg(debug_assertions)]
                super::faults::strike(&self.device);
                continue;
            }
            let timeout = has_room.then_some(GLANCE);
            let oldest: Submission =
                in_flight.pop_front().expect("nothing can be submitted, so something runs");
            match self
                .device
                .wgpu
                .poll(wgpu::PollType::Wait { submission_index: oldest.index.clone(), timeout })
            {
                Err(wgpu::PollError::Timeout) => in_flight.push_front(oldest),
                Err(error) => {
                    self.device.fail(error);
                    self.finish(oldest);
                }
                Ok(_) => self.finish(oldest),
            }
        }
    }

    /// A CPU gains little from a second submission, which a job that comes meanwhile would have to wait for too.
    fn may_follow(&self, running: &Request) -> bool {
        running.suspect.is_none() && (running.account.is_alone() || !self.device.adapter.is_cpu)
    }

    fn take_what_fits(&self, waiting: &mut VecDeque<Request>) -> Vec<Request> {
        let (first, mut bytes, mut work) = (&waiting[0], 0, 0);
        let fitting = waiting.iter().take_while(|request| {
            bytes += request.parcel.size.heap_bytes();
            work += request.parcel.work;
            bytes <= self.device.heap_limit
                && work <= self.device.work_limit(&first.account)
                && request.suspect == first.suspect
                && !request.account.is_ahead_of(&first.account, Resource::Device)
        });
        let count = fitting.count().max(1);
        waiting.drain(..count).collect()
    }

    fn submit(&mut self, requests: Vec<Request>) -> Submission {
        if let suspect @ Some(_) = requests[0].suspect {
            *self.device.activity.lock() = Some(Activity::start(suspect));
        }
        let mut timer = self.idle_timers.pop().or_else(|| Timer::new(&self.device));
        let parcels: Vec<_> = requests.iter().map(|request| &request.parcel).collect();
        let index = self.device.queue.submit([self.recorder.record(&self.device, &parcels, timer.as_mut())]);
        self.device.records.stats.lock().submissions += 1;

        let (outcomes, mapped) = mpsc::channel();
        let map = |buffer: &wgpu::Buffer, mode| {
            let outcomes = outcomes.clone();
            buffer.map_async(mode, .., move |outcome| drop(outcomes.send(outcome)));
        };
        for parcel in parcels {
            map(&parcel.upload, MapMode::Write);
            map(&parcel.read_back, MapMode::Read);
        }
        timer.iter().for_each(|timer| map(&timer.read_back, MapMode::Read));
        Submission { index, requests, timer, mapped }
    }

    /// Divides the time since the device last finished something among a submission's jobs.
    fn charge(&self, requests: &[Request]) {
        let finished = self.device.activity.lock().replace(Activity::start(None));
        let time = finished.map_or(Duration::ZERO, |activity| activity.since.elapsed());
        let work = requests.iter().map(|request| request.parcel.work).sum::<u64>().max(1);
        for Request { parcel, account, .. } in requests {
            let share = time.mul_f64(parcel.work as f64 / work as f64);
            account.charge(Resource::Device, share);
            if self.device.adapter.is_cpu {
                account.charge(Resource::Host, share);
            }
        }
    }

    fn finish(&mut self, Submission { requests, timer, mapped, .. }: Submission) {
        let device = &self.device;
        let mapped = device
            .check()
            .and_then(|()| mapped.iter().try_for_each(|outcome| outcome.map_err(|error| device.fail(error))));
        self.charge(&requests);
        if let (Ok(()), Some(mut timer)) = (&mapped, timer)
            && timer.collect(device).is_ok()
        {
            self.idle_timers.push(timer);
        }
        for Request { parcel, reply, .. } in requests {
            // The caller blocks until it has the reply, so it is there.
            let _ = reply.send(mapped.clone().and_then(|()| parcel.open(device)));
        }
    }
}

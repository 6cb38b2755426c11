//! The worker: it serves work orders from an engine, and tells a coordinator that it is there.
//!
//! It holds only caches. Orders come from clients, so each is checked again: pipeline, limits and data roots.

mod admission;
mod cache;
mod check;
mod device;
mod heartbeat;
mod metrics;
mod order;
mod output_memory;
mod programs;
mod samples;
mod service;
mod trial;
mod turns;

use std::{
    convert::Infallible,
    sync::Arc,
    time::{Duration, Instant},
};

use feedmill_dataset::Reader;
use feedmill_engine::Engine;
use feedmill_proto::{
    coordinators::Coordinators,
    frames::SendFrames,
    monitor::Monitor,
    security::Security,
    transport::{Address, Listener, ORDER_BYTES, ServeError},
    v1::worker_server::WorkerServer,
};
use tokio_util::sync::CancellationToken;
use tonic::service::Routes;

pub use crate::{
    check::{CheckError, check},
    trial::{TrialCommand, serve_trials},
};
use crate::{heartbeat::Pulse, service::Service, trial::Trials};

/// With the defaults of the engine and the reader, this keeps a worker under 4 GiB of host memory.
pub const DEFAULT_OUTPUT_MEMORY: u64 = 1 << 30;
pub const DEFAULT_BATCH_CACHE: u64 = 1 << 30;

/// A draining worker stops when it has held no order for this many glances, by which time every coordinator knows.
const IDLE_GLANCES: u32 = 10;
const GLANCE: Duration = Duration::from_millis(100);

pub struct Config {
    /// It registers with each.
    pub coordinators: Coordinators,
    /// Where clients reach this worker, if not where it listens.
    pub advertise: Option<Address>,
    /// What orders may read, and the caches for it.
    pub reader: Reader,
    pub memory: Memory,
    pub security: Security,
    pub monitor: Monitor,
    /// Once it is cancelled, the worker finishes what it holds and stops.
    pub drain: CancellationToken,
    /// Without it, suspect orders are prepared like any other.
    pub trial_command: Option<TrialCommand>,
}

/// In bytes.
#[derive(Debug, Clone, Copy)]
pub struct Memory {
    /// For tensors that are being prepared or sent, and files fetched ahead. One order's tensors must fit.
    pub output: u64,
    /// For batches that other jobs are about to ask for.
    pub batch_cache: u64,
}

/// Serves until it has drained, or the future is dropped.
pub async fn serve(listener: Listener, engine: Engine, config: Config) -> Result<(), ServeError> {
    let Config { coordinators, advertise, reader, memory, security, monitor, drain, trial_command } = config;
    let service = Arc::new(Service::new(engine, reader, memory, trial_command.map(Trials::new)));
    let scraped = Arc::downgrade(&service);
    monitor
        .on_scrape(move |scrape| scraped.upgrade().map_or(Ok(()), |service| metrics::read(&service, scrape)));

    let pulse = Pulse::new(advertise.unwrap_or(listener.address().into()), &service, &monitor, &drain);
    let server = SendFrames(WorkerServer::from_arc(service.clone()).max_decoding_message_size(ORDER_BYTES));
    tokio::select! {
        biased;
        never = pulse.run(&coordinators, &security) => match never {},
        result = listener.serve(Routes::new(server), &monitor, security.clone()) => result,
        never = device::keep_open(&service) => match never {},
        never = review_memory(&service) => match never {},
        () = drained(&service, &drain) => Ok(()),
    }
}

async fn review_memory(service: &Service) -> Infallible {
    loop {
        tokio::time::sleep(GLANCE).await;
        service.admission.memory.review(Instant::now());
    }
}

async fn drained(service: &Service, drain: &CancellationToken) {
    drain.cancelled().await;
    let (mut idle, mut prepared) = (0, 0);
    while idle < IDLE_GLANCES {
        tokio::time::sleep(GLANCE).await;
        let load = service.admission.load();
        idle = if load.held_samples == 0 && load.prepared_samples == prepared { idle + 1 } else { 0 };
        prepared = load.prepared_samples;
    }
}

//! The worker: it serves work orders from an engine, and tells a coordinator that it is there.
//!
//! It holds only caches. Orders come from clients, so each is checked again: pipeline, limits and data roots.

mod admission;
mod check;
mod heartbeat;
mod order;
mod programs;
mod samples;
mod service;

use std::sync::Arc;

use feedmill_dataset::Reader;
use feedmill_engine::Engine;
use feedmill_proto::{
    frames::SendFrames,
    security::Security,
    transport::{Address, Listener, ORDER_BYTES, ServeError},
    v1::worker_server::WorkerServer,
};
use tonic::service::Routes;
use tonic_health::server::HealthReporter;

pub use crate::check::{CheckError, check};
use crate::{admission::Admission, heartbeat::Pulse, programs::Programs, service::Service};

/// With the defaults of the engine and the reader, this keeps a worker under 4 GiB of host memory.
pub const DEFAULT_OUTPUT_MEMORY: u64 = 1 << 30;

pub struct Config {
    pub coordinator: Address,
    /// Where clients reach this worker, if not where it listens.
    pub advertise: Option<Address>,
    /// What orders may read, and the caches for it.
    pub reader: Reader,
    /// Bytes for tensors that are being prepared or sent, and files fetched ahead. One order's tensors must fit.
    pub output_memory: u64,
    pub security: Security,
}

/// Serves until the future is dropped.
pub async fn serve(listener: Listener, engine: Engine, config: Config) -> Result<(), ServeError> {
    let admission = Arc::new(Admission::new(config.output_memory));
    let health = HealthReporter::new();
    let pulse = Pulse::new(config.advertise.unwrap_or(listener.address().into()), &engine, &admission);
    let heartbeats = pulse.run(config.coordinator, config.security.clone(), health.clone());

    let service =
        Service { programs: Programs::new(engine.clone()), reader: config.reader, engine, admission };
    health.set_serving::<WorkerServer<Service>>().await;
    let server = SendFrames(WorkerServer::new(service).max_decoding_message_size(ORDER_BYTES));
    tokio::select! {
        result = listener.serve(Routes::new(server), health, config.security) => result,
        never = heartbeats => match never {},
    }
}

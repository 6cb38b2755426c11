//! A coordinator and a worker inside this process.
//!
//! They read whatever the process's user can, so they admit only callers with a random token that never
//! leaves the process's memory and its own loopback connections.

use std::{io, net::Ipv4Addr};

use feedmill_client::{Address, Options, Security};
use feedmill_coordinator::{DEFAULT_MAX_RANKS, DEFAULT_MAX_RELAYS, Store};
use feedmill_dataset::{Access, Reader};
use feedmill_engine::{Engine, EngineError};
use feedmill_proto::{
    monitor::Monitor,
    transport::{Listener, ServeError},
    v1::{coordinator_server, worker_server},
};
use feedmill_worker::{DEFAULT_BATCH_CACHE, Memory};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error("cannot make a token for the embedded cluster: {0}")]
    Token(io::Error),
    #[error("the engine fails the known-answer test: {0}")]
    Engine(EngineError),
    #[error(transparent)]
    Listen(#[from] ServeError),
}

/// It runs on the Tokio runtime on which it was started, until it is dropped.
pub struct Embedded {
    coordinator: Address,
    security: Security,
    engine: Engine,
    _servers: JoinSet<((), ())>,
}

impl Embedded {
    pub const DEFAULT_OUTPUT_MEMORY: u64 = feedmill_worker::DEFAULT_OUTPUT_MEMORY;

    /// `output_memory` is the worker's, in bytes.
    pub async fn start(engine: Engine, output_memory: u64) -> Result<Self, StartError> {
        let tested = engine.clone();
        let verdict = tokio::task::spawn_blocking(move || tested.known_answer_test()).await;
        verdict.unwrap_or(Err(EngineError::Panicked)).map_err(StartError::Engine)?;
        let memory = Memory { output: output_memory, batch_cache: DEFAULT_BATCH_CACHE };
        Self::start_with_reader(engine, memory, Reader::new(Access::unrestricted())).await
    }

    /// Like [`Self::start`], with the caches of `reader`, for an engine that has passed the known-answer test.
    pub(crate) async fn start_with_reader(
        engine: Engine,
        memory: Memory,
        reader: Reader,
    ) -> Result<Self, StartError> {
        let security = Security::private().map_err(StartError::Token)?;
        let loopback = (Ipv4Addr::LOCALHOST, 0).into();
        let (coordinator_port, worker_port) =
            (Listener::bind(loopback).await?, Listener::bind(loopback).await?);
        let coordinator = Address::from(coordinator_port.address());

        let config = feedmill_coordinator::Config {
            access: Access::unrestricted(),
            manifests: None,
            store: Store::in_memory(),
            max_ranks: DEFAULT_MAX_RANKS,
            max_relays: DEFAULT_MAX_RELAYS,
            monitor: Monitor::new(coordinator_server::SERVICE_NAME).await,
            drain: CancellationToken::new(),
            security: security.clone(),
        };
        let coordinating = log_failure(feedmill_coordinator::serve(coordinator_port, config));
        let config = feedmill_worker::Config {
            coordinators: coordinator.clone().into(),
            advertise: None,
            reader,
            memory,
            monitor: Monitor::new(worker_server::SERVICE_NAME).await,
            drain: CancellationToken::new(),
            trial_command: None,
            security: security.clone(),
        };
        let working = log_failure(feedmill_worker::serve(worker_port, engine.clone(), config));
        // In one task they end together, so the worker never warns of a coordinator that has gone.
        let mut _servers = JoinSet::new();
        _servers.spawn(async { tokio::join!(working, coordinating) });
        Ok(Self { coordinator, security, engine, _servers })
    }

    /// The options with which a loader uses this cluster.
    pub fn options(&self) -> Options {
        Options { security: self.security.clone(), ..Options::new(self.coordinator.clone()) }
    }

    pub fn engine(&self) -> &Engine {
        &self.engine
    }
}

async fn log_failure(server: impl Future<Output = Result<(), ServeError>>) {
    if let Err(error) = server.await {
        tracing::error!(%error, "the embedded cluster has stopped");
    }
}

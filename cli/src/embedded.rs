//! A coordinator and a worker inside this process.
//!
//! They read whatever the process's user can, so they admit only callers with a random token that never
//! leaves the process's memory and its own loopback connections.

use std::{io, net::Ipv4Addr};

use feedmill_client::{Address, Options, Security};
use feedmill_dataset::{Access, Reader};
use feedmill_engine::Engine;
use feedmill_proto::transport::{Listener, ServeError};
use tokio::task::JoinSet;

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error("cannot make a token for the embedded cluster: {0}")]
    Token(io::Error),
    #[error(transparent)]
    Listen(#[from] ServeError),
}

/// It runs on the Tokio runtime on which it was started, until it is dropped.
pub struct Embedded {
    coordinator: Address,
    security: Security,
    engine: Engine,
    _servers: JoinSet<()>,
}

impl Embedded {
    pub const DEFAULT_OUTPUT_MEMORY: u64 = feedmill_worker::DEFAULT_OUTPUT_MEMORY;

    /// `output_memory` is the worker's, in bytes.
    pub async fn start(engine: Engine, output_memory: u64) -> Result<Self, StartError> {
        Self::start_with_reader(engine, output_memory, Reader::new(Access::unrestricted())).await
    }

    /// Like [`Self::start`], with the caches of `reader`.
    pub async fn start_with_reader(
        engine: Engine,
        output_memory: u64,
        reader: Reader,
    ) -> Result<Self, StartError> {
        let security = Security::private().map_err(StartError::Token)?;
        let loopback = (Ipv4Addr::LOCALHOST, 0).into();
        let (coordinator_port, worker_port) =
            (Listener::bind(loopback).await?, Listener::bind(loopback).await?);
        let coordinator = Address::from(coordinator_port.address());

        let mut _servers = JoinSet::new();
        let config = feedmill_coordinator::Config {
            access: Access::unrestricted(),
            store: None,
            security: security.clone(),
        };
        _servers.spawn(log_failure(feedmill_coordinator::serve(coordinator_port, config)));
        let config = feedmill_worker::Config {
            coordinator: coordinator.clone(),
            advertise: None,
            reader,
            output_memory,
            security: security.clone(),
        };
        _servers.spawn(log_failure(feedmill_worker::serve(worker_port, engine.clone(), config)));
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

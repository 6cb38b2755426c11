//! The coordinator: it lists datasets, orders epochs, assigns batches to workers and relays jobs.
//!
//! It holds nothing that cannot be rebuilt. Clients hold their jobs and workers register again,
//! so a restart costs time and no data.

mod cluster;
mod manifests;
mod membership;
mod placement;
mod relay;
mod service;
mod session;
mod state;
mod timeline;
mod transform;

use std::{
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
    sync::Arc,
    time::Duration,
};

use feedmill_dataset::{Access, ManifestStore};
use feedmill_proto::{
    security::Security,
    transport::{Address, JOB_BYTES, Listener, ServeError},
    v1::coordinator_server::CoordinatorServer,
};
use tokio_util::sync::CancellationToken;
use tonic::service::Routes;
use tonic_health::server::HealthReporter;

use crate::{cluster::Cluster, manifests::Manifests, service::Service, state::Event};

/// How often deadlines are looked at.
const TICK: Duration = Duration::from_millis(100);

pub struct Config {
    /// What jobs may list.
    pub access: Access,
    /// Where manifests outlive this coordinator. Without it, a restart lists each job's dataset again.
    pub store: Option<ManifestStore>,
    pub security: Security,
}

/// What the calls of one coordinator share.
struct Context {
    cluster: Cluster,
    manifests: Manifests,
    /// Where the relay, which is a client like any other, finds this coordinator.
    own_address: Address,
    security: Security,
    /// Ends the open calls when the server stops.
    stopped: CancellationToken,
}

/// Serves until the future is dropped.
pub async fn serve(listener: Listener, Config { access, store, security }: Config) -> Result<(), ServeError> {
    let context = Arc::new(Context {
        cluster: Cluster::default(),
        manifests: Manifests::new(access, store),
        own_address: reachable(listener.address()).into(),
        security: security.clone(),
        stopped: CancellationToken::new(),
    });
    let _stop_calls = context.stopped.clone().drop_guard();

    let health = HealthReporter::new();
    health.set_serving::<CoordinatorServer<Service>>().await;
    let server = CoordinatorServer::new(Service(context.clone())).max_decoding_message_size(JOB_BYTES);
    let keep_time = async {
        loop {
            tokio::time::sleep(TICK).await;
            context.cluster.apply(Event::Tick);
            context.manifests.forget_unused();
        }
    };
    tokio::select! {
        result = listener.serve(Routes::new(server), health, security) => result,
        never = keep_time => never,
    }
}

fn reachable(mut address: SocketAddr) -> SocketAddr {
    match address.ip() {
        IpAddr::V4(Ipv4Addr::UNSPECIFIED) => address.set_ip(Ipv4Addr::LOCALHOST.into()),
        IpAddr::V6(Ipv6Addr::UNSPECIFIED) => address.set_ip(Ipv6Addr::LOCALHOST.into()),
        _ => {}
    }
    address
}

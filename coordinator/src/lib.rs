//! The coordinator: it lists datasets, orders epochs, assigns batches to workers and relays jobs.
//!
//! It holds nothing that cannot be rebuilt. Clients hold their jobs and workers register again,
//! so a restart costs time and no data.

mod cluster;
mod manifests;
mod membership;
mod metrics;
mod peers;
mod placement;
mod ranks;
mod relay;
mod service;
mod session;
mod state;
mod store;
mod timeline;
mod transform;
mod upload;

use std::{io, net::Ipv4Addr, sync::Arc, time::Duration};

use feedmill_dataset::{Access, ManifestStore};
use feedmill_proto::{
    coordinators::Coordinators,
    monitor::{Condition, Monitor},
    security::Security,
    transport::{JOB_BYTES, Listener, ServeError},
    v1::{CoordinatorStatus, coordinator_server::CoordinatorServer},
};
use tokio::{runtime::Handle, sync::Semaphore};
use tokio_util::sync::CancellationToken;
use tonic::service::Routes;

pub use crate::store::{RedisSettings, Store, StoreError};
use crate::{
    cluster::Cluster,
    manifests::Manifests,
    ranks::Ranks,
    service::Service,
    state::{Event, State},
};

pub const DEFAULT_MAX_RANKS: u32 = 4096;
pub const DEFAULT_MAX_RELAYS: u32 = 64;

/// How often deadlines are looked at.
const TICK: Duration = Duration::from_millis(100);
const ASSIGNMENTS_PER_THREAD: usize = 8;

pub struct Config {
    /// What jobs may list.
    pub access: Access,
    /// Where manifests outlive this coordinator. Without it, a restart lists each job's dataset again.
    pub manifests: Option<ManifestStore>,
    /// Coordinators with the same one serve the same cluster.
    pub store: Store,
    /// The most ranks that it serves at once.
    pub max_ranks: u32,
    /// The most `Relay` and `Transform` calls at once. Each holds batches in this process.
    pub max_relays: u32,
    pub security: Security,
    pub monitor: Monitor,
    /// Once it is cancelled, the coordinator takes no new jobs, and stops when its relays have ended.
    pub drain: CancellationToken,
}

/// What the calls of one coordinator share.
struct Context {
    id: String,
    address: String,
    cluster: Cluster,
    manifests: Manifests,
    ranks: Ranks,
    store: Store,
    free_ranks: Semaphore,
    assigning: Semaphore,
    /// Where the relay, which is a client like any other, finds this coordinator.
    own: Coordinators,
    security: Security,
    drain: CancellationToken,
    /// A relay's caller cannot move to another coordinator by itself, so draining waits for all of these.
    free_relays: Semaphore,
    /// Ends the open calls when the server stops.
    stopped: CancellationToken,
}

impl Context {
    /// Few ranks pass at a time, so that in a coordinator with too much to do, heartbeats and pings wait behind
    /// a few assignments and not behind thousands.
    async fn turn_to_assign(&self) {
        let _turn = self.assigning.acquire().await;
        tokio::task::yield_now().await;
    }

    fn report(&self) -> CoordinatorStatus {
        CoordinatorStatus {
            id: self.id.clone(),
            address: self.address.clone(),
            ..self.cluster.read(State::report)
        }
    }
}

/// Serves until it has drained, or the future is dropped.
pub async fn serve(listener: Listener, config: Config) -> Result<(), ServeError> {
    let Config { access, manifests, store, max_ranks, max_relays, security, monitor, drain } = config;
    // The relay has a port of its own, since the certificate may name no address that is known to lead here.
    let own_port = Listener::bind((Ipv4Addr::LOCALHOST, 0).into()).await?;
    let own_security = Security::private().map_err(ServeError::Token)?;
    let id =
        format!("{:016x}", getrandom::u64().map_err(|error| ServeError::Token(io::Error::other(error)))?);
    let context = Arc::new(Context {
        address: listener.address().to_string(),
        cluster: Cluster::default(),
        manifests: Manifests::new(access, manifests),
        ranks: Ranks::new(store.clone(), &id),
        id,
        store,
        free_ranks: Semaphore::new(max_ranks as usize),
        assigning: Semaphore::new(ASSIGNMENTS_PER_THREAD * Handle::current().metrics().num_workers()),
        own: Coordinators::private(own_port.address().into(), own_security.clone()),
        security: security.clone(),
        drain,
        free_relays: Semaphore::new(max_relays as usize),
        stopped: CancellationToken::new(),
    });
    let _stop_calls = context.stopped.clone().drop_guard();
    let scraped = Arc::downgrade(&context);
    monitor
        .on_scrape(move |scrape| scraped.upgrade().map_or(Ok(()), |context| metrics::read(&context, scrape)));
    monitor.set(Condition::Ready).await;

    let server = CoordinatorServer::new(Service(context.clone())).max_decoding_message_size(JOB_BYTES);
    let keep_time = async {
        loop {
            tokio::time::sleep(TICK).await;
            context.cluster.apply(Event::Tick);
            context.manifests.forget_unused();
        }
    };
    let drained = async {
        context.drain.cancelled().await;
        monitor.set(Condition::NotReady("it is draining".into())).await;
        drop(context.free_relays.acquire_many(max_relays).await);
    };
    tokio::select! {
        result = listener.serve(Routes::new(server.clone()), &monitor, security) => result,
        result = own_port.serve(Routes::new(server), &monitor, own_security) => result,
        never = keep_time => never,
        never = peers::keep_in_touch(&context) => match never {},
        () = drained => Ok(()),
    }
}

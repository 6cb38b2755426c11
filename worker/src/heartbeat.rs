//! Tells gRPC health and the coordinator how the worker is, and registers again whenever the call breaks.

use std::{collections::VecDeque, convert::Infallible, sync::Arc, time::Duration};

use feedmill_engine::Engine;
use feedmill_proto::{
    security::Security,
    transport::{Address, HEARTBEAT_INTERVAL, describe},
    v1::{Heartbeat, worker_server::SERVICE_NAME},
};
use tokio::sync::watch;
use tokio_stream::wrappers::WatchStream;
use tonic::Status;
use tonic_health::{ServingStatus, server::HealthReporter};

use crate::admission::{Admission, Load};

const REGISTER_DELAY: Duration = Duration::from_millis(250);
/// The rate is measured over this many heartbeats.
const RATE_WINDOW: usize = 20;

pub(crate) struct Pulse {
    address: Address,
    engine: Engine,
    admission: Arc<Admission>,
    recent: VecDeque<Load>,
}

impl Pulse {
    pub fn new(address: Address, engine: &Engine, admission: &Arc<Admission>) -> Self {
        Self { address, engine: engine.clone(), admission: admission.clone(), recent: VecDeque::new() }
    }

    pub async fn run(
        mut self,
        coordinator: Address,
        security: Security,
        health: HealthReporter,
    ) -> Infallible {
        let (latest, heartbeats) = watch::channel(self.measure());
        let beat = async {
            let mut serving = true;
            loop {
                tokio::time::sleep(HEARTBEAT_INTERVAL).await;
                latest.send_replace(self.measure());
                if serving && let Err(error) = self.engine.check() {
                    serving = false;
                    tracing::error!(%error, "this worker takes no more work; restart it");
                    // The empty name stands for the whole server.
                    for service in ["", SERVICE_NAME] {
                        health.set_service_status(service, ServingStatus::NotServing).await;
                    }
                }
            }
        };
        tokio::select! {
            never = beat => never,
            never = stay_registered(coordinator, security, heartbeats) => never,
        }
    }

    fn measure(&mut self) -> Heartbeat {
        let load = self.admission.load();
        self.recent.truncate(RATE_WINDOW);
        self.recent.push_front(load);
        let oldest = self.recent.back().unwrap_or(&load);
        let (samples, busy) = (load.prepared_samples - oldest.prepared_samples, load.busy - oldest.busy);
        Heartbeat {
            address: self.address.to_string(),
            adapter: self.engine.adapter().to_string(),
            is_cpu: self.engine.adapter().is_cpu,
            healthy: self.engine.check().is_ok(),
            samples_per_second: if busy.is_zero() { 0.0 } else { samples as f64 / busy.as_secs_f64() },
            held_samples: load.held_samples,
            prepared_samples: load.prepared_samples,
        }
    }
}

async fn stay_registered(
    coordinator: Address,
    security: Security,
    heartbeats: watch::Receiver<Heartbeat>,
) -> Infallible {
    let mut client = coordinator.coordinator(&security);
    let mut last_failure = None;
    loop {
        let call = async {
            let mut replies = client.register(WatchStream::new(heartbeats.clone())).await?.into_inner();
            while let Some(registered) = replies.message().await? {
                tracing::info!(%coordinator, address = registered.address, "registered");
                last_failure = None;
            }
            Ok::<_, Status>(())
        };
        let cause = call.await.map_or_else(|status| describe(&status), |()| "it ended the call".to_owned());
        if last_failure.as_ref() != Some(&cause) {
            tracing::warn!(%coordinator, cause, "not registered with the coordinator; trying again");
        }
        last_failure = Some(cause);
        tokio::time::sleep(REGISTER_DELAY).await;
    }
}

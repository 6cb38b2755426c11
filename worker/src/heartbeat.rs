//! Tells the monitor and the coordinators how the worker is, and registers again whenever a call breaks.

use std::{collections::VecDeque, convert::Infallible, time::Duration};

use feedmill_proto::{
    coordinators::Coordinators,
    monitor::{Condition, Monitor},
    security::Security,
    transport::{Address, HEARTBEAT_INTERVAL, describe, describe_first_call},
    v1::Heartbeat,
};
use futures::future::select_all;
use tokio::sync::watch;
use tokio_stream::wrappers::WatchStream;
use tokio_util::sync::CancellationToken;
use tonic::Status;

use crate::{admission::Load, service::Service};

const REGISTER_DELAY: Duration = Duration::from_millis(250);
/// The rate is measured over this many heartbeats.
const RATE_WINDOW: usize = 20;

pub(crate) struct Pulse<'a> {
    address: Address,
    service: &'a Service,
    monitor: &'a Monitor,
    drain: &'a CancellationToken,
    recent: VecDeque<Load>,
}

impl<'a> Pulse<'a> {
    pub fn new(
        address: Address,
        service: &'a Service,
        monitor: &'a Monitor,
        drain: &'a CancellationToken,
    ) -> Self {
        Self { address, service, monitor, drain, recent: VecDeque::new() }
    }

    pub async fn run(mut self, coordinators: &Coordinators, security: &Security) -> Infallible {
        let (latest, heartbeats) = watch::channel(self.beat().await);
        let register = |address| Box::pin(stay_registered(self.service, address, security, &heartbeats));
        let registrations = select_all(coordinators.addresses().iter().map(register));
        let beating = async {
            loop {
                let is_draining = latest.borrow().draining;
                tokio::select! {
                    () = tokio::time::sleep(HEARTBEAT_INTERVAL) => {}
                    () = self.drain.cancelled(), if !is_draining => {}
                }
                latest.send_replace(self.beat().await);
                self.service.cache.forget_old();
                self.service.trials.iter().for_each(|trials| trials.stop_idle_child());
            }
        };
        tokio::select! {
            never = beating => never,
            (never, ..) = registrations => never,
        }
    }

    async fn beat(&mut self) -> Heartbeat {
        let (device, draining) = (self.service.device(), self.drain.is_cancelled());
        let broken = self.service.broken.lock().clone();
        let condition = match (broken, device.engine.check()) {
            (Some(cause), _) => Condition::Broken(cause),
            (_, Err(error)) => Condition::NotReady(error.to_string()),
            _ if draining => Condition::NotReady("it is draining".into()),
            _ => Condition::Ready,
        };
        let healthy = condition == Condition::Ready;
        self.monitor.set(condition).await;

        let load = self.service.admission.load();
        self.recent.truncate(RATE_WINDOW);
        self.recent.push_front(load);
        let oldest = self.recent.back().unwrap_or(&load);
        let (samples, busy) = (load.prepared_samples - oldest.prepared_samples, load.busy - oldest.busy);
        Heartbeat {
            address: self.address.to_string(),
            adapter: device.engine.adapter().to_string(),
            is_cpu: device.engine.adapter().is_cpu,
            healthy,
            draining,
            abilities: Some(feedmill_pipeline::abilities()),
            samples_per_second: if busy.is_zero() { 0.0 } else { samples as f64 / busy.as_secs_f64() },
            held_samples: load.held_samples,
            prepared_samples: load.prepared_samples,
        }
    }
}

async fn stay_registered(
    service: &Service,
    coordinator: &Address,
    security: &Security,
    heartbeats: &watch::Receiver<Heartbeat>,
) -> Infallible {
    let mut last_failure = None;
    loop {
        let mut registrations = 0;
        let call = async {
            // On a new connection, a load balancer may choose another coordinator.
            let mut client = coordinator.coordinator(security);
            let mut replies = client.register(WatchStream::new(heartbeats.clone())).await?.into_inner();
            while let Some(registered) = replies.message().await? {
                tracing::info!(%coordinator, address = registered.address, "registered");
                service.metrics.lock().registrations += 1;
                (last_failure, registrations) = (None, registrations + 1);
            }
            Ok::<_, Status>(())
        };
        let cause = match call.await {
            Ok(()) => "it ended the call".to_owned(),
            Err(status) if registrations == 0 => describe_first_call(&status, security),
            Err(status) => describe(&status),
        };
        service.metrics.lock().registrations -= registrations;
        if last_failure.as_ref() != Some(&cause) {
            tracing::warn!(%coordinator, cause, "not registered with the coordinator; trying again");
        }
        last_failure = Some(cause);
        tokio::time::sleep(REGISTER_DELAY).await;
    }
}

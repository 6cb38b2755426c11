//! What a server shows its operator: whether it lives and is ready, and its metrics.

use std::{fmt, fs, sync::Arc};

use axum::{extract::State, http::StatusCode, response::IntoResponse, routing::get};
use parking_lot::Mutex;
use prometheus_client::{
    collector::Collector,
    encoding::{DescriptorEncoder, EncodeMetric, text},
    metrics::{MetricType, counter::ConstCounter, gauge::ConstGauge},
    registry::Registry,
};
use tonic::{service::Routes, transport::Server};
use tonic_health::{
    ServingStatus,
    pb::health_server::HealthServer,
    server::{HealthReporter, HealthService},
};

use crate::transport::{Listener, ServeError};

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// The strings say why.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Condition {
    Ready,
    /// It takes no work now, and a restart would not help.
    NotReady(String),
    /// Only a restart may help.
    Broken(String),
}

#[derive(Clone)]
pub struct Monitor {
    service: &'static str,
    health: HealthReporter,
    condition: Arc<Mutex<Condition>>,
    registry: Arc<Mutex<Registry>>,
}

impl Monitor {
    /// For a server of the gRPC `service` that is not ready yet.
    pub async fn new(service: &'static str) -> Self {
        let condition = Arc::new(Mutex::new(Condition::Ready));
        let monitor = Self {
            service,
            health: HealthReporter::new(),
            condition: condition.clone(),
            registry: Arc::default(),
        };
        monitor.set(Condition::NotReady("it is starting".into())).await;
        monitor.on_scrape(move |scrape| {
            let is_ready = *condition.lock() == Condition::Ready;
            scrape.gauge("feedmill_ready", "Whether this server takes work.", f64::from(is_ready))?;
            resident_bytes().map_or(Ok(()), |bytes| {
                scrape.gauge("process_resident_memory_bytes", "The host memory of this process.", bytes)
            })
        });
        monitor
    }

    pub async fn set(&self, condition: Condition) {
        let (is_ready, is_alive) =
            (condition == Condition::Ready, !matches!(condition, Condition::Broken(_)));
        *self.condition.lock() = condition;
        // The empty name stands for the whole server.
        for (name, is_up) in
            [("", is_ready), (self.service, is_ready), ("readiness", is_ready), ("liveness", is_alive)]
        {
            let status = if is_up { ServingStatus::Serving } else { ServingStatus::NotServing };
            self.health.set_service_status(name, status).await;
        }
    }

    /// Adds metrics that are read only when they are asked for.
    pub fn on_scrape(&self, read: impl Fn(&mut Scrape) -> fmt::Result + Send + Sync + 'static) {
        self.registry.lock().register_collector(Box::new(Reader(read)));
    }

    pub(crate) fn health(&self) -> HealthServer<HealthService> {
        HealthServer::new(HealthService::from_health_reporter(self.health.clone()))
    }

    /// Serves gRPC health, `/metrics` and `/ready` without a token or TLS, which Kubernetes' probes lack.
    pub async fn serve(self, listener: Listener) -> Result<(), ServeError> {
        let pages = axum::Router::new().route("/metrics", get(metrics)).route("/ready", get(ready));
        let routes = Routes::from(pages.with_state(self.clone())).add_service(self.health());
        let server = Server::builder().accept_http1(true).add_routes(routes);
        server.serve_with_incoming(listener.incoming()).await.map_err(ServeError::Stopped)
    }
}

async fn metrics(State(monitor): State<Monitor>) -> impl IntoResponse {
    let mut page = String::new();
    text::encode(&mut page, &monitor.registry.lock()).expect("a string grows");
    ([("content-type", OPEN_METRICS)], page)
}

async fn ready(State(monitor): State<Monitor>) -> impl IntoResponse {
    match &*monitor.condition.lock() {
        Condition::Ready => (StatusCode::OK, "ready\n".to_owned()),
        Condition::NotReady(cause) | Condition::Broken(cause) => {
            (StatusCode::SERVICE_UNAVAILABLE, format!("not ready: {cause}\n"))
        }
    }
}

fn resident_bytes() -> Option<f64> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    let kibibytes: f64 = status.split_once("VmRSS:")?.1.split_whitespace().next()?.parse().ok()?;
    Some(kibibytes * 1024.0)
}

/// Takes the present values of metrics. A counter's name gains `_total`.
pub struct Scrape<'a>(DescriptorEncoder<'a>);

impl Scrape<'_> {
    pub fn gauge(&mut self, name: &str, help: &str, value: f64) -> fmt::Result {
        ConstGauge::new(value).encode(self.0.encode_descriptor(name, help, None, MetricType::Gauge)?)
    }

    pub fn counter(&mut self, name: &str, help: &str, value: f64) -> fmt::Result {
        ConstCounter::new(value).encode(self.0.encode_descriptor(name, help, None, MetricType::Counter)?)
    }

    pub fn gauges(&mut self, name: &str, help: &str, label: &str, values: &[(&str, f64)]) -> fmt::Result {
        self.family(name, help, label, values, ConstGauge::new)
    }

    pub fn counters(&mut self, name: &str, help: &str, label: &str, values: &[(&str, f64)]) -> fmt::Result {
        self.family(name, help, label, values, ConstCounter::new)
    }

    fn family<M: EncodeMetric>(
        &mut self,
        name: &str,
        help: &str,
        label: &str,
        values: &[(&str, f64)],
        metric: fn(f64) -> M,
    ) -> fmt::Result {
        let mut family = self.0.encode_descriptor(name, help, None, metric(0.0).metric_type())?;
        values
            .iter()
            .try_for_each(|&(key, value)| metric(value).encode(family.encode_family(&[(label, key)])?))
    }
}

struct Reader<F>(F);

impl<F> fmt::Debug for Reader<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Reader")
    }
}

impl<F: Fn(&mut Scrape) -> fmt::Result + Send + Sync + 'static> Collector for Reader<F> {
    fn encode(&self, encoder: DescriptorEncoder) -> fmt::Result {
        self.0(&mut Scrape(encoder))
    }
}

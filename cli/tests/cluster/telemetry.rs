//! What an operator sees: status, metrics, logs and traces.

use std::{
    io::{BufRead, BufReader},
    process::Stdio,
    sync::Arc,
};

use feedmill_client::Awaited;
use opentelemetry_proto::tonic::{
    collector::trace::v1::{
        ExportTraceServiceRequest, ExportTraceServiceResponse,
        trace_service_server::{TraceService, TraceServiceServer},
    },
    trace::v1::Span,
};
use parking_lot::Mutex;
use rustix::process::Signal;
use serde_json::Value;
use tonic::{Request, Response, Status, transport::server::TcpIncoming};

use crate::support::*;

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn status_and_metrics_show_a_job_that_starves_and_is_then_fed() {
    let data = dataset(SAMPLES);
    let mut cluster = Cluster::start(data.path(), 0).await;
    let mut run = Run::open(job(data.path(), 4), cluster.options()).await;
    let demand = |cluster: &Cluster| cluster.coordinator.metric("feedmill_unmet_demand");
    run.read_until(|awaited, _| matches!(awaited, Awaited::AnyWorker { .. }) && demand(&cluster) > 0.3).await;
    assert!(cluster.coordinator.metric("feedmill_trainer_wait_seconds_total") > 0.0);
    cluster.grow_to(1).await;
    run.take(2).await;

    let status = || {
        let mut command = feedmill();
        command.args(["status", "--coordinator", &cluster.coordinator.address.to_string()]);
        command
    };
    let (tables, worker) = (stdout(&succeed(&mut status())), &cluster.workers[0]);
    assert!(tables.contains(&worker.address.to_string()) && tables.contains(data.path().to_str().unwrap()));
    let mut watch = status().args(["--watch", "--json"]).stdout(Stdio::piped()).spawn().unwrap();
    let line = BufReader::new(watch.stdout.take().unwrap()).lines().nth(1);
    watch.kill().and_then(|()| watch.wait()).unwrap();
    let summary: Value = serde_json::from_str(&line.unwrap().unwrap()).unwrap();
    assert_eq!((&summary["workers"][0]["state"], &summary["jobs"][0]["ranks"]), (&"ready".into(), &1.into()));

    run.finish().await;
    until("the demand ends", async || demand(&cluster) == 0.0).await;
    assert_eq!(worker.metric(ENGINE_SAMPLES), SAMPLES as f64);
    assert!(cluster.coordinator.metric("feedmill_delivered_samples_total") >= 32.0);
    assert!(worker.metric(r#"feedmill_worker_stage_seconds_total{stage="prepare"}"#) > 0.0);

    let manual = std::fs::read_to_string(repository().join("docs/operations.md")).unwrap();
    let pages = cluster.coordinator.page("/metrics") + &worker.page("/metrics");
    for name in pages.lines().filter_map(|line| line.strip_prefix("# TYPE ")?.split(' ').next()) {
        assert!(manual.contains(&format!("`{name}")), "the manual lacks {name}");
    }
}

#[derive(Clone, Default)]
struct Collector(Arc<Mutex<Vec<Span>>>);

#[tonic::async_trait]
impl TraceService for Collector {
    async fn export(
        &self,
        request: Request<ExportTraceServiceRequest>,
    ) -> Result<Response<ExportTraceServiceResponse>, Status> {
        let scopes = request.into_inner().resource_spans.into_iter().flat_map(|each| each.scope_spans);
        self.0.lock().extend(scopes.flat_map(|scope| scope.spans));
        Ok(Response::new(ExportTraceServiceResponse::default()))
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_trace_follows_a_batch_across_three_processes_whose_logs_are_json() {
    let (data, state, collector) = (dataset(3), tempfile::tempdir().unwrap(), Collector::default());
    let incoming = TcpIncoming::bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let endpoint = format!("http://{}", incoming.local_addr().unwrap());
    let service = TraceServiceServer::new(collector.clone());
    tokio::spawn(tonic::transport::Server::builder().serve_with_incoming(service, incoming));

    let settings = [("FEEDMILL_OTLP_ENDPOINT", &*endpoint), ("FEEDMILL_LOG_FORMAT", "json")];
    let coordinator =
        Server::start(coordinator_command("127.0.0.1:0", state.path()).envs(settings), data.path());
    let worker = Server::start(worker_command(&coordinator.address).envs(settings), data.path());
    let mut run = feedmill();
    run.args(["run", "examples/imagenet-val.json", "--coordinator", &coordinator.address.to_string()]);
    succeed(run.args(["--timeout=60", "--data"]).arg(data.path()).envs(settings));
    for mut server in [worker, coordinator] {
        server.signal(Signal::TERM);
        assert!(server.exit().await.success());
        let lines: Vec<Value> =
            server.log().lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        assert!(lines.iter().any(|line| line["message"] == "draining" && line["level"] == "INFO"));
    }

    let spans = collector.0.lock();
    let [assign, fetch, prepare] =
        ["assign", "fetch", "prepare"].map(|name| spans.iter().find(|span| span.name == name).expect(name));
    assert_eq!((&fetch.parent_span_id, &prepare.parent_span_id), (&assign.span_id, &fetch.span_id));
    assert_eq!(assign.trace_id, prepare.trace_id);
}

//! Tokens and certificates, at the coordinator and at a worker that is called directly.

use std::{fs, path::Path, process::Command, time::Duration};

use feedmill_client::{Error, Loader, Options, Security, TlsFiles};
use feedmill_proto::{
    transport::{describe, is_broken_link},
    v1::{RelayRequest, worker_client::WorkerClient},
};
use tempfile::TempDir;
use tonic::{Code, Status};

use crate::{access::order, dataset_support::server::Server as Web, plain_grpc::next_batch, support::*};

const TOKEN: &str = "the-token-of-this-test-0123456789";
const WRONG_TOKEN: &str = "the-token-of-this-test-9876543210";

struct Guarded {
    coordinator: Server,
    worker: Server,
    data: TempDir,
    _state: TempDir,
}

impl Guarded {
    async fn start(guard: impl Fn(&mut Command) -> &mut Command) -> Self {
        let (data, _state) = (dataset(SAMPLES), tempfile::tempdir().unwrap());
        let coordinator =
            Server::start(guard(&mut coordinator_command("127.0.0.1:0", _state.path())), data.path());
        let worker = Server::start(guard(&mut worker_command(&coordinator.address)), data.path());
        Self { coordinator, worker, data, _state }
    }

    fn options(&self, security: Security) -> Options {
        Options { security, ..options(&self.coordinator.address) }
    }

    async fn open(&self, security: Security) -> Result<Loader, Error> {
        Loader::open(job(self.data.path(), 4), self.options(security)).await
    }

    async fn call_worker(&self, security: &Security) -> Result<(), Status> {
        let mut client = WorkerClient::new(self.worker.address.connect(security));
        client.prepare(order(&file(self.data.path(), 0, SAMPLES))).await.map(drop)
    }
}

fn holding(token: &str) -> Security {
    Security::default().with_token(token).unwrap()
}

#[tokio::test]
async fn a_wrong_token_is_refused_and_no_token_reaches_a_log_or_an_error() {
    let cluster = Guarded::start(|command| command.env("FEEDMILL_TOKEN", TOKEN).arg("--log=trace")).await;
    let mut words = String::new();
    for security in [Security::default(), holding(WRONG_TOKEN)] {
        let status = cluster.call_worker(&security).await.unwrap_err();
        assert_eq!(status.code(), Code::Unauthenticated);
        let error = cluster.open(security).await.err().unwrap();
        assert!(matches!(error, Error::Refused { code: Code::Unauthenticated, .. }), "{error}");
        words += &format!("{status:?} {error:?}");
    }
    let error =
        cluster.open(holding(TOKEN).with_tls(&Certificates::new("127.0.0.1").for_client()).unwrap()).await;
    assert!(matches!(error, Err(Error::Refused { message, .. }) if message.contains("does not use TLS")));
    let mut command = worker_command(&cluster.coordinator.address);
    let stranger = Server::start(command.env("FEEDMILL_TOKEN", WRONG_TOKEN), cluster.data.path());
    until("the worker is refused", async || stranger.log().contains("needs a token")).await;
    cluster.coordinator.wait_for_workers(1).await;

    // As Notepad saves it.
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("token"), format!("\u{feff}{TOKEN}\r\n")).unwrap();
    let list = cluster.data.path().join("one.txt");
    fs::write(&list, "class_0/0000.jpg 0").unwrap();
    let mut run = feedmill();
    run.args(["run", "examples/imagenet-val.json", "--log=trace", "--timeout=60", "--coordinator"]);
    run.arg(cluster.coordinator.address.to_string()).arg("--data").arg(list);
    words += &stderr(&succeed(run.arg("--token-file").arg(folder.path().join("token"))));
    words += &stdout(&succeed(feedmill().args(["worker", "--help"]).env("FEEDMILL_TOKEN", TOKEN)));
    words.extend([&cluster.coordinator, &cluster.worker, &stranger].map(Server::log));
    assert!(!words.contains("the-token-of"));
}

#[tokio::test]
async fn mutual_tls_serves_a_job_and_a_bad_certificate_at_either_end_is_refused() {
    let (ours, other) = (Certificates::new("127.0.0.1"), Certificates::new("127.0.0.1"));
    let cluster = Guarded::start(|command| {
        command
            .env("FEEDMILL_TOKEN", TOKEN)
            .envs(ours.for_server())
            .arg("--tls-client-ca")
            .arg(&ours.authority)
    })
    .await;
    let using = |files: TlsFiles| holding(TOKEN).with_tls(&files).unwrap();
    Run::start(cluster.data.path(), cluster.options(using(ours.for_client()))).await.finish().await;
    cluster.call_worker(&using(ours.for_client())).await.unwrap();
    let request = RelayRequest { job: Some(job(cluster.data.path(), 4)), ..RelayRequest::default() };
    let relay = cluster.coordinator.address.coordinator(&using(ours.for_client())).relay(request).await;
    assert_eq!(next_batch(relay.unwrap().get_mut()).await.0.ids.len(), 4);

    for files in [
        TlsFiles { authority: Some(other.authority.clone()), ..ours.for_client() },
        TlsFiles { server_name: Some("another.test".into()), ..ours.for_client() },
        TlsFiles { identity: other.for_client().identity, ..ours.for_client() },
        TlsFiles { identity: None, ..ours.for_client() },
    ] {
        let status = cluster.call_worker(&using(files.clone())).await.unwrap_err();
        assert!(is_broken_link(&status), "{files:?}: {}", describe(&status));
        let error = cluster.open(using(files.clone())).await.err().unwrap();
        assert!(matches!(error, Error::Refused { .. }), "{files:?}: {error}");
    }
    assert!(is_broken_link(&cluster.call_worker(&holding(TOKEN)).await.unwrap_err()));
    let plain = Options { timeout: Duration::from_secs(3), ..cluster.options(holding(TOKEN)) };
    let error = Loader::open(job(cluster.data.path(), 4), plain).await.err().unwrap().to_string();
    assert!(error.contains("if it uses TLS"), "{error}");
    let wrong_token = holding(WRONG_TOKEN).with_tls(&ours.for_client()).unwrap();
    assert_eq!(cluster.call_worker(&wrong_token).await.unwrap_err().code(), Code::Unauthenticated);
}

#[tokio::test]
async fn a_server_beyond_loopback_needs_a_token_and_tls() {
    let (data, unused) = (dataset(1), Link::new().await);
    let mut worker = worker_command(unused.address);
    worker.arg("--listen=0.0.0.0:0");
    for mut command in [coordinator_command("0.0.0.0:0", data.path()), worker] {
        let error = fail(command.env("FEEDMILL_DATA_ROOT", data.path()));
        assert!(error.contains("--token-file") && error.contains("--trusted-network"), "{error}");
        let error = fail(command.env("FEEDMILL_TOKEN", TOKEN));
        assert!(error.contains("clear text") && !error.contains(TOKEN), "{error}");
    }
}

#[tokio::test]
async fn a_url_outside_the_data_roots_is_refused_by_both_servers_without_a_request() {
    let data = dataset(6);
    let (web, other) = (Web::start(data.path()).await, Web::start(data.path()).await);
    let cluster = Cluster::start(Path::new(&format!("{}/class_0", web.url)), 1).await;
    let mut worker = WorkerClient::new(cluster.workers[0].address.connect(&security()));
    let mut prepare = async |url: &str| {
        let mut order = order(&file(data.path(), 0, 6));
        order.rows[0].sample.as_mut().unwrap().location = url.to_owned().into();
        worker.prepare(order).await.map(drop)
    };
    for url in [format!("{}/class_2/0005.jpg", web.url), format!("{}/class_0/0000.jpg", other.url)] {
        let error = Loader::open(job(Path::new(&url), 2), cluster.options()).await.err().unwrap();
        assert!(matches!(error, Error::Refused { code: Code::PermissionDenied, .. }), "{error}");
        assert_eq!(prepare(&url).await.unwrap_err().code(), Code::PermissionDenied);
    }
    assert_eq!(web.take_requests() + other.take_requests(), 0);
    prepare(&format!("{}/class_0/0000.jpg", web.url)).await.unwrap();
}

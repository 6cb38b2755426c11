//! A cluster that is given no token serves its own user alone.

use std::{
    fs::{self, Permissions},
    os::unix::fs::{PermissionsExt, chown, fchown},
    path::Path,
    process::{Command, Stdio},
    sync::Arc,
};

use feedmill_client::{Error, Loader, Options, Security};
use feedmill_proto::v1::worker_client::WorkerClient;
use parking_lot::Mutex;
use tokio::net::{TcpListener, TcpSocket};
use tonic::{Code, Request, Status, service::InterceptorLayer, transport::server::TcpIncoming};

use crate::{access::order, support::*};

const ANOTHER_USER: u32 = 54_321;
const TOKEN_FILE: &str = ".config/feedmill/token";

fn at_home(mut command: Command, home: &Path) -> Command {
    command.env_remove("XDG_CONFIG_HOME").env("HOME", home);
    command
}

fn status(coordinator: impl ToString, home: &Path) -> Command {
    let mut command = at_home(feedmill(), home);
    command.args(["status", "--coordinator", &coordinator.to_string()]);
    command
}

fn coordinator_at_home(home: &Path) -> Command {
    let mut command = at_home(coordinator_command("127.0.0.1:0", home), home);
    command.env("FEEDMILL_DATA_ROOT", home);
    command
}

/// Only root can give a file or a socket to another user.
fn is_root() -> bool {
    rustix::process::geteuid().is_root() || (skip("root"), false).1
}

#[tokio::test]
async fn another_user_can_neither_read_nor_join_and_is_told_why() {
    let (data, stranger) = (dataset(2), tempfile::tempdir().unwrap());
    let cluster = Cluster::start(data.path(), 1).await;
    let options = Options { security: Security::default(), ..cluster.options() };
    let error = Loader::open(job(data.path(), 2), options).await.err().unwrap();
    assert!(matches!(error, Error::Refused { code: Code::Unauthenticated, .. }), "{error}");
    let mut worker = WorkerClient::new(cluster.workers[0].address.connect(&Security::default()));
    let refusal = worker.prepare(order(&file(data.path(), 0, 2))).await.unwrap_err();
    assert_eq!(refusal.code(), Code::Unauthenticated);

    let error = fail(&mut status(&cluster.coordinator.address, stranger.path()));
    assert!(
        ["feedmill/token", "--token-file", "--no-token"].iter().all(|fix| error.contains(fix)),
        "{error}"
    );
    assert!(!error.contains(&token()));
    assert!(!stranger.path().join(".config").exists(), "a client writes nothing");
    let mut command = at_home(worker_command(&cluster.coordinator.address), stranger.path());
    let joining = Server::start(&mut command, data.path());
    until("the worker is refused", async || joining.log().contains("needs a token")).await;
    assert_eq!(cluster.coordinator.workers().await.len(), 1);
}

#[tokio::test]
async fn a_client_and_a_worker_that_start_before_the_coordinator_find_the_token() {
    let (data, home) = (dataset(2), tempfile::tempdir().unwrap());
    // It keeps the port from other tests, and refuses calls.
    let port = TcpSocket::new_v4().unwrap();
    port.set_reuseaddr(true).and_then(|()| port.bind(([127, 0, 0, 1], 0).into())).unwrap();
    let address = port.local_addr().unwrap().to_string();

    let mut client = at_home(feedmill(), home.path());
    client.args(["run", "examples/imagenet-val.json", "--timeout=60", "--coordinator", &address]);
    let client = client.arg("--data").arg(data.path()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
    let _worker = Server::start(&mut at_home(worker_command(&address), home.path()), data.path());
    let mut coordinator = at_home(coordinator_command(&address, home.path()), home.path());
    let _coordinator = Server::start(&mut coordinator, data.path());
    let output = client.unwrap().wait_with_output().unwrap();
    assert!(stdout(&output).starts_with("2 samples"), "{}", stderr(&output));
    assert_eq!(fs::metadata(home.path().join(TOKEN_FILE)).unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
fn the_flag_opens_a_server_and_certificates_stand_in_for_the_token() {
    let (home, certificates) = (tempfile::tempdir().unwrap(), Certificates::new("127.0.0.1"));
    let open = Server::start(coordinator_at_home(home.path()).arg("--no-token"), home.path());
    succeed(&mut status(&open.address, home.path()));
    let both = fail(coordinator_at_home(home.path()).arg("--no-token").env("FEEDMILL_TOKEN", token()));
    assert!(both.contains("leave one of them out"), "{both}");

    let mut command = coordinator_at_home(home.path());
    command.envs(certificates.for_server()).arg("--tls-client-ca").arg(&certificates.authority);
    let mutual = Server::start(&mut command, home.path());
    succeed(status(&mutual.address, home.path()).envs(certificates.for_server()));
    fail(status(&mutual.address, home.path()).arg("--tls-ca").arg(&certificates.authority));
    assert!(!home.path().join(TOKEN_FILE).exists());

    // Neither of these says who may call.
    let mut command = coordinator_at_home(home.path());
    let server = Server::start(command.envs(certificates.for_server()).arg("--trusted-network"), home.path());
    succeed(status(&server.address, home.path()).envs(certificates.for_server()));
    let error = fail(status(&server.address, &home.path().join("other")).envs(certificates.for_server()));
    assert!(error.contains("needs a token"), "{error}");
}

#[test]
fn a_server_that_cannot_keep_its_token_private_does_not_start() {
    let home = tempfile::tempdir().unwrap();
    let (path, not_a_folder) = (home.path().join(TOKEN_FILE), home.path().join("file"));
    fs::write(&not_a_folder, "").unwrap();
    for no_home in [&not_a_folder, Path::new("relative")] {
        let error = fail(coordinator_at_home(home.path()).env("HOME", no_home));
        assert!(error.contains("XDG_CONFIG_HOME") && error.contains("--token-file"), "{error}");
    }
    drop(Server::start(&mut coordinator_at_home(home.path()), home.path()));
    fs::set_permissions(&path, Permissions::from_mode(0o644)).unwrap();
    assert!(fail(&mut coordinator_at_home(home.path())).contains("token is open to other users; remove it"));
    if is_root() {
        fs::set_permissions(&path, Permissions::from_mode(0o600)).unwrap();
        chown(&path, Some(ANOTHER_USER), None).unwrap();
        assert!(fail(&mut coordinator_at_home(home.path())).contains("token belongs to another user"));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_token_is_not_sent_to_a_port_of_another_user() {
    if !is_root() {
        return;
    }
    let own = format!("Bearer {}", token());
    for (user, expected) in [(0, Some(own)), (ANOTHER_USER, None)] {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        fchown(&listener, Some(user), None).unwrap();
        let (port, seen) = (listener.local_addr().unwrap().port(), Arc::new(Mutex::new(Vec::new())));
        let calls = seen.clone();
        let record = move |request: Request<()>| {
            let header = request.metadata().get("authorization");
            calls.lock().push(header.map(|header| header.to_str().unwrap().to_owned()));
            Err::<Request<()>, _>(Status::unimplemented("it only listens"))
        };
        let mut server = tonic::transport::Server::builder().layer(InterceptorLayer::new(record));
        let routes = server.add_service(tonic_health::server::health_reporter().1);
        tokio::spawn(routes.serve_with_incoming(TcpIncoming::from(listener)));
        fail(feedmill().args(["status", "--coordinator", &format!("127.0.0.1:{port}")]));
        assert_eq!(*seen.lock(), [expected]);
    }
}

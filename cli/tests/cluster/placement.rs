//! Workers say what they can run, and get nothing else.

use std::time::Duration;

use feedmill_client::{Images, Loader, Options, Transformer};
use feedmill_pipeline::abilities;
use feedmill_proto::v1::{Heartbeat, ListWorkersRequest};
use tokio_stream::StreamExt;

use crate::support::*;

#[tokio::test(flavor = "multi_thread")]
async fn clients_say_which_operator_the_only_worker_lacks_and_go_on_when_an_able_one_joins() {
    let data = dataset(4);
    let mut cluster = Cluster::start(data.path(), 0).await;
    let mut coordinator = cluster.coordinator.address.coordinator(&security());

    let mut older = abilities();
    older.operators.retain(|operator| operator != "flip");
    let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = port.local_addr().unwrap().to_string();
    let heartbeat = Heartbeat { address, healthy: true, abilities: Some(older), ..Heartbeat::default() };
    let heartbeats = tokio_stream::iter(std::iter::repeat(heartbeat)).throttle(Duration::from_millis(200));
    let mut registration = coordinator.register(heartbeats).await.unwrap().into_inner();
    registration.message().await.unwrap();

    let job = job(data.path(), 4);
    let (told, mut waits) = tokio::sync::mpsc::unbounded_channel();
    let options = |client: usize| {
        let told = told.clone();
        let on_wait = move |wait: &feedmill_client::Wait, _| drop(told.send((client, wait.to_string())));
        Options { on_wait: Some(std::sync::Arc::new(on_wait)), ..cluster.options() }
    };
    let transformer = Transformer::new(job.pipeline.as_ref().unwrap(), None, options(0)).unwrap();
    let mut loader = Loader::open(job, options(1)).await.unwrap();
    let images = Images { files: vec![noise(0, 20, 20).into()], ..Images::default() };
    let clients = tokio::spawn(async move { tokio::join!(transformer.transform(images), loader.next()) });

    let mut know = [false; 2];
    while know != [true; 2] {
        let (client, wait) = tokio::time::timeout(PATIENCE, waits.recv()).await.unwrap().unwrap();
        know[client] |= wait.contains("lacks the operator flip");
    }
    cluster.workers.push(Server::worker(&cluster.coordinator.address, data.path()));
    let (sent, loaded) = clients.await.unwrap();
    assert_eq!((sent.unwrap().rows(), loaded.unwrap().unwrap().rows()), (1, 4));

    let workers = coordinator.list_workers(ListWorkersRequest {}).await.unwrap().into_inner().workers;
    assert!(workers.into_iter().any(|worker| worker.heartbeat.unwrap().abilities == Some(abilities())));
    port.set_nonblocking(true).unwrap();
    assert!(port.accept().is_err(), "a client called the worker that lacks the operator");
}

//! A worker passes the known-answer test before it takes work.

use std::{fs, process::Stdio};

use feedmill_proto::v1::worker_client::WorkerClient;

use crate::{access::order, support::*};

#[tokio::test]
async fn a_worker_whose_device_fails_the_test_never_joins_and_an_embedded_one_gives_no_batch() {
    let (data, faults) = (dataset(1), tempfile::tempdir().unwrap());
    let cluster = Cluster::start(data.path(), 0).await;
    let mut embedded = feedmill();
    embedded.args(["run", "examples/imagenet-val.json", "--data"]).arg(data.path());
    for mut command in [worker_command(&cluster.coordinator.address), embedded] {
        fs::write(faults.path().join("lose"), "").unwrap();
        command.env("FEEDMILL_TEST_FAULTS", faults.path()).env("FEEDMILL_DATA_ROOT", data.path());
        let mut process = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        until("it ends or joins", async || {
            process.try_wait().unwrap().is_some() || !cluster.coordinator.workers().await.is_empty()
        })
        .await;
        let output = process.kill().and_then(|()| process.wait_with_output()).unwrap();
        assert_eq!((output.status.code(), &*stdout(&output)), (Some(1), ""));
        assert!(stderr(&output).contains("fails the known-answer test"), "{}", stderr(&output));
    }
    assert!(!cluster.coordinator.log().contains("a worker joined"));
}

#[tokio::test]
async fn a_device_that_replaces_a_lost_one_is_tested_before_any_order() {
    let data = dataset(1);
    let cluster = Cluster::start(data.path(), 1).await;
    let worker = &cluster.workers[0];
    worker.lose_device();
    let mut client = WorkerClient::new(worker.address.connect(&security()));
    let answer =
        async { client.prepare(order(&file(data.path(), 0, 1))).await?.into_inner().message().await };
    answer.await.unwrap_err();
    until("it has a new device", async || worker.log().contains("the device is open again")).await;
    // The count starts anew with each device.
    assert!(worker.metric("feedmill_worker_submissions_total") > 0.0);
}

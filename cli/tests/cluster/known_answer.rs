//! A worker passes the known-answer test before it takes work.

use std::{fs, process::Stdio};

use crate::support::*;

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

//! Whatever the cluster looks like and whatever dies, a client sees what an undisturbed run gives.

use std::{fs, time::Duration};

use feedmill_client::{Awaited, Error, Loader, Options};
use rustix::process::Signal;
use tonic::Code;

use crate::support::*;

const SAMPLES: u64 = 120;

/// Freezes all workers, reads on until the loader waits for one of them, and lets the others go on.
/// Returns that one, which has work in flight.
async fn freeze_a_busy_worker(cluster: &Cluster, loader: &mut Loader, seen: &mut Vec<Seen>) -> usize {
    cluster.workers.iter().for_each(|worker| worker.signal(Signal::STOP));
    let awaited = loop {
        match (tokio::time::timeout(Duration::from_millis(300), loader.next()).await, loader.waiting_for().on)
        {
            (Ok(batch), _) => seen.extend(rows(&batch.unwrap().unwrap())),
            (Err(_), Awaited::Worker(address)) => break address,
            (Err(_), _) => {}
        }
    };
    let busy = cluster.workers.iter().position(|worker| worker.address.to_string() == *awaited).unwrap();
    let others = cluster.workers.iter().enumerate().filter(|&(index, _)| index != busy);
    others.for_each(|(_, worker)| worker.signal(Signal::CONT));
    busy
}

#[tokio::test]
async fn training_samples_are_the_same_for_any_batch_size_and_number_of_workers() {
    let data = dataset(24);
    let job = |batch_size| job_of_side(data.path(), batch_size, 224);
    let mut cluster = Cluster::start(data.path(), 1).await;
    let expected = rest_of_epoch(&mut cluster.open(job(8)).await).await;
    let mut ids: Vec<_> = expected.iter().map(|row| row.id).collect();
    assert!(!ids.is_sorted());
    ids.sort();
    assert_eq!(ids, Vec::from_iter(0..24));

    assert_eq!(rest_of_epoch(&mut cluster.open(job(256)).await).await, expected);
    cluster.grow_to(3).await;
    for batch_size in [1, 5] {
        assert_eq!(rest_of_epoch(&mut cluster.open(job(batch_size)).await).await, expected);
    }
}

#[tokio::test]
async fn an_epoch_is_the_same_when_a_worker_is_killed_or_frozen_with_work_in_flight() {
    let data = dataset(SAMPLES);
    let mut cluster = Cluster::start(data.path(), 1).await;
    let expected = rest_of_epoch(&mut cluster.open(job(data.path(), 16)).await).await;
    cluster.grow_to(3).await;

    for kill in [true, false] {
        let mut loader = cluster.open(job(data.path(), 4)).await;
        let mut seen = next_rows(&mut loader).await;
        let busy = freeze_a_busy_worker(&cluster, &mut loader, &mut seen).await;
        if kill {
            cluster.workers.remove(busy).kill();
        }
        seen.extend(rest_of_epoch(&mut loader).await);
        assert_eq!(seen, expected, "killed: {kill}");
    }
}

#[tokio::test]
async fn a_job_outlives_its_coordinator_unless_the_dataset_has_changed_and_its_manifest_is_lost() {
    let data = dataset(SAMPLES);
    // On an address of its own, no other test can take the port during a restart.
    let mut cluster = Cluster::start_at("127.0.0.2:0", data.path(), 1).await;
    let expected = rest_of_epoch(&mut cluster.open(job(data.path(), 16)).await).await;

    let mut loader = cluster.open(job(data.path(), 4)).await;
    let mut seen = next_rows(&mut loader).await;
    freeze_a_busy_worker(&cluster, &mut loader, &mut seen).await;
    cluster.restart_coordinator();
    cluster.workers[0].signal(Signal::CONT);
    seen.extend(rest_of_epoch(&mut loader).await);
    assert_eq!(seen, expected);

    fs::copy(file(data.path(), 0, SAMPLES), data.path().join("class_0/new.jpg")).unwrap();
    cluster.restart_coordinator();
    assert_eq!(rest_of_epoch(&mut loader).await.len() as u64, SAMPLES);
    fs::remove_dir_all(cluster.state.path().join("feedmill")).unwrap();
    cluster.restart_coordinator();
    let error = loop {
        match loader.next().await {
            Ok(batch) => assert!(batch.is_some(), "a whole epoch came from another listing"),
            Err(error) => break error,
        }
    };
    assert!(matches!(error, Error::Refused { code: Code::FailedPrecondition, .. }), "{error}");
}

#[tokio::test]
async fn a_client_without_workers_says_so_and_goes_on_when_one_starts() {
    let data = dataset(6);
    let mut cluster = Cluster::start(data.path(), 0).await;
    let options = Options { timeout: Duration::from_secs(3), ..cluster.options() };
    let mut impatient = Loader::open(job(data.path(), 4), options).await.unwrap();
    let mut patient = cluster.open(job(data.path(), 4)).await;
    let error = impatient.next().await.unwrap_err();
    assert!(
        matches!(error, Error::TimedOut { .. }) && error.to_string().contains("none is registered"),
        "{error}"
    );

    cluster.grow_to(1).await;
    assert_eq!(rest_of_epoch(&mut patient).await.len(), 6);
}

#[tokio::test]
async fn a_client_without_a_coordinator_names_the_address_and_the_cause() {
    let data = dataset(3);
    let mut cluster = Cluster::start_at("127.0.0.3:0", data.path(), 0).await;
    cluster.coordinator.kill();
    let options = Options { timeout: Duration::from_secs(1), ..cluster.options() };
    let error = Loader::open(job(data.path(), 4), options).await.err().unwrap().to_string();
    assert!(error.contains(&cluster.coordinator.address.to_string()) && error.contains("refused"), "{error}");
}

//! No job, and no unfit worker, stops another job. `bench/neighbours.py` measures what they cost it.

use std::{path::Path, time::Duration};

use feedmill_client::{Error, Images, Job, Loader, Options, Position, Transformer};
use serde_json::json;
use tonic::Code;

use crate::support::*;

const SIDE: u32 = 512;
/// Room for two batches of that size, and not for three.
const SMALL_MEMORY: &str = "--output-memory=7MiB";
const TWO_BATCHES: f64 = (2 * 4 * 3 * SIDE * SIDE) as f64;
const OUTPUT_MEMORY: &str = r#"feedmill_worker_memory_bytes{pool="output"}"#;

async fn cluster_with_small_memory(roots: &Path) -> Cluster {
    let mut cluster = Cluster::start(roots, 0).await;
    cluster
        .workers
        .push(Server::start(worker_command(&cluster.coordinator.address).arg(SMALL_MEMORY), roots));
    cluster.coordinator.wait_for_workers(1).await;
    cluster
}

/// It gives up before a store or a silent client would be given up on.
async fn impatient_epoch(cluster: &Cluster, data: &Path) -> Vec<Seen> {
    let options = Options { timeout: Duration::from_secs(18), end_epoch: Some(1), ..cluster.options() };
    rest_of_epoch(&mut Loader::open(job_of_side(data, 4, SIDE), options).await.unwrap()).await
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_job_whose_store_stalls_gives_memory_back_to_a_job_on_disk() {
    let (data, store) = (dataset(16), StalledStore::start().await);
    let cluster = cluster_with_small_memory(&store.roots_with(data.path())).await;
    let alone = impatient_epoch(&cluster, data.path()).await;
    let mut stalled = Neighbour::start(&cluster.coordinator.address, &store.manifest, &[resize(SIDE)], 2);
    until("it holds all memory", async || cluster.workers[0].metric(OUTPUT_MEMORY) >= TWO_BATCHES).await;
    assert_eq!(impatient_epoch(&cluster, data.path()).await, alone);

    let prepared = cluster.workers[0].metric(ENGINE_SAMPLES);
    store.web.inject([]);
    until("it goes on too", async || cluster.workers[0].metric(ENGINE_SAMPLES) > prepared).await;
    assert!(stalled.is_running());
}

#[tokio::test]
async fn a_client_that_is_stopped_gives_memory_back_to_a_job_that_runs() {
    let data = dataset(16);
    let cluster = cluster_with_small_memory(data.path()).await;
    let (alone, worker) = (impatient_epoch(&cluster, data.path()).await, &cluster.workers[0]);
    worker.hang();
    let stopped = Neighbour::start(&cluster.coordinator.address, data.path(), &[resize(SIDE)], 2);
    until("it has asked for more than sockets hold", async || {
        worker.metric("feedmill_worker_held_samples") > 800.0
    })
    .await;
    stopped.stop();
    worker.release();
    let mut prepared = 0.0;
    until("its answers are stuck", async || {
        tokio::time::sleep(Duration::from_millis(500)).await;
        std::mem::replace(&mut prepared, worker.metric(ENGINE_SAMPLES)) == prepared && prepared > 16.0
    })
    .await;
    assert_eq!(impatient_epoch(&cluster, data.path()).await, alone);
}

#[tokio::test]
async fn a_job_avoids_workers_that_cannot_serve_it_and_fails_only_if_none_can() {
    let (data, elsewhere) = (dataset(SAMPLES), tempfile::tempdir().unwrap());
    let mut cluster = Cluster::start(data.path(), 0).await;
    let worker = || worker_command(&cluster.coordinator.address);
    let unfit = [
        Server::start(&mut worker(), elsewhere.path()),
        Server::start(worker().arg("--output-memory=1KiB"), data.path()),
    ];
    cluster.coordinator.wait_for_workers(2).await;
    let error = cluster.open(job(data.path(), 4)).await.next().await.unwrap_err();
    assert!(
        matches!(error, Error::Worker { code: Code::PermissionDenied | Code::InvalidArgument, .. }),
        "{error}"
    );

    cluster.workers.extend(unfit);
    cluster.grow_to(3).await;
    assert!(Run::start(data.path(), cluster.options()).await.finish().await.retries > 0);
    assert!(cluster.coordinator.log().contains("outside the data roots"));

    let pipeline = job(data.path(), 4).pipeline.unwrap();
    let transformer = Transformer::new(&pipeline, None, cluster.options()).unwrap();
    let images = Images { files: vec![noise(0, 20, 20).into(); 4], ..Images::default() };
    // Calls at the same time go to different workers.
    let calls = (0..6).map(|_| transformer.transform(images.clone()));
    assert_eq!(futures::future::try_join_all(calls).await.unwrap().len(), 6);
}

#[tokio::test]
async fn a_lone_job_that_is_opened_anew_for_each_epoch_uses_no_batch_cache() {
    let data = dataset(16);
    let (cluster, job) = (Cluster::start(data.path(), 1).await, job(data.path(), 4));
    let mut loader =
        Loader::open(job.clone(), Options { end_epoch: Some(0), ..cluster.options() }).await.unwrap();
    for epoch in 0..8 {
        loader.change(Job::clone(&job), Position { epoch, offset: 0 }, Some(epoch + 1)).await.unwrap();
        assert_eq!(rest_of_epoch(&mut loader).await.len(), 16);
    }
    assert_eq!(cluster.workers[0].metric(r#"feedmill_worker_memory_bytes{pool="batch_cache"}"#), 0.0);
}

#[tokio::test]
async fn the_job_whose_code_hangs_a_device_fails_and_is_not_tried_again_while_others_go_on() {
    let data = dataset(SAMPLES);
    let cluster = Cluster::start(data.path(), 1).await;
    let worker = &cluster.workers[0];
    let pipeline = pipeline_of(&[resize(8), long_code(8)]);
    let hanging =
        Job { pipeline: Some(feedmill_pipeline::parse(pipeline.as_bytes()).unwrap()), ..job(data.path(), 4) };
    worker.hang();
    let mut culprit = cluster.open(hanging.clone()).await;
    until("the device hangs", async || worker.is_hanging()).await;
    let bystander = Run::open(job(data.path(), 4), cluster.options()).await;
    // As a GPU's driver ends a kernel that takes too long.
    tokio::time::sleep(Duration::from_millis(1200)).await;
    worker.lose_device();
    worker.release();

    let is_blamed = |error| matches!(error, Error::Worker { code: Code::InvalidArgument, message, .. } if message.contains("has hung"));
    assert!(is_blamed(culprit.next().await.unwrap_err()));
    bystander.finish().await;
    assert!(is_blamed(cluster.open(hanging).await.next().await.unwrap_err()));
    assert_eq!(worker.metric("feedmill_worker_device_losses_total"), 1.0);
}

#[tokio::test]
async fn a_job_whose_batches_take_hours_gives_memory_and_the_engine_to_a_quick_one() {
    let data = dataset(16);
    let cluster = cluster_with_small_memory(data.path()).await;
    let alone = impatient_epoch(&cluster, data.path()).await;
    let steps = [resize(16384), json!({"op": "median", "window": 15}), resize(SIDE)];
    let mut slow = Neighbour::start(&cluster.coordinator.address, data.path(), &steps, 1);
    until("it holds all memory", async || cluster.workers[0].metric(OUTPUT_MEMORY) >= TWO_BATCHES).await;
    assert_eq!(impatient_epoch(&cluster, data.path()).await, alone);
    assert!(slow.is_running());
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "takes minutes"]
async fn neighbours_that_come_again_and_again_fill_the_pools_and_leave_nothing_more() {
    const ROUNDS: usize = 16;
    let (data, store) = (dataset(SAMPLES), StalledStore::start().await);
    let cluster = Cluster::start(&store.roots_with(data.path()), 1).await;
    let (worker, mut megabytes) = (&cluster.workers[0], Vec::new());
    for _ in 0..ROUNDS {
        for nuisance in Nuisance::ALL {
            let bystander = async {
                tokio::time::sleep(Duration::from_secs(1)).await;
                Run::start(data.path(), cluster.options()).await.finish().await
            };
            tokio::join!(
                nuisance.visit(&cluster.coordinator.address, &store, Duration::from_secs(2)),
                bystander
            );
        }
        until("it holds nothing", async || worker.metric(OUTPUT_MEMORY) == 0.0).await;
        megabytes.push(worker.resident_bytes() / 1e6);
    }
    println!("megabytes of the worker after each round: {megabytes:.0?}");
    let [_, _, third, last] =
        [0, 1, 2, 3].map(|quarter| megabytes[quarter * ROUNDS / 4..][..ROUNDS / 4].iter().sum::<f64>());
    assert!(last < 1.1 * third && worker.peak_bytes() < WORKER_BYTES);
}

//! Whatever happens to workers, a client sees what an undisturbed run gives.

use std::time::{Duration, Instant};

use feedmill_client::{Awaited, Error, Loader, Options, Position};
use rustix::process::Signal;

use crate::support::*;

const DEVICE_LOSSES: &str = "feedmill_worker_device_losses_total";
const LATE: &str = r#"feedmill_retries_total{cause="late"}"#;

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
async fn the_earliest_batch_is_redone_when_its_worker_is_killed_and_later_ones_fill_the_buffer() {
    let data = dataset(SAMPLES);
    let mut cluster = Cluster::start(data.path(), 2).await;
    let mut run = Run::start(data.path(), cluster.options()).await;
    let busy = run.hang_busy(&cluster.workers).await;
    let mut busy = cluster.workers.remove(busy);
    let other = cluster.workers[0].address.to_string();
    until("the other worker has delivered all that the credit allows", async || {
        let mut workers = cluster.coordinator.workers().await.into_iter();
        workers.any(|worker| worker.assigned_samples == 0 && worker.heartbeat.unwrap().address == other)
    })
    .await;
    busy.kill();
    run.finish().await;
}

#[tokio::test]
async fn a_frozen_worker_is_replaced_and_serves_again_when_it_wakes() {
    let data = dataset(SAMPLES);
    let mut cluster = Cluster::start(data.path(), 2).await;
    let mut run = Run::start(data.path(), cluster.options()).await;
    let busy = run.hang_busy(&cluster.workers).await;
    let busy = cluster.workers.remove(busy);
    busy.signal(Signal::STOP);
    cluster.coordinator.wait_for_workers(1).await;
    run.take(6).await;

    busy.release();
    busy.signal(Signal::CONT);
    cluster.coordinator.wait_for_workers(2).await;
    cluster.workers.clear();
    run.finish().await;
}

#[tokio::test]
async fn a_job_ends_when_the_worker_with_its_last_batch_is_killed_or_frozen() {
    let data = dataset(SAMPLES);
    let mut cluster = Cluster::start(data.path(), 3).await;
    for signal in [Signal::KILL, Signal::STOP] {
        cluster.workers.iter().for_each(Server::hang);
        let start = Position { epoch: 0, offset: SAMPLES - 4 };
        let options = Options { start, end_epoch: Some(1), ..cluster.options() };
        let mut loader = Loader::open(job(data.path(), 4), options).await.unwrap();
        until("a worker has the batch", async || cluster.workers.iter().any(Server::is_hanging)).await;
        let busy = cluster.workers.remove(cluster.workers.iter().position(Server::is_hanging).unwrap());
        cluster.workers.iter().for_each(Server::release);
        busy.signal(signal);
        assert_eq!(rest_of_epoch(&mut loader).await, undisturbed().await[start.offset as usize..]);
        assert!(loader.is_finished());
    }
}

#[tokio::test]
async fn another_worker_gets_the_batches_of_one_whose_gpu_hangs_while_its_heartbeats_go_on() {
    let data = dataset(SAMPLES);
    let cluster = Cluster::start(data.path(), 2).await;
    // A batch that compiles the kernels would lengthen the job's deadline.
    Run::start(data.path(), cluster.options()).await.finish().await;
    let mut run = Run::start(data.path(), cluster.options()).await;
    let busy = run.hang_busy(&cluster.workers).await;
    run.finish().await;
    assert!(cluster.workers[busy].is_hanging() && cluster.coordinator.metric(LATE) > 0.0);
}

#[tokio::test]
#[ignore = "waits a minute for the device's deadline"]
async fn the_only_worker_replaces_a_device_that_hangs() {
    let data = dataset(SAMPLES);
    let cluster = Cluster::start(data.path(), 1).await;
    let mut run = Run::start(data.path(), Options { timeout: 2 * PATIENCE, ..cluster.options() }).await;
    run.hang_busy(&cluster.workers).await;
    run.finish().await;
    assert!(cluster.workers[0].is_hanging());
    assert_eq!(cluster.workers[0].metric(DEVICE_LOSSES), 1.0);
}

#[tokio::test]
async fn a_device_that_is_lost_mid_batch_delivers_nothing_wrong_and_is_replaced() {
    let data = dataset(SAMPLES);
    let cluster = Cluster::start(data.path(), 1).await;
    let run = Run::start(data.path(), cluster.options()).await;
    cluster.workers[0].lose_device();
    assert!(run.finish().await.retries > 0);
    assert_eq!(cluster.workers[0].metric(DEVICE_LOSSES), 1.0);
}

#[tokio::test]
async fn a_client_that_loses_all_workers_says_so_and_goes_on_when_one_starts() {
    let data = dataset(SAMPLES);
    let mut cluster = Cluster::start(data.path(), 2).await;
    let mut run = Run::start(data.path(), cluster.options()).await;
    run.hang_busy(&cluster.workers).await;
    cluster.workers.clear();
    let words = run.read_until(|awaited, _| *awaited == Awaited::AnyWorker { registered: 0 }).await;
    assert!(words.contains("none is registered"), "{words}");

    let options = Options { timeout: Duration::from_secs(3), ..cluster.options() };
    let error = Loader::open(job(data.path(), 4), options).await.unwrap().next().await.unwrap_err();
    assert!(matches!(error, Error::TimedOut { .. }) && error.to_string().contains("left because"), "{error}");
    cluster.grow_to(1).await;
    run.finish().await;
}

#[tokio::test]
async fn workers_that_are_replaced_one_by_one_finish_what_they_hold() {
    let data = dataset(SAMPLES);
    let mut cluster = Cluster::start(data.path(), 1).await;
    let mut run = Run::start(data.path(), cluster.options()).await;
    for _ in 0..2 {
        run.hang_busy(&cluster.workers).await;
        let mut old = cluster.workers.remove(0);
        old.signal(Signal::TERM);
        cluster.coordinator.wait_for_workers(0).await;
        assert!(old.page("/ready").contains("it is draining"));
        old.release();
        run.take(1).await;
        cluster.grow_to(1).await;
        run.take(1).await;
        assert!(old.exit().await.success());
    }
    run.finish().await;
}

#[tokio::test]
async fn a_sample_that_crashes_workers_is_named_after_two_deaths_and_the_next_job_is_served() {
    let data = dataset(SAMPLES);
    let mut cluster = Cluster::start(data.path(), 3).await;
    let culprit = file(data.path(), undisturbed().await[41].id, SAMPLES);
    cluster.workers.iter().for_each(|worker| worker.crash_on(&culprit));
    let mut run = Run::start(data.path(), cluster.options()).await;
    run.take(9).await;
    let error = run.loader.next().await.unwrap_err().to_string();
    assert!(error.contains(&format!("{} crashes", culprit.display())), "{error}");

    cluster.workers.retain_mut(Server::is_running);
    assert_eq!(cluster.workers.len(), 1);
    cluster.workers[0].crash_on(data.path());
    Run::start(data.path(), cluster.options()).await.finish().await;
}

#[tokio::test]
async fn a_hundred_batches_that_the_trainer_keeps_are_never_overwritten() {
    let data = dataset(SAMPLES);
    let cluster = Cluster::start(data.path(), 1).await;
    let mut options = cluster.options();
    options.prefetch.samples = 8;
    let (mut loader, mut kept) = (Loader::open(job(data.path(), 1), options).await.unwrap(), Vec::new());
    for _ in 0..100 {
        kept.push(loader.next().await.unwrap().unwrap());
    }
    rest_of_epoch(&mut loader).await;
    assert_eq!(Vec::from_iter(kept.iter().flat_map(rows)), undisturbed().await[..100]);
}

#[tokio::test]
#[ignore = "measures rates"]
async fn with_a_worker_twenty_times_slower_the_rate_is_near_the_sum() {
    let data = dataset(SAMPLES);
    // One order at a time, so that the delay alone sets a worker's rate.
    let mut cluster = Cluster::start(data.path(), 0).await;
    let start = |milliseconds| {
        let mut command = worker_command(&cluster.coordinator.address);
        let worker = Server::start(command.arg("--output-memory=1KiB"), data.path());
        worker.delay(milliseconds);
        worker
    };
    let mut options = cluster.options();
    options.prefetch.samples = 64;
    let mut loader = Loader::open(job(data.path(), 1), options).await.unwrap();
    let mut rate = async || {
        let mut count = async |seconds| {
            let (started, before) = (Instant::now(), loader.stats().samples);
            while started.elapsed() < Duration::from_secs(seconds) {
                loader.next().await.unwrap();
            }
            (loader.stats().samples - before) as f64 / started.elapsed().as_secs_f64()
        };
        count(10).await;
        count(20).await
    };
    cluster.workers = vec![start(100)];
    let one = rate().await;
    cluster.workers.extend([start(100), start(2000)]);
    let (all, sum) = (rate().await, one * 2.05);
    println!("{all:.1} samples/s, where the capacities add up to {sum:.1}");
    assert!(all > 0.85 * sum && cluster.workers[2].metric(ENGINE_SAMPLES) > 0.0);
}

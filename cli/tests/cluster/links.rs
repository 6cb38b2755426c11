//! A link that drops all packets leaves another route, or words that name it.

use std::time::Duration;

use feedmill_client::{Awaited, Error, Loader, Options};

use crate::{replicas::Replicas, support::*};

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_client_that_is_cut_off_from_a_worker_uses_another_or_names_it() {
    let data = dataset(SAMPLES);
    let mut cluster = Cluster::start(data.path(), 0).await;
    let links = [Link::new().await, Link::new().await];
    let addresses = links.each_ref().map(|link| link.address.to_string());
    for (link, address) in links.iter().zip(&addresses) {
        let mut command = worker_command(&cluster.coordinator.address);
        cluster.workers.push(Server::start(command.args(["--advertise", address]), data.path()));
        link.add(&cluster.workers.last().unwrap().address);
    }
    cluster.coordinator.wait_for_workers(2).await;
    Run::start(data.path(), cluster.options()).await.finish().await;

    let mut run = Run::start(data.path(), cluster.options()).await;
    let busy = run.hang_busy_at(&cluster.workers, &addresses).await;
    links[busy].cut();
    cluster.workers[busy].release();
    run.finish().await;

    cluster.workers.remove(1 - busy);
    cluster.coordinator.wait_for_workers(1).await;
    let options = Options { timeout: Duration::from_secs(3), ..cluster.options() };
    let error = Loader::open(job(data.path(), 4), options).await.unwrap().next().await.unwrap_err();
    let names_it = error.to_string().contains(&format!("from worker {}", addresses[busy]));
    assert!(matches!(error, Error::TimedOut { .. }) && names_it, "{error}");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_worker_that_is_cut_off_from_the_coordinator_is_named_and_comes_back() {
    let data = dataset(SAMPLES);
    let cluster = Cluster::start(data.path(), 0).await;
    let link = Link::to(&cluster.coordinator.address).await;
    let workers = [Server::worker(&link.address.into(), data.path())];
    let mut run = Run::start(data.path(), cluster.options()).await;
    run.hang_busy(&workers).await;
    link.cut();
    cluster.coordinator.wait_for_workers(0).await;
    workers[0].release();
    let words = run.read_until(|awaited, _| matches!(awaited, Awaited::AnyWorker { .. })).await;
    let cause =
        format!("{} left because its heartbeats stopped reaching the coordinator", workers[0].address);
    assert!(words.contains(&cause), "{words}");
    link.mend();
    run.finish().await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_coordinator_that_is_cut_off_from_redis_keeps_its_workers_or_names_it_and_is_left() {
    let (data, redis) = (dataset(SAMPLES), Redis::start().await);
    let replicas = Replicas::start(&redis, data.path()).await;
    let second = &replicas.coordinators[1].address;
    let mut run = Run::start(data.path(), options(second)).await;
    run.hang_busy(&replicas.workers).await;
    redis.link.cut();
    replicas.wait_for_store(false).await;
    replicas.workers[0].release();
    run.finish().await;

    let newcomer = redis.coordinator("127.0.0.1:0", data.path());
    let cause = format!("cannot use Redis at {}", redis.link.address);
    let mut stuck = Run::open(job(data.path(), 4), options(&newcomer.address)).await;
    stuck.read_until(|_, words| words.contains(&cause)).await;
    Run::start(data.path(), options(format!("{},{second}", newcomer.address))).await.finish().await;
    redis.link.mend();
    stuck.finish().await;
}

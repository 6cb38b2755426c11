//! Whatever happens to coordinators and Redis, a client sees what an undisturbed run gives.

use std::{fs, path::Path, time::Duration};

use feedmill_client::{Error, Job, Loader, Options};
use tonic::Code;

use crate::support::*;

const STORE_UP: &str = "feedmill_store_up";

/// Two coordinators, and a worker that the second knows only through Redis.
pub struct Replicas {
    pub coordinators: [Server; 2],
    pub workers: [Server; 1],
    _balancer: Link,
}

impl Replicas {
    pub async fn start(redis: &Redis, root: &Path) -> Self {
        let coordinators = [(); 2].map(|()| redis.coordinator(&own_address().to_string(), root));
        let _balancer = Link::new().await;
        coordinators.iter().for_each(|coordinator| _balancer.add(&coordinator.address));
        let workers = [Server::worker(&_balancer.address.into(), root)];
        coordinators[1].wait_for_workers(1).await;
        Self { coordinators, workers, _balancer }
    }

    pub async fn wait_for_store(&self, is_up: bool) {
        let knows = |coordinator: &Server| coordinator.metric(STORE_UP) == f64::from(is_up);
        until("the coordinators know how Redis is", async || self.coordinators.iter().all(knows)).await;
    }
}

#[tokio::test]
async fn a_job_outlives_its_coordinator_unless_the_dataset_has_changed_and_its_manifest_is_lost() {
    let data = dataset(SAMPLES);
    let mut cluster = Cluster::start_at(&own_address().to_string(), data.path(), 1).await;
    let mut loader = cluster.open(job(data.path(), 4)).await;
    let mut run = Run::start(data.path(), cluster.options()).await;
    run.hang_busy(&cluster.workers).await;
    cluster.restart_coordinator();
    cluster.workers[0].release();
    run.finish().await;

    fs::copy(file(data.path(), 0, SAMPLES), data.path().join("class_0/new.jpg")).unwrap();
    cluster.restart_coordinator();
    assert_eq!(rest_of_epoch(&mut loader).await, undisturbed().await);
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
async fn a_client_without_a_coordinator_names_the_address_and_the_cause() {
    let data = dataset(3);
    let mut cluster = Cluster::start_at(&own_address().to_string(), data.path(), 0).await;
    cluster.coordinator.kill();
    let options = Options { timeout: Duration::from_secs(1), ..cluster.options() };
    let error = Loader::open(job(data.path(), 4), options).await.err().unwrap().to_string();
    assert!(error.contains(&cluster.coordinator.address.to_string()) && error.contains("refused"), "{error}");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn clients_and_workers_move_to_the_other_coordinator_when_one_is_killed() {
    let (data, redis) = (dataset(SAMPLES), Redis::start().await);
    let mut replicas = Replicas::start(&redis, data.path()).await;
    let [first, second] = replicas.coordinators.each_ref().map(|coordinator| coordinator.address.clone());
    let mut staying = Run::start(data.path(), options(&second)).await;
    let mut moving = Run::start(data.path(), options(format!("{first},{second}"))).await;
    moving.hang_busy(&replicas.workers).await;
    replicas.coordinators[0].kill();
    replicas.workers[0].release();
    staying.take(1).await;
    moving.finish().await;
    staying.finish().await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn ranks_on_two_coordinators_share_a_listing_and_every_key_has_a_lifetime() {
    let (data, redis) = (dataset(8), Redis::start().await);
    let mut ranks = Vec::new();
    let coordinators = [(); 2].map(|()| redis.coordinator("127.0.0.1:0", data.path()));
    for (rank, coordinator) in (0..).zip(&coordinators) {
        let job = Job { rank, world_size: 3, ..job(data.path(), 1) };
        ranks.push(Loader::open(job, options(&coordinator.address)).await.unwrap());
        fs::write(data.path().join(format!("class_0/new_{rank}.jpg")), "").unwrap();
    }
    assert_eq!(ranks[0].info(), ranks[1].info());

    let keys = || redis.query::<Vec<String>>(&["keys", "*"]).unwrap();
    until("both have reported", async || keys().len() == 4).await;
    assert!(keys().iter().all(|key| redis.query::<i64>(&["pttl", key]).unwrap() > 0));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn jobs_go_on_and_start_while_redis_is_restarted_empty_frozen_or_read_only() {
    let (data, mut redis) = (dataset(SAMPLES), Redis::start().await);
    let mut replicas = Replicas::start(&redis, data.path()).await;
    let options = options(&replicas.coordinators[1].address);
    let mut run = Run::start(data.path(), options.clone()).await;
    run.hang_busy(&replicas.workers).await;
    redis.restart_empty().await;
    replicas.workers[0].release();
    run.finish().await;

    for set_fault in [Redis::set_frozen, Redis::set_read_only] {
        let mut run = Run::start(data.path(), options.clone()).await;
        run.hang_busy(&replicas.workers).await;
        set_fault(&redis, true);
        replicas.wait_for_store(false).await;
        replicas.workers[0].release();
        run.finish().await;
        Run::start(data.path(), options.clone()).await.finish().await;
        assert!(
            replicas.coordinators.iter().all(|coordinator| coordinator.page("/ready").contains("200 OK"))
        );
        set_fault(&redis, false);
        replicas.wait_for_store(true).await;
    }
    for coordinator in &mut replicas.coordinators {
        let log = coordinator.log();
        assert!(coordinator.is_running() && log.contains("Redis is back") && !log.contains(REDIS_PASSWORD));
    }
}

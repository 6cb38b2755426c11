//! Many jobs, greedy jobs, and clients that stop or vanish.

use std::{thread, time::Duration};

use feedmill_client::{Job, Loader, Options};
use feedmill_proto::v1::RelayRequest;
use futures::future::join_all;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tonic::Code;

use crate::support::*;

const HELD: &str = "feedmill_worker_held_samples";
const OUTPUT_MEMORY: &str = r#"feedmill_worker_memory_bytes{pool="output"}"#;
const RANKS: &str = "feedmill_ranks";

fn allow_many_sockets() {
    let most = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most }).unwrap();
}

fn prefetching(samples: usize, mut options: Options) -> Options {
    options.prefetch.samples = samples;
    options
}

#[tokio::test]
async fn a_job_that_asks_for_ten_times_more_gets_an_equal_share() {
    let data = dataset(128);
    let cluster = Cluster::start(data.path(), 1).await;
    cluster.workers[0].delay(10);
    // Enough that the modest job, too, always has orders that wait.
    let modest_samples = 64 * thread::available_parallelism().unwrap().get();
    let open = async |seed, samples| {
        let job = Job { seed: Some(seed), ..job(data.path(), 16) };
        Loader::open(job, prefetching(samples, cluster.options())).await.unwrap()
    };
    let (mut greedy, mut modest) = (open(1, 10 * modest_samples).await, open(2, modest_samples).await);
    let mut ratio_over = async |samples: usize| {
        let mut batches = [0, 0];
        while 16 * (batches[0] + batches[1]) < samples {
            tokio::select! {
                batch = greedy.next() => batches[0] += batch.unwrap().iter().count(),
                batch = modest.next() => batches[1] += batch.unwrap().iter().count(),
            }
        }
        batches[0] as f64 / batches[1] as f64
    };
    // A job's first orders reach the worker in any order, and are yielded only when the earliest is done.
    ratio_over(24 * modest_samples).await;
    let ratio = ratio_over(12 * modest_samples).await;
    assert!((0.5..2.0).contains(&ratio), "{ratio}");
}

#[tokio::test]
async fn ranks_that_connect_at_once_are_served_or_refused_until_there_is_room_and_heartbeats_pass() {
    const WORLD: u32 = 256;
    allow_many_sockets();
    let (data, state) = (dataset(WORLD.into()), tempfile::tempdir().unwrap());
    let mut command = coordinator_command("127.0.0.1:0", state.path());
    let coordinator = Server::start(command.arg("--max-ranks=240"), data.path());
    let worker = Server::worker(&coordinator.address, data.path());
    worker.hang();
    coordinator.wait_for_workers(1).await;
    let options = Options { end_epoch: Some(1), ..options(&coordinator.address) };
    let rank = async |rank| {
        let job = Job { rank, world_size: WORLD, ..job(data.path(), 1) };
        rest_of_epoch(&mut Loader::open(job, options.clone()).await.unwrap()).await
    };
    let release = async {
        until("ranks are refused", async || coordinator.metric("feedmill_refused_ranks_total") > 0.0).await;
        worker.release();
    };
    let (seen, ()) = tokio::join!(join_all((0..WORLD).map(rank)), release);
    let whole = rest_of_epoch(&mut Loader::open(job(data.path(), 32), options).await.unwrap()).await;
    assert_eq!(seen.concat(), whole);
    assert!(!coordinator.log().contains("a worker left"));
}

#[tokio::test]
async fn a_relay_past_the_limit_is_refused() {
    let (data, state) = (dataset(4), tempfile::tempdir().unwrap());
    let mut command = coordinator_command("127.0.0.1:0", state.path());
    let coordinator = Server::start(command.arg("--max-relays=1"), data.path());
    let relay = async || {
        let request = RelayRequest { job: Some(job(data.path(), 4)), ..RelayRequest::default() };
        let mut responses = coordinator.address.coordinator(&security()).relay(request).await?;
        responses.get_mut().message().await.map(|_| responses)
    };
    let first = relay().await.unwrap();
    assert_eq!(relay().await.unwrap_err().code(), Code::ResourceExhausted);
    drop(first);
    until("there is room again", async || relay().await.is_ok()).await;
}

#[tokio::test]
async fn a_client_that_stops_reading_holds_nothing_on_the_worker_and_spares_its_neighbour() {
    let data = dataset(SAMPLES);
    let cluster = Cluster::start(data.path(), 1).await;
    let (worker, paused) = (&cluster.workers[0], Run::start(data.path(), cluster.options()).await);
    until("its prefetch is full", async || paused.loader.stats().ready == 6).await;
    Run::start_job(job(data.path(), 8), cluster.options()).await.finish().await;

    until("the worker is idle", async || worker.metric(HELD) + worker.metric(OUTPUT_MEMORY) == 0.0).await;
    assert_eq!(paused.loader.stats().ready, 6);
    paused.finish().await;
}

#[tokio::test]
async fn four_identical_jobs_share_their_work() {
    let data = dataset(SAMPLES);
    let mut cluster = Cluster::start(data.path(), 0).await;
    let mut runs = join_all((0..4).map(|_| Run::open(job(data.path(), 4), cluster.options()))).await;
    cluster.grow_to(1).await;
    for _ in 0..SAMPLES / 4 {
        join_all(runs.iter_mut().map(|run| run.take(1))).await;
    }
    join_all(runs.into_iter().map(Run::finish)).await;
    let work = cluster.workers[0].metric(ENGINE_SAMPLES) / SAMPLES as f64;
    assert!(work <= 1.3, "{work}");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "waits for pings to time out"]
async fn a_thousand_clients_that_vanish_again_and_again_leave_nothing_behind() {
    allow_many_sockets();
    let data = dataset(SAMPLES);
    let cluster = Cluster::start(data.path(), 0).await;
    let (coordinator, to_worker) = (&cluster.coordinator, Link::new().await);
    let to_coordinator = Link::to(&coordinator.address).await;
    let mut command = worker_command(&coordinator.address);
    let worker = Server::start(command.arg(format!("--advertise={}", to_worker.address)), data.path());
    to_worker.add(&worker.address);

    let mut memory = Vec::new();
    for _ in 0..4 {
        worker.delay(1000);
        let options = Options { connections: 1, ..prefetching(1, options(to_coordinator.address)) };
        let mut clients = Vec::new();
        for seed in 0..1000 {
            let job = Job { seed: Some(1000 + seed), ..job(data.path(), 1) };
            clients.push(Loader::open(job, options.clone()).await.unwrap());
        }
        assert!(coordinator.metric(RANKS) == 1000.0 && worker.metric(HELD) > 0.0);
        worker.delay(0);
        to_coordinator.cut();
        to_worker.cut_open_connections();
        drop(clients);

        Run::start(data.path(), cluster.options()).await.finish().await;
        let left = || coordinator.metric(RANKS) + worker.metric(HELD) + worker.metric(OUTPUT_MEMORY);
        until("the clients are forgotten", async || left() == 0.0).await;
        [&to_coordinator, &to_worker].iter().for_each(|link| link.mend());
        tokio::time::sleep(Duration::from_secs(2)).await;
        memory.push([coordinator, &worker].map(|server| server.resident_bytes() / 1e6));
    }
    println!("megabytes of the coordinator and the worker after each round: {memory:.0?}");
    assert!((0..2).all(|server| memory[3][server] < 1.1 * memory[0][server].max(memory[1][server])));
}

//! Random faults for `FEEDMILL_SOAK_MINUTES`, while two ranks are compared with an undisturbed cluster.

use std::{
    collections::BTreeMap,
    path::Path,
    process,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    time::{Duration, Instant},
};

use feedmill_client::{Job, Loader, Options};
use rustix::process::Signal;
use tokio::time::sleep;

use crate::support::*;

const RANKS: u32 = 2;
/// With it, workers always hold work, and need little of the CPU.
const DELAY_MILLISECONDS: u32 = 250;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fault {
    KillWorker,
    DrainWorker,
    FreezeWorker,
    HangGpu,
    LoseDevice,
    SlowWorker,
    KillCoordinator,
    FreezeCoordinator,
    RestartRedis,
    FreezeRedis,
    ReadOnlyRedis,
    CutRedis,
    CutClientWorker,
    CutWorkerCoordinator,
    AddUnfitWorker,
    Visit(Nuisance),
}
use Fault::*;

#[rustfmt::skip]
const FAULTS: [Fault; 15] = [
    KillWorker, DrainWorker, FreezeWorker, HangGpu, LoseDevice, SlowWorker, KillCoordinator, FreezeCoordinator,
    RestartRedis, FreezeRedis, ReadOnlyRedis, CutRedis, CutClientWorker, CutWorkerCoordinator,
    AddUnfitWorker,
];

struct Worker {
    server: Server,
    from_clients: Link,
    to_coordinators: Link,
}

impl Worker {
    async fn start(coordinators: &[Server], root: &Path) -> Self {
        let (from_clients, to_coordinators) = (Link::new().await, Link::new().await);
        coordinators.iter().rev().for_each(|coordinator| to_coordinators.add(&coordinator.address));
        let mut command = worker_command(to_coordinators.address);
        let server = Server::start(command.arg(format!("--advertise={}", from_clients.address)), root);
        server.delay(DELAY_MILLISECONDS);
        from_clients.add(&server.address);
        Self { server, from_clients, to_coordinators }
    }
}

/// The first coordinator and the first worker are never killed, so that their memory tells something. That worker refuses
/// the neighbours' files, since they fill its pools and each lost device empties them. `neighbours.rs` watches those pools.
struct Fleet<'a> {
    redis: Redis,
    coordinators: [Server; 2],
    workers: Vec<Worker>,
    root: &'a Path,
    store: &'a StalledStore,
    random: blake3::OutputReader,
}

impl Fleet<'_> {
    fn draw(&mut self, below: usize) -> usize {
        let mut bytes = [0; 4];
        self.random.fill(&mut bytes);
        u32::from_le_bytes(bytes) as usize % below
    }

    async fn suffer(&mut self, fault: Fault) {
        let (lasting, mortal) = (Duration::from_millis(1000 + self.draw(7000) as u64), 1 + self.draw(2));
        let (worker, coordinator) = (self.draw(3), self.draw(2));
        let (worker, redis) = (&self.workers[worker], &self.redis);
        let meanwhile = async |set: &dyn Fn(bool)| {
            set(true);
            sleep(lasting).await;
            set(false);
        };
        let freeze = |server: &Server, on| server.signal(if on { Signal::STOP } else { Signal::CONT });
        let cut = |link: &Link, on| if on { link.cut() } else { link.mend() };
        let address = &self.coordinators[coordinator].address;
        match fault {
            KillWorker | DrainWorker => {
                let old = &mut self.workers[mortal].server;
                old.signal(if fault == KillWorker { Signal::KILL } else { Signal::TERM });
                assert_eq!(old.exit().await.success(), fault == DrainWorker);
                self.workers[mortal] = Worker::start(&self.coordinators, self.root).await;
            }
            FreezeWorker => meanwhile(&|on| freeze(&worker.server, on)).await,
            HangGpu => meanwhile(&|on| if on { worker.server.hang() } else { worker.server.release() }).await,
            LoseDevice => worker.server.lose_device(),
            SlowWorker => {
                meanwhile(&|on| worker.server.delay(DELAY_MILLISECONDS * if on { 20 } else { 1 })).await
            }
            KillCoordinator => {
                self.coordinators[1].kill();
                sleep(lasting).await;
                self.coordinators[1] =
                    redis.coordinator(&self.coordinators[1].address.to_string(), self.root);
            }
            FreezeCoordinator => meanwhile(&|on| freeze(&self.coordinators[coordinator], on)).await,
            RestartRedis => self.redis.restart_empty().await,
            FreezeRedis => meanwhile(&|on| redis.set_frozen(on)).await,
            ReadOnlyRedis => meanwhile(&|on| redis.set_read_only(on)).await,
            CutRedis => meanwhile(&|on| cut(&redis.link, on)).await,
            CutClientWorker => meanwhile(&|on| cut(&worker.from_clients, on)).await,
            CutWorkerCoordinator => meanwhile(&|on| cut(&worker.to_coordinators, on)).await,
            AddUnfitWorker => {
                let _unfit = Server::start(worker_command(address).arg("--output-memory=1KiB"), self.root);
                sleep(lasting).await;
            }
            Visit(nuisance) => nuisance.visit(address, self.store, lasting).await,
        }
    }
}

#[derive(Default)]
struct Counts {
    batches: AtomicU64,
    retries: AtomicU64,
    longest_wait_milliseconds: AtomicU64,
}

async fn compare(job: Job, disturbed: Options, calm: Options, counts: &Counts) {
    let mut disturbed = Loader::open(job.clone(), disturbed).await.unwrap();
    let mut calm = Loader::open(job, calm).await.unwrap();
    loop {
        let (asked, retries) = (Instant::now(), disturbed.stats().retries);
        let seen = disturbed.next().await.unwrap().map(|batch| (batch.next, rows(&batch)));
        counts.longest_wait_milliseconds.fetch_max(asked.elapsed().as_millis() as u64, Relaxed);
        assert_eq!(seen, calm.next().await.unwrap().map(|batch| (batch.next, rows(&batch))));
        counts.batches.fetch_add(seen.is_some().into(), Relaxed);
        counts.retries.fetch_add(disturbed.stats().retries - retries, Relaxed);
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "takes minutes"]
async fn random_faults_lose_and_repeat_nothing_and_memory_stays_flat() {
    let setting = |name, default| std::env::var(name).map_or(default, |text| text.parse::<u64>().unwrap());
    let (minutes, seed) = (setting("FEEDMILL_SOAK_MINUTES", 20), setting("FEEDMILL_SOAK_SEED", 0));
    let (data, redis, store) = (dataset(SAMPLES), Redis::start().await, StalledStore::start().await);
    let (root, calm) = (&store.roots_with(data.path()), Cluster::start(data.path(), 1).await);
    let coordinators = [(); 2].map(|()| redis.coordinator(&own_address().to_string(), root));
    let mut workers = Vec::new();
    for root in [data.path(), root, root] {
        workers.push(Worker::start(&coordinators, root).await);
    }
    let addresses = coordinators.each_ref().map(|coordinator| coordinator.address.clone());
    let random = blake3::Hasher::new().update(&seed.to_le_bytes()).finalize_xof();
    let mut fleet = Fleet { redis, coordinators, workers, root, store: &store, random };

    let counts = Counts::default();
    let ranks = futures::future::join_all((0..RANKS).map(|rank| {
        let (first, second) = (&addresses[rank as usize % 2], &addresses[1 - rank as usize % 2]);
        let job = Job { rank, world_size: RANKS, ..job(data.path(), 4) };
        compare(job, options(format!("{first},{second}")), calm.options(), &counts)
    }));
    let (started, mut suffered, mut memory) = (Instant::now(), BTreeMap::<_, u32>::new(), Vec::new());
    let kinds = [&FAULTS[..], &Nuisance::ALL.map(Visit)].concat();
    let faults = async {
        while started.elapsed() < Duration::from_secs(60 * minutes) {
            let before = counts.batches.load(Relaxed);
            until("batches flow", async || counts.batches.load(Relaxed) > before + 30).await;
            let (coordinator, worker) = (&fleet.coordinators[0], &fleet.workers[0].server);
            memory.push([
                coordinator.resident_bytes(),
                worker.resident_bytes(),
                resident_bytes(process::id()),
            ]);
            let fault = kinds[fleet.draw(kinds.len())];
            println!(
                "{:.0?}: {fault:?}, at {:.0?} MB",
                started.elapsed(),
                memory.last().unwrap().map(|bytes| bytes / 1e6)
            );
            fleet.suffer(fault).await;
            assert!(fleet.workers.iter().all(|worker| worker.server.peak_bytes() < WORKER_BYTES));
            *suffered.entry(fault).or_default() += 1;
        }
    };
    tokio::select! {
        _ = ranks => unreachable!("the jobs have no end"),
        () = faults => {}
    }
    let Counts { batches, retries, longest_wait_milliseconds } = counts;
    println!(
        "{batches:?} batches, {retries:?} retries, waits of up to {longest_wait_milliseconds:?} ms, {suffered:?}"
    );
    assert!(retries.into_inner() > 0);

    // The first quarter is the warm-up.
    let quarter = memory.len() / 4;
    let growths = [(0, "coordinator"), (1, "worker"), (2, "client")].map(|(index, name)| {
        let [early, late] = [&memory[quarter..2 * quarter], &memory[3 * quarter..]].map(|readings| {
            readings.iter().map(|bytes| bytes[index]).sum::<f64>() / readings.len() as f64 / 1e6
        });
        println!("{name}: {early:.1} MB in the second quarter, {late:.1} MB in the last");
        late / early
    });
    assert!(growths.iter().all(|&growth| growth < 1.1), "{growths:?}");
}

//! How many batches a second one coordinator assigns to a large simulated cluster.
//!
//! `cargo run --release --package feedmill-coordinator --example scale`
//!
//! The coordinator is a process of its own. Each worker and each rank has its own connection and makes the calls
//! of a real one. Tensors never pass a coordinator, so a rank waits instead of fetching them.

use std::{
    env, fs,
    io::{self, BufRead, BufReader, BufWriter, Write},
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use anyhow::{Context, bail, ensure};
use clap::Parser;
use feedmill_client::{Address, Dataset, Job, Security};
use feedmill_coordinator::{Config, DEFAULT_MAX_RANKS, DEFAULT_MAX_RELAYS, Store};
use feedmill_dataset::Access;
use feedmill_proto::{
    monitor::Monitor,
    transport::{HEARTBEAT_INTERVAL, Listener},
    v1::{
        Fetched, Heartbeat, JobRequest, OpenJob, Progress, coordinator_server::SERVICE_NAME,
        job_event::Kind as Event, job_request::Kind as Request,
    },
};
use futures::{StreamExt, stream::FuturesOrdered};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::{
    io::AsyncReadExt,
    sync::mpsc,
    task::JoinSet,
    time::{interval, sleep},
};
use tokio_stream::wrappers::{IntervalStream, UnboundedReceiverStream};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const BATCH_SIZE: u32 = 256;
const PIPELINE: &[u8] = include_bytes!("../../examples/imagenet-train.json");
const CLASSES: u32 = 1000;
const STEPS_PER_EPOCH: u32 = 5;
/// Between a batch's assignment and its arrival.
const LATENCY: Duration = Duration::from_millis(20);

#[derive(Parser)]
struct Args {
    #[arg(long, default_value_t = 1000)]
    workers: u16,
    #[arg(long, default_value_t = 1000)]
    ranks: u32,
    /// The batches that each rank has credit for
    #[arg(long, default_value_t = 4)]
    prefetch: u64,
    /// The length of each of three timed runs
    #[arg(long, default_value_t = 10)]
    seconds: u64,
    /// Be the coordinator, with this data root
    #[arg(long, hide = true)]
    serve: Option<PathBuf>,
}

#[derive(Default)]
struct Counts {
    opened: AtomicU64,
    batches: AtomicU64,
    /// Assignments of a batch that had one, as when heartbeats come too late.
    repeated: AtomicU64,
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let (args, most_files) = (Args::parse(), getrlimit(Resource::Nofile).maximum);
    setrlimit(Resource::Nofile, Rlimit { current: most_files, maximum: most_files })?;
    if let Some(root) = &args.serve {
        return serve(root).await;
    }
    let folder = tempfile::tempdir()?;
    let list = write_list(folder.path(), args.ranks * BATCH_SIZE * STEPS_PER_EPOCH)?;
    let mut command = Command::new(env::current_exe()?);
    let mut coordinator =
        command.arg("--serve").arg(folder.path()).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
    let line = BufReader::new(coordinator.stdout.take().expect("it is piped")).lines().next();
    let address: Address = line.context("the coordinator did not start")??.parse()?;

    let (mut tasks, counts) = (JoinSet::new(), Arc::new(Counts::default()));
    for index in 0..args.workers {
        tasks.spawn(worker(address.clone(), index));
        sleep(Duration::from_millis(1)).await;
    }
    let job = Job {
        pipeline: Some(feedmill_pipeline::parse(PIPELINE)?),
        dataset: Some(Dataset { location: list.display().to_string(), ..Dataset::default() }),
        batch_size: Some(BATCH_SIZE),
        world_size: args.ranks,
        ..Job::default()
    };
    for number in 0..args.ranks {
        tasks.spawn(rank(
            address.clone(),
            Job { rank: number, ..job.clone() },
            args.prefetch,
            counts.clone(),
        ));
    }
    let result = tokio::select! {
        result = measure(&args, &counts, coordinator.id()) => result,
        Some(ended) = tasks.join_next() => ended?,
    };
    coordinator.kill().and_then(|()| coordinator.wait())?;
    result
}

async fn measure(args: &Args, counts: &Counts, coordinator: u32) -> anyhow::Result<()> {
    while counts.opened.load(Relaxed) < args.ranks.into() {
        sleep(LATENCY).await;
    }
    sleep(Duration::from_secs(3)).await;
    for _ in 0..3 {
        let (started, batches, cpu) =
            (Instant::now(), counts.batches.load(Relaxed), cpu_seconds(coordinator)?);
        sleep(Duration::from_secs(args.seconds)).await;
        let (seconds, batches) =
            (started.elapsed().as_secs_f64(), (counts.batches.load(Relaxed) - batches) as f64);
        let cpu = cpu_seconds(coordinator)? - cpu;
        println!(
            "{:.0} batches of {BATCH_SIZE} a second; the coordinator used {:.2} cores, or {:.0} µs a batch",
            batches / seconds,
            cpu / seconds,
            cpu / batches * 1e6
        );
    }
    let status = fs::read_to_string(format!("/proc/{coordinator}/status"))?;
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap_or_default().trim();
    let (workers, ranks, repeated) = (args.workers, args.ranks, counts.repeated.load(Relaxed));
    println!("{workers} workers, {ranks} ranks, {repeated} batches assigned twice, {peak} of memory at most");
    Ok(())
}

fn cpu_seconds(process: u32) -> anyhow::Result<f64> {
    const TICKS_PER_SECOND: f64 = 100.0;
    let stat = fs::read_to_string(format!("/proc/{process}/stat"))?;
    let user_and_system = stat.rsplit(')').next().unwrap_or_default().split_whitespace().skip(11).take(2);
    Ok(user_and_system.map(str::parse::<f64>).sum::<Result<f64, _>>()? / TICKS_PER_SECOND)
}

/// Its rows name a few empty files again and again, with names as long as ImageNet's.
fn write_list(folder: &Path, rows: u32) -> io::Result<PathBuf> {
    let name = |class| format!("n{class:08}/n{class:08}_10026.JPEG");
    for class in 0..CLASSES {
        let path = folder.join(name(class));
        fs::create_dir(path.parent().expect("it is in a class folder"))?;
        fs::write(path, "")?;
    }
    let path = folder.join("train.txt");
    let mut list = BufWriter::new(fs::File::create(&path)?);
    (0..rows).try_for_each(|row| writeln!(list, "{} {}", name(row % CLASSES), row % CLASSES))?;
    list.flush().map(|()| path)
}

/// Ends with its parent, which holds its standard input.
async fn serve(root: &Path) -> anyhow::Result<()> {
    let listener = Listener::bind(([127, 0, 0, 1], 0).into()).await?;
    println!("{}", listener.address());
    let config = Config {
        access: Access::under([root])?,
        manifests: None,
        store: Store::in_memory(),
        max_ranks: DEFAULT_MAX_RANKS,
        max_relays: DEFAULT_MAX_RELAYS,
        security: Security::default(),
        monitor: Monitor::new(SERVICE_NAME).await,
        drain: Default::default(),
    };
    let mut parent = tokio::io::stdin();
    tokio::select! {
        result = feedmill_coordinator::serve(listener, config) => Ok(result?),
        _ = parent.read_u8() => Ok(()),
    }
}

async fn worker(coordinator: Address, index: u16) -> anyhow::Result<()> {
    let heartbeat = Heartbeat {
        abilities: Some(feedmill_pipeline::abilities()),
        address: format!("worker-{index}.invalid:7701"),
        adapter: "simulated".into(),
        healthy: true,
        samples_per_second: 20_000.0,
        ..Heartbeat::default()
    };
    let heartbeats = IntervalStream::new(interval(HEARTBEAT_INTERVAL)).map(move |_| heartbeat.clone());
    let mut replies = coordinator.coordinator(&Security::default()).register(heartbeats).await?.into_inner();
    while replies.message().await?.is_some() {}
    bail!("the coordinator ended a worker's call")
}

async fn rank(coordinator: Address, job: Job, prefetch: u64, counts: Arc<Counts>) -> anyhow::Result<()> {
    let (requests, queued) = mpsc::unbounded_channel();
    let send = |kind| drop(requests.send(JobRequest { kind: Some(kind) }));
    send(Request::Open(OpenJob { job: Some(job), ..OpenJob::default() }));
    send(Request::Credit(prefetch));
    let mut client = coordinator.coordinator(&Security::default());
    let mut events = client.run_job(UnboundedReceiverStream::new(queued)).await?.into_inner();
    let (mut fetches, mut next, mut reports) = (FuturesOrdered::new(), 0, interval(Duration::from_secs(1)));
    loop {
        tokio::select! {
            event = events.message() => match event?.context("the coordinator ended a rank's call")?.kind {
                Some(Event::Opened(_)) => _ = counts.opened.fetch_add(1, Relaxed),
                Some(Event::Assignment(assignment)) if assignment.batch == next => {
                    ensure!(assignment.rows.len() == BATCH_SIZE as usize, "a batch is short");
                    let batch = next;
                    fetches.push_back(async move { sleep(LATENCY).await; batch });
                    next += 1;
                }
                Some(Event::Assignment(_)) => _ = counts.repeated.fetch_add(1, Relaxed),
                _ => {}
            },
            Some(batch) = fetches.next() => {
                counts.batches.fetch_add(1, Relaxed);
                send(Request::Fetched(Fetched { batch }));
                send(Request::Credit(batch + 1 + prefetch));
            }
            _ = reports.tick() => send(Request::Progress(Progress { seconds: 1.0, waited_seconds: 1.0 })),
        }
    }
}

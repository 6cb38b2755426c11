//! `feedmill bench`: the steady rate at which this client receives a pipeline's batches.

use std::{
    io::{self, Write},
    time::{Duration, Instant, SystemTime},
};

use anyhow::Context;
use feedmill_client::{Batch, Job, Loader, Options, Position, Prefetch, StageTimes, Stats, Tensor};
use feedmill_engine::{Engine, EngineOptions, JpegDecoder};
use indicatif::HumanCount;
use serde_json::json;

use crate::{
    Embedded,
    cluster::{ClusterArgs, open},
    job::JobArgs,
    terminal,
};

/// Long enough to compile the kernels, fill the prefetch and reach a steady state.
const WARM_UP: Duration = Duration::from_secs(1);
/// The most that a run is lengthened by, so that it ends with a whole window: this, or so many times its length.
const OVERTIME: Duration = Duration::from_secs(3);
const OVERTIME_FACTOR: u32 = 4;

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    job: JobArgs,
    /// The length of each timed run
    #[arg(long, value_name = "N", default_value = "10", value_parser = parse_seconds)]
    seconds: Duration,
    /// How many timed runs to take the median of
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = clap::value_parser!(u32).range(1..))]
    runs: u32,
    /// How many samples to work ahead
    #[arg(long, value_name = "N", default_value_t = Prefetch::default().samples)]
    prefetch: usize,
    /// Do not prepare a batch of each run again on this machine, which may not see the dataset
    #[arg(long)]
    no_check: bool,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    cluster: ClusterArgs,
}

struct Run {
    rate: f64,
    bytes_per_second: f64,
    /// For each batch.
    waits: Vec<Duration>,
    /// The run's last batch, and where it starts.
    last: (Position, Batch),
}

pub(crate) async fn run(args: Args) -> anyhow::Result<()> {
    let job = args.job.read()?;
    let cluster = args.cluster.start().await?;
    let opened = Instant::now();
    let prefetch = Prefetch { samples: args.prefetch, ..Prefetch::default() };
    let mut loader = open(job.clone(), Options { prefetch, ..cluster.options.clone() }).await?;
    anyhow::ensure!(loader.info().batches_per_epoch > 0, "an epoch has no batches; lower the batch size");

    let bar = terminal::bar("timing", args.runs.into());
    timed(&mut loader, Duration::ZERO).await?;
    let first_batch = opened.elapsed();
    timed(&mut loader, WARM_UP.min(args.seconds)).await?;
    let started_at = SystemTime::UNIX_EPOCH.elapsed()?;
    let engine_stats = || cluster.embedded.as_ref().map(|embedded| embedded.engine().stats());
    let (before, client_before) = (engine_stats(), loader.stats());
    let mut runs = Vec::new();
    for _ in 0..args.runs {
        runs.push(timed(&mut loader, args.seconds).await?);
        bar.inc(1);
    }
    let ended_at = SystemTime::UNIX_EPOCH.elapsed()?;
    let stages = engine_stats().zip(before).map(|(after, before)| after.since(&before));
    let latency = latency(&client_before, &loader.stats());
    drop((bar, loader, cluster));
    if !args.no_check {
        check(job, args.cluster.engine_options(), &runs).await?;
    }

    let rates: Vec<_> = runs.iter().map(|run| run.rate.round() as u64).collect();
    let mut waits: Vec<_> = runs.iter().flat_map(|run| &run.waits).copied().collect();
    waits.sort();
    let [median_wait, p99_wait, longest_wait] =
        [50, 99, 100].map(|percent| waits[(waits.len() * percent).div_ceil(100) - 1]);
    runs.sort_by(|a, b| a.rate.total_cmp(&b.rate));
    let Run { rate, bytes_per_second, last: (_, batch), .. } = &runs[(runs.len() - 1) / 2];
    let received: Vec<_> = batch.tensors.iter().map(describe).collect();
    let checked = if args.no_check { 0 } else { runs.len() };
    let mut stdout = io::stdout();
    if args.json {
        let result = json!({
            "samples_per_second": rate, "runs": rates, "bytes_per_second": bytes_per_second,
            "received": received, "batches_checked": checked, "longest_wait_seconds": longest_wait.as_secs_f64(),
            "median_wait_seconds": median_wait.as_secs_f64(), "p99_wait_seconds": p99_wait.as_secs_f64(),
            "first_batch_seconds": first_batch.as_secs_f64(), "started_at": started_at.as_secs_f64(),
            "ended_at": ended_at.as_secs_f64(),
        });
        return Ok(writeln!(stdout, "{result}")?);
    }
    let (median, gigabytes) = (HumanCount(rate.round() as u64), bytes_per_second / 1e9);
    writeln!(stdout, "{median} samples/s, {gigabytes:.2} GB/s: the median of {rates:?}")?;
    writeln!(stdout, "received {}; {checked} batches checked", received.join(", "))?;
    writeln!(stdout, "{latency}")?;
    writeln!(
        stdout,
        "the first came after {first_batch:.1?}; 99% of waits were within {p99_wait:.1?}, and all within {longest_wait:.1?}"
    )?;
    Ok(stages.iter().try_for_each(|stages| writeln!(stdout, "{stages}"))?)
}

pub(crate) fn parse_seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    seconds.filter(|seconds| !seconds.is_zero()).ok_or("give a number of seconds above 0")
}

/// Takes batches, from epoch to epoch, for at least `duration`. They can come in bursts of a prefetch window,
/// so it goes on to a whole number of windows.
async fn timed(loader: &mut Loader, duration: Duration) -> anyhow::Result<Run> {
    let (started, before) = (Instant::now(), loader.stats());
    let (mut waits, window) = (Vec::new(), loader.window());
    let longest = duration.saturating_add(OVERTIME.min(duration.saturating_mul(OVERTIME_FACTOR)));
    loop {
        let (position, asked) = (loader.position(), Instant::now());
        let batch = loader.next().await?;
        waits.extend(batch.is_some().then(|| asked.elapsed()));
        if let Some(batch) = batch
            && started.elapsed() >= if waits.len() % window == 0 { duration } else { longest }
        {
            let (seconds, after) = (started.elapsed().as_secs_f64(), loader.stats());
            return Ok(Run {
                rate: (after.samples - before.samples) as f64 / seconds,
                bytes_per_second: (after.bytes - before.bytes) as f64 / seconds,
                waits,
                last: (position, batch),
            });
        }
    }
}

/// Prepares each run's last batch again, in this process and with libjpeg-turbo in place of the shaders.
async fn check(job: Job, options: EngineOptions, runs: &[Run]) -> anyhow::Result<()> {
    let options = EngineOptions { jpeg_decoder: JpegDecoder::Cpu, require_gpu: false, ..options };
    let engine = tokio::task::spawn_blocking(|| Engine::new(options)).await??;
    let reference = Embedded::start(engine, Embedded::DEFAULT_OUTPUT_MEMORY).await?;
    let mut options = reference.options();
    options.prefetch.samples = 1;
    let mut loader = open(job, options).await.context("cannot check the batches here; pass --no-check")?;
    for Run { last: (position, timed), .. } in runs {
        loader.seek(*position).await?;
        let again = loader.next().await?.context("the dataset has changed")?;
        let is_same = |(a, b): (&Tensor, &Tensor)| a.bytes() == b.bytes();
        anyhow::ensure!(
            again.ids == timed.ids && again.tensors.iter().zip(&timed.tensors).all(is_same),
            "the batch at position {} of epoch {} differs when it is prepared again; run `feedmill doctor` on the workers",
            position.offset,
            position.epoch,
        );
    }
    Ok(())
}

fn latency(before: &Stats, after: &Stats) -> String {
    let batches = (after.batches - before.batches) as f64;
    let mean = |stage: fn(StageTimes) -> Duration| {
        (stage(after.times) - stage(before.times)).as_secs_f64() * 1e3 / batches
    };
    let (queued, prepare, transfer) =
        (mean(|times| times.queued), mean(|times| times.prepare), mean(|times| times.transfer));
    format!(
        "a batch takes {queued:.1} ms in the worker's queue, {prepare:.1} ms to prepare and {transfer:.1} ms to send"
    )
}

fn describe(tensor: &Tensor) -> String {
    let table = tensor.table().map(|(table, _)| format!(" with its {} table", table.dtype().name()));
    format!("{tensor:?}{}", table.unwrap_or_default())
}

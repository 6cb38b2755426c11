//! `feedmill run`.

use std::{
    io::{self, Write},
    path::{Path, PathBuf},
};

use anyhow::Context;
use feedmill_client::{Batch, Dataset, Job, Loader, OnError, Options, Spec, Stats};
use feedmill_pipeline::Plan;
use indicatif::HumanCount;

use crate::{
    archive::Archive,
    cluster::{ClusterArgs, open},
    dataset_location,
    job::read_pipeline,
    terminal,
};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A pipeline file: JSON or binary protobuf
    pipeline: PathBuf,
    /// The dataset, as the cluster's machines see it [default: the pipeline's]
    #[arg(long, value_name = "PATH")]
    data: Option<PathBuf>,
    /// Store one array per output, and `ids`, in a .npz or .safetensors file
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// [default: the pipeline's, or 64]
    #[arg(long, value_name = "N")]
    batch_size: Option<u32>,
    /// Fixes the shuffle and all random draws [default: the pipeline's, or 0]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// How many times to go through the dataset
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u64).range(1..))]
    epochs: u64,
    /// Which share of each epoch to take, counted from 0
    #[arg(long, value_name = "N", default_value_t = 0)]
    rank: u32,
    /// How many shares there are
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..))]
    world_size: u32,
    /// What a file that cannot be decoded does
    #[arg(long, value_enum, default_value_t = Policy::Fail)]
    on_error: Policy,
    /// How many bad files may be skipped [default: 1% of the dataset, and at least 16]
    #[arg(long, value_name = "N")]
    error_budget: Option<u64>,
    #[command(flatten)]
    cluster: ClusterArgs,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Policy {
    /// It ends the run
    Fail,
    /// It is reported and left out
    Skip,
}

pub(crate) async fn run(args: Args) -> anyhow::Result<()> {
    let pipeline = read_pipeline(&args.pipeline)?;
    let plan = Plan::new(&pipeline).with_context(|| args.pipeline.display().to_string())?;
    let data = args.data.as_deref().or(pipeline.data.as_deref().map(Path::new));
    let data = data.context("the pipeline names no dataset; give one with --data")?;
    let job = Job {
        dataset: Some(Dataset { location: dataset_location(data)?, ..Dataset::default() }),
        pipeline: Some(pipeline),
        seed: args.seed,
        batch_size: args.batch_size,
        rank: args.rank,
        world_size: args.world_size,
        on_error: i32::from(match args.on_error {
            Policy::Fail => OnError::Fail,
            Policy::Skip => OnError::Skip,
        }),
        error_budget: args.error_budget,
        ..Job::default()
    };
    // What is wrong with the job or the output is found before a device is opened.
    Spec::new(&job)?;
    let mut archive = args.output.as_deref().map(|path| Archive::create(path, &plan)).transpose()?;

    let cluster = args.cluster.start().await?;
    let mut loader = open(job, Options { end_epoch: Some(args.epochs), ..cluster.options.clone() }).await?;
    let store = |batch: Batch| archive.as_mut().map_or(Ok(()), |archive| archive.append(&batch));
    let stats = drain(&mut loader, args.epochs, store).await?;
    drop((loader, cluster));

    if let Some(archive) = archive {
        archive.finish().await?;
    }
    let mut stdout = io::stdout();
    writeln!(stdout, "{}", summary(&stats))?;
    args.output.iter().try_for_each(|path| writeln!(stdout, "wrote {}", path.display()))?;
    Ok(())
}

/// Takes all the batches of a loader that ends after `epochs`, under a progress bar.
pub(crate) async fn drain(
    loader: &mut Loader,
    epochs: u64,
    mut take: impl FnMut(Batch) -> anyhow::Result<()>,
) -> anyhow::Result<Stats> {
    let bar = terminal::bar("preparing", loader.info().batches_per_epoch.saturating_mul(epochs));
    while !loader.is_finished() {
        if let Some(batch) = loader.next().await? {
            take(batch)?;
            bar.inc(1);
            bar.set_message(format!("({} samples/s)", rate(&loader.stats())));
            // Batches that are always ready would otherwise keep a signal from being seen.
            tokio::task::yield_now().await;
        }
    }
    Ok(loader.stats())
}

pub(crate) fn summary(stats: &Stats) -> String {
    let skipped = match stats.bad_samples {
        0 => String::new(),
        files => format!("; bad files skipped: {files}"),
    };
    let (samples, seconds) = (HumanCount(stats.samples), stats.elapsed.as_secs_f64());
    format!("{samples} samples in {seconds:.2} s: {} samples/s{skipped}", rate(stats))
}

fn rate(stats: &Stats) -> HumanCount {
    HumanCount((stats.samples as f64 / stats.elapsed.as_secs_f64()).round() as u64)
}

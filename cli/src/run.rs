//! `feedmill run`.

use std::path::PathBuf;

use feedmill_client::{Batch, Job, Loader, OnError, Options, Spec, Stats};
use indicatif::HumanCount;

use crate::{
    archive::Archive,
    cluster::{ClusterArgs, open},
    job::JobArgs,
    output, terminal,
};

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    job: JobArgs,
    /// Store one array per output, and `ids`, in a .npz or .safetensors file
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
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
    let job = Job {
        rank: args.rank,
        world_size: args.world_size,
        on_error: i32::from(match args.on_error {
            Policy::Fail => OnError::Fail,
            Policy::Skip => OnError::Skip,
        }),
        error_budget: args.error_budget,
        ..args.job.read()?
    };
    // What is wrong with the job or the output is found before a device is opened.
    let plan = Spec::new(&job)?.plan;
    let mut archive = args.output.as_deref().map(|path| Archive::create(path, &plan)).transpose()?;

    let cluster = args.cluster.start().await?;
    let mut loader = open(job, Options { end_epoch: Some(args.epochs), ..cluster.options.clone() }).await?;
    let store = |batch: Batch| archive.as_mut().map_or(Ok(()), |archive| archive.append(&batch));
    let stats = drain(&mut loader, args.epochs, store).await?;
    drop((loader, cluster));

    if let Some(archive) = archive {
        archive.finish().await?;
    }
    output::print(summary(&stats))?;
    args.output.iter().try_for_each(|path| output::print(format!("wrote {}", path.display())))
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

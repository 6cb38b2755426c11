//! `feedmill demo`: the training recipe, through a cluster, in a few seconds.

mod dataset;

use std::path::PathBuf;

use anyhow::Context;
use feedmill_client::{Batch, Dataset, Job, Options, Sampling, Spec};

use crate::{
    cluster::{ClusterArgs, open},
    dataset_location, output, picture,
    run::{drain, summary},
    terminal,
};

const PIPELINE: &[u8] = include_bytes!("../../../examples/imagenet-train.json");
const BATCH_SIZE: u32 = 64;
/// How many samples take a few seconds.
const SAMPLES_ON_A_CPU: u64 = 1024;
const SAMPLES_ON_A_GPU: u64 = 65_536;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A folder of class folders [default: a small dataset that the demo draws]
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
    /// Where to write a PNG of the first batch
    #[arg(short, long, value_name = "FILE", default_value = "feedmill-demo.png")]
    output: PathBuf,
    /// How many samples to prepare [default: 1024 on a CPU, 65536 otherwise]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    samples: Option<u64>,
    #[command(flatten)]
    cluster: ClusterArgs,
}

pub(crate) async fn run(args: Args) -> anyhow::Result<()> {
    picture::check_path(&args.output)?;
    let drawn;
    let data = match &args.data {
        Some(data) => data,
        None => {
            anyhow::ensure!(
                args.cluster.is_embedded(),
                "a running cluster cannot read the demo's own dataset; give --data, a folder under its data roots"
            );
            drawn = dataset::draw().context("cannot make the demo's dataset")?;
            terminal::note(format_args!(
                "drew {} JPEGs to read; give --data DIR to use your own",
                dataset::IMAGES
            ));
            drawn.path()
        }
    };
    let cluster = args.cluster.start().await?;
    let on_a_cpu = cluster.embedded.as_ref().is_some_and(|embedded| embedded.engine().adapter().is_cpu);
    let samples = args.samples.unwrap_or(if on_a_cpu { SAMPLES_ON_A_CPU } else { SAMPLES_ON_A_GPU });
    let job = Job {
        pipeline: Some(feedmill_pipeline::parse(PIPELINE)?),
        dataset: Some(Dataset { location: dataset_location(data)?, ..Dataset::default() }),
        batch_size: Some(BATCH_SIZE),
        sampling: Some(Sampling { epoch_length: Some(samples), ..Sampling::default() }),
        ..Job::default()
    };

    let plan = Spec::new(&job)?.plan;
    let mut loader = open(job, Options { end_epoch: Some(1), ..cluster.options.clone() }).await?;
    let mut first = None;
    let keep_first = |batch: Batch| {
        first.get_or_insert(batch);
        Ok(())
    };
    let stats = drain(&mut loader, 1, keep_first).await?;
    let first = first.context("the dataset gave no batch")?;
    picture::save(&plan, &first, &args.output)?;

    output::print(format!("decode, random resized crop to 224×224, flip: {}", summary(&stats)))?;
    output::print(format!("wrote the first batch to {}", args.output.display()))
}

//! `feedmill preview`: a picture of a job's first samples.

use std::path::PathBuf;

use anyhow::{Context, ensure};
use feedmill_client::{Job, Options, Prefetch, Spec};
use feedmill_pipeline::Content;

use crate::{
    cluster::{ClusterArgs, open},
    job::JobArgs,
    output, picture,
};

const SAMPLES: u32 = 16;

#[derive(clap::Args)]
#[command(mut_arg("batch_size", |arg| arg.help("How many samples to show [default: 16]")))]
pub(crate) struct Args {
    #[command(flatten)]
    job: JobArgs,
    /// The PNG to write
    #[arg(short, long, value_name = "FILE", default_value = "feedmill-preview.png")]
    output: PathBuf,
    #[command(flatten)]
    cluster: ClusterArgs,
}

pub(crate) async fn run(args: Args) -> anyhow::Result<()> {
    picture::check_path(&args.output)?;
    let job = args.job.read()?;
    let job = Job { batch_size: job.batch_size.or(Some(SAMPLES)), ..job };
    let plan = Spec::new(&job)?.plan;
    let has_images = plan.outputs().iter().any(|output| matches!(output.content, Content::Image(_)));
    ensure!(has_images, "the pipeline outputs no image, so there is nothing to show");

    let cluster = args.cluster.start().await?;
    let prefetch = Prefetch { samples: 1, ..Prefetch::default() };
    let mut loader = open(job, Options { end_epoch: Some(1), prefetch, ..cluster.options.clone() }).await?;
    let batch = loader.next().await?.context("the dataset gave no batch")?;
    picture::save(&plan, &batch, &args.output)?;
    output::print(format!("wrote {} samples to {}", batch.rows(), args.output.display()))
}

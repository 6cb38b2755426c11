//! `feedmill convert`.

use std::{
    fs,
    io::{self, Write},
    path::PathBuf,
};

use anyhow::Context;
use feedmill_pipeline::{Plan, to_binary, to_json};

use crate::read_pipeline;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A pipeline file in any format
    pipeline: PathBuf,
    /// Write to this file, as binary protobuf if it ends in .pb or .binpb [default: stdout]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Replace the dataset that the pipeline names
    #[arg(long, value_name = "PATH")]
    data: Option<String>,
    /// Replace its batch size
    #[arg(long, value_name = "N")]
    batch_size: Option<u32>,
    /// Replace its seed
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
}

pub(crate) fn run(args: Args) -> anyhow::Result<()> {
    let mut pipeline = read_pipeline(&args.pipeline)?;
    pipeline.data = args.data.or(pipeline.data);
    pipeline.batch_size = args.batch_size.or(pipeline.batch_size);
    pipeline.seed = args.seed.or(pipeline.seed);
    Plan::new(&pipeline).with_context(|| args.pipeline.display().to_string())?;
    let Some(path) = args.output else { return Ok(io::stdout().write_all(to_json(&pipeline).as_bytes())?) };
    let is_binary = path.extension().is_some_and(|extension| extension == "pb" || extension == "binpb");
    let content = if is_binary { to_binary(&pipeline) } else { to_json(&pipeline).into_bytes() };
    fs::write(&path, content).with_context(|| format!("cannot write {}", path.display()))
}

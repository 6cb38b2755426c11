//! `feedmill convert`.

use std::{
    io::{self, Write},
    path::PathBuf,
};

use anyhow::Context;
use feedmill_pipeline::{Plan, to_json};
use feedmill_proto::printable;

use crate::{output::cannot_write, read_pipeline, write_pipeline};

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
    let Some(path) = args.output else {
        return Ok(io::stdout().write_all(printable::lines(to_json(&pipeline)).as_bytes())?);
    };
    write_pipeline(&pipeline, &path).with_context(|| cannot_write(&path))
}

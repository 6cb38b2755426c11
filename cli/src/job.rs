//! Turns what a user names into what servers are told.

use std::{
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
};

use anyhow::Context;
use feedmill_client::Job;
use feedmill_dataset::WholeFile;
use feedmill_pipeline::{Pipeline, Plan, limits, to_binary, to_json};

use crate::dataset::DatasetArgs;

#[derive(clap::Args)]
pub(crate) struct JobArgs {
    /// A pipeline file: Feedmill's JSON or protobuf, or one that DALI or rocAL serialized
    pipeline: PathBuf,
    /// The dataset, as the cluster's machines see it [default: the pipeline's]
    #[arg(long, value_name = "PATH")]
    data: Option<PathBuf>,
    /// [default: the pipeline's, or 64]
    #[arg(long, value_name = "N")]
    batch_size: Option<u32>,
    /// Fixes the shuffle and all random draws [default: the pipeline's, or 0]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    #[command(flatten)]
    dataset: DatasetArgs,
}

impl JobArgs {
    /// The job, with its pipeline read and checked.
    pub fn read(&self) -> anyhow::Result<Job> {
        let (pipeline, _) = read_plan(&self.pipeline)?;
        let data = self.data.as_deref().or(pipeline.data.as_deref().map(Path::new));
        let data = data.context("the pipeline names no dataset; give one with --data")?;
        Ok(Job {
            dataset: Some(self.dataset.at(data)?),
            pipeline: Some(pipeline),
            seed: self.seed,
            batch_size: self.batch_size,
            ..Job::default()
        })
    }
}

#[derive(Debug, thiserror::Error)]
pub enum LocationError {
    #[error("cannot make {0:?} an absolute path: {1}")]
    NotAbsolute(PathBuf, io::Error),
    #[error("the path {0:?} is not UTF-8; rename it, or name a symlink to it")]
    NotUtf8(PathBuf),
}

/// A URL as it is, and a path made absolute, since servers have a working directory of their own.
pub fn dataset_location(data: &Path) -> Result<String, LocationError> {
    if let Some(url) = data.to_str().filter(|text| feedmill_dataset::is_url(text)) {
        return Ok(url.to_owned());
    }
    let path = std::path::absolute(data).map_err(|cause| LocationError::NotAbsolute(data.into(), cause))?;
    path.into_os_string().into_string().map_err(|path| LocationError::NotUtf8(path.into()))
}

pub(crate) fn read_plan(path: &Path) -> anyhow::Result<(Pipeline, Plan)> {
    let pipeline = read_pipeline(path)?;
    let plan = Plan::new(&pipeline).with_context(|| path.display().to_string())?;
    Ok((pipeline, plan))
}

/// Writes binary protobuf if `path` ends in .pb or .binpb, and otherwise JSON.
pub fn write_pipeline(pipeline: &Pipeline, path: &Path) -> io::Result<()> {
    let is_binary = path.extension().is_some_and(|extension| extension == "pb" || extension == "binpb");
    WholeFile::write(path, &if is_binary { to_binary(pipeline) } else { to_json(pipeline).into_bytes() })
}

/// Reads a pipeline file in any format. Only its syntax is checked.
pub fn read_pipeline(path: &Path) -> anyhow::Result<Pipeline> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(limits::FILE_BYTES as u64 + 1).read_to_end(&mut bytes))
        .with_context(|| format!("cannot read the pipeline {}", path.display()))?;
    anyhow::ensure!(
        bytes.len() <= limits::FILE_BYTES,
        "{} has more than {} bytes, the limit for a pipeline; check that it is not a data file",
        path.display(),
        limits::FILE_BYTES
    );
    feedmill_pipeline::parse(&bytes).with_context(|| path.display().to_string())
}

//! A checked pipeline.

use std::{io, path::PathBuf};

use feedmill::printable_error;
use feedmill_client::Spec;
use feedmill_pipeline::Plan;
use feedmill_proto::printable;
use pyo3::prelude::*;

use crate::error::PipelineError;

#[pyclass(frozen, module = "feedmill._native")]
pub(crate) struct Pipeline {
    pub stored: feedmill_pipeline::Pipeline,
    plan: Plan,
}

#[pymethods]
impl Pipeline {
    #[new]
    fn parse(bytes: &[u8]) -> PyResult<Self> {
        feedmill_pipeline::parse(bytes)
            .and_then(Self::check)
            .map_err(|error| PipelineError::new_err(printable_error(&error.into())))
    }

    #[staticmethod]
    fn read(path: PathBuf) -> PyResult<Self> {
        let stored = feedmill::read_pipeline(&path).map_err(|error| {
            let message = printable_error(&error);
            match error.downcast_ref::<io::Error>() {
                Some(cause) => io::Error::new(cause.kind(), message).into(),
                None => PipelineError::new_err(message),
            }
        })?;
        Self::check(stored)
            .map_err(|error| PipelineError::new_err(printable::line(format!("{}: {error}", path.display()))))
    }

    fn save(&self, py: Python<'_>, path: PathBuf) -> io::Result<()> {
        py.detach(|| feedmill::write_pipeline(&self.stored, &path)).map_err(|cause| {
            io::Error::new(cause.kind(), printable::line(format!("cannot write {}: {cause}", path.display())))
        })
    }

    fn to_json(&self) -> String {
        feedmill_pipeline::to_json(&self.stored)
    }

    fn to_binary(&self) -> Vec<u8> {
        feedmill_pipeline::to_binary(&self.stored)
    }

    /// That of a job which gives none.
    #[getter]
    fn batch_size(&self) -> u32 {
        Spec::settle(&self.stored, None, None).0
    }

    #[getter]
    fn seed(&self) -> Option<u64> {
        self.stored.seed
    }

    #[getter]
    fn data(&self) -> Option<&str> {
        self.stored.data.as_deref()
    }

    /// Whether it was imported with one shard of the dataset, so that each rank has a pipeline of its own.
    #[getter]
    fn reads_one_shard(&self) -> bool {
        self.stored.reader.as_ref().and_then(|reader| reader.shard).is_some_and(|shard| shard.count > 1)
    }

    /// As a checkpoint has it.
    #[getter]
    fn digest(&self) -> String {
        self.plan.digest().iter().map(|byte| format!("{byte:02x}")).collect()
    }

    /// Each output's name, type, and shape for one sample.
    fn outputs(&self) -> Vec<(&str, &str, Vec<usize>)> {
        let outputs = self.plan.outputs().iter();
        outputs.map(|output| (output.name.as_str(), output.dtype.name(), output.shape.clone())).collect()
    }
}

impl Pipeline {
    fn check(stored: feedmill_pipeline::Pipeline) -> Result<Self, feedmill_pipeline::PipelineError> {
        Ok(Self { plan: Plan::new(&stored)?, stored })
    }
}

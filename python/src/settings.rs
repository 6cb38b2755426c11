//! A loader's arguments, as a job and its options.

use std::{collections::BTreeMap, path::PathBuf, sync::Arc, time::Duration};

use bytes::Bytes;
use feedmill_client::{Dataset, Form, Job, LastBatch, OnError, Options, Prefetch, Sampling};
use feedmill_proto::v1::RowList;
use pyo3::prelude::*;

use crate::{batch::PythonAllocator, error::JobError, pipeline::Pipeline, table::Table};

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub(crate) struct JobSettings {
    pipeline: Py<Pipeline>,
    location: Option<PathBuf>,
    table: Option<Py<Table>>,
    classes: BTreeMap<String, i64>,
    image_field: String,
    label_field: String,
    batch_size: Option<u32>,
    seed: Option<u64>,
    rank: u32,
    world_size: u32,
    shuffle: Option<bool>,
    weights: Vec<f64>,
    replacement: bool,
    repeats: u32,
    epoch_length: Option<u64>,
    rows: Option<Vec<u64>>,
    streamed: bool,
    #[pyo3(default)]
    windowed_epoch: Option<u64>,
    /// The name of a [`LastBatch`].
    last_batch: String,
    on_error: String,
    error_budget: Option<u64>,
}

impl JobSettings {
    pub fn table(&self) -> Option<Bytes> {
        self.table.as_ref().map(|table| table.get().encoded.clone())
    }

    pub fn into_job(self) -> PyResult<Job> {
        let pipeline = self.pipeline.get().stored.clone();
        let place = match (self.table, self.location) {
            (Some(table), _) => table.get().dataset.clone(),
            (None, location) => {
                let location = location.as_deref().map(feedmill::dataset_location).transpose();
                let location = location.map_err(|error| JobError::new_err(error.to_string()))?;
                Dataset { location: location.unwrap_or_default(), ..Dataset::default() }
            }
        };
        let last_batch = LastBatch::from_str_name(&self.last_batch).unwrap_or_default();
        let on_error = match self.on_error.as_str() {
            "fail" => OnError::Fail,
            "skip" => OnError::Skip,
            other => {
                return Err(JobError::new_err(format!("on_error is {other:?}; give \"fail\" or \"skip\"")));
            }
        };
        let dataset = Some(Dataset {
            class_map: self.classes,
            image_field: self.image_field,
            label_field: self.label_field,
            ..place
        });
        let sampling = Some(Sampling {
            shuffle: self.shuffle,
            weights: self.weights,
            replacement: self.replacement,
            repeats: self.repeats,
            epoch_length: self.epoch_length,
            rows: self.rows.map(|ids| RowList { ids }),
            shard: None,
            streamed: self.streamed,
            windowed_epoch: self.windowed_epoch,
        });
        Ok(Job {
            pipeline: Some(pipeline),
            dataset,
            sampling,
            seed: self.seed,
            batch_size: self.batch_size,
            rank: self.rank,
            world_size: self.world_size,
            last_batch: last_batch.into(),
            on_error: on_error.into(),
            error_budget: self.error_budget,
        })
    }
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub(crate) struct RunSettings {
    pub coordinator: Option<String>,
    /// As flags.
    pub security: Vec<String>,
    /// The trainer's, as CUDA counts them.
    pub gpu: usize,
    manifest_digest: Option<String>,
    compact: bool,
    recycles: bool,
    allocator: Option<Py<PyAny>>,
    prefetch: Option<usize>,
    timeout: Option<f64>,
}

impl RunSettings {
    /// Applies them to the `options` of a cluster.
    pub fn over(self, options: Options) -> PyResult<Options> {
        let timeout = match self.timeout {
            None => options.timeout,
            Some(seconds) if seconds > 0.0 => Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX),
            Some(seconds) => {
                return Err(JobError::new_err(format!("timeout is {seconds}; give more than 0")));
            }
        };
        let prefetch = self.prefetch.map_or(options.prefetch, |batches| Prefetch {
            samples: usize::MAX,
            batches,
            bytes: usize::MAX,
        });
        Ok(Options {
            manifest_digest: self.manifest_digest,
            form: if self.compact { Form::Compact } else { Form::Declared },
            allocator: self
                .allocator
                .map(|function| Arc::new(PythonAllocator { function, recycles: self.recycles }) as _),
            prefetch,
            timeout,
            ..options
        })
    }
}

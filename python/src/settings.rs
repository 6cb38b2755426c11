//! A loader's arguments, as a job and its options.

use std::{collections::BTreeMap, path::PathBuf, sync::Arc, time::Duration};

use feedmill_client::{Dataset, Form, Job, LastBatch, OnError, Options, Position, Prefetch, Sampling};
use feedmill_proto::v1::RowList;
use pyo3::prelude::*;

use crate::{batch::PythonAllocator, error::JobError, pipeline::Pipeline};

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub(crate) struct JobSettings {
    pipeline: Py<Pipeline>,
    data: Option<PathBuf>,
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
    drop_last: bool,
    pad_last: bool,
    on_error: String,
    error_budget: Option<u64>,
}

impl JobSettings {
    pub fn into_job(self) -> PyResult<Job> {
        let pipeline = self.pipeline.get().stored.clone();
        let data = self.data.or_else(|| pipeline.data.as_ref().map(PathBuf::from));
        let location = data.as_deref().map(feedmill::dataset_location).transpose();
        let last_batch = match (self.drop_last, self.pad_last) {
            (false, false) => LastBatch::Short,
            (true, false) => LastBatch::Drop,
            (false, true) => LastBatch::Pad,
            (true, true) => return Err(JobError::new_err("drop_last and pad_last are both set; choose one")),
        };
        let on_error = match self.on_error.as_str() {
            "fail" => OnError::Fail,
            "skip" => OnError::Skip,
            other => {
                return Err(JobError::new_err(format!("on_error is {other:?}; give \"fail\" or \"skip\"")));
            }
        };
        let dataset = Some(Dataset {
            location: location.map_err(|error| JobError::new_err(error.to_string()))?.unwrap_or_default(),
            class_map: self.classes,
            image_field: self.image_field,
            label_field: self.label_field,
            listing: None,
        });
        let sampling = Some(Sampling {
            shuffle: self.shuffle,
            weights: self.weights,
            replacement: self.replacement,
            repeats: self.repeats,
            epoch_length: self.epoch_length,
            rows: self.rows.map(|ids| RowList { ids }),
            shard: None,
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
    pub gpu: usize,
    epoch: u64,
    end_epoch: Option<u64>,
    compact: bool,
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
            start: Position { epoch: self.epoch, offset: 0 },
            end_epoch: self.end_epoch,
            form: if self.compact { Form::Compact } else { Form::Declared },
            allocator: self.allocator.map(|function| Arc::new(PythonAllocator(function)) as _),
            prefetch,
            timeout,
            ..options
        })
    }
}

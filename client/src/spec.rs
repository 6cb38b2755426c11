//! A job with its defaults filled in and checked. Clients and coordinators read a job alike through it.

use std::hash::{BuildHasher, RandomState};

use feedmill_pipeline::{Pipeline, PipelineError, Plan, limits};
use feedmill_proto::{
    transport::SENT_BYTES,
    v1::{Dataset, Job, LastBatch, OnError, Sampling, Shard},
};

pub const DEFAULT_BATCH_SIZE: u32 = 64;

/// Why a job was refused before any work.
#[derive(Debug, Clone, thiserror::Error)]
pub enum JobError {
    #[error("the job has no pipeline; give one")]
    NoPipeline,
    #[error(transparent)]
    Pipeline(#[from] PipelineError),
    #[error("neither the job nor its pipeline names a dataset; give the data's location")]
    NoDataset,
    #[error("the job names a table of samples, and none was given; name a location instead")]
    NoTable,
    #[error("the batch size is {0}; give 1 to {max}", max = limits::BATCH_SIZE)]
    BatchSize(u32),
    #[error(
        "{images} images of {bytes} bytes in all were sent at once; send 1 to {}, within {SENT_BYTES} bytes",
        limits::BATCH_SIZE
    )]
    Sent { images: usize, bytes: usize },
    #[error("there are {labels} labels for {images} images; give one for each, or none")]
    LabelCount { labels: usize, images: usize },
    #[error("the rank is {rank} and the world size {world_size}; count ranks from 0")]
    Rank { rank: u32, world_size: u32 },
    #[error(
        "the pipeline reads shard {index} of {count}, and the job is rank {rank} of {world_size}; give each rank the \
         pipeline for its shard, or all ranks one without shards"
    )]
    Shard { index: u32, count: u32, rank: u32, world_size: u32 },
    #[error("{field} has the value {value}, which this release does not know; upgrade Feedmill")]
    Unknown { field: &'static str, value: i32 },
}

#[derive(Debug, Clone)]
pub struct Spec {
    pub plan: Plan,
    pub dataset: Dataset,
    pub seed: u64,
    pub batch_size: u32,
    pub rank: u32,
    pub world_size: u32,
    /// Its `shuffle` is always given.
    pub sampling: Sampling,
    pub last_batch: LastBatch,
    pub on_error: OnError,
}

impl Spec {
    pub fn new(job: &Job) -> Result<Self, JobError> {
        let pipeline = job.pipeline.as_ref().ok_or(JobError::NoPipeline)?;
        let plan = Plan::new(pipeline)?;

        let mut dataset = job.dataset.clone().unwrap_or_default();
        if dataset.location.is_empty() {
            dataset.location = pipeline.data.clone().ok_or(JobError::NoDataset)?;
        }
        let (batch_size, seed) = Self::settle(pipeline, job.batch_size, job.seed);
        if !(1..=limits::BATCH_SIZE).contains(&batch_size) {
            return Err(JobError::BatchSize(batch_size));
        }
        let (mut rank, mut world_size) = (job.rank, job.world_size.max(1));
        if rank >= world_size {
            return Err(JobError::Rank { rank, world_size });
        }
        let mut sampling = job.sampling.clone().unwrap_or_default();
        let shuffle = *sampling.shuffle.get_or_insert(pipeline.shuffle);
        let mut last_batch = known("last_batch", job.last_batch)?;
        let on_error = known("on_error", job.on_error)?;
        dataset.keeps_absent_files |= on_error == OnError::Skip;

        if let Some(reader) = &pipeline.reader {
            dataset.listing = dataset.listing.or_else(|| reader.listing.clone());
            if dataset.image_field.is_empty() {
                dataset.image_field.clone_from(&reader.image_field);
            }
            if last_batch == LastBatch::Short {
                last_batch = feedmill_pipeline::last_batch(reader);
            }
            let own = reader.shard.map(|shard| {
                if shuffle { shard } else { Shard { mixes_once: false, mixes_each_epoch: false, ..shard } }
            });
            sampling.shard = sampling.shard.or(own);
        }
        // Each rank then has a pipeline for its own shard, which must not be shared out again.
        if let Some(Shard { index, count, .. }) =
            sampling.shard.filter(|shard| shard.count > 1 && world_size > 1)
        {
            if (index, count) != (rank, world_size) {
                return Err(JobError::Shard { index, count, rank, world_size });
            }
            (rank, world_size) = (0, 1);
        }

        Ok(Self { plan, dataset, seed, batch_size, rank, world_size, sampling, last_batch, on_error })
    }

    /// The same for all ranks of a job, which get one share of a busy worker together.
    pub fn job_id(&self) -> u64 {
        let Self { plan, dataset, seed, batch_size, world_size, .. } = self;
        short_digest(
            format!("{:?} {seed} {batch_size} {world_size} {}", plan.digest(), dataset.location).as_bytes(),
        )
    }

    /// The batch size and the seed that count: the job's, the pipeline's, or the defaults.
    pub fn settle(pipeline: &Pipeline, batch_size: Option<u32>, seed: Option<u64>) -> (u32, u64) {
        (
            batch_size.or(pipeline.batch_size).unwrap_or(DEFAULT_BATCH_SIZE),
            seed.or(pipeline.seed).unwrap_or(0),
        )
    }
}

/// Tells one loader's calls from those of all others. It is never 0.
pub fn new_loader_id() -> u64 {
    RandomState::new().hash_one(()) | 1
}

/// For names whose collision costs only speed.
pub fn short_digest(bytes: &[u8]) -> u64 {
    u64::from_le_bytes(*blake3::hash(bytes).as_bytes().first_chunk().expect("a hash has 32 bytes"))
}

fn known<T: TryFrom<i32>>(field: &'static str, value: i32) -> Result<T, JobError> {
    T::try_from(value).map_err(|_| JobError::Unknown { field, value })
}

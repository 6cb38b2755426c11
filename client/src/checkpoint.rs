//! A checkpoint is a position, with digests of all that gives the position its meaning.

use serde::{Deserialize, Serialize};

use crate::{JobInfo, Position};

/// The same on every rank at the same step, and good for any batch size and world size.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Checkpoint {
    pub version: u32,
    pub epoch: u64,
    /// The next global position in the epoch.
    pub position: u64,
    /// Absent in the first release's, whose jobs had the seed 0 unless they were given one.
    #[serde(default)]
    pub seed: Option<u64>,
    pub pipeline_digest: String,
    pub manifest_digest: String,
    pub order_digest: String,
    /// The epoch that goes on in the first release's order of Parquet.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub windowed_epoch: Option<u64>,
}

/// Whether a checkpoint may be resumed with other steps or outputs than it was taken with.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum PipelineChange {
    Refuse,
    Allow,
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum CheckpointError {
    #[error("the checkpoint has version {0}, and this release reads {v}; upgrade Feedmill", v = Checkpoint::VERSION)]
    Version(u32),
    #[error(
        "the dataset's files or labels have changed since the checkpoint; restore them, or start a new epoch"
    )]
    Dataset,
    #[error(
        "the seed, the shard or the sampling differs from the checkpoint's; use the same, or start a new epoch"
    )]
    Order,
    #[error("the pipeline differs from the checkpoint's; use the same, or allow the change")]
    Pipeline,
}

impl Checkpoint {
    pub const VERSION: u32 = 1;

    /// The same place in this release's terms, if it was taken in an order that the job of `info` no longer has.
    pub fn upgraded(self, info: &JobInfo) -> Self {
        if info.windowed_order_digest.is_empty() || self.order_digest != info.windowed_order_digest {
            return self;
        }
        Self { order_digest: info.order_digest.clone(), windowed_epoch: Some(self.epoch), ..self }
    }

    /// The position to go on from, if this checkpoint belongs to the job that `current` was taken from.
    pub fn resume(&self, current: &Self, change: PipelineChange) -> Result<Position, CheckpointError> {
        if self.version != Self::VERSION {
            Err(CheckpointError::Version(self.version))
        } else if self.manifest_digest != current.manifest_digest {
            Err(CheckpointError::Dataset)
        } else if self.order_digest != current.order_digest
            || self.seed.is_some_and(|seed| Some(seed) != current.seed)
        {
            Err(CheckpointError::Order)
        } else if self.pipeline_digest != current.pipeline_digest && change == PipelineChange::Refuse {
            Err(CheckpointError::Pipeline)
        } else {
            Ok(Position { epoch: self.epoch, offset: self.position })
        }
    }
}

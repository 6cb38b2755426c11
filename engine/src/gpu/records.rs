//! What the devices of one engine note together: their statistics, and the first failure of any.

use std::{fmt::Display, sync::OnceLock};

use parking_lot::Mutex;

use super::Timeline;
use crate::{Stats, sharing::Digest};

#[derive(Default)]
pub(super) struct Records {
    pub stats: Mutex<Stats>,
    /// Present while a profile is taken.
    pub timeline: Mutex<Option<Timeline>>,
    pub failure: OnceLock<Breakdown>,
}

pub(super) struct Breakdown {
    pub cause: String,
    pub culprit: Option<Digest>,
}

impl Records {
    pub fn fail(&self, cause: impl Display, culprit: Option<Digest>) {
        if self.failure.set(Breakdown { cause: cause.to_string(), culprit }).is_ok() {
            tracing::error!(%cause, "the compute device failed");
        }
    }
}

//! Tells whether a file is still the one that was listed.
//!
//! A copy has other times and ETags than its original, so a version that differs does not prove a rewrite. Workers
//! may each have a copy on disk, and a saved manifest may have moved with its data. There, only a file that was
//! written after the job got its listing counts as rewritten.

use std::time::UNIX_EPOCH;

use object_store::ObjectMeta;
use rustix::fs::Stat;

use super::short_hash;
use crate::Sample;

/// In microseconds since 1970, as all times here.
pub fn now() -> i64 {
    UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as i64
}

/// What a store or a file system says of a file now.
#[derive(Clone, Copy)]
pub(crate) struct Stamp {
    /// As in [`Sample::version`].
    pub version: u64,
    pub written_at: i64,
}

impl Stamp {
    /// The version leaves out the time of the last change, which `chmod` moves and `cp -p` does not keep.
    #[allow(clippy::unnecessary_cast, reason = "the types differ between systems")]
    pub fn of_file(stat: &Stat) -> Self {
        let version = (stat.st_mtime as u64) << 31 | (stat.st_mtime_nsec as u64) << 1 | 1;
        let written_at = (stat.st_ctime as i64).saturating_mul(1_000_000);
        Self { version, written_at: written_at.saturating_add(stat.st_ctime_nsec as i64 / 1000) }
    }

    pub fn of_object(meta: &ObjectMeta) -> Self {
        // Azure quotes an ETag in an answer, but not in a listing.
        let tag = meta.e_tag.as_deref().map(|tag| tag.trim_matches('"'));
        let version = match tag.filter(|tag| !tag.is_empty() && !tag.starts_with("W/")) {
            Some(tag) => short_hash(&[tag.as_bytes()]) | 1,
            // A store's client gives 1970 where there is no date. Two writes can share a second.
            None => (meta.last_modified.timestamp() as u64) << 1,
        };
        Self { version, written_at: meta.last_modified.timestamp_micros() }
    }
}

/// What a file has to be, with the meanings that [`Sample`] gives.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Listed {
    pub version: u64,
    pub at: i64,
}

impl Listed {
    pub fn of_sample(sample: &Sample) -> Self {
        Self { version: sample.version, at: sample.listed_at }
    }

    pub fn exactly(version: u64) -> Self {
        Self { version, at: 0 }
    }

    /// Whether every file that it admits has the same bytes.
    pub fn is_exact(self) -> bool {
        self.at == 0 && self.version % 2 == 1
    }

    pub fn admits(self, found: Stamp) -> bool {
        // A date cannot be compared with an ETag.
        let is_comparable = self.version != 0 && found.version != 0 && self.version % 2 == found.version % 2;
        match self.at {
            _ if is_comparable && self.version == found.version => true,
            0 => !is_comparable,
            at => found.written_at <= at,
        }
    }
}

//! How an imported pipeline reads its data.

use feedmill_proto::v1::{LastBatch, Reader};

use crate::error::Problem;

const LAST_BATCHES: [(&str, LastBatch); 4] =
    [("", LastBatch::Short), ("short", LastBatch::Short), ("pad", LastBatch::Pad), ("drop", LastBatch::Drop)];

/// The policy of a reader that a plan has checked.
pub fn last_batch(reader: &Reader) -> LastBatch {
    LAST_BATCHES
        .iter()
        .find(|(name, _)| *name == reader.last_batch)
        .map_or(LastBatch::Short, |&(_, policy)| policy)
}

pub(crate) fn check(reader: &Reader) -> Result<(), Problem> {
    if !LAST_BATCHES.iter().any(|(name, _)| *name == reader.last_batch) {
        return Err(Problem::unknown(
            "last_batch",
            &reader.last_batch,
            LAST_BATCHES[1..].iter().map(|(name, _)| *name),
        ));
    }
    if let Some(shard) = reader.shard.filter(|shard| shard.index >= shard.count) {
        return Err(Problem::new(
            format!("it reads shard {} of {}", shard.index, shard.count),
            "count shards from 0",
        ));
    }
    let Some(listing) = &reader.listing else { return Ok(()) };
    if !["dali", "rocal"].contains(&listing.rules.as_str()) {
        return Err(Problem::unknown("listing with the rules", &listing.rules, ["dali", "rocal"]));
    }
    if ![0, listing.files.len()].contains(&listing.labels.len()) {
        let cause = format!("it has {} labels for {} files", listing.labels.len(), listing.files.len());
        return Err(Problem::new(cause, "give one for each"));
    }
    match listing
        .file_patterns
        .iter()
        .chain(&listing.folder_patterns)
        .find(|pattern| pattern.contains(['?', '[']))
    {
        Some(pattern) => Err(Problem::new(format!("the pattern {pattern:?} has ? or ["), "use only *")),
        None => Ok(()),
    }
}

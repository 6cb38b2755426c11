//! The 512 bytes before each member of a tar shard.

use crate::storage::short_hash;

pub(crate) const SIZE: u64 = 512;

/// Covers the member's name and size but not its time or owner, so that the same data packed again
/// has the same digest.
pub(crate) fn hash(header: &[u8]) -> u32 {
    short_hash(&[&header[..100], &header[124..136]]) as u32
}

/// Covers a member's content as well.
pub(crate) fn checksum(header_hash: u32, content: &[u8]) -> u32 {
    header_hash ^ crc32fast::hash(content)
}

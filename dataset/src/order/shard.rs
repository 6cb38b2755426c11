//! One of the fixed shares into which DALI's and rocAL's readers cut a dataset.

use super::random::Key;
use crate::Shard;

/// A shard in one epoch.
pub(super) struct Share<'a> {
    pub shard: &'a Shard,
    pub rows: u64,
    pub epoch: u64,
}

impl Share<'_> {
    /// Every shard's epoch is as long as the largest shard, so that all take the same number of steps.
    pub fn epoch_length(shard: &Shard, rows: u64) -> u64 {
        rows.div_ceil(shard.count.into())
    }

    /// Where it starts, and its length.
    fn span(&self) -> (u64, u64) {
        let count = u128::from(self.shard.count);
        let index =
            (u128::from(self.shard.index) + if self.shard.moves_on { self.epoch.into() } else { 0 }) % count;
        let [start, end] = [index, index + 1].map(|index| (u128::from(self.rows) * index / count) as u64);
        (start, end - start)
    }

    pub fn len(&self) -> u64 {
        self.span().1
    }

    /// Past its end it reads on, or starts again if it stays on its shard. `shuffle` orders its own rows.
    pub fn row(&self, index: u64, shuffle: Option<Key>) -> u64 {
        let (start, len) = self.span();
        let place = match shuffle {
            _ if index >= len && self.shard.moves_on => (start + index) % self.rows,
            Some(key) => start + key.permute(index % len, len),
            None => start + index % len,
        };
        // All shards must agree on this order, and each may have a seed of its own.
        match (self.shard.mixes_each_epoch, self.shard.mixes_once) {
            (true, _) => Key::new("shards", &[self.epoch]).permute(place, self.rows),
            (_, true) => Key::new("shards", &[]).permute(place, self.rows),
            _ => place,
        }
    }
}

//! A map that keeps its most recently used entries within a budget of bytes.

use std::hash::{Hash, RandomState};

use lru::LruCache;

pub(crate) struct Recent<K, V> {
    entries: LruCache<K, (V, u64), RandomState>,
    used: u64,
    pub budget: u64,
}

impl<K: Hash + Eq, V> Recent<K, V> {
    pub fn new(budget: u64) -> Self {
        Self { entries: LruCache::unbounded_with_hasher(RandomState::new()), used: 0, budget }
    }

    pub fn get(&mut self, key: &K) -> Option<&V> {
        self.entries.get(key).map(|(value, _)| value)
    }

    pub fn free(&self) -> u64 {
        self.budget - self.used
    }

    /// Adds or replaces an entry, and gives the keys that had to go.
    pub fn insert(&mut self, key: K, value: V, bytes: u64) -> Vec<K> {
        self.used += bytes;
        self.used -= self.entries.put(key, (value, bytes)).map_or(0, |(_, replaced)| replaced);
        let mut evicted = Vec::new();
        while self.used > self.budget
            && let Some((key, (_, bytes))) = self.entries.pop_lru()
        {
            self.used -= bytes;
            evicted.push(key);
        }
        evicted
    }
}

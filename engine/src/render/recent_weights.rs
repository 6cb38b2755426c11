//! Keeps recent tables of weights. They depend on lengths alone, and a dataset's crops have a few hundred of those.

use std::{
    num::NonZero,
    sync::{Arc, LazyLock},
};

use lru::LruCache;
use parking_lot::Mutex;

use super::{
    Span,
    weights::{Scaling, Weights},
};

/// Together these keep 64 MiB at most, and about 6 MiB for photos.
const TABLES: NonZero<usize> = NonZero::new(2048).expect("it is not 0");
const MOST_TABLE_BYTES: usize = 32 << 10;

type Key = (Scaling, Span, Span);

static RECENT: LazyLock<Mutex<LruCache<Key, Arc<Weights>>>> =
    LazyLock::new(|| Mutex::new(LruCache::new(TABLES)));

/// What [`Scaling::weights`] gives.
pub(super) fn get(scaling: Scaling, pixels: Span, present: Span) -> Arc<Weights> {
    let key = (scaling, pixels, present);
    if let Some(weights) = RECENT.lock().get(&key) {
        return weights.clone();
    }
    let weights = Arc::new(scaling.weights(pixels, present));
    if size_of_val(&weights.table[..]) <= MOST_TABLE_BYTES {
        RECENT.lock().put(key, weights.clone());
    }
    weights
}

//! Keeps a forked child away from its parent's threads, locks and device, of which it has only dead copies.

use std::{
    ops::Deref,
    process,
    sync::atomic::{AtomicU32, Ordering::Relaxed},
};

use pyo3::PyResult;

use crate::error::FeedmillError;

/// The process that opened the first loader, or 0.
static OWNER: AtomicU32 = AtomicU32::new(0);

fn is_owner() -> bool {
    OWNER.compare_exchange(0, process::id(), Relaxed, Relaxed).err().is_none_or(|id| id == process::id())
}

/// Comes before anything that needs a thread or a lock.
pub(crate) fn refuse_forked() -> PyResult<()> {
    match is_owner() {
        true => Ok(()),
        false => Err(FeedmillError::new_err(
            "this process was forked from one that had opened a Feedmill loader, whose threads do not survive \
             a fork; use the loader in the parent, or start children with the \"spawn\" method",
        )),
    }
}

/// A value that a forked child leaks, since dropping it takes locks or joins threads.
pub(crate) struct ParentOnly<T>(Option<T>);

impl<T> ParentOnly<T> {
    pub fn new(value: T) -> Self {
        Self(Some(value))
    }
}

impl<T> Deref for ParentOnly<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.0.as_ref().expect("it is not dropped")
    }
}

impl<T> Drop for ParentOnly<T> {
    fn drop(&mut self) {
        if !is_owner() {
            std::mem::forget(self.0.take());
        }
    }
}

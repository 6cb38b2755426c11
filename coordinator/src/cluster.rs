//! The one owner of the [`State`]: every change is an [`Event`] that passes through here.

use std::{
    sync::atomic::{AtomicU64, Ordering},
    time::Instant,
};

use parking_lot::Mutex;

use crate::state::{CallId, Event, State};

#[derive(Default)]
pub(crate) struct Cluster {
    state: Mutex<State>,
    calls: AtomicU64,
}

impl Cluster {
    pub fn apply(&self, event: Event) {
        self.state.lock().apply(event, Instant::now());
    }

    pub fn read<T>(&self, read: impl FnOnce(&State) -> T) -> T {
        read(&self.state.lock())
    }

    pub fn call(&self) -> Call<'_> {
        Call { id: CallId(self.calls.fetch_add(1, Ordering::Relaxed)), cluster: self }
    }
}

/// A job's or a worker's open call. However it ends, the state forgets what it stood for.
pub(crate) struct Call<'a> {
    pub id: CallId,
    cluster: &'a Cluster,
}

impl Drop for Call<'_> {
    fn drop(&mut self) {
        self.cluster.apply(Event::Ended(self.id));
    }
}

//! The engine's host threads.

use std::{
    io,
    num::NonZero,
    sync::Arc,
    thread::{self, JoinHandle},
};

use crate::{prepare::Resources, queue::Queue};

pub(crate) fn cores() -> usize {
    thread::available_parallelism().map_or(1, NonZero::get)
}

/// They are joined when this is dropped: drivers crash if a process exits while threads are inside them.
pub(crate) struct Threads {
    pub queue: Arc<Queue>,
    handles: Vec<JoinHandle<()>>,
}

impl Threads {
    pub fn start(queue: Queue, resources: &Arc<Resources>) -> io::Result<Self> {
        let mut threads = Self { queue: Arc::new(queue), handles: Vec::new() };
        for crew in threads.queue.crews() {
            let (queue, resources) = (threads.queue.clone(), resources.clone());
            let thread = thread::Builder::new().name("prepare".to_owned());
            threads.handles.push(thread.spawn(move || queue.serve(crew, &resources))?);
        }
        Ok(threads)
    }
}

impl Drop for Threads {
    fn drop(&mut self) {
        self.queue.close();
        for handle in self.handles.drain(..) {
            let _ = handle.join();
        }
    }
}

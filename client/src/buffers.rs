//! The memory of tensors. It is recycled, because fresh pages cost more than the copy into them.
//!
//! A buffer returns to its pool only when its tensor is dropped, so a kept tensor is never overwritten.

use std::{
    any::Any,
    collections::VecDeque,
    io,
    sync::{Arc, Weak},
};

use parking_lot::Mutex;

use crate::Error;

/// Supplies a loader's tensors with memory, such as pinned memory. It is called on a thread that may block.
pub trait Allocator: Send + Sync {
    /// Returns at least `bytes` bytes.
    fn allocate(&self, bytes: usize) -> io::Result<Box<dyn Memory>>;

    /// Whether the loader may use memory again once its tensor is dropped. Otherwise it drops the memory too.
    fn is_recycled(&self) -> bool {
        true
    }
}

/// What an [`Allocator`] returns. As `dyn Any`, it gives the allocator's own type back.
pub trait Memory: AsRef<[u8]> + AsMut<[u8]> + Any + Send + Sync {}

impl<T: AsRef<[u8]> + AsMut<[u8]> + Any + Send + Sync> Memory for T {}

/// The default allocator.
pub(crate) struct Heap;

/// Array libraries take memory with this alignment without copying it.
const ALIGNMENT: usize = 64;

struct Aligned {
    bytes: Vec<u8>,
    start: usize,
}

impl Allocator for Heap {
    fn allocate(&self, bytes: usize) -> io::Result<Box<dyn Memory>> {
        let bytes: Vec<u8> = bytemuck::allocation::try_zeroed_vec(bytes + ALIGNMENT)
            .map_err(|()| io::Error::from(io::ErrorKind::OutOfMemory))?;
        Ok(Box::new(Aligned { start: bytes.as_ptr().align_offset(ALIGNMENT), bytes }))
    }
}

impl AsRef<[u8]> for Aligned {
    fn as_ref(&self) -> &[u8] {
        &self.bytes[self.start..]
    }
}

impl AsMut<[u8]> for Aligned {
    fn as_mut(&mut self) -> &mut [u8] {
        &mut self.bytes[self.start..]
    }
}

/// Buffers for one output. Those for up to `usual_bytes` all have that size.
pub(crate) struct Pool {
    allocator: Arc<dyn Allocator>,
    usual_bytes: usize,
    most_idle: usize,
    /// Oldest first, each with the size that was asked of the allocator.
    idle: Mutex<VecDeque<(usize, Box<dyn Memory>)>>,
}

impl Pool {
    pub fn new(allocator: Arc<dyn Allocator>, usual_bytes: usize, most_idle: usize) -> Arc<Self> {
        let most_idle = if allocator.is_recycled() { most_idle } else { 0 };
        Arc::new(Self { allocator, usual_bytes, most_idle, idle: Mutex::default() })
    }

    /// A buffer of `length` bytes, which still holds what its last user left.
    pub async fn take(self: &Arc<Self>, length: usize) -> Result<Buffer, Error> {
        // A little spare lets the next batch of about this size use it again.
        let bytes = if length <= self.usual_bytes { self.usual_bytes } else { length + length / 8 };
        let reused = {
            let mut idle = self.idle.lock();
            let suits = idle.iter().rposition(|(size, _)| (length..=bytes + bytes / 4).contains(size));
            suits.and_then(|index| idle.remove(index))
        };
        let (size, memory) = match reused {
            Some(reused) => reused,
            None => {
                let allocator = self.allocator.clone();
                let memory = tokio::task::spawn_blocking(move || allocator.allocate(bytes)).await;
                let memory = memory.unwrap_or_else(|panic| Err(io::Error::other(panic)));
                (bytes, memory.map_err(|cause| Error::Allocation { bytes, cause: Arc::new(cause) })?)
            }
        };
        Ok(Buffer { memory: Some(memory), size, length, pool: Arc::downgrade(self) })
    }
}

pub(crate) struct Buffer {
    /// Absent only during the drop.
    memory: Option<Box<dyn Memory>>,
    size: usize,
    length: usize,
    pool: Weak<Pool>,
}

impl Buffer {
    pub fn memory(&self) -> &dyn Memory {
        self.memory.as_deref().expect("it is not dropped")
    }

    pub fn bytes(&self) -> &[u8] {
        &self.memory().as_ref()[..self.length]
    }

    pub fn bytes_mut(&mut self) -> &mut [u8] {
        &mut self.memory.as_deref_mut().expect("it is not dropped").as_mut()[..self.length]
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        let Some(pool) = self.pool.upgrade() else { return };
        let mut idle = pool.idle.lock();
        idle.extend(self.memory.take().map(|memory| (self.size, memory)));
        let oldest = if idle.len() > pool.most_idle { idle.pop_front() } else { None };
        // Freeing memory can take long, or another lock.
        drop(idle);
        drop(oldest);
    }
}

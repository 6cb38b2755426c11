//! Host-visible buffers for uploads and read-backs. Making one is slow, so they are reused.

use std::{collections::VecDeque, sync::Arc};

use bytes::Bytes;
use parking_lot::Mutex;
use wgpu::{Buffer, BufferUsages};

const UPLOAD: BufferUsages = BufferUsages::MAP_WRITE.union(BufferUsages::COPY_SRC);
const READ_BACK: BufferUsages = BufferUsages::MAP_READ.union(BufferUsages::COPY_DST);

pub(super) struct Pool {
    device: wgpu::Device,
    idle_limit: u64,
    /// Oldest first. Upload buffers rest mapped, read-back buffers unmapped.
    idle: Mutex<VecDeque<Buffer>>,
}

impl Pool {
    pub fn new(device: wgpu::Device, idle_limit: u64) -> Self {
        Self { device, idle_limit, idle: Mutex::default() }
    }

    /// A mapped buffer of at least `bytes`.
    pub fn for_upload(&self, bytes: u64) -> Buffer {
        self.take(UPLOAD, bytes)
    }

    pub fn for_read_back(&self, bytes: u64) -> Buffer {
        self.take(READ_BACK, bytes)
    }

    fn take(&self, usage: BufferUsages, bytes: u64) -> Buffer {
        // Four sizes per doubling let nearly equal needs share buffers, and waste a fifth at most.
        let size = bytes.next_multiple_of((bytes.next_power_of_two() / 8).max(1 << 16));
        let mut idle = self.idle.lock();
        let found = idle.iter().rposition(|buffer| buffer.usage() == usage && buffer.size() == size);
        let reused = found.and_then(|index| idle.remove(index));
        // Only a miss evicts. Demand swings by more than the limit, and a steady job should never allocate.
        let mut evicted = Vec::new();
        while reused.is_none() && idle.iter().map(Buffer::size).sum::<u64>() > self.idle_limit {
            evicted.push(idle.pop_front());
        }
        drop((idle, evicted));
        reused.unwrap_or_else(|| {
            let descriptor =
                wgpu::BufferDescriptor { label: None, size, usage, mapped_at_creation: usage == UPLOAD };
            self.device.create_buffer(&descriptor)
        })
    }

    pub fn give_back(&self, buffer: Buffer) {
        if buffer.size() <= self.idle_limit / 4 {
            self.idle.lock().push_back(buffer);
        }
    }

    /// Lends out a mapped read-back buffer, which returns to the pool with the last slice of the result.
    pub fn lend(self: &Arc<Self>, buffer: Buffer, bytes: u64) -> Result<Bytes, wgpu::MapRangeError> {
        let view = buffer.get_mapped_range(..bytes)?;
        Ok(Bytes::from_owner(Loan { view, _returner: Returner { buffer, pool: self.clone() } }))
    }
}

/// Fields drop in order: the view must be gone before its buffer is unmapped.
struct Loan {
    view: wgpu::BufferView,
    _returner: Returner,
}

impl AsRef<[u8]> for Loan {
    fn as_ref(&self) -> &[u8] {
        &self.view
    }
}

struct Returner {
    buffer: Buffer,
    pool: Arc<Pool>,
}

impl Drop for Returner {
    fn drop(&mut self) {
        self.buffer.unmap();
        self.pool.give_back(self.buffer.clone());
    }
}

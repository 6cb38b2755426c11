//! Runs tasks on a wgpu device. Nothing here knows about images.
//!
//! All kernels work in one storage buffer, the *heap*, and find their arguments there. So jobs of any size,
//! from any batch, can share a dispatch, and no size or parameter ever forces a recompile.

mod adapter;
mod args;
mod buffers;
mod cuda;
mod device;
#[cfg(debug_assertions)]
mod faults;
mod kernel;
mod kernel_store;
mod parcel;
mod recorder;
mod submitter;
mod task;
mod timeline;
mod timer;

use std::sync::{Arc, mpsc};

pub use adapter::{AdapterSummary, adapter_for, adapters};
pub(crate) use args::{Wgsl, wgsl_struct};
use bytes::Bytes;
use device::Device;
pub use kernel::KernelCounts;
pub(crate) use kernel::{Kernel, Source};
pub(crate) use parcel::{PARCEL_BYTES, Parcel};
use parking_lot::MutexGuard;
pub(crate) use task::{Address, Task, empty};
pub use timeline::DeviceSpan;
use timeline::Timeline;

use crate::{EngineError, EngineOptions, Stats};

pub(crate) struct Gpu {
    device: Arc<Device>,
    kernels: kernel::Cache,
    submitter: submitter::Handle,
}

impl Gpu {
    /// `idle_bytes` bounds the transfer buffers that are kept for reuse.
    pub fn open(options: &EngineOptions, idle_bytes: u64) -> Result<Self, EngineError> {
        let device = Arc::new(Device::open(options, idle_bytes)?);
        Ok(Self {
            submitter: submitter::Handle::spawn(device.clone()),
            kernels: kernel::Cache::new(&device, options.kernel_cache.clone()),
            device,
        })
    }

    pub fn adapter(&self) -> &AdapterSummary {
        &self.device.adapter
    }

    pub fn check(&self) -> Result<(), EngineError> {
        self.device.check()
    }

    pub fn stats(&self) -> MutexGuard<'_, Stats> {
        self.device.stats.lock()
    }

    pub fn kernel_counts(&self) -> KernelCounts {
        self.kernels.counts()
    }

    pub fn record_timeline(&self) {
        *self.device.timeline.lock() = Some(Timeline::default());
    }

    pub fn take_timeline(&self) -> Vec<DeviceSpan> {
        self.device.timeline.lock().take().map(Timeline::into_spans).unwrap_or_default()
    }

    /// The most heap that one submission, and so one task, may take.
    pub fn heap_limit(&self) -> u64 {
        self.device.heap_limit
    }

    pub fn has_room_for(&self, heap_bytes: u64) -> bool {
        heap_bytes <= self.heap_limit()
    }

    pub fn compile(&self, source: Source) -> Result<Arc<Kernel>, EngineError> {
        self.kernels.get_or_compile(&self.device, source)
    }

    /// Blocks until the device has run the parcel, and gives each task's output.
    pub fn run(&self, parcel: Parcel) -> Result<Vec<Bytes>, EngineError> {
        let Some(sealed) = parcel.seal(&self.device) else { return Ok(Vec::new()) };
        let (reply, result) = mpsc::sync_channel(1);
        self.submitter.send(sealed, reply);
        result.recv().map_err(|_| EngineError::Panicked)?
    }

    pub fn run_one(&self, task: &mut Task) -> Result<Bytes, EngineError> {
        let mut parcel = Parcel::default();
        parcel.push(self, task)?;
        Ok(self.run(parcel)?.remove(0))
    }
}

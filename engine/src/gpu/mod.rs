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
mod records;
mod submitter;
mod task;
mod timeline;
mod timer;

use std::sync::{Arc, mpsc};

pub use adapter::{AdapterSummary, adapter_for, adapters};
pub(crate) use args::{Wgsl, wgsl_struct};
use bytes::Bytes;
pub(crate) use device::CPU_DEVICES;
use device::Device;
pub use kernel::KernelCounts;
pub(crate) use kernel::{Kernel, Source};
pub(crate) use parcel::{PARCEL_BYTES, Parcel};
use parking_lot::MutexGuard;
pub(crate) use task::{Address, Task, empty};
pub use timeline::DeviceSpan;
use timeline::Timeline;

use crate::{
    EngineError, EngineOptions, Stats,
    sharing::{Digest, Shift},
};

pub(crate) struct Gpu {
    /// Among the devices of its engine.
    pub number: usize,
    device: Arc<Device>,
    kernels: kernel::Cache,
    submitter: submitter::Handle,
}

impl Gpu {
    pub fn open(options: &EngineOptions) -> Result<Self, EngineError> {
        Ok(Self::on(Device::open(options, Arc::default())?, 0, options))
    }

    /// One that shares this device's statistics and failure.
    pub fn open_another(&self, number: usize, options: &EngineOptions) -> Result<Self, EngineError> {
        Ok(Self::on(Device::open(options, self.device.records.clone())?, number, options))
    }

    fn on(device: Device, number: usize, options: &EngineOptions) -> Self {
        let device = Arc::new(device);
        Self {
            number,
            submitter: submitter::Handle::spawn(device.clone()),
            kernels: kernel::Cache::new(&device, options.kernel_cache.clone()),
            device,
        }
    }

    pub fn adapter(&self) -> &AdapterSummary {
        &self.device.adapter
    }

    pub fn check(&self) -> Result<(), EngineError> {
        self.device.check()
    }

    pub fn fail(&self, cause: EngineError) -> EngineError {
        self.device.fail(cause)
    }

    pub fn culprit(&self) -> Option<Digest> {
        self.device.records.failure.get()?.culprit
    }

    pub fn stats(&self) -> MutexGuard<'_, Stats> {
        self.device.records.stats.lock()
    }

    pub fn kernel_counts(&self) -> KernelCounts {
        self.kernels.counts()
    }

    pub fn record_timeline(&self) {
        *self.device.records.timeline.lock() = Some(Timeline::default());
    }

    pub fn take_timeline(&self) -> Vec<DeviceSpan> {
        self.device.records.timeline.lock().take().map(Timeline::into_spans).unwrap_or_default()
    }

    /// The most heap that one submission, and so one task, may take.
    pub fn heap_limit(&self) -> u64 {
        self.device.heap_limit
    }

    pub fn has_room_for(&self, heap_bytes: u64) -> bool {
        heap_bytes <= self.heap_limit()
    }

    /// The most work in one submission while jobs share the engine.
    pub fn submission_work(&self) -> u64 {
        self.device.submission_work
    }

    /// The same for this job, now.
    pub fn work_limit(&self, shift: &Shift) -> u64 {
        self.device.work_limit(shift.account())
    }

    pub fn compile(&self, source: Source) -> Result<Arc<Kernel>, EngineError> {
        self.kernels.get_or_compile(&self.device, source)
    }

    /// Blocks until the device has run the parcel, and gives each task's output.
    pub fn run(&self, parcel: Parcel, shift: &Shift) -> Result<Vec<Bytes>, EngineError> {
        let Some(sealed) = parcel.seal(&self.device) else { return Ok(Vec::new()) };
        let (reply, result) = mpsc::sync_channel(1);
        shift.waiting(|| {
            let (account, suspect) = (shift.account().clone(), shift.suspect);
            self.submitter.send(submitter::Request { parcel: sealed, account, suspect, reply });
            result.recv().map_err(|_| EngineError::Panicked)?
        })
    }

    pub fn run_one(&self, task: &mut Task, shift: &Shift) -> Result<Bytes, EngineError> {
        let mut parcel = Parcel::default();
        parcel.push(self, task)?;
        Ok(self.run(parcel, shift)?.remove(0))
    }
}

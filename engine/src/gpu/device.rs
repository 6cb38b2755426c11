//! The open device, and its first failure, after which no result is trusted.

use std::{
    fmt::Display,
    sync::{Arc, OnceLock},
    time::{Duration, Instant},
};

use parking_lot::Mutex;

use super::{AdapterSummary, Timeline, adapter, buffers::Pool, task::Address, timer};
use crate::{EngineError, EngineOptions, Stats};

/// A device that has work and finishes none for this long has failed.
const HUNG_AFTER: Duration = Duration::from_secs(60);

pub(super) struct Device {
    pub adapter: AdapterSummary,
    pub wgpu: wgpu::Device,
    pub queue: wgpu::Queue,
    /// What all kernels bind: the heap, the assignments, and the heap twice more, for wide or atomic access.
    pub bindings: wgpu::BindGroupLayout,
    pub heap_limit: u64,
    pub buffers: Arc<Pool>,
    pub stats: Mutex<Stats>,
    /// Present while a profile is taken.
    pub timeline: Mutex<Option<Timeline>>,
    /// When it was given work or last finished some. `None` while it is idle.
    pub busy_since: Mutex<Option<Instant>>,
    failure: Arc<OnceLock<String>>,
}

impl Device {
    pub fn open(options: &EngineOptions, idle_bytes: u64) -> Result<Self, EngineError> {
        let (adapter, summary) = adapter::choose(options)?;
        let limits = adapter.limits();
        let descriptor = wgpu::DeviceDescriptor {
            required_features: adapter.features() & (timer::FEATURES | wgpu::Features::PIPELINE_CACHE),
            required_limits: limits.clone(),
            ..Default::default()
        };
        let (device, queue) = pollster::block_on(adapter.request_device(&descriptor))
            .map_err(|error| EngineError::Open { adapter: summary.to_string(), cause: error.to_string() })?;

        let failure = Arc::new(OnceLock::new());
        let (on_error, on_loss) = (failure.clone(), failure.clone());
        device.on_uncaptured_error(Arc::new(move |error| record(&on_error, error)));
        device.set_device_lost_callback(move |reason, message| {
            if reason != wgpu::DeviceLostReason::Destroyed {
                record(&on_loss, format!("it was lost ({message})"));
            }
        });

        let storage = |binding, read_only| wgpu::BindGroupLayoutEntry {
            binding,
            visibility: wgpu::ShaderStages::COMPUTE,
            ty: wgpu::BindingType::Buffer {
                ty: wgpu::BufferBindingType::Storage { read_only },
                has_dynamic_offset: false,
                min_binding_size: None,
            },
            count: None,
        };
        let entries = [storage(0, false), storage(1, true), storage(2, false), storage(3, false)];
        // While the heap grows, its predecessor may still be in use.
        let heap_limit = (options.gpu_memory / 2)
            .min(limits.max_storage_buffer_binding_size)
            .min(limits.max_buffer_size)
            .min(Address::REACH_BYTES);
        Ok(Self {
            adapter: summary,
            bindings: device.create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor {
                label: None,
                entries: &entries,
            }),
            heap_limit: heap_limit / 4096 * 4096,
            buffers: Arc::new(Pool::new(device.clone(), idle_bytes)),
            wgpu: device,
            queue,
            stats: Mutex::default(),
            timeline: Mutex::default(),
            busy_since: Mutex::default(),
            failure,
        })
    }

    pub fn check(&self) -> Result<(), EngineError> {
        if self.busy_since.lock().is_some_and(|since| since.elapsed() > HUNG_AFTER) {
            record(&self.failure, format_args!("it has finished nothing for {HUNG_AFTER:?}"));
        }
        self.failure.get().map_or(Ok(()), |cause| Err(EngineError::Device(cause.clone())))
    }

    /// Records a failure, and gives the first one, which is the cause of the rest.
    pub fn fail(&self, cause: impl Display) -> EngineError {
        record(&self.failure, cause);
        self.check().expect_err("a failure is recorded")
    }
}

fn record(failure: &OnceLock<String>, cause: impl Display) {
    if failure.set(cause.to_string()).is_ok() {
        tracing::error!(%cause, "the compute device failed");
    }
}

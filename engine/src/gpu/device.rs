//! The open device, and its first failure, after which no result is trusted.

use std::{
    fmt::Display,
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;

use super::{AdapterSummary, adapter, buffers::Pool, records::Records, task::Address, timer};
use crate::{
    EngineError, EngineOptions,
    sharing::{Account, Digest},
    threads::cores,
};

/// A device that has work and finishes none for this long has failed.
const HUNG_AFTER: Duration = Duration::from_secs(60);

/// No submission takes this long, unless its code is at fault. A GPU's driver gives up on one soon after.
const STUCK_AFTER: Duration = Duration::from_secs(1);

/// The most that an engine opens on a CPU adapter. They share its memory.
pub(crate) const CPU_DEVICES: usize = 5;

/// About 10 ms of work, where reading a pixel is 1: on one core through lavapipe, and on an ordinary GPU.
const SUBMISSION_WORK_PER_CORE: u64 = 2_000_000;
const SUBMISSION_WORK_ON_A_GPU: u64 = 1_000_000_000;
/// A job that is alone holds up nobody but a newcomer, so its submissions may be so many times as long.
const LONE_FACTOR: u64 = 10;

pub(super) struct Device {
    pub adapter: AdapterSummary,
    pub wgpu: wgpu::Device,
    pub queue: wgpu::Queue,
    /// What all kernels bind: the heap, the assignments, and the heap twice more, for wide or atomic access.
    pub bindings: wgpu::BindGroupLayout,
    pub heap_limit: u64,
    pub submission_work: u64,
    pub buffers: Arc<Pool>,
    pub records: Arc<Records>,
    /// `None` while it is idle.
    pub activity: Arc<Mutex<Option<Activity>>>,
}

#[derive(Clone, Copy)]
pub(super) struct Activity {
    /// When the device was given work or last finished some.
    pub since: Instant,
    /// The plan with bulky code that has the device to itself.
    pub suspect: Option<Digest>,
}

impl Activity {
    pub fn start(suspect: Option<Digest>) -> Self {
        Self { since: Instant::now(), suspect }
    }

    /// Who is to blame if the device fails now.
    fn culprit(self) -> Option<Digest> {
        self.suspect.filter(|_| self.since.elapsed() > STUCK_AFTER)
    }
}

impl Device {
    pub fn open(options: &EngineOptions, records: Arc<Records>) -> Result<Self, EngineError> {
        let (adapter, summary) = adapter::choose(options)?;
        let limits = adapter.limits();
        let descriptor = wgpu::DeviceDescriptor {
            required_features: adapter.features() & (timer::FEATURES | wgpu::Features::PIPELINE_CACHE),
            required_limits: limits.clone(),
            ..Default::default()
        };
        let (device, queue) = pollster::block_on(adapter.request_device(&descriptor))
            .map_err(|error| EngineError::Open { adapter: summary.to_string(), cause: error.to_string() })?;

        let activity = Arc::new(Mutex::new(None));
        let (on_error, on_loss, running) = (records.clone(), records.clone(), activity.clone());
        device.on_uncaptured_error(Arc::new(move |error| on_error.fail(error, None)));
        device.set_device_lost_callback(move |reason, message| {
            if reason != wgpu::DeviceLostReason::Destroyed {
                on_loss.fail(format!("it was lost ({message})"), running.lock().and_then(Activity::culprit));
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
        let (devices, submission_work) = match summary.is_cpu {
            true => (CPU_DEVICES as u64, SUBMISSION_WORK_PER_CORE * cores() as u64),
            false => (1, SUBMISSION_WORK_ON_A_GPU),
        };
        // While a heap grows, its predecessor may still be in use.
        let heap_limit = (options.gpu_memory / (devices + 1))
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
            submission_work: options.submission_work.unwrap_or(submission_work),
            buffers: Arc::new(Pool::new(device.clone(), options.host_memory / 4 / devices)),
            wgpu: device,
            queue,
            records,
            activity,
        })
    }

    /// The most work in a submission of this job.
    pub fn work_limit(&self, account: &Account) -> u64 {
        self.submission_work.saturating_mul(if account.is_alone() { LONE_FACTOR } else { 1 })
    }

    pub fn check(&self) -> Result<(), EngineError> {
        if let Some(hung) = self.activity.lock().filter(|activity| activity.since.elapsed() > HUNG_AFTER) {
            self.records.fail(format_args!("it has finished nothing for {HUNG_AFTER:?}"), hung.culprit());
        }
        self.records.failure.get().map_or(Ok(()), |failure| Err(EngineError::Device(failure.cause.clone())))
    }

    /// Records a failure, and gives the first one, which is the cause of the rest.
    pub fn fail(&self, cause: impl Display) -> EngineError {
        self.records.fail(cause, self.activity.lock().and_then(Activity::culprit));
        self.check().expect_err("a failure is recorded")
    }
}

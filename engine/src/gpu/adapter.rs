//! Finds the compute adapters, and chooses one.

use std::{env, fmt, sync::LazyLock};

use ash::vk;
use wgpu::DeviceType;

use super::cuda;
use crate::{EngineError, EngineOptions};

/// Drivers cope badly with instances that come and go on several threads, so a process has one.
static INSTANCE: LazyLock<wgpu::Instance> = LazyLock::new(|| {
    let flags = wgpu::InstanceFlags::empty().with_env();
    wgpu::Instance::new(wgpu::InstanceDescriptor {
        flags,
        ..wgpu::InstanceDescriptor::new_without_display_handle()
    })
});

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct AdapterSummary {
    pub name: String,
    pub driver: String,
    pub backend: String,
    /// Whether it is a software adapter, such as Mesa's lavapipe.
    pub is_cpu: bool,
    /// The maker's PCI id.
    pub vendor: u32,
    /// The same as CUDA and `nvidia-smi` give. Only Vulkan has one.
    pub uuid: Option<[u8; 16]>,
}

impl AdapterSummary {
    fn of(adapter: &wgpu::Adapter) -> Self {
        let info = adapter.get_info();
        Self {
            name: info.name,
            driver: format!("{} {}", info.driver, info.driver_info).trim().to_owned(),
            backend: info.backend.to_string(),
            is_cpu: info.device_type == DeviceType::Cpu,
            vendor: info.vendor,
            uuid: uuid(adapter),
        }
    }

    /// The UUID as `nvidia-smi -L` writes it.
    pub fn uuid_text(&self) -> Option<String> {
        let digits = format!("{:032x}", u128::from_be_bytes(self.uuid?));
        Some(format!("GPU-{}", [0..8, 8..12, 12..16, 16..20, 20..32].map(|group| &digits[group]).join("-")))
    }

    /// Whether the UUID, after its `GPU-`, has this start.
    pub(super) fn has_uuid(&self, start: &str) -> bool {
        !start.is_empty()
            && self.uuid_text().is_some_and(|text| text["GPU-".len()..].starts_with(&start.to_lowercase()))
    }
}

fn uuid(adapter: &wgpu::Adapter) -> Option<[u8; 16]> {
    let mut ids = vk::PhysicalDeviceIDProperties::default();
    // SAFETY: it only reads properties of a live adapter, with a call that Vulkan 1.1 has.
    unsafe {
        let adapter = adapter.as_hal::<wgpu::hal::api::Vulkan>()?;
        let instance = adapter.shared_instance();
        (instance.instance_api_version() >= vk::API_VERSION_1_1).then_some(())?;
        let mut properties = vk::PhysicalDeviceProperties2::default().push_next(&mut ids);
        instance
            .raw_instance()
            .get_physical_device_properties2(adapter.raw_physical_device(), &mut properties);
    }
    Some(ids.device_uuid)
}

impl fmt::Display for AdapterSummary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = if self.is_cpu { "CPU" } else { "GPU" };
        write!(f, "{} [{kind}, {}, {}]", self.name, self.backend, self.driver)
    }
}

/// This machine's adapters, strongest kind first.
pub fn adapters() -> Vec<AdapterSummary> {
    ranked().iter().map(AdapterSummary::of).collect()
}

/// The number of the adapter that is CUDA's device `ordinal`, as this process counts them. Without an ordinal,
/// that of the default adapter: the strongest, or the first that `CUDA_VISIBLE_DEVICES` names.
pub fn adapter_for(ordinal: Option<usize>, adapters: &[AdapterSummary]) -> Result<usize, EngineError> {
    match ordinal {
        _ if adapters.is_empty() => Err(EngineError::NoAdapter),
        None if env::var_os(cuda::VARIABLE).is_none() => Ok(0),
        _ => cuda::adapter_of(ordinal.unwrap_or(0), adapters).ok_or(EngineError::Hidden),
    }
}

fn ranked() -> Vec<wgpu::Adapter> {
    let mut adapters = pollster::block_on(INSTANCE.enumerate_adapters(wgpu::Backends::PRIMARY));
    adapters.sort_by_key(|adapter| match adapter.get_info().device_type {
        DeviceType::DiscreteGpu => 0,
        DeviceType::VirtualGpu | DeviceType::Other => 1,
        DeviceType::IntegratedGpu => 2,
        DeviceType::Cpu => 3,
    });
    adapters
}

pub(super) fn choose(options: &EngineOptions) -> Result<(wgpu::Adapter, AdapterSummary), EngineError> {
    let mut adapters = ranked();
    let mut summaries: Vec<_> = adapters.iter().map(AdapterSummary::of).collect();
    let index = match options.adapter.as_deref().filter(|_| !adapters.is_empty()) {
        Some(wanted) => find(wanted, &summaries)?,
        None => adapter_for(None, &summaries)?,
    };
    let summary = summaries.swap_remove(index);
    if options.require_gpu && summary.is_cpu {
        return Err(EngineError::NoGpu(summary.to_string()));
    }
    Ok((adapters.swap_remove(index), summary))
}

fn find(wanted: &str, adapters: &[AdapterSummary]) -> Result<usize, EngineError> {
    let by_number = wanted.parse().ok().filter(|&index| index < adapters.len());
    // A digit alone would match by accident, as in "H100".
    let is_named = |adapter: &AdapterSummary| {
        wanted.len() > 2 && adapter.name.to_lowercase().contains(&wanted.to_lowercase())
            || wanted.strip_prefix("GPU-").is_some_and(|start| adapter.has_uuid(start))
    };
    by_number.or_else(|| adapters.iter().position(is_named)).ok_or_else(|| {
        let found: Vec<_> =
            adapters.iter().enumerate().map(|(index, each)| format!("{index}: {each}")).collect();
        EngineError::NoSuchAdapter { wanted: wanted.to_owned(), found: found.join("; ") }
    })
}

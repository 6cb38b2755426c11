//! Finds the compute adapters, and chooses one.

use std::{fmt, sync::LazyLock};

use wgpu::DeviceType;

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
}

impl AdapterSummary {
    fn of(adapter: &wgpu::Adapter) -> Self {
        let info = adapter.get_info();
        Self {
            name: info.name,
            driver: format!("{} {}", info.driver, info.driver_info).trim().to_owned(),
            backend: info.backend.to_string(),
            is_cpu: info.device_type == DeviceType::Cpu,
        }
    }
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
    if adapters.is_empty() {
        return Err(EngineError::NoAdapter);
    }
    let index = options.adapter.as_deref().map_or(Ok(0), |wanted| find(wanted, &summaries))?;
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
    };
    by_number.or_else(|| adapters.iter().position(is_named)).ok_or_else(|| {
        let found: Vec<_> =
            adapters.iter().enumerate().map(|(index, each)| format!("{index}: {each}")).collect();
        EngineError::NoSuchAdapter { wanted: wanted.to_owned(), found: found.join("; ") }
    })
}

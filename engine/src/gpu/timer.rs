//! Measures the device's time in each stage of a submission.

use std::time::Duration;

use wgpu::{BufferUsages, Features};

use super::device::Device;

pub(super) const FEATURES: Features =
    Features::TIMESTAMP_QUERY.union(Features::TIMESTAMP_QUERY_INSIDE_ENCODERS);
/// Stages past this many go untimed.
const STAMPS: u32 = 128;

pub(super) struct Timer {
    queries: wgpu::QuerySet,
    resolved: wgpu::Buffer,
    pub read_back: wgpu::Buffer,
    /// The stage that ends at each stamp.
    stages: Vec<String>,
}

impl Timer {
    /// `None` if the adapter has no timestamps.
    pub fn new(device: &Device) -> Option<Self> {
        let buffer = |usage| {
            let size = u64::from(STAMPS * wgpu::QUERY_SIZE);
            device.wgpu.create_buffer(&wgpu::BufferDescriptor {
                label: None,
                size,
                usage,
                mapped_at_creation: false,
            })
        };
        let queries = wgpu::QuerySetDescriptor { label: None, ty: wgpu::QueryType::Timestamp, count: STAMPS };
        device.wgpu.features().contains(FEATURES).then(|| Self {
            queries: device.wgpu.create_query_set(&queries),
            resolved: buffer(BufferUsages::QUERY_RESOLVE | BufferUsages::COPY_SRC),
            read_back: buffer(BufferUsages::MAP_READ | BufferUsages::COPY_DST),
            stages: Vec::new(),
        })
    }

    /// Marks the end of a stage. The first mark only starts the clock.
    pub fn mark(&mut self, encoder: &mut wgpu::CommandEncoder, stage: &str) {
        if self.stages.len() < STAMPS as usize {
            encoder.write_timestamp(&self.queries, self.stages.len() as u32);
            self.stages.push(stage.to_owned());
        }
    }

    pub fn resolve(&self, encoder: &mut wgpu::CommandEncoder) {
        encoder.resolve_query_set(&self.queries, 0..self.stages.len() as u32, &self.resolved, 0);
        encoder.copy_buffer_to_buffer(&self.resolved, 0, &self.read_back, 0, None);
    }

    /// Adds the times in the mapped read-back buffer to the statistics, and readies the timer for reuse.
    pub fn collect(&mut self, device: &Device) -> Result<(), wgpu::MapRangeError> {
        let stamps: Vec<u64> = bytemuck::pod_collect_to_vec(&self.read_back.get_mapped_range(..)?);
        self.read_back.unmap();
        let tick_nanoseconds = f64::from(device.queue.get_timestamp_period());
        let time = |ticks: u64| Duration::from_nanos((ticks as f64 * tick_nanoseconds) as u64);
        let (mut stats, mut timeline) = (device.records.stats.lock(), device.records.timeline.lock());
        for (stage, pair) in self.stages.drain(..).skip(1).zip(stamps.windows(2)) {
            let ticks = pair[1].saturating_sub(pair[0]);
            if let Some(timeline) = &mut *timeline {
                timeline.push(&stage, time(pair[0])..time(pair[0] + ticks));
            }
            *stats.device_time.entry(stage).or_default() += time(ticks);
        }
        Ok(())
    }
}

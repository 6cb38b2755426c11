//! Counters of what an engine has done since it started.

use std::{collections::BTreeMap, time::Duration};

#[derive(Debug, Clone, Default)]
pub struct Stats {
    /// Images that the shaders decoded.
    pub shader_decodes: u64,
    /// Images that a library decoded on the host, fall-backs included.
    pub host_decodes: u64,
    /// Images that the shaders gave up on, because their data is damaged or never synchronised.
    pub fallbacks: u64,
    pub submissions: u64,
    /// Time of the host's threads in reading files.
    pub read_time: Duration,
    /// Time of the host's threads in parsing or decoding files, and in lowering them to tasks.
    pub lower_time: Duration,
    /// Time of the host's threads in copying tasks to upload buffers.
    pub stage_time: Duration,
    /// The device's time in each kernel and transfer. Empty if the adapter has no timestamps.
    pub device_time: BTreeMap<String, Duration>,
}

impl Stats {
    /// Adds the counters that one host thread has gathered.
    pub(crate) fn add_host(&mut self, other: &Self) {
        self.shader_decodes += other.shader_decodes;
        self.host_decodes += other.host_decodes;
        self.fallbacks += other.fallbacks;
        self.read_time += other.read_time;
        self.lower_time += other.lower_time;
        self.stage_time += other.stage_time;
    }
}

//! Counters of what an engine has done since it started.

use std::{collections::BTreeMap, fmt, time::Duration};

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
    pub fn images(&self) -> u64 {
        self.shader_decodes + self.host_decodes
    }

    pub fn host_time(&self) -> [(&'static str, Duration); 3] {
        [("read", self.read_time), ("parse or decode", self.lower_time), ("stage", self.stage_time)]
    }

    /// What was done between an `earlier` reading and this one.
    pub fn since(&self, earlier: &Self) -> Self {
        let elapsed = |(stage, &time): (&String, &Duration)| {
            (stage.clone(), time - earlier.device_time.get(stage).copied().unwrap_or_default())
        };
        Self {
            shader_decodes: self.shader_decodes - earlier.shader_decodes,
            host_decodes: self.host_decodes - earlier.host_decodes,
            fallbacks: self.fallbacks - earlier.fallbacks,
            submissions: self.submissions - earlier.submissions,
            read_time: self.read_time - earlier.read_time,
            lower_time: self.lower_time - earlier.lower_time,
            stage_time: self.stage_time - earlier.stage_time,
            device_time: self.device_time.iter().map(elapsed).collect(),
        }
    }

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

/// The counts, then a table of microseconds per image.
impl fmt::Display for Stats {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { shader_decodes, host_decodes, fallbacks, submissions, .. } = self;
        write!(f, "{shader_decodes} images decoded by shaders, {host_decodes} on the host ")?;
        write!(f, "({fallbacks} fall-backs), in {submissions} submissions")?;
        let images = self.images().max(1) as f64;
        let host = self.host_time();
        let device = self.device_time.iter().map(|(stage, &time)| ("device", stage.as_str(), time));
        for (side, stage, time) in host.into_iter().map(|(stage, time)| ("host", stage, time)).chain(device) {
            write!(f, "\n  {side:<7}{stage:<22}{:>9.2} µs/image", time.as_secs_f64() * 1e6 / images)?;
        }
        Ok(())
    }
}

//! Tasks that share one upload and one read-back.

use std::ops::Range;

use bytes::Bytes;

use super::{Gpu, Task, device::Device, task::Job};
use crate::{EngineError, sharing::Shift};

/// The most input, and the most output, in a parcel of several tasks.
pub(crate) const PARCEL_BYTES: usize = 8 << 20;

/// A size or an offset in each of the three spaces, in words.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Words {
    pub input: u64,
    pub scratch: u64,
    pub output: u64,
}

impl Words {
    fn of(task: &Task) -> Self {
        Self { input: task.input_words(), scratch: task.scratch_words, output: task.output_words }
    }

    pub fn plus(self, other: Self) -> Self {
        Self {
            input: self.input + other.input,
            scratch: self.scratch + other.scratch,
            output: self.output + other.output,
        }
    }

    pub fn heap_bytes(self) -> u64 {
        4 * (self.input + self.scratch + self.output)
    }

    fn is_outsize(self) -> bool {
        4 * self.input.max(self.output) > PARCEL_BYTES as u64
    }
}

/// A task without its input, which is in the parcel's upload buffer.
pub(super) struct Staged {
    pub start: Words,
    output_bytes: Range<usize>,
    pub jobs: Vec<Job>,
}

#[derive(Default)]
pub(crate) struct Parcel {
    /// Taken from the pool for the first task.
    upload: Option<wgpu::Buffer>,
    size: Words,
    work: u64,
    tasks: Vec<Staged>,
}

/// A parcel whose buffers are ready for the device.
pub(super) struct Sealed {
    pub upload: wgpu::Buffer,
    pub read_back: wgpu::Buffer,
    pub size: Words,
    pub work: u64,
    pub tasks: Vec<Staged>,
}

impl Parcel {
    pub fn has_room_for(&self, gpu: &Gpu, task: &Task, shift: &Shift) -> bool {
        let size = self.size.plus(Words::of(task));
        let is_brief = self.work + task.work() <= gpu.work_limit(shift);
        self.tasks.is_empty() || (is_brief && !size.is_outsize() && gpu.has_room_for(size.heap_bytes()))
    }

    /// Whether its one task is larger than a usual parcel.
    pub fn is_outsize(&self) -> bool {
        self.size.is_outsize()
    }

    /// Copies the task's input to the upload buffer, and takes its jobs.
    pub fn push(&mut self, gpu: &Gpu, task: &mut Task) -> Result<(), EngineError> {
        let start = self.size;
        self.size = start.plus(Words::of(task));
        self.work += task.work();
        let capacity = (4 * self.size.input).max(PARCEL_BYTES as u64);
        let upload = self.upload.get_or_insert_with(|| gpu.device.buffers.for_upload(capacity));
        let view = upload.get_mapped_range_mut(4 * start.input..4 * self.size.input);
        view.map_err(|error| gpu.device.fail(error))?.slice(..task.input.len()).copy_from_slice(&task.input);
        let output_bytes = 4 * start.output as usize..4 * self.size.output as usize;
        self.tasks.push(Staged { start, output_bytes, jobs: std::mem::take(&mut task.jobs) });
        Ok(())
    }

    /// An empty parcel gives `None`.
    pub(super) fn seal(self, device: &Device) -> Option<Sealed> {
        let upload = self.upload?;
        upload.unmap();
        let read_back = device.buffers.for_read_back(4 * self.size.output);
        Some(Sealed { upload, read_back, size: self.size, work: self.work, tasks: self.tasks })
    }
}

impl Sealed {
    /// Gives each task's output, once the device has run the parcel and both buffers are mapped.
    pub fn open(self, device: &Device) -> Result<Vec<Bytes>, EngineError> {
        device.buffers.give_back(self.upload);
        let output =
            device.buffers.lend(self.read_back, 4 * self.size.output).map_err(|error| device.fail(error))?;
        Ok(self.tasks.into_iter().map(|task| output.slice(task.output_bytes)).collect())
    }
}

//! One sample's GPU work as plain data: bytes to upload, room to work in, and jobs to run.

use std::sync::Arc;

use bytemuck::{Pod, Zeroable};

use super::{Kernel, Wgsl};

pub(super) const SPACE_SHIFT: u32 = 30;
pub(super) const INPUT: u32 = 0;
pub(super) const SCRATCH: u32 = 1;
const OUTPUT: u32 = 2;
/// Areas start on cache lines, so that neighbouring threads share as few as possible.
const LINE_WORDS: u64 = 32;

/// A word in one of a task's three spaces: its input, its scratch memory or its output.
#[derive(Debug, Clone, Copy, Default, Pod, Zeroable)]
#[repr(transparent)]
pub(crate) struct Address(u32);

impl Address {
    pub(super) const REACH_BYTES: u64 = 4 << SPACE_SHIFT;

    fn new(space: u32, word: u64) -> Self {
        Self(space << SPACE_SHIFT | word as u32)
    }

    pub fn offset(self, words: i64) -> Self {
        Self(self.0.wrapping_add(words as u32))
    }

    /// Where an address from [`Task::output`] lies in the task's result.
    pub fn output_byte(self) -> usize {
        (self.0 ^ OUTPUT << SPACE_SHIFT) as usize * 4
    }
}

pub(super) struct Job {
    /// Jobs run in rising order of rank. Those of one rank are independent of each other.
    pub rank: u32,
    pub kernel: Arc<Kernel>,
    /// The word of the input at which its arguments start.
    pub args: u32,
    pub groups: u32,
}

#[derive(Default)]
pub(crate) struct Task {
    pub(super) input: Vec<u8>,
    pub(super) scratch_words: u64,
    pub(super) output_words: u64,
    pub(super) jobs: Vec<Job>,
    /// An estimate of what its jobs do, beyond touching its memory once. Reading a pixel is 1.
    pub computing: u64,
}

impl Task {
    /// Empties the task, and keeps up to `kept_bytes` of its memory.
    pub fn clear(&mut self, kept_bytes: usize) {
        empty(&mut self.input, kept_bytes);
        self.jobs.clear();
        (self.scratch_words, self.output_words, self.computing) = (0, 0, 0);
    }

    pub fn upload<T: Pod>(&mut self, values: &[T]) -> Address {
        self.upload_with(|input| input.extend_from_slice(bytemuck::cast_slice(values))).0
    }

    /// Uploads the bytes that `append` adds to the vector.
    pub fn upload_with<R>(&mut self, append: impl FnOnce(&mut Vec<u8>) -> R) -> (Address, R) {
        let address = Address::new(INPUT, self.input.len() as u64 / 4);
        let result = append(&mut self.input);
        self.input.resize(self.input.len().next_multiple_of(4), 0);
        (address, result)
    }

    /// Room that only kernels see. It starts out with stale content.
    pub fn scratch(&mut self, words: u64) -> Address {
        Address::new(SCRATCH, allocate(&mut self.scratch_words, words))
    }

    /// Room that is read back. It starts out with stale content.
    pub fn output(&mut self, words: u64) -> Address {
        Address::new(OUTPUT, allocate(&mut self.output_words, words))
    }

    pub fn job(&mut self, rank: u32, kernel: &Arc<Kernel>, args: impl Wgsl, groups: u32) {
        if groups > 0 {
            let args = self.upload(&[args]).0;
            self.jobs.push(Job { rank, kernel: kernel.clone(), args, groups });
        }
    }

    pub(super) fn input_words(&self) -> u64 {
        (self.input.len() as u64 / 4).next_multiple_of(LINE_WORDS)
    }

    pub(super) fn work(&self) -> u64 {
        self.computing + self.heap_bytes() / 4
    }

    pub fn output_bytes(&self) -> u64 {
        4 * self.output_words
    }

    pub fn heap_bytes(&self) -> u64 {
        4 * (self.input_words() + self.scratch_words + self.output_words)
    }
}

/// Lets go of a buffer that has grown past `kept_bytes`. Shrinking it would copy that much.
pub(crate) fn empty(buffer: &mut Vec<u8>, kept_bytes: usize) {
    buffer.clear();
    if buffer.capacity() > kept_bytes {
        *buffer = Vec::new();
    }
}

fn allocate(used: &mut u64, words: u64) -> u64 {
    std::mem::replace(used, *used + words.next_multiple_of(LINE_WORDS))
}

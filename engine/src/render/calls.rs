//! The arguments of render kernels, as they lie in a task's input.

use super::{OnDevice, storage::QUAD, surface::area};
use crate::gpu::{Address, Task, wgsl_struct};

wgsl_struct! {
    /// Pixel `(x, y)` is number `origin + x·step.x + y·step.y` of those at `base`.
    pub(super) struct Image {
        base: Address,
        origin: i32,
        step: [i32; 2],
        extent: [u32; 2],
        /// The pixels from one plane to the next.
        plane: u32,
    }
}

wgsl_struct! {
    /// One use of a routine.
    pub(super) struct Call {
        routine: u32,
        params: Address,
        list: Address,
        list_length: u32,
        seed: u32,
        other: Image,
    }
}

wgsl_struct! {
    pub(super) struct Render {
        source: Image,
        vertical: u32,
        weights: Address,
        taps: u32,
        gather: Address,
        /// Where a gather that has only a window of its source notes what each thread read.
        reach: Address,
        /// The result's pixel `p` is the reader's pixel `origin + direction·p`, or black if that is outside `extent`.
        origin: [i32; 2],
        direction: [i32; 2],
        extent: [u32; 2],
        calls: Address,
        call_count: u32,
        /// The result may be a part of the image that routines see. These are its first pixel, and that image's size.
        first: [i32; 2],
        size: [i32; 2],
        result: Address,
        width: u32,
        items: u32,
        per_thread: u32,
    }
}

wgsl_struct! {
    pub(super) struct Histogram {
        source: Image,
        parts: u32,
        /// Four rows of 256 for each part.
        counts: Address,
        call: Address,
        result: Address,
    }
}

impl From<OnDevice> for Image {
    fn from(OnDevice { base, surface, plane }: OnDevice) -> Self {
        let step = surface.step.map(|step| step as i32);
        Self { base, origin: surface.origin as i32, step, extent: surface.extent, plane }
    }
}

impl Call {
    pub fn new(call: &feedmill_pipeline::Call, task: &mut Task) -> Self {
        Self {
            routine: call.routine as u32,
            params: task.upload(&call.words),
            list: task.upload(&call.list),
            list_length: call.list.len() as u32,
            seed: call.seed,
            other: Image::default(),
        }
    }
}

/// The quads that an image takes.
pub(super) fn items(extent: [u32; 2]) -> u32 {
    area(extent).div_ceil(QUAD.into()) as u32
}

//! Lays parcels out in the heap, and records their commands: uploads, one dispatch per kernel and rank, read-backs.

use std::{collections::BTreeMap, num::NonZero};

use wgpu::{Buffer, BufferUsages, CommandEncoder};

use super::{
    Kernel,
    device::Device,
    kernel::{ASSIGNMENT_BYTES, assign},
    parcel::{Sealed, Words},
    timer::Timer,
};

/// The most workgroups along one axis of a dispatch, on every adapter.
const GRID_WIDTH: u32 = 65_535;
/// A binding offset that every adapter accepts.
const BINDING_ALIGNMENT: usize = 256;

/// The queue runs submissions one after the other, so they all use the same two buffers.
#[derive(Default)]
pub(super) struct Recorder {
    heap: Option<Buffer>,
    assignments: Option<Buffer>,
}

struct Dispatch<'a> {
    kernel: &'a Kernel,
    assignments: Vec<u8>,
}

impl Dispatch<'_> {
    fn padded_bytes(&self) -> u64 {
        self.assignments.len().next_multiple_of(BINDING_ALIGNMENT) as u64
    }
}

impl Recorder {
    pub fn record(
        &mut self,
        device: &Device,
        parcels: &[&Sealed],
        mut timer: Option<&mut Timer>,
    ) -> wgpu::CommandBuffer {
        let (starts, heap_bytes) = lay_out(parcels);
        let dispatches = gather_jobs(parcels, &starts);
        let heap = grown(device, &mut self.heap, heap_bytes);
        let assignments =
            grown(device, &mut self.assignments, dispatches.iter().map(Dispatch::padded_bytes).sum());

        let mut encoder = device.wgpu.create_command_encoder(&Default::default());
        let mut mark = |encoder: &mut CommandEncoder, stage: &str| {
            timer.iter_mut().for_each(|timer| timer.mark(encoder, stage));
        };
        mark(&mut encoder, "");
        for (parcel, start) in parcels.iter().zip(&starts) {
            encoder.copy_buffer_to_buffer(&parcel.upload, 0, heap, 4 * start.input, 4 * parcel.size.input);
        }
        mark(&mut encoder, "upload");

        let mut offset = 0;
        for dispatch in &dispatches {
            device.queue.write_buffer(assignments, offset, &dispatch.assignments);
            let size = NonZero::new(dispatch.assignments.len() as u64);
            let mut bindings = std::array::from_fn(|_| heap.as_entire_buffer_binding());
            bindings[1] = wgpu::BufferBinding { buffer: assignments, offset, size };
            record_dispatch(device, &mut encoder, dispatch, bindings);
            mark(&mut encoder, &dispatch.kernel.name);
            offset += dispatch.padded_bytes();
        }

        for (parcel, start) in parcels.iter().zip(&starts) {
            encoder.copy_buffer_to_buffer(
                heap,
                4 * start.output,
                &parcel.read_back,
                0,
                4 * parcel.size.output,
            );
        }
        mark(&mut encoder, "read back");
        timer.iter().for_each(|timer| timer.resolve(&mut encoder));
        encoder.finish()
    }
}

/// Where each parcel starts, and the bytes in all. Inputs come first, then scratch memory, then outputs.
fn lay_out(parcels: &[&Sealed]) -> (Vec<Words>, u64) {
    let total = parcels.iter().fold(Words::default(), |total, parcel| total.plus(parcel.size));
    let first = Words { input: 0, scratch: total.input, output: total.input + total.scratch };
    let starts =
        parcels.iter().scan(first, |next, parcel| Some(std::mem::replace(next, next.plus(parcel.size))));
    (starts.collect(), total.heap_bytes())
}

fn gather_jobs<'a>(parcels: &[&'a Sealed], starts: &[Words]) -> Vec<Dispatch<'a>> {
    let mut dispatches = BTreeMap::new();
    for (parcel, start) in parcels.iter().zip(starts) {
        for task in &parcel.tasks {
            let Words { input, scratch, output } = start.plus(task.start);
            for job in &task.jobs {
                let dispatch = dispatches
                    .entry((job.rank, job.kernel.id))
                    .or_insert_with(|| Dispatch { kernel: &job.kernel, assignments: Vec::new() });
                assign(job, [input, scratch, output].map(|word| word as u32), &mut dispatch.assignments);
            }
        }
    }
    dispatches.into_values().collect()
}

fn record_dispatch(
    device: &Device,
    encoder: &mut CommandEncoder,
    dispatch: &Dispatch,
    bindings: [wgpu::BufferBinding; 4],
) {
    let entries: Vec<_> = (0..)
        .zip(bindings)
        .map(|(binding, buffer)| wgpu::BindGroupEntry {
            binding,
            resource: wgpu::BindingResource::Buffer(buffer),
        })
        .collect();
    let group = wgpu::BindGroupDescriptor { label: None, layout: &device.bindings, entries: &entries };
    let groups = (dispatch.assignments.len() / ASSIGNMENT_BYTES) as u32;
    let rows = groups.div_ceil(GRID_WIDTH);

    let mut pass = encoder.begin_compute_pass(&Default::default());
    pass.set_pipeline(dispatch.kernel.for_dispatch());
    pass.set_bind_group(0, &device.wgpu.create_bind_group(&group), &[]);
    pass.dispatch_workgroups(groups.div_ceil(rows), rows, 1);
}

/// The buffer in `slot`, replaced by a larger one if it has fewer than `bytes`.
fn grown<'a>(device: &Device, slot: &'a mut Option<Buffer>, bytes: u64) -> &'a Buffer {
    slot.take_if(|buffer| buffer.size() < bytes);
    slot.get_or_insert_with(|| {
        device.wgpu.create_buffer(&wgpu::BufferDescriptor {
            label: None,
            size: bytes.next_power_of_two().min(device.heap_limit),
            usage: BufferUsages::STORAGE | BufferUsages::COPY_SRC | BufferUsages::COPY_DST,
            mapped_at_creation: false,
        })
    })
}

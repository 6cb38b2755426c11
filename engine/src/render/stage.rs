//! One dispatch's worth of work on one image, and the job that does it.

use std::sync::Arc;

use feedmill_pipeline::Routine;

use super::{
    OnDevice, Span, Storage, Window, X, Y,
    calls::{Call, Histogram, Image, Render, items},
    emit::{Calls, Reading, THREADS, Variant, quads_at_once},
    route::{Pass, Placement},
    storage::QUAD,
    surface::{View, area},
};
use crate::{
    EngineError,
    gpu::{Address, Kernel, Task},
};

const QUADS_PER_THREAD: u32 = 4;
/// A copy with a step or two does so little to each quad that fetching its arguments would show.
const COPIED_QUADS_PER_THREAD: u32 = 16;
/// The most that a kernel takes at once.
const QUADS_AT_ONCE: u32 = quads_at_once(1);
/// Lavapipe ends a thread's loops after 65,535 iterations in all. This leaves half of them to the routines.
pub(super) const MOST_TAPS_PER_THREAD: u32 = 32_768;
/// A part may have few pixels and much to do for each, and should still keep the device busy.
const LEAST_GROUPS_OF_A_PART: u32 = 64;
/// Work, where reading a pixel is 1.
const WORK_TO_STORE: u64 = 1;
const WORK_TO_COUNT: u64 = 8;
/// A histogram has 256 counts for each of red, green, blue and luma.
pub(super) const HISTOGRAM_WORDS: usize = 4 * 256;
const PIXELS_PER_HISTOGRAM: u64 = 16_384;
const MOST_HISTOGRAMS: u64 = 256;
/// A table's 256 entries for each of three channels, as an image of floats.
pub(super) const TABLE_EXTENT: [u32; 2] = [256, 1];
/// Stages follow the decoder's jobs, and outputs come last, so that all of a submission share a dispatch.
const FIRST_RANK: u32 = 1 << 8;
const OUTPUT_RANK: u32 = u32::MAX;

pub(crate) type Kernels<'a> = dyn Fn(Variant) -> Result<Arc<Kernel>, EngineError> + 'a;
/// Makes a view's pixels available to a task.
pub(super) type Locate<'a> = dyn FnMut(&mut Task, View) -> OnDevice + 'a;

#[derive(Clone)]
pub(super) enum Reader<'a> {
    Copy,
    Resample(Pass),
    Gather(&'a feedmill_pipeline::Call),
    /// Gives a table, not pixels.
    Tabulate(&'a feedmill_pipeline::Call),
}

/// A call of a per-pixel routine.
#[derive(Clone, Copy)]
pub(super) struct Step<'a> {
    pub call: &'a feedmill_pipeline::Call,
    pub other: Option<View>,
    /// Stands in for the call's list.
    pub table: Option<View>,
    /// Such a step is the only one of its stage.
    pub is_bulky: bool,
}

#[derive(Clone)]
pub(super) struct Stage<'a> {
    pub source: View,
    pub reader: Reader<'a>,
    pub placement: Placement,
    pub steps: Vec<Step<'a>>,
    pub extent: [u32; 2],
    pub storage: Storage,
    /// How many stages lie on the longest way to it.
    pub depth: u32,
    pub is_output: bool,
    /// Such a stage is a pass and nothing more.
    pub is_on_host: bool,
    /// If it computes a window of a larger image: that window, and the image's extent.
    pub part_of: Option<(Window, [u32; 2])>,
    /// Where each thread of a gather notes the lowest and the highest place that it read, as four u16.
    pub reach: Option<Address>,
}

impl Stage<'_> {
    pub fn inputs(&self) -> impl Iterator<Item = View> {
        self.steps.iter().flat_map(|step| [step.other, step.table]).flatten().chain([self.source])
    }

    pub fn words(&self) -> u64 {
        self.storage.words(self.extent)
    }

    pub fn bytes(&self) -> u64 {
        4 * self.words()
    }

    /// An estimate, where reading a pixel is 1.
    pub fn work(&self) -> u64 {
        let reading = match &self.reader {
            Reader::Copy => 1,
            Reader::Resample(pass) => pass.weights.taps,
            Reader::Gather(call) => call.work,
            Reader::Tabulate(_) => return WORK_TO_COUNT * self.source.size().pixels(),
        };
        let steps: u32 = self.steps.iter().map(|step| step.call.work).sum();
        area(self.extent) * (u64::from(reading + steps) + WORK_TO_STORE)
    }

    pub fn whole(&self) -> Window {
        self.extent.map(Span::of)
    }

    pub fn host_pass(&self) -> Option<&Pass> {
        match &self.reader {
            Reader::Resample(pass) if self.is_on_host => Some(pass),
            _ => None,
        }
    }

    /// The kernels that it runs, in order.
    pub fn variants(&self) -> impl Iterator<Item = Variant> {
        let (source, target) = (self.source.storage, self.storage);
        let calls = match self.steps[..] {
            [] => Calls::None,
            [step] if step.is_bulky || self.copies_rows() => Calls::One(step.call.routine),
            _ => Calls::Any,
        };
        let render = |reading| [None, Some(Variant::Render { source, reading, calls, target })];
        let variants = match &self.reader {
            _ if self.is_on_host => [None, None],
            Reader::Copy if self.copies_rows() => render(Reading::CopyRows),
            Reader::Copy => render(Reading::Copy),
            Reader::Resample(pass) => render(Reading::Resample(pass.arithmetic)),
            Reader::Gather(call) => {
                render(Reading::Gather { routine: call.routine, notes_reach: self.reach.is_some() })
            }
            Reader::Tabulate(call) => {
                [Some(Variant::Histogram(source)), Some(Variant::Tabulate(call.routine))]
            }
        };
        variants.into_iter().flatten()
    }

    fn copies_rows(&self) -> bool {
        matches!(self.reader, Reader::Copy)
            && self.storage != Storage::WORDS
            && self.extent[X].is_multiple_of(QUAD)
            && self.placement.window == self.whole()
            && !self.source.is_transposed()
    }

    /// What it does, for people.
    pub fn describe(&self, routines: &[Routine]) -> String {
        let reader = match &self.reader {
            Reader::Copy => "copy".to_owned(),
            Reader::Resample(pass) => format!("resample {}", ["rows", "columns"][pass.axis]),
            Reader::Gather(call) => routines[call.routine].name.to_owned(),
            Reader::Tabulate(call) => return format!("histogram, table for {}", routines[call.routine].name),
        };
        let steps: String =
            self.steps.iter().map(|step| format!(" + {}", routines[step.call.routine].name)).collect();
        let ([from_width, from_height], [width, height]) = (self.source.window.map(Span::len), self.extent);
        format!(
            "{reader}{steps}: {from_width}×{from_height} {} to {width}×{height} {}",
            self.source.storage, self.storage
        )
    }

    /// Adds the jobs that write the image at `result`.
    pub fn lower(
        &self,
        task: &mut Task,
        kernels: &Kernels,
        locate: &mut Locate,
        result: Address,
    ) -> Result<(), EngineError> {
        let mut source = locate(task, self.source);
        let mut job = Render::default();
        match &self.reader {
            Reader::Copy => {}
            Reader::Resample(pass) => {
                source.surface = source.surface.reversed_if(pass.axis, pass.reversed);
                job.vertical = u32::from(pass.axis == Y);
                (job.weights, job.taps) = (task.upload(&pass.weights.table), pass.weights.taps);
            }
            Reader::Gather(call) => job.gather = upload_call(call, task),
            Reader::Tabulate(call) => {
                let counts = task.scratch(HISTOGRAM_WORDS as u64 * u64::from(self.histograms()));
                self.count(task, kernels, source, counts)?;
                return self.tabulate(task, kernels, call, (counts, self.histograms()), result);
            }
        }

        let calls: Vec<_> = self.steps.iter().map(|step| step.lower(task, locate)).collect();
        let Placement { window, reversed } = self.placement;
        let (part, size) = self.part_of.unwrap_or((self.whole(), self.extent));
        let job = Render {
            source: source.into(),
            reach: self.reach.unwrap_or_default(),
            origin: [X, Y]
                .map(|axis| if reversed[axis] { window[axis].end - 1 } else { -window[axis].start } as i32),
            direction: reversed.map(|reversed| if reversed { -1 } else { 1 }),
            extent: window.map(Span::len),
            calls: task.upload(&calls),
            call_count: calls.len() as u32,
            first: part.map(|span| span.start as i32),
            size: size.map(|len| len as i32),
            result,
            width: self.extent[X],
            items: items(self.extent),
            per_thread: self.quads_per_thread(),
            ..job
        };
        let kernel = kernels(self.variants().next().expect("a stage on the device has a kernel"))?;
        task.job(self.rank(), &kernel, job, self.threads() / THREADS);
        task.computing += self.work();
        Ok(())
    }

    fn rank(&self) -> u32 {
        if self.is_output { OUTPUT_RANK } else { FIRST_RANK + 2 * self.depth }
    }

    /// How many [`Self::count`] makes, each of some of the source's pixels.
    pub fn histograms(&self) -> u32 {
        self.source.size().pixels().div_ceil(PIXELS_PER_HISTOGRAM).min(MOST_HISTOGRAMS) as u32
    }

    pub fn count(
        &self,
        task: &mut Task,
        kernels: &Kernels,
        source: OnDevice,
        counts: Address,
    ) -> Result<(), EngineError> {
        let job =
            Histogram { source: source.into(), parts: self.histograms(), counts, ..Histogram::default() };
        task.job(self.rank(), &kernels(Variant::Histogram(self.source.storage))?, job, job.parts);
        task.computing += self.work();
        Ok(())
    }

    /// Adds the job that makes the table from so many histograms of the source.
    pub fn tabulate(
        &self,
        task: &mut Task,
        kernels: &Kernels,
        call: &feedmill_pipeline::Call,
        (counts, parts): (Address, u32),
        result: Address,
    ) -> Result<(), EngineError> {
        let source = Image { extent: self.source.window.map(Span::len), ..Image::default() };
        let job = Histogram { source, parts, counts, call: upload_call(call, task), result };
        task.job(self.rank() + 1, &kernels(Variant::Tabulate(call.routine))?, job, 1);
        Ok(())
    }

    pub fn threads(&self) -> u32 {
        items(self.extent).div_ceil(self.quads_per_thread()).next_multiple_of(THREADS)
    }

    fn quads_per_thread(&self) -> u32 {
        let rows = items(self.extent).div_ceil(THREADS).max(1);
        if self.copies_rows() && self.steps.len() <= 2 && !self.steps.iter().any(|step| step.is_bulky) {
            return rows.div_ceil(rows.div_ceil(COPIED_QUADS_PER_THREAD)).next_multiple_of(QUADS_AT_ONCE);
        }
        let taps = if let Reader::Resample(pass) = &self.reader { pass.weights.taps } else { 0 };
        let most = if self.part_of.is_some() { rows / LEAST_GROUPS_OF_A_PART } else { u32::MAX };
        (MOST_TAPS_PER_THREAD / (taps + 1)).min(most).clamp(1, QUADS_PER_THREAD)
    }
}

impl Step<'_> {
    fn lower(self, task: &mut Task, locate: &mut Locate) -> Call {
        let mut call = Call::new(self.call, task);
        if let Some(other) = self.other {
            call.other = locate(task, other).into();
        }
        if let Some(table) = self.table {
            (call.list, call.list_length) = (locate(task, table).base, 3 * TABLE_EXTENT[X]);
        }
        call
    }
}

fn upload_call(call: &feedmill_pipeline::Call, task: &mut Task) -> Address {
    let call = Call::new(call, task);
    task.upload(&[call])
}

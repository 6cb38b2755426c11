//! Fuses a trace's nodes into stages. Work is put off for as long as it can join the stage that comes next.

use feedmill_pipeline::{Action, Call, DType, Family, NodeId, Op, Routine, Size, Trace, TracedOutput};
use image::metadata::Orientation;

use super::{
    Schedule, Span, Storage, Window, X, Y,
    route::{Arithmetic, Placement, Route},
    stage::{MOST_TAPS_PER_THREAD, Reader, Stage, Step, TABLE_EXTENT},
    surface::{Turn, View, extent},
};
use crate::{DecodeError, limits};

/// With the loops that routines have, this keeps a thread within lavapipe's limit on iterations.
const MOST_STEPS: usize = 32;

/// Both give the same bytes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fusion {
    On,
    /// Each step's result is written to memory in its declared format, which shows what each costs.
    Off,
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Strategy {
    pub fusion: Fusion,
    /// Whether the host runs the 8-bit passes that come first. All images must then be decoded there.
    pub resamples_on_host: bool,
}

/// A node's value as work that has yet to be done on an image: moves or a gather, and then steps.
#[derive(Clone)]
struct Pending<'a> {
    source: View,
    /// The type of the source's pixels, which its storage may only hold.
    dtype: DType,
    actions: Vec<Action>,
    gather: Option<&'a Call>,
    steps: Vec<Step<'a>>,
}

impl Pending<'_> {
    fn of(source: View, dtype: DType) -> Self {
        Self { source, dtype, actions: Vec::new(), gather: None, steps: Vec::new() }
    }

    fn computes(&self) -> bool {
        let resizes = self.actions.iter().any(|action| matches!(action, Action::Resize { .. }));
        resizes || self.gather.is_some() || !self.steps.is_empty()
    }

    fn is_done(&self) -> bool {
        self.actions.is_empty() && !self.computes()
    }
}

struct Scheduler<'a> {
    trace: &'a Trace,
    resamples_on_host: bool,
    schedule: Schedule<'a>,
    /// For each node, its value, and how many more times that is needed.
    values: Vec<Option<Pending<'a>>>,
    uses: Vec<u32>,
}

impl<'a> Schedule<'a> {
    /// `sources` has each stored image's size and EXIF orientation.
    pub fn new(
        trace: &'a Trace,
        routines: &'a [Routine],
        sources: &[(Size, Orientation)],
        Strategy { fusion, resamples_on_host }: Strategy,
    ) -> Result<Self, DecodeError> {
        let outputs = trace.outputs.iter().flatten().filter_map(|output| match *output {
            TracedOutput::Image { node, format } => Some((node, format)),
            TracedOutput::Computed { .. } => None,
        });
        let mut uses = vec![0; trace.nodes.len()];
        outputs.clone().for_each(|(node, _)| uses[node] += 1);
        for (id, node) in trace.nodes.iter().enumerate().rev() {
            if uses[id] > 0 {
                node.op.inputs().for_each(|input| uses[input] += 1);
            }
        }

        let schedule = Self { stages: Vec::new(), regions: vec![Window::default(); sources.len()], routines };
        let mut scheduler =
            Scheduler { trace, resamples_on_host, schedule, values: vec![None; trace.nodes.len()], uses };
        for (id, node) in trace.nodes.iter().enumerate() {
            if scheduler.uses[id] == 0 {
                continue;
            }
            let mut value = scheduler.value_of(id, sources)?;
            if fusion == Fusion::Off && node.ends_step && !value.is_done() {
                value = Pending::of(
                    scheduler.write(value, node.size, Storage::tensor(node.format))?,
                    node.format.dtype,
                );
            } else if scheduler.uses[id] > 1 && value.computes() {
                value = scheduler.finish(value, id)?;
            }
            scheduler.values[id] = Some(value);
        }
        for (node, format) in outputs {
            let value = scheduler.take(node);
            scheduler.write(value, trace.nodes[node].size, Storage::tensor(format))?;
            scheduler.schedule.stages.last_mut().expect("it was just added").is_output = true;
        }

        let mut schedule = scheduler.schedule;
        for (image, region) in schedule.regions.iter_mut().enumerate() {
            let views = schedule
                .stages
                .iter()
                .flat_map(Stage::inputs)
                .filter(|view| view.image == image && !view.is_empty());
            let hull = views.map(View::stored_window).reduce(|a, b| [X, Y].map(|axis| a[axis].hull(b[axis])));
            // A sample is decoded even if none of it shows, so that a bad file is always found.
            *region = hull.unwrap_or([Span::of(1); 2]);
        }
        Ok(schedule)
    }

    fn add(
        &mut self,
        source: View,
        reader: Reader<'a>,
        extent: [u32; 2],
        storage: Storage,
    ) -> &mut Stage<'a> {
        let placement = Placement { window: extent.map(Span::of), reversed: [false; 2] };
        let depth = self.depth_after(source);
        self.stages.push(Stage {
            source,
            reader,
            placement,
            steps: Vec::new(),
            extent,
            storage,
            depth,
            is_output: false,
            is_on_host: false,
            part_of: None,
            reach: None,
        });
        self.stages.last_mut().expect("it was just added")
    }

    fn depth_after(&self, view: View) -> u32 {
        view.image.checked_sub(self.regions.len()).map_or(0, |stage| self.stages[stage].depth + 1)
    }

    fn is_decoded_or_on_host(&self, view: View) -> bool {
        view.image.checked_sub(self.regions.len()).is_none_or(|stage| self.stages[stage].is_on_host)
    }

    /// The result of the latest stage.
    fn latest(&self) -> View {
        let stage = self.stages.last().expect("there is one");
        View::whole(self.regions.len() + self.stages.len() - 1, stage.extent, stage.storage, Turn::default())
    }
}

impl<'a> Scheduler<'a> {
    fn value_of(&mut self, id: NodeId, sources: &[(Size, Orientation)]) -> Result<Pending<'a>, DecodeError> {
        let trace = self.trace;
        Ok(match trace.nodes[id].op {
            Op::Decode { source, upright } => {
                let (size, orientation) = sources[source];
                let turn = if upright { orientation.into() } else { Turn::default() };
                Pending::of(View::whole(source, extent(size), Storage::WORDS, turn), DType::U8)
            }
            Op::Move { input, action } => {
                let mut value = self.take(input);
                // Keeping some pixels, or reordering them, can as well come before steps that ignore a pixel's place.
                let only_selects = match action {
                    Action::Crop(window) => window.lies_within(trace.nodes[input].size),
                    Action::Flip { .. } => true,
                    Action::Resize { .. } => false,
                };
                let can_pass = |step: &Step| only_selects && self.family(step.call) == Family::Pixel;
                if value.gather.is_some() || !value.steps.iter().all(can_pass) {
                    value = self.finish(value, input)?;
                }
                value.actions.push(action);
                value
            }
            Op::Call { input, ref call } if self.family(call) == Family::Gather => {
                Pending { gather: Some(call), ..self.take_finished(input)? }
            }
            Op::Call { input, ref call } => {
                let other = call.other.map(|other| self.take_for_mixing(other)).transpose()?;
                let mut value = self.take(input);
                let is_bulky = self.schedule.routines[call.routine].is_bulky;
                if value.steps.len() == MOST_STEPS || value.steps.iter().any(|step| is_bulky || step.is_bulky)
                {
                    value = self.finish(value, input)?;
                }
                value.steps.push(Step { call, other, table: None, is_bulky });
                value
            }
            Op::Remap { input, ref tabulate, ref look_up } => {
                let mut value = self.take_finished(input)?;
                self.schedule.add(value.source, Reader::Tabulate(tabulate), TABLE_EXTENT, Storage::FLOATS);
                let table = Some(self.schedule.latest());
                value.steps.push(Step { call: look_up, other: None, table, is_bulky: false });
                value
            }
        })
    }

    fn family(&self, call: &Call) -> Family {
        self.schedule.routines[call.routine].family
    }

    fn take(&mut self, node: NodeId) -> Pending<'a> {
        self.uses[node] -= 1;
        let value = if self.uses[node] == 0 { self.values[node].take() } else { self.values[node].clone() };
        value.expect("a node's inputs come before it")
    }

    fn take_finished(&mut self, node: NodeId) -> Result<Pending<'a>, DecodeError> {
        let value = self.take(node);
        if value.is_done() { Ok(value) } else { self.finish(value, node) }
    }

    /// A routine reads its second image only in the working storage.
    fn take_for_mixing(&mut self, node: NodeId) -> Result<View, DecodeError> {
        let value = self.take(node);
        let is_ready = value.is_done() && value.source.storage == Storage::working(value.dtype);
        Ok(if is_ready { value } else { self.finish(value, node)? }.source)
    }

    fn finish(&mut self, value: Pending<'a>, node: NodeId) -> Result<Pending<'a>, DecodeError> {
        let (size, dtype) = (self.trace.nodes[node].size, self.trace.nodes[node].format.dtype);
        Ok(Pending::of(self.write(value, size, Storage::working(dtype))?, dtype))
    }

    /// Adds the stages that write a value to memory.
    fn write(&mut self, value: Pending<'a>, size: Size, storage: Storage) -> Result<View, DecodeError> {
        limits::check_enlarged(size)?;
        let Pending { mut source, dtype, actions, gather, steps } = value;
        let schedule = &mut self.schedule;
        let (mut reader, mut placement) = (gather.map_or(Reader::Copy, Reader::Gather), None);
        if gather.is_none() {
            let Route { source: window, passes, placement: placed } =
                Route::new(source.size(), &actions, dtype)?;
            (source, placement) = (source.part(window), Some(placed));
            let count = passes.len();
            for (index, pass) in passes.into_iter().enumerate() {
                let is_on_host = self.resamples_on_host
                    && pass.arithmetic == Arithmetic::FixedPoint
                    && schedule.is_decoded_or_on_host(source);
                let can_fuse = !is_on_host && (steps.is_empty() || pass.weights.taps < MOST_TAPS_PER_THREAD);
                if index + 1 == count && can_fuse {
                    reader = Reader::Resample(pass);
                } else {
                    let (extent, storage) = (pass.extent, Storage::working(pass.arithmetic.result()));
                    schedule.add(source, Reader::Resample(pass), extent, storage).is_on_host = is_on_host;
                    source = schedule.latest();
                }
            }
        }
        let others = steps.iter().flat_map(|step| [step.other, step.table]).flatten();
        let depth =
            others.map(|view| schedule.depth_after(view)).fold(schedule.depth_after(source), u32::max);
        let stage = schedule.add(source, reader, extent(size), storage);
        (stage.steps, stage.depth, stage.placement) = (steps, depth, placement.unwrap_or(stage.placement));
        Ok(schedule.latest())
    }
}

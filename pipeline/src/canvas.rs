//! What an operator does its step with: it holds the current image, and each method makes the next.

use std::rc::Rc;

use crate::{
    Action, Call, Family, Field, Format, Node, NodeId, Op, Param, ParamKind, Routine, Size, Source,
    args::Args, graph::CheckedStep, shader::Shader,
};

/// Reads a list of 256 entries for each channel.
pub(crate) const LOOK_UP: Shader = Shader::new(
    "look_up",
    Family::Pixel,
    "",
    "let levels = vec3u(rgb);
    return vec3f(list(levels.r), list(256u + levels.g), list(512u + levels.b));",
);

/// One sample's value of a step.
#[derive(Debug, Clone)]
pub(crate) enum Traced {
    /// The sample's file or label.
    Raw,
    Image {
        node: NodeId,
        /// How much of it comes from the partner's image.
        partner_share: f64,
    },
    Numbers(Rc<[f64]>),
    /// The source that a step refused, and why. That matters only if an output needs the step.
    Failed(Rc<(usize, String)>),
}

impl Traced {
    pub fn node(&self) -> Option<NodeId> {
        if let Self::Image { node, .. } = self { Some(*node) } else { None }
    }

    pub fn partner_share(&self) -> f64 {
        if let Self::Image { partner_share, .. } = self { *partner_share } else { 0.0 }
    }
}

pub(crate) struct Canvas<'a> {
    nodes: &'a mut Vec<Node>,
    routines: &'a [Routine],
    step: &'a CheckedStep,
    sample: usize,
    pub sources: &'a [Source],
    pub inputs: &'a [Traced],
    /// The first input of the sample that this one is mixed with, which may be itself.
    pub partner: Traced,
    /// Operators that branch save and restore it.
    pub value: Traced,
    failure: Option<String>,
}

impl<'a> Canvas<'a> {
    pub fn new(
        nodes: &'a mut Vec<Node>,
        routines: &'a [Routine],
        step: &'a CheckedStep,
        (sample, sources): (usize, &'a [Source]),
        inputs: &'a [Traced],
        partner: Traced,
    ) -> Self {
        Self {
            nodes,
            routines,
            step,
            sample,
            sources,
            inputs,
            partner,
            value: inputs[0].clone(),
            failure: None,
        }
    }

    pub fn finish(self) -> Result<Traced, String> {
        self.failure.map_or(Ok(self.value), Err)
    }

    /// Refuses the sample.
    pub fn fail(&mut self, cause: String) {
        self.failure.get_or_insert(cause);
    }

    /// This sample's label, and its partner's.
    pub fn labels(&self) -> [Option<i64>; 2] {
        [self.sample, self.sources.len() - 1 - self.sample].map(|index| self.sources[index].label)
    }

    pub fn node(&self) -> NodeId {
        self.value.node().expect("the step's input is an image")
    }

    pub fn size(&self) -> Size {
        self.nodes[self.node()].size
    }

    /// The width and the height.
    pub fn sides(&self) -> [f64; 2] {
        [self.size().width, self.size().height].map(f64::from)
    }

    pub fn format(&self) -> Format {
        self.nodes[self.node()].format
    }

    /// The format of the step's result.
    pub fn result_format(&self) -> Format {
        self.step.result.image().expect("the step gives an image").format
    }

    fn push(&mut self, op: Op, size: Size, format: Format) {
        self.nodes.push(Node { op, size, format, ends_step: false });
        self.value = Traced::Image { node: self.nodes.len() - 1, partner_share: self.value.partner_share() };
    }

    pub fn decode(&mut self, upright: bool) {
        let source = &self.sources[self.sample];
        let size = if upright { source.upright_size } else { source.stored_size };
        self.push(Op::Decode { source: self.sample, upright }, size, Format::RGB);
    }

    pub fn apply(&mut self, action: Action) {
        let size = action.size_after(self.size());
        let changes_nothing = match action {
            Action::Flip { horizontal, vertical } => !horizontal && !vertical,
            Action::Crop(window) => size == self.size() && window.lies_within(size),
            Action::Resize { sampling, region, .. } => {
                size == self.size() && region.is_none() && !sampling.always_filters()
            }
        };
        if !changes_nothing {
            self.push(Op::Move { input: self.node(), action }, size, self.format());
        }
    }

    /// A call of one of the operator's shaders, with its fields' values one after the other.
    pub fn prepare(&self, shader: &Shader, values: &[f64]) -> Call {
        let routine = self.step.routine(shader.name);
        let kinds = self.routines[routine]
            .fields
            .iter()
            .flat_map(|field| std::iter::repeat_n(field.is_integer, field.len));
        debug_assert_eq!(kinds.clone().count(), values.len(), "{}", shader.name);
        let bits = |(is_integer, &value): (bool, &f64)| {
            if is_integer { value as i32 as u32 } else { (value as f32).to_bits() }
        };
        let (words, work) = (kinds.zip(values).map(bits).collect(), self.routines[routine].work());
        Call { routine, words, work, ..Call::default() }
    }

    /// Makes a call. Only a [`Family::Gather`] may give another size than the current one.
    pub fn run(&mut self, call: Call, size: Size) {
        let (input, routine) = (self.node(), &self.routines[call.routine]);
        if let Some(other) = call.other.map(|other| self.nodes[other].size).filter(|&other| other != size) {
            let (ours, theirs) = ([size.width, size.height], [other.width, other.height]);
            return self.fail(format!("its two images differ in size: {ours:?} and {theirs:?}"));
        }
        let format = Format { dtype: routine.output, ..self.result_format() };
        let op = match routine.family {
            Family::Remap => Op::Remap { input, tabulate: call, look_up: self.prepare(&LOOK_UP, &[]) },
            _ => Op::Call { input, call },
        };
        self.push(op, size, format);
    }

    /// Makes the call of a filter, which reads so many pixels for each that it gives.
    pub fn filter(&mut self, call: Call, reads: usize) {
        self.run(Call { work: call.work + reads as u32, ..call }, self.size());
    }

    pub fn call(&mut self, shader: &Shader, values: &[f64]) {
        self.run(self.prepare(shader, values), self.size());
    }

    pub fn mix(&mut self, shader: &Shader, other: &Traced, values: &[f64]) {
        self.run(Call { other: other.node(), ..self.prepare(shader, values) }, self.size());
    }

    pub fn call_own(&mut self, args: &Args) {
        self.run(self.prepare_own(args), self.size());
    }

    /// A call of the operator's own shader with its arguments, and with its second input if it has one.
    pub fn prepare_own(&self, args: &Args) -> Call {
        let shader = self.step.args.operator.shader();
        let (mut values, mut list) = (Vec::new(), Vec::new());
        for param @ Param { name, kind, .. } in self.step.args.operator.params {
            match (Field::of(param), kind) {
                (Some(field), _) => values.extend(args.list(name).into_iter().cycle().take(field.len)),
                (None, ParamKind::List(_)) => {
                    list.extend(args.list(name).into_iter().map(|number| number as f32))
                }
                (None, _) => {}
            }
        }
        let seed = if shader.family == Family::Pixel { 0 } else { args.draws("").bits() as u32 };
        let other = self.inputs.get(1).and_then(Traced::node);
        Call { list, seed, other, ..self.prepare(&shader, &values) }
    }
}

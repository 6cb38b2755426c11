//! What a plan does to one sample, or to two that it mixes, once every random draw is made.

use crate::{
    Action, Content, Format, Plan, SampleKey, Size, WHEN,
    canvas::{Canvas, Traced},
    expression::Facts,
    graph::Input,
    types::{Image, Type},
};

/// The type in which outputs with a table leave the engine.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Delivery {
    /// 8-bit pixels in the declared layout, for a receiver that applies the table itself.
    Compact,
    Declared,
}

/// A sample, as far as its header tells.
#[derive(Debug, Clone, Copy)]
pub struct Source {
    pub key: SampleKey,
    pub stored_size: Size,
    pub upright_size: Size,
    pub label: Option<i64>,
}

/// An index into [`Trace::nodes`].
pub type NodeId = usize;

/// An image. Its inputs come before it.
#[derive(Debug, Clone)]
pub struct Node {
    pub op: Op,
    pub size: Size,
    pub format: Format,
    /// Whether it is a step's result, and not just on the way to one.
    pub ends_step: bool,
}

#[derive(Debug, Clone)]
pub enum Op {
    Decode {
        source: usize,
        upright: bool,
    },
    Move {
        input: NodeId,
        action: Action,
    },
    Call {
        input: NodeId,
        call: Call,
    },
    /// `tabulate` makes a list from the input's histograms, and `look_up` is called with that.
    Remap {
        input: NodeId,
        tabulate: Call,
        look_up: Call,
    },
}

impl Op {
    pub fn inputs(&self) -> impl Iterator<Item = NodeId> {
        let inputs = match self {
            Self::Decode { .. } => [None, None],
            Self::Move { input, .. } | Self::Remap { input, .. } => [Some(*input), None],
            Self::Call { input, call } => [Some(*input), call.other],
        };
        inputs.into_iter().flatten()
    }
}

#[derive(Debug, Clone, Default)]
pub struct Call {
    /// An index into [`Plan::routines`].
    pub routine: usize,
    /// The bits of its `params`.
    pub words: Vec<u32>,
    pub list: Vec<f32>,
    pub seed: u32,
    pub other: Option<NodeId>,
    /// An estimate of its work for one pixel, where reading a pixel is 1.
    pub work: u32,
}

#[derive(Debug, Clone)]
pub enum TracedOutput {
    Image { node: NodeId, format: Format },
    Computed { bytes: Vec<u8>, shape: Vec<usize> },
}

/// It may hold nodes that no output needs for this sample.
#[derive(Debug, Clone)]
pub struct Trace {
    pub nodes: Vec<Node>,
    /// For each source, the plan's image and computed outputs.
    pub outputs: Vec<Vec<TracedOutput>>,
}

impl Plan {
    /// Leaves out the branches that no source takes. A policy of augmentations has dozens.
    fn needed_steps(&self, sources: &[Source]) -> Vec<bool> {
        let mut is_needed = vec![false; self.graph.steps.len()];
        let need = |is_needed: &mut [bool], input: Input| {
            if let Input::Step(index) = input {
                is_needed[index] = true;
            }
        };
        self.origins.iter().for_each(|&origin| need(&mut is_needed, origin));
        for &index in self.graph.order.iter().rev() {
            let step = &self.graph.steps[index];
            match step.args.operator.choice.filter(|_| step.is_foreseeable) {
                _ if !is_needed[index] => {}
                None => step.needs().for_each(|input| need(&mut is_needed, input)),
                Some(choice) => {
                    for source in sources {
                        let args = step.args.for_sample(Facts {
                            key: source.key,
                            label: source.label,
                            image: source.upright_size,
                            sizes: &[],
                        });
                        let chosen = if args.flag(WHEN.name) { choice(&args, step.inputs.len()) } else { 0 };
                        step.inputs.get(chosen).inspect(|&&input| need(&mut is_needed, input));
                    }
                }
            }
        }
        is_needed
    }

    /// Traces one source, or two that are each other's partner in a mix. `batch` is the key of the batch's first row.
    ///
    /// It fails, with the index of the source and the reason, if a step that an output needs cannot be applied.
    pub fn trace(
        &self,
        sources: &[Source],
        batch: SampleKey,
        delivery: Delivery,
    ) -> Result<Trace, (usize, String)> {
        let mut nodes: Vec<Node> = Vec::new();
        let mut results = vec![vec![Traced::Raw; self.graph.steps.len()]; sources.len()];
        let mut sizes = vec![vec![Size { width: 1, height: 1 }; self.graph.steps.len()]; sources.len()];
        let value = |results: &[Traced], input: Input| match input {
            Input::Step(index) => results[index].clone(),
            Input::Image | Input::Label => Traced::Raw,
        };
        let is_needed = self.needed_steps(sources);
        for &index in self.graph.order.iter().filter(|&&index| is_needed[index]) {
            let step = &self.graph.steps[index];
            for (sample, source) in sources.iter().enumerate() {
                let inputs: Vec<_> =
                    step.inputs.iter().map(|&input| value(&results[sample], input)).collect();
                let partner = value(&results[sources.len() - 1 - sample], step.inputs[0]);
                let operator = step.args.operator;
                let needed = step.needs().skip(if operator.choice.is_some() { inputs.len() } else { 0 });
                let mut needed = needed
                    .map(|input| value(&results[sample], input))
                    .chain(operator.mixes.then(|| partner.clone()));
                if let Some(failed) = needed.find(|value| matches!(value, Traced::Failed(_))) {
                    results[sample][index] = failed;
                    continue;
                }
                let args = step.args.for_sample(Facts {
                    key: if operator.mixes { batch } else { source.key },
                    label: source.label,
                    image: inputs[0].node().map_or(source.upright_size, |node| nodes[node].size),
                    sizes: &sizes[sample],
                });
                let mut canvas =
                    Canvas::new(&mut nodes, &self.graph.routines, step, (sample, sources), &inputs, partner);
                if args.flag(WHEN.name) {
                    (operator.trace)(&args, &mut canvas);
                }
                let result = canvas.finish().unwrap_or_else(|cause| {
                    Traced::Failed((sample, format!("{}: {cause}", step.place)).into())
                });
                if let Some(node) = result.node() {
                    (nodes[node].ends_step, sizes[sample][index]) = (true, nodes[node].size);
                }
                results[sample][index] = result;
            }
        }

        let mut outputs = Vec::new();
        for results in &results {
            for &origin in &self.origins {
                if let Traced::Failed(failure) = value(results, origin) {
                    return Err((*failure).clone());
                }
            }
            let prepared = self.outputs.iter().zip(&self.origins);
            let prepared = prepared
                .filter(|(output, _)| matches!(output.content, Content::Image(_) | Content::Computed));
            let traced = prepared.map(|(output, &origin)| {
                match (self.graph.type_of(origin), value(results, origin)) {
                    (
                        &(Type::Image(Image { format, .. }) | Type::Reshaped(format, _)),
                        Traced::Image { node, .. },
                    ) => TracedOutput::Image { node, format },
                    (Type::Tabulated(image, table), Traced::Image { node, .. }) => {
                        // Whoever applies the table gets the same bytes, which the step's own formula would not promise.
                        let input = nodes[node].op.inputs().next().expect("a tabulated step ends in a call");
                        let Input::Step(step) = origin else { unreachable!("only steps are tabulated") };
                        if delivery == Delivery::Compact || table.is_identity() {
                            return TracedOutput::Image {
                                node: input,
                                format: Format { dtype: nodes[input].format.dtype, ..image.format },
                            };
                        }
                        let call = Call {
                            routine: self.graph.steps[step].look_up(),
                            list: table.values.clone(),
                            ..Call::default()
                        };
                        nodes.push(Node { op: Op::Call { input, call }, ..nodes[node] });
                        TracedOutput::Image { node: nodes.len() - 1, format: image.format }
                    }
                    (_, Traced::Numbers(numbers)) => {
                        let mut bytes = Vec::with_capacity(numbers.len() * output.dtype.size());
                        numbers.iter().for_each(|&number| output.dtype.push(number, &mut bytes));
                        TracedOutput::Computed { bytes, shape: output.shape.clone() }
                    }
                    _ => unreachable!("steps give values of their declared types"),
                }
            });
            outputs.push(traced.collect());
        }
        Ok(Trace { nodes, outputs })
    }
}

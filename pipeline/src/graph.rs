//! Resolves the names in a pipeline to a checked graph without cycles, and types each step.

use std::collections::BTreeMap;

use crate::{
    CATALOGUE, PipelineError, Place, SampleKey, Step, args::Args, error::Problem, limits, operator::Type,
};

/// The fields that every sample has.
const FIELDS: [(&str, Source); 2] = [("image", Source::Image), ("label", Source::Label)];

/// Where a step or an output takes its value from.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Source {
    Image,
    Label,
    Step(usize),
}

#[derive(Debug, Clone)]
pub(crate) struct Node {
    pub args: Args,
    input: Source,
}

pub(crate) struct Graph<'a> {
    names: BTreeMap<&'a str, Source>,
    pub nodes: Vec<Node>,
    types: Vec<Option<Type>>,
}

impl<'a> Graph<'a> {
    pub fn new(steps: &'a [Step]) -> Result<Self, PipelineError> {
        if steps.len() > limits::STEPS {
            let cause = format!("it has {} steps, and the limit is {}", steps.len(), limits::STEPS);
            return Err(Problem::new(cause, "remove some").at(Place::Pipeline));
        }
        let at = |index: usize| move |problem: Problem| problem.at(Place::step(index, &steps[index]));

        let mut graph = Self { names: FIELDS.into(), nodes: Vec::new(), types: vec![None; steps.len()] };
        for (index, step) in steps.iter().enumerate().filter(|(_, step)| !step.name.is_empty()) {
            if graph.names.insert(&step.name, Source::Step(index)).is_some() {
                let cause = format!("the name {:?} is taken by another step or a sample's field", step.name);
                return Err(at(index)(Problem::new(cause, "rename it")));
            }
        }
        for (index, step) in steps.iter().enumerate() {
            graph.nodes.push(graph.node(index, step).map_err(at(index))?);
        }
        for last in 0..steps.len() {
            for index in graph.chain(Source::Step(last)).map_err(at(last))? {
                if graph.types[index].is_none() {
                    let Node { args, input } = &graph.nodes[index];
                    let mut values = args.for_sample(SampleKey::default(), index);
                    let result = (args.operator.result)(&mut values, graph.type_of(*input));
                    graph.types[index] = Some(result.map_err(at(index))?);
                }
            }
        }
        Ok(graph)
    }

    fn node(&self, index: usize, step: &Step) -> Result<Node, Problem> {
        let operator = CATALOGUE.iter().find(|operator| operator.name == step.op).ok_or_else(|| {
            Problem::unknown("operator", &step.op, CATALOGUE.iter().map(|known| known.name))
        })?;
        let input = match step.inputs.as_slice() {
            [] => before(index),
            [name] => self.resolve(name)?,
            several => return Err(Problem::new(format!("it has {} inputs", several.len()), "give one")),
        };
        Ok(Node { args: Args::bind(operator, step)?, input })
    }

    pub fn resolve(&self, name: &str) -> Result<Source, Problem> {
        let known = self.names.get(name).copied();
        known.ok_or_else(|| Problem::unknown("step or field named", name, self.names.keys().copied()))
    }

    /// The steps that lead to `source`, first to last.
    pub fn chain(&self, mut source: Source) -> Result<Vec<usize>, Problem> {
        let mut chain = Vec::new();
        while let Source::Step(index) = source {
            if chain.len() == self.nodes.len() {
                let cause =
                    format!("its inputs lead into a cycle, in which step {} depends on itself", index + 1);
                return Err(Problem::new(cause, "make every step lead back to \"image\""));
            }
            chain.push(index);
            source = self.nodes[index].input;
        }
        chain.reverse();
        Ok(chain)
    }

    pub fn type_of(&self, source: Source) -> &Type {
        match source {
            Source::Image => &Type::Encoded,
            Source::Label => &Type::Label,
            Source::Step(index) => self.types[index].as_ref().expect("a step is typed after its input"),
        }
    }
}

/// What stands just before step `index`.
pub(crate) fn before(index: usize) -> Source {
    index.checked_sub(1).map_or(Source::Image, Source::Step)
}

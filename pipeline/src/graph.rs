//! Resolves the names in a pipeline to a checked graph without cycles, and types each step.

use std::collections::BTreeMap;

use crate::{
    CATALOGUE, Family, Pipeline, PipelineError, Place, Routine, Step, WHEN, args::BoundArgs, canvas::LOOK_UP,
    error::Problem, expression::Scope, limits, types::Type, user_code,
};

/// The fields that every sample has.
const FIELDS: [(&str, Input); 2] = [("image", Input::Image), ("label", Input::Label)];

/// Where a step or an output takes a value from.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Input {
    Image,
    Label,
    Step(usize),
}

#[derive(Debug, Clone)]
pub(crate) struct CheckedStep {
    pub place: Place,
    pub args: BoundArgs,
    pub inputs: Vec<Input>,
    /// The steps whose size it reads.
    pub measured: Vec<usize>,
    /// Whether its arguments are known before any step is traced.
    pub is_foreseeable: bool,
    pub result: Type,
    /// The name of each shader that it may call, and its index among the graph's routines.
    routines: Vec<(&'static str, usize)>,
}

impl CheckedStep {
    pub fn routine(&self, shader: &str) -> usize {
        let found = self.routines.iter().find(|(name, _)| *name == shader);
        found.unwrap_or_else(|| panic!("{} does not declare that it uses {shader}", self.place)).1
    }

    /// All that must be traced before it.
    pub fn needs(&self) -> impl Iterator<Item = Input> {
        self.inputs.iter().copied().chain(self.measured.iter().map(|&step| Input::Step(step)))
    }

    pub fn look_up(&self) -> usize {
        self.routine(LOOK_UP.name)
    }
}

#[derive(Debug, Clone)]
pub(crate) struct Graph {
    names: BTreeMap<String, Input>,
    pub steps: Vec<CheckedStep>,
    /// The steps' indices, each after its inputs.
    pub order: Vec<usize>,
    pub routines: Vec<Routine>,
}

impl Graph {
    pub fn empty() -> Self {
        let names = FIELDS.into_iter().map(|(name, input)| (name.to_owned(), input)).collect();
        Self { names, steps: Vec::new(), order: Vec::new(), routines: Vec::new() }
    }

    /// Adds the last step of a pipeline that is being built, and gives its type. A refused one changes nothing.
    pub fn append(&mut self, pipeline: &Pipeline) -> Result<&Type, Problem> {
        let index = self.steps.len();
        self.steps.push(self.bind(index, &pipeline.steps[index], pipeline)?);
        self.type_step(index).inspect_err(|_| self.steps.truncate(index))?;
        self.names.insert(pipeline.steps[index].name.clone(), Input::Step(index));
        Ok(&self.steps[index].result)
    }

    pub fn new(pipeline: &Pipeline) -> Result<Self, PipelineError> {
        let steps = &pipeline.steps;
        if steps.len().max(pipeline.variables.len()) > limits::STEPS {
            let cause = format!("it has over {} steps or variables", limits::STEPS);
            return Err(Problem::new(cause, "remove some").at(Place::Pipeline));
        }
        let at = |index: usize| move |problem: Problem| problem.at(Place::step(index, &steps[index]));

        let mut graph = Self::empty();
        for (index, step) in steps.iter().enumerate().filter(|(_, step)| !step.name.is_empty()) {
            if graph.names.insert(step.name.clone(), Input::Step(index)).is_some() {
                let cause = format!("the name {:?} is taken by another step or a sample's field", step.name);
                return Err(at(index)(Problem::new(cause, "rename it")));
            }
        }
        for (index, step) in steps.iter().enumerate() {
            graph.steps.push(graph.bind(index, step, pipeline).map_err(at(index))?);
        }
        graph.order = graph.sort().map_err(|index| {
            at(index)(Problem::new("its inputs lead into a cycle", "make every step lead back to \"image\""))
        })?;
        for index in graph.order.clone() {
            graph.type_step(index).map_err(at(index))?;
        }
        Ok(graph)
    }

    fn bind(&self, index: usize, step: &Step, pipeline: &Pipeline) -> Result<CheckedStep, Problem> {
        let operator = CATALOGUE.iter().find(|operator| operator.name == step.op).ok_or_else(|| {
            Problem::unknown("operator", &step.op, CATALOGUE.iter().map(|known| known.name))
        })?;
        let mut inputs = step.inputs.iter().map(|name| self.resolve(name)).collect::<Result<Vec<_>, _>>()?;
        if inputs.is_empty() {
            inputs.push(before(index));
        }
        let (fewest, most) = operator.inputs;
        if !(fewest..=most).contains(&inputs.len()) {
            let wanted = if fewest == most { most.to_string() } else { format!("{fewest} to {most}") };
            return Err(Problem::new(
                format!("it has {} inputs", inputs.len()),
                format!("name {wanted} in \"inputs\""),
            ));
        }
        let args = BoundArgs::new(
            operator,
            index,
            step,
            Scope { variables: &pipeline.variables, steps: &pipeline.steps },
        )?;
        let measured = args.measured_steps();
        Ok(CheckedStep {
            place: Place::step(index, step),
            measured: measured.iter().flatten().copied().collect(),
            is_foreseeable: measured.is_empty(),
            args,
            inputs,
            result: Type::Encoded,
            routines: Vec::new(),
        })
    }

    pub fn resolve(&self, name: &str) -> Result<Input, Problem> {
        let known = self.names.get(name).copied();
        known.ok_or_else(|| {
            Problem::unknown("step or field named", name, self.names.keys().map(String::as_str))
        })
    }

    /// Puts each step after its inputs, or gives the first step for which that cannot be done.
    fn sort(&self) -> Result<Vec<usize>, usize> {
        let mut order = Vec::new();
        let mut is_placed = vec![false; self.steps.len()];
        while let Some(first_left) = is_placed.iter().position(|placed| !placed) {
            let is_there = |input: Input| !matches!(input, Input::Step(index) if !is_placed[index]);
            let is_ready = |&index: &usize| !is_placed[index] && self.steps[index].needs().all(is_there);
            let ready = (first_left..self.steps.len()).find(is_ready).ok_or(first_left)?;
            is_placed[ready] = true;
            order.push(ready);
        }
        Ok(order)
    }

    fn type_step(&mut self, index: usize) -> Result<(), Problem> {
        let step = &self.steps[index];
        let (operator, args) = (step.args.operator, step.args.for_any_sample());
        let inputs: Vec<_> = step.inputs.iter().map(|&input| self.type_of(input)).collect();
        step.measured.iter().try_for_each(|&measured| self.steps[measured].result.image().map(drop))?;
        let mut result = (operator.result)(&args, &inputs)?;
        if !(args.are_constant(&[WHEN.name]) && args.flag(WHEN.name)) {
            if result.image().is_err() {
                let cause = format!("a step that gives {result} cannot be skipped");
                return Err(Problem::new(cause, "remove when").within(WHEN.name));
            }
            result = result.either(inputs[0]).map_err(|problem| problem.within(WHEN.name))?;
        }

        let mut routines = Vec::new();
        if let (Ok(input), Ok(output)) = (inputs[0].image(), result.image()) {
            let mut shaders: Vec<_> = operator
                .body
                .map(|_| operator.shader())
                .into_iter()
                .chain(operator.uses.iter().copied())
                .collect();
            if matches!(result, Type::Tabulated(..))
                || shaders.iter().any(|shader| shader.family == Family::Remap)
            {
                shaders.push(LOOK_UP);
            }
            let code = operator
                .params
                .iter()
                .find(|param| param.name == "code")
                .map(|param| args.text(param.name).clone());
            for shader in shaders {
                let mut routine = Routine::new(
                    &shader,
                    input.format.dtype,
                    output.format.dtype,
                    output.format.channels == 1,
                );
                let code = code.clone().filter(|_| shader.name == operator.name);
                routine.code = code.clone().unwrap_or(routine.code);
                routines.push((shader.name, self.add_routine(routine, code.is_some())?));
            }
        }
        (self.steps[index].result, self.steps[index].routines) = (result, routines);
        Ok(())
    }

    fn add_routine(&mut self, mut routine: Routine, is_users: bool) -> Result<usize, Problem> {
        if let Some(known) = self.routines.iter().position(|known| known.is_same_as(&routine)) {
            return Ok(known);
        }
        if is_users {
            let earlier = self.routines.iter().filter(|known| known.name == routine.name);
            if earlier.map(|known| known.code.len()).sum::<usize>() > limits::PIPELINE_CODE_BYTES {
                let cause = format!("the pipeline has over {} bytes of WGSL", limits::PIPELINE_CODE_BYTES);
                return Err(Problem::new(cause, "remove some"));
            }
            routine.operations = user_code::check(&routine)?;
            let fused = self.routines.iter().filter(|known| !known.is_bulky).chain([&routine]);
            routine.is_bulky = fused.map(|known| known.operations).sum::<u32>() > user_code::FUSED_OPERATIONS;
        }
        self.routines.push(routine);
        Ok(self.routines.len() - 1)
    }

    pub fn type_of(&self, input: Input) -> &Type {
        match input {
            Input::Image => &Type::Encoded,
            Input::Label => &Type::Label,
            Input::Step(index) => &self.steps[index].result,
        }
    }
}

/// What stands just before step `index`.
pub(crate) fn before(index: usize) -> Input {
    index.checked_sub(1).map_or(Input::Image, Input::Step)
}

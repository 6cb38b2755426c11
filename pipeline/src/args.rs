//! A step's checked arguments, and their values for one sample.

use std::{collections::BTreeSet, sync::Arc};

use crate::{
    Operator, Param, Size, Step, WHEN,
    draws::{Draws, SampleKey},
    error::Problem,
    expression::{Expression, Facts, Scope},
};

#[derive(Debug, Clone)]
pub(crate) enum Arg {
    Absent,
    /// A choice is its index.
    Numbers(Vec<Expression>),
    Text(Arc<str>),
}

/// One argument for each of an operator's parameters, and one for [`WHEN`].
#[derive(Debug, Clone)]
pub(crate) struct BoundArgs {
    pub operator: &'static Operator,
    /// The step's index in its pipeline, which keys its draws.
    step: u64,
    values: Vec<Arg>,
}

impl BoundArgs {
    pub fn new(
        operator: &'static Operator,
        index: usize,
        step: &Step,
        scope: Scope,
    ) -> Result<Self, Problem> {
        let names = || params(operator).map(|param| param.name);
        if let Some(stray) = step.args.keys().find(|name| !names().any(|known| known == *name)) {
            return Err(Problem::unknown("parameter", stray, names()));
        }
        let values = params(operator).map(|param| param.bind(step.args.get(param.name), scope));
        Ok(Self { operator, step: index as u64, values: values.collect::<Result<_, _>>()? })
    }

    /// The steps whose size an argument reads. `None` is this step's input.
    pub fn measured_steps(&self) -> BTreeSet<Option<usize>> {
        let mut steps = BTreeSet::new();
        for value in &self.values {
            if let Arg::Numbers(numbers) = value {
                numbers.iter().for_each(|number| number.find_measured(&mut steps));
            }
        }
        steps
    }

    pub fn for_sample<'a>(&'a self, facts: Facts<'a>) -> Args<'a> {
        Args { bound: self, facts }
    }

    /// For reading what is the same for all samples.
    pub fn for_any_sample(&self) -> Args<'_> {
        self.for_sample(Facts {
            key: SampleKey::default(),
            label: None,
            image: Size { width: 1, height: 1 },
            sizes: &[],
        })
    }
}

fn params(operator: &'static Operator) -> impl Iterator<Item = &'static Param> {
    operator.params.iter().chain([&WHEN])
}

/// Each parameter has draws of its own, so reading it twice gives the same value.
///
/// The accessors panic on a name or kind that the operator did not declare.
pub(crate) struct Args<'a> {
    bound: &'a BoundArgs,
    facts: Facts<'a>,
}

impl Args<'_> {
    fn arg(&self, name: &str) -> &Arg {
        let index = params(self.bound.operator).position(|param| param.name == name);
        &self.bound.values[index.unwrap_or_else(|| panic!("{name} is not declared"))]
    }

    /// The step's own draws for a `purpose`, from their start.
    pub fn draws<'a>(&self, purpose: &'a str) -> Draws<'a> {
        Draws::new(self.facts.key, self.bound.step, purpose)
    }

    pub fn has(&self, name: &str) -> bool {
        !matches!(self.arg(name), Arg::Absent)
    }

    /// Whether these arguments are the same for all samples.
    pub fn are_constant(&self, names: &[&str]) -> bool {
        names.iter().all(|name| match self.arg(name) {
            Arg::Numbers(numbers) => numbers.iter().all(|number| matches!(number, Expression::Constant(_))),
            Arg::Absent | Arg::Text(_) => true,
        })
    }

    /// The numbers as they were given.
    pub fn list(&self, name: &str) -> Vec<f64> {
        let Arg::Numbers(numbers) = self.arg(name) else { panic!("{name} has no numbers") };
        let mut draws = self.draws(name);
        numbers.iter().map(|number| number.evaluate(self.facts, &mut draws)).collect()
    }

    /// Fewer given numbers repeat to fill all `N`.
    pub fn numbers<const N: usize>(&self, name: &str) -> [f64; N] {
        let given = self.list(name);
        std::array::from_fn(|index| given[index % given.len()])
    }

    pub fn number(&self, name: &str) -> f64 {
        self.list(name)[0]
    }

    pub fn optional(&self, name: &str) -> Option<f64> {
        self.has(name).then(|| self.number(name))
    }

    /// An absent flag is false.
    pub fn flag(&self, name: &str) -> bool {
        self.optional(name).is_some_and(|number| number != 0.0)
    }

    /// The argument `size`, if it is given.
    pub fn size(&self) -> Option<Size> {
        let sides = self.has("size").then(|| self.numbers("size").map(|side| side as u32));
        sides.map(|[height, width]| Size { width, height })
    }

    /// The argument `size` if it is the same for all samples, or `otherwise` if it is not given.
    pub fn constant_size(&self, otherwise: Option<Size>) -> Option<Size> {
        self.size().map_or(otherwise, |size| self.are_constant(&["size"]).then_some(size))
    }

    /// The chosen one of `meanings`, which are in the order of the parameter's choices.
    pub fn choice<T: Copy>(&self, name: &str, meanings: &[T]) -> T {
        meanings[self.number(name) as usize]
    }

    pub fn optional_choice<T: Copy>(&self, name: &str, meanings: &[T]) -> Option<T> {
        self.has(name).then(|| self.choice(name, meanings))
    }

    pub fn text(&self, name: &str) -> &Arc<str> {
        let Arg::Text(text) = self.arg(name) else { panic!("{name} is not a text") };
        text
    }
}

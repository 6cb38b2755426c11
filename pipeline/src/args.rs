//! A step's checked arguments, and their values for one sample.

use crate::{
    Operator, Size, Step,
    draws::{Draws, SampleKey},
    error::Problem,
    expression::Expression,
};

#[derive(Debug, Clone)]
pub(crate) enum Arg {
    Absent,
    /// An index into the parameter's choices.
    Choice(usize),
    Numbers(Vec<Expression>),
}

/// One argument for each of an operator's parameters.
#[derive(Debug, Clone)]
pub(crate) struct Args {
    pub operator: &'static Operator,
    values: Vec<Arg>,
}

impl Args {
    pub fn bind(operator: &'static Operator, step: &Step) -> Result<Self, Problem> {
        let names = || operator.params.iter().map(|param| param.name);
        if let Some(stray) = step.args.keys().find(|name| !names().any(|known| known == *name)) {
            return Err(Problem::unknown("parameter", stray, names()));
        }
        let values = operator.params.iter().map(|param| param.bind(step.args.get(param.name)));
        Ok(Self { operator, values: values.collect::<Result<_, _>>()? })
    }

    /// The values for the sample with this `key`, where `step` is the step's index in its pipeline.
    pub fn for_sample(&self, key: SampleKey, step: usize) -> SampleArgs<'_> {
        SampleArgs { args: self, draws: Draws::new(key, step) }
    }
}

/// Reading an argument makes its draws, so an operator reads each one once, in a fixed order.
///
/// The accessors panic on a name or kind that the operator did not declare.
pub(crate) struct SampleArgs<'a> {
    args: &'a Args,
    pub draws: Draws,
}

impl<'a> SampleArgs<'a> {
    fn arg(&self, name: &str) -> &'a Arg {
        let index = self.args.operator.params.iter().position(|param| param.name == name);
        &self.args.values[index.unwrap_or_else(|| panic!("{name} is not declared"))]
    }

    pub fn has(&self, name: &str) -> bool {
        !matches!(self.arg(name), Arg::Absent)
    }

    /// A single given number stands for all `N`.
    pub fn numbers<const N: usize>(&mut self, name: &str) -> [f64; N] {
        match self.arg(name) {
            Arg::Numbers(numbers) if numbers.len() == 1 => [numbers[0].evaluate(&mut self.draws); N],
            Arg::Numbers(numbers) => std::array::from_fn(|index| numbers[index].evaluate(&mut self.draws)),
            _ => panic!("{name} has no numbers"),
        }
    }

    pub fn number(&mut self, name: &str) -> f64 {
        self.numbers::<1>(name)[0]
    }

    pub fn optional(&mut self, name: &str) -> Option<f64> {
        self.has(name).then(|| self.number(name))
    }

    /// An absent flag is false.
    pub fn flag(&mut self, name: &str) -> bool {
        self.optional(name).is_some_and(|number| number != 0.0)
    }

    pub fn size(&mut self, name: &str) -> Size {
        let [height, width] = self.numbers(name).map(|side| side as u32);
        Size { width, height }
    }

    /// The chosen one of `meanings`, which are in the order of the parameter's choices.
    pub fn choice<T: Copy>(&self, name: &str, meanings: &[T]) -> T {
        let Arg::Choice(index) = self.arg(name) else { panic!("{name} is not a choice") };
        meanings[*index]
    }
}

//! Arguments that are drawn anew for each sample.
//!
//! Every expression has known bounds, so one that could leave a parameter's range is refused before any work.

use std::{collections::BTreeMap, sync::Arc};

use feedmill_proto::v1::{Call, value::Kind};

use crate::{
    FUNCTIONS, Function, SampleKey, Size, Value, draws::Draws, error::Problem, functions::Bounds,
    json::value_to_json, limits,
};

/// The function that reads a variable.
const READ: &str = "var";
/// Variables that every step has: the size of its input.
const SIDES: [&str; 2] = ["width", "height"];
/// Keys a variable's draws in place of a step's index.
const NO_STEP: u64 = u64::MAX;

#[derive(Debug, Clone)]
pub(crate) enum Expression {
    Constant(f64),
    Call(&'static Function, Vec<Expression>),
    Variable(Arc<(String, Expression)>),
    /// An index into [`SIDES`].
    Side(usize),
}

impl Expression {
    pub fn evaluate(&self, key: SampleKey, image: Size, draws: &mut Draws) -> f64 {
        match self {
            Self::Constant(number) => *number,
            Self::Call(function, args) => {
                let args: Vec<_> = args.iter().map(|arg| arg.evaluate(key, image, draws)).collect();
                (function.evaluate)(&args, draws)
            }
            // Its draws depend on its name alone, so every reader gets the same value.
            Self::Variable(variable) => {
                variable.1.evaluate(key, image, &mut Draws::new(key, NO_STEP, &variable.0))
            }
            Self::Side(side) => [image.width, image.height][*side].into(),
        }
    }
}

/// Reads one argument.
pub(crate) struct Parser<'a> {
    variables: &'a BTreeMap<String, Value>,
    /// Texts that stand for their index.
    choices: &'a [&'a str],
    calls: usize,
    depth: usize,
}

impl<'a> Parser<'a> {
    pub fn new(variables: &'a BTreeMap<String, Value>, choices: &'a [&'a str]) -> Self {
        Self { variables, choices, calls: 0, depth: 0 }
    }

    pub fn parse(&mut self, value: &Value) -> Result<(Expression, Bounds), Problem> {
        let number = match &value.kind {
            Some(Kind::Flag(flag)) => f64::from(*flag),
            Some(Kind::Number(number)) if number.is_finite() => *number,
            Some(Kind::Number(number)) => {
                return Err(Problem::new(format!("{number} is not a finite number"), "give a finite one"));
            }
            Some(Kind::Text(text)) if !self.choices.is_empty() => {
                let index = self.choices.iter().position(|choice| choice == text);
                index.ok_or_else(|| Problem::unknown("choice", text, self.choices.iter().copied()))? as f64
            }
            Some(Kind::Call(call)) => return self.descend(value, call),
            _ => {
                return Err(Problem::new(
                    format!("{} is not a number", value_to_json(value)),
                    "give a number",
                ));
            }
        };
        Ok((Expression::Constant(number), Bounds { low: number, high: number, whole: number.fract() == 0.0 }))
    }

    fn descend(&mut self, value: &Value, call: &Call) -> Result<(Expression, Bounds), Problem> {
        (self.calls, self.depth) = (self.calls + 1 + call.args.len() / 8, self.depth + 1);
        if self.depth > limits::NESTING || self.calls > limits::CALLS {
            let cause = format!(
                "expressions nest over {} deep, or make over {} calls",
                limits::NESTING,
                limits::CALLS
            );
            return Err(Problem::new(cause, "simplify them, and check that no variable reads itself"));
        }
        let parsed = if call.function == READ { self.read(&call.args) } else { self.call(value, call) };
        self.depth -= 1;
        parsed
    }

    fn read(&mut self, args: &[Value]) -> Result<(Expression, Bounds), Problem> {
        let [Value { kind: Some(Kind::Text(name)) }] = args else {
            return Err(Problem::new("var has wrong arguments", "give a variable's name"));
        };
        if let Some(value) = self.variables.get(name) {
            return Ok(match self.parse(value)? {
                constant @ (Expression::Constant(_), _) => constant,
                (drawn, bounds) => (Expression::Variable(Arc::new((name.clone(), drawn))), bounds),
            });
        }
        let known = self.variables.keys().map(String::as_str).chain(SIDES);
        let side = SIDES
            .iter()
            .position(|side| side == name)
            .ok_or_else(|| Problem::unknown("variable", name, known))?;
        Ok((Expression::Side(side), Bounds { low: 1.0, high: u32::MAX.into(), whole: true }))
    }

    fn call(&mut self, value: &Value, call: &Call) -> Result<(Expression, Bounds), Problem> {
        let function = FUNCTIONS.iter().find(|function| function.name == call.function).ok_or_else(|| {
            Problem::unknown(
                "function",
                &call.function,
                FUNCTIONS.iter().map(|known| known.name).chain([READ]),
            )
        })?;
        let invalid = |fix: &str| Problem::new(format!("{} has wrong arguments", value_to_json(value)), fix);
        if !function.args.is_empty() && function.args.len() != call.args.len() {
            return Err(invalid(&format!("give [{}]", function.args.join(", "))));
        }
        let (args, bounds): (Vec<_>, Vec<_>) =
            call.args.iter().map(|arg| self.parse(arg)).collect::<Result<_, _>>()?;
        let bounds = (function.bounds)(&bounds).map_err(invalid)?;
        if !(bounds.high - bounds.low).is_finite() {
            return Err(invalid("keep its result finite"));
        }
        Ok((Expression::Call(function, args), bounds))
    }
}

//! Arguments that are drawn anew for each sample.
//!
//! Every expression has known bounds, so one that could leave a parameter's range is refused before any work.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use feedmill_proto::v1::{Call, value::Kind};

use crate::{
    FUNCTIONS, Function, SampleKey, Size, Step, Value, draws::Draws, error::Problem, functions::Bounds,
    json::value_to_json, limits,
};

/// The function that reads a variable.
pub(crate) const READ: &str = "var";
/// Variables that every step has: the size of its input.
const SIDES: [&str; 2] = ["width", "height"];
/// Another: the sample's label, or -1.
pub(crate) const LABEL: &str = "label";
/// The functions that read the size of a named step's result.
pub(crate) const SIDES_OF: [&str; 2] = ["width_of", "height_of"];
/// Keys a variable's draws in place of a step's index.
const NO_STEP: u64 = u64::MAX;

#[derive(Debug, Clone)]
pub(crate) enum Expression {
    Constant(f64),
    Call(&'static Function, Vec<Expression>),
    Variable(Arc<(String, Expression)>),
    /// An index into [`SIDES`].
    Side(usize),
    SideOf {
        step: usize,
        side: usize,
    },
    Label,
}

/// What expressions can know of a sample.
#[derive(Clone, Copy)]
pub(crate) struct Facts<'a> {
    pub key: SampleKey,
    pub label: Option<i64>,
    /// The size of the step's input.
    pub image: Size,
    /// Those of the steps' results so far, by index.
    pub sizes: &'a [Size],
}

/// What expressions can name.
#[derive(Clone, Copy)]
pub(crate) struct Scope<'a> {
    pub variables: &'a BTreeMap<String, Value>,
    pub steps: &'a [Step],
}

impl Expression {
    pub fn evaluate(&self, facts: Facts, draws: &mut Draws) -> f64 {
        let side_of = |size: Size, side: usize| f64::from([size.width, size.height][side]);
        match self {
            Self::Constant(number) => *number,
            Self::Call(function, args) => {
                let args: Vec<_> = args.iter().map(|arg| arg.evaluate(facts, draws)).collect();
                (function.evaluate)(&args, draws)
            }
            // Its draws depend on its name alone, so every reader gets the same value.
            Self::Variable(variable) => {
                variable.1.evaluate(facts, &mut Draws::new(facts.key, NO_STEP, &variable.0))
            }
            Self::Side(side) => side_of(facts.image, *side),
            Self::SideOf { step, side } => side_of(*facts.sizes.get(*step).unwrap_or(&facts.image), *side),
            Self::Label => facts.label.unwrap_or(-1) as f64,
        }
    }

    /// Adds the steps whose size it reads, and `None` for that of its own step's input.
    pub fn find_measured(&self, steps: &mut BTreeSet<Option<usize>>) {
        match self {
            Self::Call(_, args) => args.iter().for_each(|arg| arg.find_measured(steps)),
            Self::Variable(variable) => variable.1.find_measured(steps),
            Self::SideOf { step, .. } => steps.extend([Some(*step)]),
            Self::Side(_) => steps.extend([None]),
            Self::Constant(_) | Self::Label => {}
        }
    }
}

/// Reads one argument.
pub(crate) struct Parser<'a> {
    scope: Scope<'a>,
    /// Texts that stand for their index.
    choices: &'a [&'a str],
    calls: usize,
    depth: usize,
    /// The depth at which the variable that is being read starts.
    floor: usize,
}

impl<'a> Parser<'a> {
    pub fn new(scope: Scope<'a>, choices: &'a [&'a str]) -> Self {
        Self { scope, choices, calls: 0, depth: 0, floor: 0 }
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
        Ok((Expression::Constant(number), Bounds::of(number)))
    }

    fn descend(&mut self, value: &Value, call: &Call) -> Result<(Expression, Bounds), Problem> {
        (self.calls, self.depth) = (self.calls + 1 + call.args.len() / 8, self.depth + 1);
        if self.depth > (self.floor + limits::NESTING).min(limits::TOTAL_NESTING)
            || self.calls > limits::CALLS
        {
            let cause = format!(
                "expressions nest over {} deep, or make over {} calls",
                limits::NESTING,
                limits::CALLS
            );
            return Err(Problem::new(cause, "simplify them, and check that no variable reads itself"));
        }
        let parsed = match SIDES_OF.iter().position(|name| *name == call.function) {
            Some(side) => self.measure(side, &call.args),
            None if call.function == READ => self.read(&call.args),
            None => self.call(value, call),
        };
        self.depth -= 1;
        parsed
    }

    fn read(&mut self, args: &[Value]) -> Result<(Expression, Bounds), Problem> {
        let [Value { kind: Some(Kind::Text(name)) }] = args else {
            return Err(Problem::new("var has wrong arguments", "give a variable's name"));
        };
        if let Some(value) = self.scope.variables.get(name) {
            let floor = std::mem::replace(&mut self.floor, self.depth);
            let parsed = self.parse(value)?;
            self.floor = floor;
            return Ok(match parsed {
                constant @ (Expression::Constant(_), _) => constant,
                (drawn, bounds) => (Expression::Variable(Arc::new((name.clone(), drawn))), bounds),
            });
        }
        if name == LABEL {
            return Ok((Expression::Label, Bounds::LABEL));
        }
        let known = self.scope.variables.keys().map(String::as_str).chain(SIDES).chain([LABEL]);
        let side = SIDES
            .iter()
            .position(|side| side == name)
            .ok_or_else(|| Problem::unknown("variable", name, known))?;
        Ok((Expression::Side(side), Bounds::SIDE))
    }

    fn measure(&self, side: usize, args: &[Value]) -> Result<(Expression, Bounds), Problem> {
        let [Value { kind: Some(Kind::Text(name)) }] = args else {
            return Err(Problem::new(
                format!("{} has wrong arguments", SIDES_OF[side]),
                "give a step's name",
            ));
        };
        let names = || self.scope.steps.iter().map(|step| step.name.as_str());
        let step = names().position(|known| known == name && !known.is_empty());
        let step = step
            .ok_or_else(|| Problem::unknown("step named", name, names().filter(|known| !known.is_empty())))?;
        Ok((Expression::SideOf { step, side }, Bounds::SIDE))
    }

    fn call(&mut self, value: &Value, call: &Call) -> Result<(Expression, Bounds), Problem> {
        let function = FUNCTIONS.iter().find(|function| function.name == call.function).ok_or_else(|| {
            Problem::unknown(
                "function",
                &call.function,
                FUNCTIONS.iter().map(|known| known.name).chain([READ]).chain(SIDES_OF),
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

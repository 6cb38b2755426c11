//! Arguments that are drawn anew for each sample.
//!
//! Every expression has known bounds, so one that could leave a parameter's range is refused before any work.

use feedmill_proto::v1::value::Kind;

use crate::{Value, draws::Draws, error::Problem, json::value_to_json, limits};

/// What an expression can evaluate to. Flags count as 0 and 1.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Bounds {
    pub low: f64,
    pub high: f64,
    pub whole: bool,
}

impl Bounds {
    fn union(self, other: Self) -> Self {
        Self {
            low: self.low.min(other.low),
            high: self.high.max(other.high),
            whole: self.whole && other.whole,
        }
    }
}

/// A function that an expression may call.
#[derive(Debug)]
pub struct Function {
    pub name: &'static str,
    pub doc: &'static str,
    /// The names of its arguments; none means one or more of them.
    pub args: &'static [&'static str],
    /// The bounds of the result, or the rule that the arguments break.
    bounds: fn(&[Bounds]) -> Result<Bounds, &'static str>,
    evaluate: fn(&[f64], &mut Draws) -> f64,
}

pub static FUNCTIONS: &[Function] = &[
    Function {
        name: "coin",
        doc: "True with the given probability.",
        args: &["probability"],
        bounds: |args| match args[0].low >= 0.0 && args[0].high <= 1.0 {
            true => Ok(Bounds { low: 0.0, high: 1.0, whole: true }),
            false => Err("give a probability from 0 to 1"),
        },
        evaluate: |args, draws| f64::from(draws.uniform(0.0, 1.0) < args[0]),
    },
    Function {
        name: "uniform",
        doc: "A number drawn evenly from low to high.",
        args: &["low", "high"],
        bounds: |args| Ok(Bounds { whole: false, ..ordered(args)? }),
        evaluate: |args, draws| draws.uniform(args[0], args[1]),
    },
    Function {
        name: "integer",
        doc: "A whole number drawn evenly from low to high, both included.",
        args: &["low", "high"],
        bounds: |args| match ordered(args)? {
            bounds if bounds.whole && bounds.low.abs().max(bounds.high.abs()) < 1e15 => Ok(bounds),
            _ => Err("give whole numbers of at most 15 digits"),
        },
        evaluate: |args, draws| draws.integer(args[0] as i64, args[1] as i64) as f64,
    },
    Function {
        name: "choice",
        doc: "One of its arguments, each as likely as the others.",
        args: &[],
        bounds: |args| args.iter().copied().reduce(Bounds::union).ok_or("give at least one value"),
        evaluate: |args, draws| args[draws.integer(0, args.len() as i64 - 1) as usize],
    },
];

fn ordered(ends: &[Bounds]) -> Result<Bounds, &'static str> {
    if ends[0].high <= ends[1].low { Ok(ends[0].union(ends[1])) } else { Err("give the low end first") }
}

#[derive(Debug, Clone)]
pub(crate) enum Expression {
    Constant(f64),
    Call(&'static Function, Vec<Expression>),
}

impl Expression {
    pub fn new(value: &Value) -> Result<(Self, Bounds), Problem> {
        Self::nested(value, 0)
    }

    fn nested(value: &Value, depth: usize) -> Result<(Self, Bounds), Problem> {
        let constant = |number: f64| {
            Ok((Self::Constant(number), Bounds { low: number, high: number, whole: number.fract() == 0.0 }))
        };
        let call = match &value.kind {
            Some(Kind::Flag(flag)) => return constant(f64::from(*flag)),
            Some(Kind::Number(number)) if number.is_finite() => return constant(*number),
            Some(Kind::Number(number)) => {
                return Err(Problem::new(format!("{number} is not a finite number"), "give a finite one"));
            }
            Some(Kind::Call(call)) if depth < limits::NESTING => call,
            Some(Kind::Call(_)) => {
                let cause = format!("expressions nest more than {} deep", limits::NESTING);
                return Err(Problem::new(cause, "simplify them"));
            }
            _ => {
                return Err(Problem::new(
                    format!("{} is not a number", value_to_json(value)),
                    "give a number",
                ));
            }
        };

        let function = FUNCTIONS
            .iter()
            .find(|function| function.name == call.function)
            .ok_or_else(|| Problem::unknown("function", &call.function, FUNCTIONS.iter().map(|f| f.name)))?;
        let invalid = |fix: &str| Problem::new(format!("{} has wrong arguments", value_to_json(value)), fix);
        if !function.args.is_empty() && function.args.len() != call.args.len() {
            return Err(invalid(&format!("give [{}]", function.args.join(", "))));
        }
        let (args, bounds): (Vec<_>, Vec<_>) =
            call.args.iter().map(|arg| Self::nested(arg, depth + 1)).collect::<Result<_, _>>()?;
        Ok((Self::Call(function, args), (function.bounds)(&bounds).map_err(invalid)?))
    }

    pub fn evaluate(&self, draws: &mut Draws) -> f64 {
        match self {
            Self::Constant(number) => *number,
            Self::Call(function, args) => {
                let args: Vec<_> = args.iter().map(|arg| arg.evaluate(draws)).collect();
                (function.evaluate)(&args, draws)
            }
        }
    }
}

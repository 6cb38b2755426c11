//! A number of each sample, as an expression under construction. What is the same for all samples is worked out at once.

use std::{ops, rc::Rc};

use feedmill_proto::v1::{Call, value::Kind};

use super::{Lowered, refuse};
use crate::{FUNCTIONS, SampleKey, Value, draws::Draws, functions::Bounds, limits};

/// Stands in for a divisor that is 0 or nearly so.
const TINY: f64 = 1e-9;

#[derive(Debug, Clone)]
pub(super) struct Number(Rc<Node>);

#[derive(Debug)]
struct Node {
    term: Term,
    bounds: Bounds,
    /// As the parser of expressions counts them.
    calls: usize,
    depth: usize,
}

#[derive(Debug)]
enum Term {
    Constant(f64),
    Call(&'static str, Vec<Number>),
    /// A function of a name, such as a variable's.
    Read(&'static str, String),
    /// Passes through all arithmetic, so that only who uses the result has to check.
    Invalid(String),
}

macro_rules! functions {
    ($($method:ident($($arg:ident),*) => $function:literal;)*) => {$(
        pub fn $method(&self $(, $arg: impl Into<Number>)*) -> Self {
            Self::pure($function, vec![self.clone() $(, $arg.into())*])
        }
    )*};
}

impl Number {
    pub fn read(function: &'static str, name: &str, bounds: Bounds) -> Self {
        Self(Rc::new(Node { term: Term::Read(function, name.to_owned()), bounds, calls: 1, depth: 1 }))
    }

    /// Reads this number from where it is stored under a name.
    pub fn read_as(&self, function: &'static str, name: &str) -> Self {
        Self::checked(Term::Read(function, name.to_owned()), self.0.bounds, self.0.calls + 1, 1)
    }

    fn invalid(cause: String) -> Self {
        Self(Rc::new(Node { term: Term::Invalid(cause), bounds: Bounds::of(0.0), calls: 0, depth: 0 }))
    }

    fn checked(term: Term, bounds: Bounds, calls: usize, depth: usize) -> Self {
        if calls > limits::CALLS || depth > limits::NESTING {
            return Self::invalid("the arithmetic that leads here is too long".to_owned());
        }
        Self(Rc::new(Node { term, bounds, calls, depth }))
    }

    /// One of [`FUNCTIONS`]. A draw must then become a variable, or each use would draw anew.
    pub fn call(name: &'static str, args: Vec<Self>) -> Self {
        if let Some(invalid) = args.iter().find(|arg| matches!(arg.0.term, Term::Invalid(_))) {
            return invalid.clone();
        }
        let function = FUNCTIONS.iter().find(|function| function.name == name).expect("it exists");
        match (function.bounds)(&args.iter().map(Self::bounds).collect::<Vec<_>>()) {
            Ok(bounds) if bounds.low == bounds.high => bounds.low.into(),
            Ok(bounds) if (bounds.high - bounds.low).is_finite() => {
                let calls = 1 + args.len() / 8 + args.iter().map(|arg| arg.0.calls).sum::<usize>();
                let depth = 1 + args.iter().map(|arg| arg.0.depth).max().unwrap_or(0);
                Self::checked(Term::Call(name, args), bounds, calls, depth)
            }
            Ok(_) => Self::invalid(format!("the result of {name} may be infinite")),
            Err(fix) => Self::invalid(format!("{name} has wrong arguments: {fix}")),
        }
    }

    /// A function that draws nothing.
    fn pure(name: &'static str, args: Vec<Self>) -> Self {
        let constants: Vec<_> = args.iter().map(Self::constant).collect();
        let result = Self::call(name, args.clone());
        let Term::Call(..) = result.0.term else { return result };
        if let Some(constants) = constants.iter().copied().collect::<Option<Vec<_>>>() {
            let function = FUNCTIONS.iter().find(|function| function.name == name).expect("it exists");
            return (function.evaluate)(&constants, &mut Draws::new(SampleKey::default(), 0, "")).into();
        }
        let are_same = || match (&args[0].0.term, &args[args.len() - 1].0.term) {
            (Term::Read(a, a_name), Term::Read(b, b_name)) => (a, a_name) == (b, b_name),
            _ => Rc::ptr_eq(&args[0].0, &args[args.len() - 1].0),
        };
        let (a, b) = (args[0].bounds(), args[args.len() - 1].bounds());
        let kept = match (name, constants.as_slice()) {
            ("add" | "subtract", [_, Some(0.0)]) | ("multiply" | "divide" | "both", [_, Some(1.0)]) => 0,
            ("add", [Some(0.0), _]) | ("multiply" | "both", [Some(1.0), _]) => 1,
            ("floor" | "ceil" | "round" | "round_away" | "truncate", _) if a.whole => 0,
            ("minimum", _) if a.high <= b.low => 0,
            ("maximum", _) if a.low >= b.high => 0,
            ("less", _) if a.high < b.low || a.low >= b.high => return (a.high < b.low).into(),
            ("less" | "subtract" | "equal", _) if are_same() => return (name == "equal").into(),
            ("single", _) if a.whole && a.low.abs().max(a.high) <= f64::from(1 << f32::MANTISSA_DIGITS) => 0,
            ("negate", _) if a.low > 0.0 || a.high < 0.0 => return false.into(),
            ("both", [Some(0.0), _] | [_, Some(0.0)]) => return false.into(),
            ("equal", _) if a.high < b.low || a.low > b.high => return false.into(),
            ("select", [Some(condition), ..]) => 1 + usize::from(*condition == 0.0),
            ("pick", [Some(index), ..]) => 1 + *index as usize,
            _ => return result,
        };
        args[kept].clone()
    }

    functions! {
        min(other) => "minimum";
        max(other) => "maximum";
        power(exponent) => "power";
        floor() => "floor";
        ceil() => "ceil";
        round_even() => "round";
        round() => "round_away";
        trunc() => "truncate";
        single() => "single";
        sin() => "sin";
        cos() => "cos";
        log() => "log";
        less(other) => "less";
        equal(other) => "equal";
        not() => "negate";
        and(other) => "both";
        select(then, otherwise) => "select";
    }

    pub fn abs(&self) -> Self {
        if self.bounds().low >= 0.0 { self.clone() } else { self.max(self * -1.0).max(0.0) }
    }

    /// 1 where it is not 0.
    pub fn truth(&self) -> Self {
        let Bounds { low, high, whole } = self.bounds();
        if whole && low >= 0.0 && high <= 1.0 { self.clone() } else { self.not().not() }
    }

    pub fn at_most(&self, other: impl Into<Self>) -> Self {
        other.into().less(self).not()
    }

    pub fn clamp(&self, low: f64, high: f64) -> Self {
        self.max(low).min(high)
    }

    /// Of a whole number from 0 up.
    pub fn bit(&self, place: i32) -> Self {
        let shifted = |by: i32| (self / 2f64.powi(by)).floor();
        (shifted(place) - shifted(place + 1) * 2.0).clamp(0.0, 1.0)
    }

    /// The item at this index, or at the nearer end.
    pub fn pick(&self, items: impl IntoIterator<Item = Self>) -> Self {
        let items: Vec<_> = items.into_iter().collect();
        if items.iter().all(|item| item.constant().is_some() && item.constant() == items[0].constant()) {
            return items
                .first()
                .cloned()
                .unwrap_or_else(|| Self::invalid("it picks from nothing".to_owned()));
        }
        Self::pure("pick", [vec![self.clamp(0.0, items.len() as f64 - 1.0)], items].concat())
    }

    fn quotient(self, divisor: Self) -> Self {
        let Bounds { low, high, .. } = divisor.bounds();
        if low > 0.0 || high < 0.0 || divisor.constant().is_some() {
            return Self::pure("divide", vec![self, divisor]);
        }
        Self::pure("divide", vec![self * divisor.less(0.0).select(-1.0, 1.0), divisor.abs().max(TINY)])
    }

    pub fn bounds(&self) -> Bounds {
        self.0.bounds
    }

    pub fn constant(&self) -> Option<f64> {
        if let Term::Constant(number) = self.0.term { Some(number) } else { None }
    }

    pub fn depth(&self) -> usize {
        self.0.depth
    }

    pub fn is_call(&self) -> bool {
        matches!(self.0.term, Term::Call(..))
    }

    /// Takes one from the `budget` for each value that it writes.
    pub fn to_value(&self, budget: &mut usize) -> Lowered<Value> {
        let Some(left) = budget.checked_sub(1) else {
            return refuse("the pipeline's arithmetic is too long");
        };
        *budget = left;
        let call = |function: &str, args| Kind::Call(Call { function: function.to_owned(), args });
        let kind = match &self.0.term {
            Term::Constant(number) => Kind::Number(*number),
            Term::Call(function, args) => {
                call(function, args.iter().map(|arg| arg.to_value(budget)).collect::<Lowered<_>>()?)
            }
            Term::Read(function, name) => {
                call(function, vec![Value { kind: Some(Kind::Text(name.clone())) }])
            }
            Term::Invalid(cause) => return refuse(cause),
        };
        Ok(Value { kind: Some(kind) })
    }
}

impl From<f64> for Number {
    fn from(number: f64) -> Self {
        if !number.is_finite() {
            return Self::invalid(format!("{number} is not a finite number"));
        }
        Self(Rc::new(Node { term: Term::Constant(number), bounds: Bounds::of(number), calls: 0, depth: 0 }))
    }
}

impl From<bool> for Number {
    fn from(flag: bool) -> Self {
        f64::from(flag).into()
    }
}

impl From<&Number> for Number {
    fn from(number: &Number) -> Self {
        number.clone()
    }
}

macro_rules! operator {
    ($trait:ident, $method:ident, $operation:expr) => {
        impl<T: Into<Number>> ops::$trait<T> for Number {
            type Output = Number;

            fn $method(self, other: T) -> Number {
                $operation(self, other.into())
            }
        }

        impl<T: Into<Number>> ops::$trait<T> for &Number {
            type Output = Number;

            fn $method(self, other: T) -> Number {
                $operation(self.clone(), other.into())
            }
        }
    };
}

operator!(Add, add, |a, b| Number::pure("add", vec![a, b]));
operator!(Sub, sub, |a, b| Number::pure("subtract", vec![a, b]));
operator!(Mul, mul, |a, b| Number::pure("multiply", vec![a, b]));
operator!(Div, div, Number::quotient);

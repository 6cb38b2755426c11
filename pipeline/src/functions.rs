//! The functions that expressions may call, each with the bounds of its result.

use crate::draws::Draws;

/// What an expression can evaluate to. Flags count as 0 and 1.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Bounds {
    pub low: f64,
    pub high: f64,
    pub whole: bool,
}

const FLAG: Bounds = Bounds { low: 0.0, high: 1.0, whole: true };

impl Bounds {
    pub const SIDE: Self = Self { low: 1.0, high: u32::MAX as f64, whole: true };
    pub const LABEL: Self = Self { low: i64::MIN as f64, high: i64::MAX as f64, whole: true };

    pub fn of(number: f64) -> Self {
        Self { low: number, high: number, whole: number.fract() == 0.0 }
    }

    fn union(self, other: Self) -> Self {
        Self {
            low: self.low.min(other.low),
            high: self.high.max(other.high),
            whole: self.whole && other.whole,
        }
    }

    /// The bounds of an operation that takes its extremes at the corners.
    fn corners(args: &[Self], operation: fn(f64, f64) -> f64) -> Self {
        let (a, b) = (args[0], args[1]);
        let values = [(a.low, b.low), (a.low, b.high), (a.high, b.low), (a.high, b.high)]
            .map(|(a, b)| operation(a, b));
        let (low, high) =
            (values.into_iter().fold(f64::MAX, f64::min), values.into_iter().fold(f64::MIN, f64::max));
        Self { low, high, whole: a.whole && b.whole }
    }

    fn fractional(self) -> Self {
        Self { whole: false, ..self }
    }
}

type BoundsRule = fn(&[Bounds]) -> Result<Bounds, &'static str>;

/// A function that an expression may call.
#[derive(Debug)]
pub struct Function {
    pub name: &'static str,
    pub doc: &'static str,
    /// The names of its arguments; none means one or more of them.
    pub args: &'static [&'static str],
    /// The bounds of the result, or the rule that the arguments break.
    pub(crate) bounds: BoundsRule,
    pub(crate) evaluate: fn(&[f64], &mut Draws) -> f64,
}

macro_rules! arithmetic {
    ($name:literal, $doc:literal, $operation:expr) => {
        Function {
            name: $name,
            doc: $doc,
            args: &["a", "b"],
            bounds: |args| Ok(Bounds::corners(args, $operation)),
            evaluate: |args, _| $operation(args[0], args[1]),
        }
    };
}

macro_rules! rounding {
    ($name:literal, $doc:literal, $operation:expr) => {
        Function {
            name: $name,
            doc: $doc,
            args: &["a"],
            bounds: |args| {
                Ok(Bounds { low: $operation(args[0].low), high: $operation(args[0].high), whole: true })
            },
            evaluate: |args, _| $operation(args[0]),
        }
    };
}

const fn test(
    name: &'static str,
    doc: &'static str,
    args: &'static [&'static str],
    evaluate: fn(&[f64], &mut Draws) -> f64,
) -> Function {
    Function { name, doc, args, bounds: |_| Ok(FLAG), evaluate }
}

pub static FUNCTIONS: &[Function] = &[
    Function {
        name: "coin",
        doc: "True with the given probability.",
        args: &["probability"],
        bounds: |args| {
            (args[0].low >= 0.0 && args[0].high <= 1.0)
                .then_some(FLAG)
                .ok_or("give a probability from 0 to 1")
        },
        evaluate: |args, draws| draws.coin(args[0]).into(),
    },
    Function {
        name: "uniform",
        doc: "A number drawn evenly from low to high.",
        args: &["low", "high"],
        bounds: |args| match args[0].low <= args[1].high {
            true => Ok(args[0].union(args[1]).fractional()),
            false => Err("give the low end first"),
        },
        evaluate: |args, draws| draws.uniform(args[0], args[1]),
    },
    Function {
        name: "log_uniform",
        doc: "A number from low to high whose logarithm is drawn evenly.",
        args: &["low", "high"],
        bounds: |args| positive(args).and(ordered(args)).map(Bounds::fractional),
        evaluate: |args, draws| draws.log_uniform(args[0], args[1]),
    },
    Function {
        name: "integer",
        doc: "A whole number drawn evenly from low to high, both included.",
        args: &["low", "high"],
        bounds: |args| match args[0].union(args[1]) {
            _ if args[0].low > args[1].high => Err("give the low end first"),
            bounds if bounds.whole && bounds.low.abs().max(bounds.high.abs()) < 1e15 => Ok(bounds),
            _ => Err("give whole numbers of at most 15 digits"),
        },
        evaluate: |args, draws| {
            draws.integer(args[0].min(args[1]) as i64, args[0].max(args[1]) as i64) as f64
        },
    },
    Function {
        name: "normal",
        doc: "A normally distributed number.",
        args: &["mean", "std"],
        bounds: |args| {
            let reach = Draws::MOST_DEVIATIONS * args[1].high.max(-args[1].low);
            Ok(Bounds { low: args[0].low - reach, high: args[0].high + reach, whole: false })
        },
        evaluate: |args, draws| args[0] + args[1] * draws.normal(),
    },
    Function {
        name: "beta",
        doc: "A number from 0 to 1 with a beta distribution.",
        args: &["alpha", "beta"],
        bounds: |args| positive(args).map(|()| FLAG.fractional()),
        evaluate: |args, draws| draws.beta(args[0], args[1]),
    },
    Function {
        name: "choice",
        doc: "One of its arguments, each as likely as the others.",
        args: &[],
        bounds: |args| args.iter().copied().reduce(Bounds::union).ok_or("give at least one value"),
        evaluate: |args, draws| draws.pick(args),
    },
    Function {
        name: "weighted_index",
        doc: "An index from 0, drawn with the given weights.",
        args: &[],
        bounds: |args| match args.iter().all(|weight| weight.low >= 0.0)
            && args.iter().any(|weight| weight.low > 0.0)
        {
            true => Ok(Bounds { high: args.len() as f64 - 1.0, ..FLAG }),
            false => Err("give weights of 0 or more, and at least one above 0"),
        },
        evaluate: |args, draws| {
            let mut left = draws.uniform(0.0, args.iter().sum());
            let is_hit = |weight: &f64| {
                left -= weight;
                left < 0.0
            };
            args.iter().position(is_hit).unwrap_or(args.len() - 1) as f64
        },
    },
    arithmetic!("add", "a + b.", std::ops::Add::add),
    arithmetic!("subtract", "a - b.", std::ops::Sub::sub),
    arithmetic!("multiply", "a × b.", std::ops::Mul::mul),
    arithmetic!("minimum", "The smaller of a and b.", f64::min),
    arithmetic!("maximum", "The larger of a and b.", f64::max),
    Function {
        name: "divide",
        doc: "a / b.",
        args: &["a", "b"],
        bounds: |args| match args[1].low > 0.0 || args[1].high < 0.0 {
            true => Ok(Bounds::corners(args, std::ops::Div::div).fractional()),
            false => Err("give a divisor that cannot be 0"),
        },
        evaluate: |args, _| args[0] / args[1],
    },
    Function {
        name: "power",
        doc: "a to the power of b.",
        args: &["a", "b"],
        bounds: |args| match args[0].low >= 0.0 {
            true => Ok(Bounds::corners(args, libm::pow).fractional()),
            false => Err("give a base that cannot be negative"),
        },
        evaluate: |args, _| libm::pow(args[0], args[1]),
    },
    Function {
        name: "clamp",
        doc: "The value, or the nearer end if it lies outside them.",
        args: &["value", "low", "high"],
        bounds: |args| {
            ordered(&args[1..])?;
            Ok(Bounds::corners(&[Bounds::corners(args, f64::max), args[2]], f64::min))
        },
        evaluate: |args, _| args[0].max(args[1]).min(args[2]),
    },
    rounding!("floor", "The next whole number down.", f64::floor),
    rounding!("ceil", "The next whole number up.", f64::ceil),
    rounding!("round", "The nearest whole number; a tie goes to the even one.", f64::round_ties_even),
    rounding!("round_away", "The nearest whole number; a tie goes away from 0.", f64::round),
    rounding!("truncate", "The next whole number towards 0.", f64::trunc),
    Function {
        name: "single",
        doc: "The nearest f32, for arithmetic that must round as another library's does.",
        args: &["a"],
        bounds: |args| Ok(Bounds { low: single(args[0].low), high: single(args[0].high), ..args[0] }),
        evaluate: |args, _| single(args[0]),
    },
    Function {
        name: "sin",
        doc: "The sine of an angle in radians.",
        args: &["angle"],
        bounds: |_| Ok(Bounds { low: -1.0, ..FLAG.fractional() }),
        evaluate: |args, _| libm::sin(args[0]),
    },
    Function {
        name: "cos",
        doc: "The cosine of an angle in radians.",
        args: &["angle"],
        bounds: |_| Ok(Bounds { low: -1.0, ..FLAG.fractional() }),
        evaluate: |args, _| libm::cos(args[0]),
    },
    Function {
        name: "log",
        doc: "The natural logarithm.",
        args: &["a"],
        bounds: |args| {
            positive(args).map(|()| Bounds {
                low: libm::log(args[0].low),
                high: libm::log(args[0].high),
                whole: false,
            })
        },
        evaluate: |args, _| libm::log(args[0]),
    },
    test("less", "Whether a is below b.", &["a", "b"], |args, _| (args[0] < args[1]).into()),
    test("equal", "Whether a equals b.", &["a", "b"], |args, _| (args[0] == args[1]).into()),
    test("negate", "Whether a is false or 0.", &["a"], |args, _| (args[0] == 0.0).into()),
    test("both", "Whether a and b are true.", &["a", "b"], |args, _| {
        (args[0] != 0.0 && args[1] != 0.0).into()
    }),
    test("either", "Whether a or b is true.", &["a", "b"], |args, _| {
        (args[0] != 0.0 || args[1] != 0.0).into()
    }),
    Function {
        name: "select",
        doc: "The second argument if the first is true, and otherwise the third.",
        args: &["condition", "then", "otherwise"],
        bounds: |args| Ok(args[1].union(args[2])),
        evaluate: |args, _| if args[0] != 0.0 { args[1] } else { args[2] },
    },
    Function {
        name: "pick",
        doc: "The one of the other arguments that the first names, counting from 0.",
        args: &[],
        bounds: |args| match args.split_first() {
            Some((index, items)) if index.whole && index.low >= 0.0 && index.high < items.len() as f64 => {
                Ok(items.iter().copied().fold(items[0], Bounds::union))
            }
            _ => Err("give a whole index, and a value for each that it can be"),
        },
        evaluate: |args, _| args[1 + args[0] as usize],
    },
];

fn single(number: f64) -> f64 {
    f64::from((number as f32).clamp(f32::MIN, f32::MAX))
}

fn ordered(ends: &[Bounds]) -> Result<Bounds, &'static str> {
    if ends[0].high <= ends[1].low { Ok(ends[0].union(ends[1])) } else { Err("give the low end first") }
}

fn positive(args: &[Bounds]) -> Result<(), &'static str> {
    args.iter().all(|arg| arg.low >= 1e-9).then_some(()).ok_or("give numbers above 0")
}

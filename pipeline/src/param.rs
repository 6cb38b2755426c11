//! How an operator declares a parameter, and how a given value is checked against it.

use feedmill_proto::v1::value::Kind;

use crate::{Value, args::Arg, error::Problem, expression::Expression, json::value_to_json, limits};

#[derive(Debug, Clone, Copy)]
pub struct Param {
    pub name: &'static str,
    pub doc: &'static str,
    pub kind: ParamKind,
    pub default: ParamDefault,
    /// The lowest and highest value of each number.
    pub range: (f64, f64),
    /// Whether it takes an expression that is drawn for each sample.
    pub random: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ParamKind {
    Flag,
    Integer,
    Number,
    /// `[height, width]`, or one number for a square.
    Size,
    /// `[low, high]`.
    Range,
    /// One number for each channel, or one for all.
    PerChannel,
    Choice(&'static [&'static str]),
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum ParamDefault {
    Required,
    /// It may be left out, and the parameter's doc says what happens then.
    Absent,
    /// Flags are 0 or 1.
    Numbers(&'static [f64]),
    Choice(&'static str),
}

impl Param {
    pub(crate) const fn new(name: &'static str, kind: ParamKind, doc: &'static str) -> Self {
        let range = match kind {
            ParamKind::Flag => (0.0, 1.0),
            ParamKind::Size => (1.0, limits::SIDE as f64),
            _ => (f32::MIN as f64, f32::MAX as f64),
        };
        Self { name, doc, kind, default: ParamDefault::Required, range, random: false }
    }

    pub(crate) const fn within(self, low: f64, high: f64) -> Self {
        Self { range: (low, high), ..self }
    }

    pub(crate) const fn optional(self) -> Self {
        Self { default: ParamDefault::Absent, ..self }
    }

    pub(crate) const fn default(self, numbers: &'static [f64]) -> Self {
        Self { default: ParamDefault::Numbers(numbers), ..self }
    }

    pub(crate) const fn default_choice(self, choice: &'static str) -> Self {
        Self { default: ParamDefault::Choice(choice), ..self }
    }

    pub(crate) const fn random(self) -> Self {
        Self { random: true, ..self }
    }

    /// What the parameter takes, in words.
    pub fn expects(&self) -> String {
        let shape = match self.kind {
            ParamKind::Flag => return "true or false".to_owned(),
            ParamKind::Choice(choices) => return format!("one of {}", choices.join(", ")),
            ParamKind::Integer => "a whole number",
            ParamKind::Number => "a number",
            ParamKind::Size => "[height, width] or one side, in whole pixels",
            ParamKind::Range => "[low, high]",
            ParamKind::PerChannel => "three numbers, or one for all channels",
        };
        match self.range {
            (_, high) if high == f64::from(f32::MAX) => shape.to_owned(),
            (low, high) => format!("{shape} from {low} to {high}"),
        }
    }

    /// Checks the `given` value, or supplies the default.
    pub(crate) fn bind(&self, given: Option<&Value>) -> Result<Arg, Problem> {
        let arg = match (given, self.default) {
            (Some(value), _) => self.check(value)?,
            (None, ParamDefault::Absent) => Arg::Absent,
            (None, ParamDefault::Numbers(numbers)) => {
                Arg::Numbers(numbers.iter().map(|&number| Expression::Constant(number)).collect())
            }
            (None, ParamDefault::Choice(choice)) => self.choose(choice)?,
            (None, ParamDefault::Required) => {
                return Err(Problem::new(
                    format!("{} is missing", self.name),
                    format!("give {}", self.expects()),
                ));
            }
        };
        Ok(arg)
    }

    fn choose(&self, text: &str) -> Result<Arg, Problem> {
        let ParamKind::Choice(choices) = self.kind else { unreachable!("{} has no choices", self.name) };
        let index = choices.iter().position(|&choice| choice == text);
        index.map(Arg::Choice).ok_or_else(|| Problem::unknown(self.name, text, choices.iter().copied()))
    }

    fn check(&self, value: &Value) -> Result<Arg, Problem> {
        let refuse = || {
            Problem::new(
                format!("{} is {}", self.name, value_to_json(value)),
                format!("give {}", self.expects()),
            )
        };
        let (lengths, whole): (&[usize], _) = match (self.kind, &value.kind) {
            (ParamKind::Choice(_), Some(Kind::Text(text))) => return self.choose(text),
            (ParamKind::Choice(_), _) => return Err(refuse()),
            (ParamKind::Flag | ParamKind::Integer, _) => (&[1], true),
            (ParamKind::Number, _) => (&[1], false),
            (ParamKind::Size, _) => (&[1, 2], true),
            (ParamKind::Range, _) => (&[2], false),
            (ParamKind::PerChannel, _) => (&[1, 3], false),
        };
        let items = match &value.kind {
            Some(Kind::List(list)) => list.items.as_slice(),
            _ => std::slice::from_ref(value),
        };
        if !lengths.contains(&items.len()) {
            return Err(refuse());
        }

        let mut numbers = Vec::new();
        let mut previous_high = f64::MIN;
        for item in items {
            match item.kind {
                Some(Kind::Number(_)) => {}
                Some(Kind::Flag(_)) if self.kind == ParamKind::Flag => {}
                Some(Kind::Call(_)) if self.random => {}
                Some(Kind::Call(_)) => {
                    let cause = format!("{} cannot vary from sample to sample", self.name);
                    return Err(Problem::new(cause, format!("give {}", self.expects())));
                }
                _ => return Err(refuse()),
            }
            let (number, bounds) = Expression::new(item).map_err(|problem| problem.within(self.name))?;
            let reversed = self.kind == ParamKind::Range && bounds.low < previous_high;
            if bounds.low < self.range.0 || bounds.high > self.range.1 || (whole && !bounds.whole) || reversed
            {
                return Err(refuse());
            }
            previous_high = bounds.high;
            numbers.push(number);
        }
        Ok(Arg::Numbers(numbers))
    }
}

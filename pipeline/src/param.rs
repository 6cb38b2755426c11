//! How an operator declares a parameter, and how a given value is checked against it.

use std::sync::Arc;

use feedmill_proto::v1::value::Kind;

use crate::{
    Value,
    args::Arg,
    error::Problem,
    expression::{Expression, Parser, Scope},
    json::value_to_json,
    limits,
};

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
    /// `[x, y]`, or one number for both.
    Pair,
    /// A list of numbers with one of these lengths, or with any if there are none.
    List(&'static [usize]),
    Choice(&'static [&'static str]),
    /// Source code, if its name is `code`.
    Text,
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

/// Every step takes this besides its operator's parameters.
pub const WHEN: Param =
    Param::flag("when", "Apply the step only if this is true, such as {\"coin\": 0.5}.").default(&[1.0]);

const LARGEST: f64 = f32::MAX as f64;

impl Param {
    pub(crate) const fn new(name: &'static str, kind: ParamKind, doc: &'static str) -> Self {
        let range = match kind {
            ParamKind::Flag => (0.0, 1.0),
            ParamKind::Size => (1.0, limits::SIDE as f64),
            ParamKind::Choice(choices) => (0.0, choices.len() as f64 - 1.0),
            _ => (-LARGEST, LARGEST),
        };
        Self {
            name,
            doc,
            kind,
            default: ParamDefault::Required,
            range,
            random: !matches!(kind, ParamKind::Text),
        }
    }

    pub(crate) const fn flag(name: &'static str, doc: &'static str) -> Self {
        Self::new(name, ParamKind::Flag, doc)
    }

    pub(crate) const fn integer(name: &'static str, doc: &'static str) -> Self {
        Self::new(name, ParamKind::Integer, doc)
    }

    pub(crate) const fn number(name: &'static str, doc: &'static str) -> Self {
        Self::new(name, ParamKind::Number, doc)
    }

    pub(crate) const fn per_channel(name: &'static str, doc: &'static str) -> Self {
        Self::new(name, ParamKind::PerChannel, doc)
    }

    pub(crate) const fn pair(name: &'static str, doc: &'static str) -> Self {
        Self::new(name, ParamKind::Pair, doc)
    }

    pub(crate) const fn interval(name: &'static str, doc: &'static str) -> Self {
        Self::new(name, ParamKind::Range, doc)
    }

    pub(crate) const fn size(doc: &'static str) -> Self {
        Self::new("size", ParamKind::Size, doc)
    }

    /// Its default is the first choice.
    pub(crate) const fn choice(
        name: &'static str,
        choices: &'static [&'static str],
        doc: &'static str,
    ) -> Self {
        Self::new(name, ParamKind::Choice(choices), doc).default_choice(choices[0])
    }

    pub(crate) const fn within(self, low: f64, high: f64) -> Self {
        Self { range: (low, high), ..self }
    }

    pub(crate) const fn at_least(self, low: f64) -> Self {
        self.within(low, LARGEST)
    }

    pub(crate) const fn required(self) -> Self {
        Self { default: ParamDefault::Required, ..self }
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

    /// For a parameter that decides a type, which must be the same for all samples.
    pub(crate) const fn fixed(self) -> Self {
        Self { random: false, ..self }
    }

    /// What the parameter takes, in words.
    pub fn expects(&self) -> String {
        let shape = match self.kind {
            ParamKind::Flag => return "true or false".to_owned(),
            ParamKind::Choice(choices) => return format!("one of {}", choices.join(", ")),
            ParamKind::Text => "a text",
            ParamKind::Integer => "a whole number",
            ParamKind::Number => "a number",
            ParamKind::Size => "[height, width] or one side, in whole pixels",
            ParamKind::Range => "[low, high]",
            ParamKind::PerChannel => "three numbers, or one for all channels",
            ParamKind::Pair => "[x, y], or one number for both",
            ParamKind::List([]) => "a list of numbers",
            ParamKind::List(lengths) => {
                &format!("{} numbers", lengths.iter().map(usize::to_string).collect::<Vec<_>>().join(" or "))
            }
        };
        match self.range {
            (low, LARGEST) if low == -LARGEST => shape.to_owned(),
            (low, LARGEST) => format!("{shape} from {low} up"),
            (low, high) => format!("{shape} from {low} to {high}"),
        }
    }

    /// Checks the `given` value, or supplies the default.
    pub(crate) fn bind(&self, given: Option<&Value>, scope: Scope) -> Result<Arg, Problem> {
        match (given, self.default) {
            (Some(value), _) => self.check(value, scope),
            (None, ParamDefault::Absent) => Ok(Arg::Absent),
            (None, ParamDefault::Numbers(numbers)) => {
                Ok(Arg::Numbers(numbers.iter().map(|&number| Expression::Constant(number)).collect()))
            }
            (None, ParamDefault::Choice(choice)) => {
                self.check(&Value { kind: Some(Kind::Text(choice.to_owned())) }, scope)
            }
            (None, ParamDefault::Required) => {
                Err(Problem::new(format!("{} is missing", self.name), format!("give {}", self.expects())))
            }
        }
    }

    fn check(&self, value: &Value, scope: Scope) -> Result<Arg, Problem> {
        let refuse = |cause: &str| {
            let shown: String = value_to_json(value).to_string().chars().take(200).collect();
            Problem::new(format!("{} is {shown}{cause}", self.name), format!("give {}", self.expects()))
        };
        let (lengths, whole): (&[usize], _) = match (self.kind, &value.kind) {
            (ParamKind::Text, Some(Kind::Text(text))) => return Ok(Arg::Text(Arc::from(text.as_str()))),
            (ParamKind::Text, _) => return Err(refuse("")),
            (ParamKind::Flag | ParamKind::Integer | ParamKind::Choice(_), _) => (&[1], true),
            (ParamKind::Number, _) => (&[1], false),
            (ParamKind::Size, _) => (&[1, 2], true),
            (ParamKind::Range, _) => (&[2], false),
            (ParamKind::PerChannel, _) => (&[1, 3], false),
            (ParamKind::Pair, _) => (&[1, 2], false),
            (ParamKind::List(lengths), _) => (lengths, false),
        };
        let items = match &value.kind {
            Some(Kind::List(list)) => list.items.as_slice(),
            _ => std::slice::from_ref(value),
        };
        if items.is_empty() || !(lengths.is_empty() || lengths.contains(&items.len())) {
            return Err(refuse(""));
        }

        let choices = if let ParamKind::Choice(choices) = self.kind { choices } else { &[] };
        let mut parser = Parser::new(scope, choices);
        let mut numbers = Vec::new();
        let mut previous_high = f64::MIN;
        for item in items {
            match item.kind {
                Some(Kind::Call(_)) => {}
                Some(Kind::Number(_)) if choices.is_empty() => {}
                Some(Kind::Text(_)) if !choices.is_empty() => {}
                Some(Kind::Flag(_)) if self.kind == ParamKind::Flag => {}
                _ => return Err(refuse("")),
            }
            let (number, bounds) = parser.parse(item).map_err(|problem| problem.within(self.name))?;
            let is_drawn = !matches!(number, Expression::Constant(_));
            if is_drawn && !self.random {
                return Err(refuse(", but cannot vary from sample to sample"));
            }
            let reversed = self.kind == ParamKind::Range && bounds.low < previous_high;
            if bounds.low < self.range.0 || bounds.high > self.range.1 || (whole && !bounds.whole) || reversed
            {
                let kind = if bounds.whole { "whole numbers" } else { "fractions" };
                let reach =
                    format!(", which can be {kind} from {} to {} without a clamp", bounds.low, bounds.high);
                return Err(refuse(if is_drawn { &reach } else { "" }));
            }
            previous_high = bounds.high;
            numbers.push(number);
        }
        Ok(Arg::Numbers(numbers))
    }
}

//! Errors that name the place, the cause and the fix.

use std::fmt;

use crate::Step;

/// Why a pipeline was refused.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{place}: {cause}; {fix}")]
pub struct PipelineError {
    pub place: Place,
    pub cause: String,
    pub fix: String,
}

/// The part of a pipeline that an error is about.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Place {
    Pipeline,
    /// `index` counts from 0; `label` is the operator, then the step's name and origin if it has them.
    Step {
        index: usize,
        label: String,
    },
    Output(String),
}

impl Place {
    pub(crate) fn step(index: usize, step: &Step) -> Self {
        let name = if step.name.is_empty() { String::new() } else { format!(" {:?}", step.name) };
        let origin = if step.origin.is_empty() { String::new() } else { format!(", {}", step.origin) };
        Self::Step { index, label: format!("{}{name}{origin}", step.op) }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Pipeline => write!(f, "pipeline"),
            Self::Step { index, label } if label.is_empty() => write!(f, "step {}", index + 1),
            Self::Step { index, label } => write!(f, "step {} ({label})", index + 1),
            Self::Output(name) => write!(f, "output {name:?}"),
        }
    }
}

/// A cause and its fix, found by code that does not know the place.
#[derive(Debug)]
pub(crate) struct Problem {
    cause: String,
    fix: String,
}

impl Problem {
    pub fn new(cause: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { cause: cause.into(), fix: fix.into() }
    }

    /// `name` is not among the `known` names of its `kind`.
    pub fn unknown<'a>(kind: &str, name: &str, known: impl IntoIterator<Item = &'a str>) -> Self {
        let known: Vec<_> = known.into_iter().collect();
        let likeness = |other: &str| strsim::normalized_damerau_levenshtein(&name.to_lowercase(), other);
        let fix = match known.iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b))) {
            Some(nearest) if likeness(nearest) > 0.6 => format!("did you mean {nearest:?}?"),
            Some(_) => format!("use one of {}", known.join(", ").escape_debug()),
            None => "remove it".to_owned(),
        };
        Self::new(format!("there is no {kind} {name:?}"), fix)
    }

    /// Names the argument in which the problem lies.
    pub fn within(self, argument: &str) -> Self {
        Self { cause: format!("in {argument}, {}", self.cause), ..self }
    }

    pub fn cause(&self) -> &str {
        &self.cause
    }

    pub fn at(self, place: Place) -> PipelineError {
        PipelineError { place, cause: self.cause, fix: self.fix }
    }
}

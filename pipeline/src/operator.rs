//! What an operator declares.

use crate::{
    Family, Param,
    args::Args,
    canvas::Canvas,
    error::Problem,
    shader::{Fields, Shader},
    types::Type,
};

type Typing = fn(&Args, &[&Type]) -> Result<Type, Problem>;

/// One entry of the catalogue. Validation, the docs, Python's signatures and the kernels all derive from it.
#[derive(Debug, Clone, Copy)]
pub struct Operator {
    pub name: &'static str,
    pub doc: &'static str,
    /// What its results are tested against, and how closely they agree.
    pub reference: &'static str,
    pub params: &'static [Param],
    /// The fewest and the most inputs.
    pub inputs: (usize, usize),
    /// Checks the inputs' types and the arguments as a whole, and gives the result's type.
    pub(crate) result: Typing,
    /// Does the step for one sample. The canvas starts at the first input.
    pub(crate) trace: fn(&Args, &mut Canvas),
    /// The code of an operator that is one shader, which gets its arguments as `params`.
    pub(crate) body: Option<(Family, &'static str)>,
    pub(crate) clamps: bool,
    /// The other shaders that `trace` may call.
    pub(crate) uses: &'static [Shader],
    /// Whether it mixes samples, and so draws once for the whole batch.
    pub(crate) mixes: bool,
    /// For one that needs only one of so many inputs: which.
    pub(crate) choice: Option<fn(&Args, usize) -> usize>,
}

impl Operator {
    /// Unless it is told otherwise, an operator keeps its image's type and size, and calls its own shader.
    pub(crate) const fn new(name: &'static str, doc: &'static str, reference: &'static str) -> Self {
        Self {
            name,
            doc,
            reference,
            params: &[],
            inputs: (1, 1),
            result: |_, inputs| inputs[0].image().map(Type::Image),
            trace: |args, canvas| canvas.call_own(args),
            body: None,
            clamps: true,
            uses: &[],
            mixes: false,
            choice: None,
        }
    }

    pub(crate) const fn params(self, params: &'static [Param]) -> Self {
        Self { params, ..self }
    }

    pub(crate) const fn inputs(self, fewest: usize, most: usize) -> Self {
        Self { inputs: (fewest, most), ..self }
    }

    pub(crate) const fn code(self, family: Family, code: &'static str) -> Self {
        Self { body: Some((family, code)), ..self }
    }

    /// Lets floats leave the range from 0 to 1.
    pub(crate) const fn unclamped(self) -> Self {
        Self { clamps: false, ..self }
    }

    pub(crate) const fn choosing(self, choice: fn(&Args, usize) -> usize) -> Self {
        Self { choice: Some(choice), ..self }
    }

    pub(crate) const fn result(self, result: Typing) -> Self {
        Self { result, ..self }
    }

    pub(crate) const fn needs_levels(self) -> Self {
        self.result(|_, inputs| inputs[0].image_with_levels().map(Type::Image))
    }

    pub(crate) const fn trace(self, uses: &'static [Shader], trace: fn(&Args, &mut Canvas)) -> Self {
        Self { uses, trace, ..self }
    }

    /// Its own shader, for operators that are built on it.
    pub(crate) const fn shader(&self) -> Shader {
        let (family, code) = self.body.expect("the operator has code");
        Shader {
            name: self.name,
            family,
            fields: Fields::Params(self.params),
            code,
            clamps: self.clamps,
            types: (None, None),
        }
    }
}

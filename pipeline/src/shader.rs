//! The WGSL that operators bring, in the few families that the engine knows how to fuse.

use std::{borrow::Cow, fmt::Write, sync::Arc};

use crate::{DType, Param, ParamKind};

/// What any operator's code may call.
pub const LIBRARY: &str = include_str!("library.wgsl");

/// Roughly how much arithmetic takes as long as reading a pixel.
const OPERATIONS_PER_READ: u32 = 8;

/// Decides what a shader's code sees besides `params`, `white` and [`LIBRARY`]. It returns one pixel.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Family {
    /// The pixel `rgb`. Crops and flips can move across it.
    Pixel,
    /// Also its place `at`, the image's `size`, and a `seed` for `random` and `normal`.
    Placed,
    /// Also `other`, the pixel at the same place in a second image.
    Mix,
    /// `at`, `size` and `seed`, and the source through `fetch(at)` and `source_size`. Warps and filters.
    Gather,
    /// A `level`, and the image's histograms through `count(level)`, which has red, green, blue and luma.
    /// The results make a table.
    Remap,
}

/// A declaration. Its code may also call `list(index)` and read `list_length`, if it is given a list.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Shader {
    pub name: &'static str,
    pub family: Family,
    pub fields: Fields,
    pub code: &'static str,
    /// Whether floats are clamped to 0..1 afterwards. 8-bit pixels are always rounded and clamped.
    pub clamps: bool,
    /// The types that it reads and writes, where they are not its step's.
    pub types: (Option<DType>, Option<DType>),
}

#[derive(Debug, Clone, Copy)]
pub(crate) enum Fields {
    /// One for each of an operator's parameters.
    Params(&'static [Param]),
    /// As in a WGSL struct, such as `"origin: vec2i, fill: vec3f"`.
    Listed(&'static str),
}

impl Shader {
    pub const fn new(name: &'static str, family: Family, fields: &'static str, code: &'static str) -> Self {
        Self { name, family, fields: Fields::Listed(fields), code, clamps: false, types: (None, None) }
    }

    pub const fn clamping(self) -> Self {
        Self { clamps: true, ..self }
    }

    pub const fn typed(self, input: Option<DType>, output: Option<DType>) -> Self {
        Self { types: (input, output), ..self }
    }
}

/// A member of a routine's `params`: `len` words that are all `i32` or all `f32`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Field {
    pub name: &'static str,
    pub len: usize,
    pub is_integer: bool,
}

impl Field {
    pub(crate) fn of(param: &Param) -> Option<Self> {
        let (len, is_integer) = match param.kind {
            // It decides a type, which the code is compiled for.
            _ if !param.random => return None,
            ParamKind::Flag | ParamKind::Integer | ParamKind::Choice(_) => (1, true),
            ParamKind::Number => (1, false),
            ParamKind::Size => (2, true),
            ParamKind::Range | ParamKind::Pair => (2, false),
            ParamKind::PerChannel => (3, false),
            ParamKind::List(_) | ParamKind::Text => return None,
        };
        // WGSL reserves this word.
        let name = if param.name == "filter" { "method" } else { param.name };
        Some(Self { name, len, is_integer })
    }

    fn parse(text: &'static str) -> Option<Self> {
        let (name, kind) = text.split_once(": ")?;
        let len = kind.strip_prefix("vec").map_or(1, |rest| usize::from(rest.as_bytes()[0] - b'0'));
        Some(Self { name, len, is_integer: kind.contains('i') })
    }

    pub fn wgsl_type(self) -> Cow<'static, str> {
        match (self.len, self.is_integer) {
            (1, true) => "i32".into(),
            (1, false) => "f32".into(),
            (len, is_integer) => format!("vec{len}{}", if is_integer { 'i' } else { 'f' }).into(),
        }
    }
}

/// A shader with the types that one step uses it on.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Routine {
    pub name: &'static str,
    pub family: Family,
    pub fields: Vec<Field>,
    pub input: DType,
    /// The type of a [`Family::Mix`] routine's second image.
    pub other: DType,
    pub output: DType,
    /// Whether the result has one channel, which is the first that the code returns.
    pub is_grey: bool,
    pub clamps: bool,
    /// The expressions in a user's code, with those of each function that it calls. It is 0 for our own code.
    pub operations: u32,
    /// Whether it is a user's code that takes long to compile, alone or with that of the steps before it.
    pub is_bulky: bool,
    pub(crate) code: Arc<str>,
}

impl Routine {
    pub(crate) fn new(shader: &Shader, input: DType, output: DType, is_grey: bool) -> Self {
        let fields = match shader.fields {
            Fields::Params(params) => params.iter().filter_map(Field::of).collect(),
            Fields::Listed(text) => text.split(", ").filter_map(Field::parse).collect(),
        };
        let Shader { name, family, clamps, types, .. } = *shader;
        let (other, input, output) = (input, types.0.unwrap_or(input), types.1.unwrap_or(output));
        let (code, operations, is_bulky) = (shader.code.into(), 0, false);
        Self { name, family, fields, input, other, output, is_grey, clamps, operations, is_bulky, code }
    }

    /// Leaves out what is only known once the code has been checked.
    pub(crate) fn is_same_as(&self, other: &Self) -> bool {
        let kind =
            |routine: &Self| (routine.name, routine.input, routine.other, routine.output, routine.is_grey);
        kind(self) == kind(other) && self.code == other.code
    }

    /// See [`crate::Call::work`].
    pub(crate) fn work(&self) -> u32 {
        (if self.family == Family::Gather { 8 } else { 1 }) + self.operations / OPERATIONS_PER_READ
    }

    /// Declares the struct `Params{id}` and the function `routine{id}`, which ends the text.
    pub fn declaration(&self, id: usize) -> String {
        let mut text = format!("// {}\nstruct Params{id} {{\n", self.name);
        for field in &self.fields {
            writeln!(text, "    {}: {},", field.name, field.wgsl_type()).expect("strings grow");
        }
        // WGSL has no empty structs.
        let filler = if self.fields.is_empty() { "    unused: i32,\n" } else { "" };
        let inputs = match self.family {
            Family::Pixel => "rgb: vec3f",
            Family::Placed => "rgb: vec3f, at: vec2i, size: vec2i, seed: u32",
            Family::Mix => "rgb: vec3f, other: vec3f, at: vec2i, size: vec2i, seed: u32",
            Family::Gather => "at: vec2i, size: vec2i, seed: u32",
            Family::Remap => "level: u32",
        };
        let (white, code) = (self.input.white(), &self.code);
        text + &format!(
            "{filler}}}\n\nfn routine{id}({inputs}, params: Params{id}) -> vec3f {{ const white = {white}f;\n{code}\n}}"
        )
    }
}

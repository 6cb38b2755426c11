//! What one of DALI's tensors stands for.

use std::rc::Rc;

use super::formula::Formula;
use crate::{
    DType,
    import::{Lowered, Refusal, builder::Handle, number::Number, refuse},
};

/// The most elements of a tensor that is no image.
pub(super) const MOST_ELEMENTS: usize = 1 << 16;
const MOST_AXES: usize = 8;

#[derive(Clone)]
pub(super) enum Data {
    Raw(Raw),
    /// An image, or a statistic of one.
    Pixels(Formula),
    /// An image under a shape that no operator takes.
    Reshaped(Formula, Vec<usize>),
    /// An image with a fourth channel of zeros, which no operator takes.
    Padded(Formula),
    Numbers(Rc<Tensor>),
    /// A long one-hot row. `values` has the one that is elsewhere, and the one at the index.
    OneHot {
        length: f64,
        index: Number,
        values: Rc<Tensor>,
    },
    /// The results of one operator.
    Several(Vec<Data>),
    /// The result of an operator that was refused.
    Unknown,
}

/// Bytes that come from outside.
#[derive(Clone, PartialEq)]
pub(super) enum Raw {
    File,
    /// Of a WebDataset sample, by its extensions, and the length to which it is padded.
    Member {
        name: String,
        length: Option<u32>,
    },
    /// An external source, with its declared type.
    Fed {
        name: String,
        kind: Option<Kind>,
        is_scalar: bool,
    },
}

impl Data {
    pub fn count(&self) -> usize {
        if let Self::Numbers(tensor) = self { tensor.values.len() } else { 1 }
    }

    pub fn tensor(&self) -> Lowered<Rc<Tensor>> {
        match self {
            Self::Numbers(tensor) => Ok(tensor.clone()),
            other => other.is_not("numbers that are drawn, or worked out from sizes and labels"),
        }
    }

    pub fn pixels(&self) -> Lowered<Formula> {
        match self {
            Self::Pixels(formula) => Ok(formula.clone()),
            other => other.is_not("an image"),
        }
    }

    /// As an operand of arithmetic on images.
    pub fn operand(&self) -> Lowered<Formula> {
        if let Self::Numbers(tensor) = self { Formula::of_tensor(tensor) } else { self.pixels() }
    }

    /// What arithmetic on each element applies to.
    pub fn elements(&self) -> Self {
        if let Self::OneHot { values, .. } = self { Self::Numbers(values.clone()) } else { self.clone() }
    }

    /// With the result of that arithmetic.
    pub fn with_elements(&self, values: Tensor) -> Self {
        match self {
            Self::OneHot { length, index, .. } => {
                Self::OneHot { length: *length, index: index.clone(), values: values.into() }
            }
            _ => values.into(),
        }
    }

    pub fn is_not<T>(&self, wanted: &str) -> Lowered<T> {
        let found = match self {
            Self::Raw(Raw::Fed { .. }) => "an external source that is not declared with layout=\"HWC\"",
            Self::Raw(_) => "a file's bytes",
            Self::Pixels(_) => "pixels",
            Self::Reshaped(..) => "a reshaped image, which can only be an output",
            Self::Padded(_) => "an image with pad_output, which can only be an output",
            Self::Numbers(_) => "a small tensor",
            Self::OneHot { .. } | Self::Several(_) => "a long one-hot row",
            Self::Unknown => return refuse(""),
        };
        refuse(format!("it is supported on {wanted}, but is given {found}"))
    }
}

impl From<Handle> for Data {
    fn from(image: Handle) -> Self {
        Self::Pixels(image.into())
    }
}

impl From<Formula> for Data {
    fn from(formula: Formula) -> Self {
        Self::Pixels(formula)
    }
}

impl From<Tensor> for Data {
    fn from(tensor: Tensor) -> Self {
        Self::Numbers(tensor.into())
    }
}

/// A small tensor whose shape is the same for all samples. It is never empty.
#[derive(Clone)]
pub(super) struct Tensor {
    pub kind: Kind,
    pub shape: Vec<usize>,
    /// In C order.
    pub values: Vec<Number>,
}

impl Tensor {
    pub fn vector(kind: Kind, values: Vec<Number>) -> Self {
        Self { kind, shape: vec![values.len()], values }
    }

    /// Asks for the element at each index, in C order.
    pub fn from_fn(
        kind: Kind,
        shape: Vec<usize>,
        mut value: impl FnMut(&[usize]) -> Lowered<Number>,
    ) -> Lowered<Self> {
        let values = (0..elements(&shape)?).map(|mut rest| {
            let mut index = shape.clone();
            index.iter_mut().rev().for_each(|len| (*len, rest) = (rest % *len, rest / *len));
            value(&index)
        });
        Ok(Self { kind, values: values.collect::<Lowered<_>>()?, shape })
    }

    /// The length of each axis.
    pub fn lengths(&self) -> Vec<Number> {
        self.shape.iter().map(|&len| (len as f64).into()).collect()
    }

    /// The index may be one of a shape to which this broadcasts.
    pub fn at(&self, index: &[usize]) -> Number {
        let own = self.shape.iter().zip(&index[index.len() - self.shape.len()..]);
        self.values[own.fold(0, |offset, (&len, &at)| offset * len + at.min(len - 1))].clone()
    }
}

pub(super) fn elements(shape: &[usize]) -> Lowered<usize> {
    let count = shape.iter().try_fold(1usize, |count, &len| count.checked_mul(len));
    count.filter(|count| (1..=MOST_ELEMENTS).contains(count) && shape.len() <= MOST_AXES).ok_or_else(|| {
        Refusal(format!(
            "a tensor that is no image must have 1 to {MOST_ELEMENTS} elements, on up to {MOST_AXES} axes"
        ))
    })
}

/// Aligns shapes at their last axis.
pub(super) fn broadcast<'a>(shapes: impl Iterator<Item = &'a [usize]>) -> Lowered<Vec<usize>> {
    let mut reversed: Vec<usize> = Vec::new();
    for shape in shapes {
        reversed.resize(reversed.len().max(shape.len()), 1);
        for (common, &len) in reversed.iter_mut().zip(shape.iter().rev()).filter(|(_, len)| **len != 1) {
            if ![1, len].contains(common) {
                return refuse("its operands' shapes do not broadcast, or a constant varies across an image");
            }
            *common = len;
        }
    }
    Ok(reversed.into_iter().rev().collect())
}

/// An element type. Integers have their bits.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Bool,
    Unsigned(i32),
    Signed(i32),
    Float(i32),
}

impl Kind {
    pub const U8: Self = Self::Unsigned(8);
    pub const I32: Self = Self::Signed(32);
    pub const I64: Self = Self::Signed(64);
    pub const F32: Self = Self::Float(32);
    /// In the order of DALI's numbers for them.
    const ALL: [Self; 12] = {
        use Kind::*;
        [
            Unsigned(8),
            Unsigned(16),
            Unsigned(32),
            Unsigned(64),
            Signed(8),
            Signed(16),
            Signed(32),
            Signed(64),
            Float(16),
            Float(32),
            Float(64),
            Bool,
        ]
    };

    pub fn numbered(number: f64) -> Lowered<Self> {
        match Self::ALL.get(number as usize) {
            Some(&kind) if number >= 0.0 => Ok(kind),
            // Constants may have the type of one of DALI's enums.
            _ if (21.0..=23.0).contains(&number) => Ok(Self::I32),
            _ => refuse(format!("the data type {number} is not supported")),
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| kind.name() == name)
    }

    pub fn name(self) -> String {
        match self {
            Self::Bool => "bool".to_owned(),
            Self::Unsigned(bits) => format!("uint{bits}"),
            Self::Signed(bits) => format!("int{bits}"),
            Self::Float(bits) => format!("float{bits}"),
        }
    }

    pub fn of(dtype: DType) -> Self {
        match dtype {
            DType::U8 => Self::U8,
            DType::I8 => Self::Signed(8),
            DType::F16 => Self::Float(16),
            _ => Self::F32,
        }
    }

    /// The name of our type that outputs get.
    pub fn delivered(self) -> Lowered<&'static str> {
        Ok(match self {
            Self::U8 | Self::Bool => "u8",
            Self::Signed(8) => "i8",
            Self::I32 => "i32",
            Self::I64 => "i64",
            Self::Float(16) => "f16",
            Self::F32 => "f32",
            _ => return refuse(format!("an output cannot be {}; cast it", self.name())),
        })
    }

    pub fn is_float(self) -> bool {
        matches!(self, Self::Float(_))
    }

    /// The lowest and the highest value.
    pub fn range(self) -> (f64, f64) {
        match self {
            Self::Bool => (0.0, 1.0),
            Self::Unsigned(bits) => (0.0, 2f64.powi(bits) - 1.0),
            Self::Signed(bits) => (-(2f64.powi(bits - 1)), 2f64.powi(bits - 1) - 1.0),
            Self::Float(_) => (f64::MIN, f64::MAX),
        }
    }

    /// The type of arithmetic between the two.
    pub fn promoted(self, other: Self) -> Self {
        use Kind::*;
        match (self, other) {
            (Bool, kind) | (kind, Bool) => kind,
            (Float(a), Float(b)) => Float(a.max(b)),
            (Float(bits), _) | (_, Float(bits)) => Float(bits),
            (Unsigned(a), Unsigned(b)) => Unsigned(a.max(b)),
            (Signed(a), Signed(b)) => Signed(a.max(b)),
            (Signed(signed), Unsigned(unsigned)) | (Unsigned(unsigned), Signed(signed)) => {
                Signed(signed.max(2 * unsigned).min(64))
            }
        }
    }

    /// As `cast` does it: rounds halves away from 0, and saturates.
    pub fn convert(self, number: &Number) -> Number {
        match self {
            Self::Bool => number.truth(),
            Self::Float(64) => number.clone(),
            Self::Float(_) => number.single(),
            _ => number.round().clamp(self.range().0, self.range().1),
        }
    }
}

//! What an operator declares, and the types of the values between steps.

use crate::{Action, Layout, Param, Size, Table, args::SampleArgs, error::Problem};

/// One entry of the catalogue. Validation, docs and lowering all derive from it.
#[derive(Debug)]
pub struct Operator {
    pub name: &'static str,
    pub doc: &'static str,
    pub params: &'static [Param],
    /// Checks the input's type and the arguments as a whole, and gives the result's type.
    /// It reads only parameters that are not random.
    pub(crate) result: fn(&mut SampleArgs, &Type) -> Result<Type, Problem>,
    /// What the step does to one sample's image of the given size.
    pub(crate) actions: fn(&mut SampleArgs, Size) -> Vec<Action>,
}

/// The type of a sample's field or a step's result.
#[derive(Debug, Clone)]
pub(crate) enum Type {
    /// A file's bytes.
    Encoded,
    Label,
    Image(Image),
    /// An image in its final type and layout.
    Tensor {
        image: Image,
        layout: Layout,
        table: Table,
    },
}

/// 8-bit RGB pixels.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Image {
    /// Known only if it is the same for every sample.
    pub size: Option<Size>,
    /// Whether its decode step applies the EXIF orientation.
    pub upright: bool,
}

impl Type {
    pub fn describe(&self) -> &'static str {
        match self {
            Self::Encoded => "an encoded file",
            Self::Label => "a label",
            Self::Image(_) => "a decoded image",
            Self::Tensor { .. } => "a normalised tensor",
        }
    }

    /// The input of an operator that works on pixels.
    pub fn image(&self) -> Result<Image, Problem> {
        let fix = match self {
            Self::Image(image) => return Ok(*image),
            Self::Encoded => "put a decode step before it",
            Self::Label => "name an image step in its inputs",
            Self::Tensor { .. } => "move it before crop_mirror_normalize",
        };
        Err(Problem::new(format!("it needs a decoded image, but its input is {}", self.describe()), fix))
    }
}

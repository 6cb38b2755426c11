//! The types of the values between steps.

use std::fmt;

use crate::{DType, Format, Size, Table, error::Problem};

#[derive(Debug, Clone)]
pub(crate) enum Type {
    /// A file's bytes.
    Encoded,
    Label,
    Image(Image),
    /// An image whose last operation is the same table for every sample.
    Tabulated(Image, Table),
    /// The elements of an image of one size, under another shape.
    Reshaped(Format, Vec<usize>),
    /// Numbers that the host works out.
    Computed {
        dtype: DType,
        shape: Vec<usize>,
    },
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Image {
    /// Known only if it is the same for every sample.
    pub size: Option<Size>,
    pub format: Format,
}

impl Type {
    /// The input of an operator that works on pixels.
    pub fn image(&self) -> Result<Image, Problem> {
        let fix = match self {
            Self::Image(image) | Self::Tabulated(image, _) => return Ok(*image),
            Self::Encoded => "put a decode step before it",
            Self::Label | Self::Reshaped(..) | Self::Computed { .. } => "name an image step in its inputs",
        };
        Err(Problem::new(format!("it needs a decoded image, but its input is {self}"), fix))
    }

    /// The input of an operator that counts or indexes by levels.
    pub fn image_with_levels(&self) -> Result<Image, Problem> {
        let image = self.image()?;
        if !image.format.dtype.has_levels() {
            let cause = format!("it needs an 8-bit image, but its input is {self}");
            return Err(Problem::new(cause, "move it before the cast or normalisation"));
        }
        Ok(image)
    }

    /// The type of a value that is one of two images, sample by sample.
    pub fn either(&self, other: &Self) -> Result<Self, Problem> {
        let (a, b) = (self.image()?, other.image()?);
        if a.format != b.format {
            let cause = format!("it would give {} for some samples and {} for others", a.format, b.format);
            return Err(Problem::new(cause, "give all samples the same type, layout and channels"));
        }
        Ok(a.sized(a.size.filter(|_| a.size == b.size)))
    }
}

impl Image {
    pub fn sized(self, size: Option<Size>) -> Type {
        Type::Image(Self { size, ..self })
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Encoded => write!(f, "an encoded file"),
            Self::Label => write!(f, "a label"),
            Self::Reshaped(Format { dtype, .. }, shape) | Self::Computed { dtype, shape } => {
                write!(f, "{}{shape:?}", dtype.name())
            }
            Self::Image(image) | Self::Tabulated(image, _) => {
                let dimensions = image.format.shape(image.size.unwrap_or(Size { width: 0, height: 0 }));
                let shown: Vec<_> = dimensions
                    .iter()
                    .map(|&len| if len == 0 { "?".to_owned() } else { len.to_string() })
                    .collect();
                write!(f, "{}[{}]", image.format.dtype.name(), shown.join(", "))
            }
        }
    }
}

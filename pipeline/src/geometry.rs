//! Sizes, windows, and the actions that only move or resample pixels.

/// The extent of an image in pixels.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Size {
    pub width: u32,
    pub height: u32,
}

impl Size {
    pub fn pixels(self) -> u64 {
        u64::from(self.width) * u64::from(self.height)
    }
}

/// A window on an image. It may reach past the image's edges.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Rect {
    pub left: i64,
    pub top: i64,
    pub size: Size,
}

impl Rect {
    pub fn lies_within(self, image: Size) -> bool {
        let fits = |start: i64, len: u32, most: u32| start >= 0 && start + i64::from(len) <= i64::from(most);
        fits(self.left, self.size.width, image.width) && fits(self.top, self.size.height, image.height)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Filter {
    Nearest,
    Box,
    Linear,
    Hamming,
    Cubic,
    Lanczos,
    Gaussian,
    /// DALI's, which reads one more tap where that is just past the radius.
    DaliGaussian,
}

impl Filter {
    pub(crate) const NAMES: [&str; 8] =
        ["nearest", "box", "linear", "hamming", "cubic", "lanczos", "gaussian", "dali_gaussian"];
    pub(crate) const ALL: [Self; 8] = [
        Self::Nearest,
        Self::Box,
        Self::Linear,
        Self::Hamming,
        Self::Cubic,
        Self::Lanczos,
        Self::Gaussian,
        Self::DaliGaussian,
    ];
}

/// Whose rules a resize follows.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Convention {
    /// Taps stop at the edge, and pixels are rounded between the two passes.
    Pillow,
    /// Taps past the edge repeat it, and pixels are rounded once.
    Dali,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Sampling {
    pub filter: Filter,
    /// Whether the filter widens when it shrinks.
    pub antialias: bool,
    pub convention: Convention,
}

impl Sampling {
    /// Whether it changes an axis that keeps its length.
    pub fn always_filters(self) -> bool {
        matches!(self.filter, Filter::Gaussian | Filter::DaliGaussian) && self.convention == Convention::Dali
    }
}

/// The start and the end along x, and along y, in pixels from the image's corner.
pub type Region = [[f64; 2]; 2];

/// A move of an image's pixels that treats the two axes separately.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Action {
    /// Keeps a window; what lies outside the image is black.
    Crop(Rect),
    Resize {
        size: Size,
        sampling: Sampling,
        /// What is mapped to the result, if not the whole image. Filters read past it. Only for [`Convention::Dali`].
        region: Option<Region>,
    },
    Flip {
        horizontal: bool,
        vertical: bool,
    },
}

impl Action {
    pub fn size_after(self, before: Size) -> Size {
        match self {
            Self::Crop(Rect { size, .. }) | Self::Resize { size, .. } => size,
            Self::Flip { .. } => before,
        }
    }
}

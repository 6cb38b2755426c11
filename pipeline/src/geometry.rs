//! Sizes, windows, and the actions that steps lower to for one sample.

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

/// Pillow's resampling filters.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Filter {
    Nearest,
    Box,
    Linear,
    Hamming,
    Cubic,
    Lanczos,
}

impl Filter {
    pub(crate) const NAMES: [&str; 6] = ["nearest", "box", "linear", "hamming", "cubic", "lanczos"];
    pub(crate) const ALL: [Self; 6] =
        [Self::Nearest, Self::Box, Self::Linear, Self::Hamming, Self::Cubic, Self::Lanczos];
}

/// One thing to do to one sample's 8-bit RGB image, with every random draw already made.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Action {
    /// Keeps a window; what lies outside the image is black.
    Crop(Rect),
    Resize {
        size: Size,
        filter: Filter,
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

//! Element types and memory layouts of outputs.

use std::fmt;

use feedmill_proto::v1::DataType;

use crate::Size;

/// The element type of a tensor.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum DType {
    U8,
    /// In an image, the level minus 128.
    I8,
    I32,
    I64,
    F16,
    Bf16,
    F32,
}

impl DType {
    /// The types that an image may have.
    pub(crate) const OF_IMAGES: [Self; 5] = [Self::U8, Self::I8, Self::F16, Self::Bf16, Self::F32];
    pub(crate) const NAMES_OF_IMAGES: [&str; 5] = ["u8", "i8", "f16", "bf16", "f32"];

    /// Bytes per element.
    pub fn size(self) -> usize {
        match self {
            Self::U8 | Self::I8 => 1,
            Self::F16 | Self::Bf16 => 2,
            Self::I32 | Self::F32 => 4,
            Self::I64 => 8,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::U8 => "u8",
            Self::I8 => "i8",
            Self::I32 => "i32",
            Self::I64 => "i64",
            Self::F16 => "f16",
            Self::Bf16 => "bf16",
            Self::F32 => "f32",
        }
    }

    /// Whether an image of this type holds levels from 0 to 255.
    pub fn has_levels(self) -> bool {
        self.size() == 1
    }

    /// The value that kernels see for white.
    pub fn white(self) -> f64 {
        if self.has_levels() { 255.0 } else { 1.0 }
    }

    /// What is added to a stored value to give the one that kernels see.
    pub fn bias(self) -> f64 {
        if self == Self::I8 { 128.0 } else { 0.0 }
    }

    /// Appends the nearest element to `value`.
    pub(crate) fn push(self, value: f64, bytes: &mut Vec<u8>) {
        match self {
            Self::U8 => bytes.push(value.round_ties_even() as u8),
            Self::I8 => bytes.push(value.round_ties_even() as i8 as u8),
            Self::I32 => bytes.extend((value.round_ties_even() as i32).to_le_bytes()),
            Self::I64 => bytes.extend((value.round_ties_even() as i64).to_le_bytes()),
            Self::F16 => bytes.extend(half::f16::from_f32(value as f32).to_le_bytes()),
            Self::Bf16 => bytes.extend(half::bf16::from_f32(value as f32).to_le_bytes()),
            Self::F32 => bytes.extend((value as f32).to_le_bytes()),
        }
    }
}

impl From<DType> for DataType {
    fn from(dtype: DType) -> Self {
        match dtype {
            DType::U8 => Self::U8,
            DType::I8 => Self::I8,
            DType::I32 => Self::I32,
            DType::I64 => Self::I64,
            DType::F16 => Self::F16,
            DType::Bf16 => Self::Bf16,
            DType::F32 => Self::F32,
        }
    }
}

/// The order of an image's axes in memory.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Layout {
    /// Packed: height, width, channel.
    Hwc,
    /// Planar: channel, height, width.
    Chw,
}

impl Layout {
    pub(crate) const ALL: [Self; 2] = [Self::Chw, Self::Hwc];
    pub(crate) const NAMES: [&str; 2] = ["chw", "hwc"];

    pub fn name(self) -> &'static str {
        if self == Self::Chw { "chw" } else { "hwc" }
    }
}

/// How an image's pixels are stored.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Format {
    pub dtype: DType,
    pub layout: Layout,
    /// 1 or 3. An output may have a fourth, of zeros.
    pub channels: usize,
}

impl Format {
    /// What decoders give.
    pub const RGB: Self = Self { dtype: DType::U8, layout: Layout::Hwc, channels: 3 };

    pub fn shape(self, size: Size) -> Vec<usize> {
        let (height, width) = (size.height as usize, size.width as usize);
        match self.layout {
            Layout::Hwc => vec![height, width, self.channels],
            Layout::Chw => vec![self.channels, height, width],
        }
    }

    pub fn pixel_bytes(self) -> usize {
        self.channels * self.dtype.size()
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.dtype.name(), if self.channels == 1 { "grey" } else { self.layout.name() })
    }
}

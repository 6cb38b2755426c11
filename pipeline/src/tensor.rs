//! Element types and memory layouts of outputs.

use feedmill_proto::v1::DataType;

use crate::Size;

/// The element type of a tensor.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum DType {
    U8,
    I64,
    F16,
    F32,
}

impl DType {
    /// Bytes per element.
    pub fn size(self) -> usize {
        match self {
            Self::U8 => 1,
            Self::F16 => 2,
            Self::F32 => 4,
            Self::I64 => 8,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::U8 => "u8",
            Self::I64 => "i64",
            Self::F16 => "f16",
            Self::F32 => "f32",
        }
    }
}

impl From<DType> for DataType {
    fn from(dtype: DType) -> Self {
        match dtype {
            DType::U8 => Self::U8,
            DType::I64 => Self::I64,
            DType::F16 => Self::F16,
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
    pub(crate) fn shape(self, size: Size) -> Vec<usize> {
        let (height, width) = (size.height as usize, size.width as usize);
        match self {
            Self::Hwc => vec![height, width, 3],
            Self::Chw => vec![3, height, width],
        }
    }
}

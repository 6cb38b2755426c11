//! Limits on one image, set above real photos. Past them a file is refused before any large allocation.

use feedmill_pipeline::Size;

use crate::DecodeError;

pub const FILE_BYTES: u64 = 1 << 30;
/// libjpeg's limit. It also keeps a filter's taps within the 65,535 loop iterations that lavapipe runs.
pub const SIDE: u32 = 65_500;
pub const PIXELS: u64 = 1 << 28;

/// For an image that a pipeline makes.
pub(crate) fn check_enlarged(size: Size) -> Result<(), DecodeError> {
    check_size(size)
        .map(drop)
        .map_err(|_| DecodeError::EnlargedTooFar { width: size.width, height: size.height })
}

pub(crate) fn check_size(size: Size) -> Result<Size, DecodeError> {
    match size {
        _ if size.pixels() == 0 => Err(DecodeError::NoPixels),
        Size { width, height } if width.max(height) > SIDE || size.pixels() > PIXELS => {
            Err(DecodeError::TooManyPixels { width, height })
        }
        _ => Ok(size),
    }
}

//! Decodes on the host whatever the shaders do not, to the RGB that Pillow gives.

mod directory;
mod orientation;
mod other_formats;
mod turbo;

use std::panic::catch_unwind;

use feedmill_pipeline::Size;
use image::metadata::Orientation;
pub(crate) use orientation::{EXIF_PREFIX, Metadata};

use crate::{
    DecodeError,
    budget::{Budget, Reservation},
    jpeg, limits,
    render::Raster,
};

pub(crate) struct Decoded {
    pub raster: Raster,
    pub orientation: Orientation,
}

/// Decodes a file of any supported format, as its content says. The reservation covers the result's memory.
pub(crate) fn decode<'a>(
    file: &[u8],
    luma: bool,
    budget: &'a Budget,
) -> Result<(Decoded, Reservation<'a>), DecodeError> {
    if file.is_empty() {
        return Err(DecodeError::Empty);
    }
    let mut reservation = None;
    // Decoders call this with the header's size, and the bytes per pixel that they need besides the raster.
    let mut admit = |size: Size, working_bytes: u64| {
        // A second attempt must not wait for memory while it holds that of the first.
        reservation = None;
        // The raster, the window of it that goes into a task, and that again in an upload buffer.
        reservation = Some(budget.reserve(limits::check_size(size)?.pixels() * (12 + working_bytes)));
        Ok(())
    };
    let decoded = if jpeg::is_jpeg(file) {
        turbo::decode(file, luma, &mut admit)?
    } else {
        let guarded = std::panic::AssertUnwindSafe(|| other_formats::decode(file, &mut admit));
        let crashed = |_| DecodeError::Invalid { format: "image", cause: "its decoder crashed".to_owned() };
        catch_unwind(guarded).map_err(crashed)??
    };
    Ok((decoded, reservation.expect("decoders ask before they allocate")))
}

type Admit<'a> = dyn FnMut(Size, u64) -> Result<(), DecodeError> + 'a;

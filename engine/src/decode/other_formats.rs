//! The formats besides JPEG. Each module holds what makes its library give Pillow's pixels.

mod bmp;
mod gif;
mod png;
mod pnm;
mod tiff;
mod webp;

use std::{fmt::Display, io::Cursor};

use feedmill_pipeline::Size;
use image::{DynamicImage, ImageDecoder, ImageFormat, ImageReader, metadata::Orientation};

use super::{Admit, Decoded, directory::Directory};
use crate::{DecodeError, limits, render::Raster};

const TRUNCATED: &str = "it is truncated";

pub(super) fn decode(file: &[u8], admit: &mut Admit) -> Result<Decoded, DecodeError> {
    if let Some(tags) = Directory::first_of(file) {
        return tiff::decode(file, &tags, admit);
    }
    let as_stored = |raster| Decoded { raster, orientation: Orientation::NoTransforms };
    match image::guess_format(file) {
        Ok(ImageFormat::Png) => png::decode(file, admit),
        Ok(ImageFormat::WebP) => webp::decode(file, admit),
        Ok(ImageFormat::Pnm) => pnm::decode(file, admit).map(as_stored),
        Ok(ImageFormat::Bmp) => bmp::decode(file, admit).map(as_stored),
        Ok(ImageFormat::Gif) => gif::decode(file, admit).map(as_stored),
        _ => Err(DecodeError::UnknownFormat(describe(file).to_owned())),
    }
}

/// What a file looks like. None of it is quoted, since a list may name any file and the caller may be remote.
fn describe(file: &[u8]) -> &'static str {
    let start = &file[..file.len().min(256)];
    match start.trim_ascii_start() {
        [_, _, _, _, b'f', b't', b'y', b'p', ..] => "AVIF, HEIC or a video",
        [b'<', ..] => "HTML or XML",
        _ if start.starts_with(b"version https://git-lfs") => "a Git LFS pointer; run `git lfs pull`",
        _ if start.iter().all(|&byte| byte == 0) => "zeros, as an unfinished copy leaves",
        _ if start.iter().all(|byte| byte.is_ascii_graphic() || byte.is_ascii_whitespace()) => "text",
        _ => "data of an unknown kind",
    }
}

/// Through the `image` crate.
fn read_as(
    format: ImageFormat,
    name: &'static str,
    file: &[u8],
    admit: &mut Admit,
) -> Result<DynamicImage, DecodeError> {
    let mut reader = ImageReader::with_format(Cursor::new(file), format);
    let mut allowance = image::Limits::default();
    allowance.max_alloc = Some(8 * limits::PIXELS);
    reader.limits(allowance);
    let decoder = reader.into_decoder().map_err(invalid(name))?;
    let (width, height) = decoder.dimensions();
    admit(Size { width, height }, decoder.color_type().bytes_per_pixel().into())?;
    DynamicImage::from_decoder(decoder).map_err(invalid(name))
}

/// Alpha is ignored, not blended, and 16-bit samples are scaled.
fn raster_of(image: DynamicImage) -> Raster {
    Raster::new(Size { width: image.width(), height: image.height() }, image.into_rgba8().into_raw())
}

/// The colour of each index. One past the palette's end is black, unless the palette holds the grey levels from 0 up:
/// Pillow then takes every index for its level.
fn colour_table(palette: impl Iterator<Item = [u8; 3]> + Clone) -> [[u8; 4]; 256] {
    if palette.clone().zip(0..=u8::MAX).all(|(colour, level)| colour == [level; 3]) {
        return std::array::from_fn(|level| [level as u8; 4]);
    }
    let mut table = [[0; 4]; 256];
    table.iter_mut().zip(palette).for_each(|(entry, colour)| entry[..3].copy_from_slice(&colour));
    table
}

fn invalid<E: Display>(format: &'static str) -> impl Fn(E) -> DecodeError {
    move |error| DecodeError::Invalid { format, cause: error.to_string() }
}

fn pixels(raster: &mut Raster) -> &mut [[u8; 4]] {
    raster.bytes.as_chunks_mut().0
}

//! PNG, BMP, GIF, TIFF and PNM, through the `image` crate or, where that differs from Pillow, its codecs. And WebP.

mod bmp;
mod gif;
mod tiff;
mod webp;

use std::{fmt::Display, io::Cursor};

use feedmill_pipeline::Size;
use image::{DynamicImage, ImageDecoder, ImageFormat, ImageReader, metadata::Orientation};

use super::{Admit, Decoded};
use crate::{DecodeError, limits, render::Raster};

pub(super) fn decode(file: &[u8], admit: &mut Admit) -> Result<Decoded, DecodeError> {
    match image::guess_format(file) {
        Ok(ImageFormat::Png) => decode_as(ImageFormat::Png, "PNG", file, admit),
        Ok(ImageFormat::Pnm) => decode_as(ImageFormat::Pnm, "PNM", file, admit),
        Ok(ImageFormat::WebP) => webp::decode(file, admit),
        Ok(ImageFormat::Bmp) => bmp::decode(file, admit),
        Ok(ImageFormat::Gif) => gif::decode(file, admit),
        Ok(ImageFormat::Tiff) => tiff::decode(file, admit),
        _ => Err(DecodeError::UnknownFormat(file[..file.len().min(16)].escape_ascii().to_string())),
    }
}

fn decode_as(
    format: ImageFormat,
    name: &'static str,
    file: &[u8],
    admit: &mut Admit,
) -> Result<Decoded, DecodeError> {
    let mut reader = ImageReader::with_format(Cursor::new(file), format);
    let mut allowance = image::Limits::default();
    allowance.max_alloc = Some(8 * limits::PIXELS);
    reader.limits(allowance);
    let mut decoder = reader.into_decoder().map_err(invalid(name))?;
    let (width, height) = decoder.dimensions();
    let size = Size { width, height };
    admit(size, decoder.color_type().bytes_per_pixel().into())?;

    // Damaged metadata does not spoil the pixels.
    let orientation = decoder.orientation().unwrap_or(Orientation::NoTransforms);
    // Alpha is ignored, not blended, and 16-bit samples are scaled.
    let pixels = DynamicImage::from_decoder(decoder).map_err(invalid(name))?.into_rgba8();
    Ok(Decoded { raster: Raster::new(size, pixels.into_raw()), orientation })
}

fn invalid<E: Display>(format: &'static str) -> impl Fn(E) -> DecodeError {
    move |error| DecodeError::Invalid { format, cause: error.to_string() }
}

fn pixels(raster: &mut Raster) -> &mut [[u8; 4]] {
    raster.bytes.as_chunks_mut().0
}

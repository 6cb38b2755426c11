//! PNG, WebP, BMP, GIF, TIFF and PNM, through the `image` crate.

use std::io::Cursor;

use feedmill_pipeline::Size;
use image::{DynamicImage, ImageDecoder, ImageError, ImageFormat, ImageReader, metadata::Orientation};

use super::{Admit, Decoded};
use crate::{DecodeError, limits, render::Raster};

pub(super) fn decode(file: &[u8], admit: &mut Admit) -> Result<Decoded, DecodeError> {
    let (format, name) = match image::guess_format(file) {
        Ok(format @ ImageFormat::Png) => (format, "PNG"),
        Ok(format @ ImageFormat::WebP) => (format, "WebP"),
        Ok(format @ ImageFormat::Bmp) => (format, "BMP"),
        Ok(format @ ImageFormat::Gif) => (format, "GIF"),
        Ok(format @ ImageFormat::Tiff) => (format, "TIFF"),
        Ok(format @ ImageFormat::Pnm) => (format, "PNM"),
        _ => return Err(DecodeError::UnknownFormat(file[..file.len().min(16)].escape_ascii().to_string())),
    };
    let invalid = |error: ImageError| DecodeError::Invalid { format: name, cause: error.to_string() };

    let mut reader = ImageReader::with_format(Cursor::new(file), format);
    let mut allowance = image::Limits::default();
    allowance.max_alloc = Some(8 * limits::PIXELS);
    reader.limits(allowance);
    let mut decoder = reader.into_decoder().map_err(invalid)?;
    let (width, height) = decoder.dimensions();
    let size = Size { width, height };
    admit(size, decoder.color_type().bytes_per_pixel().into())?;

    // Damaged metadata does not spoil the pixels.
    let orientation = decoder.orientation().unwrap_or(Orientation::NoTransforms);
    // Alpha is ignored, not blended, and 16-bit samples are scaled.
    let pixels = DynamicImage::from_decoder(decoder).map_err(invalid)?.into_rgba8();
    Ok(Decoded { raster: Raster::new(size, pixels.into_raw()), orientation })
}

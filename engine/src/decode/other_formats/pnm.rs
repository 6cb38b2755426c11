//! PNM. Where samples do not go up to 255 or 65,535, `image` and Pillow round them differently.

use image::{
    DynamicImage, ImageFormat,
    codecs::pnm::{PnmDecoder, PnmSubtype},
};

use super::{Admit, invalid, raster_of, read_as};
use crate::{DecodeError, render::Raster};

const NAME: &str = "PNM";

pub(super) fn decode(file: &[u8], admit: &mut Admit) -> Result<Raster, DecodeError> {
    let (samples, header) = PnmDecoder::new(file).map_err(invalid(NAME))?.into_inner();
    let white = header.maximal_sample();
    let full = if white > 255 { 65_535 } else { 255 };
    if white == full || !matches!(header.subtype(), PnmSubtype::Graymap(_) | PnmSubtype::Pixmap(_)) {
        return read_as(ImageFormat::Pnm, NAME, file, admit).map(raster_of);
    }

    // With this header, the library leaves the samples as they are.
    let sizes = format!(" {} {} {full}\n", header.width(), header.height());
    let unscaled = [header.subtype().magic_constant(), sizes.as_bytes(), samples].concat();
    let level = |sample: u32| (f64::from(sample) / f64::from(white) * 255.0).round_ties_even() as u8;
    let levels = Vec::from_iter((0..=full).map(level));
    let mut image = read_as(ImageFormat::Pnm, NAME, &unscaled, admit)?;
    let wide_samples = match &mut image {
        DynamicImage::ImageLuma16(image) => &mut **image,
        DynamicImage::ImageRgb16(image) => &mut **image,
        _ => {
            let mut raster = raster_of(image);
            raster.bytes.iter_mut().for_each(|sample| *sample = levels[usize::from(*sample)]);
            return Ok(raster);
        }
    };
    wide_samples.iter_mut().for_each(|sample| *sample = 257 * u16::from(levels[usize::from(*sample)]));
    Ok(raster_of(image))
}

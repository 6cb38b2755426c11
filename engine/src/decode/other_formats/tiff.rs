//! TIFF. Its samples are gathered from their strips or tiles, and then turned into colours as Pillow does.

mod samples;

use tiff::tags::{CompressionMethod, PhotometricInterpretation as Colours, SampleFormat, Tag};

use self::samples::Tiff;
use super::{Admit, Decoded, invalid, pixels};
use crate::{
    DecodeError,
    decode::{Metadata, directory::Directory, turbo},
};

const NAME: &str = "TIFF";
const XMP: Tag = Tag::Unknown(700);
/// Values of the tags.
const PLANAR: usize = 2;
const LOWEST_BIT_FIRST: usize = 2;
const PREMULTIPLIED: usize = 1;
/// More samples to a pixel are no picture.
const MOST_SAMPLES: usize = 16;

/// How the pixels are stored.
struct Format {
    colours: Colours,
    compression: CompressionMethod,
    bits: usize,
    samples: usize,
    /// Whether each strip or tile holds one sample of its pixels.
    is_planar: bool,
    has_reversed_bits: bool,
}

impl Format {
    fn read(tags: &Directory) -> Result<Self, DecodeError> {
        // Each of these tags is 1 if it is absent.
        let code = |tag| match tags.number(tag).map(u16::try_from) {
            Some(Ok(code)) => Ok(code),
            None if !tags.has(tag) => Ok(1),
            _ => Err(invalid(NAME)(format!("its tag {tag:?} is damaged"))),
        };
        let number = |tag| code(tag).map(usize::from);
        let colours = Colours::from_u16(code(Tag::PhotometricInterpretation)?)
            .filter(|_| tags.has(Tag::PhotometricInterpretation))
            .ok_or_else(|| invalid(NAME)("its directory is cut short, or names no known colour space"))?;
        let compression = CompressionMethod::from_u16_exhaustive(code(Tag::Compression)?);
        let numbers = SampleFormat::from_u16_exhaustive(code(Tag::SampleFormat)?);
        let (bits, samples) = (number(Tag::BitsPerSample)?, number(Tag::SamplesPerPixel)?);
        let is_planar = samples > 1 && number(Tag::PlanarConfiguration)? == PLANAR;

        let is_jpeg = compression == CompressionMethod::ModernJPEG;
        let is_supported = match (colours, numbers, bits, samples) {
            _ if samples > MOST_SAMPLES || (is_jpeg && bits != 8) => false,
            (Colours::YCbCr, SampleFormat::Uint, 8, 3) => is_jpeg && !is_planar,
            (Colours::WhiteIsZero | Colours::BlackIsZero, SampleFormat::Uint, 1 | 2 | 4 | 8 | 16, 1..)
            | (Colours::RGBPalette, SampleFormat::Uint, 1 | 2 | 4 | 8, 1..)
            | (Colours::YCbCr, SampleFormat::Uint, 8, 1)
            | (Colours::RGB, SampleFormat::Uint, 8 | 16, 3..)
            | (Colours::RGB, SampleFormat::IEEEFP, 32, 3..)
            | (Colours::CMYK, SampleFormat::Uint, 8 | 16, 4..) => true,
            _ => false,
        };
        if !is_supported {
            return Err(invalid(NAME)(format!(
                "{colours:?} pixels with {samples} × {bits} bits ({numbers:?}, compression {compression:?}) \
                 are not read; save it as 8-bit RGB"
            )));
        }
        let has_reversed_bits = number(Tag::FillOrder)? == LOWEST_BIT_FIRST;
        Ok(Self { colours, compression, bits, samples, is_planar, has_reversed_bits })
    }
}

pub(super) fn decode(file: &[u8], tags: &Directory, admit: &mut Admit) -> Result<Decoded, DecodeError> {
    let format = Format::read(tags)?;
    let mut tiff = samples::open(file, tags, &format)?;
    let colours = colours_of_first_sample(&mut tiff, &format)?;
    let mut raster = samples::read(file, tiff, &format, admit)?;

    let all = pixels(&mut raster).iter_mut();
    match (colours, format.colours) {
        (Some(colours), _) => all.for_each(|pixel| *pixel = colours[usize::from(pixel[0])]),
        (_, Colours::CMYK) => all.for_each(|ink| *ink = turbo::ink_to_rgb(ink.map(|level| !level))),
        _ if format.samples > 3 && tags.number(Tag::ExtraSamples) == Some(PREMULTIPLIED) => {
            all.for_each(|pixel| *pixel = pixel.map(|level| undo_alpha(level, pixel[3])))
        }
        _ => {}
    }
    let metadata = Metadata { exif: file.into(), xmp: tags.bytes(XMP).unwrap_or_default().into() };
    Ok(Decoded { raster, orientation: metadata.orientation() })
}

/// For pixels that are a grey level or an index.
fn colours_of_first_sample(tiff: &mut Tiff, format: &Format) -> Result<Option<Vec<[u8; 4]>>, DecodeError> {
    let most = (1 << format.bits.min(8)) - 1;
    let greys = (0..=most).map(|level| [(level * 255 / most) as u8; 4]);
    Ok(match (format.colours, format.samples) {
        (Colours::BlackIsZero, _) | (Colours::YCbCr, 1) => Some(greys.collect()),
        (Colours::WhiteIsZero, _) => Some(greys.rev().collect()),
        (Colours::RGBPalette, _) => {
            let map = tiff.get_tag_u16_vec(Tag::ColorMap).map_err(invalid(NAME))?;
            // All the reds come first, then the greens, then the blues.
            let count = map.len() / 3;
            let level =
                |index, channel| if index < count { (map[channel * count + index] >> 8) as u8 } else { 0 };
            Some((0..=most).map(|index| [0, 1, 2, 0].map(|channel| level(index, channel))).collect())
        }
        _ => None,
    })
}

fn undo_alpha(level: u8, alpha: u8) -> u8 {
    (u16::from(level) * 255).checked_div(alpha.into()).unwrap_or(0).min(255) as u8
}

//! The kinds of TIFF that `image` refuses, or decodes otherwise than Pillow.

use std::io::Cursor;

use feedmill_pipeline::Size;
use image::{ImageFormat, metadata::Orientation};
use tiff::{
    TiffResult,
    decoder::{ChunkType, Decoder, Limits},
    tags::Tag,
};

use super::{Admit, Decoded, decode_as, invalid, pixels};
use crate::{DecodeError, decode::turbo, render::Raster};

const NAME: &str = "TIFF";

/// Values of the tags.
const BLACK_IS_ZERO: u16 = 1;
const RGB: u16 = 2;
const PALETTE: u16 = 3;
const CMYK: u16 = 5;
const YCBCR: u16 = 6;
const JPEG: u16 = 7;
const PLANAR: u16 = 2;
const PREMULTIPLIED: u16 = 1;

type Tiff<'a> = Decoder<Cursor<&'a [u8]>>;

pub(super) fn decode(file: &[u8], admit: &mut Admit) -> Result<Decoded, DecodeError> {
    let mut tiff = open(file)?;
    let (width, height) = tiff.dimensions().map_err(invalid(NAME))?;
    let size = Size { width, height };
    let mut tag = |tag| first_value(&mut tiff, tag);
    let orientation =
        Orientation::from_exif(tag(Tag::Orientation) as u8).unwrap_or(Orientation::NoTransforms);
    let (colours, bits) = (tag(Tag::PhotometricInterpretation), tag(Tag::BitsPerSample).max(1));
    let samples = tag(Tag::SamplesPerPixel).max(1);
    let is_interleaved = samples == 1 || tag(Tag::PlanarConfiguration) != PLANAR;

    let raster = match (colours, bits, samples) {
        (BLACK_IS_ZERO, 8, 1) | (RGB | YCBCR, 8, 3) if is_interleaved && tag(Tag::Compression) == JPEG => {
            admit(size, 12)?;
            of_jpegs(file, &mut tiff, size, colours)?
        }
        (CMYK, 8, 4) if is_interleaved => {
            admit(size, 0)?;
            let mut raster = Raster::new(size, stored_rows(tiff, size, 32)?);
            pixels(&mut raster).iter_mut().for_each(|ink| *ink = turbo::ink_to_rgb(ink.map(|level| !level)));
            raster
        }
        (PALETTE, 1 | 2 | 4 | 8, 1) => {
            admit(size, 1)?;
            let map = tiff.get_tag_u16_vec(Tag::ColorMap).map_err(invalid(NAME))?;
            let level = |at: usize| map.get(at).map_or(0, |level| (level >> 8) as u8);
            let colour = |index: usize| [0, 1, 2, 0].map(|channel| level((channel << bits) + index));
            // The `tiff` crate reads no palettes, but gives their indices as grey levels.
            let grey = called_grey(file).ok_or_else(|| invalid(NAME)("its directory is damaged"))?;
            of_indices(open(&grey)?, size, [bits, 1], colour)?
        }
        (BLACK_IS_ZERO, 2 | 4, 1) | (BLACK_IS_ZERO, 8, 2) if is_interleaved => {
            admit(size, 2)?;
            of_indices(tiff, size, [bits, samples], |level| [(level * 255 / ((1 << bits) - 1)) as u8; 4])?
        }
        _ => {
            let mut decoded = decode_as(ImageFormat::Tiff, NAME, file, admit)?;
            if (colours, samples, tag(Tag::ExtraSamples)) == (RGB, 4, PREMULTIPLIED) {
                for pixel in pixels(&mut decoded.raster) {
                    let alpha = u16::from(pixel[3]);
                    *pixel = pixel
                        .map(|level| (u16::from(level) * 255).checked_div(alpha).unwrap_or(0).min(255) as u8);
                }
            }
            return Ok(decoded);
        }
    };
    Ok(Decoded { raster, orientation })
}

fn open(file: &[u8]) -> Result<Tiff<'_>, DecodeError> {
    let mut limits = Limits::default();
    limits.intermediate_buffer_size = limits.intermediate_buffer_size.max(file.len());
    Ok(Decoder::new(Cursor::new(file)).map_err(invalid(NAME))?.with_limits(limits))
}

/// 0 if the tag is absent.
fn first_value(tiff: &mut Tiff, tag: Tag) -> u16 {
    tiff.find_tag_unsigned_vec(tag).ok().flatten().and_then(|values| values.first().copied()).unwrap_or(0)
}

/// The samples as they are stored, each row padded to whole bytes.
fn stored_rows(mut tiff: Tiff, size: Size, pixel_bits: usize) -> Result<Vec<u8>, DecodeError> {
    let mut rows = vec![0; (size.width as usize * pixel_bits).div_ceil(8) * size.height as usize];
    tiff.read_image_bytes(&mut rows).map_err(invalid(NAME))?;
    Ok(rows)
}

/// Gives each pixel the `colour` of its first sample.
fn of_indices(
    tiff: Tiff,
    size: Size,
    bits_and_samples: [u16; 2],
    colour: impl Fn(usize) -> [u8; 4],
) -> Result<Raster, DecodeError> {
    let ([bits, samples], width) = (bits_and_samples.map(usize::from), size.width as usize);
    let (stored, colours) =
        (stored_rows(tiff, size, bits * samples)?, Vec::from_iter((0..1 << bits).map(colour)));
    let mut raster = Raster::black(size);
    for (row, stored) in
        pixels(&mut raster).chunks_mut(width).zip(stored.chunks((width * bits * samples).div_ceil(8)))
    {
        for (pixel, bit) in row.iter_mut().zip((0..).step_by(bits * samples)) {
            *pixel = colours[usize::from(stored[bit / 8] << (bit % 8) >> (8 - bits))];
        }
    }
    Ok(raster)
}

/// A copy of the file whose first directory says that its pixels are grey.
fn called_grey(file: &[u8]) -> Option<Vec<u8>> {
    const ENTRY_BYTES: usize = 12;
    const VALUE: usize = 8;
    let is_big_endian = file.starts_with(b"MM");
    let short = |value: u16| if is_big_endian { value.to_be_bytes() } else { value.to_le_bytes() };
    let offset = *file.get(4..)?.first_chunk()?;
    let directory = if is_big_endian { u32::from_be_bytes(offset) } else { u32::from_le_bytes(offset) };

    let mut copy = file.to_vec();
    let mut entries = copy.get_mut(directory as usize + 2..)?.chunks_exact_mut(ENTRY_BYTES);
    let entry = entries.find(|entry| entry.starts_with(&short(Tag::PhotometricInterpretation.to_u16())))?;
    entry[VALUE..][..2].copy_from_slice(&short(BLACK_IS_ZERO));
    Some(copy)
}

/// Each strip or tile is a JPEG, which libjpeg-turbo decodes as it does for Pillow.
fn of_jpegs(file: &[u8], tiff: &mut Tiff, size: Size, colours: u16) -> Result<Raster, DecodeError> {
    // An Adobe marker tells libjpeg whether to convert from YCbCr, which it would otherwise guess.
    let mut start =
        [b"\xFF\xD8\xFF\xEE\0\x0EAdobe\0\x64\0\0\0\0", &[u8::from(colours == YCBCR)][..]].concat();
    let tables = tiff.get_tag_u8_vec(Tag::JPEGTables).unwrap_or_default();
    start.extend(tables.get(2..tables.len().saturating_sub(2)).unwrap_or_default());

    let [width, height] = [size.width, size.height].map(|side| side as usize);
    let [chunk_width, chunk_height] =
        <[u32; 2]>::from(tiff.chunk_dimensions()).map(|side| side.max(1) as usize);
    let corners = (0..height)
        .step_by(chunk_height)
        .flat_map(|top| (0..width).step_by(chunk_width).map(move |left| (left, top)));
    let mut chunks = chunks(tiff).map_err(invalid(NAME))?;
    let mut raster = Raster::black(size);
    for (left, top) in corners {
        let stored =
            chunks.next().and_then(|(offset, length)| file.get(offset as usize..)?.get(2..length as usize));
        let (shown_width, shown_height) = (chunk_width.min(width - left), chunk_height.min(height - top));
        // Padding is allowed for, but no chunk may cost far more than the pixels that it shows.
        let fits = |stored: u32, shown: usize, chunk: usize, whole: usize| {
            (shown..=chunk.min(whole + 1024).next_multiple_of(16)).contains(&(stored as usize))
        };
        let mut admit = |stored: Size, _| {
            let fits = fits(stored.width, shown_width, chunk_width, width)
                && fits(stored.height, shown_height, chunk_height, height);
            if fits {
                Ok(())
            } else {
                Err(invalid(NAME)("a strip or tile has another size than the header gives"))
            }
        };
        let mut chunk =
            turbo::decode(&[&start, stored.ok_or(DecodeError::Truncated)?].concat(), false, &mut admit)?
                .raster;
        let stored_width = chunk.size().width as usize;
        let rows = pixels(&mut raster).chunks_mut(width).skip(top).take(shown_height);
        for (row, stored) in rows.zip(pixels(&mut chunk).chunks(stored_width)) {
            row[left..][..shown_width].copy_from_slice(&stored[..shown_width]);
        }
    }
    Ok(raster)
}

/// The offset and the length of each strip or tile.
fn chunks(tiff: &mut Tiff) -> TiffResult<impl Iterator<Item = (u64, u64)> + use<>> {
    let (offsets, lengths) = match tiff.get_chunk_type() {
        ChunkType::Strip => (Tag::StripOffsets, Tag::StripByteCounts),
        ChunkType::Tile => (Tag::TileOffsets, Tag::TileByteCounts),
    };
    Ok(tiff.get_tag_u64_vec(offsets)?.into_iter().zip(tiff.get_tag_u64_vec(lengths)?))
}

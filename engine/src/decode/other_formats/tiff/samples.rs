//! Gathers a TIFF's samples from its chunks, which are strips or tiles.

use std::io::Cursor;

use feedmill_pipeline::Size;
use tiff::{
    TiffError, TiffResult,
    decoder::{ChunkType, Decoder, Limits},
    tags::{CompressionMethod, PhotometricInterpretation as Colours, Predictor, Tag},
};

use super::{Format, NAME};
use crate::{
    DecodeError,
    decode::{
        Admit,
        directory::Directory,
        other_formats::{TRUNCATED, invalid, pixels},
        turbo,
    },
    jpeg, limits,
    render::Raster,
};

/// Tiles may reach past the image, but not so far that their padding costs more than any image could.
const MOST_PADDED_PIXELS: u64 = 2 * limits::PIXELS;

/// A strip may have more rows than the image. Past these, the number only says that there is one strip.
const MOST_SPARE_ROWS: u32 = 1024;

pub(super) type Tiff = Decoder<Cursor<Vec<u8>>>;

/// The library gets a copy that calls its pixels grey, so that it hands out any samples as they are stored.
pub(super) fn open(file: &[u8], tags: &Directory, format: &Format) -> Result<Tiff, DecodeError> {
    let mut copy = file.to_vec();
    tags.set(&mut copy, Tag::PhotometricInterpretation, Colours::BlackIsZero.to_u16().into());
    // In libtiff, these codings have no predictor.
    if matches!(format.compression, CompressionMethod::None | CompressionMethod::PackBits) {
        tags.set(&mut copy, Tag::Predictor, Predictor::None.to_u16().into());
    }
    let mut limits = Limits::default();
    limits.intermediate_buffer_size = limits.intermediate_buffer_size.max(file.len());
    Ok(Decoder::new(Cursor::new(copy)).map_err(failure)?.with_limits(limits))
}

fn failure(error: TiffError) -> DecodeError {
    match error {
        TiffError::IoError(error) if error.kind() == std::io::ErrorKind::UnexpectedEof => {
            invalid(NAME)(TRUNCATED)
        }
        error => invalid(NAME)(error),
    }
}

/// A raster whose channels are each pixel's first four samples. Those of more than 8 bits are scaled.
pub(super) fn read(
    file: &[u8],
    mut tiff: Tiff,
    format: &Format,
    admit: &mut Admit,
) -> Result<Raster, DecodeError> {
    let (width, height) = tiff.dimensions().map_err(failure)?;
    let size = limits::check_size(Size { width, height })?;
    let (chunk_width, chunk_height) = match (tiff.get_chunk_type(), tiff.chunk_dimensions()) {
        (ChunkType::Strip, (_, rows)) => (width, rows.min(height + MOST_SPARE_ROWS)),
        (ChunkType::Tile, sides) => sides,
    };
    let chunk_size = Size { width: chunk_width, height: chunk_height };
    let chunks = u64::from(width.div_ceil(chunk_width)) * u64::from(height.div_ceil(chunk_height));
    if chunks.saturating_mul(chunk_size.pixels()) > MOST_PADDED_PIXELS {
        return Err(invalid(NAME)(format!("its tiles of {chunk_width}×{chunk_height} pixels are too large")));
    }
    let (planes, samples) = if format.is_planar { (format.samples, 1) } else { (1, format.samples) };
    let is_jpeg = format.compression == CompressionMethod::ModernJPEG;
    // A chunk as it is stored, and as levels.
    let chunk_pixel_bytes = if is_jpeg { 12 } else { samples * (format.bits / 8 + 1) };
    admit(size, (chunk_size.pixels() * chunk_pixel_bytes as u64).div_ceil(size.pixels()))?;

    let jpegs = is_jpeg.then(|| Jpegs::of(file, &mut tiff, format)).transpose().map_err(failure)?;
    if format.has_reversed_bits {
        // The tags have been read, and only chunks are from here on.
        tiff.inner().get_mut().iter_mut().for_each(|byte| *byte = byte.reverse_bits());
    }
    let corners = (0..height)
        .step_by(chunk_height as usize)
        .flat_map(|top| (0..width).step_by(chunk_width as usize).map(move |left| (left, top)));
    let places = (0..planes.min(4)).flat_map(|plane| corners.clone().map(move |corner| (plane, corner)));
    let mut raster = Raster::black(size);
    for (index, (plane, (left, top))) in (0..).zip(places) {
        let shown = Size { width: chunk_width.min(width - left), height: chunk_height.min(height - top) };
        let chunk = match &jpegs {
            Some(jpegs) => jpegs.chunk(index, samples, [shown, chunk_size])?,
            None => stored_chunk(&mut tiff, index, samples, format.bits).map_err(failure)?,
        };
        let rows =
            pixels(&mut raster).chunks_mut(width as usize).skip(top as usize).take(shown.height as usize);
        for (row, levels) in rows.zip(chunk.levels.chunks(chunk.row_step)) {
            let row = &mut row[left as usize..][..shown.width as usize];
            for sample in 0..samples.min(4) {
                for (pixel, levels) in row.iter_mut().zip(levels.chunks_exact(chunk.pixel_step)) {
                    pixel[plane + sample] = levels[sample];
                }
            }
        }
    }
    Ok(raster)
}

/// A byte for each sample.
struct Chunk {
    levels: Vec<u8>,
    pixel_step: usize,
    row_step: usize,
}

fn stored_chunk(tiff: &mut Tiff, index: u32, samples: usize, bits: usize) -> TiffResult<Chunk> {
    let (width, height) = tiff.chunk_data_dimensions(index);
    let row_bytes = (width as usize * samples * bits).div_ceil(8);
    let mut stored = vec![0; row_bytes * height as usize];
    tiff.read_chunk_bytes(index, &mut stored)?;
    let levels = match bits {
        8 => stored,
        16 => {
            let level = |&sample| ((u32::from(u16::from_ne_bytes(sample)) + 128) / 257) as u8;
            stored.as_chunks().0.iter().map(level).collect()
        }
        32 => stored
            .as_chunks()
            .0
            .iter()
            .map(|&sample| (f32::from_ne_bytes(sample) * 255.0).round() as u8)
            .collect(),
        _ => {
            let unpack = |&byte: &u8| (0..8).step_by(bits).map(move |bit| byte << bit >> (8 - bits));
            stored.iter().flat_map(unpack).collect()
        }
    };
    Ok(Chunk { levels, pixel_step: samples, row_step: 8 * row_bytes / bits })
}

/// Chunks that are JPEGs, which libjpeg-turbo decodes as it does for Pillow.
struct Jpegs<'a> {
    /// What goes before each: the markers and tables that they share.
    start: Vec<u8>,
    /// `None` for one that lies past the file's end.
    chunks: Vec<Option<&'a [u8]>>,
}

impl<'a> Jpegs<'a> {
    fn of(file: &'a [u8], tiff: &mut Tiff, format: &Format) -> TiffResult<Self> {
        // An Adobe marker tells libjpeg whether to convert from YCbCr, which it would otherwise guess.
        let mut start = b"\xFF\xD8\xFF\xEE\0\x0EAdobe\0\x64\0\0\0\0".to_vec();
        start.push((format.colours == Colours::YCbCr).into());
        let tables = tiff.get_tag_u8_vec(Tag::JPEGTables).unwrap_or_default();
        start.extend(jpeg::after_application_segments(&tables[..tables.len().saturating_sub(2)]));

        let (offsets, lengths) = match tiff.get_chunk_type() {
            ChunkType::Strip => (Tag::StripOffsets, Tag::StripByteCounts),
            ChunkType::Tile => (Tag::TileOffsets, Tag::TileByteCounts),
        };
        let places = tiff.get_tag_u64_vec(offsets)?.into_iter().zip(tiff.get_tag_u64_vec(lengths)?);
        let chunks = places.map(|(offset, length)| file.get(offset as usize..)?.get(..length as usize));
        Ok(Self { start, chunks: chunks.collect() })
    }

    fn chunk(&self, index: u32, samples: usize, [shown, whole]: [Size; 2]) -> Result<Chunk, DecodeError> {
        let misfit =
            || invalid(NAME)("a strip or tile has another size or other colours than the header gives");
        // Padding is allowed for, but no chunk may cost far more than the header says.
        let fits =
            |stored: u32, shown: u32, whole: u32| (shown..=whole.next_multiple_of(16)).contains(&stored);
        let mut admit = |stored: Size, _| {
            let fits = fits(stored.width, shown.width, whole.width)
                && fits(stored.height, shown.height, whole.height);
            if fits { Ok(()) } else { Err(misfit()) }
        };
        let stored =
            self.chunks.get(index as usize).copied().flatten().ok_or_else(|| invalid(NAME)(TRUNCATED))?;
        let file = [&self.start, jpeg::after_application_segments(stored)].concat();
        let (decoded, components) = turbo::decode_components(&file, false, &mut admit)?;
        if components != samples {
            return Err(misfit());
        }
        let row_step = 4 * decoded.raster.size().width as usize;
        Ok(Chunk { levels: decoded.raster.bytes, pixel_step: 4, row_step })
    }
}

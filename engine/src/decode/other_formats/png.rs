//! PNG. A file that the library refuses is tried again with only the chunks that make its pixels.

mod chunks;

use std::io::Write;

use feedmill_pipeline::Size;
use flate2::{Compression, write::ZlibEncoder};
use image::ImageFormat;

use self::chunks::{Chunk, SIGNATURE_BYTES, chunks, inflate, metadata, write_chunk};
use super::{Admit, Decoded, invalid, raster_of, read_as};
use crate::DecodeError;

const NAME: &str = "PNG";
const MOST_PIXEL_BYTES: u64 = 8;

pub(super) fn decode(file: &[u8], admit: &mut Admit) -> Result<Decoded, DecodeError> {
    // The library panics on a palette that ends within a colour.
    let is_safe = palette(file).is_none_or(|palette| palette.body.len().is_multiple_of(3));
    let first_attempt = if is_safe {
        read_as(ImageFormat::Png, NAME, file, admit)
    } else {
        Err(invalid(NAME)("its palette is damaged"))
    };
    let image = first_attempt.or_else(|error| {
        let mended = mend(file, admit).ok_or(error)?;
        // The memory for this is reserved already.
        read_as(ImageFormat::Png, NAME, &mended, &mut |_, _| Ok(()))
    })?;
    Ok(Decoded { raster: raster_of(image), orientation: metadata(file).orientation() })
}

fn palette(file: &[u8]) -> Option<Chunk<'_>> {
    chunks(file).take_while(|chunk| chunk.kind != b"IDAT").filter(|chunk| chunk.kind == b"PLTE").last()
}

/// A regular file with the same pixels. `None` if its checksums say that they are not those that were saved.
fn mend(file: &[u8], admit: &mut Admit) -> Option<Vec<u8>> {
    let header = chunks(file).find(|chunk| chunk.kind == b"IHDR").filter(Chunk::is_intact)?;
    let [width, height, ..] = *header.body.as_chunks().0 else { return None };
    let size = Size { width: u32::from_be_bytes(width), height: u32::from_be_bytes(height) };
    // At most two copies of the rows exist at once.
    admit(size, 2 * MOST_PIXEL_BYTES).ok()?;

    let mut mended = file[..SIGNATURE_BYTES].to_vec();
    write_chunk(&mut mended, b"IHDR", header.body);
    if let Some(palette) = palette(file) {
        let colours = palette.is_intact().then_some(palette.body.as_chunks::<3>().0)?;
        write_chunk(&mut mended, b"PLTE", colours[..colours.len().min(256)].as_flattened());
    }
    let stored = stored_rows(file, size)?;
    write_chunk(&mut mended, b"IDAT", &stored);
    write_chunk(&mut mended, b"IEND", &[]);
    Some(mended)
}

/// The rows as a whole zlib stream, even if the file's own has lost its end. The library notices if some are missing.
fn stored_rows(file: &[u8], size: Size) -> Option<Vec<u8>> {
    let parts =
        || chunks(file).skip_while(|chunk| chunk.kind != b"IDAT").take_while(|chunk| chunk.kind == b"IDAT");
    let stream = Vec::from_iter(parts().flat_map(|part| part.body).copied());
    // Each row of each interlaced pass starts with a byte for its filter.
    let most = MOST_PIXEL_BYTES * (size.pixels() + u64::from(size.height) + 1);
    let (rows, is_verified) = inflate(&stream, most as usize)?;
    if !is_verified && !parts().all(|part| part.is_intact()) {
        return None;
    }
    let mut encoder = ZlibEncoder::new(Vec::new(), Compression::none());
    encoder.write_all(&rows).and_then(|()| encoder.finish()).ok()
}

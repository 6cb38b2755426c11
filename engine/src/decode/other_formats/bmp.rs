//! BMP. The library gets a copy in which the palette is complete and the pixels are where Pillow looks for them.

use image::ImageFormat;

use super::{Admit, TRUNCATED, colour_table, invalid, pixels, raster_of, read_as};
use crate::{DecodeError, render::Raster};

const NAME: &str = "BMP";

/// Where the headers have these fields, unless they are of the oldest and shortest kind.
const DATA_OFFSET: usize = 10;
const INFO_HEADER: usize = 14;
const WIDTH: usize = 18;
const BITS: usize = 28;
const COMPRESSION: usize = 30;
const COLOURS: usize = 46;
const GREEN_MASK: usize = 58;
const USUAL_INFO_BYTES: usize = 40;
const OLDEST_BITS: usize = 24;
const MASKS_BYTES: usize = 12;

const PLAIN: usize = 0;
const RUNS_OF_8_BITS: usize = 1;
const RUNS_OF_4_BITS: usize = 2;
const MASKED: usize = 3;

pub(super) fn decode(file: &[u8], admit: &mut Admit) -> Result<Raster, DecodeError> {
    let field = |at: usize| {
        file.get(at..).and_then(<[u8]>::first_chunk).map_or(0, |&bytes| u32::from_le_bytes(bytes) as usize)
    };
    let short = |at: usize| field(at) & 0xFFFF;
    let is_oldest = field(INFO_HEADER) < USUAL_INFO_BYTES;
    let (width, bits, compression, colours, colour_bytes) = if is_oldest {
        (short(WIDTH), short(OLDEST_BITS), PLAIN, 0, 3)
    } else {
        (field(WIDTH), short(BITS), field(COMPRESSION), field(COLOURS), 4)
    };
    let has_runs = matches!(compression, RUNS_OF_8_BITS | RUNS_OF_4_BITS);
    let indices = if bits <= 8 { 1 << bits } else { 0 };
    let palette_bytes = colour_bytes * if colours == 0 || indices == 0 { indices } else { colours };
    let masks_follow = compression == MASKED && field(INFO_HEADER) == USUAL_INFO_BYTES;
    let headers_end = INFO_HEADER + field(INFO_HEADER) + usize::from(masks_follow) * MASKS_BYTES;
    let data_offset = match field(DATA_OFFSET) {
        // Some programs give no offset, or forget the palette in it.
        offset if offset == 0 || offset == headers_end => headers_end + palette_bytes,
        offset => offset,
    };
    let (Some(palette), Some(data)) =
        (file.get(headers_end..headers_end + palette_bytes), file.get(data_offset..))
    else {
        return Err(invalid(NAME)(TRUNCATED));
    };

    let mut table =
        colour_table(palette.chunks(colour_bytes).map(|colour| [colour[0], colour[1], colour[2]]));
    // `image` makes skipped pixels black, and Pillow gives them the first colour. An exclusive or with that
    // colour, on the palette and then on the pixels, changes only them.
    let [blue, green, red, _] = if has_runs { table[0] } else { [0; 4] };
    toggle(&mut table, [blue, green, red]);
    let mut copy = file[..headers_end].to_vec();
    copy.extend(table[..indices].iter().flat_map(|colour| &colour[..colour_bytes]));
    let data_offset = copy.len() as u32;
    copy[DATA_OFFSET..][..4].copy_from_slice(&data_offset.to_le_bytes());
    if !is_oldest {
        copy[COLOURS..][..4].fill(0);
    }
    copy.extend(data);
    // The last row may lack its padding.
    let padding = if has_runs { 0 } else { (width * bits).div_ceil(8).wrapping_neg() % 4 };
    copy.extend(&[0; 3][..padding]);

    let mut raster = raster_of(read_as(ImageFormat::Bmp, NAME, &copy, admit)?);
    match (compression, bits, field(GREEN_MASK)) {
        (PLAIN, 16, _) | (MASKED, 16, 0x03E0) => truncate(&mut raster, [31, 31, 31]),
        (MASKED, 16, 0x07E0) => truncate(&mut raster, [31, 63, 31]),
        _ if has_runs => toggle(pixels(&mut raster), [red, green, blue]),
        _ => {}
    }
    Ok(raster)
}

fn toggle(colours: &mut [[u8; 4]], by: [u8; 3]) {
    colours.iter_mut().flat_map(|colour| colour.iter_mut().zip(by)).for_each(|(level, by)| *level ^= by);
}

/// `image` rounds when it widens samples that go up to `most`, and Pillow truncates.
fn truncate(raster: &mut Raster, most: [u16; 3]) {
    for (level, most) in pixels(raster).iter_mut().flat_map(|pixel| pixel.iter_mut().zip(most)) {
        let stored = (u16::from(*level) * most + 127) / 255;
        *level = (stored * 255 / most) as u8;
    }
}

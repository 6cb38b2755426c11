//! The two kinds of BMP on which `image` and Pillow differ.

use image::ImageFormat;

use super::{Admit, Decoded, decode_as, pixels};
use crate::DecodeError;

/// Where the headers have these fields, unless they are of the oldest and shortest kind.
const DATA_OFFSET: usize = 10;
const INFO_HEADER: usize = 14;
const BITS: usize = 28;
const COMPRESSION: usize = 30;
const GREEN_MASK: usize = 58;
const USUAL_INFO_BYTES: u32 = 40;

const PLAIN: u32 = 0;
const RUNS_OF_8_BITS: u32 = 1;
const RUNS_OF_4_BITS: u32 = 2;
const MASKED: u32 = 3;

pub(super) fn decode(file: &[u8], admit: &mut Admit) -> Result<Decoded, DecodeError> {
    let field = |at: usize| {
        file.get(at..).and_then(<[u8]>::first_chunk).map_or(0, |&bytes| u32::from_le_bytes(bytes))
    };
    let mut decode = |file: &[u8]| decode_as(ImageFormat::Bmp, "BMP", file, admit);
    let palette = INFO_HEADER + field(INFO_HEADER) as usize..field(DATA_OFFSET) as usize;
    match (field(COMPRESSION), field(BITS) as u16, field(GREEN_MASK)) {
        _ if field(INFO_HEADER) < USUAL_INFO_BYTES => decode(file),
        (PLAIN, 16, _) | (MASKED, 16, 0x03E0) => Ok(truncated(decode(file)?, [31, 31, 31])),
        (MASKED, 16, 0x07E0) => Ok(truncated(decode(file)?, [31, 63, 31])),
        // `image` makes skipped pixels black, and Pillow gives them the first colour. An exclusive or with that
        // colour, on the palette and then on the pixels, changes only them.
        (RUNS_OF_8_BITS | RUNS_OF_4_BITS, ..) if file.get(palette.clone()).is_some() => {
            let [blue, green, red, _] = field(palette.start).to_le_bytes();
            let mut file = file.to_vec();
            toggle(file[palette].as_chunks_mut().0, [blue, green, red]);
            let mut decoded = decode(&file)?;
            toggle(pixels(&mut decoded.raster), [red, green, blue]);
            Ok(decoded)
        }
        _ => decode(file),
    }
}

fn toggle(colours: &mut [[u8; 4]], by: [u8; 3]) {
    colours.iter_mut().flat_map(|colour| colour.iter_mut().zip(by)).for_each(|(level, by)| *level ^= by);
}

/// `image` rounds when it widens samples that go up to `most`, and Pillow truncates.
fn truncated(mut decoded: Decoded, most: [u16; 3]) -> Decoded {
    for (level, most) in pixels(&mut decoded.raster).iter_mut().flat_map(|pixel| pixel.iter_mut().zip(most)) {
        let stored = (u16::from(*level) * most + 127) / 255;
        *level = (stored * 255 / most) as u8;
    }
    decoded
}

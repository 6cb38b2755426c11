//! A PNG's chunks, and the metadata that Pillow finds in them, before or after the pixels.

use std::borrow::Cow;

use flate2::{Decompress, FlushDecompress, Status};

use crate::decode::Metadata;

pub(super) const SIGNATURE_BYTES: usize = 8;
/// Pillow's limit on a text that is compressed.
const MOST_TEXT_BYTES: usize = 1 << 20;
const XMP_KEY: &[u8] = b"XML:com.adobe.xmp\0";
/// ImageMagick's: three lines, then the EXIF data in hexadecimal.
const HEX_EXIF_KEY: &[u8] = b"Raw profile type exif\0";

pub(super) struct Chunk<'a> {
    pub kind: &'a [u8; 4],
    /// As much of it as the file has.
    pub body: &'a [u8],
    checksum: Option<&'a [u8; 4]>,
}

/// Those before the end chunk.
pub(super) fn chunks(file: &[u8]) -> impl Iterator<Item = Chunk<'_>> {
    let mut rest = file.get(SIGNATURE_BYTES..).unwrap_or_default();
    std::iter::from_fn(move || {
        let (length, after) = rest.split_first_chunk()?;
        let (kind, after) = after.split_first_chunk()?;
        let (body, after) = after.split_at(after.len().min(u32::from_be_bytes(*length) as usize));
        rest = after.get(4..).unwrap_or_default();
        (kind != b"IEND").then_some(Chunk { kind, body, checksum: after.first_chunk() })
    })
}

pub(super) fn write_chunk(file: &mut Vec<u8>, kind: &[u8; 4], body: &[u8]) {
    for part in [&(body.len() as u32).to_be_bytes()[..], kind, body, &checksum(kind, body)] {
        file.extend(part);
    }
}

fn checksum(kind: &[u8; 4], body: &[u8]) -> [u8; 4] {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(kind);
    hasher.update(body);
    hasher.finalize().to_be_bytes()
}

impl<'a> Chunk<'a> {
    /// A checksum that the file's end has cut off says nothing against it.
    pub fn is_intact(&self) -> bool {
        self.checksum.is_none_or(|&stored| stored == checksum(self.kind, self.body))
    }

    fn is_text(&self, key: &[u8]) -> bool {
        matches!(self.kind, b"tEXt" | b"zTXt" | b"iTXt") && self.body.starts_with(key)
    }

    fn text(&self) -> Option<Cow<'a, [u8]>> {
        let after_fields =
            |bytes: &'a [u8], count: usize| bytes.splitn(count + 1, |&byte| byte == 0).nth(count);
        let (is_compressed, text) = match (self.kind, after_fields(self.body, 1)?) {
            (b"zTXt", [_method, text @ ..]) => (true, text),
            // A language and a translated key come first.
            (b"iTXt", [flag, _method, rest @ ..]) => (*flag != 0, after_fields(rest, 2)?),
            (_, text) => (false, text),
        };
        Some(if is_compressed { inflate(text, MOST_TEXT_BYTES)?.0.into() } else { text.into() })
    }
}

/// Up to `most` bytes of a zlib stream, and whether they are all of it, with the right checksum. `None` if it is damaged.
pub(super) fn inflate(stream: &[u8], most: usize) -> Option<(Vec<u8>, bool)> {
    let mut bytes = Vec::with_capacity(most);
    let status = Decompress::new(true).decompress_vec(stream, &mut bytes, FlushDecompress::None).ok()?;
    Some((bytes, status == Status::StreamEnd))
}

/// Of each kind the last counts, up to an animation's second frame.
pub(super) fn metadata(file: &[u8]) -> Metadata<'_> {
    let (mut exif, mut hex_exif, mut xmp) = (None, None, None);
    let mut follows_pixels = false;
    for chunk in chunks(file) {
        match chunk.kind {
            b"IDAT" => follows_pixels = true,
            b"fcTL" if follows_pixels => break,
            b"eXIf" => exif = Some(chunk.body.into()),
            b"tEXt" if chunk.is_text(b"exif\0") => exif = chunk.text(),
            _ if chunk.is_text(HEX_EXIF_KEY) => hex_exif = Some(chunk),
            _ if chunk.is_text(XMP_KEY) => xmp = Some(chunk),
            _ => {}
        }
    }
    Metadata {
        exif: exif.or_else(|| Some(from_hex_profile(&hex_exif?.text()?)?.into())).unwrap_or_default(),
        xmp: xmp.and_then(|chunk| chunk.text()).unwrap_or_default(),
    }
}

fn from_hex_profile(text: &[u8]) -> Option<Vec<u8>> {
    let hex = text.splitn(4, |&byte| byte == b'\n').nth(3)?;
    let digits = Vec::from_iter(hex.iter().filter_map(|&digit| Some(char::from(digit).to_digit(16)? as u8)));
    Some(digits.as_chunks().0.iter().map(|[high, low]| high << 4 | low).collect())
}

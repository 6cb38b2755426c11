//! Walks the marker segments of a JPEG file.

use crate::decode::{EXIF_PREFIX, Metadata};

pub(super) const BASELINE_FRAME: u8 = 0xC0;
pub(super) const EXTENDED_FRAME: u8 = 0xC1;
pub(super) const PROGRESSIVE_FRAME: u8 = 0xC2;
pub(super) const LOSSLESS_FRAME: u8 = 0xC3;
pub(super) const HUFFMAN_TABLES: u8 = 0xC4;
pub(super) const FIRST_RESTART: u8 = 0xD0;
pub(super) const LAST_RESTART: u8 = 0xD7;
const START_OF_IMAGE: u8 = 0xD8;
pub(super) const END_OF_IMAGE: u8 = 0xD9;
pub(super) const START_OF_SCAN: u8 = 0xDA;
pub(super) const QUANTIZATION_TABLES: u8 = 0xDB;
pub(super) const RESTART_INTERVAL: u8 = 0xDD;
pub(super) const APP0: u8 = 0xE0;
const APP1: u8 = 0xE1;
pub(super) const APP14: u8 = 0xEE;
pub(super) const APP15: u8 = 0xEF;
pub(super) const COMMENT: u8 = 0xFE;

const XMP_PREFIX: &[u8] = b"http://ns.adobe.com/xap/1.0/\0";

pub(crate) const END_MARKER: [u8; 2] = [0xFF, END_OF_IMAGE];

pub(crate) fn is_jpeg(file: &[u8]) -> bool {
    file.starts_with(&[0xFF, START_OF_IMAGE])
}

pub(super) struct Segment<'a> {
    pub marker: u8,
    pub body: &'a [u8],
    /// Whether it follows the previous segment at once, and its length makes sense.
    pub is_regular: bool,
}

impl<'a> Segment<'a> {
    /// As in Pillow, EXIF data goes on over all its segments, and the last XMP segment counts.
    pub fn add_to(&self, metadata: &mut Metadata<'a>) {
        let after = |prefix| self.body.strip_prefix(prefix).filter(|_| self.marker == APP1);
        match (after(EXIF_PREFIX), after(XMP_PREFIX)) {
            (Some(exif), _) if metadata.exif.is_empty() => metadata.exif = exif.into(),
            (Some(exif), _) => metadata.exif.to_mut().extend(exif),
            (_, Some(xmp)) => metadata.xmp = xmp.into(),
            _ => {}
        }
    }
}

/// The segments after the start marker. Like libjpeg, it passes over scan data and stray bytes.
pub(super) struct Segments<'a> {
    /// What follows the last segment.
    pub rest: &'a [u8],
    /// The bytes of a segment that the file's end has cut, once the walk has met it.
    pub unfinished_bytes: usize,
}

impl<'a> Segments<'a> {
    pub fn new(file: &'a [u8]) -> Self {
        Self { rest: file.get(2..).unwrap_or_default(), unfinished_bytes: 0 }
    }
}

impl<'a> Iterator for Segments<'a> {
    type Item = Segment<'a>;

    fn next(&mut self) -> Option<Segment<'a>> {
        let rest = self.rest;
        let is_marker =
            |at: &usize| !matches!(rest.get(at + 1), None | Some(0 | 0xFF | FIRST_RESTART..=LAST_RESTART));
        let at = memchr::memchr_iter(0xFF, rest).find(is_marker)?;
        let (marker, after) = (rest[at + 1], &rest[at + 2..]);
        let follows_at_once = rest[..at].iter().all(|&byte| byte == 0xFF);
        // Codes below the frames' have no length. libjpeg passes over them when it looks for a restart marker.
        if matches!(marker, ..BASELINE_FRAME | START_OF_IMAGE | END_OF_IMAGE) {
            self.rest = after;
            return Some(Segment { marker, body: &[], is_regular: follows_at_once });
        }
        // The length counts its own two bytes.
        let length = after.first_chunk().map_or(0, |&length| usize::from(u16::from_be_bytes(length)));
        let Some((segment, after)) = after.split_at_checked(length.max(2)) else {
            self.unfinished_bytes = rest.len() - at;
            return None;
        };
        self.rest = after;
        Some(Segment { marker, body: &segment[2..], is_regular: follows_at_once && length >= 2 })
    }
}

/// What follows the start marker and the application segments behind it, which may name a colour space.
pub(crate) fn after_application_segments(file: &[u8]) -> &[u8] {
    let mut segments = Segments::new(file);
    loop {
        let rest = segments.rest;
        if !segments.next().is_some_and(|segment| matches!(segment.marker, APP0..=APP15)) {
            return rest;
        }
    }
}

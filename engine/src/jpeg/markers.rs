//! Walks the marker segments of a JPEG file.

use image::metadata::Orientation;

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

pub(crate) const END_MARKER: [u8; 2] = [0xFF, END_OF_IMAGE];

pub(crate) fn is_jpeg(file: &[u8]) -> bool {
    file.starts_with(&[0xFF, START_OF_IMAGE])
}

pub(super) struct Segment<'a> {
    pub marker: u8,
    pub body: &'a [u8],
    /// Whether other bytes lay between the previous segment and this one.
    pub follows_data: bool,
}

impl Segment<'_> {
    /// For an EXIF segment, its orientation.
    pub fn orientation(&self) -> Option<Orientation> {
        let exif = self.body.strip_prefix(b"Exif\0\0").filter(|_| self.marker == APP1)?;
        Some(Orientation::from_exif_chunk(exif).unwrap_or(Orientation::NoTransforms))
    }
}

/// The segments after the start marker. Like libjpeg, it passes over scan data and stray bytes.
pub(super) struct Segments<'a> {
    /// What follows the last segment.
    pub rest: &'a [u8],
}

impl<'a> Segments<'a> {
    pub fn new(file: &'a [u8]) -> Self {
        Self { rest: file.get(2..).unwrap_or_default() }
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
        let (body, after) = if matches!(marker, 0x01 | START_OF_IMAGE | END_OF_IMAGE) {
            after.split_at(0)
        } else {
            let (length, after) = after.split_first_chunk()?;
            after.split_at_checked(usize::from(u16::from_be_bytes(*length)).saturating_sub(2))?
        };
        self.rest = after;
        Some(Segment { marker, body, follows_data: rest[..at].iter().any(|&byte| byte != 0xFF) })
    }
}

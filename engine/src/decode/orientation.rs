//! Which way up an image is, as Pillow finds it: by the EXIF tag, or by XMP if there is no such tag.

use std::borrow::Cow;

use image::metadata::Orientation;
use tiff::tags::Tag;

use super::directory::Directory;

/// What a JPEG has before its EXIF data. Some programs keep it in other formats.
pub(crate) const EXIF_PREFIX: &[u8] = b"Exif\0\0";
const XMP_PROPERTY: &[u8] = b"tiff:Orientation";

/// Each part is empty if the file lacks it. Damaged metadata does not spoil the pixels.
#[derive(Default)]
pub(crate) struct Metadata<'a> {
    pub exif: Cow<'a, [u8]>,
    pub xmp: Cow<'a, [u8]>,
}

impl Metadata<'_> {
    pub fn orientation(&self) -> Orientation {
        let mut exif = &*self.exif;
        while let Some(rest) = exif.strip_prefix(EXIF_PREFIX) {
            exif = rest;
        }
        let code = match Directory::first_of(exif).filter(|tags| tags.has(Tag::Orientation)) {
            Some(tags) => tags.number(Tag::Orientation).and_then(|code| code.try_into().ok()),
            None => code_in_xmp(&self.xmp),
        };
        code.and_then(Orientation::from_exif).unwrap_or(Orientation::NoTransforms)
    }
}

/// The property may be an attribute or an element.
fn code_in_xmp(xmp: &[u8]) -> Option<u8> {
    memchr::memmem::find_iter(xmp, XMP_PROPERTY).find_map(|at| match xmp[at + XMP_PROPERTY.len()..] {
        [b'=', b'"', digit @ b'0'..=b'9', ..] | [b'>', digit @ b'0'..=b'9', ..] => Some(digit - b'0'),
        _ => None,
    })
}

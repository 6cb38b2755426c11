//! What file names mean, and how Python sorts them.

use std::cmp::Ordering;

/// torchvision's `IMG_EXTENSIONS`, and GIF.
const IMAGE_EXTENSIONS: [&str; 10] =
    ["jpg", "jpeg", "png", "ppm", "bmp", "pgm", "tif", "tiff", "webp", "gif"];

/// What desktops, file servers and tools leave among data. Some of these folders hold thumbnails or copies.
const LITTER: [&str; 13] = [
    ".DS_Store",
    "__MACOSX",
    ".AppleDouble",
    ".Trashes",
    ".ipynb_checkpoints",
    "__pycache__",
    ".git",
    ".cache",
    ".thumbnails",
    "@eaDir",
    "lost+found",
    "$RECYCLE.BIN",
    "System Volume Information",
];

pub(super) fn is_litter(name: &[u8]) -> bool {
    name.starts_with(b"._")
        || name.starts_with(b".Trash-")
        || LITTER.iter().any(|litter| litter.as_bytes() == name)
}

pub(super) fn has_extension(name: &[u8], extensions: &[&str]) -> bool {
    let Some(dot) = name.iter().rposition(|&byte| byte == b'.') else { return false };
    extensions.iter().any(|extension| name[dot + 1..].eq_ignore_ascii_case(extension.as_bytes()))
}

pub(super) fn is_image(name: &[u8]) -> bool {
    has_extension(name, &IMAGE_EXTENSIONS)
}

/// Python compares names by code point, and reads a byte that is not UTF-8 as a lone surrogate.
pub(super) fn python_order(left: &[u8], right: &[u8]) -> Ordering {
    fn code_points(name: &[u8]) -> impl Iterator<Item = u32> {
        name.utf8_chunks().flat_map(|chunk| {
            let escaped = chunk.invalid().iter().map(|&byte| 0xDC00 + u32::from(byte));
            chunk.valid().chars().map(u32::from).chain(escaped)
        })
    }
    if left.is_ascii() && right.is_ascii() {
        left.cmp(right)
    } else {
        code_points(left).cmp(code_points(right))
    }
}

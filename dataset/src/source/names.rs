//! What file names mean, and how Python sorts them.

use std::cmp::Ordering;

use crate::manifest::folder_of;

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

/// The usual names of a column of labels, the likeliest first.
pub(super) const LABEL_COLUMNS: [&str; 9] =
    ["label", "labels", "label_id", "class_id", "class", "cls", "target", "category", "class_name"];

/// The same for paths, in lower case and without separators.
pub(super) const PATH_COLUMNS: [&str; 15] = [
    "path",
    "filepath",
    "imagepath",
    "imgpath",
    "filename",
    "file",
    "image",
    "img",
    "imagefile",
    "imagename",
    "imageurl",
    "url",
    "relativepath",
    "imageid",
    "id",
];

/// The column named `given`, or else the first of the `usual` names, whatever its case and punctuation.
pub(super) fn find_column(cells: &[String], given: &str, usual: &[&str]) -> Option<usize> {
    let plain = |name: &str| {
        name.to_lowercase()
            .replace(|character: char| character.is_whitespace() || "_-".contains(character), "")
    };
    let find = |wanted: &str| cells.iter().position(|cell| plain(cell) == plain(wanted));
    if given.is_empty() { usual.iter().find_map(|name| find(name)) } else { find(given) }
}

/// The deepest folder that holds all the `locations`, with a slash at its end. Empty if there is none.
pub(super) fn shared_folder(locations: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Vec<u8> {
    let mut locations = locations.into_iter();
    let mut shared = locations.next().map_or(Vec::new(), |first| first.as_ref().to_vec());
    for location in locations {
        let location = location.as_ref();
        if !location.starts_with(&shared) {
            shared.truncate(shared.iter().zip(location).take_while(|(a, b)| a == b).count());
        }
    }
    folder_of(&shared).to_vec()
}

pub(super) fn is_one_of<'a>(name: &[u8], choices: impl IntoIterator<Item = &'a str>) -> bool {
    choices.into_iter().any(|choice| name.eq_ignore_ascii_case(choice.as_bytes()))
}

pub(super) fn has_extension(name: &[u8], extensions: &[&str]) -> bool {
    memchr::memrchr(b'.', name).is_some_and(|dot| is_one_of(&name[dot + 1..], extensions.iter().copied()))
}

pub(super) fn is_image_extension(extension: &[u8]) -> bool {
    is_one_of(extension, IMAGE_EXTENSIONS)
}

pub(super) fn is_image(name: &[u8]) -> bool {
    has_extension(name, &IMAGE_EXTENSIONS)
}

pub(super) fn is_shard(name: &[u8]) -> bool {
    has_extension(name, &["tar", "parquet"])
}

/// Whether it is a shard that was compressed as a whole, or another archive.
pub(super) fn is_packed(name: &[u8]) -> bool {
    has_extension(name, &["gz", "tgz", "zst", "zstd", "xz", "bz2", "lz4", "zip", "7z"])
}

pub(super) const METADATA_CSV: &[u8] = b"metadata.csv";

/// Hugging Face's names for the labels and fields of a folder's images.
pub(super) fn is_metadata(name: &[u8]) -> bool {
    name == METADATA_CSV || name == b"metadata.jsonl"
}

/// Whether it may hold the labels of the images beside it.
pub(super) fn is_table(name: &[u8]) -> bool {
    has_extension(name, &["csv", "tsv", "jsonl"])
}

/// Whether a listing takes note of a file that is not named like an image. It ignores what is plainly something else.
pub(super) fn is_noted(name: &[u8]) -> bool {
    const COMPANIONS: [&str; 27] = [
        "txt", "caption", "cls", "json", "xml", "xmp", "xlsx", "yaml", "yml", "toml", "ini", "md", "html",
        "pdf", "log", "db", "py", "ipynb", "sh", "manifest", "idx", "index", "cache", "npy", "npz", "mat",
        "pkl",
    ];
    let is_marker = name.starts_with(b".") || name.starts_with(b"_") && !name.contains(&b'.');
    is_shard(name) || !(has_extension(name, &COMPANIONS) || is_marker || is_document(name))
}

/// Whether a file's name is one such as `README.md` or `LICENSE-MIT`, but not `license_0017.txt`.
pub(super) fn is_document(name: &[u8]) -> bool {
    const DOCUMENTS: [&str; 8] =
        ["readme", "license", "licence", "copying", "notice", "citation", "authors", "changelog"];
    let first_word = name.split(|byte| !byte.is_ascii_alphabetic()).next().unwrap_or_default();
    is_one_of(first_word, DOCUMENTS) && !name.iter().any(u8::is_ascii_digit)
}

/// The compressed format that a file starts like. None of them can be read sample by sample.
pub(super) fn packed_format(start: &[u8]) -> Option<&'static str> {
    let formats: [(&[u8], _); 4] = [
        (b"\x1f\x8b", "gzip"),
        (b"\x28\xb5\x2f\xfd", "zstd"),
        (b"\xfd7zXZ", "xz"),
        (b"PK\x03\x04", "zip or spreadsheet"),
    ];
    formats.into_iter().find_map(|(magic, format)| start.starts_with(magic).then_some(format))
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

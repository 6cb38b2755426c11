//! Limits on datasets, each set well above real use.

/// The bytes of one encoded image, or of one other field of a sample.
pub const SAMPLE_BYTES: u64 = 1 << 30;
/// The positions in one epoch.
pub const EPOCH_LENGTH: u64 = 1 << 48;
/// How deep folders may nest below a dataset's own.
pub const FOLDER_DEPTH: usize = 64;
/// The symlinks followed in one path, as on Linux.
pub const SYMLINKS: usize = 40;
/// The redirects followed in one request.
pub const REDIRECTS: usize = 10;
/// The length of a location with braces, and the files that a pattern may name.
pub const PATTERN_BYTES: usize = 1 << 16;
pub const SHARDS: usize = 1 << 20;
/// The bytes of a list, a client's table or a saved manifest.
pub const LIST_BYTES: u64 = 16 << 30;
/// The bytes of one column of a Parquet row group, which is decoded whole, and the group's rows.
pub const ROW_GROUP_BYTES: u64 = 2 << 30;
pub const ROW_GROUP_ROWS: u64 = 1 << 24;
/// The bytes of images in the Parquet row groups that the first release shuffled together. It is part of that order.
pub const SHUFFLE_WINDOW_BYTES: u64 = 512 << 20;
/// The bytes that one batch may fetch ahead.
pub const BATCH_BYTES: u64 = 16 << 30;

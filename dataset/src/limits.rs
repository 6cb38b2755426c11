//! Limits on datasets, each set well above real use.

/// The bytes of one encoded image, or of one other field of a sample.
pub const SAMPLE_BYTES: u64 = 1 << 30;
/// The positions in one epoch.
pub const EPOCH_LENGTH: u64 = 1 << 48;
/// How deep folders may nest below a dataset's own.
pub const FOLDER_DEPTH: usize = 64;
/// The symlinks followed in one path, as on Linux.
pub const SYMLINKS: usize = 40;

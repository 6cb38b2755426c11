//! Limits on a pipeline, each set well above real use.

/// The size of a pipeline file, in bytes. DALI keeps a Python stack with each operator, and `auto_aug` makes hundreds.
pub const FILE_BYTES: usize = 32 << 20;
/// The protobuf fields in a file of DALI or rocAL.
pub const IMPORTED_FIELDS: usize = 1 << 21;
/// The size of a pipeline in Feedmill's own formats, in bytes.
pub const PIPELINE_BYTES: usize = 1 << 20;
pub const STEPS: usize = 1024;
pub const OUTPUTS: usize = 64;
/// The width or height that a step may ask for, in pixels.
pub const SIDE: u32 = 16_384;
/// That of a resize, which computes only what a later crop keeps.
pub const RESIZED_SIDE: u32 = 1 << 30;
/// All the outputs of one sample together, in bytes.
pub const SAMPLE_BYTES: u64 = 1 << 30;
pub const BATCH_SIZE: u32 = 65_536;
/// How deep expressions may nest in one argument or variable, and through all the variables that they read.
pub const NESTING: usize = 32;
pub const TOTAL_NESTING: usize = 128;
/// The functions that one argument may call for a sample, those of its variables included.
pub const CALLS: usize = 4096;
/// The WGSL of one step, and one statement of it, in bytes.
pub const CODE_BYTES: usize = 8192;
pub const STATEMENT_BYTES: usize = 512;
/// All the WGSL that a pipeline's steps bring, in bytes.
pub const PIPELINE_CODE_BYTES: usize = 65_536;

//! Limits on a pipeline, each set well above real use.

/// The size of a stored pipeline, in bytes.
pub const PIPELINE_BYTES: usize = 1 << 20;
pub const STEPS: usize = 1024;
pub const OUTPUTS: usize = 64;
/// The width or height that a step may ask for, in pixels.
pub const SIDE: u32 = 16_384;
/// All the outputs of one sample together, in bytes.
pub const SAMPLE_BYTES: u64 = 1 << 30;
pub const BATCH_SIZE: u32 = 65_536;
/// How deep expressions may nest in one argument.
pub const NESTING: usize = 32;
/// The functions that one argument may call for a sample, those of its variables included.
pub const CALLS: usize = 4096;
/// The WGSL of one step, and one statement of it, in bytes.
pub const CODE_BYTES: usize = 8192;
pub const STATEMENT_BYTES: usize = 512;
/// All the WGSL that a pipeline's steps bring, in bytes.
pub const PIPELINE_CODE_BYTES: usize = 65_536;

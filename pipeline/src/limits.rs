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
/// How deep lists and expressions may nest in one argument.
pub const NESTING: usize = 16;

//! What can fail: the engine as a whole, or one sample.

use crate::{ReadError, limits};

/// A failure that is no sample's fault. The same work may succeed on another worker.
#[derive(Debug, Clone, thiserror::Error)]
pub enum EngineError {
    #[error(
        "no compute adapter found: no Vulkan driver is installed; \
         install your GPU's driver and libvulkan1, or mesa-vulkan-drivers to run on the CPU"
    )]
    NoAdapter,
    #[error(
        "no adapter matches {wanted:?}; give the number, the UUID or part of the name of one of: {found}"
    )]
    NoSuchAdapter { wanted: String, found: String },
    #[error(
        "no GPU that CUDA_VISIBLE_DEVICES allows has a Vulkan driver; name one that has, \
         or install mesa-vulkan-drivers to run on the CPU"
    )]
    Hidden,
    #[error(
        "a GPU is required, but the adapter is {0}; install the GPU's Vulkan driver, \
         and in an NVIDIA container set NVIDIA_DRIVER_CAPABILITIES=graphics,compute,utility"
    )]
    NoGpu(String),
    #[error("{name} is {bytes} bytes; give at least {least}")]
    TooLittleMemory { name: &'static str, bytes: u64, least: u64 },
    #[error("cannot open {adapter}: {cause}")]
    Open { adapter: String, cause: String },
    #[error("cannot compile the {kernel} kernel: {cause}")]
    Compile { kernel: String, cause: String },
    #[error("the compute device failed: {0}")]
    Device(String),
    #[error("a thread of the engine panicked; its message is in the log")]
    Panicked,
    /// It is no fault of the job, which a worker with larger budgets can serve.
    #[error("{0}")]
    TooSmall(String),
    /// The one failure that is the job's own. It would harm each worker that tried it.
    #[error(
        "the pipeline's WGSL has hung a worker's device; shorten its code, or split it into several steps"
    )]
    Hangs,
    #[error("the batch's caller has gone")]
    Abandoned,
    #[error("the adapter gives wrong results: {0}; update its driver, or choose another adapter")]
    WrongAnswer(String),
}

/// Why one sample has no tensors. The rest of its batch is unaffected.
#[derive(Debug, thiserror::Error)]
pub enum SampleError {
    /// The storage failed, which says nothing about the sample.
    #[error(transparent)]
    Unreadable(ReadError),
    #[error(transparent)]
    Undecodable(#[from] DecodeError),
    /// The file is fine, but a step cannot be applied to it, so skipping it would hide a fault of the pipeline.
    #[error("{0}")]
    Unfit(String),
}

/// Stops the work on one sample, or on all.
pub(crate) enum Failure {
    Sample(SampleError),
    Engine(EngineError),
}

impl From<SampleError> for Failure {
    fn from(error: SampleError) -> Self {
        Self::Sample(error)
    }
}

impl From<DecodeError> for Failure {
    fn from(error: DecodeError) -> Self {
        Self::Sample(error.into())
    }
}

impl From<EngineError> for Failure {
    fn from(error: EngineError) -> Self {
        Self::Engine(error)
    }
}

/// A decoder's verdict on a file. It is the same on every worker.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum DecodeError {
    #[error("the file is empty")]
    Empty,
    #[error("the file is not a JPEG, PNG, WebP, BMP, GIF, TIFF or PNM image: it looks like {0}")]
    UnknownFormat(String),
    #[error("the file has {0} bytes, and the limit is {limit}", limit = limits::FILE_BYTES)]
    TooManyBytes(u64),
    #[error(
        "the image has {width}×{height} pixels, and the limits are {} a side and {} in all",
        limits::SIDE,
        limits::PIXELS
    )]
    TooManyPixels { width: u32, height: u32 },
    #[error("the pipeline enlarges the image to {width}×{height} pixels, which is too many")]
    EnlargedTooFar { width: u32, height: u32 },
    #[error("the image's header gives it no pixels")]
    NoPixels,
    #[error("the JPEG is truncated: its data ends before its last pixel")]
    Truncated,
    #[error("the {format} file cannot be decoded: {cause}")]
    Invalid { format: &'static str, cause: String },
}

//! Encoded bytes in, tensors out: decoders, kernels and wgpu. No network, and no files but the kernel cache.
//!
//! Each sample is lowered on the host to a *task*: its input bytes and a list of kernel jobs. Tasks travel
//! in *parcels*, and waiting parcels merge into one GPU submission. `docs/engine.md` tells the whole way.

mod budget;
mod decode;
mod devices;
mod engine;
mod error;
mod gpu;
mod jpeg;
mod known_answer;
pub mod limits;
mod options;
mod prepare;
mod program;
mod queue;
mod render;
mod samples;
mod sharing;
mod stats;
mod threads;

pub use engine::Engine;
pub use error::{DecodeError, EngineError, SampleError};
pub use feedmill_pipeline::Delivery;
pub use gpu::{AdapterSummary, DeviceSpan, KernelCounts, adapter_for, adapters};
pub use options::{EngineOptions, JpegDecoder};
pub use program::{Explanation, Program, explain};
pub use render::Fusion;
pub use samples::{InMemory, Prepared, ReadError, Samples};
pub use stats::Stats;

//! How an engine is set up.

use std::{path::PathBuf, str::FromStr};

use crate::Fusion;

#[derive(Debug, Clone)]
pub struct EngineOptions {
    /// A number from [`crate::adapters`], a UUID, or part of a name. By default, as [`crate::adapter_for`] says.
    pub adapter: Option<String>,
    /// Refuse an adapter that runs on the CPU.
    pub require_gpu: bool,
    pub jpeg_decoder: JpegDecoder,
    /// Bytes for files, decoded and intermediate images, and transfer buffers. Results that the caller holds come on top.
    pub host_memory: u64,
    /// Bytes that kernels work in.
    pub gpu_memory: u64,
    /// The most work in one submission while jobs share the engine, where reading a pixel is 1. A sample with more is
    /// cut into pieces. By default, about what the adapter does in 10 ms.
    pub submission_work: Option<u64>,
    /// The folder that keeps compiled kernels from one process to the next.
    pub kernel_cache: Option<PathBuf>,
    pub fusion: Fusion,
}

impl Default for EngineOptions {
    fn default() -> Self {
        Self {
            adapter: None,
            require_gpu: false,
            jpeg_decoder: JpegDecoder::Auto,
            host_memory: 2 << 30,
            gpu_memory: 2 << 30,
            submission_work: None,
            kernel_cache: None,
            fusion: Fusion::On,
        }
    }
}

/// Who decodes baseline JPEGs. All choices give the same bytes.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum JpegDecoder {
    /// The shaders on a GPU. On a CPU adapter, the host decodes and also resizes, which is several times faster.
    #[default]
    Auto,
    Shader,
    Cpu,
}

impl FromStr for JpegDecoder {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        match name {
            "auto" => Ok(Self::Auto),
            "shader" => Ok(Self::Shader),
            "cpu" => Ok(Self::Cpu),
            _ => Err("use auto, shader or cpu"),
        }
    }
}

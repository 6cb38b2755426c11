//! The flags of every command that starts an engine.

use std::path::PathBuf;

use anyhow::Context;
use bytesize::ByteSize;
use feedmill_dataset::{Access, Reader};
use feedmill_engine::{Engine, EngineError, EngineOptions, JpegDecoder};
use feedmill_proto::folders::user_folder;
use feedmill_worker::{DEFAULT_BATCH_CACHE, DEFAULT_OUTPUT_MEMORY, Memory};

use crate::{devices::why_no_gpu, terminal};

#[derive(clap::Args)]
#[command(next_help_heading = "Engine")]
pub(crate) struct EngineArgs {
    /// The adapter's number, its UUID, or part of its name [default: the first in CUDA_VISIBLE_DEVICES, or the strongest]
    #[arg(long, env = "FEEDMILL_ADAPTER", value_name = "NAME")]
    adapter: Option<String>,
    /// Fail instead of running on the CPU when there is no GPU
    #[arg(long, env = "FEEDMILL_REQUIRE_GPU", value_parser = clap::builder::BoolishValueParser::new())]
    require_gpu: bool,
    /// Who decodes baseline JPEGs: auto, shader or cpu. All give the same pixels
    #[arg(long, env = "FEEDMILL_JPEG_DECODER", value_name = "WHO", default_value = "auto")]
    jpeg_decoder: JpegDecoder,
    /// Host memory for files, decoded images and transfers
    #[arg(long, env = "FEEDMILL_HOST_MEMORY", value_name = "SIZE")]
    #[arg(default_value_t = ByteSize(EngineOptions::default().host_memory))]
    host_memory: ByteSize,
    /// GPU memory for kernels to work in
    #[arg(long, env = "FEEDMILL_GPU_MEMORY", value_name = "SIZE")]
    #[arg(default_value_t = ByteSize(EngineOptions::default().gpu_memory))]
    gpu_memory: ByteSize,
    /// Host memory for tensors on their way to clients, and files fetched ahead. One batch's tensors must fit
    #[arg(long, env = "FEEDMILL_OUTPUT_MEMORY", value_name = "SIZE")]
    #[arg(default_value_t = ByteSize(DEFAULT_OUTPUT_MEMORY))]
    output_memory: ByteSize,
    /// Host memory for batches that other jobs are about to ask for. A job that runs alone uses none
    #[arg(long, env = "FEEDMILL_BATCH_CACHE", value_name = "SIZE")]
    #[arg(default_value_t = ByteSize(DEFAULT_BATCH_CACHE))]
    batch_cache: ByteSize,
    /// Host memory for Parquet's decoded row groups. Those that do not fit go to TMPDIR or /var/tmp
    #[arg(long, env = "FEEDMILL_PARQUET_MEMORY", value_name = "SIZE")]
    #[arg(default_value_t = ByteSize(Reader::DEFAULT_PARQUET_CACHE))]
    parquet_memory: ByteSize,
    /// A folder that keeps what is read from object stores. Each worker needs its own
    #[arg(long, env = "FEEDMILL_DISK_CACHE", value_name = "DIR")]
    disk_cache: Option<PathBuf>,
    /// The most that the disk cache holds
    #[arg(long, env = "FEEDMILL_DISK_CACHE_SIZE", value_name = "SIZE", default_value_t = ByteSize::gib(16))]
    disk_cache_size: ByteSize,
    /// A folder that keeps compiled kernels. Workers may share it [default: ~/.cache/feedmill/kernels]
    #[arg(long, env = "FEEDMILL_KERNEL_CACHE", value_name = "DIR")]
    kernel_cache: Option<PathBuf>,
    /// Keep no kernels on disk
    #[arg(long, env = "FEEDMILL_NO_KERNEL_CACHE", value_parser = clap::builder::BoolishValueParser::new())]
    no_kernel_cache: bool,
}

impl EngineArgs {
    pub fn options(&self) -> EngineOptions {
        let usual = || Some(user_folder("XDG_CACHE_HOME", ".cache")?.join("kernels"));
        EngineOptions {
            adapter: self.adapter.clone(),
            require_gpu: self.require_gpu,
            jpeg_decoder: self.jpeg_decoder,
            host_memory: self.host_memory.0,
            gpu_memory: self.gpu_memory.0,
            kernel_cache: self.kernel_cache.clone().or_else(usual).filter(|_| !self.no_kernel_cache),
            ..EngineOptions::default()
        }
    }

    pub fn memory(&self) -> Memory {
        Memory { output: self.output_memory.0, batch_cache: self.batch_cache.0 }
    }

    /// Blocks while it takes over the disk cache.
    pub fn reader(&self, access: Access) -> anyhow::Result<Reader> {
        let reader = Reader::new(access).with_parquet_cache(self.parquet_memory.0);
        let Some(folder) = &self.disk_cache else { return Ok(reader) };
        Ok(reader.with_disk_cache(folder, self.disk_cache_size.0)?)
    }

    pub async fn start(&self) -> anyhow::Result<Engine> {
        start(self.options()).await
    }
}

/// Opens the adapter, tests it, and says which it is.
pub(crate) async fn start(options: EngineOptions) -> anyhow::Result<Engine> {
    let engine = match tokio::task::spawn_blocking(|| Engine::new(options)).await? {
        Err(error @ EngineError::NoGpu(_)) => anyhow::bail!("{error} ({})", why_no_gpu("/dev".as_ref())),
        engine => engine?,
    };
    let (adapter, tested) = (engine.adapter(), engine.clone());
    let verdict = tokio::task::spawn_blocking(move || tested.known_answer_test()).await?;
    verdict.with_context(|| format!("{adapter} fails the known-answer test"))?;
    if adapter.is_cpu {
        terminal::note(format_args!(
            "note: no GPU is in use, so the kernels run on the CPU through {adapter}. \
                 The pixels are the same, and the speed is far lower."
        ));
    } else {
        terminal::note(format_args!("using {adapter}"));
    }
    Ok(engine)
}

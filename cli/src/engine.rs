//! The flags of every command that starts an engine.

use bytesize::ByteSize;
use feedmill_engine::{Engine, EngineOptions, JpegDecoder};
use feedmill_worker::DEFAULT_OUTPUT_MEMORY;

use crate::terminal;

#[derive(clap::Args)]
#[command(next_help_heading = "Engine")]
pub(crate) struct EngineArgs {
    /// The adapter's number, or part of its name [default: the strongest]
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
    /// Host memory for tensors on their way to clients. One batch must fit
    #[arg(long, env = "FEEDMILL_OUTPUT_MEMORY", value_name = "SIZE")]
    #[arg(default_value_t = ByteSize(DEFAULT_OUTPUT_MEMORY))]
    pub output_memory: ByteSize,
}

impl EngineArgs {
    pub fn options(&self) -> EngineOptions {
        EngineOptions {
            adapter: self.adapter.clone(),
            require_gpu: self.require_gpu,
            jpeg_decoder: self.jpeg_decoder,
            host_memory: self.host_memory.0,
            gpu_memory: self.gpu_memory.0,
        }
    }

    /// Opens the adapter, and says which it is.
    pub async fn start(&self) -> anyhow::Result<Engine> {
        let options = self.options();
        let engine = tokio::task::spawn_blocking(|| Engine::new(options)).await??;
        let adapter = engine.adapter();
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
}

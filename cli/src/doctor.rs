//! `feedmill doctor`: which adapters there are, whether they compute what they should, and what to install.

use std::io::{self, Write};

use feedmill_engine::{Engine, EngineError, EngineOptions, JpegDecoder, adapter_for, adapters};

const TO_USE_A_GPU: &str = "\
No GPU was found, so the kernels run on the CPU: the same pixels, far more slowly. If this machine has one:
  NVIDIA       install the full driver, with its graphics libraries, and libvulkan1, libegl1 and libxext6.
               In a container, set NVIDIA_DRIVER_CAPABILITIES=graphics,compute,utility. MIG slices have no Vulkan.
  AMD, Intel   install mesa-vulkan-drivers and libvulkan1, and join the group that owns /dev/dri/renderD*.
               Mesa does not drive compute-only cards such as the MI300.";

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Fail unless a GPU passes the test
    #[arg(long, env = "FEEDMILL_REQUIRE_GPU", value_parser = clap::builder::BoolishValueParser::new())]
    require_gpu: bool,
}

pub(crate) async fn run(args: Args) -> anyhow::Result<()> {
    tokio::task::spawn_blocking(move || examine(&args)).await?
}

fn examine(args: &Args) -> anyhow::Result<()> {
    let mut stdout = io::stdout();
    let adapters = adapters();
    let strongest = adapters.first().ok_or(EngineError::NoAdapter)?;
    let (default, mut failures) = (adapter_for(None, &adapters).ok(), 0);
    for (index, adapter) in adapters.iter().enumerate() {
        writeln!(
            stdout,
            "adapter {index}: {adapter}{}",
            if Some(index) == default { " (the default)" } else { "" }
        )?;
        if let Some(uuid) = adapter.uuid_text().filter(|_| !adapter.is_cpu) {
            writeln!(stdout, "  UUID: {uuid}")?;
        }
        for (jpeg_decoder, name) in [(JpegDecoder::Shader, "shaders"), (JpegDecoder::Cpu, "libjpeg-turbo")] {
            let options =
                EngineOptions { adapter: Some(index.to_string()), jpeg_decoder, ..EngineOptions::default() };
            let outcome = Engine::new(options).and_then(|engine| engine.known_answer_test());
            failures += usize::from(outcome.is_err());
            let verdict = outcome.map_or_else(|error| format!("FAILED: {error}"), |()| "passed".to_owned());
            writeln!(stdout, "  known-answer test, decoding with {name}: {verdict}")?;
        }
    }
    if strongest.is_cpu {
        writeln!(stdout, "{TO_USE_A_GPU}")?;
        anyhow::ensure!(!args.require_gpu, "a GPU is required, and there is none");
    }
    anyhow::ensure!(failures == 0, "{failures} known-answer tests failed");
    Ok(())
}

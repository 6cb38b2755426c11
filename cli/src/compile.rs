//! `feedmill compile`: fills the kernel cache.

use std::path::PathBuf;

use anyhow::ensure;
use feedmill_engine::{Delivery, KernelCounts};

use crate::{engine::EngineArgs, job::read_plan, output};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Pipeline files
    #[arg(required = true, value_name = "PIPELINE")]
    pipelines: Vec<PathBuf>,
    #[command(flatten)]
    engine: EngineArgs,
}

pub(crate) async fn run(args: Args) -> anyhow::Result<()> {
    let plans = args.pipelines.iter().map(|path| read_plan(path)).collect::<Result<Vec<_>, _>>()?;
    let Some(folder) = args.engine.options().kernel_cache else {
        anyhow::bail!("there is no kernel cache to fill; name a folder with --kernel-cache");
    };
    let engine = args.engine.start().await?;
    for (_, plan) in plans {
        // Clients choose between the two.
        for delivery in [Delivery::Compact, Delivery::Declared] {
            let (engine, program) = (engine.clone(), engine.program(plan.clone(), delivery));
            tokio::task::spawn_blocking(move || engine.compile(&program)).await??;
        }
    }
    let (KernelCounts { loaded, saved, unsaved }, folder) = (engine.kernel_counts(), folder.display());
    ensure!(unsaved == 0, "{unsaved} kernels compile, but cannot be kept in {folder}");
    output::print(format!("{saved} kernels compiled into {folder}, and {loaded} were there already"))
}

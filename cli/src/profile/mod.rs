//! `feedmill profile`: where a pipeline's time goes, on the host and in each kernel.

mod report;

use std::{
    io::{self, Write},
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use anyhow::{bail, ensure};
use feedmill_client::{Batch, Loader};
use feedmill_dataset::Access;
use feedmill_engine::EngineOptions;

use self::report::{Profile, Received};
use crate::{
    Embedded,
    bench::parse_seconds,
    cluster::open,
    engine::{self, EngineArgs},
    inspect::FusionArgs,
    job::JobArgs,
    output, terminal,
};

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    job: JobArgs,
    /// Also write the table as .csv, or a trace for Perfetto as .json
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// How long to run, after the first batch
    #[arg(long, value_name = "N", default_value = "3", value_parser = parse_seconds)]
    seconds: Duration,
    #[command(flatten)]
    fusion: FusionArgs,
    #[command(flatten)]
    engine: EngineArgs,
}

type Format = fn(&Profile) -> anyhow::Result<Vec<u8>>;

pub(crate) async fn run(args: Args) -> anyhow::Result<()> {
    let output = args.output.as_deref().map(|path| anyhow::Ok((path, format_of(path)?))).transpose()?;
    let job = args.job.read()?;
    let reader = args.engine.reader(Access::unrestricted())?;
    let engine =
        engine::start(EngineOptions { fusion: args.fusion.fusion(), ..args.engine.options() }).await?;
    let cluster = Embedded::start_with_reader(engine.clone(), args.engine.memory(), reader).await?;
    let test_images = engine.stats().images();
    let mut loader = open(job, cluster.options()).await?;
    ensure!(loader.info().batches_per_epoch > 0, "an epoch has no batches; lower the batch size");

    let spinner = terminal::spinner("profiling");
    // The first batch compiles the kernels.
    next_batch(&mut loader).await?;
    engine.record_timeline();
    let (started, before, mut batches) = (Instant::now(), engine.stats(), Vec::new());
    // The next batches may be ready already. A pipeline without images never decodes any.
    let is_empty = || before.images() > test_images && engine.stats().images() == before.images();
    while started.elapsed() < args.seconds || is_empty() {
        let asked = Instant::now();
        let batch = next_batch(&mut loader).await?;
        batches.push(Received { waited: asked..Instant::now(), rows: batch.rows(), times: batch.times });
        tokio::task::yield_now().await;
    }
    let (stats, device) = (engine.stats().since(&before), engine.take_timeline());
    let profile = Profile { run: started..Instant::now(), stats, device, batches };
    drop((spinner, loader, cluster));

    if profile.device.is_empty() {
        terminal::note("note: the adapter gave no timestamps, so only the host's stages are shown");
    }
    write!(io::stdout(), "{profile}")?;
    if let Some((path, format)) = output {
        output::write(path, &format(&profile)?)?;
        output::print(format!("wrote {}", path.display()))?;
    }
    Ok(())
}

fn format_of(path: &Path) -> anyhow::Result<Format> {
    let format: Format = match path.extension().map(|end| end.to_ascii_lowercase()) {
        Some(end) if end == "csv" => Profile::csv,
        Some(end) if end == "json" => Profile::trace,
        _ => bail!(
            "cannot write {} because of its extension; end its name in .csv for a table, or in .json for a trace",
            path.display()
        ),
    };
    output::check(path)?;
    Ok(format)
}

async fn next_batch(loader: &mut Loader) -> anyhow::Result<Batch> {
    loop {
        if let Some(batch) = loader.next().await? {
            return Ok(batch);
        }
    }
}

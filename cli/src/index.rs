//! `feedmill index`: lists a dataset in this process, saves the manifest, and finds the bad files.

use std::{
    io::{self, Write},
    path::PathBuf,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::ensure;
use feedmill_dataset::{Access, Dataset, Manifest, Progress, Reader, Required};
use feedmill_engine::Engine;
use feedmill_proto::printable;
use indicatif::HumanCount;
use serde_json::Map;

use crate::{dataset::DatasetArgs, engine::EngineArgs, output, terminal};

const PROGRESS_INTERVAL: Duration = Duration::from_millis(100);

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A folder, a list, a pattern of shards or a manifest, on disk or in an object store
    data: PathBuf,
    /// Save the manifest. Given as --data, it opens without a listing
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Save the classes as JSON, for the --class-map of another split
    #[arg(long, value_name = "FILE")]
    save_class_map: Option<PathBuf>,
    /// Decode every image, print each bad or incomplete sample with its cause, and fail if there is any
    #[arg(long)]
    check: bool,
    #[command(flatten)]
    dataset: DatasetArgs,
    #[command(flatten)]
    engine: EngineArgs,
}

pub(crate) async fn run(args: Args) -> anyhow::Result<()> {
    let dataset = Dataset { keeps_absent_files: args.check, ..args.dataset.at(&args.data)? };
    let access = Access::unrestricted();
    // A listing can take long, so what would fail after it fails now.
    [&args.output, &args.save_class_map].into_iter().flatten().try_for_each(|path| output::check(path))?;
    if let Some(path) = args.output.as_deref().filter(|path| path.is_file()) {
        ensure!(
            Manifest::may_replace(path)?,
            "{} is not a manifest; remove it, or name another file",
            path.display()
        );
    }
    let engine = if args.check { Some(args.engine.start().await?) } else { None };

    let started = Instant::now();
    let manifest = Arc::new(index(&dataset, &access).await?);
    manifest.warnings().iter().for_each(|warning| tracing::warn!("{warning}"));
    let (samples, classes) = (HumanCount(manifest.len()), HumanCount(manifest.classes().len() as u64));
    let mut lines = vec![
        format!("{samples} samples and {classes} named classes in {:.2} s", started.elapsed().as_secs_f64()),
        format!("digest {}", manifest.digest()),
    ];
    if let Some(path) = args.output {
        lines.push(format!("wrote {}", path.display()));
        let manifest = manifest.clone();
        tokio::task::spawn_blocking(move || manifest.save(&path)).await??;
    }
    if let Some(path) = args.save_class_map {
        let classes: Map<_, _> =
            manifest.classes().iter().map(|class| (class.name.clone(), class.label.into())).collect();
        output::write(&path, (serde_json::to_string_pretty(&classes)? + "\n").as_bytes())?;
        lines.push(format!("wrote {}", path.display()));
    }
    match engine {
        // The bad files are then the result, and have stdout to themselves.
        Some(engine) => {
            lines.iter().for_each(terminal::note);
            check(&manifest, &engine, &args.engine.reader(access)?).await
        }
        None => lines.iter().try_for_each(output::print),
    }
}

async fn index(dataset: &Dataset, access: &Access) -> anyhow::Result<Manifest> {
    let (progress, spinner) = (Progress::default(), terminal::spinner("indexing"));
    let show = async {
        loop {
            tokio::time::sleep(PROGRESS_INTERVAL).await;
            spinner.set_message(format!("indexing: {} samples", HumanCount(progress.samples())));
        }
    };
    tokio::select! {
        manifest = Manifest::index(dataset, access, &progress) => Ok(manifest?),
        never = show => never,
    }
}

async fn check(manifest: &Manifest, engine: &Engine, reader: &Reader) -> anyhow::Result<()> {
    let (bar, mut bad) = (terminal::bar("checking", manifest.len()), 0);
    let samples = (0..manifest.len()).map(|row| manifest.sample(row));
    feedmill_worker::check(engine, reader, samples, &Required::usual_in(manifest), |fault| {
        bar.inc(1);
        let Some(fault) = fault else { return Ok(()) };
        bad += 1;
        let (name, cause) = (printable::cell(fault.name), printable::cell(fault.cause));
        terminal::above_bars(|| writeln!(io::stdout(), "{name}\t{cause}"))
    })
    .await?;
    drop(bar);
    let samples = HumanCount(manifest.len());
    for (field, count) in manifest.sparse_fields() {
        tracing::warn!(
            "{} of {samples} samples lack the field {field:?}, and are bad for a job that needs it",
            HumanCount(count)
        );
    }
    ensure!(
        bad == 0,
        "{} of {samples} samples are bad; repair or remove them, or run with --on-error skip",
        HumanCount(bad)
    );
    terminal::note(format_args!("all {samples} samples decode"));
    Ok(())
}

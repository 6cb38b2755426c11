//! The `feedmill` program as a library, and the [`Embedded`] cluster. Each subcommand is one module.

mod archive;
mod bench;
mod cluster;
mod compile;
mod convert;
mod coordinator;
mod dataset;
mod demo;
mod devices;
mod doctor;
mod embedded;
mod engine;
mod index;
mod inspect;
mod job;
mod logging;
mod output;
mod picture;
mod preview;
mod profile;
mod run;
mod security;
mod server;
mod status;
mod terminal;
mod worker;

use std::{ffi::OsString, time::Duration};

use clap::{Parser, Subcommand};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

pub use crate::{
    cluster::Cluster,
    embedded::{Embedded, StartError},
    job::{LocationError, dataset_location, read_pipeline, write_pipeline},
    terminal::printable_error,
};
use crate::{
    logging::{LogArgs, Role},
    server::ServerArgs,
};

/// Prepares training data on GPUs.
#[derive(Parser)]
#[command(name = "feedmill", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    log: LogArgs,
}

#[derive(Subcommand)]
enum Command {
    /// Feed a client from a local cluster, print the rate, and write a picture of a batch
    Demo(demo::Args),
    /// Run a pipeline over a dataset, and store the tensors if asked to
    Run(run::Args),
    /// Show a pipeline's steps, their shapes, and how they are fused
    Inspect(inspect::Args),
    /// Write a picture of a pipeline's first samples
    Preview(preview::Args),
    /// Compile pipelines' kernels into the cache on disk
    Compile(compile::Args),
    /// Measure the time of each stage and kernel of a pipeline
    Profile(profile::Args),
    /// Write any pipeline, such as one of DALI or rocAL, as Feedmill's JSON
    Convert(convert::Args),
    /// List a dataset, save its manifest, and find its bad files
    Index(index::Args),
    /// Serve jobs: list datasets and assign their batches to workers
    Coordinator(coordinator::Args),
    /// Prepare batches on this machine's GPU
    Worker(worker::Args),
    /// Show a cluster's coordinators, workers and jobs
    Status(status::Args),
    /// List this machine's adapters, test each, and say what to install
    Doctor(doctor::Args),
    /// Measure the steady rate of a pipeline, and check some of its batches
    Bench(bench::Args),
}

impl Command {
    async fn run(self, drain: CancellationToken) -> anyhow::Result<()> {
        match self {
            Self::Demo(args) => demo::run(args).await,
            Self::Run(args) => run::run(args).await,
            Self::Inspect(args) => inspect::run(&args),
            Self::Preview(args) => preview::run(args).await,
            Self::Compile(args) => compile::run(args).await,
            Self::Profile(args) => profile::run(args).await,
            Self::Convert(args) => convert::run(args),
            Self::Index(args) => index::run(args).await,
            Self::Coordinator(args) => coordinator::run(args, drain).await,
            Self::Worker(args) => worker::run(args, drain).await,
            Self::Status(args) => status::run(args).await,
            Self::Doctor(args) => doctor::run(args).await,
            Self::Bench(args) => bench::run(args).await,
        }
    }

    fn role(&self) -> (Role, Option<&ServerArgs>) {
        match self {
            Self::Coordinator(args) => (Role::Coordinator, Some(&args.server)),
            Self::Worker(args) => (Role::Worker, Some(&args.server)),
            _ => (Role::Client, None),
        }
    }
}

/// Runs the program with `args`, of which the first is its name, and returns its exit status.
///
/// It starts a runtime of its own, and takes over SIGINT and SIGTERM.
pub fn main(args: impl IntoIterator<Item = impl Into<OsString> + Clone>) -> u8 {
    let cli = match Cli::try_parse_from(args) {
        Ok(cli) => cli,
        Err(usage) => {
            let _ = usage.print();
            return usage.exit_code() as u8;
        }
    };
    execute(cli).unwrap_or_else(|error| {
        terminal::error(&error);
        1
    })
}

fn execute(Cli { command, log }: Cli) -> anyhow::Result<u8> {
    let (role, server) = command.role();
    let drain_period = server.map(ServerArgs::drain_period);
    log.install(role)?;
    // Each request to an object store has a socket, and the usual soft limit would halve how many can wait.
    let most_files = getrlimit(Resource::Nofile).maximum;
    let _ = setrlimit(Resource::Nofile, Rlimit { current: most_files, maximum: most_files });
    let runtime = tokio::runtime::Runtime::new()?;
    let status = runtime.block_on(async {
        let (mut interrupt, mut terminate) =
            (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
        let drain = CancellationToken::new();
        let terminated = async {
            terminate.recv().await;
            if let Some(period) = drain_period {
                tracing::info!("draining");
                drain.cancel();
                let _ = tokio::time::timeout(period, terminate.recv()).await;
            }
        };
        // A signal drops the command, which removes its unfinished files.
        let kind = tokio::select! {
            result = command.run(drain.clone()) => return result.map(|()| 0),
            _ = interrupt.recv() => SignalKind::interrupt(),
            () = terminated => SignalKind::terminate(),
        };
        Ok(if drain_period.is_some() { 0 } else { 128 + kind.as_raw_value() as u8 })
    });
    // Drivers crash if the process exits while tasks are still closing the device. But a read from a dead
    // disk must not keep the program from ending.
    runtime.shutdown_timeout(Duration::from_secs(5));
    logging::flush_traces();
    status
}

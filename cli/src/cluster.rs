//! The cluster that a client command uses: one that runs already, or an embedded one.

use std::{sync::Arc, time::Duration};

use clap::Parser;
use feedmill_client::{Coordinators, Job, Loader, Options, Wait};
use feedmill_dataset::Access;
use feedmill_engine::EngineOptions;

use crate::{
    Embedded,
    engine::EngineArgs,
    logging::{LogArgs, Role},
    security::SecurityArgs,
    terminal,
};

#[derive(clap::Args)]
pub(crate) struct ClusterArgs {
    /// The coordinator to use, or several with commas between. Without it, a coordinator and a worker start inside this process
    #[arg(long, env = "FEEDMILL_COORDINATOR", value_name = "URL")]
    coordinator: Option<Coordinators>,
    /// How long to wait without progress before failing
    #[arg(long, env = "FEEDMILL_TIMEOUT", value_name = "SECONDS")]
    #[arg(default_value_t = Options::DEFAULT_TIMEOUT.as_secs(), value_parser = clap::value_parser!(u64).range(1..))]
    timeout: u64,
    #[command(flatten)]
    security: SecurityArgs,
    #[command(flatten)]
    engine: EngineArgs,
}

/// An embedded one runs until this is dropped.
pub struct Cluster {
    /// The options with which a loader uses it.
    pub options: Options,
    pub embedded: Option<Embedded>,
}

#[derive(Parser)]
#[command(name = "feedmill", no_binary_name = true)]
struct LibraryArgs {
    #[command(flatten)]
    cluster: ClusterArgs,
    #[command(flatten)]
    log: LogArgs,
}

impl Cluster {
    /// Finds or starts a cluster, and logs to standard error, as `feedmill run` does with these `flags`
    /// and the `FEEDMILL_*` variables.
    pub async fn start(flags: impl IntoIterator<Item = String>) -> anyhow::Result<Self> {
        let LibraryArgs { cluster, log } = LibraryArgs::try_parse_from(flags).map_err(|usage| {
            let usage = usage.to_string();
            let cause: Vec<_> = usage.lines().take_while(|line| !line.is_empty()).map(str::trim).collect();
            anyhow::anyhow!("{}", cause.join(" ").trim_start_matches("error: "))
        })?;
        log.install(Role::Client)?;
        cluster.start().await
    }
}

impl ClusterArgs {
    pub fn is_embedded(&self) -> bool {
        self.coordinator.is_none()
    }

    pub fn engine_options(&self) -> EngineOptions {
        self.engine.options()
    }

    pub async fn start(&self) -> anyhow::Result<Cluster> {
        let (options, embedded) = match &self.coordinator {
            Some(coordinators) => {
                let security = self.security.read(Some(coordinators), None)?;
                (Options { security, ..Options::new(coordinators.clone()) }, None)
            }
            None => {
                let reader = self.engine.reader(Access::unrestricted())?;
                let engine = self.engine.start().await?;
                let embedded = Embedded::start_with_reader(engine, self.engine.memory(), reader).await?;
                (embedded.options(), Some(embedded))
            }
        };
        Ok(Cluster { options: Options { timeout: Duration::from_secs(self.timeout), ..options }, embedded })
    }
}

/// Opens a job under a spinner that says what it waits for, such as the dataset's listing.
pub(crate) async fn open(job: Job, options: Options) -> anyhow::Result<Loader> {
    let spinner = terminal::spinner("opening the job");
    let while_opening = spinner.downgrade();
    let on_wait = move |wait: &Wait, _| {
        while_opening.upgrade().inspect(|spinner| spinner.set_message(format!("waiting for {wait}")));
    };
    Ok(Loader::open(job, Options { on_wait: Some(Arc::new(on_wait)), ..options }).await?)
}

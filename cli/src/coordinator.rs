//! `feedmill coordinator`.

use std::{fs, net::SocketAddr, path::PathBuf};

use anyhow::Context;
use feedmill_coordinator::{Config, DEFAULT_MAX_RANKS, DEFAULT_MAX_RELAYS, RedisSettings, Store};
use feedmill_dataset::{Access, ManifestStore};
use feedmill_proto::{folders::user_folder, v1::coordinator_server::SERVICE_NAME};
use tokio_util::sync::CancellationToken;

use crate::{
    security::secret,
    server::{ServerArgs, announce},
};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Where to listen. Port 0 picks a free one
    #[arg(long, env = "FEEDMILL_LISTEN", value_name = "ADDR", default_value = "127.0.0.1:7700")]
    listen: SocketAddr,
    /// A folder or bucket that keeps manifests across restarts. Give replicas the same
    /// [default: ~/.local/state/feedmill]
    #[arg(long, env = "FEEDMILL_STATE", value_name = "PATH")]
    state: Option<PathBuf>,
    /// The most ranks, of all jobs together, to serve at once. Others wait
    #[arg(long, env = "FEEDMILL_MAX_RANKS", value_name = "N", default_value_t = DEFAULT_MAX_RANKS)]
    max_ranks: u32,
    /// The most Relay and Transform calls of plain gRPC clients at once. Each holds batches in this process
    #[arg(long, env = "FEEDMILL_MAX_RELAYS", value_name = "N", default_value_t = DEFAULT_MAX_RELAYS)]
    max_relays: u32,
    #[command(flatten)]
    pub server: ServerArgs,
    #[command(flatten)]
    redis: RedisArgs,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Redis")]
struct RedisArgs {
    /// The Redis or Valkey through which coordinators share a cluster: redis://HOST:PORT/DB, or rediss:// for TLS
    #[arg(long, env = "FEEDMILL_REDIS", value_name = "URL", hide_env_values = true)]
    redis: Option<String>,
    /// Its password. Other users can see a command line, so prefer the variable or a file
    #[arg(long, env = "FEEDMILL_REDIS_PASSWORD", value_name = "PASSWORD", requires = "redis")]
    #[arg(hide_env_values = true, allow_hyphen_values = true)]
    redis_password: Option<String>,
    /// A file that holds its password
    #[arg(long, env = "FEEDMILL_REDIS_PASSWORD_FILE", value_name = "FILE")]
    #[arg(requires = "redis", conflicts_with = "redis_password")]
    redis_password_file: Option<PathBuf>,
    /// Who signs its certificate, as PEM [default: the system's authorities]
    #[arg(long, env = "FEEDMILL_REDIS_CA", value_name = "FILE", requires = "redis")]
    redis_ca: Option<PathBuf>,
}

impl RedisArgs {
    fn store(self) -> anyhow::Result<Store> {
        let Some(url) = self.redis else { return Ok(Store::in_memory()) };
        let password = secret(&self.redis_password, &self.redis_password_file)?;
        let authority = self.redis_ca.map(fs::read).transpose().context("cannot read --redis-ca")?;
        Ok(Store::redis(RedisSettings { url, password, authority })?)
    }
}

pub(crate) async fn run(args: Args, drain: CancellationToken) -> anyhow::Result<()> {
    let Args { listen, state, max_ranks, max_relays, server, redis } = args;
    let (access, security, store) = (server.access()?, server.security(listen, None)?, redis.store()?);
    let manifests = match state {
        Some(state) => Some(ManifestStore::open(&state, &access).context("cannot use --state")?),
        None => default_store(&access)
            .inspect_err(|error| tracing::warn!("manifests will not outlive a restart: {error}; set --state"))
            .ok(),
    };
    let monitor = server.monitor(SERVICE_NAME).await?;
    let config = Config { access, manifests, store, max_ranks, max_relays, security, monitor, drain };
    Ok(feedmill_coordinator::serve(announce("listening", listen).await?, config).await?)
}

fn default_store(access: &Access) -> anyhow::Result<ManifestStore> {
    let folder = user_folder("XDG_STATE_HOME", ".local/state").context("there is no home folder")?;
    Ok(ManifestStore::open(&folder, access)?)
}

//! `feedmill coordinator`, and what both servers' commands share.

use std::{
    env,
    ffi::OsString,
    io::{self, Write},
    net::SocketAddr,
    path::{Path, PathBuf},
};

use anyhow::Context;
use feedmill_client::Security;
use feedmill_coordinator::Config;
use feedmill_dataset::{Access, ManifestStore};
use feedmill_proto::transport::Listener;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Where to listen. Port 0 picks a free one
    #[arg(long, env = "FEEDMILL_LISTEN", value_name = "ADDR", default_value = "127.0.0.1:7700")]
    listen: SocketAddr,
    /// A folder or bucket that keeps manifests across restarts. Give replicas the same
    /// [default: ~/.local/state/feedmill]
    #[arg(long, env = "FEEDMILL_STATE", value_name = "PATH")]
    state: Option<PathBuf>,
    #[command(flatten)]
    server: ServerArgs,
}

#[derive(clap::Args)]
pub(crate) struct ServerArgs {
    /// A folder or URL under which jobs may read. Give several, or separate them with commas
    #[arg(long = "data-root", env = "FEEDMILL_DATA_ROOT", value_name = "PATH")]
    #[arg(required = true, num_args = 1.., value_delimiter = ',')]
    data_roots: Vec<OsString>,
}

impl ServerArgs {
    pub fn access(&self) -> anyhow::Result<Access> {
        Ok(Access::under(&self.data_roots)?)
    }

    /// Binds the port, and prints the address for whoever started the server.
    pub async fn listen(&self, address: SocketAddr) -> anyhow::Result<Listener> {
        let listener = Listener::bind(address).await?;
        if !address.ip().is_loopback() {
            tracing::warn!(%address, "anyone who can reach this address can read the images under the data roots");
        }
        writeln!(io::stdout(), "listening on {}", listener.address())?;
        Ok(listener)
    }
}

pub(crate) async fn run(Args { listen, state, server }: Args) -> anyhow::Result<()> {
    let access = server.access()?;
    let store = match state {
        Some(state) => Some(ManifestStore::open(&state, &access).context("cannot use --state")?),
        None => default_store(&access)
            .inspect_err(|error| tracing::warn!("manifests will not outlive a restart: {error}; set --state"))
            .ok(),
    };
    let config = Config { access, store, security: Security::default() };
    Ok(feedmill_coordinator::serve(server.listen(listen).await?, config).await?)
}

fn default_store(access: &Access) -> anyhow::Result<ManifestStore> {
    let given = env::var_os("XDG_STATE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    let usual = || Some(Path::join(&env::home_dir()?, ".local/state"));
    let folder = given.or_else(usual).context("there is no home folder")?;
    Ok(ManifestStore::open(&folder.join("feedmill"), access)?)
}

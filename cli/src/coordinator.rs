//! `feedmill coordinator`, and what both servers' commands share.

use std::{
    ffi::OsString,
    io::{self, Write},
    net::SocketAddr,
};

use feedmill_client::Security;
use feedmill_coordinator::Config;
use feedmill_dataset::Access;
use feedmill_proto::transport::Listener;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Where to listen. Port 0 picks a free one
    #[arg(long, env = "FEEDMILL_LISTEN", value_name = "ADDR", default_value = "127.0.0.1:7700")]
    listen: SocketAddr,
    #[command(flatten)]
    server: ServerArgs,
}

#[derive(clap::Args)]
pub(crate) struct ServerArgs {
    /// A folder under which jobs may read. Give several, or separate them with commas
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

pub(crate) async fn run(Args { listen, server }: Args) -> anyhow::Result<()> {
    let config = Config { access: server.access()?, security: Security::default() };
    Ok(feedmill_coordinator::serve(server.listen(listen).await?, config).await?)
}

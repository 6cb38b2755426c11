//! What both servers' commands share.

use std::{
    ffi::OsString,
    io::{self, Write},
    net::SocketAddr,
    path::PathBuf,
    time::Duration,
};

use clap::builder::BoolishValueParser;
use feedmill_client::{Coordinators, Security};
use feedmill_dataset::Access;
use feedmill_proto::{monitor::Monitor, transport::Listener};

use crate::security::SecurityArgs;

#[derive(clap::Args)]
pub(crate) struct ServerArgs {
    /// A folder or URL under which jobs may read. Give several, or separate them with commas
    #[arg(long = "data-root", env = "FEEDMILL_DATA_ROOT", value_name = "PATH")]
    #[arg(required = true, num_args = 1.., value_delimiter = ',')]
    data_roots: Vec<OsString>,
    /// Where to serve /metrics, /ready and gRPC health, without a token or TLS [default: nowhere]
    #[arg(long, env = "FEEDMILL_METRICS_LISTEN", value_name = "ADDR")]
    pub metrics_listen: Option<SocketAddr>,
    /// After SIGTERM, how long work in progress may take
    #[arg(long, env = "FEEDMILL_DRAIN_PERIOD", value_name = "SECONDS", default_value_t = 25)]
    drain_period: u32,
    #[command(flatten)]
    security: SecurityArgs,
    /// Make no token, so that every user of this machine can read the data and join as a worker
    #[arg(long, env = "FEEDMILL_NO_TOKEN", value_parser = BoolishValueParser::new(), help_heading = "Security")]
    no_token: bool,
    /// Mutual TLS: admit only callers with a certificate that this authority has signed, as PEM
    #[arg(long, env = "FEEDMILL_TLS_CLIENT_CA", value_name = "FILE", help_heading = "Security")]
    tls_client_ca: Option<PathBuf>,
}

impl ServerArgs {
    pub fn access(&self) -> anyhow::Result<Access> {
        Ok(Access::under(&self.data_roots)?)
    }

    pub fn drain_period(&self) -> Duration {
        Duration::from_secs(self.drain_period.into())
    }

    /// Fails if it is not enough for a server on `listen`.
    pub fn security(
        &self,
        listen: SocketAddr,
        coordinators: Option<&Coordinators>,
    ) -> anyhow::Result<Security> {
        let security = self.security.read(coordinators, self.tls_client_ca.as_deref())?;
        let security = if self.no_token { security.admitting_all() } else { security };
        security.check_server(listen)?;
        Ok(security)
    }

    /// A monitor of the gRPC `service`, which is served until the program ends if there is a port for it.
    pub async fn monitor(&self, service: &'static str) -> anyhow::Result<Monitor> {
        let monitor = Monitor::new(service).await;
        if let Some(address) = self.metrics_listen {
            tokio::spawn(monitor.clone().serve(announce("metrics", address).await?));
        }
        Ok(monitor)
    }
}

/// Binds a port, and prints its address for whoever started the server.
pub(crate) async fn announce(what: &str, address: SocketAddr) -> anyhow::Result<Listener> {
    let listener = Listener::bind(address).await?;
    writeln!(io::stdout(), "{what} on {}", listener.address())?;
    Ok(listener)
}

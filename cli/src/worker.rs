//! `feedmill worker`.

use std::net::SocketAddr;

use feedmill_client::{Address, Security};
use feedmill_worker::Config;

use crate::{coordinator::ServerArgs, engine::EngineArgs};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The coordinator to register with
    #[arg(long, env = "FEEDMILL_COORDINATOR", value_name = "URL")]
    coordinator: Address,
    /// Where to listen. Port 0 picks a free one
    #[arg(long, env = "FEEDMILL_LISTEN", value_name = "ADDR", default_value = "127.0.0.1:0")]
    listen: SocketAddr,
    /// Where clients reach this worker, as HOST:PORT [default: where it listens]
    #[arg(long, env = "FEEDMILL_ADVERTISE", value_name = "ADDR")]
    advertise: Option<Address>,
    #[command(flatten)]
    server: ServerArgs,
    #[command(flatten)]
    engine: EngineArgs,
}

pub(crate) async fn run(Args { coordinator, listen, advertise, server, engine }: Args) -> anyhow::Result<()> {
    let config = Config {
        coordinator,
        advertise,
        reader: engine.reader(server.access()?)?,
        output_memory: engine.output_memory.0,
        security: Security::default(),
    };
    let engine = engine.start().await?;
    Ok(feedmill_worker::serve(server.listen(listen).await?, engine, config).await?)
}

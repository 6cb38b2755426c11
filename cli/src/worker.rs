//! `feedmill worker`.

use std::{env, io, net::SocketAddr, process::Command};

use feedmill_client::{Address, Coordinators};
use feedmill_dataset::Reader;
use feedmill_proto::{monitor::Condition, v1::worker_server::SERVICE_NAME};
use feedmill_worker::Config;
use tokio_util::sync::CancellationToken;

use crate::{
    engine::EngineArgs,
    server::{ServerArgs, announce},
};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The coordinator to register with. Separate several with commas
    #[arg(long, env = "FEEDMILL_COORDINATOR", value_name = "URL")]
    coordinator: Coordinators,
    /// Where to listen. Port 0 picks a free one
    #[arg(long, env = "FEEDMILL_LISTEN", value_name = "ADDR", default_value = "127.0.0.1:0")]
    listen: SocketAddr,
    /// Where clients reach this worker, as HOST:PORT [default: where it listens]
    #[arg(long, env = "FEEDMILL_ADVERTISE", value_name = "ADDR")]
    advertise: Option<Address>,
    /// Be the child in which a worker tries suspect samples
    #[arg(long, env = "FEEDMILL_TRIALS", hide = true)]
    trials: bool,
    #[command(flatten)]
    pub server: ServerArgs,
    #[command(flatten)]
    engine: EngineArgs,
}

pub(crate) async fn run(args: Args, drain: CancellationToken) -> anyhow::Result<()> {
    let Args { coordinator: coordinators, listen, advertise, trials, server, engine } = args;
    let (access, memory) = (server.access()?, engine.memory());
    if trials {
        return Ok(feedmill_worker::serve_trials(engine.start().await?, Reader::new(access), memory).await?);
    }
    let (security, reader) = (server.security(listen, Some(&coordinators))?, engine.reader(access)?);
    let monitor = server.monitor(SERVICE_NAME).await?;
    let engine = match engine.start().await {
        // A restart would find the same adapters, and would hide the cause in an earlier container's log.
        Err(error) if server.metrics_listen.is_some() => {
            let error = format!("{error:#}");
            tracing::error!(%error, "this worker is not ready");
            monitor.set(Condition::NotReady(error)).await;
            drain.cancelled().await;
            return Ok(());
        }
        engine => engine?,
    };
    let trial_command = Some(Box::new(same_command_for_trials) as _);
    let config = Config { coordinators, advertise, reader, memory, security, monitor, drain, trial_command };
    Ok(feedmill_worker::serve(announce("listening", listen).await?, engine, config).await?)
}

/// The process's own arguments also hold the script's name where Python runs the program.
fn same_command_for_trials() -> io::Result<Command> {
    let mut arguments = env::args_os();
    let mut command = Command::new(env::current_exe()?);
    // Python finds its environment by this name.
    std::os::unix::process::CommandExt::arg0(&mut command, arguments.next().unwrap_or_default());
    command.args(arguments).env("FEEDMILL_TRIALS", "true");
    Ok(command)
}

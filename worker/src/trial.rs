//! Finds the sample that kills workers, without dying of it.
//!
//! A child process gets a suspect order on its standard input and prepares its rows one by one. It writes a byte
//! when it has the order and another after each row, so the row at which it stops is the culprit.

use std::{io, process::Stdio, time::Duration};

use feedmill_dataset::{Reader, sample_name};
use feedmill_engine::Engine;
use feedmill_proto::v1::WorkOrder;
use prost::Message;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    process::{Child, Command},
    sync::Mutex,
    time::{Instant, timeout},
};
use tonic::Status;

use crate::{Memory, service::Service};

/// Longer than the engine takes to give up on a hung device, and a store on a request.
const ROW_TIMEOUT: Duration = Duration::from_secs(180);
/// Suspect orders come in bunches, so the child waits this long for the next.
const IDLE: Duration = Duration::from_secs(10);

/// Makes the command of a process that calls [`serve_trials`].
pub type TrialCommand = Box<dyn Fn() -> io::Result<std::process::Command> + Send + Sync>;

pub(crate) struct Trials {
    command: TrialCommand,
    /// With the time of its last use.
    child: Mutex<Option<(Child, Instant)>>,
}

impl Trials {
    pub fn new(command: TrialCommand) -> Self {
        Self { command, child: Mutex::default() }
    }

    /// Fails if a row is not safe to prepare here.
    pub async fn clear(&self, order: &WorkOrder) -> Result<(), Status> {
        let mut idle = self.child.lock().await;
        // A cancelled trial drops its child, which kills it.
        let child = self.begin(idle.take().map(|(child, _)| child), order).await;
        let mut child =
            child.map_err(|error| Status::internal(format!("cannot try suspect samples: {error}")))?;
        for row in &order.rows {
            if heard(&mut child).await.is_err() {
                let name = row.sample.as_ref().map(sample_name).unwrap_or_default();
                let _ = child.start_kill();
                let end =
                    child.wait().await.map_or_else(|error| error.to_string(), |status| status.to_string());
                tracing::error!(sample = name, end, "a sample crashes or hangs the process that prepares it");
                return Err(Status::failed_precondition(format!(
                    "{name} crashes or hangs the process that prepares it ({end}); remove it from the dataset"
                )));
            }
        }
        *idle = Some((child, Instant::now()));
        Ok(())
    }

    async fn begin(&self, running: Option<Child>, order: &WorkOrder) -> io::Result<Child> {
        let start = || {
            Command::from((self.command)()?)
                .stdin(Stdio::piped())
                .stdout(Stdio::piped())
                .kill_on_drop(true)
                .spawn()
        };
        let mut child = running.map_or_else(start, Ok)?;
        let (input, order) = (child.stdin.as_mut().expect("it is piped"), order.encode_to_vec());
        timeout(ROW_TIMEOUT, input.write_all(&[&(order.len() as u32).to_be_bytes(), &order[..]].concat()))
            .await??;
        heard(&mut child).await?;
        Ok(child)
    }

    pub fn stop_idle_child(&self) {
        if let Ok(mut idle) = self.child.try_lock() {
            idle.take_if(|(_, used_at)| used_at.elapsed() > IDLE);
        }
    }
}

async fn heard(child: &mut Child) -> io::Result<u8> {
    timeout(ROW_TIMEOUT, child.stdout.as_mut().expect("it is piped").read_u8()).await?
}

/// The child's side. It ends when its standard input closes, or its device fails.
pub async fn serve_trials(engine: Engine, reader: Reader, memory: Memory) -> io::Result<()> {
    let service = Service::new(engine, reader, memory, None);
    let (mut input, mut output) = (tokio::io::stdin(), tokio::io::stdout());
    let mut tell = async || output.write_u8(0).await.and(output.flush().await);
    while let Ok(length) = input.read_u32().await {
        let mut message = vec![0; length as usize];
        input.read_exact(&mut message).await?;
        let mut order = WorkOrder::decode(message.as_slice())?;
        tell().await?;
        for row in std::mem::take(&mut order.rows) {
            // Any answer will do, since the worker gets its own afterwards.
            let _ = service.answer(WorkOrder { rows: vec![row], followers: None, ..order.clone() }).await;
            service.device().engine.check().map_err(io::Error::other)?;
            tell().await?;
        }
    }
    Ok(())
}

/// Stands in for a decoder's crash on the file that a test names in `crash`. Release builds have none.
#[cfg(debug_assertions)]
pub(crate) fn crash_if_told(order: &WorkOrder) {
    let Some(folder) = std::env::var_os("FEEDMILL_TEST_FAULTS") else { return };
    let Ok(file) = std::fs::read(std::path::Path::new(&folder).join("crash")) else { return };
    if order.rows.iter().flat_map(|row| &row.sample).any(|sample| sample.location == file) {
        std::process::abort();
    }
}

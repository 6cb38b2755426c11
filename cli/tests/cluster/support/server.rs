//! One coordinator or worker process, what it shows of itself, and the faults that it can be told to have.

use std::{
    fs,
    io::{BufRead, BufReader, Read, Write},
    net::{SocketAddr, TcpStream},
    path::{Path, PathBuf},
    process::{Child, Command, ExitStatus, Stdio},
    sync::mpsc,
    thread,
};

use feedmill_client::Address;
use feedmill_proto::v1::{ListWorkersRequest, WorkerStatus};
use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

use super::{PATIENCE, feedmill, security, until};

/// Killed when dropped.
pub struct Server {
    process: Child,
    pub address: Address,
    metrics: SocketAddr,
    /// Holds its log and its faults.
    folder: TempDir,
}

impl Server {
    pub fn start(command: &mut Command, root: &Path) -> Self {
        let folder = tempfile::tempdir().unwrap();
        command.env("FEEDMILL_DATA_ROOT", root).env("FEEDMILL_METRICS_LISTEN", "127.0.0.1:0");
        command.env("FEEDMILL_TEST_FAULTS", folder.path());
        let log = folder.path().join("log");
        let mut process =
            command.stdout(Stdio::piped()).stderr(fs::File::create(&log).unwrap()).spawn().unwrap();
        let (output, (sender, lines)) = (BufReader::new(process.stdout.take().unwrap()), mpsc::channel());
        thread::spawn(move || output.lines().map_while(Result::ok).try_for_each(|line| sender.send(line)));
        let port = |what| lines.recv_timeout(PATIENCE).ok()?.strip_prefix(what)?.parse::<SocketAddr>().ok();
        let Some((metrics, address)) = port("metrics on ").zip(port("listening on ")) else {
            let _ = process.kill().and_then(|()| process.wait());
            panic!("the server does not start: {}", fs::read_to_string(log).unwrap());
        };
        Self { process, address: address.into(), metrics, folder }
    }

    /// `state` stands in for the user's own folder of that name.
    pub fn coordinator(listen: &str, root: &Path, state: &Path) -> Self {
        Self::start(&mut coordinator_command(listen, state), root)
    }

    pub fn worker(coordinator: &Address, root: &Path) -> Self {
        Self::start(&mut worker_command(coordinator), root)
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.process), signal).unwrap();
    }

    pub fn kill(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }

    pub fn is_running(&mut self) -> bool {
        self.process.try_wait().unwrap().is_none()
    }

    pub async fn exit(&mut self) -> ExitStatus {
        until("the server exits", async || !self.is_running()).await;
        self.process.wait().unwrap()
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.folder.path().join("log")).unwrap()
    }

    /// The whole HTTP response.
    pub fn page(&self, path: &str) -> String {
        let (mut stream, mut page) = (TcpStream::connect(self.metrics).unwrap(), String::new());
        write!(stream, "GET {path} HTTP/1.0\r\n\r\n").unwrap();
        stream.read_to_string(&mut page).unwrap();
        page
    }

    /// `name` has the labels too.
    pub fn metric(&self, name: &str) -> f64 {
        let page = self.page("/metrics");
        let value = page.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' '));
        value.unwrap_or_else(|| panic!("{name} is not in {page}")).parse().unwrap()
    }

    pub fn resident_bytes(&self) -> f64 {
        resident_bytes(self.process.id())
    }

    pub fn peak_bytes(&self) -> f64 {
        memory(self.process.id(), "VmHWM:")
    }

    /// Those that this coordinator knows.
    pub async fn workers(&self) -> Vec<WorkerStatus> {
        let mut client = self.address.coordinator(&security());
        client.list_workers(ListWorkersRequest {}).await.unwrap().into_inner().workers
    }

    pub async fn wait_for_workers(&self, count: usize) {
        until("the coordinator is ready", async || self.metric("feedmill_ready") == 1.0).await;
        let ready = r#"feedmill_workers{state="ready"}"#;
        until("the workers register", async || self.metric(ready) == count as f64).await;
    }

    /// Stops the worker's GPU thread after its next submission. Heartbeats go on.
    pub fn hang(&self) {
        fs::write(self.fault("hang"), "").unwrap();
    }

    /// Whether the GPU thread has stopped with a submission on the device.
    pub fn is_hanging(&self) -> bool {
        self.fault("hanging").exists()
    }

    pub fn release(&self) {
        ["hang", "hanging"].iter().for_each(|name| drop(fs::remove_file(self.fault(name))));
    }

    /// Destroys the worker's device during its next submission.
    pub fn lose_device(&self) {
        fs::write(self.fault("lose"), "").unwrap();
    }

    /// Makes each submission take this much longer.
    pub fn delay(&self, milliseconds: u32) {
        fs::write(self.fault("delay"), milliseconds.to_string()).unwrap();
    }

    pub fn crash_on(&self, file: &Path) {
        fs::write(self.fault("crash"), file.to_str().unwrap()).unwrap();
    }

    fn fault(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.kill();
        if thread::panicking() {
            let log = self.log();
            let last: Vec<_> = log.lines().skip(log.lines().count().saturating_sub(20)).collect();
            eprintln!("the log of {} ends with:\n{}", self.address, last.join("\n"));
        }
    }
}

pub fn coordinator_command(listen: &str, state: &Path) -> Command {
    let mut command = feedmill();
    command.args(["coordinator", "--listen", listen]).env("XDG_STATE_HOME", state);
    command
}

pub fn worker_command(coordinators: impl ToString) -> Command {
    let mut command = feedmill();
    command.args(["worker", "--coordinator", &coordinators.to_string()]);
    command
}

pub fn resident_bytes(process: u32) -> f64 {
    memory(process, "VmRSS:")
}

fn memory(process: u32, name: &str) -> f64 {
    let status = fs::read_to_string(format!("/proc/{process}/status")).unwrap();
    let kibibytes = status.split_once(name).unwrap().1.split_whitespace().next().unwrap();
    1024.0 * kibibytes.parse::<f64>().unwrap()
}

//! Jobs that would harm the others on their workers, each in a process of its own.

use std::{
    fs,
    path::{Path, PathBuf},
    process::{Child, Stdio},
    time::Duration,
};

use feedmill_client::Address;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::time::sleep;

use super::{feedmill, file, succeed};
use crate::dataset_support::server::{Fault, Server as Web};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Nuisance {
    StalledStore,
    StoppedClient,
    LongCode,
    SlowFilter,
    HugeImages,
}

impl Nuisance {
    pub const ALL: [Self; 5] =
        [Self::StalledStore, Self::StoppedClient, Self::LongCode, Self::SlowFilter, Self::HugeImages];

    /// Runs such a job on the store's files for a while.
    pub async fn visit(self, coordinator: &Address, store: &StalledStore, lasting: Duration) {
        let on_disk = store.folder.path();
        let (data, steps, ranks) = match self {
            Self::StalledStore => (&*store.manifest, vec![resize(1024)], 2),
            Self::StoppedClient => (on_disk, vec![resize(256)], 2),
            Self::LongCode => (on_disk, vec![resize(1024), long_code(140)], 1),
            Self::SlowFilter => (on_disk, vec![resize(1024), json!({"op": "median", "window": 15})], 1),
            Self::HugeImages => (on_disk, vec![resize(16384), json!({"op": "invert"}), resize(8)], 1),
        };
        store.stall();
        let neighbour = Neighbour::start(coordinator, data, &steps, ranks);
        sleep(lasting).await;
        if self == Self::StoppedClient {
            neighbour.stop();
            sleep(lasting).await;
        }
    }
}

/// Killed when dropped.
pub struct Neighbour {
    ranks: Vec<Child>,
    _folder: TempDir,
}

impl Neighbour {
    /// Runs `steps` after a decode, in batches of 4, without end.
    pub fn start(coordinators: impl ToString, data: &Path, steps: &[Value], ranks: u32) -> Self {
        let _folder = tempfile::tempdir().unwrap();
        let pipeline = _folder.path().join("pipeline.json");
        fs::write(&pipeline, pipeline_of(steps)).unwrap();
        let start = |rank| {
            let mut command = feedmill();
            command
                .arg("run")
                .arg(&pipeline)
                .arg("--data")
                .arg(data)
                .args(["--batch-size=4", "--epochs=1000000"]);
            command.args([format!("--rank={rank}"), format!("--world-size={ranks}")]);
            command.args(["--coordinator", &coordinators.to_string()]);
            command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap()
        };
        Self { ranks: (0..ranks).map(start).collect(), _folder }
    }

    /// As Ctrl-Z does.
    pub fn stop(&self) {
        self.ranks.iter().for_each(|rank| kill_process(Pid::from_child(rank), Signal::STOP).unwrap());
    }

    pub fn is_running(&mut self) -> bool {
        self.ranks.iter_mut().all(|rank| rank.try_wait().unwrap().is_none())
    }
}

impl Drop for Neighbour {
    fn drop(&mut self) {
        self.ranks.iter_mut().for_each(|rank| drop(rank.kill().and_then(|()| rank.wait())));
    }
}

pub fn pipeline_of(steps: &[Value]) -> String {
    let steps = [&[json!({"op": "decode"})], steps].concat();
    json!({"version": 1, "steps": steps, "outputs": [{}]}).to_string()
}

pub fn long_code(lines: u32) -> Value {
    let lines = (0..lines).map(|line| format!("sum = sum * 0.5 + normal(seed, at, {}u);\n", 2 * line));
    json!({"op": "wgsl", "code": format!("var sum = rgb;\n{}return sum;", String::from_iter(lines))})
}

pub fn resize(side: u32) -> Value {
    json!({"op": "resize", "size": [side, side]})
}

/// What docs/operations.md tells operators to allow for a worker, without its batch cache.
pub const WORKER_BYTES: f64 = (4u64 << 30) as f64;

/// A dataset on a web server that answers no request until its faults are cleared.
pub struct StalledStore {
    pub web: Web,
    pub manifest: PathBuf,
    folder: TempDir,
}

impl StalledStore {
    /// Blocks, so the test's runtime needs a thread for the server.
    pub async fn start() -> Self {
        const FILES: u64 = 16;
        let folder = super::dataset(FILES);
        let line = |id| format!("{} 0\n", file(Path::new(""), id, FILES).display());
        fs::write(folder.path().join("list.txt"), String::from_iter((0..FILES).map(line))).unwrap();
        let (web, manifest) = (Web::start(folder.path()).await, folder.path().join("manifest"));
        succeed(feedmill().args(["index", &format!("{}/list.txt", web.url), "-o"]).arg(&manifest));
        let store = Self { web, manifest, folder };
        store.stall();
        store
    }

    fn stall(&self) {
        self.web.inject(vec![Fault::Stall; 1 << 16]);
    }

    /// The data roots for servers that read `other` too.
    pub fn roots_with(&self, other: &Path) -> PathBuf {
        format!("{},{},{}", other.display(), self.folder.path().display(), self.web.url).into()
    }
}

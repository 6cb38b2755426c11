//! Starts servers, makes small datasets, and records what a loader yields.

mod certificates;
mod neighbours;
mod network;
mod oracle;
mod redis;
mod server;

use std::{
    fs,
    path::{Path, PathBuf},
    process::{Command, Output},
    time::{Duration, Instant},
};

use feedmill_client::{Batch, Coordinators, Dataset, Job, Loader, Options, Security};
use feedmill_proto::user_token;
use tempfile::TempDir;
use turbojpeg::{Image, PixelFormat, Subsamp};

pub use self::{certificates::*, neighbours::*, network::*, oracle::*, redis::*, server::*};

/// Far longer than anything takes, so that a hang fails its test.
pub const PATIENCE: Duration = Duration::from_secs(60);
pub const ENGINE_SAMPLES: &str = r#"feedmill_worker_samples_total{source="engine"}"#;
pub const CLASSES: u64 = 3;
pub const TRAIN: &str = include_str!("../../../examples/imagenet-train.json");

/// Stands in for the user's own folder of that name, where servers keep their token.
const CONFIG_HOME: &str = concat!(env!("CARGO_TARGET_TMPDIR"), "/config");

pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// A folder of outside test images, if they are there.
pub fn shared_images(name: &str) -> Option<PathBuf> {
    let folder = repository().join("../shared/images").join(name);
    if !folder.exists() {
        skip(folder.display());
    }
    folder.canonicalize().ok()
}

/// Says that a test does not run.
pub fn skip(lacking: impl std::fmt::Display) {
    // Unlike `eprintln!`, this is not captured.
    let note = format!("SKIPPED: a test needs {lacking}\n");
    std::io::Write::write_all(&mut std::io::stderr(), note.as_bytes()).unwrap();
}

pub fn feedmill() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_feedmill"));
    for (name, _) in std::env::vars_os() {
        if [&b"FEEDMILL_"[..], b"AWS_"].iter().any(|prefix| name.as_encoded_bytes().starts_with(prefix)) {
            command.env_remove(name);
        }
    }
    command.current_dir(repository());
    command.env("FEEDMILL_KERNEL_CACHE", concat!(env!("CARGO_TARGET_TMPDIR"), "/kernels"));
    command.env("XDG_CONFIG_HOME", CONFIG_HOME);
    command
}

/// The token that the programs of [`feedmill`] find by themselves.
pub fn token() -> String {
    user_token::read_or_make(&Path::new(CONFIG_HOME).join("feedmill/token")).unwrap()
}

/// With [`token`], which this process would look for in the real home folder.
pub fn security() -> Security {
    Security::default().with_token(&token()).unwrap()
}

pub fn stderr(output: &Output) -> String {
    String::from_utf8_lossy(&output.stderr).into_owned()
}

pub fn stdout(output: &Output) -> String {
    String::from_utf8_lossy(&output.stdout).into_owned()
}

pub fn succeed(command: &mut Command) -> Output {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}", stderr(&output));
    output
}

/// What a command that must fail says.
pub fn fail(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert_eq!(output.status.code(), Some(1), "{}", stderr(&output));
    stderr(&output)
}

/// Fails if it does not come true in time.
pub async fn until(what: &str, mut is_true: impl AsyncFnMut() -> bool) {
    let started = Instant::now();
    while !is_true().await {
        assert!(started.elapsed() < PATIENCE, "waited in vain until {what}");
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}

/// Prefetches little, so that most of an epoch is still to be done when a fault strikes.
pub fn options(coordinators: impl ToString) -> Options {
    let coordinators: Coordinators = coordinators.to_string().parse().unwrap();
    let mut options = Options { timeout: PATIENCE, security: security(), ..Options::new(coordinators) };
    options.prefetch.samples = 24;
    options
}

pub struct Cluster {
    pub coordinator: Server,
    pub workers: Vec<Server>,
    pub state: TempDir,
    root: PathBuf,
}

impl Cluster {
    pub async fn start(root: &Path, workers: usize) -> Self {
        Self::start_at("127.0.0.1:0", root, workers).await
    }

    pub async fn start_at(listen: &str, root: &Path, workers: usize) -> Self {
        let state = tempfile::tempdir().unwrap();
        let coordinator = Server::coordinator(listen, root, state.path());
        let mut cluster = Self { coordinator, workers: Vec::new(), state, root: root.into() };
        cluster.grow_to(workers).await;
        cluster
    }

    /// Starts workers, and waits until they have registered.
    pub async fn grow_to(&mut self, workers: usize) {
        self.workers.resize_with(workers, || Server::worker(&self.coordinator.address, &self.root));
        self.coordinator.wait_for_workers(workers).await;
    }

    pub fn restart_coordinator(&mut self) {
        self.coordinator.kill();
        self.coordinator =
            Server::coordinator(&self.coordinator.address.to_string(), &self.root, self.state.path());
    }

    pub fn options(&self) -> Options {
        options(&self.coordinator.address)
    }

    pub async fn open(&self, job: Job) -> Loader {
        Loader::open(job, self.options()).await.unwrap()
    }

    /// `feedmill run` on this cluster.
    pub fn run(&self, pipeline: &str, data: &Path) -> Command {
        let mut command = feedmill();
        command.args(["run", pipeline, "--coordinator", &self.coordinator.address.to_string()]);
        command.args(["--timeout", "60", "--data"]).arg(data);
        command
    }
}

/// Different small JPEGs in class folders.
pub fn dataset(samples: u64) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    for id in 0..samples {
        let path = file(folder.path(), id, samples);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, noise(id, 40 + id as usize % 17, 32 + id as usize % 11)).unwrap();
    }
    folder
}

pub fn noise(seed: u64, width: usize, height: usize) -> Vec<u8> {
    let mut pixels = vec![0; 3 * width * height];
    blake3::Hasher::new().update(&seed.to_le_bytes()).finalize_xof().fill(&mut pixels);
    let image = Image { pixels: &pixels[..], width, pitch: 3 * width, height, format: PixelFormat::RGB };
    turbojpeg::compress(image, 85, Subsamp::Sub2x2).unwrap().to_vec()
}

pub fn label(id: u64, samples: u64) -> u64 {
    id * CLASSES / samples
}

pub fn file(dataset: &Path, id: u64, samples: u64) -> PathBuf {
    dataset.join(format!("class_{}/{id:04}.jpg", label(id, samples)))
}

/// The training recipe, with crops of `side` pixels.
pub fn job_of_side(data: &Path, batch_size: u32, side: u32) -> Job {
    let pipeline = TRAIN.replace("[224, 224]", &format!("[{side}, {side}]"));
    Job {
        pipeline: Some(feedmill_pipeline::parse(pipeline.as_bytes()).unwrap()),
        dataset: Some(Dataset { location: data.to_str().unwrap().into(), ..Dataset::default() }),
        seed: Some(7),
        batch_size: Some(batch_size),
        ..Job::default()
    }
}

pub fn job(data: &Path, batch_size: u32) -> Job {
    job_of_side(data, batch_size, 16)
}

/// One row as a client saw it.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Seen {
    pub id: u64,
    pub valid: bool,
    /// Of the row in every tensor.
    pub hash: String,
}

pub fn rows(batch: &Batch) -> Vec<Seen> {
    let seen = |row: usize| {
        let bytes: Vec<_> = batch.tensors.iter().map(|tensor| tensor.rows().nth(row).unwrap()).collect();
        Seen { id: batch.ids[row], valid: batch.valid[row], hash: blake3::hash(&bytes.concat()).to_string() }
    };
    (0..batch.rows()).map(seen).collect()
}

pub async fn next_rows(loader: &mut Loader) -> Vec<Seen> {
    rows(&loader.next().await.unwrap().expect("the epoch has another batch"))
}

pub async fn rest_of_epoch(loader: &mut Loader) -> Vec<Seen> {
    let mut seen = Vec::new();
    while let Some(batch) = loader.next().await.unwrap() {
        seen.extend(rows(&batch));
    }
    seen
}

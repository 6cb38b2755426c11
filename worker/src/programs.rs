//! Checks and compiles each pipeline once. The key is computed here, so no client can poison another's.

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Instant,
};

use bytes::Bytes;
use feedmill_dataset::Required;
use feedmill_engine::{Delivery, Engine, Program};
use feedmill_pipeline::{Content, Plan};
use parking_lot::Mutex;
use tokio::sync::OnceCell;
use tonic::Status;

/// Past either, those used longest ago go. A plan takes several times the bytes of its pipeline.
const MOST_PROGRAMS: usize = 256;
const MOST_PIPELINE_BYTES: usize = 8 << 20;

/// What a row's outputs of varying size are taken to need, until a batch has been measured.
const FIRST_IMAGE_GUESS: u64 = 1 << 20;

pub(crate) struct Compiled {
    pub program: Arc<Program>,
    /// The outputs that the worker sends, which are all but labels.
    pub sent: Vec<Sent>,
    pub fields: Vec<String>,
    pub required: Required,
    /// What it sends for one sample, apart from outputs that vary.
    pub fixed_bytes: u64,
    /// The rest, as the mean of the largest recent batch.
    varying_bytes: AtomicU64,
}

pub(crate) struct Sent {
    pub source: Source,
    pub varies: bool,
}

/// With an index among the engine's outputs, or among the fields.
#[derive(Clone, Copy)]
pub(crate) enum Source {
    Engine(usize),
    /// It is padded to its `length`, unless that is 0.
    Field {
        index: usize,
        length: usize,
    },
}

impl Compiled {
    pub fn images_vary(&self) -> bool {
        self.sent.iter().any(|sent| sent.varies && matches!(sent.source, Source::Engine(_)))
    }

    /// The bytes to set aside for each row, beyond those that are known.
    pub fn guess_per_row(&self) -> u64 {
        self.varying_bytes.load(Relaxed) / 4 * 5
    }

    pub fn learn(&self, bytes_per_row: u64) {
        let fading = self.varying_bytes.load(Relaxed) / 8 * 7;
        self.varying_bytes.store(fading.max(bytes_per_row), Relaxed);
    }
}

type Key = (blake3::Hash, Delivery);

struct Entry {
    cell: Arc<OnceCell<Arc<Compiled>>>,
    pipeline_bytes: usize,
    last_used: Instant,
}

pub(crate) struct Programs {
    engine: Engine,
    cache: Mutex<HashMap<Key, Entry>>,
}

impl Programs {
    pub fn new(engine: Engine) -> Self {
        Self { engine, cache: Mutex::default() }
    }

    pub async fn get(&self, pipeline: &Bytes, delivery: Delivery) -> Result<Arc<Compiled>, Status> {
        let key = (blake3::hash(pipeline), delivery);
        let cell = {
            let mut cache = self.cache.lock();
            let cell = cache.remove(&key).map(|entry| entry.cell).unwrap_or_else(|| {
                make_room(&mut cache, pipeline.len());
                Arc::default()
            });
            cache.insert(
                key,
                Entry { cell: cell.clone(), pipeline_bytes: pipeline.len(), last_used: Instant::now() },
            );
            cell
        };
        let compile = || async {
            let (engine, pipeline) = (self.engine.clone(), pipeline.clone());
            let compiled = tokio::task::spawn_blocking(move || compile(&engine, &pipeline, delivery)).await;
            compiled.map_err(|panic| Status::internal(panic.to_string()))?.map(Arc::new)
        };
        cell.get_or_try_init(compile).await.cloned()
    }
}

fn make_room(cache: &mut HashMap<Key, Entry>, pipeline_bytes: usize) {
    let mut bytes = pipeline_bytes + cache.values().map(|entry| entry.pipeline_bytes).sum::<usize>();
    while (cache.len() >= MOST_PROGRAMS || bytes > MOST_PIPELINE_BYTES)
        && let Some((&oldest, entry)) = cache.iter().min_by_key(|(_, entry)| entry.last_used)
    {
        bytes -= entry.pipeline_bytes;
        cache.remove(&oldest);
    }
}

fn compile(engine: &Engine, pipeline: &[u8], delivery: Delivery) -> Result<Compiled, Status> {
    let plan = feedmill_pipeline::parse(pipeline).and_then(|pipeline| Plan::new(&pipeline));
    let plan = plan.map_err(|error| Status::invalid_argument(error.to_string()))?;
    let (mut sent, mut fields, mut fixed_bytes, mut guess) = (Vec::new(), Vec::new(), 0, 0);
    let mut required = Required { label: plan.needs_label(), fields: Vec::new() };
    for output in plan.outputs() {
        let (source, guessed) = match &output.content {
            Content::Label => continue,
            Content::Image(_) | Content::Computed => {
                (Source::Engine(sent.len() - fields.len()), FIRST_IMAGE_GUESS)
            }
            Content::Field(name) | Content::Bytes(name) => {
                fields.push(name.clone());
                required.fields.extend((!output.is_optional).then(|| name.clone()));
                (Source::Field { index: fields.len() - 1, length: output.elements() }, 0)
            }
        };
        let is_compact = delivery == Delivery::Compact
            && matches!(&output.content, Content::Image(image) if image.table.is_some());
        if output.varies() {
            guess += guessed;
        } else {
            fixed_bytes += (output.elements() * if is_compact { 1 } else { output.dtype.size() }) as u64;
        }
        sent.push(Sent { source, varies: output.varies() });
    }
    let program = engine.program(plan, delivery);
    Ok(Compiled { program, sent, fields, required, fixed_bytes, varying_bytes: guess.into() })
}

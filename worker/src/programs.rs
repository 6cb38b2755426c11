//! Checks and compiles each pipeline once. The key is computed here, so no client can poison another's.

use std::{collections::HashMap, sync::Arc};

use bytes::Bytes;
use feedmill_engine::{Delivery, Engine, Program};
use feedmill_pipeline::{Content, Plan, PlannedOutput};
use parking_lot::Mutex;
use tokio::sync::OnceCell;
use tonic::Status;

use crate::service::engine_failure;

/// At this many, all are forgotten. That costs little, since the engine keeps the kernels.
const MOST_PROGRAMS: usize = 256;

#[derive(Clone)]
pub(crate) struct Compiled {
    pub program: Arc<Program>,
    /// What the worker sends for one sample.
    pub sample_bytes: u64,
}

type Key = (blake3::Hash, Delivery);

pub(crate) struct Programs {
    engine: Engine,
    cache: Mutex<HashMap<Key, Arc<OnceCell<Compiled>>>>,
}

impl Programs {
    pub fn new(engine: Engine) -> Self {
        Self { engine, cache: Mutex::default() }
    }

    pub async fn get(&self, pipeline: &Bytes, delivery: Delivery) -> Result<Compiled, Status> {
        let key = (blake3::hash(pipeline), delivery);
        let cell = {
            let mut cache = self.cache.lock();
            if cache.len() >= MOST_PROGRAMS && !cache.contains_key(&key) {
                cache.clear();
            }
            cache.entry(key).or_default().clone()
        };
        let compile = || async {
            let (engine, pipeline) = (self.engine.clone(), pipeline.clone());
            let compiled = tokio::task::spawn_blocking(move || compile(&engine, &pipeline, delivery)).await;
            compiled.map_err(|panic| Status::internal(panic.to_string()))?
        };
        cell.get_or_try_init(compile).await.cloned()
    }
}

fn compile(engine: &Engine, pipeline: &[u8], delivery: Delivery) -> Result<Compiled, Status> {
    let plan = feedmill_pipeline::parse(pipeline).and_then(|pipeline| Plan::new(&pipeline));
    let plan = plan.map_err(|error| Status::invalid_argument(error.to_string()))?;
    let sent_bytes = |output: &PlannedOutput| match (&output.content, delivery) {
        (Content::Label, _) => 0,
        (Content::Image(_), Delivery::Compact) => output.elements() as u64,
        (Content::Image(_), Delivery::Declared) => (output.elements() * output.dtype.size()) as u64,
    };
    let sample_bytes = plan.outputs().iter().map(sent_bytes).sum();
    Ok(Compiled { program: engine.compile(plan, delivery).map_err(engine_failure)?, sample_bytes })
}

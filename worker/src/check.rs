//! Decodes samples only to learn which of them are bad.

use std::{io, sync::Arc};

use feedmill_dataset::{Reader, Required, Sample, sample_name};
use feedmill_engine::{Delivery, Engine, EngineError};
use feedmill_pipeline::{Plan, SampleKey};
use feedmill_proto::v1::BadSample;
use futures::{StreamExt, stream};

use crate::samples::{OpenSamples, runs};

/// A resize needs every pixel.
const PIPELINE: &[u8] =
    br#"{"version": 1, "steps": [{"op": "decode"}, {"op": "resize", "size": [8, 8]}], "outputs": [{}]}"#;
const RUN_ROWS: usize = 256;
const RUN_BYTES: u64 = 128 << 20;
const RUNS_AT_ONCE: usize = 8;

#[derive(Debug, thiserror::Error)]
pub enum CheckError {
    #[error(transparent)]
    Storage(#[from] feedmill_dataset::Error),
    #[error(transparent)]
    Engine(#[from] EngineError),
    #[error(transparent)]
    Report(#[from] io::Error),
}

/// Tells `report` of each sample in turn what is wrong with it, if anything. That may also be that it cannot be
/// read, but a store that fails ends the check.
pub async fn check(
    engine: &Engine,
    reader: &Reader,
    samples: impl Iterator<Item = Sample>,
    required: &Required,
    mut report: impl FnMut(Option<BadSample>) -> io::Result<()>,
) -> Result<(), CheckError> {
    let plan = feedmill_pipeline::parse(PIPELINE).and_then(|pipeline| Plan::new(&pipeline));
    let program = &engine.program(plan.expect("the pipeline is valid"), Delivery::Compact);
    let keyed = samples.map(|sample| (SampleKey { seed: 0, epoch: 0, position: sample.id }, sample));
    let checks = runs(keyed, RUN_ROWS, RUN_BYTES).map(|run| async move {
        let samples = Arc::new(OpenSamples::open(run, required.fields.clone(), required, reader).await?);
        let results = engine.run(program.clone(), samples.clone()).await?;
        let faults =
            results.into_iter().zip(samples.batch.samples()).enumerate().map(|(index, (result, sample))| {
                let cause = samples
                    .gap(index, &result)
                    .map(ToString::to_string)
                    .or_else(|| Some(result.err()?.to_string()))?;
                Some(BadSample { row: 0, id: sample.id, name: sample_name(sample), cause })
            });
        Ok::<Vec<_>, CheckError>(faults.collect())
    });
    let mut checks = stream::iter(checks).buffered(RUNS_AT_ONCE);
    while let Some(faults) = checks.next().await {
        faults?.into_iter().try_for_each(&mut report)?;
    }
    Ok(())
}

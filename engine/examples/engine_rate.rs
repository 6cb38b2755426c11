//! Times the engine alone, from files to tensors in host memory, and shows where the time goes.
//!
//! Usage: `engine_rate PIPELINE FOLDER [BATCH_SIZE] [SECONDS]`, where the folder has one level of subfolders.

use std::{
    collections::VecDeque,
    env,
    error::Error,
    fs,
    io::Read,
    path::PathBuf,
    sync::Arc,
    time::{Duration, Instant},
};

use feedmill_engine::{Delivery, Engine, EngineOptions, ReadError, Samples};
use feedmill_pipeline::{Plan, SampleKey, parse};

const IMAGES_IN_FLIGHT: usize = 3072;
const WARM_UP: Duration = Duration::from_millis(700);

struct Batch {
    files: Arc<[(PathBuf, u64)]>,
    first: usize,
    count: usize,
}

impl Batch {
    fn file(&self, index: usize) -> &(PathBuf, u64) {
        &self.files[(self.first + index) * 7919 % self.files.len()]
    }
}

impl Samples for Batch {
    fn count(&self) -> usize {
        self.count
    }

    fn key(&self, index: usize) -> SampleKey {
        SampleKey { position: (self.first + index) as u64, ..SampleKey::default() }
    }

    fn label(&self, _: usize) -> Option<i64> {
        Some(0)
    }

    fn size(&self, index: usize) -> u64 {
        self.file(index).1
    }

    fn read(&self, index: usize, into: &mut Vec<u8>) -> Result<(), ReadError> {
        into.clear();
        fs::File::open(&self.file(index).0)?.read_to_end(into)?;
        Ok(())
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    let args: Vec<_> = env::args().skip(1).collect();
    let [pipeline, folder, numbers @ ..] = args.as_slice() else {
        return Err("usage: engine_rate PIPELINE FOLDER [BATCH_SIZE] [SECONDS]".into());
    };
    let count = numbers.first().map_or(Ok(256), |text| text.parse())?;
    let duration = Duration::from_secs_f64(numbers.get(1).map_or(Ok(3.0), |text| text.parse())?);
    let mut files = Vec::new();
    for class in fs::read_dir(folder)? {
        for file in fs::read_dir(class?.path())? {
            let file = file?;
            files.push((file.path(), file.metadata()?.len()));
        }
    }
    let files: Arc<[_]> = files.into();

    let engine = Engine::new(EngineOptions::default())?;
    let program = engine.program(Plan::new(&parse(&fs::read(pipeline)?)?)?, Delivery::Compact);
    let mut batches = (0..)
        .step_by(count)
        .map(|first| engine.run(program.clone(), Arc::new(Batch { files: files.clone(), first, count })));
    let mut in_flight: VecDeque<_> = batches.by_ref().take(IMAGES_IN_FLIGHT.div_ceil(count)).collect();
    let mut run_for = |duration| -> Result<f64, Box<dyn Error>> {
        let (start, mut images) = (Instant::now(), 0);
        while start.elapsed() < duration {
            in_flight.extend(batches.next());
            for sample in pollster::block_on(in_flight.pop_front().ok_or("no batch is in flight")?)? {
                sample?;
                images += 1;
            }
        }
        Ok(f64::from(images) / start.elapsed().as_secs_f64())
    };
    run_for(WARM_UP)?;
    let before = engine.stats();
    let rate = run_for(duration)?;
    println!("{rate:.0} images/s on {}\n{}", engine.adapter(), engine.stats().since(&before));
    Ok(())
}

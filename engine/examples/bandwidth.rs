//! Times per-pixel kernels on batches that stay in GPU memory, and prints the bytes that each moves per second.
//!
//! With fusion off, each step reads and writes whole images. A small picture is enlarged on the device before the
//! step, and one pixel is kept after it, so that transfers play no part. `bench/bandwidth.py` reads the output.

use std::{error::Error, io::Cursor, sync::Arc};

use bytes::Bytes;
use feedmill_engine::{Delivery, Engine, EngineOptions, Fusion, InMemory};
use feedmill_pipeline::{Plan, SampleKey, parse};
use serde_json::{Value, json};

const SIDE: u64 = 1024;
const CROPPED_SIDE: u64 = 1000;

/// A type and a layout, as kernels' names have them.
type Format = (&'static str, &'static str);

fn pixel_bytes((dtype, layout): Format) -> u64 {
    let element = match dtype {
        "f32" => 4,
        "f16" => 2,
        _ => 1,
    };
    if layout == "grey" { element } else { 3 * element }
}

fn converting(mut step: Value, (dtype, layout): Format) -> Value {
    (step["dtype"], step["layout"]) = (dtype.into(), layout.replace("grey", "hwc").into());
    step
}

struct Bench {
    engine: Engine,
    samples: Arc<InMemory>,
    batches: usize,
}

impl Bench {
    fn time(&self, step: Value, side: u64, from: Format, to: Format) -> Result<(), Box<dyn Error>> {
        let mut steps = vec![json!({"op": "decode"})];
        steps.extend((from.1 == "grey").then(|| json!({"op": "grayscale", "channels": 1})));
        steps.push(converting(json!({"op": "cast"}), from));
        steps.extend([json!({"op": "resize", "size": [SIDE, SIDE]}), step.clone()]);
        steps.push(json!({"op": "crop", "size": [1, 1]}));
        let pipeline = json!({"version": 1, "steps": steps, "outputs": [{}]});
        let plan = Plan::new(&parse(pipeline.to_string().as_bytes())?)?;
        let program = self.engine.program_with(plan, Delivery::Declared, Fusion::Off);
        let run = |batches| {
            let start = |_| self.engine.run(program.clone(), self.samples.clone());
            let mut running = (0..batches).map(start).collect::<Vec<_>>().into_iter();
            running.try_for_each(|batch| -> Result<(), Box<dyn Error>> {
                Ok(pollster::block_on(batch)?.into_iter().try_for_each(|sample| sample.map(drop))?)
            })
        };
        run(1)?;
        let before = self.engine.stats();
        run(self.batches)?;

        // The small picture's width keeps the earlier steps out of this kernel.
        let kernel = format!("copy rows and steps: {} {} to {} {}", from.0, from.1, to.0, to.1);
        let stats = self.engine.stats().since(&before);
        let time = stats.device_time.get(&kernel).ok_or(format!("{kernel} was not timed"))?;
        let pixels = (self.batches * self.samples.0.len()) as u64 * side * side;
        let rate = (pixels * (pixel_bytes(from) + pixel_bytes(to))) as f64 / time.as_secs_f64();
        println!("{}", json!({"op": step["op"], "from": from, "to": to, "bytes_per_second": rate}));
        Ok(())
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    let picture =
        image::RgbImage::from_fn(33, 33, |x, y| [x * 91 + y * 7, x * y, y * 53].map(|v| v as u8).into());
    let mut file = Cursor::new(Vec::new());
    picture.write_to(&mut file, image::ImageFormat::Bmp)?;
    let file = Bytes::from(file.into_inner());

    let engine = Engine::new(EngineOptions::default())?;
    eprintln!("using {}", engine.adapter());
    let (batches, images) = if engine.adapter().is_cpu { (1, 1) } else { (8, 256) };
    let sample = |position| (SampleKey { position, ..SampleKey::default() }, file.clone());
    let bench = Bench { engine, samples: Arc::new(InMemory((0..images).map(sample).collect())), batches };

    let normalize = json!({
        "op": "crop_mirror_normalize", "size": [CROPPED_SIDE, CROPPED_SIDE], "mirror": {"coin": 0.5},
        "mean": 3, "std": 1.5, "divisor": 1,
    });
    for (from, to) in [("u8", "u8"), ("u8", "f16"), ("u8", "f32"), ("f16", "f16"), ("f32", "f32")] {
        for layouts in [("hwc", "hwc"), ("hwc", "chw"), ("chw", "hwc"), ("chw", "chw"), ("grey", "grey")] {
            let (from, to) = ((from, layouts.0), (to, layouts.1));
            bench.time(converting(normalize.clone(), to), CROPPED_SIDE, from, to)?;
            if from == to {
                bench.time(json!({"op": "exposure", "stops": {"uniform": [-1, 1]}}), SIDE, from, to)?;
            }
        }
    }
    Ok(())
}

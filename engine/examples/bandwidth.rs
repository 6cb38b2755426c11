//! Times per-pixel kernels on batches that stay in GPU memory, and prints the bytes that each moves per second.
//!
//! With fusion off, each step reads and writes whole images. A small picture is enlarged on the device before the
//! step, and one pixel is kept after it, so that transfers play no part. `bench/bandwidth.py` reads the output.

use std::{
    error::Error,
    io::Cursor,
    sync::Arc,
    time::{Duration, Instant},
};

use bytes::Bytes;
use feedmill_engine::{Delivery, Engine, EngineOptions, Fusion, InMemory, Program, Stats};
use feedmill_pipeline::{Plan, SampleKey, parse};
use serde_json::{Value, json};

const SIDE: u64 = 1024;
const CROPPED_SIDE: u64 = 1000;
const WARM_UP: Duration = Duration::from_millis(1500);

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

struct Case {
    step: Value,
    side: u64,
    from: Format,
    to: Format,
}

impl Case {
    fn plan(&self) -> Result<Plan, Box<dyn Error>> {
        let mut steps = vec![json!({"op": "decode"})];
        steps.extend((self.from.1 == "grey").then(|| json!({"op": "grayscale", "channels": 1})));
        // The small picture's odd width keeps this step out of the timed kernel.
        steps.push(converting(json!({"op": "cast"}), self.from));
        steps.extend([json!({"op": "resize", "size": [SIDE, SIDE]}), self.step.clone()]);
        steps.push(json!({"op": "crop", "size": [1, 1]}));
        let pipeline = json!({"version": 1, "steps": steps, "outputs": [{}]});
        Ok(Plan::new(&parse(pipeline.to_string().as_bytes())?)?)
    }
}

fn cases() -> Vec<Case> {
    let normalize = json!({
        "op": "crop_mirror_normalize", "size": [CROPPED_SIDE, CROPPED_SIDE], "mirror": {"coin": 0.5},
        "mean": 3, "std": 1.5, "divisor": 1,
    });
    let expose = json!({"op": "exposure", "stops": {"uniform": [-1, 1]}});
    let mut cases = Vec::new();
    for (from, to) in [("u8", "u8"), ("u8", "f16"), ("u8", "f32"), ("f16", "f16"), ("f32", "f32")] {
        for layouts in [("hwc", "hwc"), ("hwc", "chw"), ("chw", "hwc"), ("chw", "chw"), ("grey", "grey")] {
            let (from, to) = ((from, layouts.0), (to, layouts.1));
            cases.push(Case { step: converting(normalize.clone(), to), side: CROPPED_SIDE, from, to });
            cases.extend((from == to).then(|| Case { step: expose.clone(), side: SIDE, from, to }));
        }
    }
    cases
}

fn main() -> Result<(), Box<dyn Error>> {
    let picture =
        image::RgbImage::from_fn(33, 33, |x, y| [x * 91 + y * 7, x * y, y * 53].map(|v| v as u8).into());
    let mut file = Cursor::new(Vec::new());
    picture.write_to(&mut file, image::ImageFormat::Bmp)?;
    let file = Bytes::from(file.into_inner());

    let engine = Engine::new(EngineOptions::default())?;
    eprintln!("using {}", engine.adapter());
    let (batches, images) = if engine.adapter().is_cpu { (1, 1) } else { (4, 256) };
    let sample = |position| (SampleKey { position, ..SampleKey::default() }, file.clone());
    let samples = Arc::new(InMemory((0..images).map(sample).collect()));
    let run = |program: &Arc<Program>, batches| -> Result<Stats, Box<dyn Error>> {
        let before = engine.stats();
        let running: Vec<_> = (0..batches).map(|_| engine.run(program.clone(), samples.clone())).collect();
        for batch in running {
            pollster::block_on(batch)?.into_iter().try_for_each(|sample| sample.map(drop))?;
        }
        Ok(engine.stats().since(&before))
    };

    let mut compiled = Vec::new();
    for case in cases() {
        let program = engine.program_with(case.plan()?, Delivery::Declared, Fusion::Off);
        run(&program, 1)?;
        compiled.push((case, program));
    }
    // A card lowers its clock while it waits for the compiler.
    let started = Instant::now();
    while started.elapsed() < WARM_UP {
        run(&compiled[0].1, batches)?;
    }
    for (Case { step, side, from, to }, program) in compiled {
        let kernel = format!("copy rows and steps: {} {} to {} {}", from.0, from.1, to.0, to.1);
        let time =
            *run(&program, batches)?.device_time.get(&kernel).ok_or(format!("{kernel} was not timed"))?;
        let bytes = batches * images * side * side * (pixel_bytes(from) + pixel_bytes(to));
        let rate = bytes as f64 / time.as_secs_f64();
        println!("{}", json!({"op": step["op"], "from": from, "to": to, "bytes_per_second": rate}));
    }
    Ok(())
}

//! Indexes or opens a dataset and prints, as JSON, what that and seeking in it cost.
//!
//! `bench/datasets.py` runs it: `index LOCATION [MANIFEST_TO_SAVE]`.

use std::{env, error::Error, fs, hint::black_box, time::Instant};

use feedmill_dataset::{Access, Dataset, Manifest, Order, Progress, Sampling, Schedule};

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let mut arguments = env::args().skip(1);
    let dataset = Dataset { location: arguments.next().ok_or("name a dataset")?, ..Dataset::default() };
    let started = Instant::now();
    let manifest = Manifest::index(&dataset, &Access::unrestricted(), &Progress::default()).await?;
    let seconds = started.elapsed().as_secs_f64();

    // What a resumed job does before its first batch.
    let started = Instant::now();
    let epoch = Order::new(&manifest, &Sampling { shuffle: Some(true), ..Sampling::default() }, 0)?.epoch(90);
    for row in Schedule::new(manifest.len(), 256)?.starting_at(manifest.len() / 10 * 9)?.rows(&epoch, 0) {
        black_box(manifest.sample(row.id));
    }
    let seek_seconds = started.elapsed().as_secs_f64();

    if let Some(path) = arguments.next() {
        manifest.save(path.as_ref())?;
    }
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    let peak_memory = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).map(str::trim);
    let report = serde_json::json!({
        "rows": manifest.len(),
        "seconds": seconds,
        "seek_seconds": seek_seconds,
        "peak_memory": peak_memory,
    });
    println!("{report}");
    Ok(())
}

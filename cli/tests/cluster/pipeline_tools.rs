//! `feedmill compile`, `inspect`, `preview`, `profile`, `bench` and `doctor`.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use image::{Rgb, RgbImage};
use serde_json::{Value, json};

use crate::support::*;

fn write_pipeline(folder: &Path, steps: Value, outputs: Value) -> PathBuf {
    let path = folder.join("pipeline.json");
    fs::write(&path, json!({"version": 1, "steps": steps, "outputs": outputs}).to_string()).unwrap();
    path
}

fn small_pipeline(folder: &Path) -> PathBuf {
    let steps = json!([{"op": "decode"}, {"op": "resize", "size": 16}, {"op": "invert"}, {"op": "gamma", "gamma": 2}, {"op": "median"}]);
    write_pipeline(folder, steps, json!([{"name": "images"}]))
}

fn on(command: &str, pipeline: &Path, data: &Path) -> Command {
    let mut program = feedmill();
    program.arg(command).arg(pipeline).arg("--data").arg(data);
    program
}

#[test]
fn compile_fills_the_cache_for_a_run_and_rebuilds_a_damaged_entry() {
    let (folder, data) = (tempfile::tempdir().unwrap(), dataset(3));
    let (pipeline, cache) = (small_pipeline(folder.path()), folder.path().join("new/kernels"));
    let compile =
        || stdout(&succeed(feedmill().arg("compile").arg(&pipeline).arg("--kernel-cache").arg(&cache)));
    let entries = || Vec::from_iter(fs::read_dir(&cache).unwrap().map(|entry| entry.unwrap().path()));
    let said = |compiled: usize, found: usize| {
        format!("{compiled} kernels compiled into {}, and {found} were there already\n", cache.display())
    };

    let (first, count) = (compile(), entries().len());
    assert!(count > 1);
    assert_eq!([first, compile()], [said(count, 0), said(0, count)]);
    let mut damaged = fs::read(&entries()[0]).unwrap();
    *damaged.last_mut().unwrap() ^= 1;
    fs::write(&entries()[0], damaged).unwrap();
    assert_eq!([compile(), compile()], [said(1, count - 1), said(0, count)]);

    succeed(on("run", &pipeline, data.path()).env("FEEDMILL_KERNEL_CACHE", &cache));
    assert_eq!(entries().len(), count);
}

#[test]
fn a_cache_that_cannot_be_written_costs_a_run_one_warning_and_fails_compile() {
    let (folder, data) = (tempfile::tempdir().unwrap(), dataset(3));
    let pipeline = small_pipeline(folder.path());
    // Not even root can make a folder inside a file.
    let cache = pipeline.join("kernels");
    let run = |flags: &[&str]| {
        stderr(&succeed(on("run", &pipeline, data.path()).env("FEEDMILL_KERNEL_CACHE", &cache).args(flags)))
    };
    assert_eq!(run(&[]).matches("cannot keep kernels").count(), 1);
    assert!(!run(&["--no-kernel-cache"]).contains("cannot keep kernels"));
    let said = fail(feedmill().arg("compile").arg(&pipeline).arg("--kernel-cache").arg(&cache));
    assert!(said.contains("cannot be kept in"), "{said}");
}

#[test]
fn inspect_shows_shapes_and_fusion_without_a_driver() {
    let inspect = |pipeline: &Path, flags: &[&str]| {
        stdout(&succeed(
            feedmill().env("VK_DRIVER_FILES", "/dev/null").arg("inspect").arg(pipeline).args(flags),
        ))
    };
    let train = inspect(Path::new("examples/imagenet-train.json"), &[]);
    for expected in
        ["u8[?, ?, 3]       step 1 (decode)", "images: f16[3, 224, 224], sent as u8", "labels: i64[]"]
    {
        assert!(train.contains(expected), "{expected} in {train}");
    }
    assert!(!train.contains("@compute"));

    let folder = tempfile::tempdir().unwrap();
    let pipeline = small_pipeline(folder.path());
    let (fused, unfused) = (inspect(&pipeline, &["--wgsl"]), inspect(&pipeline, &["--no-fusion"]));
    assert!(fused.contains("+ invert + gamma") && !unfused.contains("+ invert + gamma"), "{unfused}");
    assert!(fused.contains("@compute") && fused.contains("const KERNEL_ABI = "));
}

#[test]
fn preview_shows_each_view_of_each_sample_whatever_its_type_and_layout() {
    let (folder, data) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let sample = |index: u8| RgbImage::from_fn(6, 4, |x, y| Rgb([40 * x as u8, 60 * y as u8, 100 * index]));
    (0..3).for_each(|index| sample(index).save(data.path().join(format!("{index}.png"))).unwrap());
    let steps = json!([
        {"op": "decode", "name": "plain"},
        {"op": "crop_mirror_normalize", "name": "normalized", "mean": 0.4, "std": 0.2, "layout": "chw"},
        {"op": "crop_mirror_normalize", "inputs": ["plain"], "dtype": "f16", "layout": "chw"},
        {"op": "invert", "name": "floats"},
    ]);
    let outputs = json!([{"from": "plain"}, {"from": "normalized"}, {"from": "floats"}]);
    let (pipeline, picture) = (write_pipeline(folder.path(), steps, outputs), folder.path().join("grid.png"));
    succeed(on("preview", &pipeline, data.path()).arg("-o").arg(&picture));

    // Two samples to a row, with gaps of two pixels.
    let grid = image::open(&picture).unwrap().into_rgb8();
    assert_eq!(grid.dimensions(), (6 * 8 - 2, 2 * 6 - 2));
    for cell in 0..9 {
        let mut expected = sample(cell as u8 / 3);
        if cell % 3 == 2 {
            image::imageops::invert(&mut expected);
        }
        let shown = RgbImage::from_fn(6, 4, |x, y| grid[(cell % 6 * 8 + x, cell / 6 * 6 + y)]);
        assert_eq!(shown, expected, "cell {cell}");
    }
    let said = fail(on("preview", &pipeline, data.path()).args(["-o", "grid.jpg"]));
    assert!(said.contains("end its name in .png"), "{said}");
}

#[test]
fn profile_writes_a_table_and_a_trace_of_the_kernels() {
    let (folder, data) = (tempfile::tempdir().unwrap(), dataset(6));
    let pipeline = small_pipeline(folder.path());
    let profile = |name: &str| {
        let path = folder.path().join(name);
        let run = succeed(on("profile", &pipeline, data.path()).args(["--seconds", "0.2", "-o"]).arg(&path));
        assert!(stdout(&run).contains("µs/image"));
        fs::read_to_string(path).unwrap()
    };
    let table = profile("profile.CSV");
    for start in ["\"side\",\"name\",", "\"device\",\"median", "\"host\",\"read\",", "\"batch\",\"prepare\","]
    {
        assert!(table.lines().any(|line| line.starts_with(start)), "{start} in {table}");
    }

    let trace: Value = serde_json::from_str(&profile("profile.json")).unwrap();
    let spans = trace["traceEvents"].as_array().unwrap().iter().filter(|event| event["ph"] == "X");
    let (device, host): (Vec<_>, Vec<_>) = spans.partition(|span| span["tid"] == 3);
    assert!(device.iter().any(|span| span["name"].as_str().unwrap().starts_with("median")));
    let end = |span: &Value| span["ts"].as_u64().unwrap() + span["dur"].as_u64().unwrap();
    assert_eq!(host[0]["name"], "profile");
    assert!(device.iter().chain(&host).all(|span| end(span) <= end(host[0])));
}

#[test]
fn profile_refuses_another_extension_before_it_reads_anything() {
    for name in ["profile.txt", "profile"] {
        let said = fail(feedmill().args(["profile", "missing.json", "-o", name]));
        assert!(
            ["because of its extension", ".csv", ".json for"].iter().all(|part| said.contains(part)),
            "{said}"
        );
    }
}

#[test]
fn bench_reports_each_run_and_checks_a_batch_of_each() {
    let (folder, data) = (tempfile::tempdir().unwrap(), dataset(6));
    let mut bench = on("bench", &small_pipeline(folder.path()), data.path());
    bench.args(["--seconds", "0.1", "--runs", "3", "--batch-size", "2", "--json"]);
    let result: Value = serde_json::from_slice(&succeed(&mut bench).stdout).unwrap();
    let mut runs: Vec<u64> = serde_json::from_value(result["runs"].clone()).unwrap();
    runs.sort();
    let number = |name: &str| result[name].as_f64().unwrap();
    assert_eq!((runs.len(), runs[1]), (3, number("samples_per_second").round() as u64));
    assert_eq!(result["batches_checked"], 3);
    assert_eq!(result["received"], json!(["images: u8[2, 16, 16, 3]"]));
    assert!(["median", "p99", "longest"].map(|which| number(&format!("{which}_wait_seconds"))).is_sorted());
}

#[test]
fn doctor_tests_both_decoders_and_says_what_to_install_without_a_driver() {
    let report = stdout(&succeed(feedmill().arg("doctor")));
    assert!(report.contains("shaders: passed") && report.contains("libjpeg-turbo: passed"), "{report}");
    let has_gpu = !report.contains("No GPU was found");
    assert_eq!(feedmill().args(["doctor", "--require-gpu"]).output().unwrap().status.success(), has_gpu);
    let said = fail(feedmill().arg("doctor").env("VK_DRIVER_FILES", "/dev/null"));
    assert!(said.contains("mesa-vulkan-drivers"), "{said}");
}

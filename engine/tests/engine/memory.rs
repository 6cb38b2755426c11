//! However work is split to fit in memory, the bytes stay the same.

use std::{
    env, fs,
    process::Command,
    sync::{Arc, LazyLock},
};

use feedmill_engine::{Delivery, Engine, EngineOptions, InMemory, JpegDecoder};
use feedmill_pipeline::Size;
use serde_json::json;
use turbojpeg::Subsamp;

use crate::{
    geometry::{assert_matches_pillow, oriented},
    pillow::Pillow,
    support::*,
};

/// Its heap holds 16 MiB at most.
pub static CRAMPED: LazyLock<Engine> = LazyLock::new(|| {
    let options = EngineOptions {
        jpeg_decoder: JpegDecoder::Shader,
        host_memory: 64 << 20,
        gpu_memory: 32 << 20,
        ..Default::default()
    };
    Engine::new(options).unwrap()
});

/// It cuts even the smallest images into pieces, of some dozen pixels.
pub static MINCING: LazyLock<Engine> = LazyLock::new(|| {
    Engine::new(EngineOptions { submission_work: Some(100), ..Default::default() }).unwrap()
});

#[test]
fn an_image_larger_than_the_heap_is_resized_in_bands() {
    let large = jpeg(Size { width: 2700, height: 1900 }, 30, Subsamp::Sub2x2);
    let files = [oriented(&large, 6), jpeg(Size { width: 60, height: 50 }, 90, Subsamp::None), large];
    let shrink = plan(
        json!([{"op": "decode"}, {"op": "flip", "horizontal": true}, {"op": "resize", "size": [301, 1]}]),
    );
    assert_matches_pillow(&CRAMPED, &mut Pillow::start(), &shrink, &files);
}

#[test]
fn an_output_larger_than_the_heap_is_stored_in_bands() {
    let files = [oriented(&jpeg(Size { width: 300, height: 200 }, 90, Subsamp::None), 7)];
    for layout in ["chw", "hwc"] {
        let enlarge = plan(json!([
            {"op": "decode"},
            {"op": "resize", "size": [701, 1203]},
            {"op": "flip", "vertical": true},
            {"op": "crop_mirror_normalize", "size": [1501, 1101], "top": -150, "mirror": true, "layout": layout},
        ]));
        assert!(run(&CRAMPED, &enlarge, &files) == run(&LIBRARIES, &enlarge, &files));
    }
}

#[test]
fn warps_filters_and_histograms_take_an_image_larger_than_the_heap() {
    let files = [oriented(&jpeg(Size { width: 2400, height: 1800 }, 30, Subsamp::Sub2x2), 6)];
    for step in [
        json!({"op": "rotate", "angle": 30}),
        json!({"op": "autocontrast", "cutoff": 5}),
        json!({"op": "erode"}),
    ] {
        let plan = plan(json!([{"op": "decode"}, step]));
        assert!(run(&CRAMPED, &plan, &files) == run(&LIBRARIES, &plan, &files), "{step}");
    }
}

pub fn peak_resident_bytes() -> u64 {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let kibibytes = status.split_once("VmHWM:").unwrap().1.split_whitespace().next().unwrap();
    1024 * kibibytes.parse::<u64>().unwrap()
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "reads /proc")]
fn huge_intermediate_images_stay_within_the_budgets() {
    const ALONE: &str = "FEEDMILL_TEST_ALONE";
    if env::var_os(ALONE).is_none() {
        // Other tests would add to the peak.
        let mut test = Command::new(env::current_exe().unwrap());
        let output =
            test.args(["--exact", std::thread::current().name().unwrap()]).env(ALONE, "1").output().unwrap();
        let said = String::from_utf8_lossy(&output.stdout);
        return assert!(said.contains("1 passed"), "{said}");
    }
    let host_memory = 128 << 20;
    let engine =
        Engine::new(EngineOptions { host_memory, gpu_memory: 64 << 20, ..Default::default() }).unwrap();
    let through = |side: u32| {
        plan(
            json!([{"op": "decode"}, {"op": "resize", "size": side}, {"op": "invert"}, {"op": "resize", "size": 8}]),
        )
    };
    let files = vec![jpeg(Size { width: 8, height: 8 }, 90, Subsamp::None); 2];
    run(&engine, &through(16), &files);
    let before = peak_resident_bytes();
    // Each of the two images in the middle has 144 MiB.
    assert!(run(&engine, &through(6144), &files).iter().all(Result::is_ok));
    let grown = peak_resident_bytes() - before;
    assert!(grown < host_memory, "{grown}");
}

#[test]
fn only_the_kept_window_of_a_long_image_is_computed() {
    let files = [jpeg(Size { width: 1, height: 4000 }, 90, Subsamp::None)];
    let steps = json!([{"op": "decode"}, {"op": "resize", "shorter": 16_000}, {"op": "crop", "size": 224}]);
    // The resized image would be 3 TB.
    assert_eq!(run(&CRAMPED, &plan(steps), &files)[0].as_ref().unwrap().len(), 224 * 224 * 3);
}

#[test]
fn batches_that_share_submissions_keep_their_own_bytes() {
    let files: Vec<_> = (0..40)
        .map(|index| jpeg(Size { width: 100 + index, height: 140 - index }, 80, Subsamp::Sub2x1))
        .collect();
    let plans = [17, 64, 300]
        .map(|size| plan(json!([{"op": "decode"}, {"op": "random_resized_crop", "size": size}])));
    let running = plans.each_ref().map(|plan| start(&CRAMPED, plan, Delivery::Compact, &files));
    for (plan, finish) in plans.iter().zip(running) {
        assert!(finish() == run(&LIBRARIES, plan, &files));
    }
}

#[test]
fn results_that_are_kept_are_never_overwritten() {
    let program =
        CRAMPED.program(plan(json!([{"op": "decode"}, {"op": "resize", "size": 16}])), Delivery::Compact);
    let prepare = |width| {
        let samples = InMemory(vec![(key(0), jpeg(Size { width, height: 40 }, 90, Subsamp::None))]);
        let prepared =
            pollster::block_on(CRAMPED.run(program.clone(), Arc::new(samples))).unwrap().remove(0).unwrap();
        (prepared.outputs[0].concat(), prepared)
    };
    let kept: Vec<_> = (20..60).map(prepare).collect();
    assert!(kept.iter().all(|(copy, prepared)| *copy == prepared.outputs[0].concat()));
}

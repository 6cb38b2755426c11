//! However work is split to fit in memory, the bytes stay the same.

use std::sync::{Arc, LazyLock};

use feedmill_engine::{Delivery, Engine, EngineOptions, InMemory, JpegDecoder};
use feedmill_pipeline::Size;
use serde_json::json;
use turbojpeg::Subsamp;

use crate::{
    geometry::{assert_matches_pillow, oriented},
    pillow::Pillow,
    support::*,
};

/// Its heap holds 16 MiB.
pub static CRAMPED: LazyLock<Engine> = LazyLock::new(|| {
    let options = EngineOptions {
        jpeg_decoder: JpegDecoder::Shader,
        host_memory: 64 << 20,
        gpu_memory: 32 << 20,
        ..Default::default()
    };
    Engine::new(options).unwrap()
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

//! Fused stages give the bytes of their steps run one by one, and so do pieces.

use bytes::Bytes;
use feedmill_engine::{Delivery, Fusion, explain};
use feedmill_pipeline::{CATALOGUE, Family, Plan, Size, parse};
use serde_json::{Value, json};
use turbojpeg::Subsamp;

use crate::{
    geometry::oriented,
    memory::{CRAMPED, MINCING, peak_resident_bytes},
    support::*,
};

/// A step of each operator that takes one image and gives one.
fn steps() -> Vec<Value> {
    let (factor, coin) = (json!({"uniform": [0.2, 1.8]}), json!({"coin": 0.5}));
    let side = json!({"integer": [1, 24]});
    let steps = json!([
        {"op": "resize", "size": [side, side], "filter": "cubic"},
        {"op": "resize", "size": [9, 12], "convention": "dali"},
        {"op": "crop", "size": [side, side], "mode": "reflect"},
        {"op": "crop", "size": [5, 8], "left": 1},
        {"op": "random_crop", "size": [7, 12], "padding": 2},
        {"op": "random_resized_crop", "size": [6, 16]},
        {"op": "pad", "padding": [1, 2], "fill": 1},
        {"op": "flip", "horizontal": coin, "vertical": coin},
        {"op": "rotate", "angle": {"uniform": [-180, 180]}, "expand": true},
        {"op": "affine", "shear": [10, 5], "filter": "cubic"},
        {"op": "perspective", "distortion": 0.5},
        {"op": "fisheye"},
        {"op": "lens_correction", "focal": 20, "center": 8, "distortion": [0.1, 0, 0.01, 0]},
        {"op": "water", "amplitude": 2, "frequency": 0.3},
        {"op": "brightness", "factor": factor},
        {"op": "contrast", "factor": factor},
        {"op": "exposure", "stops": factor},
        {"op": "gamma", "gamma": factor},
        {"op": "invert", "when": coin},
        {"op": "posterize", "bits": 3},
        {"op": "solarize"},
        {"op": "lookup_table", "table": (0..256).map(|level| level * 7 % 256).collect::<Vec<_>>()},
        {"op": "vignette", "intensity": 3},
        {"op": "equalize"},
        {"op": "autocontrast"},
        {"op": "hue", "shift": 0.2},
        {"op": "saturation", "factor": factor},
        {"op": "color_jitter", "brightness": [0.5, 1.5], "contrast": [0.5, 1.5], "hue": [-0.1, 0.1]},
        {"op": "color_twist", "hue": 40},
        {"op": "hsv_twist", "hue": 40},
        {"op": "color_cast", "color": [10, 200, 90], "alpha": 0.7},
        {"op": "color_temperature", "shift": 20},
        {"op": "grayscale", "channels": 1},
        {"op": "channel_order"},
        {"op": "box_blur"},
        {"op": "gaussian_blur", "sigma": factor},
        {"op": "sharpness", "factor": factor},
        {"op": "median"},
        {"op": "erode"},
        {"op": "dilate"},
        {"op": "gaussian_noise", "sigma": 20},
        {"op": "shot_noise", "factor": 20},
        {"op": "salt_and_pepper"},
        {"op": "jitter"},
        {"op": "glitch", "red": [2, 1]},
        {"op": "pixelate"},
        {"op": "grid_mask", "tile": 5},
        {"op": "erase", "box": [1, 1, 4, 3], "noise": 1},
        {"op": "random_erasing"},
        {"op": "rand_augment"},
        {"op": "timm_rand_augment"},
        {"op": "auto_augment"},
        {"op": "trivial_augment"},
        {"op": "augmix", "width": 2},
        {"op": "random_window"},
        {"op": "random_resized_crop", "size": [6, 9], "convention": "dali"},
        {"op": "convolve", "kernel": [0.5, -1, factor, 0.5], "width": 2, "anchor": 1},
        {"op": "require", "that": true, "otherwise": ""},
        {"op": "wgsl_table", "code": "return f32(level) - statistics()[0];"},
        {"op": "wgsl", "code": "return rgb.bgr * params.a + f32(at.x);", "a": factor},
        {"op": "crop_mirror_normalize", "mirror": coin, "mean": 0.2, "std": 0.9, "dtype": "f16"},
        {"op": "cast", "dtype": "f32", "rescale": true, "layout": "chw"},
        {"op": "cast", "dtype": "bf16", "rescale": true},
        {"op": "cast", "dtype": "i8", "rescale": true, "layout": "chw"},
        {"op": "arithmetic", "operation": "multiply", "operand": [0.5, 0.9, 1.1]},
        {"op": "transpose", "swap": true},
    ]);
    steps.as_array().unwrap().clone()
}

fn try_plan(steps: &[Value]) -> Option<Plan> {
    let pipeline = json!({"version": 1, "steps": steps, "outputs": [{}]});
    Plan::new(&parse(pipeline.to_string().as_bytes()).unwrap()).ok()
}

fn small_files(dice: &mut Dice) -> Vec<Bytes> {
    let sizes = [(1, 1), (1, 9), (13, 1), (17, 11), (16, 12), (31, 20)];
    let file =
        |(width, height)| oriented(&jpeg(Size { width, height }, 95, Subsamp::None), dice.roll(1..=8) as u8);
    sizes.map(file).into()
}

fn assert_fusion_changes_nothing(plan: &Plan, files: &[Bytes], shown: &Value) {
    let [fused, unfused] = [Fusion::On, Fusion::Off].map(|fusion| {
        start_program(&LIBRARIES, LIBRARIES.program_with(plan.clone(), Delivery::Declared, fusion), files)()
    });
    assert!(run(&DEFAULTS, plan, files) == fused, "{shown}");
    assert!(run(&MINCING, plan, files) == fused, "in pieces: {shown}");
    for (index, (fused, unfused)) in fused.into_iter().zip(unfused).enumerate() {
        assert_eq!(difference(&fused.unwrap(), &unfused.unwrap()), 0, "sample {index} under {shown}");
    }
}

#[test]
fn the_chains_below_draw_from_every_operator() {
    let elsewhere = [
        "decode",
        "one_of",
        "blend",
        "mix",
        "one_hot",
        "shape",
        "wgsl_pair",
        "numbers",
        "indicator",
        "reshape",
        "pad_channels",
    ];
    let steps = steps();
    for operator in CATALOGUE.iter().filter(|operator| !elsewhere.contains(&operator.name)) {
        assert!(steps.iter().any(|step| step["op"] == operator.name), "{}", operator.name);
    }
}

#[test]
fn fused_chains_match_their_steps_run_one_by_one() {
    let mut dice = Dice::new(5);
    let (all, mut unused) = (steps(), steps());
    while !unused.is_empty() {
        let mut chain = vec![json!({"op": "decode"})];
        for _ in 0..8 {
            // Each step is used at least once, and moves are mixed in, since they are what the compiler reorders.
            let index = dice.roll(0..=unused.len().max(1) as i64 - 1) as usize;
            let is_new = !unused.is_empty() && dice.roll(0..=3) > 0;
            chain.push(if is_new { unused[index].clone() } else { dice.pick(&all[..8]) });
            match try_plan(&chain) {
                None => drop(chain.pop()),
                Some(_) if is_new => drop(unused.remove(index)),
                Some(_) => {}
            }
        }
        assert_fusion_changes_nothing(&try_plan(&chain).unwrap(), &small_files(&mut dice), &chain.into());
    }
}

#[test]
fn branches_and_mixed_samples_match_their_steps_run_one_by_one() {
    let steps = json!([
        {"op": "decode"},
        {"op": "resize", "name": "base", "size": [7, 9]},
        {"op": "invert", "name": "negative"},
        {"op": "flip", "name": "mirrored", "inputs": ["base"], "horizontal": true},
        {"op": "one_of", "name": "either", "inputs": ["negative", "mirrored", "base"]},
        {"op": "blend", "inputs": ["either", "mirrored"], "alpha": 0.3},
        {"op": "crop_mirror_normalize", "mean": 0.5, "dtype": "f16"},
        {"op": "mix", "name": "mixed", "mixup_alpha": 1},
    ]);
    let plan =
        plan_of(json!({"version": 1, "steps": steps, "outputs": [{"from": "mixed"}, {"from": "negative"}]}));
    assert_fusion_changes_nothing(&plan, &small_files(&mut Dice::new(6))[1..], &steps);
}

#[test]
fn every_storage_is_read_and_written_at_any_alignment() {
    let files = [jpeg(Size { width: 23, height: 9 }, 95, Subsamp::None)];
    for (dtype, layout, channels) in [
        ("u8", "chw", 3),
        ("u8", "hwc", 3),
        ("i8", "hwc", 1),
        ("f16", "chw", 3),
        ("f16", "hwc", 3),
        ("bf16", "hwc", 1),
        ("f32", "chw", 3),
        ("f32", "hwc", 3),
    ] {
        let steps = json!([
            {"op": "decode"},
            {"op": "grayscale", "channels": channels, "when": channels == 1},
            {"op": "cast", "dtype": dtype, "layout": layout},
            {"op": "crop", "size": [5, 12], "left": {"integer": [0, 11]}},
            {"op": "flip", "horizontal": {"coin": 0.5}},
        ]);
        assert_fusion_changes_nothing(&plan(steps.clone()), &[&files[..]; 8].concat(), &steps);
    }
}

#[test]
fn steps_on_an_image_larger_than_the_heap_give_the_same_bytes() {
    let files = [6, 1].map(|tag| oriented(&jpeg(Size { width: 150, height: 110 }, 90, Subsamp::None), tag));
    let large = plan(json!([
        {"op": "decode"},
        {"op": "resize", "size": [1100, 1301], "filter": "nearest"},
        {"op": "vignette", "intensity": 2},
        {"op": "autocontrast"},
        {"op": "glitch", "red": [3, 40]},
        {"op": "mix", "cutmix_alpha": 1},
        {"op": "cast", "dtype": "f16", "layout": "chw"},
    ]));
    assert!(run(&CRAMPED, &large, &files) == run(&LIBRARIES, &large, &files));
}

#[test]
fn every_gather_gives_the_same_bytes_from_windows_of_its_source() {
    let files = [1, 7].map(|tag| oriented(&jpeg(Size { width: 37, height: 26 }, 95, Subsamp::None), tag));
    for step in steps() {
        let plan = plan(json!([{"op": "decode"}, step]));
        if plan.routines().iter().any(|routine| routine.family == Family::Gather)
            && plan.routines().len() <= 2
        {
            assert!(run(&MINCING, &plan, &files) == run(&DEFAULTS, &plan, &files), "{step}");
        }
    }
}

#[test]
#[ignore = "takes minutes without a GPU"]
fn a_photo_of_100_megapixels_passes_every_operator_within_the_default_budgets() {
    let files = [jpeg(Size { width: 11_648, height: 8736 }, 75, Subsamp::Sub2x2)];
    for step in steps() {
        let plan = plan(json!([{"op": "decode"}, step, {"op": "resize", "size": 64}]));
        assert!(run(&DEFAULTS, &plan, &files)[0].is_ok(), "{step}");
        println!("{step}: the peak is {} MiB", peak_resident_bytes() >> 20);
    }
    assert!(peak_resident_bytes() < 4 << 30);
}

#[test]
fn neighbouring_steps_share_a_stage() {
    let chain = plan(json!([
        {"op": "decode"},
        {"op": "resize", "size": [40, 60]},
        {"op": "exposure", "stops": 1},
        {"op": "crop", "size": 32},
        {"op": "vignette", "intensity": 1},
        {"op": "crop_mirror_normalize", "dtype": "f16"},
    ]));
    assert_eq!(
        explain(chain, Delivery::Declared, Fusion::On).stages,
        [
            "resample rows: 275×309 u8 rgbx to 32×309 u8 rgbx",
            "resample columns + exposure + vignette + look_up: 32×309 u8 rgbx to 32×32 f16 chw",
        ]
    );
}

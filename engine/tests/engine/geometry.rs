//! Crops, resizes, flips and stores give Pillow's bytes.

use bytes::Bytes;
use feedmill_engine::{Delivery, Engine};
use feedmill_pipeline::{Content, Op, Plan, Size, Source};
use serde_json::{Value, json};
use turbojpeg::Subsamp;

use crate::{pillow::Pillow, support::*};

/// Runs a plan with one packed 8-bit output, and compares each sample with Pillow's result for the same draws.
pub fn assert_matches_pillow(engine: &Engine, pillow: &mut Pillow, plan: &Plan, files: &[Bytes]) {
    let size = Size { width: 1, height: 1 };
    let source = Source { key: key(0), stored_size: size, upright_size: size, label: None };
    let decode = plan.trace(&[source], key(0), Delivery::Compact).unwrap().nodes.remove(0).op;
    let upright = matches!(decode, Op::Decode { upright: true, .. });
    for (index, (file, ours)) in files.iter().zip(run(engine, plan, files)).enumerate() {
        let size = pillow.render(file, upright, &[]).0;
        let actions = actions(plan, index, size);
        let reference = pillow.render(file, upright, &actions).1;
        assert_eq!(difference(&ours.unwrap(), &reference), 0, "sample {index} of {size:?} under {actions:?}");
    }
}

#[test]
fn hundreds_of_random_crops_of_photos_equal_pillows() {
    let photos: Vec<_> = shared_images("photos").iter().map(|path| read(path)).collect();
    let train = plan(json!([
        {"op": "decode"}, {"op": "random_resized_crop", "size": 224}, {"op": "flip", "horizontal": {"coin": 0.5}},
    ]));
    let mut pillow = Pillow::start();
    assert_matches_pillow(&DEFAULTS, &mut pillow, &train, &[&photos[..]; 3].concat());
    assert_matches_pillow(&SHADERS, &mut pillow, &train, &photos);
}

fn random_step(dice: &mut Dice) -> Value {
    let filter = dice.pick(&["nearest", "box", "linear", "hamming", "cubic", "lanczos"]);
    let most = dice.pick(&[3, 40, 120]);
    let size = [dice.roll(1..=most), dice.roll(1..=most)];
    let place = json!({"integer": [-15, 30]});
    dice.pick(&[
        json!({"op": "resize", "size": size, "filter": filter}),
        json!({"op": "resize", "shorter": size[0], "max_size": 150, "filter": filter}),
        json!({"op": "random_resized_crop", "size": size, "filter": filter}),
        json!({"op": "crop", "size": size}),
        json!({"op": "crop", "size": size, "top": place, "left": place}),
        json!({"op": "flip", "horizontal": {"coin": 0.5}, "vertical": {"coin": 0.5}}),
    ])
}

/// The JPEG with an EXIF segment that holds only an orientation.
pub fn oriented(jpeg: &[u8], orientation: u8) -> Bytes {
    let exif = b"\xFF\xE1\0\x22Exif\0\0MM\0*\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0";
    [&jpeg[..2], exif, &[orientation], &[0; 6], &jpeg[2..]].concat().into()
}

#[test]
fn any_chain_of_steps_equals_pillows_on_any_orientation() {
    let mut dice = Dice::new(2);
    let mut pillow = Pillow::start();
    for case in 0..120 {
        let mut steps = vec![json!({"op": "decode", "upright": case % 5 != 0})];
        steps.extend((0..dice.roll(1..=4)).map(|_| random_step(&mut dice)));
        let last = [dice.roll(1..=70), dice.roll(1..=70)];
        steps.push(json!({"op": dice.pick(&["crop", "resize"]), "size": last}));
        let random_jpeg = |_| {
            let size = Size { width: dice.roll(1..=160) as u32, height: dice.roll(1..=160) as u32 };
            oriented(&jpeg(size, 90, Subsamp::Sub2x2), dice.roll(1..=8) as u8)
        };
        let files: Vec<_> = (0..4).map(random_jpeg).collect();
        let plan = plan(steps.into());
        for engine in [[&SHADERS, &LIBRARIES][case % 2], &DEFAULTS] {
            assert_matches_pillow(engine, &mut pillow, &plan, &files);
        }
    }
}

#[test]
fn the_longest_line_shrinks_to_one_pixel() {
    let files =
        [(65_500, 2), (2, 65_500)].map(|(width, height)| jpeg(Size { width, height }, 90, Subsamp::None));
    for size in [1, 2] {
        let shrink = plan(json!([{"op": "decode"}, {"op": "resize", "size": size}]));
        assert_matches_pillow(&SHADERS, &mut Pillow::start(), &shrink, &files);
    }
}

#[test]
fn looking_up_compact_pixels_gives_the_declared_tensor() {
    let files = [jpeg(Size { width: 50, height: 41 }, 90, Subsamp::None)];
    let (mean, std) = ([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]);
    for (dtype, layout, [height, width]) in [
        ("f32", "chw", [7, 5]),
        ("f32", "hwc", [1, 1]),
        ("f16", "chw", [9, 3]),
        ("f16", "hwc", [8, 8]),
        ("bf16", "chw", [4, 4]),
        ("i8", "hwc", [3, 4]),
        ("u8", "chw", [3, 3]),
    ] {
        let fused = plan(json!([{"op": "decode"}, {
            "op": "crop_mirror_normalize", "size": [height, width], "mirror": true,
            "mean": mean, "std": std, "dtype": dtype, "layout": layout,
        }]));
        let declared = run(&LIBRARIES, &fused, &files).remove(0).unwrap();
        let compact = start(&LIBRARIES, &fused, Delivery::Compact, &files)().remove(0).unwrap();
        let Content::Image(output) = &fused.outputs()[0].content else { panic!() };
        let mut looked_up = vec![0; declared.len()];
        output.table.as_ref().unwrap().look_up(output.layout, &compact, &mut looked_up);
        assert_eq!(looked_up, declared, "{dtype} {layout}");

        let steps = json!([{"op": "decode"}, {"op": "crop", "size": [height, width]}, {"op": "flip", "horizontal": true}]);
        let packed = run(&LIBRARIES, &plan(steps), &files).remove(0).unwrap();
        for (index, &level) in packed.iter().enumerate() {
            let (pixel, channel) = (index / 3, index % 3);
            let at = if layout == "chw" { channel * height * width + pixel } else { index };
            assert_eq!(compact[at], level);
            if dtype == "f32" {
                let value = f32::from_le_bytes(declared.as_chunks().0[at]);
                assert!(
                    (f64::from(value) - (f64::from(level) / 255.0 - mean[channel]) / std[channel]).abs()
                        < 1e-6
                );
            }
        }
    }
}

#[test]
fn several_outputs_of_one_image_equal_each_on_its_own() {
    let files: Vec<_> = (1..=8)
        .map(|tag| oriented(&jpeg(Size { width: 90, height: 70 }, 85, Subsamp::Sub2x2), tag))
        .collect();
    let with_outputs = |names: &[&str]| {
        let outputs: Vec<_> = names.iter().map(|name| json!({"from": name})).collect();
        plan_of(json!({"version": 1, "outputs": outputs, "steps": [
            {"op": "decode", "name": "upright"},
            {"op": "random_resized_crop", "name": "large", "size": 31},
            {"op": "random_resized_crop", "name": "small", "inputs": ["upright"], "size": 9, "scale": [0.05, 0.1]},
            {"op": "decode", "inputs": ["image"], "upright": false},
            {"op": "crop", "name": "corner", "size": 5, "top": 0, "left": 0},
        ]}))
    };
    let names = ["large", "small", "corner"];
    let apart = names.map(|name| run(&SHADERS, &with_outputs(&[name]), &files));
    for (index, together) in run(&SHADERS, &with_outputs(&names), &files).into_iter().enumerate() {
        assert!(
            together.unwrap() == apart.each_ref().map(|results| results[index].clone().unwrap()).concat()
        );
    }
}

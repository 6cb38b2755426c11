//! Stored pipelines, their validation, and the draws of their steps.

use feedmill_pipeline::*;
use feedmill_proto::v1::{Call, ValueList, value::Kind};
use proptest::{collection, option, prelude::*, test_runner::RngSeed};

const TRAIN: &str = include_str!("../../examples/imagenet-train.json");

fn check(text: &str) -> Result<Plan, PipelineError> {
    Plan::new(&parse(text.as_bytes())?)
}

fn with_steps(steps: &str) -> String {
    format!(r#"{{"version": 1, "steps": [{steps}], "outputs": [{{}}]}}"#)
}

fn after_decode(steps: &str) -> String {
    with_steps(&format!(r#"{{"op": "decode"}}, {steps}"#))
}

fn actions(steps: &str, position: u64, [width, height]: [u32; 2]) -> Vec<Action> {
    drawn(
        &check(&after_decode(steps)).unwrap(),
        SampleKey { position, ..SampleKey::default() },
        Size { width, height },
    )
}

fn drawn(plan: &Plan, key: SampleKey, size: Size) -> Vec<Action> {
    let source = Source { key, stored_size: size, upright_size: size, label: None };
    let nodes = plan.trace(&[source], key, Delivery::Compact).unwrap().nodes;
    nodes
        .iter()
        .filter_map(|node| if let Op::Move { action, .. } = node.op { Some(action) } else { None })
        .collect()
}

fn any_value() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        any::<bool>().prop_map(Kind::Flag),
        (prop::num::f64::NORMAL | prop::num::f64::ZERO).prop_map(Kind::Number),
        any::<i32>().prop_map(|whole| Kind::Number(whole.into())),
        ".{0,8}".prop_map(Kind::Text),
    ];
    leaf.prop_map(|kind| Value { kind: Some(kind) }).prop_recursive(3, 12, 3, |inner| {
        let kind = prop_oneof![
            collection::vec(inner.clone(), 0..3).prop_map(|items| Kind::List(ValueList { items })),
            (".{0,6}", collection::vec(inner, 0..3))
                .prop_map(|(function, args)| Kind::Call(Call { function, args })),
        ];
        kind.prop_map(|kind| Value { kind: Some(kind) })
    })
}

fn any_pipeline() -> impl Strategy<Value = Pipeline> {
    let op = prop::sample::select(CATALOGUE.iter().map(|operator| operator.name).collect::<Vec<_>>());
    let params = CATALOGUE.iter().flat_map(|operator| operator.params).map(|param| param.name.to_owned());
    let args = collection::btree_map(prop::sample::select(params.collect::<Vec<_>>()), any_value(), 0..3);
    let step = (op, "[ab]?", collection::vec("[ab]|image", 0..2), args, ".{0,6}")
        .prop_map(|(op, name, inputs, args, origin)| Step { op: op.to_owned(), name, inputs, args, origin });
    let output = (".{0,4}", "[ab]?", any::<bool>()).prop_map(|(name, from, optional)| Output {
        name,
        from,
        length: None,
        optional,
    });
    let settings = (any::<bool>(), option::of(".{0,8}"), any::<Option<u32>>(), any::<Option<u64>>());
    let variables = collection::btree_map("[xy]", any_value(), 0..2);
    (collection::vec(step, 0..4), collection::vec(output, 0..3), variables, settings).prop_map(
        |(steps, outputs, variables, (shuffle, data, batch_size, seed))| Pipeline {
            reader: None,
            version: FORMAT_VERSION,
            steps,
            outputs,
            variables,
            shuffle,
            data,
            batch_size,
            seed,
        },
    )
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn reading_what_was_written_gives_the_same_pipeline(pipeline in any_pipeline()) {
        prop_assert_eq!(&parse(to_json(&pipeline).as_bytes())?, &pipeline);
        prop_assert_eq!(&parse(&to_binary(&pipeline))?, &pipeline);
    }

    #[test]
    fn every_refusal_has_a_cause_and_a_fix(pipeline in any_pipeline()) {
        if let Err(error) = Plan::new(&pipeline) {
            prop_assert!(!error.cause.is_empty() && !error.fix.is_empty());
        }
    }
}

#[test]
fn the_training_recipe_declares_its_tensors() {
    let plan = check(TRAIN).unwrap();
    let tensors: Vec<_> =
        plan.outputs().iter().map(|output| (&*output.name, output.dtype, &*output.shape)).collect();
    assert_eq!(tensors, [("images", DType::F16, &[3, 224, 224][..]), ("labels", DType::I64, &[])]);
}

#[test]
fn a_file_saved_on_windows_is_the_same_pipeline() {
    let saved = format!("\u{feff}\r\n{}\r\n\r\n", TRAIN.replace('\n', "\r\n"));
    assert_eq!(parse(saved.as_bytes()), parse(TRAIN.as_bytes()));
}

#[test]
fn the_digest_follows_the_steps_but_not_their_origins() {
    let digest = |from: &str, to: &str| check(&TRAIN.replace(from, to)).unwrap().digest();
    assert_eq!(digest("\"decode\"", "\"decode\", \"origin\": \"train.py:3\""), digest("[224,", "[224.0,"));
    assert_ne!(digest("[224,", "[225,"), digest("224", "224"));
}

#[test]
fn bad_pipelines_are_refused_with_place_cause_and_fix() {
    let cases = [
        (
            after_decode(r#"{"op": "resiez", "origin": "a.py:4"}"#),
            r#"step 2 (resiez, a.py:4): there is no operator "resiez"; did you mean "resize"?"#,
        ),
        (
            after_decode(r#"{"op": "crop", "sise": 2}"#),
            r#"step 2 (crop): there is no parameter "sise"; did you mean "size"?"#,
        ),
        (after_decode(r#"{"op": "crop"}"#), "step 2 (crop): size is missing; give [height, width]"),
        (
            after_decode(r#"{"op": "crop", "size": "big"}"#),
            r#"step 2 (crop): size is "big"; give [height, width]"#,
        ),
        (
            after_decode(r#"{"op": "crop", "size": [1e9, 4]}"#),
            "size is [1000000000,4]; give [height, width] or one side, in whole pixels from 1 to 16384",
        ),
        (after_decode(r#"{"op": "crop", "size": 2.5}"#), "size is 2.5;"),
        (after_decode(r#"{"op": "crop", "size": 2, "size": 3}"#), r#""size" is given twice"#),
        (after_decode(r#"{"op": "grayscale", "channels": {"integer": [1, 3]}}"#), "cannot vary"),
        (
            after_decode(r#"{"op": "crop", "size": 2, "top": {"uniform": [0, 3]}}"#),
            r#"top is {"uniform":[0,3]}, which can be fractions from 0 to 3 without a clamp; give a whole"#,
        ),
        (after_decode(r#"{"op": "flip", "vertical": {"coin": 50}}"#), "give a probability from 0 to 1"),
        (after_decode(r#"{"op": "flip", "vertical": 0.5}"#), "vertical is 0.5; give true or false"),
        (
            after_decode(r#"{"op": "random_resized_crop", "size": 2, "scale": [1, 0.1]}"#),
            "scale is [1,0.1]; give [low, high]",
        ),
        (
            after_decode(r#"{"op": "crop_mirror_normalize", "size": 2, "std": 1e-6, "dtype": "f16"}"#),
            "give values that f16 cannot hold",
        ),
        (
            after_decode(r#"{"op": "crop_mirror_normalize", "size": 2, "mean": 124}"#),
            "divide mean and std by 255",
        ),
        (after_decode(r#"{"op": "crop_mirror_normalize", "size": 16384}"#), "the limit is 1073741824"),
        (
            after_decode(r#"{"op": "resize", "shorter": 256}, {"op": "mix", "mixup_alpha": 1}"#),
            "step 3 (mix): its images differ in size; put it after a crop",
        ),
        (
            with_steps(r#"{"op": "crop", "size": 2}"#),
            "step 1 (crop): it needs a decoded image, but its input is an encoded file; put a decode step before it",
        ),
        (with_steps(r#"{"op": "decode", "inputs": ["imgae"]}"#), r#"did you mean "image"?"#),
        (
            with_steps(
                r#"{"op": "crop", "size": 2, "inputs": ["b"]}, {"op": "crop", "name": "b", "size": 2}"#,
            ),
            "step 1 (crop): its inputs lead into a cycle",
        ),
        (
            TRAIN.replace("\"version\": 1", "\"version\": 2, \"novel\": 1"),
            "format version 2, and this release reads up to 1; upgrade Feedmill",
        ),
        (TRAIN.replace("\"version\": 1,", ""), "it has no version"),
        (TRAIN.replace("shuffle", "shufle"), "unknown field `shufle`"),
        (TRAIN.replace("\"labels\"", "\"images\""), "its name is taken"),
        (TRAIN.replace("\"labels\"", "\"../labels\""), "its name is unusable"),
        (TRAIN.replace("0.485", "NaN"), "at line 9"),
        (String::new(), "the file is empty"),
        ("steps: []".to_owned(), "neither a JSON object"),
    ];
    for (text, expected) in cases {
        let message = check(&text).unwrap_err().to_string();
        assert!(message.contains(expected), "{message}");
    }
}

#[test]
fn nan_in_a_binary_pipeline_is_refused() {
    let mut pipeline = parse(TRAIN.as_bytes()).unwrap();
    pipeline.steps[3].args.insert("mean".to_owned(), Value { kind: Some(Kind::Number(f64::NAN)) });
    let message = Plan::new(&parse(&to_binary(&pipeline)).unwrap()).unwrap_err().to_string();
    assert!(
        message.starts_with("step 4 (crop_mirror_normalize \"normalized\"): in mean, NaN is not"),
        "{message}"
    );
}

#[test]
fn sizes_and_centres_round_as_torchvisions_do() {
    let validation = r#"{"op": "resize", "shorter": 256}, {"op": "crop", "size": 224}"#;
    for (image, resized, left) in [([500, 375], 341, 58), ([503, 375], 343, 60), ([499, 375], 340, 58)] {
        let [Action::Resize { size, .. }, Action::Crop(window)] = actions(validation, 0, image)[..] else {
            panic!()
        };
        assert_eq!((size.width, size.height, window.left, window.top), (resized, 256, left, 16));
    }
    let [Action::Crop(padded)] = actions(r#"{"op": "crop", "size": 10}"#, 0, [7, 3])[..] else { panic!() };
    assert_eq!((padded.left, padded.top), (-1, -3));
}

#[test]
fn draws_vary_by_seed_epoch_position_and_step() {
    let shift = r#"{"op": "crop", "size": 1, "left": {"integer": [0, 999999]}}"#;
    let plan = check(&after_decode(&format!("{shift}, {shift}"))).unwrap();
    let keys = [[0, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 1]].map(|[seed, epoch, position]| SampleKey {
        seed,
        epoch,
        position,
    });
    let left = |action| if let Action::Crop(window) = action { window.left } else { panic!() };
    let lefts = keys
        .map(|key| drawn(&plan, key, Size { width: 1, height: 1 }).into_iter().map(left).collect::<Vec<_>>());
    // Checkpoints resume to the same samples in later releases only while these stay.
    assert_eq!(lefts.concat(), [654768, 988963, 394857, 662847, 303046, 32313, 565525, 106211]);
}

#[test]
fn random_crops_stay_inside_and_within_their_ranges() {
    let steps = r#"{"op": "random_resized_crop", "size": 8}, {"op": "flip", "horizontal": {"coin": 0.25}}"#;
    let mut flips = 0;
    for position in 0..1000 {
        let actions = actions(steps, position, [500, 375]);
        let Action::Crop(Rect { left, top, size }) = actions[0] else { panic!() };
        assert!(left >= 0 && top >= 0 && left as u32 + size.width <= 500 && top as u32 + size.height <= 375);
        assert!((0.078..=1.0).contains(&(size.pixels() as f64 / 187_500.0)));
        assert!((0.74..1.35).contains(&(f64::from(size.width) / f64::from(size.height))));
        flips += u32::from(matches!(actions.last(), Some(Action::Flip { horizontal: true, .. })));
    }
    assert!((200..300).contains(&flips));
    // No draw fits this image, so the window is the centred fall-back.
    let fallback = Rect { left: 0, top: 1999, size: Size { width: 1, height: 1 } };
    assert_eq!(actions(steps, 0, [1, 4000])[0], Action::Crop(fallback));
}

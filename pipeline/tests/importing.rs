//! The importers on whole, damaged and oversized files. python/tests/importing compares their results.

use std::{fs, path::Path};

use feedmill_pipeline::*;
use feedmill_proto::{dali, rocal};
use proptest::{collection, prelude::*, sample::Index, test_runner::RngSeed};
use prost::Message;

fn sample(name: &str) -> Vec<u8> {
    fs::read(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/samples").join(name)).unwrap()
}

fn samples(extension: &str) -> Vec<Vec<u8>> {
    let entries = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/samples")).unwrap();
    let mut names: Vec<_> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names.iter().filter(|name| name.ends_with(extension)).map(|name| sample(name)).collect()
}

fn traced(plan: &Plan, [width, height]: [u32; 2]) -> Result<Trace, (usize, String)> {
    let (key, size) = (SampleKey::default(), Size { width, height });
    plan.trace(
        &[Source { key, stored_size: size, upright_size: size, label: Some(3) }],
        key,
        Delivery::Compact,
    )
}

/// A file is refused with a reason, or else gives a pipeline that can be stored and traced.
fn assert_handled(bytes: &[u8]) {
    match parse(bytes).and_then(|pipeline| Ok((Plan::new(&pipeline)?, pipeline))) {
        Ok((plan, pipeline)) => {
            assert_eq!(parse(&to_binary(&pipeline)).unwrap(), pipeline);
            Plan::new(&parse(to_json(&pipeline).as_bytes()).unwrap()).unwrap();
            for size in [[500, 375], [1, 1], [3, 60_000]] {
                assert!(traced(&plan, size).err().is_none_or(|(_, cause)| !cause.is_empty()));
            }
        }
        Err(error) => assert!(!error.cause.is_empty() && !error.fix.is_empty()),
    }
}

#[test]
fn all_samples_but_one_are_imported() {
    let refused: Vec<_> = [samples(".dali"), samples(".rocal")]
        .concat()
        .into_iter()
        .filter(|bytes| parse(bytes).is_err())
        .collect();
    assert_eq!(refused, [sample("reject-unnamed-operators.rocal")]);
}

#[test]
fn dalis_training_recipe_is_one_crop_one_resize_and_a_table() {
    let pipeline = parse(&sample("imagenet_train_mixed.dali")).unwrap();
    assert_eq!(
        (pipeline.batch_size, pipeline.seed, pipeline.data.as_deref()),
        (Some(32), Some(12), Some("/data/images"))
    );
    let ops: Vec<_> = pipeline.steps.iter().map(|step| step.op.as_str()).collect();
    assert_eq!(ops, ["decode", "random_window", "resize", "flip", "crop_mirror_normalize", "numbers"]);
    for name in ["imagenet_train_mixed.dali", "external_source_inference.dali", "imagenet-val.rocal"] {
        let plan = Plan::new(&parse(&sample(name)).unwrap()).unwrap();
        assert!(
            matches!(&plan.outputs()[0].content, Content::Image(image) if image.table.is_some()),
            "{name}"
        );
    }
}

#[test]
fn a_file_that_is_cut_short_says_so() {
    for name in ["warp_rotate.dali", "imagenet-val.rocal"] {
        assert!(parse(&sample(name)[..700]).unwrap_err().cause.contains("cut short"));
    }
}

#[test]
fn a_divisor_that_is_no_number_is_refused() {
    let mut definition = dali::PipelineDef::decode(&sample("imagenet_val_cpu.dali")[..]).unwrap();
    let std = definition.op.iter_mut().flat_map(|op| &mut op.args).find(|arg| arg.name == "std").unwrap();
    std.extra_args[0].floats = vec![f32::NAN];
    assert!(parse(&definition.encode_to_vec()).unwrap_err().cause.contains("NaN is not a finite number"));
}

fn arithmetic(index: usize, input: &str) -> dali::OpDef {
    let tensor = |name: &str| dali::InputOutput { name: name.to_owned(), ..Default::default() };
    let expression = dali::Argument {
        name: "expression_desc".into(),
        strings: vec!["max(&0 &1)".into()],
        ..Default::default()
    };
    dali::OpDef {
        name: "_ArithmeticGenericOp".into(),
        input: vec![tensor(input); 2],
        output: vec![tensor(&index.to_string())],
        args: vec![expression],
    }
}

#[test]
fn files_that_would_take_too_much_are_refused() {
    let start = dali::PipelineDef::decode(&sample("imagenet_train_cpu.dali")[..]).unwrap();
    let refusal = |definition: &dali::PipelineDef| parse(&definition.encode_to_vec()).unwrap_err().cause;

    // Each step reads the one before twice, so written out it would double.
    let producers =
        ["random__CoinFlip", "Resize"].map(|name| start.op.iter().find(|op| op.name == name).unwrap());
    for (producer, length) in producers.into_iter().zip([100, 8000]) {
        let mut doubling = start.clone();
        for index in 0..length {
            let input = if index == 0 { producer.output[0].name.clone() } else { (index - 1).to_string() };
            doubling.op.push(arithmetic(index, &input));
        }
        doubling.pipe_outputs = doubling.op.last().unwrap().output.clone();
        assert!(["too long", "steps"].iter().any(|reason| refusal(&doubling).contains(reason)));
    }

    let mut deep = start.clone();
    deep.op[0].args[0] = (0..200).fold(dali::Argument::default(), |inner, _| dali::Argument {
        extra_args: vec![inner],
        ..Default::default()
    });
    assert!(refusal(&deep).contains("recursion"));

    let empty_operators = [&[0x10, 1][..], &[0x2A, 0].repeat(limits::IMPORTED_FIELDS + 1)].concat();
    assert!(parse(&empty_operators).unwrap_err().cause.contains("fields"));
    assert!(parse(&vec![0; limits::FILE_BYTES + 1]).unwrap_err().cause.contains("limit"));
}

const DALI_OPERATORS: &str = "readers__File readers__Webdataset ExternalSource decoders__Image decoders__ImageCrop decoders__ImageSlice \
    decoders__ImageRandomCrop PeekImageShape Resize ResizeCropMirror RandomResizedCrop Crop CropMirrorNormalize Slice Pad Paste Flip Rotate \
    WarpAffine transforms__Rotation transforms__Scale transforms__Shear transforms__Crop transforms__Combine ColorTwist Hsv Contrast \
    ColorSpaceConversion CoordTransform Equalize LookupTable GaussianBlur Filter Erase GridMask noise__Gaussian noise__Shot \
    noise__SaltAndPepper random__CoinFlip random__Uniform random__Normal random__Beta random__Choice Normalize reductions__Min \
    reductions__Sum reductions__Mean _ArithmeticGenericOp Cast CastLike Constant Zeros Full OneHot _Shape Transpose reductions__StdDev Reshape ExpandDims \
    Squeeze Stack Cat _TensorSubscript _conditional__Split _conditional__Merge _conditional__Not_";
const DALI_NUMBERS: &str = "shape size axes axis dtype perm at_0 at_1 at_2 lo_0 hi_1 step_0 step_2 crop crop_w crop_pos_x mean std stddev \
    scale start end rel_shape src_dims align anchor fill_value fdata idata keys values p range sigma window_size angle matrix ratio \
    predicate num_classes keep_dims output_type image_type interp_type min_filter roi_end max_size resize_shorter mirror M T MT \
    pad_output num_shards labels random_area integer_constants real_constants";
const DALI_TEXTS: [(&str, &str); 12] = [
    ("expression_desc", "add(&0 &1)"),
    ("expression_desc", "div(&1 $0:uint8)"),
    ("expression_desc", "pow($0:float32 &0)"),
    ("expression_desc", "bitxor(&0 &0)"),
    ("axis_names", "HW"),
    ("axis_names", "C"),
    ("axis_name", "C"),
    ("layout", "HWC"),
    ("out_of_bounds_policy", "pad"),
    ("output_layout", ""),
    ("files", "é/a"),
    ("ext", "jpg"),
];
const ROCAL_CLASSES: &str = "LabelReader ImageLoaderNode CopyNode BrightnessNode ColorCastNode BlendNode JitterNode FlipNode CropNode \
    CropMirrorNormalizeNode CropResizeNode ResizeCropMirrorNode ResizeNode ResizeMirrorNormalizeNode RotateNode WarpAffineNode";

fn word(words: &'static str) -> impl Strategy<Value = &'static str> {
    prop::sample::select(words.split(' ').collect::<Vec<_>>())
}

fn numbers() -> impl Strategy<Value = Vec<f32>> {
    let odd =
        prop::sample::select(vec![0.5, 9.0, 6.0, 8.0, 255.0, 1e9, -1e30, f32::MAX, f32::NAN, f32::INFINITY]);
    collection::vec(prop_oneof![4 => (-1..4).prop_map(|whole| whole as f32), 1 => odd], 0..4)
}

/// Operators that read any earlier tensors, with arguments that they may or may not take.
fn any_dali() -> impl Strategy<Value = dali::PipelineDef> {
    let args =
        collection::vec((word(DALI_NUMBERS), numbers(), prop::option::weighted(0.2, any::<Index>())), 0..24);
    let texts = prop::sample::subsequence(DALI_TEXTS.to_vec(), 0..4);
    let op = (word(DALI_OPERATORS), collection::vec(any::<Index>(), 0..4), args, texts);
    (prop::sample::select(samples(".dali")), collection::vec(op, 1..12)).prop_map(|(start, ops)| {
        let mut definition = dali::PipelineDef::decode(&start[..]).unwrap();
        for (index, (name, inputs, args, texts)) in ops.into_iter().enumerate() {
            let tensors: Vec<_> = definition.op.iter().flat_map(|op| op.output.clone()).collect();
            let mut op =
                dali::OpDef { name: name.into(), output: arithmetic(index, "").output, ..Default::default() };
            op.input.extend(inputs.iter().map(|input| input.get(&tensors).clone()));
            for (name, floats, input) in args {
                match input.map(|input| input.get(&tensors).name.clone()) {
                    Some(tensor) => op.input.push(dali::InputOutput {
                        name: tensor,
                        is_argument_input: true,
                        arg_name: Some(name.into()),
                    }),
                    None => op.args.push(dali::Argument { name: name.into(), floats, ..Default::default() }),
                }
            }
            op.args.extend(texts.into_iter().map(|(name, text)| dali::Argument {
                name: name.into(),
                strings: vec![text.into()],
                ..Default::default()
            }));
            definition.pipe_outputs.extend(op.output.clone());
            definition.op.push(op);
        }
        definition
    })
}

/// Leaves out the arguments that an error names, so that more pipelines get as far as a trace.
fn without_unsupported(mut definition: dali::PipelineDef) -> dali::PipelineDef {
    let cause = parse(&definition.encode_to_vec()).err().map_or(String::new(), |error| error.cause);
    for op in &mut definition.op {
        let is_kept = |arg: &str| !cause.contains(&format!("- {}: its argument {arg} ", op.name));
        op.args.retain(|arg| is_kept(&arg.name));
        op.input.retain(|input| is_kept(input.arg_name()));
    }
    definition
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn damaged_files_are_handled(
        mut bytes in prop::sample::select([samples(".dali"), samples(".rocal")].concat()),
        changes in collection::vec(any::<(Index, u8)>(), 1..4),
    ) {
        changes.into_iter().for_each(|(place, byte)| *place.get_mut(&mut bytes) = byte);
        assert_handled(&bytes);
    }

    #[test]
    fn any_dali_graph_is_handled(mut definition in any_dali()) {
        assert_handled(&definition.encode_to_vec());
        definition.op.truncate(definition.op.iter().position(|op| op.output[0].name == "0").unwrap() + 1);
        definition.pipe_outputs.retain(|output| !output.name.parse::<u8>().is_ok_and(|index| index > 0));
        assert_handled(&without_unsupported(definition).encode_to_vec());
    }

    #[test]
    fn any_rocal_graph_is_handled(
        start in prop::sample::select(samples(".rocal")),
        renamed in prop::option::of((any::<Index>(), word(ROCAL_CLASSES))),
        changes in collection::vec((any::<Index>(), any::<Index>(), numbers()), 0..3),
        dims in prop::option::of(collection::vec(prop_oneof![0..300u64, any::<u64>()], 3..5)),
    ) {
        let mut definition = rocal::PipelineDef::decode(&start[..]).unwrap();
        for (operator, arg, floats) in changes {
            let args = &mut operator.get_mut(&mut definition.operators).args;
            if !args.is_empty() {
                let arg = arg.get_mut(args);
                *arg = rocal::Arguments { name: arg.name.clone(), instance_name: arg.instance_name.clone(), floats, ..Default::default() };
            }
        }
        if let Some((operator, class)) = renamed {
            operator.get_mut(&mut definition.operators).name = format!("{class}_9");
        }
        if let Some((output, dims)) = definition.operators.iter_mut().flat_map(|each| &mut each.outputs).last().zip(dims) {
            output.dims = dims;
        }
        assert_handled(&definition.encode_to_vec());
    }
}

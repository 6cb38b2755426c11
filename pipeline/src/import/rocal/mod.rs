//! Follows rocAL's operators in order. Each augmentation becomes the steps that compute RPP's formula.

mod colour;
mod geometry;
mod loader;
mod op;

use std::collections::HashMap;

use feedmill_proto::rocal::{InputOutput, OperatorDef, PipelineDef};

use self::op::Op;
use super::{
    Lowered, Refusal,
    builder::{Builder, Handle, args, label},
    refuse,
};
use crate::{Pipeline, PipelineError, limits};

type Lower = fn(&Op, &mut Builder) -> Lowered<Handle>;

/// Each class, how many inputs it has, and its arguments without the `_param` that some carry.
const CLASSES: &[(&str, usize, &str, Lower)] = &[
    ("ImageLoaderNode", 0, loader::ARGS, loader::images),
    ("ImageLoaderSingleShardNode", 0, loader::ARGS, loader::images),
    ("CopyNode", 1, "", |op, _| Ok(op.image().clone())),
    ("BrightnessNode", 1, "alpha beta", colour::brightness),
    ("ExposureNode", 1, "exposure_factor", colour::exposure),
    ("GammaNode", 1, "gamma", colour::gamma),
    ("ContrastNode", 1, "contrast_factor contrast_center", colour::contrast),
    ("ColorCastNode", 1, "alpha rgb", colour::color_cast),
    ("HueNode", 1, "hue", colour::hue),
    ("SaturationNode", 1, "saturation", colour::saturation),
    ("ColorTwistNode", 1, "alpha beta hue sat", colour::color_twist),
    ("ColorTemperatureNode", 1, "adjustment", colour::color_temperature),
    ("VignetteNode", 1, "sdev", colour::vignette),
    ("BlendNode", 2, "ratio", colour::blend),
    ("BlurNode", 1, "", colour::blur),
    ("JitterNode", 1, "kernel_size seed", colour::jitter),
    ("SnPNoiseNode", 1, "noise_prob salt_prob salt_value pepper_value seed", colour::salt_and_pepper),
    ("FlipNode", 1, "h_flag v_flag", geometry::flip),
    ("CropNode", 1, "crop_h crop_w crop_h_factor crop_w_factor x_drift y_drift", geometry::crop),
    (
        "CropMirrorNormalizeNode",
        1,
        "crop_h crop_w anchor_x anchor_y mean std_dev mirror",
        geometry::crop_mirror_normalize,
    ),
    (
        "CropResizeNode",
        1,
        "area area_factor aspect_ratio x_center_drift y_center_drift crop_h crop_w x_drift y_drift interpolation_type",
        geometry::crop_resize,
    ),
    ("ResizeCropMirrorNode", 1, "crop_h crop_w mirror interpolation_type", geometry::resize_crop_mirror),
    ("ResizeNode", 1, "dest_width dest_height scaling_mode max_size interpolation_type", geometry::resize),
    (
        "ResizeMirrorNormalizeNode",
        1,
        "dest_width dest_height scaling_mode max_size interpolation_type mean std_dev mirror",
        geometry::resize_mirror_normalize,
    ),
    ("RotateNode", 1, "angle interpolation_type", geometry::rotate),
    ("WarpAffineNode", 1, "x0 x1 y0 y1 o0 o1 interpolation_type", geometry::warp_affine),
];
/// Any augmentation may have it: 0 leaves a sample as it is.
const CONDITION: &str = "conditional_execution";

/// `None` is the result of an operator that was refused before there was any image.
type Tensors<'a> = HashMap<&'a str, Option<Handle>>;

pub(super) fn lower(definition: &PipelineDef) -> Result<Pipeline, PipelineError> {
    let mut builder = Builder::new("rocAL");
    builder.pipeline.batch_size = Some(definition.batch_size.try_into().unwrap_or(u32::MAX));
    builder.pipeline.seed = definition.seed.map(|seed| seed as u64);
    if definition.operators.len() > limits::STEPS {
        builder.report("the pipeline", Refusal(format!("it has over {} operators", limits::STEPS)));
        return builder.finish();
    }

    let (mut tensors, mut label_readers) = (Tensors::new(), Vec::new());
    for (index, operator) in definition.operators.iter().enumerate() {
        // One revision of rocAL lists its loader twice.
        let is_repeat = |earlier: &OperatorDef| {
            (op::class(earlier), &earlier.outputs, &earlier.args)
                == (op::class(operator), &operator.outputs, &operator.args)
        };
        if op::class(operator) == "LabelReader" {
            label_readers.push(operator);
        } else if !(operator.inputs.is_empty() && definition.operators[..index].last().is_some_and(is_repeat))
        {
            let result = lower_op(operator, &mut tensors, &mut builder);
            tensors.extend(operator.outputs.iter().map(|output| (output.name.as_str(), result.clone())));
        }
    }

    for (index, output) in definition.pipe_outputs.iter().enumerate().take(limits::OUTPUTS + 1) {
        if let Err(refusal) = add_output(output, &mut tensors, &mut builder) {
            builder.report(&format!("output {index}"), refusal);
        }
    }
    for (index, reader) in label_readers.into_iter().enumerate() {
        let read = if index == 0 {
            loader::labels(&Op::new(reader, Vec::new()), &mut builder)
        } else {
            refuse("it is a second label reader")
        };
        match read.and_then(|()| {
            builder.step("numbers", &[&Handle::field("label")], args![values = label(), dtype = "i32"])
        }) {
            Ok(labels) => builder.output("labels", &labels),
            Err(refusal) => builder.report(&reader.name, refusal),
        }
    }
    builder.finish()
}

/// Reports a tensor without a producer once, and then lets a decoded image stand in for it.
fn find<'a>(wanted: &'a InputOutput, tensors: &mut Tensors<'a>, builder: &mut Builder) -> Lowered<Handle> {
    if !tensors.contains_key(wanted.name.as_str()) {
        let reason = "no operator gives it. rocAL leaves out all loaders but the plain image loaders, so the file does not say how these images are read";
        builder.report(&format!("tensor {:?}", wanted.name), Refusal(reason.to_owned()));
    }
    match tensors.entry(&wanted.name).or_default() {
        Some(image) => Ok(image.clone()),
        missing => Ok(missing.insert(builder.decode(args![])?).clone()),
    }
}

fn lower_op<'a>(
    operator: &'a OperatorDef,
    tensors: &mut Tensors<'a>,
    builder: &mut Builder,
) -> Option<Handle> {
    let inputs = operator
        .inputs
        .iter()
        .take(3)
        .map(|input| find(input, tensors, builder))
        .collect::<Lowered<Vec<_>>>();
    let first = inputs.as_ref().ok().and_then(|inputs| inputs.first().cloned());
    let result = inputs.and_then(|inputs| lower_class(&Op::new(operator, inputs), builder));
    result.map_err(|refusal| builder.report(&format!("operator {}", operator.name), refusal)).ok().or(first)
}

fn lower_class(op: &Op, builder: &mut Builder) -> Lowered<Handle> {
    let class = op::class(op.definition);
    let Some(&(_, inputs, args, lower)) = CLASSES.iter().find(|(name, ..)| *name == class) else {
        return refuse(match class {
            "" => "rocAL wrote it without its class and its arguments, so the file does not say what it does",
            _ => "this class is not supported",
        });
    };
    if op.inputs.len() != inputs || op.definition.outputs.len() != 1 {
        return refuse(format!("it must have {inputs} inputs and one output"));
    }
    let is_known =
        |name: &str| args.split(' ').any(|known| known == name) || (inputs > 0 && name == CONDITION);
    for name in op.arg_names().filter(|name| !is_known(name)) {
        builder.report(
            &format!("operator {}", op.definition.name),
            Refusal(format!("its argument {name} is not supported")),
        );
    }
    let mut result = lower(op, builder)?;
    if op.has(CONDITION) && !op.is_unset(CONDITION) {
        let index = op.integer(CONDITION, [0.0, 1.0], builder)?.truth();
        result = builder.step("one_of", &[op.image(), &result], args![index = index])?;
    }
    match op.result_dtype()? {
        dtype if dtype == result.format.dtype => Ok(result),
        dtype => refuse(format!("RPP cannot make {} from {} here", dtype.name(), result.format.dtype.name())),
    }
}

/// Our operators take either layout, so only an output needs its own.
fn add_output<'a>(output: &'a InputOutput, tensors: &mut Tensors<'a>, builder: &mut Builder) -> Lowered<()> {
    let mut image = find(output, tensors, builder)?;
    let layout = op::layout(output)?;
    if layout != image.format.layout {
        image = builder.step("transpose", &[&image], args![layout = layout.name()])?;
    }
    builder.output("", &image);
    Ok(())
}

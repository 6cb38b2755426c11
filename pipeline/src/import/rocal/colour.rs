//! The augmentations that keep an image's size. Each range is the one that an unset parameter is drawn from.

use super::op::Op;
use crate::import::{
    Lowered,
    builder::{Builder, Given, Handle, args},
    number::Number,
    refuse,
};

const FACTOR: [f64; 2] = [0.1, 1.95];

fn apply(op: &Op, ours: &str, args: Vec<(&str, Given)>, builder: &mut Builder) -> Lowered<Handle> {
    builder.step(ours, &[op.image()], args)
}

/// Our own brightness and gamma truncate, as Pillow does, where RPP rounds.
pub(super) fn brightness(op: &Op, builder: &mut Builder) -> Lowered<Handle> {
    let code = "return clamp(rgb * params.a + params.b * (white / 255.0), vec3f(0.0), vec3f(white));";
    let args = args![
        code = code,
        a = op.number("alpha", FACTOR, builder)?,
        b = op.number("beta", [0.0, 25.0], builder)?
    ];
    apply(op, "wgsl", args, builder)
}

pub(super) fn gamma(op: &Op, builder: &mut Builder) -> Lowered<Handle> {
    let code = "let share = floor(clamp(rgb * (255.0 / white), vec3f(0.0), vec3f(255.0))) / 255.0;\n\
                return white * select(pow(share, params.a), vec3f(params.a == vec3f(0.0)), share == vec3f(0.0));";
    let args = args![code = code, a = op.number("gamma", [0.3, 7.0], builder)?];
    apply(op, "wgsl", args, builder)
}

pub(super) fn exposure(op: &Op, builder: &mut Builder) -> Lowered<Handle> {
    let args = args![stops = op.number("exposure_factor", [0.15, 0.95], builder)?];
    apply(op, "exposure", args, builder)
}

pub(super) fn contrast(op: &Op, builder: &mut Builder) -> Lowered<Handle> {
    let args = args![
        factor = op.number("contrast_factor", FACTOR, builder)?,
        center = op.number("contrast_center", [60.0, 90.0], builder)?
    ];
    apply(op, "contrast", args, builder)
}

pub(super) fn color_cast(op: &Op, builder: &mut Builder) -> Lowered<Handle> {
    let colours = op.list("rgb")?;
    let Some(&[red, green, blue]) =
        colours.first_chunk().filter(|first| colours.chunks(3).all(|colour| colour == *first))
    else {
        return refuse("rgb must be one colour for all samples");
    };
    // RPP's kernel applies blue to the first channel.
    let args = args![color = [blue, green, red], alpha = op.number("alpha", [0.0, 1.0], builder)?];
    apply(op, "color_cast", args, builder)
}

pub(super) fn hue(op: &Op, builder: &mut Builder) -> Lowered<Handle> {
    let args = args![hue = op.integer("hue", [-359.0, 359.0], builder)?];
    apply(op, "hsv_twist", args, builder)
}

pub(super) fn saturation(op: &Op, builder: &mut Builder) -> Lowered<Handle> {
    let args = args![saturation = op.number("saturation", [-0.5, 0.5], builder)?];
    apply(op, "hsv_twist", args, builder)
}

pub(super) fn color_twist(op: &Op, builder: &mut Builder) -> Lowered<Handle> {
    let args = args![
        brightness = op.number("alpha", FACTOR, builder)?,
        shift = op.number("beta", [0.1, 25.0], builder)?,
        hue = op.integer("hue", [5.0, 170.0], builder)?,
        saturation = op.number("sat", [0.1, 0.4], builder)?,
    ];
    apply(op, "hsv_twist", args, builder)
}

pub(super) fn color_temperature(op: &Op, builder: &mut Builder) -> Lowered<Handle> {
    let args = args![shift = op.integer("adjustment", [-99.0, 99.0], builder)?];
    apply(op, "color_temperature", args, builder)
}

pub(super) fn vignette(op: &Op, builder: &mut Builder) -> Lowered<Handle> {
    let args = args![intensity = op.number("sdev", [40.0, 60.0], builder)?];
    apply(op, "vignette", args, builder)
}

pub(super) fn blend(op: &Op, builder: &mut Builder) -> Lowered<Handle> {
    let code = "return clamp(params.a * rgb + (1.0 - params.a) * other, vec3f(0.0), vec3f(white));";
    let args = args![code = code, a = op.number("ratio", [0.1, 0.9], builder)?];
    builder.step("wgsl_pair", &[&op.inputs[0], &op.inputs[1]], args)
}

pub(super) fn blur(op: &Op, builder: &mut Builder) -> Lowered<Handle> {
    apply(op, "box_blur", args![window = 3.0], builder)
}

pub(super) fn jitter(op: &Op, builder: &mut Builder) -> Lowered<Handle> {
    let args = args![window = op.integer("kernel_size", [2.0, 5.0], builder)?];
    apply(op, "jitter", args, builder)
}

pub(super) fn salt_and_pepper(op: &Op, builder: &mut Builder) -> Lowered<Handle> {
    let in_levels = |share: Number| share * 255.0;
    let args = args![
        probability = op.number("noise_prob", [0.1, 1.0], builder)?,
        salt_share = op.number("salt_prob", [0.1, 1.0], builder)?,
        salt = in_levels(op.number("salt_value", [0.1, 1.0], builder)?),
        pepper = in_levels(op.number("pepper_value", [0.0, 0.5], builder)?),
    ];
    apply(op, "salt_and_pepper", args, builder)
}

//! Operators that change each channel's values on their own.

use super::{
    convert::{DTYPE, retyped},
    histogram::CONTRAST_ABOUT_MEAN,
};
use crate::{
    Family, Operator, Param, ParamKind,
    shader::Shader,
    types::{Image, Type},
};

pub const FACTOR: Param = Param::number("factor", "1 changes nothing.").at_least(0.0);

pub const BRIGHTNESS: Operator = Operator::new(
    "brightness",
    "Multiplies by a factor, and adds a shift.",
    "torchvision's adjust_brightness on a PIL image, exactly; rocAL's brightness, within 1 level.",
)
.params(&[FACTOR.default(&[1.0]), Param::number("shift", "In levels.").default(&[0.0])])
.code(Family::Pixel, "return scaled_from(vec3f(params.shift * (white / 255.0)), rgb, params.factor, white);");

const CONTRAST_ABOUT_LEVEL: Shader = Shader::new(
    "contrast about a level",
    Family::Pixel,
    "factor: f32, center: f32",
    "let center = params.center * (white / 255.0);
    return (rgb - center) * params.factor + center;",
)
.clamping();

pub const CONTRAST: Operator = Operator::new(
    "contrast",
    "Scales the distance from a level, or from the image's mean grey.",
    "torchvision's adjust_contrast on a PIL image, exactly; with center, rocAL's contrast, within 1 level.",
)
.params(&[
    FACTOR,
    Param::number("center", "In levels. If left out, the mean grey of an 8-bit image.").optional(),
])
.result(|args, inputs| {
    if args.has("center") { inputs[0].image() } else { inputs[0].image_with_levels() }.map(Type::Image)
})
.trace(&[CONTRAST_ABOUT_LEVEL, CONTRAST_ABOUT_MEAN], |args, canvas| match args.optional("center") {
    Some(center) => canvas.call(&CONTRAST_ABOUT_LEVEL, &[args.number("factor"), center]),
    None => canvas.call(&CONTRAST_ABOUT_MEAN, &[args.number("factor")]),
});

const GAIN: Shader =
    Shader::new("exposure", Family::Pixel, "gain: f32", "return rgb * params.gain;").clamping();

pub const EXPOSURE: Operator =
    Operator::new("exposure", "Multiplies by 2 to the power of stops.", "RPP's formula, exactly.")
        .params(&[Param::number("stops", "0 changes nothing.").within(-64.0, 64.0)])
        .trace(&[GAIN], |args, canvas| canvas.call(&GAIN, &[libm::exp2(args.number("stops"))]));

pub const GAMMA: Operator = Operator::new(
    "gamma",
    "Raises values, on the scale from 0 to 1, to a power.",
    "torchvision's adjust_gamma and rocAL's gamma, within 1 level.",
)
.params(&[
    Param::number("gamma", "Above 1 darkens.").within(0.0, 100.0),
    Param::number("gain", "Multiplies the result.").at_least(0.0).default(&[1.0]),
])
.code(
    Family::Pixel,
    "let powered = select(pow(rgb / white, vec3f(params.gamma)), vec3f(f32(params.gamma == 0.0)), rgb <= vec3f(0.0));
    return truncated(select(1.0, 255.999, white > 1.0) * params.gain * powered, white);",
);

pub const INVERT: Operator = Operator::new("invert", "Makes the negative.", "Pillow, exactly.")
    .code(Family::Pixel, "return white - rgb;");

pub const POSTERIZE: Operator =
    Operator::new("posterize", "Keeps the top bits of each level.", "Pillow, exactly.")
        .params(&[Param::integer("bits", "How many to keep.").within(0.0, 8.0)])
        .needs_levels()
        .code(Family::Pixel, "return vec3f(vec3u(rgb) & vec3u(0xFF00u >> u32(params.bits)));");

pub const SOLARIZE: Operator =
    Operator::new("solarize", "Inverts each value at or above a threshold.", "Pillow, exactly.")
        .params(&[Param::number("threshold", "In levels.").within(0.0, 256.0).default(&[128.0])])
        .code(
            Family::Pixel,
            "return select(rgb, white - rgb, rgb >= vec3f(params.threshold * (white / 255.0)));",
        );

pub const LOOKUP_TABLE: Operator =
    Operator::new("lookup_table", "Replaces each level by its entry in a table.", "Pillow's point, exactly.")
        .params(&[
            Param::new("table", ParamKind::List(&[256, 768]), "For all channels, or for each in turn."),
            DTYPE.optional(),
        ])
        .result(|args, inputs| {
            inputs[0]
                .image_with_levels()
                .map(|input| Type::Image(Image { format: retyped(args, input.format), ..input }))
        })
        .unclamped()
        .code(
            Family::Pixel,
            "let index = (vec3u(rgb) + vec3u(0u, 256u, 512u)) % list_length;
    return vec3f(list(index.r), list(index.g), list(index.b));",
        );

pub const VIGNETTE: Operator =
    Operator::new("vignette", "Darkens towards the corners.", "rocAL's formula, within 1 level.")
        .params(&[Param::number("intensity", "Higher is darker.").at_least(0.0)])
        .code(
            Family::Placed,
            "let from_middle = vec2f(at - size / 2) / f32(max(max(size.x, size.y) / 2, 1));
    return rgb * exp(-0.25 * params.intensity * dot(from_middle, from_middle));",
        );

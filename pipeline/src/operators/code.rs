//! The operators that run a user's own code.

use super::{
    compose::alike,
    convert::{DTYPE, LAYOUT, converted},
};
use crate::{
    Family, Format, Operator, Param, ParamKind,
    args::Args,
    error::Problem,
    types::{Image, Type},
};

const OWN: &str = "Your own. 8-bit results are rounded and clamped; floats are not.";

const fn free(name: &'static str) -> Param {
    Param::per_channel(name, "A vec3f that the code finds in params.").default(&[0.0])
}

const PARAMS: &[Param] = &[
    Param::new(
        "code",
        ParamKind::Text,
        "The body of a WGSL function that returns the new pixel, such as \"return rgb.bgr;\".",
    ),
    free("a"),
    free("b"),
    free("c"),
    free("d"),
    DTYPE.optional(),
    LAYOUT.optional(),
    Param::integer("channels", "1 or 3. The input's if left out.").within(1.0, 3.0).optional().fixed(),
];

fn result(args: &Args, input: Image) -> Result<Type, Problem> {
    match args.optional("channels").map_or(input.format.channels, |channels| channels as usize) {
        2 => Err(Problem::new("channels is 2", "give 1 or 3")),
        channels => {
            Ok(Type::Image(Image { format: Format { channels, ..converted(args, input.format) }, ..input }))
        }
    }
}

pub const WGSL: Operator = Operator::new(
    "wgsl",
    "Runs your own code on each pixel, fused like any other step. docs/pipelines.md says what it may use.",
    OWN,
)
.params(PARAMS)
.result(|args, inputs| result(args, inputs[0].image()?))
.unclamped()
.code(Family::Placed, "");

pub const WGSL_PAIR: Operator = Operator::new(
    "wgsl_pair",
    "Like wgsl, and the code also has `other`, the pixel of a second image of the same size.",
    OWN,
)
.inputs(2, 2)
.params(PARAMS)
.result(|args, inputs| result(args, alike(inputs)?))
.unclamped()
.code(Family::Mix, "");

pub const WGSL_TABLE: Operator = Operator::new(
    "wgsl_table",
    "Replaces each `level` of an 8-bit image by what your code returns for it. The columns of `statistics()` are \
     the channels' lowest and highest levels, means and variances.",
    OWN,
)
.params(PARAMS)
.result(|args, inputs| result(args, inputs[0].image_with_levels()?))
.unclamped()
.code(Family::Remap, "");

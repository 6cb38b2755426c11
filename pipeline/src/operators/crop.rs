//! Operators that keep, add or mirror whole pixels.

use crate::{
    Action, Family, Operator, Param, ParamKind, Rect, Size, args::Args, canvas::Canvas, error::Problem,
    limits, shader::Shader, types::Type,
};

const FARTHEST: f64 = 1e10;
pub const TOP: Param = Param::integer("top", "The window's first row. Centred if left out.")
    .within(-FARTHEST, FARTHEST)
    .optional();
pub const LEFT: Param = Param { name: "left", doc: "The window's first column. Centred if left out.", ..TOP };
pub const FILL: Param =
    Param::per_channel("fill", "The colour outside the image, in the image's units.").default(&[0.0]);
pub const MODE: Param = Param::choice(
    "mode",
    &["fill", "edge", "reflect", "symmetric"],
    "What lies outside the image: the fill, its edge, or its mirror image without or with the edge.",
);
const PADDING: Param = Param::new(
    "padding",
    ParamKind::List(&[1, 2, 4]),
    "Pixels to add: on all sides, [x, y], or [left, top, right, bottom].",
)
.within(0.0, limits::SIDE as f64)
.default(&[0.0]);

const EXTEND: Shader = Shader::new(
    "extend",
    Family::Gather,
    "origin: vec2i, mode: i32, fill: vec3f",
    "let place = at + params.origin;
    if params.mode >= 2 {
        return fetch(mirrored(place, params.mode == 3));
    }
    return select(params.fill, fetch(place), params.mode == 1 || is_inside(place));",
);

/// Keeps a window, with the arguments `mode` and `fill` for what lies outside the image.
fn keep(args: &Args, canvas: &mut Canvas, window: Rect) {
    let (mode, [red, green, blue]) = (args.number("mode"), args.numbers("fill"));
    if window.lies_within(canvas.size()) || [mode, red, green, blue] == [0.0; 4] {
        return canvas.apply(Action::Crop(window));
    }
    let [left, top] = [window.left, window.top].map(|start| (start as f64).clamp(-1e9, 1e9));
    canvas.run(canvas.prepare(&EXTEND, &[left, top, mode, red, green, blue]), window.size);
}

pub const CROP: Operator =
    Operator::new("crop", "Keeps a window.", "torchvision's CenterCrop and crop, exactly.")
        .params(&[Param::size("The window's size."), TOP, LEFT, MODE, FILL])
        .result(resized)
        .trace(&[EXTEND], |args, canvas| {
            keep(args, canvas, window(args, canvas.size(), args.size().expect("it is required")))
        });

/// The result of an operator whose argument `size`, if given, is its result's size.
pub fn resized(args: &Args, inputs: &[&Type]) -> Result<Type, Problem> {
    let image = inputs[0].image()?;
    Ok(image.sized(args.constant_size(image.size)))
}

/// The window that the arguments `top` and `left` place.
pub fn window(args: &Args, image: Size, size: Size) -> Rect {
    let top = args.optional("top").map_or(centred(image.height, size.height), |top| top as i64);
    let left = args.optional("left").map_or(centred(image.width, size.width), |left| left as i64);
    Rect { left, top, size }
}

/// torchvision rounds a centred origin half to even, but puts an odd pixel of padding at the far end.
fn centred(image: u32, window: u32) -> i64 {
    let half_spare = (f64::from(image) - f64::from(window)) / 2.0;
    (if window > image { half_spare.trunc() } else { half_spare.round_ties_even() }) as i64
}

/// The window around the image that the argument `padding` makes.
fn padded(args: &Args, image: Size) -> Rect {
    let [left, top, right, bottom] = args.numbers("padding").map(|pixels| pixels as u32);
    let size = Size {
        width: image.width.saturating_add(left + right),
        height: image.height.saturating_add(top + bottom),
    };
    Rect { left: -i64::from(left), top: -i64::from(top), size }
}

pub const RANDOM_CROP: Operator = Operator::new(
    "random_crop",
    "Pads the image, and keeps a window at a random place. An image that is still too small is padded further.",
    "torchvision's RandomCrop with pad_if_needed: the same distribution of windows.",
)
.params(&[Param::size("The window's size."), PADDING, MODE, FILL])
.result(resized)
.trace(&[EXTEND], |args, canvas| {
    let (size, within) = (args.size().expect("it is required"), padded(args, canvas.size()));
    let mut draws = args.draws("");
    let mut start = |first: i64, room: u32, len: u32| {
        let spare = i64::from(room) - i64::from(len);
        first + draws.integer(spare.min(0), spare.max(0))
    };
    let top = start(within.top, within.size.height, size.height);
    let left = start(within.left, within.size.width, size.width);
    keep(args, canvas, Rect { left, top, size });
});

pub const PAD: Operator = Operator::new(
    "pad",
    "Adds borders, and then more on the right and at the bottom to reach a size or a multiple.",
    "torchvision's Pad, exactly.",
)
.params(&[
    PADDING,
    Param::size("The smallest size of the result.").optional(),
    Param::integer("multiple", "Make both sides multiples of this.")
        .within(1.0, limits::SIDE as f64)
        .default(&[1.0]),
    MODE,
    FILL,
])
.result(|args, inputs| {
    let image = inputs[0].image()?;
    let size = image.size.filter(|_| args.are_constant(&["padding", "size", "multiple"]));
    Ok(image.sized(size.map(|size| padded_further(args, size).size)))
})
.trace(&[EXTEND], |args, canvas| keep(args, canvas, padded_further(args, canvas.size())));

fn padded_further(args: &Args, image: Size) -> Rect {
    let window = padded(args, image);
    let least = args.size().unwrap_or(window.size);
    let grown = |side: u32, least: u32| {
        side.max(least).checked_next_multiple_of(args.number("multiple") as u32).unwrap_or(side)
    };
    Rect {
        size: Size {
            width: grown(window.size.width, least.width),
            height: grown(window.size.height, least.height),
        },
        ..window
    }
}

pub const FLIP: Operator = Operator::new("flip", "Mirrors the image.", "Pillow, exactly.")
    .params(&[
        Param::flag("horizontal", "Swap left and right.").optional(),
        Param::flag("vertical", "Swap top and bottom.").optional(),
    ])
    .result(|args, inputs| {
        if !args.has("horizontal") && !args.has("vertical") {
            let fix = "set horizontal or vertical, to true or to {\"coin\": 0.5}";
            return Err(Problem::new("it has no direction", fix));
        }
        inputs[0].image().map(Type::Image)
    })
    .trace(&[], |args, canvas| {
        canvas.apply(Action::Flip { horizontal: args.flag("horizontal"), vertical: args.flag("vertical") });
    });

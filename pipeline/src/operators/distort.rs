//! Warps that are no matrix.

use super::{
    crop::FILL,
    warp::{BORDER, FILTER},
};
use crate::{Family, Operator, Param, ParamKind};

const FORMULA: &str = "rocAL's formula, except where f32 rounding picks the neighbouring pixel.";

pub const FISHEYE: Operator = Operator::new("fisheye", "Bulges the image into an ellipse, and leaves the corners black.", FORMULA)
    .unclamped()
    .code(
        Family::Gather,
        "let from_middle = 2.0 * vec2f(at) / vec2f(size) - 1.0;
    let radius = length(from_middle);
    let stretch = (radius + 1.0 - sqrt(max(1.0 - radius * radius, 0.0))) / (2.0 * max(radius, 1e-9));
    return select(fetch(vec2i((from_middle * stretch + 1.0) * vec2f(size) / 2.0 + 1e-3)), vec3f(0.0), radius > 1.0);",
    );

pub const LENS_CORRECTION: Operator = Operator::new(
    "lens_correction",
    "Undoes a camera's radial and tangential distortion.",
    "OpenCV's camera model, within 1 level.",
)
.params(&[
    Param::pair("focal", "The focal lengths, in pixels.").at_least(1e-3),
    Param::pair("center", "The principal point, in pixels from the first pixel's centre."),
    Param::new("distortion", ParamKind::List(&[4, 5, 8]), "k1, k2, p1, p2, then k3, then k4, k5, k6."),
    FILTER.default_choice("linear"),
    BORDER.default_choice("blend"),
    FILL,
])
.unclamped()
.code(
    Family::Gather,
    "let ray = (vec2f(at) - params.center) / params.focal;
    let square = dot(ray, ray);
    let powers = vec3f(square, square * square, square * square * square);
    let above = vec3f(list(0u), list(1u), select(0.0, list(4u), list_length > 4u));
    let below = select(vec3f(0.0), vec3f(list(5u), list(6u), list(7u)), list_length > 5u);
    let tangential = vec2f(list(2u), list(3u));
    let bent = ray * (1.0 + dot(above, powers)) / (1.0 + dot(below, powers))
        + 2.0 * ray.x * ray.y * tangential + tangential.yx * (square + 2.0 * ray * ray);
    return sample(bent * params.focal + params.center + 0.5, params.method, params.border, params.fill, white);",
);

pub const WATER: Operator = Operator::new("water", "Ripples the image: x moves by a sine of y, and y by a cosine of x.", FORMULA)
    .params(&[
        Param::pair("amplitude", "In pixels."),
        Param::pair("frequency", "In radians per pixel.").within(-1000.0, 1000.0),
        Param::pair("phase", "In radians.").within(-1e6, 1e6).default(&[0.0]),
        FILL,
    ])
    .unclamped()
    .code(
        Family::Gather,
        "// Drivers promise an accurate sine only within half a turn of 0.
    let turns = (params.frequency * vec2f(at.yx) + params.phase) / 6.28318531;
    let angle = (turns - round(turns)) * 6.28318531;
    return sample(vec2f(at) + 0.5 + params.amplitude * vec2f(sin(angle.x), cos(angle.y)), 0, 0, params.fill, white);",
    );

pub const JITTER: Operator = Operator::new(
    "jitter",
    "Takes each pixel from a random place near it.",
    "rocAL's rule, with our own draws.",
)
.params(&[Param::integer("window", "The side of the square around a pixel.")
    .within(1.0, 1024.0)
    .default(&[3.0])])
.unclamped()
.code(
    Family::Gather,
    "return fetch(at + vec2i(random(seed, at, 0u).xy * f32(params.window)) - params.window / 2);",
);

pub const GLITCH: Operator = Operator::new(
    "glitch",
    "Reads each channel from a place of its own. Where that is outside the image, the channel stays.",
    "The formula, exactly.",
)
.params(&[
    Param::pair("red", "Where red is read from, in whole pixels.").within(-1e6, 1e6).default(&[0.0]),
    Param::pair("green", "Likewise.").within(-1e6, 1e6).default(&[0.0]),
    Param::pair("blue", "Likewise.").within(-1e6, 1e6).default(&[0.0]),
])
.unclamped()
.code(
    Family::Gather,
    "let red = at + vec2i(params.red);
    let green = at + vec2i(params.green);
    let blue = at + vec2i(params.blue);
    let moved = vec3f(fetch(red).r, fetch(green).g, fetch(blue).b);
    return select(fetch(at), moved, vec3(is_inside(red), is_inside(green), is_inside(blue)));",
);

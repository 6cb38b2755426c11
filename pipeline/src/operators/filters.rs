//! Operators that read a pixel's neighbours.

use super::{
    crop::{FILL, MODE},
    tone::FACTOR,
};
use crate::{
    Call, DType, Family, Operator, Param, ParamKind, args::Args, canvas::Canvas, error::Problem,
    shader::Shader, types::Type,
};

const MOST_TAPS: f64 = 255.0;

const fn window(most: f64) -> Param {
    Param::integer("window", "The side of the square around a pixel; an even one grows by 1.")
        .within(1.0, most)
}

macro_rules! convolution {
    ($name:literal, $direction:literal) => {
        Shader::new(
            $name,
            Family::Gather,
            "reflects: i32",
            concat!(
                "var sum = vec3f(0.0);
    for (var tap = 0u; tap < list_length; tap++) {
        var place = at + ",
                $direction,
                " * (i32(tap) - i32(list_length / 2u));
        if params.reflects != 0 && !is_inside(place) {
            place = mirrored(place, false);
        }
        sum += list(tap) * fetch(place);
    }
    return sum;"
            ),
        )
    };
}
/// The rows' sums are kept as floats, so that a pixel is rounded once.
const ALONG_ROWS: Shader = convolution!("convolve rows", "vec2i(1, 0)").typed(None, Some(DType::F32));
const ALONG_COLUMNS: Shader = convolution!("convolve columns", "vec2i(0, 1)").typed(Some(DType::F32), None);

fn convolve(canvas: &mut Canvas, weights: [Vec<f64>; 2], reflects: bool) {
    for (shader, weights) in [ALONG_ROWS, ALONG_COLUMNS].iter().zip(weights) {
        let total: f64 = weights.iter().sum();
        let list = weights.iter().map(|weight| (weight / total) as f32).collect();
        canvas.filter(Call { list, ..canvas.prepare(shader, &[reflects.into()]) }, weights.len());
    }
}

pub const BOX_BLUR: Operator = Operator::new(
    "box_blur",
    "Takes the mean of a square. The edge is repeated.",
    "Pillow's BoxBlur, within 1 level.",
)
.params(&[window(MOST_TAPS).default(&[3.0])])
.trace(&[ALONG_ROWS, ALONG_COLUMNS], |args, canvas| {
    let ones = vec![1.0; args.number("window") as usize | 1];
    convolve(canvas, [ones.clone(), ones], false);
});

pub const GAUSSIAN_BLUR: Operator = Operator::new(
    "gaussian_blur",
    "Blurs with a Gaussian. The image is reflected at its edges.",
    "torchvision's and DALI's gaussian_blur, within 1 level.",
)
.params(&[
    Param::pair("sigma", "The deviation, in pixels.").within(1e-3, 1000.0),
    Param::pair(
        "window",
        "The taps; an even number grows by 1. If left out, three deviations each way, up to 255 taps.",
    )
    .within(1.0, MOST_TAPS)
    .optional(),
])
.trace(&[ALONG_ROWS, ALONG_COLUMNS], |args, canvas| {
    // The taps further out add up to less than a tenth of a level, or than f32's rounding.
    let deviations = if canvas.format().dtype.has_levels() { 4.0 } else { 6.0 };
    convolve(canvas, [0, 1].map(|axis| gaussian(args, axis, deviations)), true)
});

fn gaussian(args: &Args, axis: usize, deviations: f64) -> Vec<f64> {
    let sigma = args.numbers::<2>("sigma")[axis];
    let taps = if args.has("window") {
        args.numbers::<2>("window")[axis]
    } else {
        (2.0 * (3.0 * sigma).ceil() + 1.0).min(MOST_TAPS)
    };
    let reach = (taps as i32 / 2).min((deviations * sigma) as i32);
    (-reach..=reach).map(|tap| libm::exp(-0.5 * (f64::from(tap) / sigma).powi(2))).collect()
}

/// With four pixels to a thread, this keeps within lavapipe's limit on iterations.
const MOST_WEIGHTS: usize = 4096;

pub const CONVOLVE: Operator = Operator::new(
    "convolve",
    "Sums each pixel's neighbours with the given weights, which are not flipped. Floats are not clamped.",
    "DALI's filter, within 1 level.",
)
.params(&[
    Param::new("kernel", ParamKind::List(&[]), "Up to 4,096 weights, row by row."),
    Param::integer("width", "The weights in a row.").within(1.0, MOST_WEIGHTS as f64),
    Param::pair("anchor", "The weight that lies on the pixel itself.").within(0.0, MOST_WEIGHTS as f64),
    MODE.default_choice("reflect"),
    FILL,
])
.result(|args, inputs| match args.list("kernel").len() {
    ..=MOST_WEIGHTS => inputs[0].image().map(Type::Image),
    count => Err(Problem::new(format!("kernel has {count} weights"), format!("give up to {MOST_WEIGHTS}"))),
})
.unclamped()
.code(
    Family::Gather,
    "var sum = vec3f(0.0);
    for (var tap = 0; tap < i32(list_length); tap++) {
        var place = at + vec2i(tap % params.width, tap / params.width) - vec2i(params.anchor);
        if params.mode >= 2 && !is_inside(place) {
            place = mirrored(place, params.mode == 3);
        }
        sum += list(u32(tap)) * select(params.fill, fetch(place), params.mode != 0 || is_inside(place));
    }
    return sum;",
)
.trace(&[], |args, canvas| {
    let call = canvas.prepare_own(args);
    let weights = call.list.len();
    canvas.filter(call, 3 * weights);
});

pub const SHARPNESS: Operator = Operator::new(
    "sharpness",
    "Scales each pixel's distance from a smoothed copy. The outermost pixels stay.",
    "torchvision's adjust_sharpness: exactly on a PIL image, within 1e-5 on floats.",
)
.params(&[FACTOR])
.code(
    Family::Gather,
    "let own = fetch(at);
    if any(at == vec2i(0)) || any(at == size - 1) {
        return own;
    }
    var sum = 4.0 * own;
    for (var tap = 0; tap < 9; tap++) {
        sum += fetch(at + vec2i(tap % 3, tap / 3) - 1);
    }
    return enhance(select(sum / 13.0, round(sum / 13.0), white > 1.0), own, params.factor, white);",
);

pub const MEDIAN: Operator = Operator::new(
    "median",
    "Takes each channel's median over a square. The edge is repeated.",
    "Pillow's MedianFilter, exactly.",
)
.params(&[window(15.0).default(&[3.0])])
.needs_levels()
.code(
    Family::Gather,
    "// Settles the median's bits from the top, by counting the neighbours below each candidate.
    let reach = params.window / 2;
    let side = 2 * reach + 1;
    var median = vec3f(0.0);
    for (var bit = 128.0; bit >= 1.0; bit /= 2.0) {
        var below = vec3i(0);
        for (var y = -reach; y <= reach; y++) {
            for (var x = -reach; x <= reach; x++) {
                below += vec3i(fetch(at + vec2i(x, y)) < median + bit);
            }
        }
        median += select(vec3f(0.0), vec3f(bit), below <= vec3i(side * side / 2));
    }
    return median;",
)
.trace(&[], |args, canvas| {
    let side = args.number("window") as usize | 1;
    canvas.filter(canvas.prepare_own(args), 8 * side * side);
});

const EXTREME: Shader = Shader::new(
    "erode or dilate",
    Family::Gather,
    "direction: vec2i, reach: i32, sign: f32",
    "var largest = params.sign * fetch(at);
    for (var tap = -params.reach; tap <= params.reach; tap++) {
        largest = max(largest, params.sign * fetch(at + tap * params.direction));
    }
    return params.sign * largest;",
);

fn extreme(args: &Args, canvas: &mut Canvas, sign: f64) {
    for [x, y] in [[1.0, 0.0], [0.0, 1.0]] {
        let window = args.number("window");
        canvas.filter(canvas.prepare(&EXTREME, &[x, y, window / 2.0, sign]), window as usize);
    }
}

pub const ERODE: Operator =
    Operator::new("erode", "Takes each channel's minimum over a square.", "Pillow's MinFilter, exactly.")
        .params(&[window(MOST_TAPS).default(&[3.0])])
        .trace(&[EXTREME], |args, canvas| extreme(args, canvas, -1.0));

pub const DILATE: Operator =
    Operator::new("dilate", "Takes each channel's maximum over a square.", "Pillow's MaxFilter, exactly.")
        .params(ERODE.params)
        .trace(&[EXTREME], |args, canvas| extreme(args, canvas, 1.0));

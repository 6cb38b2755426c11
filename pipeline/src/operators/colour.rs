//! Operators that mix a pixel's channels.

use super::{
    histogram::CONTRAST_ABOUT_MEAN,
    tone::{BRIGHTNESS, FACTOR},
};
use crate::{
    Family, Format, Operator, Param, ParamKind,
    canvas::Canvas,
    error::Problem,
    shader::Shader,
    types::{Image, Type},
};

/// Pillow's trip through 8-bit HSV. Where the hue is a whole number, its floats fall short of it for those in the mask.
const SHIFT_LEVEL_HUE: Shader = Shader::new(
    "hue in levels",
    Family::Pixel,
    "shift: i32",
    "let levels = vec3i(rgb);
    let value = max(levels.r, max(levels.g, levels.b));
    let spread = value - min(levels.r, min(levels.g, levels.b));
    let sixths = select(select(4 * spread + levels.r - levels.g, 2 * spread + levels.b - levels.r, levels.g == value), levels.g - levels.b, levels.r == value);
    let scaled = u32(select(sixths, sixths + 6 * spread, sixths < 0)) * 85u;
    let divisor = u32(max(2 * spread, 1));
    let exact = scaled / divisor;
    let masks = select(vec4u(0xFFFFFFFEu, 0u, 0x11000000u, 0x111u), vec4u(0x222AAAAAu, 0x23232222u, 0x22222u, 0u), exact >= 128u);
    let falls_short = u32(exact * divisor == scaled) & (masks[exact / 32u % 4u] >> (exact % 32u));
    let hue = i32((exact - falls_short + u32(params.shift)) & 255u) * 6;
    let saturation = spread * 255 / max(value, 1);
    let around = (hue + vec3i(0, 1020, 510)) % 1530;
    let missing = 255 - clamp(abs(around - 765) - 255, vec3i(0), vec3i(255));
    return vec3f((2 * value * (65025 - saturation * missing) + 65025) / 130050);",
);

const TWIST_HSV: Shader = Shader::new(
    "hsv_twist",
    Family::Pixel,
    "turns: f32, saturation: f32, factor: f32, shift: f32",
    "let hsv = rgb_to_hsv(rgb);
    let twisted = hsv_to_rgb(vec3f(hsv.x + params.turns, saturate(hsv.y * params.saturation), hsv.z));
    return twisted * params.factor + params.shift * (white / 255.0);",
)
.clamping();

fn shift_hue(canvas: &mut Canvas, turns: f64) {
    if canvas.format().dtype.has_levels() {
        canvas.call(&SHIFT_LEVEL_HUE, &[turns * 255.0]);
    } else {
        canvas.call(&TWIST_HSV, &[turns, 1.0, 1.0, 0.0]);
    }
}

pub const HUE: Operator = Operator::new(
    "hue",
    "Turns the hue.",
    "torchvision's adjust_hue: exactly on a PIL image, within 1e-5 on floats.",
)
.params(&[Param::number("shift", "In turns.").within(-0.5, 0.5)])
.trace(&[SHIFT_LEVEL_HUE, TWIST_HSV], |args, canvas| shift_hue(canvas, args.number("shift")));

pub const SATURATION: Operator = Operator::new(
    "saturation",
    "Scales each pixel's distance from its grey.",
    "torchvision's adjust_saturation: exactly on a PIL image, within 1e-3 on floats.",
)
.params(&[FACTOR])
.code(Family::Pixel, "return enhance(vec3f(luma(rgb, white)), rgb, params.factor, white);");

const fn jitter(name: &'static str) -> Param {
    Param::interval(name, "The range of its factor. It is not changed if left out.").at_least(0.0).optional()
}

pub const COLOR_JITTER: Operator = Operator::new(
    "color_jitter",
    "Changes brightness, contrast, saturation and hue by random amounts, in a random order.",
    "torchvision's ColorJitter: the same distribution, and for each draw exactly its pixels.",
)
.params(&[
    jitter("brightness"),
    jitter("contrast"),
    jitter("saturation"),
    Param::interval("hue", "The range of its shift, in turns.").within(-0.5, 0.5).optional(),
])
.needs_levels()
.trace(&[BRIGHTNESS.shader(), CONTRAST_ABOUT_MEAN, SATURATION.shader(), SHIFT_LEVEL_HUE], |args, canvas| {
    let mut draws = args.draws("");
    let mut left = vec!["brightness", "contrast", "saturation", "hue"];
    left.retain(|name| args.has(name));
    while !left.is_empty() {
        let name = left.remove(draws.integer(0, left.len() as i64 - 1) as usize);
        let [low, high] = args.numbers(name);
        let amount = draws.uniform(low, high);
        match name {
            "brightness" => canvas.call(&BRIGHTNESS.shader(), &[amount, 0.0]),
            "contrast" => canvas.call(&CONTRAST_ABOUT_MEAN, &[amount]),
            "saturation" => canvas.call(&SATURATION.shader(), &[amount]),
            _ => shift_hue(canvas, amount),
        }
    }
});

const COLOUR_MATRIX: Shader = Shader::new(
    "color_twist",
    Family::Pixel,
    "red: vec3f, green: vec3f, blue: vec3f, offset: f32",
    "return vec3f(dot(params.red, rgb), dot(params.green, rgb), dot(params.blue, rgb)) + params.offset;",
);

type Matrix = [[f64; 3]; 3];
const TO_YIQ: Matrix = [[0.299, 0.587, 0.114], [0.596, -0.274, -0.321], [0.211, -0.523, 0.311]];

fn product(a: Matrix, b: Matrix) -> Matrix {
    a.map(|row| [0, 1, 2].map(|column| (0..3).map(|inner| row[inner] * b[inner][column]).sum()))
}

fn inverse(matrix: Matrix) -> Matrix {
    let entry = |row: usize, column: usize| matrix[row % 3][column % 3];
    let cofactor = |row: usize, column: usize| {
        entry(row + 1, column + 1) * entry(row + 2, column + 2)
            - entry(row + 1, column + 2) * entry(row + 2, column + 1)
    };
    let determinant: f64 = (0..3).map(|column| entry(0, column) * cofactor(0, column)).sum();
    [0, 1, 2].map(|row| [0, 1, 2].map(|column| cofactor(column, row) / determinant))
}

const fn scaling(name: &'static str) -> Param {
    Param::number(name, FACTOR.doc).default(&[1.0])
}
const DEGREES: Param = Param::number("hue", "In degrees.").within(-1e6, 1e6).default(&[0.0]);

pub const COLOR_TWIST: Operator = Operator::new(
    "color_twist",
    "Turns and scales the chroma in YIQ, then applies contrast about mid-grey and brightness, as one matrix. \
     Floats are not clamped.",
    "DALI's color_twist, within 1 level.",
)
.params(&[scaling("brightness"), scaling("contrast"), scaling("saturation"), DEGREES])
.trace(&[COLOUR_MATRIX], |args, canvas| {
    let (brightness, contrast, angle) =
        (args.number("brightness"), args.number("contrast"), args.number("hue").to_radians());
    let [sin, cos] = [libm::sin(angle), libm::cos(angle)].map(|part| part * args.number("saturation"));
    let matrix =
        product(inverse(TO_YIQ), product([[1.0, 0.0, 0.0], [0.0, cos, sin], [0.0, -sin, cos]], TO_YIQ));
    let grey = if canvas.format().dtype.has_levels() { 128.0 } else { 0.5 };
    let entries = matrix.as_flattened().iter().map(|entry| entry * brightness * contrast);
    canvas.call(&COLOUR_MATRIX, &entries.chain([brightness * grey * (1.0 - contrast)]).collect::<Vec<_>>());
});

pub const HSV_TWIST: Operator = Operator::new(
    "hsv_twist",
    "Turns the hue and scales the saturation in HSV, then multiplies by brightness and adds a shift.",
    "rocAL's colour twist, hue and saturation, within 1 level.",
)
.params(&[
    DEGREES,
    scaling("saturation"),
    scaling("brightness"),
    Param::number("shift", "In levels.").default(&[0.0]),
])
.trace(&[TWIST_HSV], |args, canvas| {
    let turns = args.number("hue").rem_euclid(360.0) / 360.0;
    canvas.call(
        &TWIST_HSV,
        &[turns, args.number("saturation"), args.number("brightness"), args.number("shift")],
    );
});

pub const COLOR_CAST: Operator =
    Operator::new("color_cast", "Blends with one colour.", "rocAL's formula, within 1 level.")
        .params(&[
            Param::per_channel("color", "Red, green and blue, in levels.").within(0.0, 255.0),
            Param::number("alpha", "The image's share.").at_least(0.0),
        ])
        .code(
            Family::Pixel,
            "return params.alpha * rgb + (1.0 - params.alpha) * params.color * (white / 255.0);",
        );

pub const COLOR_TEMPERATURE: Operator =
    Operator::new("color_temperature", "Adds to red what it takes from blue.", "rocAL's formula, exactly.")
        .params(&[Param::number("shift", "In levels; above 0 is warmer.").within(-255.0, 255.0)])
        .code(Family::Pixel, "return rgb + vec3f(1.0, 0.0, -1.0) * params.shift * (white / 255.0);");

pub const GRAYSCALE: Operator =
    Operator::new("grayscale", "Keeps only the luma.", "Pillow's conversion to L, exactly.")
        .params(&[Param::integer("channels", "1, or 3 equal ones.").within(1.0, 3.0).default(&[3.0]).fixed()])
        .result(|args, inputs| match (inputs[0].image()?, args.number("channels") as usize) {
            (_, 2) => Err(Problem::new("channels is 2", "give 1 or 3")),
            (image, channels) => {
                Ok(Type::Image(Image { format: Format { channels, ..image.format }, ..image }))
            }
        })
        .unclamped()
        .code(Family::Pixel, "return vec3f(luma(rgb, white));");

const REORDER: Shader = Shader::new(
    "channel_order",
    Family::Pixel,
    "order: vec3i",
    "return select(select(rgb.bbb, rgb.ggg, params.order == vec3i(1)), rgb.rrr, params.order == vec3i(0));",
);
const PERMUTATIONS: [[f64; 3]; 6] =
    [[0.0, 1.0, 2.0], [0.0, 2.0, 1.0], [1.0, 0.0, 2.0], [1.0, 2.0, 0.0], [2.0, 0.0, 1.0], [2.0, 1.0, 0.0]];

pub const CHANNEL_ORDER: Operator =
    Operator::new("channel_order", "Reorders the channels.", "numpy's indexing, exactly.")
        .params(&[Param::new(
            "order",
            ParamKind::List(&[3]),
            "Where each channel comes from: [2, 1, 0] gives BGR. Random if left out.",
        )
        .within(0.0, 2.0)
        .optional()])
        .trace(&[REORDER], |args, canvas| {
            let order =
                if args.has("order") { args.numbers("order") } else { args.draws("").pick(&PERMUTATIONS) };
            canvas.call(&REORDER, &order);
        });

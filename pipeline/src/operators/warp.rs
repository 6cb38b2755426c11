//! Projective warps, on which rotations and affine maps are built too.
//!
//! A matrix maps a place in the result to one in the source. Pixel centres lie at halves.

use super::crop::{FILL, resized};
use crate::{
    Family, Operator, Param, ParamKind, Size, args::Args, canvas::Canvas, error::Problem, shader::Shader,
};

pub const FILTER: Param =
    Param::choice("filter", &["nearest", "linear", "cubic"], "How to read between pixels.");
pub const BORDER: Param = Param::choice(
    "border",
    &["fill", "blend", "edge"],
    "fill is Pillow's rule: a pixel whose centre lands outside gets the fill, and 8-bit results are truncated. \
     blend interpolates with the fill, and edge repeats the edge; both round.",
);

/// The values of [`FILTER`], [`BORDER`] and [`FILL`].
#[derive(Clone, Copy)]
pub struct Reading {
    pub filter: f64,
    pub border: f64,
    pub fill: [f64; 3],
}

impl Reading {
    pub fn of(args: &Args) -> Self {
        Self { filter: args.number("filter"), border: args.number("border"), fill: args.numbers("fill") }
    }
}

pub const PROJECT: Shader = Shader::new(
    "project",
    Family::Gather,
    "x: vec3f, y: vec3f, divisor: vec3f, method: i32, border: i32, fill: vec3f",
    "let centre = vec3f(vec2f(at) + 0.5, 1.0);
    let place = vec2f(dot(params.x, centre), dot(params.y, centre));
    let divisor = dot(params.divisor, centre);
    return sample(select(place / divisor, place, divisor == 1.0), params.method, params.border, params.fill, white);",
);

/// Pillow finds an affine map's nearest pixels in 16.16 fixed point.
pub const PROJECT_FIXED: Shader = Shader::new(
    "project in fixed point",
    Family::Gather,
    "x: vec3i, y: vec3i, fill: vec3f",
    "let place = vec2i(dot(params.x, vec3i(at, 1)), dot(params.y, vec3i(at, 1))) >> vec2u(16u);
    return select(params.fill, fetch(place), is_inside(place));",
);

/// The first two rows of a matrix.
pub type Affine = [f64; 6];

pub fn map(matrix: Affine, [x, y]: [f64; 2]) -> [f64; 2] {
    [matrix[0] * x + matrix[1] * y + matrix[2], matrix[3] * x + matrix[4] * y + matrix[5]]
}

pub fn corners([width, height]: [f64; 2]) -> [[f64; 2]; 4] {
    [[0.0, 0.0], [width, 0.0], [width, height], [0.0, height]]
}

pub fn warp_affine(canvas: &mut Canvas, matrix: Affine, size: Size, reading: Reading) {
    let [a, b, c, d, e, f] = matrix;
    let places = corners([size.width, size.height].map(f64::from)).map(|corner| map(matrix, corner));
    let only_scales = b == 0.0 && d == 0.0 && [a.abs(), e.abs()] != [1.0; 2];
    let fits = places.as_flattened().iter().all(|place| place.abs() < 32_768.0);
    if [reading.filter, reading.border] != [0.0; 2] || only_scales || !fits {
        return project(canvas, [a, b, c, d, e, f, 0.0, 0.0, 1.0], size, reading);
    }
    let fixed = [a, b, c + a * 0.5 + b * 0.5, d, e, f + d * 0.5 + e * 0.5]
        .map(|number| (number * 65_536.0 + 0.5).floor());
    canvas.run(canvas.prepare(&PROJECT_FIXED, &[&fixed[..], &reading.fill].concat()), size);
}

fn project(canvas: &mut Canvas, matrix: [f64; 9], size: Size, Reading { filter, border, fill }: Reading) {
    canvas.run(canvas.prepare(&PROJECT, &[&matrix[..], &[filter, border], &fill].concat()), size);
}

pub const PERSPECTIVE: Operator = Operator::new(
    "perspective",
    "Warps by a projective matrix, or moves the four corners inwards at random.",
    "Pillow's perspective transform and torchvision's RandomPerspective, within 1 level, except where f32 rounding \
     moves a pixel's centre across an edge.",
)
.params(&[
    Param::new("matrix", ParamKind::List(&[8, 9]), "From the result to the source, row by row; the ninth is 1 if left out.").optional(),
    Param::number("distortion", "In place of matrix: how far a corner may move, as a share of half the image.").within(0.0, 1.0).optional(),
    Param::size("The result's size. The input's if left out.").optional(),
    FILTER.default_choice("linear"),
    BORDER,
    FILL,
])
.result(|args, inputs| match args.has("matrix") != args.has("distortion") {
    true => resized(args, inputs),
    false => Err(Problem::new("it needs exactly one map", "give either matrix or distortion")),
})
.trace(&[PROJECT], |args, canvas| {
    let matrix = match args.optional("distortion") {
        Some(distortion) => random_perspective(args, canvas.sides(), distortion),
        None => {
            let given = args.list("matrix");
            std::array::from_fn(|index| given.get(index).copied().unwrap_or(1.0))
        }
    };
    project(canvas, matrix, args.size().unwrap_or(canvas.size()), Reading::of(args));
});

/// The matrix that takes four randomly moved corners back to the image's own.
fn random_perspective(args: &Args, sides: [f64; 2], distortion: f64) -> [f64; 9] {
    let last = sides.map(|side| side - 1.0);
    let mut draws = args.draws("");
    let [[x0, y0], [x1, y1], [x2, y2], [x3, y3]] = corners(last).map(|corner| {
        [0, 1].map(|axis| {
            let moved = draws.integer(0, (distortion * (sides[axis] / 2.0).floor()) as i64) as f64;
            if corner[axis] == 0.0 { moved } else { corner[axis] - moved }
        })
    });

    // Heckbert's map from the unit square to a quadrilateral; its adjugate leads back.
    let (bend_x, bend_y) = (x0 - x1 + x2 - x3, y0 - y1 + y2 - y3);
    let determinant = (x1 - x2) * (y3 - y2) - (x3 - x2) * (y1 - y2);
    let g = (bend_x * (y3 - y2) - (x3 - x2) * bend_y) / determinant;
    let h = ((x1 - x2) * bend_y - bend_x * (y1 - y2)) / determinant;
    let (a, b, c) = (x1 - x0 + g * x1, x3 - x0 + h * x3, x0);
    let (d, e, f) = (y1 - y0 + g * y1, y3 - y0 + h * y3, y0);
    let rows = [
        [e - f * h, c * h - b, b * f - c * e].map(|entry| entry * last[0]),
        [f * g - d, a - c * g, c * d - a * f].map(|entry| entry * last[1]),
        [d * h - e * g, b * g - a * h, a * e - b * d],
    ];
    let matrix: [f64; 9] = std::array::from_fn(|index| rows[index / 3][index % 3] / rows[2][2]);
    // Corners that fall on one line leave the image as it is.
    if matrix.iter().all(|entry| entry.is_finite()) {
        matrix
    } else {
        [1.0, 0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0, 1.0]
    }
}

//! Rotations and affine maps, with Pillow's and torchvision's matrices.

use super::{
    crop::{FILL, resized},
    warp::{Affine, BORDER, FILTER, PROJECT, PROJECT_FIXED, Reading, corners, map, warp_affine},
};
use crate::{Operator, Param, ParamKind, Size, args::Args, canvas::Canvas, error::Problem};

const CENTER: Param =
    Param::pair("center", "The place that stays, in pixels. The image's middle if left out.").optional();
const WARP_REFERENCE: &str = "torchvision on a PIL image: exactly with nearest, otherwise within 1 level, except where \
                              f32 rounding moves a pixel's centre across an edge.";

fn centre(args: &Args, canvas: &Canvas) -> [f64; 2] {
    if args.has("center") { args.numbers("center") } else { middle(canvas) }
}

pub fn middle(canvas: &Canvas) -> [f64; 2] {
    canvas.sides().map(|side| side / 2.0)
}

/// The matrix with this linear part that takes `from` to `to`.
fn anchored([a, b, d, e]: [f64; 4], from: [f64; 2], to: [f64; 2]) -> Affine {
    let [x, y] = map([a, b, 0.0, d, e, 0.0], from.map(|coordinate| -coordinate));
    [a, b, x + to[0], d, e, y + to[1]]
}

pub const ROTATE: Operator = Operator::new("rotate", "Turns the image anticlockwise.", WARP_REFERENCE)
    .params(&[
        Param::number("angle", "In degrees."),
        Param::flag("expand", "Enlarge the result to hold the whole image.").default(&[0.0]).fixed(),
        CENTER,
        FILTER,
        BORDER,
        FILL,
    ])
    .result(|args, inputs| {
        let image = inputs[0].image()?;
        Ok(image.sized(image.size.filter(|_| !args.flag("expand"))))
    })
    .trace(&[PROJECT, PROJECT_FIXED], |args, canvas| {
        let (angle, mut size) = (args.number("angle"), canvas.size());
        let mut matrix = rotation(angle, centre(args, canvas));
        if args.flag("expand") {
            let places = corners(canvas.sides()).map(|corner| map(matrix, corner));
            let mut sides = [0, 1].map(|axis| {
                let along = places.map(|place| place[axis]);
                along.into_iter().fold(f64::MIN, f64::max).ceil()
                    - along.into_iter().fold(f64::MAX, f64::min).floor()
            });
            // Pillow transposes for a quarter turn, where the bounds above could be a pixel larger.
            if angle.rem_euclid(180.0) == 90.0 && !args.has("center") {
                sides = [canvas.sides()[1], canvas.sides()[0]];
            }
            [matrix[2], matrix[5]] =
                map(matrix, [0, 1].map(|axis| (canvas.sides()[axis] - sides[axis]) / 2.0));
            size = Size { width: sides[0] as u32, height: sides[1] as u32 };
        }
        warp_affine(canvas, matrix, size, Reading::of(args));
    });

pub fn rotation(degrees: f64, centre: [f64; 2]) -> Affine {
    let radians = -degrees.rem_euclid(360.0).to_radians();
    // Pillow rounds to 15 places, which makes quarter turns exact.
    let [sin, cos] = [libm::sin(radians), libm::cos(radians)].map(|number| (number * 1e15).round() / 1e15);
    anchored([cos, sin, -sin, cos], centre, centre)
}

pub const AFFINE: Operator = Operator::new(
    "affine",
    "Shears, scales, turns and moves the image, or warps it by a matrix.",
    WARP_REFERENCE,
)
.params(&[
    Param::number("angle", "Clockwise, in degrees.").default(&[0.0]),
    Param::pair("translate", "In pixels.").default(&[0.0]),
    Param::number("scale", "Above 1 enlarges.").at_least(1e-6).default(&[1.0]),
    Param::pair("shear", "In degrees.").default(&[0.0]),
    CENTER,
    Param::new(
        "matrix",
        ParamKind::List(&[6]),
        "In place of all those: from the result to the source, row by row.",
    )
    .optional(),
    Param::size("The result's size. The input's if left out.").optional(),
    FILTER,
    BORDER,
    FILL,
])
.result(|args, inputs| {
    let is_plain =
        args.are_constant(&["angle", "translate", "scale", "shear"]) && of_parts(args, [0.0; 2]) == IDENTITY;
    if args.has("matrix") && (!is_plain || args.has("center")) {
        return Err(Problem::new("it has both a matrix and parts of one", "give one or the other"));
    }
    resized(args, inputs)
})
.trace(&[PROJECT, PROJECT_FIXED], |args, canvas| {
    let matrix =
        if args.has("matrix") { args.numbers("matrix") } else { of_parts(args, centre(args, canvas)) };
    warp_affine(canvas, matrix, args.size().unwrap_or(canvas.size()), Reading::of(args));
});

const IDENTITY: Affine = [1.0, 0.0, 0.0, 0.0, 1.0, 0.0];

fn of_parts(args: &Args, centre: [f64; 2]) -> Affine {
    let [shear_x, shear_y] = args.numbers("shear").map(f64::to_radians);
    let (angle, scale, translate) =
        (args.number("angle").to_radians(), args.number("scale"), args.numbers::<2>("translate"));
    let (a, c) =
        (libm::cos(angle - shear_y) / libm::cos(shear_y), libm::sin(angle - shear_y) / libm::cos(shear_y));
    let (b, d) = (-a * libm::tan(shear_x) - libm::sin(angle), -c * libm::tan(shear_x) + libm::cos(angle));
    anchored(
        [d, -b, -c, a].map(|entry| entry / scale),
        [0, 1].map(|axis| centre[axis] + translate[axis]),
        centre,
    )
}

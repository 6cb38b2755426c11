//! Rotations and affine warps.

use super::{
    data::{Data, Kind},
    formula::Formula,
    op::Op,
    transforms::{self, Matrix},
};
use crate::import::{
    Lowered,
    builder::{Builder, args},
    geometry::{self, Pair, pair},
    number::Number,
    refuse,
};

/// By how much a rotated image may overhang its canvas.
const OVERHANG: f64 = 0.01;

pub(super) fn rotate(op: &Op, builder: &mut Builder) -> Lowered<Data> {
    let own = op.image(builder)?.sides();
    let radians = op.required("angle")?.number("angle", 0.0)? * std::f64::consts::PI / 180.0;
    let (sin, cos) = (builder.named("sin", radians.sin())?, builder.named("cos", radians.cos())?);
    let sides = match given_sides(op)? {
        Some(sides) => sides,
        None if op.flag("keep_size", false)? => own.clone(),
        None => {
            // The canvas keeps the parity of the side that it is nearest to, which spares the middle some blur.
            let [width, height] = pair(|axis| {
                let side = (cos.abs() * &own[axis] + sin.abs() * &own[1 - axis] - OVERHANG).ceil();
                let nearest = sin.abs().at_most(cos.abs()).select(&own[axis], &own[1 - axis]);
                ((side - &nearest) / 2.0).ceil() * 2.0 + nearest
            });
            [builder.named("width", width)?, builder.named("height", height)?]
        }
    };
    let [from, to] = [&sides, &own].map(|sides| pair(|axis| &sides[axis] / 2.0));
    warp(op, builder, geometry::anchored([cos.clone(), &sin * -1.0, sin, cos], &from, &to), sides)
}

pub(super) fn warp_affine(op: &Op, builder: &mut Builder) -> Lowered<Data> {
    let given = match op.inputs.get(1) {
        Some(matrix) => transforms::matrix(matrix)?,
        None => op.required("matrix")?.numbers("matrix", [0.0; 6])?,
    };
    let matrix = if op.flag("inverse_map", true)? { given } else { transforms::inverse(given, builder)? };
    let sides = given_sides(op)?.unwrap_or(op.image(builder)?.sides());
    warp(op, builder, matrix, sides)
}

fn given_sides(op: &Op) -> Lowered<Option<Pair>> {
    op.has("size").then(|| Ok(op.reversed("size")?.map(|side| side.round().max(1.0)))).transpose()
}

/// `matrix` leads from the result to the source.
fn warp(op: &Op, builder: &mut Builder, matrix: Matrix, sides: Pair) -> Lowered<Data> {
    let (pixels, kind) = (op.pixels()?, op.kind(op.pixels()?.kind())?);
    let filter = op.fixed("interp_type", 1.0)?;
    if filter != 0.0 && filter != 1.0 {
        return refuse("interp_type must be INTERP_NN or INTERP_LINEAR");
    }
    let mut image = if kind.is_float() { pixels.cast(Kind::F32, builder)? } else { pixels }.image(builder)?;
    let mut args = args![matrix = matrix.map(|entry| entry.clamp(-1e12, 1e12)), filter = filter];
    if sides.iter().zip(image.sides()).any(|(side, own)| side.equal(own).constant() != Some(1.0)) {
        image = geometry::check_size(builder, &image, &sides)?;
        args.extend(args![size = geometry::size(&sides)]);
    }
    args.extend(match op.list("fill_value")? {
        Some(fill) => args![
            border = "blend",
            fill = fill
                .iter()
                .map(|fill| op.pixels().map(|pixels| pixels.kind().convert(fill)))
                .collect::<Lowered<Vec<Number>>>()?
        ],
        None => args![border = "edge"],
    });
    Ok(Formula::from(builder.step("affine", &[&image], args)?).cast(kind, builder)?.into())
}

//! `fn.transforms`, in two dimensions.

use super::{
    data::{Data, Kind, Tensor},
    op::Op,
};
use crate::import::{
    Lowered, Refusal,
    builder::Builder,
    geometry::{Pair, anchored, pair},
    number::Number,
    refuse,
};

/// Two rows of three.
pub(super) type Matrix = [Number; 6];

pub(super) fn matrix(data: &Data) -> Lowered<Matrix> {
    data.tensor()?.values.clone().try_into().map_err(|_| Refusal("its matrix is not 2 by 3".to_owned()))
}

pub(super) fn inverse([a, b, c, d, e, f]: Matrix, builder: &mut Builder) -> Lowered<Matrix> {
    let scale = builder.named("inverse_determinant", Number::from(1.0) / (&a * &e - &b * &d))?;
    let linear = [e, b * -1.0, d * -1.0, a].map(|entry| entry * &scale);
    Ok(anchored(linear, &[c, f], &[0.0; 2].map(Number::from)))
}

/// The matrix that does `first` and then `second`.
fn then(first: &Matrix, second: &Matrix) -> Matrix {
    std::array::from_fn(|index| {
        let (row, column) = (index / 3 * 3, index % 3);
        let product = &second[row] * &first[column] + &second[row + 1] * &first[3 + column];
        if column == 2 { product + &second[row + 2] } else { product }
    })
}

fn chain(op: &Op, builder: &mut Builder, mut matrices: Vec<Matrix>) -> Lowered<Data> {
    if op.flag("reverse_order", false)? {
        matrices.reverse();
    }
    let Some(product) = matrices.into_iter().reduce(|first, second| then(&first, &second)) else {
        return refuse("it lacks an input");
    };
    let values = product.into_iter().map(|entry| builder.named("matrix", entry)).collect::<Lowered<_>>()?;
    Ok(Tensor { kind: Kind::F32, shape: vec![2, 3], values }.into())
}

pub(super) fn combine(op: &Op, builder: &mut Builder) -> Lowered<Data> {
    chain(op, builder, op.inputs.iter().map(matrix).collect::<Lowered<_>>()?)
}

/// The operators that make one transform, and apply it after their input if they have one.
pub(super) fn single(op: &Op, builder: &mut Builder) -> Lowered<Data> {
    let radians = |degrees: Number| degrees * (std::f64::consts::PI / 180.0);
    let diagonal = |[x, y]: Pair| [x, 0.0.into(), 0.0.into(), y];
    let centre = op.numbers("center", [0.0; 2])?;
    let own = match op.name {
        "transforms__Translation" => {
            anchored(diagonal([1.0; 2].map(Number::from)), &centre, &op.numbers("offset", [0.0; 2])?)
        }
        "transforms__Scale" => anchored(diagonal(op.numbers("scale", [1.0; 2])?), &centre, &centre),
        "transforms__Rotation" => {
            let angle = radians(op.number("angle", 0.0)?);
            anchored([angle.cos(), angle.sin() * -1.0, angle.sin(), angle.cos()], &centre, &centre)
        }
        "transforms__Shear" => {
            let slopes = op.numbers("angles", [0.0; 2])?.map(radians).map(|angle| angle.sin() / angle.cos());
            let [x, y] = if op.has("shear") { op.numbers("shear", [0.0; 2])? } else { slopes };
            anchored([1.0.into(), x, y, 1.0.into()], &centre, &centre)
        }
        _ => {
            let ([from, from_end], [to, to_end]) = (corners(op, "from")?, corners(op, "to")?);
            anchored(
                diagonal(pair(|axis| (&to_end[axis] - &to[axis]) / (&from_end[axis] - &from[axis]))),
                &from,
                &to,
            )
        }
    };
    chain(op, builder, op.inputs.iter().map(matrix).chain([Ok(own)]).collect::<Lowered<_>>()?)
}

fn corners(op: &Op, side: &str) -> Lowered<[Pair; 2]> {
    let (start, end) =
        (op.numbers(&format!("{side}_start"), [0.0; 2])?, op.numbers(&format!("{side}_end"), [1.0; 2])?);
    let sorted = [pair(|axis| start[axis].min(&end[axis])), pair(|axis| start[axis].max(&end[axis]))];
    Ok(if op.flag("absolute", false)? { sorted } else { [start, end] })
}

//! Random numbers and noise, with DALI's distributions and our own draws.

use super::{
    data::{Data, Kind, Tensor, elements},
    formula::Formula,
    op::Op,
};
use crate::import::{
    Lowered,
    builder::{Builder, args},
    number::Number,
    refuse,
};

/// The argument `shape`, or that of the input with this index.
fn shape(op: &Op, like: usize) -> Lowered<Vec<usize>> {
    match op.inputs.get(like) {
        Some(like) => Ok(like.tensor()?.shape.clone()),
        None => op.shape(),
    }
}

fn index_below(count: usize, builder: &mut Builder) -> Lowered<Number> {
    builder.draw("integer", vec![0.0.into(), (count as f64 - 1.0).into()])
}

pub(super) fn draw(op: &Op, builder: &mut Builder) -> Lowered<Data> {
    let kind = op.kind(if op.name == "random__CoinFlip" { Kind::I32 } else { Kind::F32 })?;
    if let Some(Data::Pixels(like)) = op.inputs.first() {
        return Ok(per_pixel(op, like, builder)?.cast(kind, builder)?.into());
    }
    let (shape, values) = (shape(op, 0)?, op.list("values")?);
    elements(&[elements(&shape)?, values.as_ref().map_or(1, Vec::len)])?;
    let value = |_: &[usize]| {
        let drawn = match (op.name, &values) {
            ("random__CoinFlip", _) => {
                builder.draw("coin", vec![op.number("probability", 0.5)?.clamp(0.0, 1.0)])?
            }
            ("random__Normal", _) => {
                builder.draw("normal", vec![op.number("mean", 0.0)?, op.number("stddev", 1.0)?])?
            }
            ("random__Beta", _) => builder
                .draw("beta", vec![op.number("alpha", 1.0)?.max(1e-9), op.number("beta", 1.0)?.max(1e-9)])?,
            (_, Some(values)) => {
                builder.draw("choice", values.iter().map(|value| kind.convert(value)).collect())?
            }
            (_, None) => {
                let [low, high] = op.numbers("range", [-1.0, 1.0])?;
                builder.draw("uniform", vec![low, high])?
            }
        };
        Ok(if kind.is_float() { drawn } else { kind.convert(&drawn) })
    };
    Ok(Tensor::from_fn(kind, shape, value)?.into())
}

/// An image with a draw for each channel of each pixel.
fn per_pixel(op: &Op, like: &Formula, builder: &mut Builder) -> Lowered<Formula> {
    let (code, [a, b]) = match op.name {
        "random__Normal" | "noise__Gaussian" => (
            "return params.a + params.b * normal(seed, at, 0u);",
            [op.number("mean", 0.0)?, op.number("stddev", 1.0)?],
        ),
        "random__Uniform" if !op.has("values") => {
            ("return mix(params.a, params.b, random(seed, at, 0u));", op.numbers("range", [-1.0, 1.0])?)
        }
        "random__CoinFlip" => {
            ("return vec3f(random(seed, at, 0u) < params.a);", [op.number("probability", 0.5)?, 0.0.into()])
        }
        _ => return refuse("this distribution cannot be drawn for each pixel"),
    };
    let image = like.held(builder)?;
    Ok(builder.step("wgsl", &[&image], args![code = code, a = a, b = b, dtype = "f32"])?.into())
}

pub(super) fn choice(op: &Op, builder: &mut Builder) -> Lowered<Data> {
    let (input, weights, shape) = (op.input(0)?.tensor()?, op.list("p")?, shape(op, 1)?);
    // A scalar stands for the numbers below it.
    let count = match input.shape.first() {
        Some(&count) => count,
        None => input.values[0].constant().map_or(0, |count| count as usize),
    };
    if count == 0 || weights.as_ref().is_some_and(|weights| weights.len() != count) {
        return refuse("it needs the same number of choices for all samples, and a weight for each or none");
    }
    elements(&[elements(&shape)?, input.values.len().max(weights.as_ref().map_or(1, Vec::len))])?;
    let indices = Tensor::from_fn(input.kind, shape.clone(), |_| match &weights {
        Some(weights) => builder.draw("weighted_index", weights.clone()),
        None => index_below(count, builder),
    })?;
    if input.shape.is_empty() {
        return Ok(indices.into());
    }
    let value = |index: &[usize]| {
        let (drawn, within) = index.split_at(shape.len());
        builder.shortened(indices.at(drawn).pick((0..count).map(|row| input.at(&[&[row], within].concat()))))
    };
    Ok(Tensor::from_fn(input.kind, [&shape, &input.shape[1..]].concat(), value)?.into())
}

pub(super) fn gaussian_noise(op: &Op, builder: &mut Builder) -> Lowered<Data> {
    let pixels = op.pixels()?;
    if pixels.kind() == Kind::U8 {
        let image = op.image(builder)?;
        return Ok(builder
            .step(
                "gaussian_noise",
                &[&image],
                args![mean = op.number("mean", 0.0)?, sigma = op.number("stddev", 1.0)?.abs()],
            )?
            .into());
    }
    let noise = per_pixel(op, &pixels, builder)?;
    Ok(Formula::apply("$0 + $1", &[pixels.clone(), noise], Kind::F32, None, builder)?
        .cast(pixels.kind(), builder)?
        .into())
}

pub(super) fn salt_and_pepper(op: &Op, builder: &mut Builder) -> Lowered<Data> {
    let image = op.image(builder)?;
    let white = image.format.dtype.white();
    let args = args![
        probability = op.number("prob", 0.05)?.clamp(0.0, 1.0),
        salt_share = op.number("salt_vs_pepper", 0.5)?.clamp(0.0, 1.0),
        salt = op.number("salt_val", white)? * (255.0 / white),
        pepper = op.number("pepper_val", if white == 1.0 { -1.0 } else { 0.0 })? * (255.0 / white),
    ];
    Ok(builder.step("salt_and_pepper", &[&image], args)?.into())
}

pub(super) fn shot_noise(op: &Op, builder: &mut Builder) -> Lowered<Data> {
    if op.pixels()?.kind() != Kind::U8 {
        return refuse("it is supported on images of uint8");
    }
    let image = op.image(builder)?;
    Ok(builder.step("shot_noise", &[&image], args![factor = op.number("factor", 20.0)?.max(0.0)])?.into())
}

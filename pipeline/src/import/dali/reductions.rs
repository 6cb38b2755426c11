//! Reductions, and `normalize`. The statistics of an image come from its histogram, so it must have 8 bits.

use super::{
    data::{Data, Kind, Tensor},
    formula::Formula,
    op::Op,
};
use crate::{
    DType,
    import::{Lowered, builder::Builder, number::Number, refuse},
};

/// In the order of the columns of WGSL's `statistics()`.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Reduction {
    Min,
    Max,
    Mean,
    Variance,
    Sum,
}

pub(super) fn reduce(op: &Op, builder: &mut Builder) -> Lowered<Data> {
    let reduction = match op.name {
        "reductions__Min" => Reduction::Min,
        "reductions__Max" => Reduction::Max,
        "reductions__Mean" => Reduction::Mean,
        "reductions__Sum" => Reduction::Sum,
        _ => Reduction::Variance,
    };
    let (names, shape, input_kind) = match op.input(0)? {
        Data::Numbers(tensor) => (" ".repeat(tensor.shape.len()), tensor.shape.clone(), tensor.kind),
        other => other
            .pixels()
            .map(|pixels| (pixels.axis_names().to_owned(), pixels.shape().into(), pixels.kind()))?,
    };
    let kind = op.kind(match (reduction, input_kind) {
        (Reduction::Mean | Reduction::Variance, kind) if !kind.is_float() => Kind::F32,
        (Reduction::Sum, Kind::Unsigned(_) | Kind::Bool) => Kind::Unsigned(64),
        (Reduction::Sum, Kind::Signed(_)) => Kind::I64,
        (_, kind) => kind,
    })?;
    let axes = op.axes(&names)?.unwrap_or((0..shape.len()).collect());
    let keeps = op.flag("keep_dims", false)?;
    let kept: Vec<_> =
        shape.iter().enumerate().map(|(axis, &len)| if axes.contains(&axis) { 1 } else { len }).collect();
    let shape = (0..kept.len()).filter(|axis| keeps || !axes.contains(axis)).map(|axis| kept[axis]).collect();
    match op.input(0)? {
        _ if reduction == Reduction::Variance => {
            let mean = op.input(1)?.operand()?;
            let mean = if keeps || mean.channels() == 1 { mean } else { mean.reshaped(kept) };
            let variance = variance_about(&op.pixels()?, mean, &axes, builder)?;
            let code = if op.name == "reductions__StdDev" { "sqrt($0)" } else { "$0" };
            Ok(Formula::shaped(code, &[variance], kind, shape, None, builder)?.into())
        }
        Data::Numbers(tensor) => {
            Ok(Tensor { shape, ..of_tensor(tensor, reduction, &kept, kind, builder)? }.into())
        }
        _ => Ok(of_pixels(&op.pixels()?, reduction, &axes, builder)?
            .cast(kind, builder)?
            .reshaped(shape)
            .into()),
    }
}

fn of_tensor(
    tensor: &Tensor,
    reduction: Reduction,
    kept: &[usize],
    kind: Kind,
    builder: &mut Builder,
) -> Lowered<Tensor> {
    let reduced: Vec<_> = tensor.shape.iter().zip(kept).map(|(len, kept)| len / kept).collect();
    Tensor::from_fn(kind, kept.into(), |outer| {
        let at =
            |inner: &[usize]| Ok(tensor.at(&outer.iter().zip(inner).map(|(a, b)| a + b).collect::<Vec<_>>()));
        let values = Tensor::from_fn(kind, reduced.clone(), at)?.values;
        let count = if reduction == Reduction::Mean { values.len() as f64 } else { 1.0 };
        let combined = values.into_iter().reduce(|a, b| match reduction {
            Reduction::Min => a.min(b),
            Reduction::Max => a.max(b),
            _ => a + b,
        });
        builder.shortened(kind.convert(&(combined.expect("tensors are not empty") / count)))
    })
}

/// It keeps the axes, with a length of 1.
fn of_pixels(
    pixels: &Formula,
    reduction: Reduction,
    axes: &[usize],
    builder: &mut Builder,
) -> Lowered<Formula> {
    let names = pixels.axis_names();
    let is_reduced = |name| names.find(name).is_some_and(|axis| axes.contains(&axis));
    let mut result = pixels.clone();
    if pixels.is_spatial() && (is_reduced('H') || is_reduced('W')) {
        if !(is_reduced('H') && is_reduced('W')) || reduction == Reduction::Sum {
            return refuse(
                "of an image, the minimum, maximum and mean over both height and width are supported",
            );
        }
        result = statistic(pixels, reduction, builder)?;
    }
    if reduction == Reduction::Variance && (result.is_spatial() || !pixels.is_spatial()) {
        return refuse("a deviation is supported over both the height and the width of an image");
    }
    if !is_reduced('C') || pixels.channels() == 1 {
        return Ok(result);
    }
    let shape = result.shape().iter().map(|&len| len.min(1)).collect();
    let code = match reduction {
        Reduction::Min => "min($0.rrr, min($0.ggg, $0.bbb))",
        Reduction::Max => "max($0.rrr, max($0.ggg, $0.bbb))",
        Reduction::Sum => "$0.rrr + $0.ggg + $0.bbb",
        Reduction::Mean => "($0.rrr + $0.ggg + $0.bbb) / 3.0",
        // The variance within the channels, and that between their means.
        Reduction::Variance => {
            let code = "vec3f(dot($0, vec3f(1.0)) / 3.0 + dot($1 - $1.gbr, $1 - $1.gbr) / 9.0)";
            return Formula::shaped(
                code,
                &[result, statistic(pixels, Reduction::Mean, builder)?],
                Kind::F32,
                shape,
                None,
                builder,
            );
        }
    };
    Formula::shaped(code, &[result], Kind::F32, shape, None, builder)
}

/// One for each channel.
fn statistic(pixels: &Formula, reduction: Reduction, builder: &mut Builder) -> Lowered<Formula> {
    let rising = pixels.linear().filter(|linear| linear.factors.iter().all(|&factor| factor > 0.0));
    let (image, factors, offsets) = match pixels.source().zip(rising) {
        _ if pixels.kind() == Kind::U8 => (pixels.image(builder)?, [1.0; 3], [0.0; 3]),
        Some((image, linear)) if image.format.dtype == DType::U8 => {
            (image.clone(), linear.factors, linear.offsets)
        }
        _ => {
            return refuse(
                "the statistics of an image are supported while it has 8 bits, or is only scaled from that",
            );
        }
    };
    let shape = pixels.shape().iter().map(|&len| len.max(1)).collect();
    let statistic = Formula::statistic(&image, reduction as usize, Kind::F32, shape);
    let (factors, offsets) = if reduction == Reduction::Variance {
        (factors.map(|factor| factor * factor), [0.0; 3])
    } else {
        (factors, offsets)
    };
    if (factors, offsets) == ([1.0; 3], [0.0; 3]) {
        return Ok(statistic);
    }
    statistic.scaled(
        &factors.map(Number::from)[..pixels.channels()],
        &offsets.map(Number::from)[..pixels.channels()],
        builder,
    )
}

fn variance_about(
    pixels: &Formula,
    mean: Formula,
    axes: &[usize],
    builder: &mut Builder,
) -> Lowered<Formula> {
    let [variance, own_mean] =
        [Reduction::Variance, Reduction::Mean].map(|each| of_pixels(pixels, each, axes, builder));
    Formula::apply("$0 + ($1 - $2) * ($1 - $2)", &[variance?, own_mean?, mean], Kind::F32, None, builder)
}

pub(super) fn normalize(op: &Op, builder: &mut Builder) -> Lowered<Data> {
    let mut pixels = op.pixels()?;
    if pixels.kind() == Kind::U8 && !(op.has("mean") && op.has("stddev")) {
        pixels = pixels.image(builder)?.into();
    }
    let given = |name| op.data(name)?.map(|data| data.operand()).transpose();
    let (mean, deviation) = (given("mean")?, given("stddev")?);
    let (scale, shift, epsilon) =
        (op.fixed("scale", 1.0)?, op.fixed("shift", 0.0)?, op.fixed("epsilon", 0.0)?);
    let kind = op.kind(Kind::F32)?;
    if let Some((mean, deviation)) =
        mean.as_ref().and_then(Formula::constants).zip(deviation.as_ref().and_then(Formula::constants))
    {
        let factors = deviation.map(|deviation| {
            Some(deviation.powi(2) + epsilon)
                .filter(|&variance| variance > 0.0)
                .map_or(0.0, |variance| scale / variance.sqrt())
        });
        let offsets: [_; 3] =
            std::array::from_fn(|channel| Number::from(shift - mean[channel] * factors[channel]));
        let channels = pixels.channels();
        return Ok(pixels
            .scaled(&factors.map(Number::from)[..channels], &offsets[..channels], builder)?
            .cast(kind, builder)?
            .into());
    }

    // Without axes, a mean or a deviation for each channel says that the channels are apart.
    let names = pixels.axis_names();
    let is_per_channel = [&mean, &deviation].into_iter().flatten().any(|given| given.channels() == 3);
    let axes = op.axes(names)?.unwrap_or(
        (0..names.len()).filter(|&axis| !(is_per_channel && names.find('C') == Some(axis))).collect(),
    );
    let variance = match (deviation, &mean) {
        (Some(deviation), _) => Formula::apply("$0 * $0", &[deviation], Kind::F32, None, builder)?,
        (None, None) => of_pixels(&pixels, Reduction::Variance, &axes, builder)?,
        (None, Some(mean)) => variance_about(&pixels, mean.clone(), &axes, builder)?,
    };
    let mean = mean.map_or_else(|| of_pixels(&pixels, Reduction::Mean, &axes, builder), Ok)?;
    let operands = [pixels.clone(), mean, variance, pixels.per_channel(&[epsilon.into()])?];
    let code = "select(($0 - $1) / sqrt($2 + $3), vec3f(0.0), $2 + $3 == vec3f(0.0))";
    let standard = Formula::apply(code, &operands, Kind::F32, None, builder)?;
    Ok(standard.scaled(&[scale.into()], &[shift.into()], builder)?.cast(kind, builder)?.into())
}

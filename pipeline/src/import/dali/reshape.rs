//! The operators that give the same elements another shape.

use super::{
    data::{Data, Tensor, elements},
    formula::Formula,
    op::{Op, axis},
    readers::label_or_numbers,
};
use crate::{
    Layout,
    import::{Lowered, Refusal, builder::Builder, number::Number, refuse},
};

/// A length that varies from sample to sample is 0.
pub(super) fn known_shape(pixels: &Formula) -> Vec<usize> {
    pixels.lengths().iter().map(|len| len.constant().unwrap_or(0.0) as usize).collect()
}

/// Gives the first input the shape that `change` works out from its known one, and from its axes' names.
fn reshaped(
    op: &Op,
    builder: &mut Builder,
    change: impl Fn(&[usize], &str) -> Lowered<Vec<usize>>,
) -> Lowered<Data> {
    let unnamed = |shape: &[usize]| change(shape, &" ".repeat(shape.len()));
    let (pixels, shape) = match op.input(0)? {
        Data::Pixels(pixels) => (pixels, change(&known_shape(pixels), pixels.axis_names())?),
        Data::Reshaped(pixels, shape) => (pixels, unnamed(shape)?),
        other => {
            let tensor = label_or_numbers(other, builder)?;
            let shape = unnamed(&tensor.shape)?;
            if elements(&shape)? != tensor.values.len() {
                return refuse(format!("the shape {shape:?} does not hold {} elements", tensor.values.len()));
            }
            return Ok(Tensor { shape, ..(*tensor).clone() }.into());
        }
    };
    if !pixels.is_spatial() {
        let is_same = shape.len() <= 3 && elements(&shape)? == pixels.channels();
        return if is_same {
            Ok(pixels.reshaped(shape).into())
        } else {
            refuse("the shape does not hold its statistic")
        };
    }
    // One channel may stand first or last, or have no axis.
    let grey = [pixels.laid_out(Layout::Hwc), pixels.laid_out(Layout::Chw), pixels.reshaped(vec![0; 2])];
    let mut images = [pixels.clone()].into_iter().chain(grey.into_iter().filter(|_| pixels.channels() == 1));
    match images.find(|image| known_shape(image) == shape) {
        Some(image) if op.text("layout").is_none_or(|layout| layout == image.axis_names()) => {
            Ok(image.into())
        }
        _ if known_shape(pixels).contains(&0) => {
            refuse("it is supported on images that all have the same size")
        }
        _ => Ok(Data::Reshaped(pixels.clone(), shape)),
    }
}

pub(super) fn reshape(op: &Op, builder: &mut Builder) -> Lowered<Data> {
    let constants = |data: &Data| {
        let values = data.tensor()?.values.iter().map(Number::constant).collect::<Option<Vec<_>>>();
        values.ok_or_else(|| Refusal("its shape must be the same for all samples".to_owned()))
    };
    // These two may be empty.
    let is_given = |name| op.arg_names().any(|given| given == name);
    reshaped(op, builder, |own, _| {
        let source =
            |given: f64| if given < 0.0 { Ok(1) } else { axis(given, own.len()).map(|axis| own[axis]) };
        let sources: Vec<_> = if is_given("src_dims") {
            op.fixed_list("src_dims")?.into_iter().map(source).collect::<Lowered<_>>()?
        } else {
            own.into()
        };
        let scaled = |(axis, factor): (usize, f64)| match sources.get(axis) {
            _ if factor < 0.0 => Ok(factor),
            Some(&len) if len > 0 || factor == 1.0 => Ok((factor * len as f64).round()),
            _ => refuse("rel_shape scales an axis that its input lacks, or whose length varies"),
        };
        let wanted = match op.inputs.get(1) {
            Some(shape) => constants(shape)?,
            None if is_given("shape") => op.fixed_list("shape")?,
            None if op.has("rel_shape") => {
                op.fixed_list("rel_shape")?.into_iter().enumerate().map(scaled).collect::<Lowered<_>>()?
            }
            None => return Ok(sources),
        };
        let all: f64 = own.iter().map(|&len| len as f64).product();
        let known: f64 = wanted.iter().filter(|&&len| len > 0.0).product();
        Ok(wanted.into_iter().map(|len| if len < 0.0 { all / known } else { len } as usize).collect())
    })
}

pub(super) fn expand_dims(op: &Op, builder: &mut Builder) -> Lowered<Data> {
    let mut axes = op.fixed_list("axes")?;
    elements(&vec![1; axes.len()])?;
    axes.sort_by(f64::total_cmp);
    reshaped(op, builder, |own, _| {
        let mut shape = own.to_vec();
        axes.iter().try_for_each(|&new| axis(new, shape.len() + 1).map(|axis| shape.insert(axis, 1)))?;
        Ok(shape)
    })
}

pub(super) fn squeeze(op: &Op, builder: &mut Builder) -> Lowered<Data> {
    reshaped(op, builder, |own, names| {
        let axes = op.axes(names)?.unwrap_or_default();
        Ok((0..own.len()).filter(|axis| !axes.contains(axis)).map(|axis| own[axis]).collect())
    })
}

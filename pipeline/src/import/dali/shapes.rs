//! The operators that make small tensors, or that reorder or join tensors.

use super::{
    data::{Data, Kind, Tensor, broadcast, elements},
    formula::Formula,
    op::{Op, axis},
    readers::label_or_numbers,
};
use crate::{
    Layout,
    import::{
        Lowered,
        builder::{Builder, args},
        refuse,
    },
};

pub(super) fn constant(op: &Op, _: &mut Builder) -> Lowered<Data> {
    let (name, kind) = if op.has("fdata") { ("fdata", Kind::F32) } else { ("idata", Kind::I32) };
    let (values, kind) = (op.required(name)?.list(name)?.unwrap_or_default(), op.kind(kind)?);
    let shape = if op.arg_names().any(|name| name == "shape") { op.shape()? } else { vec![values.len()] };
    if ![1, elements(&shape)?].contains(&values.len()) {
        return refuse("its data does not fit its shape");
    }
    let values = values.iter().cycle().take(elements(&shape)?).map(|value| kind.convert(value)).collect();
    Ok(Tensor { kind, shape, values }.into())
}

pub(super) fn filled(op: &Op, _: &mut Builder) -> Lowered<Data> {
    let fill = match op.inputs.first() {
        Some(fill) => fill.tensor()?,
        None => {
            Tensor { kind: op.kind(Kind::I32)?, shape: Vec::new(), values: vec![(op.name == "Ones").into()] }
                .into()
        }
    };
    let shape = broadcast([op.shape()?.as_slice(), &fill.shape].into_iter())?;
    Ok(Tensor::from_fn(fill.kind, shape, |index| Ok(fill.at(index)))?.into())
}

pub(super) fn shape(op: &Op, _: &mut Builder) -> Lowered<Data> {
    let lengths = match op.input(0)? {
        Data::Numbers(tensor) => tensor.lengths(),
        other => other.pixels()?.lengths(),
    };
    elements(&[lengths.len()])?;
    Ok(Tensor::vector(op.kind(Kind::I64)?, lengths).into())
}

pub(super) fn one_hot(op: &Op, builder: &mut Builder) -> Lowered<Data> {
    let (input, kind) = (label_or_numbers(op.input(0)?, builder)?, op.kind(Kind::F32)?);
    let (classes, [on, off]) = (
        op.fixed("num_classes", 0.0)?,
        [op.number("on_value", 1.0)?, op.number("off_value", 0.0)?].map(|value| kind.convert(&value)),
    );
    let mut shape = if input.values.len() == 1 && !op.has("axis") { Vec::new() } else { input.shape.clone() };
    let new_axis = axis(op.fixed("axis", -1.0)?, shape.len() + 1)?;
    // A row for a thousand classes is too long as expressions.
    if shape.is_empty() && classes > 64.0 {
        let values = Tensor::vector(kind, vec![off, on]).into();
        return Ok(Data::OneHot { length: classes, index: input.values[0].trunc(), values });
    }
    let is_scalar = shape.is_empty();
    shape.insert(new_axis, classes as usize);
    let value = |index: &[usize]| {
        let class = if is_scalar {
            input.values[0].clone()
        } else {
            input.at(&[&index[..new_axis], &index[new_axis + 1..]].concat())
        };
        Ok(class.equal(index[new_axis] as f64).select(&on, &off))
    };
    Ok(Tensor::from_fn(kind, shape, value)?.into())
}

pub(super) fn transpose(op: &Op, builder: &mut Builder) -> Lowered<Data> {
    let count = if let Data::Numbers(tensor) = op.input(0)? {
        tensor.shape.len()
    } else {
        op.pixels()?.shape().len()
    };
    let given = op.fixed_list("perm")?.into_iter().map(|axis| axis as usize);
    let order: Vec<_> = if op.has("perm") { given.collect() } else { (0..count).rev().collect() };
    if order.len() != count || (0..count).any(|axis| !order.contains(&axis)) {
        return refuse("perm does not name each axis once");
    }
    if let Data::Numbers(tensor) = op.input(0)? {
        let source = |index: &[usize]| {
            (0..count)
                .map(|axis| index[order.iter().position(|&own| own == axis).unwrap_or(0)])
                .collect::<Vec<_>>()
        };
        return Ok(Tensor::from_fn(
            tensor.kind,
            order.iter().map(|&axis| tensor.shape[axis]).collect(),
            |index| Ok(tensor.at(&source(index))),
        )?
        .into());
    }
    let mut pixels = op.pixels()?;
    let names: String = order.iter().map(|&axis| char::from(pixels.axis_names().as_bytes()[axis])).collect();
    if !pixels.is_spatial() || !["HWC", "CHW", "WHC", "CWH"].contains(&names.as_str()) {
        return refuse("an image's channels must come first or last");
    }
    if names.contains("WH") {
        let image = pixels.held(builder)?;
        pixels = Formula::holding(builder.step("transpose", &[&image], args![swap = true])?, pixels.kind());
    }
    Ok(pixels.laid_out(if names.starts_with('C') { Layout::Chw } else { Layout::Hwc }).into())
}

/// `stack` and `cat`.
pub(super) fn join(op: &Op, builder: &mut Builder) -> Lowered<Data> {
    let stacks = op.name == "Stack";
    if let Data::Pixels(first) = op.input(0)? {
        let planes = op.inputs.iter().map(Data::pixels).collect::<Lowered<Vec<_>>>()?;
        let named = op.text("axis_name").filter(|_| !stacks).and_then(|name| first.axis_names().find(name));
        let (mut shape, along) =
            (first.shape().to_vec(), named.map_or_else(|| axis(op.fixed("axis", 0.0)?, 3), Ok)?);
        if stacks && shape.len() == 2 {
            shape.insert(along, 1);
        }
        if planes.len() != 3
            || along == 1
            || shape.get(along) != Some(&1)
            || !first.is_spatial()
            || planes.iter().any(|plane| plane.shape() != first.shape())
        {
            return refuse("images can only be joined as three single channels");
        }
        shape[along] = 3;
        return Ok(
            Formula::shaped("vec3f($0.r, $1.r, $2.r)", &planes, first.kind(), shape, None, builder)?.into()
        );
    }

    let mut parts =
        op.inputs.iter().map(|input| Ok((*input.tensor()?).clone())).collect::<Lowered<Vec<_>>>()?;
    let along = axis(op.fixed("axis", 0.0)?, parts[0].shape.len() + usize::from(stacks))?;
    let across = |part: &Tensor| {
        (
            part.shape.len(),
            part.shape
                .iter()
                .enumerate()
                .filter(|&(axis, _)| stacks || axis != along)
                .map(|(_, &len)| len)
                .collect::<Vec<_>>(),
        )
    };
    if parts.iter().any(|part| across(part) != across(&parts[0])) || (!stacks && op.has("axis_name")) {
        return refuse("its inputs' shapes do not fit together along that axis");
    }
    if stacks {
        parts.iter_mut().for_each(|part| part.shape.insert(along, 1));
    }
    let places: Vec<_> =
        parts.iter().flat_map(|part| (0..part.shape[along]).map(move |at| (part, at))).collect();
    let mut shape = parts[0].shape.clone();
    shape[along] = places.len();
    let value = |index: &[usize]| {
        let (part, at) = places[index[along]];
        Ok(part.at(&[&index[..along], &[at], &index[along + 1..]].concat()))
    };
    Ok(Tensor::from_fn(parts[0].kind, shape, value)?.into())
}

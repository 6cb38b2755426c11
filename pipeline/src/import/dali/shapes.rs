//! The operators that make small tensors, or that give a tensor other axes.

use super::{
    data::{Data, Kind, Tensor, broadcast, elements},
    formula::Formula,
    op::{Op, axis},
    readers::label_or_numbers,
};
use crate::{
    Layout,
    import::{
        Lowered, Refusal,
        builder::{Builder, Handle, args},
        number::Number,
        refuse,
    },
};

fn given_shape(op: &Op) -> Lowered<Vec<usize>> {
    Ok(op.fixed_list("shape")?.into_iter().map(|len| len as usize).collect())
}

pub(super) fn constant(op: &Op, _: &mut Builder) -> Lowered<Data> {
    let (name, kind) = if op.has("fdata") { ("fdata", Kind::F32) } else { ("idata", Kind::I32) };
    let (values, kind) = (op.required(name)?.list(name)?.unwrap_or_default(), op.kind(kind)?);
    let shape =
        if op.arg_names().any(|name| name == "shape") { given_shape(op)? } else { vec![values.len()] };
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
    let shape = broadcast([given_shape(op)?.as_slice(), &fill.shape].into_iter())?;
    Ok(Tensor::from_fn(fill.kind, shape, |index| Ok(fill.at(index)))?.into())
}

pub(super) fn shape(op: &Op, _: &mut Builder) -> Lowered<Data> {
    let lengths = match op.input(0)? {
        Data::Numbers(tensor) => tensor.shape.iter().map(|&len| (len as f64).into()).collect(),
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
        let args = args![
            length = classes,
            index = input.values[0].trunc(),
            on = on,
            off = off,
            dtype = kind.delivered()?
        ];
        return Ok(Data::Computed(builder.step("indicator", &[&Handle::field("label")], args)?));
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

/// Gives the first input a shape that `change` works out from its own. In an image's, 0 stands for a side.
fn reshaped(
    op: &Op,
    builder: &mut Builder,
    change: impl Fn(&[usize], &str) -> Lowered<Vec<usize>>,
) -> Lowered<Data> {
    if let Data::Pixels(pixels) = op.input(0)? {
        let shape = change(pixels.shape(), pixels.axis_names())?;
        let essence = |shape: &[usize]| shape.iter().copied().filter(|&len| len != 1).collect::<Vec<_>>();
        let is_image = matches!(shape[..], [0, 0] | [0, 0, 1 | 3] | [1 | 3, 0, 0]);
        if essence(&shape) != essence(pixels.shape()) || (pixels.is_spatial() && !is_image) || shape.len() > 3
        {
            return refuse("an image can only gain or lose the axis of its one channel");
        }
        return Ok(pixels.reshaped(shape).into());
    }
    let tensor = label_or_numbers(op.input(0)?, builder)?;
    let shape = change(&tensor.shape, &" ".repeat(tensor.shape.len()))?;
    if elements(&shape)? != tensor.values.len() {
        return refuse(format!("the shape {shape:?} does not hold {} elements", tensor.values.len()));
    }
    Ok(Tensor { shape, ..(*tensor).clone() }.into())
}

pub(super) fn reshape(op: &Op, builder: &mut Builder) -> Lowered<Data> {
    if let Data::Pixels(pixels) = op.input(0)?
        && op.text("layout").is_some_and(|layout| {
            layout.len() == 3 && pixels.channels() == 3 && layout != pixels.axis_names()
        })
    {
        return refuse("an image's axes cannot be renamed");
    }
    let constants = |data: &Data| {
        let values = data.tensor()?.values.iter().map(Number::constant).collect::<Option<Vec<_>>>();
        values.ok_or_else(|| Refusal("its shape must be the same for all samples".to_owned()))
    };
    let given = op.inputs.get(1).map_or_else(|| op.fixed_list("shape"), constants)?;
    let (has_shape, relative) =
        (op.inputs.len() > 1 || op.arg_names().any(|name| name == "shape"), op.fixed_list("rel_shape")?);
    let lengths = if let Data::Pixels(pixels) = op.input(0)? { pixels.lengths() } else { Vec::new() };
    reshaped(op, builder, |own, _| {
        let sources = op
            .fixed_list("src_dims")?
            .into_iter()
            .map(|source| if source < 0.0 { Ok(1) } else { axis(source, own.len()).map(|axis| own[axis]) });
        let sources: Vec<_> = if op.arg_names().any(|name| name == "src_dims") {
            sources.collect::<Lowered<_>>()?
        } else {
            own.into()
        };
        let scaled = relative.iter().zip(&sources).map(|(&factor, &len)| {
            if factor < 0.0 {
                -1.0
            } else if len == 0 && factor != 1.0 {
                2.0
            } else {
                (factor * len as f64).round()
            }
        });
        let mut wanted: Vec<_> = match () {
            _ if has_shape => given.clone(),
            _ if !relative.is_empty() => scaled.collect(),
            _ => return Ok(sources),
        };
        if own.contains(&0) {
            // An image keeps each side that is given as it is, and one that is left open.
            let sides =
                lengths.iter().zip(own).filter(|(_, len)| **len == 0).map(|(side, _)| side.constant());
            let start = usize::from(own[0] != 0 && wanted.len() == 3);
            wanted
                .iter_mut()
                .skip(start)
                .zip(sides)
                .filter(|(len, side)| **len < 0.0 || Some(**len) == *side)
                .for_each(|(len, _)| *len = 0.0);
        }
        let known: f64 = wanted.iter().filter(|&&len| len > 0.0).product();
        let all = own.iter().filter(|&&len| len > 0).product::<usize>() as f64;
        Ok(wanted.into_iter().map(|len| if len < 0.0 { all / known } else { len } as usize).collect())
    })
}

pub(super) fn expand_dims(op: &Op, builder: &mut Builder) -> Lowered<Data> {
    let mut axes = op.fixed_list("axes")?;
    axes.sort_by(f64::total_cmp);
    reshaped(op, builder, |own, _| {
        let mut shape = own.to_vec();
        axes.iter()
            .take(16)
            .try_for_each(|&new| axis(new, shape.len() + 1).map(|axis| shape.insert(axis, 1)))?;
        Ok(shape)
    })
}

pub(super) fn squeeze(op: &Op, builder: &mut Builder) -> Lowered<Data> {
    reshaped(op, builder, |own, names| {
        let axes = op.axes(names)?.unwrap_or_default();
        Ok((0..own.len()).filter(|axis| !axes.contains(axis)).map(|axis| own[axis]).collect())
    })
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

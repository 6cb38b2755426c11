//! The operators that keep, add or mirror whole pixels.

use super::{
    data::{Data, Kind, Raw, Tensor},
    formula::Formula,
    op::Op,
};
use crate::{
    Layout,
    import::{
        Lowered,
        builder::{Builder, Handle},
        geometry::{self, Pair, Window, pair},
        number::Number,
        refuse,
    },
};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Outside {
    Error,
    Trim,
    Pad,
}

fn outside(op: &Op) -> Lowered<Outside> {
    op.choice(
        "out_of_bounds_policy",
        &[("error", Outside::Error), ("trim_to_shape", Outside::Trim), ("pad", Outside::Pad)],
    )
}

/// The window that the arguments `crop` and `crop_pos_x` and their like give.
pub(super) fn window(op: &Op, room: &Pair) -> Lowered<Window> {
    let wanted = if op.has("crop") {
        op.reversed("crop")?
    } else {
        [op.number("crop_w", 0.0)?, op.number("crop_h", 0.0)?]
    };
    let wanted = wanted.map(|side| side.trunc());
    let position = [op.number("crop_pos_x", 0.5)?, op.number("crop_pos_y", 0.5)?];
    let rounded = op.choice(
        "rounding",
        &[("round", Number::round as fn(&Number) -> Number), ("truncate", Number::trunc)],
    )?;
    let is_whole = pair(|axis| wanted[axis].at_most(0.0));
    Ok(Window {
        start: pair(|axis| {
            is_whole[axis].select(0.0, rounded(&(&position[axis] * (&room[axis] - &wanted[axis]))))
        }),
        sides: pair(|axis| is_whole[axis].select(&room[axis], &wanted[axis])),
    })
}

/// Keeps a window, as the argument `out_of_bounds_policy` says.
pub(super) fn keep(op: &Op, builder: &mut Builder, image: &Handle, window: &Window) -> Lowered<Handle> {
    match outside(op)? {
        Outside::Pad => window.keep(builder, image, op.list("fill_values")?),
        Outside::Trim => window.trimmed_to(image).keep(builder, image, None),
        Outside::Error => {
            let checked = builder.require(
                image,
                window.lies_within(image),
                "the window does not lie within the image",
            )?;
            window.keep(builder, &checked, None)
        }
    }
}

/// Changes the pixels and keeps a window. Padding is written as it is given.
pub(super) fn keep_changed(
    op: &Op,
    builder: &mut Builder,
    image: Handle,
    window: &Window,
    mirror: Number,
    change: impl Fn(Formula, &mut Builder) -> Lowered<Formula>,
) -> Lowered<Formula> {
    let moved = |image: &Handle, builder: &mut Builder| {
        let kept = keep(op, builder, image, window)?;
        geometry::flip(builder, &kept, [mirror.clone(), false.into()]).map(Formula::from)
    };
    if outside(op)? == Outside::Pad && window.lies_within(&image).constant() != Some(1.0) {
        moved(&change(image.into(), builder)?.image(builder)?, builder)
    } else {
        change(moved(&image, builder)?, builder)
    }
}

pub(super) fn crop(op: &Op, builder: &mut Builder) -> Lowered<Data> {
    let (image, kind) = (op.image(builder)?, op.kind(op.pixels()?.kind())?);
    let window = window(op, &image.sides())?;
    Ok(keep_changed(op, builder, image, &window, false.into(), |pixels, builder| pixels.cast(kind, builder))?
        .into())
}

pub(super) fn crop_mirror_normalize(op: &Op, builder: &mut Builder) -> Lowered<Data> {
    let (image, kind) = (op.image(builder)?, op.kind(Kind::F32)?);
    let layout = match op.texts("output_layout").first() {
        Some(&"") => image.format.layout,
        _ => op.choice("output_layout", &[("CHW", Layout::Chw), ("HWC", Layout::Hwc)])?,
    };
    let each = |name, default| {
        Ok(op
            .each(name, image.format.channels)?
            .unwrap_or(vec![Number::from(default); image.format.channels]))
    };
    let (scale, shift) = (op.number("scale", 1.0)?, op.number("shift", 0.0)?);
    let factors: Vec<_> = each("std", 1.0)?.iter().map(|std| &scale / std).collect();
    let offsets: Vec<_> =
        each("mean", 0.0)?.iter().zip(&factors).map(|(mean, factor)| &shift - mean * factor).collect();
    let normalize = |pixels: Formula, builder: &mut Builder| {
        Ok(pixels.scaled(&factors, &offsets, builder)?.cast(kind, builder)?.laid_out(layout))
    };
    let window = window(op, &image.sides())?;
    let pixels = keep_changed(op, builder, image, &window, op.number("mirror", 0.0)?, normalize)?;
    // DALI pads the channels to a power of two, which one channel is.
    if !op.flag("pad_output", false)? || pixels.channels() == 1 {
        return Ok(pixels.into());
    }
    // It would fill the fourth channel with them.
    if outside(op)? == Outside::Pad && op.fixed_list("fill_values")?.iter().any(|&value| value != 0.0) {
        return refuse("pad_output is supported with fill_values of 0");
    }
    Ok(Data::Padded(pixels))
}

pub(super) fn flip(op: &Op, builder: &mut Builder) -> Lowered<Data> {
    let image = op.image(builder)?;
    Ok(geometry::flip(builder, &image, [op.number("horizontal", 1.0)?, op.number("vertical", 0.0)?])?.into())
}

pub(super) fn paste(op: &Op, builder: &mut Builder) -> Lowered<Data> {
    let image = op.image(builder)?;
    let (own, ratio, least) =
        (image.sides(), op.required("ratio")?.number("ratio", 1.0)?, op.number("min_canvas_size", 0.0)?);
    let position = [op.number("paste_x", 0.5)?, op.number("paste_y", 0.5)?];
    let sides = pair(|axis| (&own[axis] * &ratio).single().trunc().max(least.trunc()));
    let start = pair(|axis| (&position[axis] * (&sides[axis] - &own[axis])).single().trunc() * -1.0);
    Ok(Window { start, sides }.keep(builder, &image, op.list("fill_value")?)?.into())
}

const TO_LARGEST: &str = "padding to the largest sample of a batch is not supported; give shape";

/// For each axis: the least length, or -1 for that of the batch's largest sample, and what it is a multiple of.
fn padding(op: &Op, names: &str) -> Lowered<Vec<(f64, f64)>> {
    let axes = op.axes(names)?.unwrap_or((0..names.len()).collect());
    let (shape, align) = (op.fixed_list("shape")?, op.fixed_list("align")?);
    let given =
        |list: &[f64], index: usize, default| list.get(index).or(list.first()).copied().unwrap_or(default);
    let mut padding = vec![(1.0, 1.0); names.len()];
    for (index, axis) in axes.into_iter().enumerate() {
        padding[axis] = (given(&shape, index, -1.0), given(&align, index, 1.0).max(1.0));
    }
    Ok(padding)
}

fn padded(len: &Number, (least, multiple): (f64, f64)) -> Number {
    (len.max(least) / multiple).ceil() * multiple
}

pub(super) fn pad(op: &Op, builder: &mut Builder) -> Lowered<Data> {
    let fill = op.number("fill_value", 0.0)?;
    match op.input(0)? {
        Data::Raw(Raw::Member { name, length: None }) => match padding(op, " ")?[0] {
            (..=1.0, _) => refuse(TO_LARGEST),
            _ if fill.constant() != Some(0.0) => refuse("a member's bytes can only be padded with 0"),
            rule => Ok(Data::Raw(Raw::Member {
                name: name.clone(),
                length: Some(padded(&1.0.into(), rule).bounds().low as u32),
            })),
        },
        Data::Numbers(tensor) => {
            let rules = padding(op, &" ".repeat(tensor.shape.len()))?;
            let shape = tensor
                .shape
                .iter()
                .zip(rules)
                .map(|(&len, rule)| padded(&(len as f64).into(), rule).bounds().low as usize);
            let is_inside = |index: &[usize]| index.iter().zip(&tensor.shape).all(|(at, len)| at < len);
            let value = |index: &[usize]| {
                Ok(if is_inside(index) { tensor.at(index) } else { tensor.kind.convert(&fill) })
            };
            Ok(Tensor::from_fn(tensor.kind, shape.collect(), value)?.into())
        }
        _ => pad_image(op, builder, fill),
    }
}

fn pad_image(op: &Op, builder: &mut Builder, fill: Number) -> Lowered<Data> {
    let (names, mut image) = (op.pixels()?.axis_names(), op.image(builder)?);
    let rules = padding(op, names)?;
    let [x, y, channel] =
        ['W', 'H', 'C'].map(|name| rules[names.find(name).expect("an image has all three")]);
    let channels = image.format.channels as f64;
    if padded(&channels.into(), channel).constant() != Some(channels) {
        return refuse("padding the channels is not supported");
    }
    let (own, rules) = (image.sides(), [x, y]);
    if image.size.is_none() && rules.iter().any(|&(least, _)| least < 1.0) {
        return refuse(TO_LARGEST);
    }
    let mut sides = pair(|axis| padded(&own[axis], rules[axis]));
    // Who gives a shape wants to stack the images, and only a size that is known ahead gives one tensor.
    if image.size.is_none() && rules.iter().all(|&(least, _)| least > 1.0) {
        sides = rules.map(|rule| padded(&1.0.into(), rule));
        image = builder.require(
            &image,
            own[0].at_most(&sides[0]).and(own[1].at_most(&sides[1])),
            "the image is larger than the shape to pad to",
        )?;
    }
    Ok(Window { start: [0.0; 2].map(Number::from), sides }.keep(builder, &image, Some(vec![fill]))?.into())
}

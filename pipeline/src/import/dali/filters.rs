//! The operators that read a pixel's neighbours, and those that erase.

use super::{
    data::{Data, Kind},
    formula::Formula,
    op::Op,
};
use crate::import::{
    Lowered,
    builder::{Builder, Given, args},
    geometry::pair,
    number::Number,
    refuse,
};

const MOST_TAPS: f64 = 255.0;

/// Runs one of our operators, in floats if the argument `dtype` asks for them.
fn filtered(
    op: &Op,
    builder: &mut Builder,
    ours: &str,
    args: Vec<(&str, Given)>,
    fits: Number,
) -> Lowered<Data> {
    let (pixels, kind) = (op.pixels()?, op.kind(op.pixels()?.kind())?);
    let image =
        if kind == pixels.kind() { pixels } else { pixels.cast(Kind::F32, builder)? }.image(builder)?;
    let image = builder.require(&image, fits, &format!("the filter has over {MOST_TAPS} taps"))?;
    Ok(Formula::from(builder.step(ours, &[&image], args)?).cast(kind, builder)?.into())
}

pub(super) fn gaussian_blur(op: &Op, builder: &mut Builder) -> Lowered<Data> {
    let (sigma, window) = (op.reversed("sigma")?, op.reversed("window_size")?);
    let taps = pair(|axis| {
        window[axis].equal(0.0).select((&sigma[axis] * 3.0).single().ceil() * 2.0 + 1.0, &window[axis])
    });
    let sigma = pair(|axis| {
        sigma[axis].equal(0.0).select(((&window[axis] - 1.0) / 2.0 - 1.0) * 0.3 + 0.8, &sigma[axis])
    });
    let fits = taps[0].max(&taps[1]).at_most(MOST_TAPS);
    let args = args![
        sigma = sigma.map(|sigma| sigma.clamp(1e-3, 1000.0)),
        window = taps.map(|taps| taps.clamp(1.0, MOST_TAPS))
    ];
    filtered(op, builder, "gaussian_blur", args, fits)
}

pub(super) fn filter(op: &Op, builder: &mut Builder) -> Lowered<Data> {
    op.choice("mode", &[("same", ())])?;
    let kernel = op.input(1)?.tensor()?;
    let &[height, width] = kernel.shape.as_slice() else { return refuse("its filter must have two axes") };
    let (sides, anchor) =
        ([width, height].map(|side| side as f64), op.numbers("anchor", [-1.0; 2]).map(|[y, x]| [x, y])?);
    let borders =
        [("reflect_101", "reflect"), ("reflect_1001", "symmetric"), ("clamp", "edge"), ("constant", "fill")];
    let mut args = args![
        kernel = kernel.values.clone(),
        width = sides[0],
        anchor = pair(|axis| anchor[axis].less(0.0).select((sides[axis] / 2.0).floor(), &anchor[axis])),
        mode = op.choice("border", &borders)?,
    ];
    if let Some(fill) = op.inputs.get(2) {
        args.extend(args![fill = fill.tensor()?.values.clone()]);
    }
    filtered(op, builder, "convolve", args, true.into())
}

pub(super) fn erase(op: &Op, builder: &mut Builder) -> Lowered<Data> {
    let (pixels, mut image) = (op.pixels()?, op.image(builder)?);
    let (names, lengths) = (pixels.axis_names(), pixels.lengths());
    let [x, y, channel] = ['W', 'H', 'C'].map(|name| names.find(name).expect("an image has all three"));
    let (axes, shapes) = (op.axes(names)?.unwrap_or(vec![y, x]), op.list("shape")?.unwrap_or_default());
    if axes.contains(&channel) || !shapes.len().is_multiple_of(axes.len()) {
        return refuse("its regions must be given for the height, the width or both");
    }
    let anchors = op.each("anchor", shapes.len())?.unwrap_or(vec![0.0.into(); shapes.len()]);
    let is_relative = |name| op.flag(name, op.flag("normalized", false)?);
    let (are_relative, is_centred) = (
        [is_relative("normalized_anchor")?, is_relative("normalized_shape")?],
        op.flag("centered_anchor", false)?,
    );
    let value: Vec<_> = op
        .list("fill_value")?
        .unwrap_or(vec![0.0.into()])
        .iter()
        .map(|fill| pixels.kind().convert(fill))
        .collect();

    for (anchor, shape) in anchors.chunks(axes.len()).zip(shapes.chunks(axes.len())) {
        let [(left, width), (top, height)] = [x, y].map(|axis| {
            let Some(index) = axes.iter().position(|&given| given == axis) else {
                return (0.0.into(), lengths[axis].clone());
            };
            let [start, len] = [0, 1].map(|part| {
                let given = &[anchor, shape][part][index];
                if are_relative[part] { (given * &lengths[axis]).single() } else { given.clone() }
            });
            let start = if is_centred { (start - &len / 2.0).single() } else { start };
            (start.trunc(), (&start + len).single().trunc() - start.trunc())
        });
        let region = [left, top, width, height].map(|number| number.clamp(-1e9, 1e9));
        image = builder.step(
            "erase",
            &[&image],
            vec![("box", region.into()), ("value", value.clone().into())],
        )?;
    }
    Ok(image.into())
}

pub(super) fn grid_mask(op: &Op, builder: &mut Builder) -> Lowered<Data> {
    let args = args![
        tile = op.number("tile", 100.0)?.max(1.0),
        ratio = op.number("ratio", 0.5)?.clamp(0.0, 1.0),
        angle = op.number("angle", 0.0)? * (180.0 / std::f64::consts::PI),
        shift = [op.number("shift_x", 0.0)?, op.number("shift_y", 0.0)?],
    ];
    filtered(op, builder, "grid_mask", args, true.into())
}

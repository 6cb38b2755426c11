//! `fn.slice`, and Python's indexing.

use super::{
    crops,
    data::{Data, Tensor},
    formula::Formula,
    op::Op,
};
use crate::import::{
    Lowered, Refusal,
    builder::Builder,
    geometry::{self, Window, pair},
    number::Number,
    refuse,
};

/// What is kept of one axis.
#[derive(Clone)]
struct Cut {
    /// The first index that is taken.
    first: Number,
    count: Number,
    step: f64,
    /// Whether the axis goes away.
    is_dropped: bool,
}

impl Cut {
    fn whole(len: &Number) -> Self {
        Self { first: 0.0.into(), count: len.clone(), step: 1.0, is_dropped: false }
    }

    fn fixed_count(&self) -> Lowered<usize> {
        let count = self.count.constant().map(|count| count as usize);
        count.ok_or_else(|| {
            Refusal("only an image's width and height may vary from sample to sample".to_owned())
        })
    }
}

pub(super) fn subscript(op: &Op, builder: &mut Builder) -> Lowered<Data> {
    let cuts = |lengths: Vec<Number>| -> Lowered<Vec<Cut>> {
        if op.fixed("num_subscripts", 0.0)? > lengths.len() as f64 {
            return refuse("it has more indices than its input has axes");
        }
        lengths.iter().enumerate().map(|(axis, len)| subscript_cut(op, axis, len)).collect()
    };
    if let Data::Numbers(tensor) = op.input(0)? {
        return Ok(cut_tensor(tensor, &cuts(tensor.lengths())?)?.into());
    }
    let pixels = op.pixels()?;
    let cuts = cuts(pixels.lengths())?;
    Ok(cut_pixels(op, builder, pixels, &cuts)?.into())
}

fn subscript_cut(op: &Op, axis: usize, len: &Number) -> Lowered<Cut> {
    let index = |name: &str| {
        let given = op.list(&format!("{name}_{axis}"))?.map(|list| list[0].trunc());
        Ok(given.map(|index| index.less(0.0).select(&index + len, &index)))
    };
    if let Some(first) = index("at")? {
        return Ok(Cut { first, count: 1.0.into(), step: 1.0, is_dropped: true });
    }
    let step = op.fixed(&format!("step_{axis}"), 1.0)?.trunc();
    let (lowest, highest) =
        if step > 0.0 { (0.0.into(), len.clone()) } else { (Number::from(-1.0), len - 1.0) };
    let [first, end] =
        [index("lo")?, index("hi")?].map(|index| index.map(|index| index.max(&lowest).min(&highest)));
    let (first, end) = if step > 0.0 {
        (first.unwrap_or(lowest), end.unwrap_or(highest))
    } else {
        (first.unwrap_or(highest), end.unwrap_or(lowest))
    };
    let is_whole = step.abs() == 1.0 && !op.has(&format!("lo_{axis}")) && !op.has(&format!("hi_{axis}"));
    let count = if is_whole { len.clone() } else { ((end - &first) / step).ceil().max(0.0) };
    Ok(Cut { first, count, step, is_dropped: false })
}

pub(super) fn slice(op: &Op, builder: &mut Builder) -> Lowered<Data> {
    let Data::Numbers(tensor) = op.input(0)? else {
        return Ok(slice_image(op, builder, op.pixels()?)?.into());
    };
    let cuts = slice_cuts(op, &tensor.lengths(), &" ".repeat(tensor.shape.len()))?;
    let reaches_past = |(cut, len): (&Cut, Number)| {
        cut.first.bounds().low < 0.0 || (&cut.first + &cut.count).bounds().high > len.bounds().high
    };
    if cuts.iter().zip(tensor.lengths()).any(reaches_past) {
        return refuse("it may reach past a tensor that is no image");
    }
    let (cut, kind) = (cut_tensor(tensor, &cuts)?, op.kind(tensor.kind)?);
    Ok(Tensor { kind, values: cut.values.iter().map(|value| kind.convert(value)).collect(), ..cut }.into())
}

pub(super) fn slice_image(op: &Op, builder: &mut Builder, pixels: Formula) -> Lowered<Formula> {
    let cuts = slice_cuts(op, &pixels.lengths(), pixels.axis_names())?;
    cut_pixels(op, builder, pixels, &cuts)
}

fn slice_cuts(op: &Op, lengths: &[Number], names: &str) -> Lowered<Vec<Cut>> {
    let usual = || ['W', 'H'].map(|name| names.find(name)).into_iter().collect::<Option<Vec<_>>>();
    let axes = op.axes(names)?.or_else(usual).ok_or_else(|| Refusal("it names no axes".to_owned()))?;
    // One of the forms in which a start, an end or a shape may be given, in pixels or elements.
    let given = |name: &str, input: Option<(usize, &str)>| -> Lowered<Option<Vec<Number>>> {
        let (values, is_relative) = match input.filter(|&(index, _)| index < op.inputs.len()) {
            Some((index, flag)) => {
                let tensor = op.inputs[index].tensor()?;
                (Some(tensor.values.clone()), tensor.kind.is_float() && op.flag(flag, true)?)
            }
            None if op.has(name) => (op.each(name, axes.len())?, false),
            None => (op.each(&format!("rel_{name}"), axes.len())?, true),
        };
        let Some(values) = values else { return Ok(None) };
        if values.len() != axes.len() {
            return refuse(format!("it has {} values for {} axes", values.len(), axes.len()));
        }
        Ok(Some(
            values
                .iter()
                .zip(&axes)
                .map(|(value, &axis)| if is_relative { value * &lengths[axis] } else { value.clone() })
                .collect(),
        ))
    };
    let (starts, shapes) =
        (given("start", Some((1, "normalized_anchor")))?, given("shape", Some((2, "normalized_shape")))?);
    let ends = given("end", None)?;

    let mut cuts: Vec<_> = lengths.iter().map(Cut::whole).collect();
    for (index, &axis) in axes.iter().enumerate() {
        let start = starts.as_ref().map_or(0.0.into(), |starts| starts[index].clone());
        let count = match (&shapes, &ends) {
            (Some(shapes), _) if shapes[index].bounds().whole => shapes[index].clone(),
            (Some(shapes), _) => (&start + &shapes[index]).round() - start.round(),
            (_, Some(ends)) => ends[index].round() - start.round(),
            _ => &lengths[axis] - start.round(),
        };
        cuts[axis] = Cut { first: start.round(), count, step: 1.0, is_dropped: false };
    }
    Ok(cuts)
}

fn cut_tensor(tensor: &Tensor, cuts: &[Cut]) -> Lowered<Tensor> {
    let mut result = tensor.clone();
    for (axis, cut) in cuts.iter().enumerate().rev() {
        let (mut shape, len) = (result.shape.clone(), result.shape[axis]);
        shape[axis] = cut.fixed_count()?;
        let (first, last) =
            (cut.first.bounds(), (&cut.first + (shape[axis] as f64 - 1.0) * cut.step).bounds());
        if first.high.min(last.high) < 0.0 || first.low.max(last.low) >= len as f64 {
            return refuse("an index lies outside its tensor");
        }
        if cut.first.constant().is_none() && shape[axis] > 1 && shape[axis] * result.values.len() > 1 << 12 {
            return refuse("a slice of so large a tensor must start at the same place for all samples");
        }
        result = Tensor::from_fn(tensor.kind, shape, |index| {
            let at = |place: usize| result.at(&[&index[..axis], &[place], &index[axis + 1..]].concat());
            let place = &cut.first + index[axis] as f64 * cut.step;
            Ok(place.constant().map_or_else(|| place.pick((0..len).map(at)), |place| at(place as usize)))
        })?;
        if cut.is_dropped {
            result.shape.remove(axis);
        }
    }
    Ok(result)
}

fn cut_pixels(op: &Op, builder: &mut Builder, pixels: Formula, cuts: &[Cut]) -> Lowered<Formula> {
    let (names, kind) = (pixels.axis_names(), op.kind(pixels.kind())?);
    let [Some(x), Some(y), Some(channel)] =
        ['W', 'H', 'C'].map(|name| names.find(name).map(|axis| &cuts[axis]))
    else {
        return refuse("it is supported on images with all three axes");
    };
    if [x, y].iter().any(|cut| cut.step.abs() != 1.0 || cut.is_dropped) {
        return refuse("an image's rows and columns can only be taken in steps of 1 or -1");
    }
    let axes = [x, y];
    let window = Window {
        start: pair(|axis| {
            if axes[axis].step > 0.0 {
                axes[axis].first.clone()
            } else {
                &axes[axis].first - (&axes[axis].count - 1.0)
            }
        }),
        sides: pair(|axis| axes[axis].count.clone()),
    };
    let is_kept = |axis: usize| {
        axes[axis].count.equal(&pixels.lengths()[names.find(['W', 'H'][axis]).unwrap_or(0)]).constant()
            == Some(1.0)
    };
    let is_whole = is_kept(0)
        && is_kept(1)
        && (0..2).all(|axis| axes[axis].step < 0.0 || axes[axis].first.constant() == Some(0.0));
    let mut result = pixels.clone();
    if !is_whole {
        let image = pixels.image(builder)?;
        // A decoder's own type is not meant for the slice.
        let kind = if op.name == "Slice" { kind } else { pixels.kind() };
        result = crops::keep_changed(op, builder, image, &window, false.into(), |pixels, builder| {
            pixels.cast(kind, builder)
        })?;
    } else if op.name == "Slice" {
        result = result.cast(kind, builder)?;
    }
    if x.step < 0.0 || y.step < 0.0 {
        let image = result.image(builder)?;
        result = geometry::flip(builder, &image, axes.map(|cut| (cut.step < 0.0).into()))?.into();
    }

    let first = channel
        .first
        .constant()
        .ok_or_else(|| Refusal("the channels must be the same for all samples".to_owned()))?;
    let order: Vec<_> =
        (0..channel.fixed_count()?.min(4)).map(|index| first + index as f64 * channel.step).collect();
    result.channels_in(&order, channel.is_dropped, builder)
}

//! The operators that resample.

use super::{
    crops,
    data::{Data, Kind},
    formula::Formula,
    op::Op,
};
use crate::{
    Filter,
    import::{
        Lowered,
        builder::{Builder, Given, Handle, args},
        geometry::{self, Fit, Pair, filter_index, fitted, pair},
        number::Number,
        refuse,
    },
};

/// By DALI's numbers. Linear and triangular are the same.
const FILTERS: [Filter; 6] =
    [Filter::Nearest, Filter::Linear, Filter::Cubic, Filter::Lanczos, Filter::Linear, Filter::DaliGaussian];
/// The most that keeping a fractional scale may widen the region.
const MOST_ADJUSTMENT: f64 = 10.0;

/// A part of the source, and the sides that it gets.
struct Mapping {
    start: Pair,
    extent: Pair,
    sides: Pair,
    is_whole: bool,
    flips: Pair,
}

pub(super) fn resize(op: &Op, builder: &mut Builder) -> Lowered<Data> {
    let kind = op.kind(op.pixels()?.kind())?;
    let image = op.pixels()?.cast(kind, builder)?.image(builder)?;
    let mut mapping = mapping(op, builder, &image)?;
    if op.name == "ResizeCropMirror" {
        // Its window may reach past the resized image, where the edge repeats.
        let window = crops::window(op, &mapping.sides)?;
        let step = pair(|axis| &mapping.extent[axis] / &mapping.sides[axis]);
        let skipped = pair(|axis| {
            mapping.flips[axis]
                .select(&mapping.sides[axis] - &window.start[axis] - &window.sides[axis], &window.start[axis])
        });
        let mirror = op.number("mirror", 0.0)?;
        mapping = Mapping {
            start: pair(|axis| &mapping.start[axis] + &step[axis] * &skipped[axis]),
            extent: pair(|axis| &step[axis] * &window.sides[axis]),
            flips: pair(|axis| mapping.flips[axis].equal(mirror.bit(axis as i32)).not()),
            sides: window.sides,
            is_whole: false,
        };
    }
    let resized = resample(op, builder, &image, &mapping)?;
    Ok(geometry::flip(builder, &resized, mapping.flips)?.into())
}

fn mapping(op: &Op, builder: &mut Builder, image: &Handle) -> Lowered<Mapping> {
    let modes = [
        ("default", Fit::Default),
        ("stretch", Fit::Stretch),
        ("not_smaller", Fit::NotSmaller),
        ("not_larger", Fit::NotLarger),
    ];
    let (wanted, fit) = match () {
        _ if op.has("resize_shorter") => (op.reversed("resize_shorter")?, Fit::NotSmaller),
        _ if op.has("resize_longer") => (op.reversed("resize_longer")?, Fit::NotLarger),
        _ if op.has("size") => (op.reversed("size")?, op.choice("mode", &modes)?),
        _ => ([op.number("resize_x", 0.0)?, op.number("resize_y", 0.0)?], op.choice("mode", &modes)?),
    };
    let (mut first, mut last) =
        (op.reversed("roi_start")?, if op.has("roi_end") { op.reversed("roi_end")? } else { image.sides() });
    if op.has("roi_end") && op.flag("roi_relative", false)? {
        [first, last] = [first, last].map(|corner| pair(|axis| &corner[axis] * &image.sides()[axis]));
    }
    let flips = pair(|axis| last[axis].less(&first[axis]).equal(wanted[axis].less(0.0)).not());
    let (start, extent) =
        (pair(|axis| first[axis].min(&last[axis])), pair(|axis| (&last[axis] - &first[axis]).abs()));

    let most = op.reversed("max_size")?.map(|most| most.bounds().high);
    let [width, height] = fitted(builder, &extent, &wanted.map(|side| side.abs()), fit, most)?;
    let exact = [builder.named("width", width)?, builder.named("height", height)?];
    let sides = pair(|axis| exact[axis].round().max(1.0));
    let is_exact = exact.iter().all(|side| side.bounds().whole) || !op.flag("subpixel_scale", true)?;
    if is_exact {
        return Ok(Mapping { start, extent, sides, is_whole: !op.has("roi_end"), flips });
    }
    let [width, height] = pair(|axis| &extent[axis] * (&sides[axis] / &exact[axis]).min(MOST_ADJUSTMENT));
    let kept = [builder.named("shown_width", width)?, builder.named("shown_height", height)?];
    let start = pair(|axis| &start[axis] + (&extent[axis] - &kept[axis]) / 2.0);
    Ok(Mapping { start, extent: kept, sides, is_whole: false, flips })
}

/// The filters for shrinking and for enlarging.
fn filters(op: &Op) -> Lowered<Pair> {
    let given = |name| op.number(if op.has(name) { name } else { "interp_type" }, 1.0);
    Ok([given("min_filter")?, given("mag_filter")?]
        .map(|number| number.round().pick(FILTERS.map(filter_index))))
}

fn resample(op: &Op, builder: &mut Builder, image: &Handle, mapping: &Mapping) -> Lowered<Handle> {
    let (antialias, [shrinking, enlarging]) = (op.flag("antialias", true)?, filters(op)?);
    let step = |builder: &mut Builder, image: &Handle, axes: [bool; 2], filter: Number| {
        let own = image.sides();
        let chosen = |changed: &Pair, kept: Pair| {
            pair(|axis| if axes[axis] { &changed[axis] } else { &kept[axis] }.clone())
        };
        let size = geometry::resized_size(&chosen(&mapping.sides, own.clone()));
        let mut args = args![size = size, filter = filter, antialias = antialias, convention = "dali"];
        if !mapping.is_whole {
            let (start, extent) =
                (chosen(&mapping.start, [0.0; 2].map(Number::from)), chosen(&mapping.extent, own));
            let end = pair(|axis| &start[axis] + &extent[axis]);
            args.extend(args![
                region =
                    [start, end].concat().iter().map(|place| place.clamp(-1e12, 1e12)).collect::<Vec<_>>()
            ]);
        }
        builder.step("resize", &[image], args)
    };
    if !differ(op, &shrinking, &enlarging) {
        return step(builder, image, [true; 2], shrinking);
    }
    // Each axis has its own filter, and pixels are still rounded once.
    let mut floats = Formula::from(image.clone()).cast(Kind::F32, builder)?.image(builder)?;
    for axis in 0..2 {
        let filter = mapping.sides[axis].less(&mapping.extent[axis]).select(&shrinking, &enlarging);
        floats = step(builder, &floats, [axis == 0, axis == 1], filter)?;
    }
    Formula::from(floats).cast(Kind::of(image.format.dtype), builder)?.image(builder)
}

fn differ(op: &Op, shrinking: &Number, enlarging: &Number) -> bool {
    (op.has("min_filter") || op.has("mag_filter")) && shrinking.equal(enlarging).constant() != Some(1.0)
}

/// The arguments that draw a window.
pub(super) fn random_window(op: &Op) -> Lowered<Vec<(&'static str, Given)>> {
    Ok(args![
        scale = op.numbers("random_area", [0.08, 1.0])?,
        ratio = op.numbers("random_aspect_ratio", [3.0 / 4.0, 4.0 / 3.0])?,
        attempts = op.number("num_attempts", 10.0)?,
    ])
}

pub(super) fn random_resized_crop(op: &Op, builder: &mut Builder) -> Lowered<Data> {
    let kind = op.kind(op.pixels()?.kind())?;
    let image = op.pixels()?.cast(kind, builder)?.image(builder)?;
    let [shrinking, enlarging] = filters(op)?;
    if differ(op, &shrinking, &enlarging) {
        return refuse("min_filter and mag_filter must be the same here");
    }
    let mut args = random_window(op)?;
    args.extend(args![
        size = op.required("size")?.numbers("size", [0.0; 2])?,
        filter = shrinking,
        convention = "dali",
        antialias = op.flag("antialias", true)?
    ]);
    Ok(builder.step("random_resized_crop", &[&image], args)?.into())
}

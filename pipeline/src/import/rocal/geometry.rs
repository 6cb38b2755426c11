//! The augmentations that crop, resize and warp. Each range is the one that an unset parameter is drawn from.

use super::op::{self, Op};
use crate::{
    DType, Filter,
    import::{
        Lowered, Refusal,
        builder::{Builder, Handle, args},
        geometry::{self, Fit, Pair, Window, anchored, filter_index, fitted, pair},
        number::Number,
        refuse,
    },
};

const DRIFT: [f64; 2] = [0.01, 0.99];
const RATIOS: [f64; 2] = [0.75, 1.333];
const ATTEMPTS: usize = 5;
const LINEAR: f64 = 1.0;
/// By rocAL's numbers, each with whether it widens when it shrinks.
const FILTERS: [(Filter, bool); 6] = [
    (Filter::Nearest, false),
    (Filter::Linear, false),
    (Filter::Cubic, false),
    (Filter::Lanczos, true),
    (Filter::Gaussian, true),
    (Filter::Linear, true),
];

fn fixed_pair(op: &Op, names: [&str; 2]) -> Lowered<Pair> {
    Ok([op.fixed(names[0])?, op.fixed(names[1])?].map(Number::from))
}

fn drawn_pair(op: &Op, names: [&str; 2], range: [f64; 2], builder: &mut Builder) -> Lowered<Pair> {
    Ok([op.number(names[0], range, builder)?, op.number(names[1], range, builder)?])
}

fn crop_sides(op: &Op) -> Lowered<Pair> {
    fixed_pair(op, ["crop_w", "crop_h"])
}

pub(super) fn flip(op: &Op, builder: &mut Builder) -> Lowered<Handle> {
    let flags = [op.flag("h_flag", builder)?, op.flag("v_flag", builder)?];
    geometry::flip(builder, op.image(), flags)
}

fn mirror(op: &Op, image: &Handle, builder: &mut Builder) -> Lowered<Handle> {
    let flag = op.flag("mirror", builder)?;
    geometry::flip(builder, image, [flag, false.into()])
}

/// A window that shrinks with a smaller image, at a share of the room that is left.
fn anchored_window(op: &Op, anchor: Pair) -> Lowered<Window> {
    let (wanted, own) = (crop_sides(op)?, op.image().sides());
    let sides = pair(|axis| own[axis].min(&wanted[axis]));
    Ok(Window {
        start: pair(|axis| (&anchor[axis] * (&own[axis] - &sides[axis])).single().round_even()),
        sides,
    })
}

/// A window at a place in pixels, or at the corner if that lies outside the image.
fn placed_window(op: &Op, place: Pair) -> Lowered<Window> {
    let own = op.image().sides();
    let start = pair(|axis| place[axis].trunc().less(&own[axis]).select(place[axis].trunc(), 0.0));
    Ok(Window { start, sides: crop_sides(op)? }.trimmed_to(op.image()))
}

fn drifted_window(sides: Pair, drift: &Pair, own: &Pair) -> Window {
    Window { start: pair(|axis| (&drift[axis] * (&own[axis] - &sides[axis])).trunc()), sides }
}

/// rocAL writes a window that has shrunk into the corner of its slot. Here the rest of the slot is black.
fn in_slot(op: &Op, image: &Handle, builder: &mut Builder) -> Lowered<Handle> {
    Window { start: [0.0; 2].map(Number::from), sides: crop_sides(op)? }.keep(builder, image, None)
}

pub(super) fn crop(op: &Op, builder: &mut Builder) -> Lowered<Handle> {
    if op.has("crop_w_factor") {
        let (factors, own) =
            (drawn_pair(op, ["crop_w_factor", "crop_h_factor"], [0.55, 0.95], builder)?, op.image().sides());
        let sides = pair(|axis| (&factors[axis] * &own[axis]).single().trunc().max(1.0));
        let window = drifted_window(sides, &drawn_pair(op, ["x_drift", "y_drift"], DRIFT, builder)?, &own);
        return window.trimmed_to(op.image()).keep(builder, op.image(), None);
    }
    let window = if op.has("x_drift") {
        placed_window(op, fixed_pair(op, ["x_drift", "y_drift"])?)
    } else {
        anchored_window(op, [0.5; 2].map(Number::from))
    };
    in_slot(op, &window?.keep(builder, op.image(), None)?, builder)
}

pub(super) fn crop_mirror_normalize(op: &Op, builder: &mut Builder) -> Lowered<Handle> {
    let kept =
        anchored_window(op, fixed_pair(op, ["anchor_x", "anchor_y"])?)?.keep(builder, op.image(), None)?;
    let image = in_slot(op, &mirror(op, &kept, builder)?, builder)?;
    normalize(op, &image, builder)
}

fn normalize(op: &Op, image: &Handle, builder: &mut Builder) -> Lowered<Handle> {
    let dtype = op.result_dtype()?;
    if image.format.dtype != DType::U8 && image.format.dtype != dtype {
        return refuse("RPP changes the type only of u8 images");
    }
    let given = |name, default| op.list(name).map(|list| if list.is_empty() { vec![default] } else { list });
    let layout = op::layout(op.result())?.name();
    let args = args![
        mean = given("mean", 0.0)?,
        std = given("std_dev", 1.0)?,
        divisor = 1.0,
        dtype = dtype.name(),
        layout = layout
    ];
    builder.step("crop_mirror_normalize", &[image], args)
}

fn resample(image: &Handle, sides: &Pair, filter: f64, builder: &mut Builder) -> Lowered<Handle> {
    let &(filter, antialias) = FILTERS
        .get(filter as usize)
        .ok_or_else(|| Refusal(format!("interpolation_type={filter} is not supported")))?;
    builder.step(
        "resize",
        &[image],
        args![
            size = geometry::resized_size(sides),
            filter = filter_index(filter),
            antialias = antialias,
            convention = "dali"
        ],
    )
}

pub(super) fn crop_resize(op: &Op, builder: &mut Builder) -> Lowered<Handle> {
    let kept = match () {
        _ if op.has("area_factor") => builder.step(
            "random_window",
            &[op.image()],
            args![scale = op.list("area_factor")?, ratio = op.list("aspect_ratio")?],
        )?,
        _ if op.has("crop_w") => {
            placed_window(op, fixed_pair(op, ["x_drift", "y_drift"])?)?.keep(builder, op.image(), None)?
        }
        _ => tried_window(op, builder)?.keep(builder, op.image(), None)?,
    };
    resample(&kept, &op.result_capacity()?, op.fixed_or("interpolation_type", LINEAR)?, builder)
}

/// The first of a few draws that lies strictly inside the image, or else the middle.
fn tried_window(op: &Op, builder: &mut Builder) -> Lowered<Window> {
    let own = op.image().sides();
    let widest = [(&own[1] * RATIOS[1]).trunc(), (&own[0] / RATIOS[0]).trunc()];
    let (mut sides, mut is_found) = (pair(|axis| own[axis].min(&widest[axis])), Number::from(false));
    for _ in 0..ATTEMPTS {
        let area = op.number("area", [0.08, 0.99], builder)? * &own[0] * &own[1];
        let ratio = op.number("aspect_ratio", RATIOS, builder)?;
        let [width, height] =
            [&area * &ratio, &area / &ratio].map(|square| square.max(1.0).power(0.5).trunc());
        let tried = [builder.named("width", width)?, builder.named("height", height)?];
        let fits = builder.named("fits", tried[0].less(&own[0]).and(tried[1].less(&own[1])))?;
        (sides, is_found) = (pair(|axis| fits.select(&tried[axis], &sides[axis])), fits.max(is_found));
    }
    let [width, height] = sides;
    let drift = drawn_pair(op, ["x_center_drift", "y_center_drift"], DRIFT, builder)?
        .map(|drift| is_found.select(drift, 0.5));
    Ok(drifted_window([builder.named("width", width)?, builder.named("height", height)?], &drift, &own))
}

/// Despite its name, it crops first.
pub(super) fn resize_crop_mirror(op: &Op, builder: &mut Builder) -> Lowered<Handle> {
    let kept = placed_window(op, [0.0; 2].map(Number::from))?.keep(builder, op.image(), None)?;
    mirror(op, &resample(&kept, &op.result_capacity()?, op.fixed("interpolation_type")?, builder)?, builder)
}

fn resized_sides(op: &Op, builder: &mut Builder) -> Lowered<Pair> {
    let (wanted, most) = (fixed_pair(op, ["dest_width", "dest_height"])?, op.list("max_size")?);
    let most = [most.first(), most.last()].map(|side| side.copied().unwrap_or(0.0));
    let (wanted, fit, most) = match op.fixed("scaling_mode")? {
        0.0 => (wanted, Fit::Default, most),
        1.0 => (wanted, Fit::Stretch, most),
        2.0 => (wanted, Fit::NotSmaller, most),
        3.0 => (wanted, Fit::NotLarger, most),
        4.0 => ([most[0]; 2].map(Number::from), Fit::NotSmaller, [most[1]; 2]),
        other => return refuse(format!("scaling_mode={other} is not supported")),
    };
    let (exact, room) = (fitted(builder, &op.image().sides(), &wanted, fit, most)?, op.result_capacity()?);
    Ok(pair(|axis| exact[axis].round().max(1.0).min(&room[axis])))
}

pub(super) fn resize(op: &Op, builder: &mut Builder) -> Lowered<Handle> {
    resample(op.image(), &resized_sides(op, builder)?, op.fixed("interpolation_type")?, builder)
}

pub(super) fn resize_mirror_normalize(op: &Op, builder: &mut Builder) -> Lowered<Handle> {
    // RPP takes no other filter here, and normalises before it rounds.
    let floats = builder.step("cast", &[op.image()], args![dtype = "f32"])?;
    let resized = resample(&floats, &resized_sides(op, builder)?, LINEAR, builder)?;
    let code = match op.image().format.dtype {
        DType::U8 => "return (rgb - params.a) / params.b;",
        _ => "return saturate((rgb - params.a / 255.0) / params.b);",
    };
    let args =
        args![code = code, a = op.list("mean")?, b = op.list("std_dev")?, dtype = op.result_dtype()?.name()];
    let image = mirror(op, &resized, builder)?;
    builder.step("wgsl", &[&image], args)
}

pub(super) fn rotate(op: &Op, builder: &mut Builder) -> Lowered<Handle> {
    let radians = op.number("angle", [0.0, 180.0], builder)? * (std::f64::consts::PI / 180.0);
    warp(
        op,
        [radians.cos(), radians.sin() * -1.0, radians.sin(), radians.cos()],
        [0.0; 2].map(Number::from),
        builder,
    )
}

pub(super) fn warp_affine(op: &Op, builder: &mut Builder) -> Lowered<Handle> {
    let [x0, y1] = drawn_pair(op, ["x0", "y1"], [0.65, 1.35], builder)?;
    let [x1, y0] = drawn_pair(op, ["x1", "y0"], [-0.35, 0.35], builder)?;
    let [o0, o1] = drawn_pair(op, ["o0", "o1"], [-10.0, 10.0], builder)?;
    // rocAL fills its two rows with x0, y0, x1 and y1, o0, o1, whatever the names suggest.
    warp(op, [x0, y0, y1, o0], [x1, o1], builder)
}

/// Maps the result to the source, about the centre of the source's middle pixel.
fn warp(op: &Op, linear: [Number; 4], shift: Pair, builder: &mut Builder) -> Lowered<Handle> {
    let filter = op.fixed("interpolation_type")?;
    if ![0.0, LINEAR].contains(&filter) {
        return refuse("RPP warps only with the nearest and the linear filter");
    }
    let middle = op.image().sides().map(|side| (side / 2.0).floor() + 0.5);
    let matrix = anchored(linear, &middle, &pair(|axis| &middle[axis] + &shift[axis]));
    let mut args = args![matrix = matrix, filter = filter, border = "blend"];
    // With the input's own capacity, each image keeps its size.
    if op::capacity(op.result())? != op::capacity(&op.definition.inputs[0])? {
        args.extend(args![size = op::capacity(op.result()).map(|[width, height]| [height, width])?]);
    }
    builder.step("affine", &[op.image()], args)
}

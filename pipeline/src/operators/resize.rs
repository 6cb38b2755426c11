//! Operators that resample the whole image, or a window of it.

use super::crop::resized;
use crate::{
    Action, Convention, Filter, Operator, Param, ParamKind, Rect, Region, Sampling, Size, args::Args,
    canvas::Canvas, draws::Draws, error::Problem, limits,
};

const FILTER: Param =
    Param::choice("filter", &Filter::NAMES, "The resampling filter.").default_choice("linear");
const ANTIALIAS: Param = Param::flag("antialias", "Widen the filter when shrinking.").default(&[1.0]);
const CONVENTION: Param = Param::choice(
    "convention",
    &["pillow", "dali"],
    "pillow drops taps past the edge, rounds between its two passes, and truncates a derived side. \
     dali repeats the edge, rounds once, and rounds a derived side.",
)
.fixed();

fn sampling(args: &Args) -> Sampling {
    Sampling {
        filter: args.choice("filter", &Filter::ALL),
        antialias: args.flag("antialias"),
        convention: args.choice("convention", &[Convention::Pillow, Convention::Dali]),
    }
}

const fn side(name: &'static str, doc: &'static str) -> Param {
    Param::integer(name, doc).within(1.0, limits::SIDE as f64).optional()
}

const TARGETS: [&str; 5] = ["size", "shorter", "longer", "width", "height"];

pub const RESIZE: Operator = Operator::new(
    "resize",
    "Resizes to a size, or by one side with the aspect ratio kept. Give one of size, shorter, longer, width and height.",
    "torchvision's Resize on a PIL image, exactly; with the dali convention, DALI within 1 level \
     (its subpixel_scale is a region).",
)
.params(&[
    Param::size("The size to reach, as mode says.").within(1.0, limits::RESIZED_SIDE as f64).optional(),
    Param::choice(
        "mode",
        &["stretch", "not_larger", "not_smaller"],
        "With size: take exactly that, or keep the aspect ratio and fit inside it, or cover it.",
    )
    .fixed(),
    side("shorter", "The length of the shorter side."),
    side("longer", "The length of the longer side."),
    side("width", "The width."),
    side("height", "The height."),
    side("max_size", "Where the aspect ratio is kept: the most that the longer side may be."),
    Param::new(
        "region",
        ParamKind::List(&[4]),
        "With the dali convention: [left, top, right, bottom] of what the result shows. It may be fractional.",
    )
    .optional(),
    FILTER,
    ANTIALIAS,
    CONVENTION,
])
.result(|args, inputs| {
    let image = inputs[0].image()?;
    if args.has("region") && !(stretches(args) && sampling(args).convention == Convention::Dali) {
        return Err(Problem::new("it has a region", "give it a size, and the dali convention"));
    }
    if TARGETS.iter().filter(|name| args.has(name)).count() != 1 || (stretches(args) && args.has("max_size")) {
        let fix = "give one of size, shorter, longer, width and height, and max_size only where the aspect ratio is kept";
        return Err(Problem::new("its arguments do not name one size", fix));
    }
    if stretches(args) {
        return resized(args, inputs);
    }
    let size = image.size.filter(|_| args.are_constant(&TARGETS) && args.are_constant(&["max_size"]));
    Ok(image.sized(size.map(|size| target(args, size))))
})
.trace(&[], |args, canvas| {
    let region = args.has("region").then(|| args.numbers("region"));
    let region = region.map(|[left, top, right, bottom]| [[left, right], [top, bottom]]);
    resample(args, canvas, target(args, canvas.size()), region);
});

/// A filter's taps grow with the region, so that may lie only so many sides from the image's corner.
const FARTHEST_REGION: f64 = 16.0;

fn resample(args: &Args, canvas: &mut Canvas, size: Size, region: Option<Region>) {
    let sides = canvas.sides();
    let region = region.filter(|&region| region != sides.map(|side| [0.0, side]));
    let is_unusable =
        |([start, end], side): ([f64; 2], f64)| start > end || end.max(-start) > FARTHEST_REGION * side;
    if let Some(region) = region.filter(|region| region.iter().copied().zip(sides).any(is_unusable)) {
        return canvas
            .fail(format!("the region {region:?} is reversed, or far outside an image of {sides:?}"));
    }
    canvas.apply(Action::Resize { size, sampling: sampling(args), region });
}

fn stretches(args: &Args) -> bool {
    args.has("size") && args.number("mode") == 0.0
}

fn target(args: &Args, image: Size) -> Size {
    let sides = [image.width, image.height].map(f64::from);
    let short = usize::from(sides[0] > sides[1]);
    // The axis whose length is given, and that length.
    let (axis, len) = match args.size() {
        Some(size) if stretches(args) => return size,
        Some(size) => {
            let wanted = [size.width, size.height].map(f64::from);
            let tighter = usize::from(wanted[0] * sides[1] > wanted[1] * sides[0]);
            let axis = args.choice("mode", &[tighter, tighter, 1 - tighter]);
            (axis, wanted[axis])
        }
        None => [("shorter", short), ("longer", 1 - short), ("width", 0), ("height", 1)]
            .into_iter()
            .find_map(|(name, axis)| Some((axis, args.optional(name)?)))
            .expect("one target is given"),
    };

    let is_pillow = sampling(args).convention == Convention::Pillow;
    let mut result = [len; 2];
    result[1 - axis] = len * sides[1 - axis] / sides[axis];
    // torchvision truncates the derived side before it applies the limit.
    result = result.map(|side| if is_pillow { side.trunc() } else { side });
    let longest = result[0].max(result[1]);
    if let Some(most) = args.optional("max_size").filter(|&most| longest > most) {
        result = result.map(|side| most * side / longest);
    }
    let [width, height] = result.map(|side| (if is_pillow { side } else { side.round() } as u32).max(1));
    Size { width, height }
}

pub const RANDOM_RESIZED_CROP: Operator = Operator::new(
    "random_resized_crop",
    "Resizes a window of random area and aspect ratio.",
    "torchvision's RandomResizedCrop: the same distribution of windows, and for each exactly Pillow's pixels. \
     With the dali convention, DALI's distribution, and filters that read past the window.",
)
.params(&[Param::size("The result's size."), SCALE, RATIO, ATTEMPTS, FILTER, ANTIALIAS, CONVENTION])
.result(resized)
.trace(&[], |args, canvas| {
    let (size, convention) = (args.size().expect("it is required"), sampling(args).convention);
    let window = drawn_window(args, canvas.size(), convention);
    if convention == Convention::Pillow {
        canvas.apply(Action::Crop(window));
        return resample(args, canvas, size, None);
    }
    // A crop that spares what the widest filter reads lets windows of one size share their weights.
    let room = canvas.sides();
    let axes = [(window.left, window.size.width, size.width), (window.top, window.size.height, size.height)];
    let [x, y] = [0, 1].map(|axis| {
        let (start, len, to) = axes[axis];
        let margin = 3 * i64::from(len.div_ceil(to));
        let (first, end) = ((start - margin).max(0), (start + i64::from(len) + margin).min(room[axis] as i64));
        (first, (end - first) as u32, [0, len.into()].map(|offset: i64| (start - first + offset) as f64))
    });
    canvas.apply(Action::Crop(Rect { left: x.0, top: y.0, size: Size { width: x.1, height: y.1 } }));
    resample(args, canvas, size, Some([x.2, y.2]));
});

const SCALE: Param = Param::interval("scale", "The window's share of the image's area.")
    .within(0.0, 100.0)
    .default(&[0.08, 1.0]);
const RATIO: Param = Param::interval("ratio", "The window's width over its height.")
    .within(0.001, 1000.0)
    .default(&[3.0 / 4.0, 4.0 / 3.0]);
const ATTEMPTS: Param = Param::integer("attempts", "How often to draw before the largest window is taken.")
    .within(0.0, 10_000.0)
    .default(&[10.0]);

pub const RANDOM_WINDOW: Operator = Operator::new(
    "random_window",
    "Keeps a window of random area and aspect ratio, without resizing it.",
    "DALI's image_random_crop: the same distribution of windows.",
)
.params(&[SCALE, RATIO, ATTEMPTS])
.result(|_, inputs| Ok(inputs[0].image()?.sized(None)))
.trace(&[], |args, canvas| canvas.apply(Action::Crop(drawn_window(args, canvas.size(), Convention::Dali))));

fn drawn_window(args: &Args, image: Size, convention: Convention) -> Rect {
    let is_dali = convention == Convention::Dali;
    let [least_ratio, most_ratio] = args.numbers("ratio").map(|ratio| ratio as f32);
    let fits = |Size { width, height }| {
        let keeps_ratio = (least_ratio..=most_ratio).contains(&(width as f32 / height as f32));
        width <= image.width && height <= image.height && (keeps_ratio || !is_dali)
    };
    let window = random_window(args, image, args.number("attempts") as u32, fits, false);
    window
        .unwrap_or_else(|| if is_dali { largest_anywhere(args, image) } else { largest_centred(args, image) })
}

/// Tries for a window that `fits`, by the arguments `scale` and `ratio`.
/// The ratio is the width over the height, unless it is `inverted`.
pub fn random_window(
    args: &Args,
    image: Size,
    attempts: u32,
    fits: impl Fn(Size) -> bool,
    inverted: bool,
) -> Option<Rect> {
    let ([least_scale, most_scale], [least_ratio, most_ratio]) =
        (args.numbers("scale"), args.numbers("ratio"));
    let mut draws = args.draws("");
    (0..attempts).find_map(|_| {
        let area = image.pixels() as f64 * draws.uniform(least_scale, most_scale);
        let ratio = draws.log_uniform(least_ratio, most_ratio);
        let ratio = if inverted { 1.0 / ratio } else { ratio };
        let size = Size { width: whole((area * ratio).sqrt()), height: whole((area / ratio).sqrt()) };
        (size.pixels() > 0 && fits(size)).then(|| placed(size, image, &mut draws))
    })
}

fn placed(size: Size, image: Size, draws: &mut Draws) -> Rect {
    let top = draws.integer(0, (image.height - size.height).into());
    Rect { left: draws.integer(0, (image.width - size.width).into()), top, size }
}

/// DALI's last resort: the largest window whose ratio and area are allowed, at a random place.
fn largest_anywhere(args: &Args, image: Size) -> Rect {
    let ([least_ratio, most_ratio], [_, most_scale]) = (args.numbers("ratio"), args.numbers("scale"));
    let (width, height) = (f64::from(image.width), f64::from(image.height));
    let sides = [width.min((height * most_ratio).trunc()), height.min((width / least_ratio).trunc())]
        .map(|side| side.max(1.0));
    let shrinkage = (most_scale * width * height / (sides[0] * sides[1])).sqrt().min(1.0);
    let [width, height] = sides.map(|side| ((side * shrinkage) as u32).max(1));
    placed(Size { width, height }, image, &mut args.draws("place"))
}

fn whole(side: f64) -> u32 {
    side.round_ties_even() as u32
}

/// The largest centred window whose ratio is allowed.
fn largest_centred(args: &Args, image: Size) -> Rect {
    let [least_ratio, most_ratio] = args.numbers("ratio");
    let (width, height) = (f64::from(image.width), f64::from(image.height));
    let size = match width / height {
        ratio if ratio < least_ratio => Size { height: whole(width / least_ratio).max(1), ..image },
        ratio if ratio > most_ratio => Size { width: whole(height * most_ratio).max(1), ..image },
        _ => image,
    };
    let centred = |image: u32, window: u32| i64::from((image - window) / 2);
    Rect { left: centred(image.width, size.width), top: centred(image.height, size.height), size }
}

//! Operators that resample the whole image, or a window of it.

use super::crop::resized;
use crate::{
    Action, Convention, Filter, Operator, Param, Rect, Sampling, Size, args::Args, error::Problem, limits,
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
    "torchvision's Resize on a PIL image, exactly; with the dali convention, DALI within 1 level.",
)
.params(&[
    Param::size("The size to reach, as mode says.").optional(),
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
    FILTER,
    ANTIALIAS,
    CONVENTION,
])
.result(|args, inputs| {
    let image = inputs[0].image()?;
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
.trace(&[], |args, canvas| canvas.apply(Action::Resize { size: target(args, canvas.size()), sampling: sampling(args) }));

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
    "torchvision's RandomResizedCrop: the same distribution of windows, and for each exactly Pillow's pixels.",
)
.params(&[
    Param::size("The result's size."),
    Param::interval("scale", "The window's share of the image's area.").within(0.0, 100.0).default(&[0.08, 1.0]),
    Param::interval("ratio", "The window's width over its height.").within(0.001, 1000.0).default(&[3.0 / 4.0, 4.0 / 3.0]),
    FILTER,
    ANTIALIAS,
    CONVENTION,
])
.result(resized)
.trace(&[], |args, canvas| {
    let image = canvas.size();
    let window = random_window(args, image, |size| size.width <= image.width && size.height <= image.height, false);
    canvas.apply(Action::Crop(window.unwrap_or_else(|| largest_centred(args, image))));
    canvas.apply(Action::Resize { size: args.size().expect("it is required"), sampling: sampling(args) });
});

/// Tries ten times for a window that `fits`, by the arguments `scale` and `ratio`.
/// The ratio is the width over the height, unless it is `inverted`.
pub fn random_window(args: &Args, image: Size, fits: impl Fn(Size) -> bool, inverted: bool) -> Option<Rect> {
    let ([least_scale, most_scale], [least_ratio, most_ratio]) =
        (args.numbers("scale"), args.numbers("ratio"));
    let mut draws = args.draws("");
    (0..10).find_map(|_| {
        let area = image.pixels() as f64 * draws.uniform(least_scale, most_scale);
        let ratio = draws.log_uniform(least_ratio, most_ratio);
        let ratio = if inverted { 1.0 / ratio } else { ratio };
        let size = Size { width: whole((area * ratio).sqrt()), height: whole((area / ratio).sqrt()) };
        (size.pixels() > 0 && fits(size)).then(|| {
            let top = draws.integer(0, (image.height - size.height).into());
            Rect { left: draws.integer(0, (image.width - size.width).into()), top, size }
        })
    })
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

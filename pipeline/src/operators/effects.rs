//! Noise, masks and erasing.

use super::{crop::FILL, resize::random_window};
use crate::{
    Action, Call, Convention, Family, Filter, Operator, Param, ParamKind, Sampling, Size, args::Args,
    canvas::Canvas, shader::Shader,
};

const DRAWN: &str = "The formula, with our own draws.";

pub const GAUSSIAN_NOISE: Operator =
    Operator::new("gaussian_noise", "Adds normal noise to each channel.", DRAWN)
        .params(&[
            Param::number("mean", "In levels.").default(&[0.0]),
            Param::number("sigma", "The deviation, in levels.").at_least(0.0),
            Param::flag(
                "proportional",
                "Scale the noise by the root of the value, from 0 to 1, as rocAL does.",
            )
            .default(&[0.0]),
        ])
        .code(
            Family::Placed,
            "let noise = (params.mean + params.sigma * normal(seed, at, 0u)) * (white / 255.0);
    return rgb + noise * select(vec3f(1.0), sqrt(max(rgb / white, vec3f(0.0))), params.proportional != 0);",
        );

pub const SHOT_NOISE: Operator = Operator::new(
    "shot_noise",
    "Replaces each level by factor × Poisson(level / factor). From a mean of 5 up, a normal draw stands in.",
    DRAWN,
)
.params(&[Param::number("factor", "The levels that one photon is worth; 0 changes nothing.").at_least(0.0)])
.code(
    Family::Placed,
    "let photon = max(params.factor * (white / 255.0), 1e-20);
    let mean = max(rgb / photon, vec3f(0.0));
    // Walks up the distribution until it has passed a uniform draw.
    var chance = exp(-min(mean, vec3f(5.0)));
    var left = random(seed, at, 2u) - chance;
    var few = vec3f(0.0);
    for (var photons = 1.0; photons < 24.0 && any((left > vec3f(0.0)) & (mean < vec3f(5.0))); photons += 1.0) {
        few += vec3f(left > vec3f(0.0));
        chance *= min(mean, vec3f(5.0)) / photons;
        left -= chance;
    }
    let many = max(round(mean + sqrt(mean) * normal(seed, at, 0u)), vec3f(0.0));
    return select(photon * select(many, few, mean < vec3f(5.0)), rgb, params.factor == 0.0);",
);

pub const SALT_AND_PEPPER: Operator =
    Operator::new("salt_and_pepper", "Replaces random pixels by a bright or a dark grey.", DRAWN)
        .params(&[
            Param::number("probability", "A pixel's chance of being replaced.")
                .within(0.0, 1.0)
                .default(&[0.05]),
            Param::number("salt_share", "The share of those that get salt.").within(0.0, 1.0).default(&[0.5]),
            Param::number("salt", "In levels.").default(&[255.0]),
            Param::number("pepper", "In levels.").default(&[0.0]),
        ])
        .unclamped()
        .code(
            Family::Placed,
            "let drawn = random(seed, at, 0u).x;
    let level = select(params.pepper, params.salt, drawn < params.probability * params.salt_share);
    return select(rgb, vec3f(level * (white / 255.0)), drawn < params.probability);",
        );

pub const PIXELATE: Operator = Operator::new(
    "pixelate",
    "Shrinks the image with the linear filter, and enlarges it again with nearest.",
    "Those two resizes in Pillow, exactly.",
)
.params(&[Param::number("percent", "How much of each side is lost on the way.")
    .within(0.0, 100.0)
    .default(&[50.0])])
.trace(&[], |args, canvas| {
    let size = canvas.size();
    let [width, height] =
        canvas.sides().map(|side| ((side * (100.0 - args.number("percent")) / 100.0) as u32).max(1));
    for (size, filter) in [(Size { width, height }, Filter::Linear), (size, Filter::Nearest)] {
        canvas.apply(Action::Resize {
            size,
            sampling: Sampling { filter, antialias: true, convention: Convention::Pillow },
            region: None,
        });
    }
});

const GRID: Shader = Shader::new(
    "grid_mask",
    Family::Placed,
    "turn: vec2f, shift: vec2f, tile: f32, masked: f32, fill: vec3f",
    "let place = vec2f(at);
    let turned = vec2f(place.x * params.turn.x - place.y * params.turn.y, dot(place, params.turn.yx)) - params.shift;
    // The nudge keeps a pixel on a tile's very edge from depending on how the driver divides.
    let in_tile = turned - params.tile * floor((turned + 1e-3) / params.tile);
    return select(rgb, params.fill, all(in_tile + 1e-3 < vec2f(params.masked)));",
);

pub const GRID_MASK: Operator = Operator::new(
    "grid_mask",
    "Fills a square in each tile of a grid.",
    "rocAL's formula, except within a thousandth of a pixel of a square's edge.",
)
.params(&[
    Param::number("tile", "The grid's period, in pixels.").at_least(1.0),
    Param::number("ratio", "The square's share of a tile's side.").within(0.0, 1.0).default(&[0.5]),
    Param::number("angle", "Turns the grid, in degrees.").default(&[0.0]),
    Param::pair("shift", "Moves the grid, in pixels.").default(&[0.0]),
    FILL,
])
.trace(&[GRID], |args, canvas| {
    let (angle, tile) = (args.number("angle").to_radians(), args.number("tile"));
    let (shift, fill) = (args.numbers::<2>("shift"), args.numbers::<3>("fill"));
    canvas.call(
        &GRID,
        &[&[libm::cos(angle), libm::sin(angle)][..], &shift, &[tile, tile * args.number("ratio")], &fill]
            .concat(),
    );
});

const ERASE_BOX: Shader = Shader::new(
    "erase",
    Family::Placed,
    "first: vec2i, end: vec2i, value: vec3f, noise: f32",
    "if any(at < params.first) || any(at >= params.end) {
        return rgb;
    }
    return params.value + params.noise * normal(seed, at, 0u);",
);
const VALUE: Param = Param::per_channel("value", "What to write, in the image's units.").default(&[0.0]);
const NOISE: Param = Param::number(
    "noise",
    "The deviation of normal noise on top. 1, after normalising, is timm's pixel mode.",
)
.at_least(0.0)
.default(&[0.0]);

/// Erases `[left, top, width, height]` with the arguments `value` and `noise`.
fn erase(args: &Args, canvas: &mut Canvas, [left, top, width, height]: [f64; 4]) {
    let values =
        [&[left, top, left + width, top + height][..], &args.numbers::<3>("value"), &[args.number("noise")]]
            .concat();
    let seed = args.draws("seed").bits() as u32;
    canvas.run(Call { seed, ..canvas.prepare(&ERASE_BOX, &values) }, canvas.size());
}

pub const ERASE: Operator =
    Operator::new("erase", "Overwrites a rectangle.", "torchvision's erase, exactly.")
        .params(&[
            Param::new("box", ParamKind::List(&[4]), "[left, top, width, height], in pixels."),
            VALUE,
            NOISE,
        ])
        .trace(&[ERASE_BOX], |args, canvas| erase(args, canvas, args.numbers("box")));

pub const RANDOM_ERASING: Operator = Operator::new(
    "random_erasing",
    "Overwrites a rectangle of random area and aspect ratio. Give its probability with when.",
    "torchvision's and timm's RandomErasing: the same distribution of rectangles.",
)
.params(&[
    Param::interval("scale", "The rectangle's share of the image's area.")
        .within(0.0, 1.0)
        .default(&[0.02, 0.33]),
    Param::interval("ratio", "Its height over its width.").within(0.001, 1000.0).default(&[0.3, 3.3]),
    VALUE,
    NOISE,
])
.trace(&[ERASE_BOX], |args, canvas| {
    let image = canvas.size();
    if let Some(window) =
        random_window(args, image, 10, |size| size.width < image.width && size.height < image.height, true)
    {
        erase(
            args,
            canvas,
            [window.left as f64, window.top as f64, window.size.width.into(), window.size.height.into()],
        );
    }
});

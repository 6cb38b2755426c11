//! Automatic augmentations: each draws a few changes, and how strong they are.

use super::{
    changes::{
        Change::{self, *},
        SHADERS,
    },
    crop::FILL,
    policies,
    warp::{FILTER, Reading},
};
use crate::{
    DType, Family, Operator, Param, args::Args, canvas::Canvas, draws::Draws, error::Problem, shader::Shader,
    types::Type,
};

const TORCHVISION: &str = "torchvision's class of that name on a PIL image: the same distribution, and with nearest exactly its pixels.";
const BINS: Param =
    Param::integer("bins", "How many magnitudes there are.").within(2.0, 1000.0).default(&[31.0]);
const COUNT: Param = Param::integer("count", "How many changes to draw.").within(0.0, 32.0).default(&[2.0]);

/// torchvision's fourteen. AugMix leaves out the first, and may leave out the last four.
const CHANGES: [Change; 14] = [
    Identity,
    ShearX,
    ShearY,
    TranslateX,
    TranslateY,
    Rotate,
    Posterize,
    Solarize,
    AutoContrast,
    Equalize,
    Brightness,
    Color,
    Contrast,
    Sharpness,
];

/// One of the magnitudes from 0 to `last`.
#[derive(Clone, Copy)]
struct Level {
    bin: f64,
    last: f64,
}

impl Level {
    /// As torch's `linspace` has it in f32, whose last bit decides amounts that are nearly whole.
    fn between(self, start: f64, end: f64) -> f64 {
        let step = (end as f32 - start as f32) / self.last as f32;
        let (steps, from) =
            if 2.0 * self.bin < self.last { (self.bin, start) } else { (self.bin - self.last, end) };
        step.mul_add(steps as f32, from as f32).into()
    }
}

/// The strongest amounts in one of torchvision's tables.
struct Space {
    shear: f64,
    translate: [f64; 2],
    degrees: f64,
    enhance: f64,
    most_bits: f64,
    dropped_bits: f64,
    /// One of the warps' choices.
    border: f64,
}

impl Space {
    fn usual(canvas: &Canvas) -> Self {
        let translate = canvas.sides().map(|side| 150.0 / 331.0 * side);
        Self {
            shear: 0.3,
            translate,
            degrees: 30.0,
            enhance: 0.9,
            most_bits: 8.0,
            dropped_bits: 4.0,
            border: 0.0,
        }
    }

    /// Applies a change, with a random sign where it has one.
    fn apply(&self, change: Change, level: Level, args: &Args, draws: &mut Draws, canvas: &mut Canvas) {
        let sign = draws.pick(&[-1.0, 1.0]);
        let signed = |most: f64| sign * level.between(0.0, most);
        let amount = match change {
            ShearX | ShearY => signed(self.shear),
            TranslateX => signed(self.translate[0]).trunc(),
            TranslateY => signed(self.translate[1]).trunc(),
            Rotate => signed(self.degrees),
            Posterize => self.most_bits - (level.bin * self.dropped_bits / level.last).round_ties_even(),
            Solarize => level.between(255.0, 0.0),
            _ => 1.0 + signed(self.enhance),
        };
        change.apply(canvas, amount, Reading { border: self.border, ..reading(args, args.number("filter")) });
    }
}

fn reading(args: &Args, filter: f64) -> Reading {
    Reading { filter, border: 0.0, fill: args.numbers("fill") }
}

pub const RAND_AUGMENT: Operator =
    Operator::new("rand_augment", "Applies random changes of one magnitude.", TORCHVISION)
        .params(&[
            COUNT,
            Param::integer("magnitude", "From 0 to bins - 1.").within(0.0, 999.0).default(&[9.0]),
            BINS,
            FILTER,
            FILL,
        ])
        .result(|args, inputs| {
            match args.are_constant(&["magnitude", "bins"]) && args.number("magnitude") >= args.number("bins")
            {
                true => Err(Problem::new("magnitude is not below bins", "lower it")),
                false => inputs[0].image_with_levels().map(Type::Image),
            }
        })
        .trace(&SHADERS, |args, canvas| {
            let (space, mut draws) = (Space::usual(canvas), args.draws(""));
            let last = args.number("bins") - 1.0;
            let level = Level { bin: args.number("magnitude").min(last), last };
            for _ in 0..args.number("count") as u32 {
                space.apply(draws.pick(&CHANGES), level, args, &mut draws, canvas);
            }
        });

pub const TRIVIAL_AUGMENT: Operator = Operator::new(
    "trivial_augment",
    "Applies one random change of a random magnitude, from wide ranges.",
    TORCHVISION,
)
.params(&[BINS, FILTER, FILL])
.needs_levels()
.trace(&SHADERS, |args, canvas| {
    let wide = Space {
        shear: 0.99,
        translate: [32.0; 2],
        degrees: 135.0,
        enhance: 0.99,
        most_bits: 8.0,
        dropped_bits: 6.0,
        border: 0.0,
    };
    let (mut draws, last) = (args.draws(""), args.number("bins") - 1.0);
    let level = Level { bin: draws.integer(0, last as i64) as f64, last };
    wide.apply(draws.pick(&CHANGES), level, args, &mut draws, canvas);
});

pub const AUTO_AUGMENT: Operator =
    Operator::new("auto_augment", "Applies one of a learned policy's pairs of changes.", TORCHVISION)
        .params(&[
            Param::choice("policy", &["imagenet", "cifar10", "svhn"], "The dataset on which it was learned."),
            FILTER,
            FILL,
        ])
        .needs_levels()
        .trace(&SHADERS, |args, canvas| {
            let (space, mut draws) = (Space::usual(canvas), args.draws(""));
            for (change, probability, magnitude) in
                draws.pick(args.choice("policy", &[policies::IMAGENET, policies::CIFAR10, policies::SVHN]))
            {
                if draws.coin(probability) {
                    space.apply(change, Level { bin: magnitude.into(), last: 9.0 }, args, &mut draws, canvas);
                }
            }
        });

const WEIGH: Shader =
    Shader::new("augmix start", Family::Pixel, "weight: f32", "return rgb * params.weight;")
        .typed(None, Some(DType::F32));
const ADD: Shader =
    Shader::new("augmix add", Family::Mix, "weight: f32", "return rgb + other * params.weight;")
        .typed(Some(DType::F32), Some(DType::F32));
/// The nudge keeps a pixel that all chains agree on from losing a level.
const TRUNCATE: Shader =
    Shader::new("augmix end", Family::Pixel, "", "return floor(rgb + 1e-3);").typed(Some(DType::F32), None);
const AUGMIX_SHADERS: [Shader; SHADERS.len() + 3] = {
    let mut all = [WEIGH; SHADERS.len() + 3];
    (all[1], all[2]) = (ADD, TRUNCATE);
    all.split_at_mut(3).1.copy_from_slice(&SHADERS);
    all
};

pub const AUGMIX: Operator = Operator::new(
    "augmix",
    "Blends the image with several chains of random changes.",
    "torchvision's AugMix: the same distribution, and each change within 2 levels.",
)
.params(&[
    Param::integer("severity", "The strongest magnitude.").within(1.0, 10.0).default(&[3.0]),
    Param::integer("width", "How many chains.").within(1.0, 16.0).default(&[3.0]),
    Param::integer("depth", "Changes in a chain. From 1 to 3 at random if left out.")
        .within(1.0, 16.0)
        .optional(),
    Param::number("alpha", "The concentration of the weights.").within(1e-3, 1e6).default(&[1.0]),
    Param::flag("all_ops", "Also change brightness, colour, contrast and sharpness.").default(&[1.0]),
    FILTER.default_choice("linear"),
    FILL,
])
.needs_levels()
.trace(&AUGMIX_SHADERS, |args, canvas| {
    let space = Space {
        translate: canvas.sides().map(|side| side / 3.0),
        most_bits: 4.0,
        // torchvision warps a tensor here, and that blends with what lies outside.
        border: 1.0,
        ..Space::usual(canvas)
    };
    let changes = if args.flag("all_ops") { &CHANGES[1..] } else { &CHANGES[1..10] };
    let (mut draws, alpha) = (args.draws(""), args.number("alpha"));
    let kept = draws.beta(alpha, alpha);
    let original = canvas.value.clone();
    canvas.call(&WEIGH, &[kept]);
    for weight in draws.dirichlet(&vec![alpha; args.number("width") as usize]) {
        let sum = std::mem::replace(&mut canvas.value, original.clone());
        for _ in 0..args.optional("depth").map_or_else(|| draws.integer(1, 3), |depth| depth as i64) {
            let level = Level { bin: draws.integer(0, args.number("severity") as i64 - 1) as f64, last: 9.0 };
            space.apply(draws.pick(changes), level, args, &mut draws, canvas);
        }
        let chain = std::mem::replace(&mut canvas.value, sum);
        canvas.mix(&ADD, &chain, &[weight * (1.0 - kept)]);
    }
    canvas.call(&TRUNCATE, &[]);
});

const TIMM_CHANGES: [Change; 15] = [
    AutoContrast,
    Equalize,
    Invert,
    Rotate,
    Posterize,
    Solarize,
    SolarizeAdd,
    Color,
    Contrast,
    Brightness,
    Sharpness,
    ShearX,
    ShearY,
    TranslateX,
    TranslateY,
];

pub const TIMM_RAND_AUGMENT: Operator = Operator::new(
    "timm_rand_augment",
    "RandAugment as timm has it. The defaults are its \"rand-m9-mstd0.5-inc1\".",
    "timm's RandAugment: the same distribution, and each change exactly, except that warps are within 1 level.",
)
.params(&[
    COUNT,
    Param::number("magnitude", "10 is full strength.").within(0.0, 100.0).default(&[9.0]),
    Param::number(
        "magnitude_std",
        "Noise on each change's magnitude. Above 100, it is drawn evenly from 0 up.",
    )
    .at_least(0.0)
    .default(&[0.5]),
    Param::number("magnitude_max", "The most that a magnitude may be.").within(0.0, 100.0).default(&[10.0]),
    Param::number("probability", "The chance that a drawn change is applied.")
        .within(0.0, 1.0)
        .default(&[0.5]),
    Param::flag("increasing", "Make every change stronger at a higher magnitude.").default(&[1.0]),
    Param::number("translate", "The farthest move at full strength, as a share of the side.")
        .within(0.0, 1.0)
        .default(&[0.45]),
    Param::choice(
        "filter",
        &["nearest", "linear", "cubic", "random"],
        "random is linear or cubic, for each change.",
    )
    .default_choice("random"),
    FILL.default(&[128.0]),
])
.needs_levels()
.trace(&SHADERS, |args, canvas| {
    let mut draws = args.draws("");
    for _ in 0..args.number("count") as u32 {
        let change = draws.pick(&TIMM_CHANGES);
        if draws.coin(args.number("probability")) {
            let filter = Some(args.number("filter"))
                .filter(|&filter| filter < 3.0)
                .unwrap_or_else(|| draws.pick(&[1.0, 2.0]));
            let amount = timm_amount(change, args, &mut draws, canvas.sides());
            change.apply(canvas, amount, reading(args, filter));
        }
    }
});

fn timm_amount(change: Change, args: &Args, draws: &mut Draws, [width, height]: [f64; 2]) -> f64 {
    let magnitude = match (args.number("magnitude"), args.number("magnitude_std")) {
        (most, std) if std > 100.0 => draws.uniform(0.0, most),
        (mean, std) => mean + std * draws.normal(),
    };
    let level = magnitude.clamp(0.0, args.number("magnitude_max")) / 10.0;
    let (signed, increasing) = (level * draws.pick(&[-1.0, 1.0]), args.flag("increasing"));
    let counted = |most: f64| if increasing { most - (level * most).trunc() } else { (level * most).trunc() };
    match change {
        ShearX | ShearY => 0.3 * signed,
        TranslateX => args.number("translate") * signed * width,
        TranslateY => args.number("translate") * signed * height,
        Rotate => 30.0 * signed,
        Posterize => counted(4.0).clamp(0.0, 8.0),
        Solarize => counted(256.0).clamp(0.0, 256.0),
        SolarizeAdd => (level * 110.0).trunc().min(128.0),
        _ if increasing => (1.0 + 0.9 * signed).max(0.1),
        _ => level * 1.8 + 0.1,
    }
}

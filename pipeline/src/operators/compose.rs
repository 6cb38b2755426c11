//! Operators that join branches, samples and labels.

use crate::{
    DType, Family, Operator, Param,
    args::Args,
    canvas::Traced,
    error::Problem,
    shader::Shader,
    types::{Image, Type},
};

/// The first of some images that are combined pixel by pixel.
pub fn alike(inputs: &[&Type]) -> Result<Image, Problem> {
    let (first, last) = (inputs[0].image()?, inputs[inputs.len() - 1].image()?);
    if first.format.dtype != last.format.dtype
        || first.format.channels < last.format.channels
        || first.size.zip(last.size).is_some_and(|(a, b)| a != b)
    {
        let cause = format!("its inputs are {} and {}", inputs[0], inputs[1]);
        return Err(Problem::new(cause, "give both the same type and size, and put a grey one second"));
    }
    Ok(first)
}

pub const ONE_OF: Operator = Operator::new(
    "one_of",
    "Takes one of its inputs. Only that one is computed.",
    "torchvision's RandomChoice.",
)
.inputs(1, 64)
.choosing(chosen)
.params(&[Param::integer("index", "Which one, from 0. Drawn evenly if left out.")
    .within(0.0, 63.0)
    .optional()])
.result(|_, inputs| inputs.iter().try_fold(inputs[0].clone(), |either, input| either.either(input)))
.trace(&[], |args, canvas| {
    let count = canvas.inputs.len();
    let index = chosen(args, count);
    match canvas.inputs.get(index) {
        Some(chosen) => canvas.value = chosen.clone(),
        None => canvas.fail(format!("index is {index}, and it has {count} inputs")),
    }
});

fn chosen(args: &Args, count: usize) -> usize {
    args.optional("index")
        .map_or_else(|| args.draws("").integer(0, count as i64 - 1) as usize, |index| index as usize)
}

pub const BLEND: Operator = Operator::new(
    "blend",
    "Blends two images of one size. Floats are not clamped.",
    "rocAL's blend and Pillow's, within 1 level.",
)
.inputs(2, 2)
.params(&[Param::number("alpha", "The first input's share.").default(&[0.5])])
.result(|_, inputs| alike(inputs).map(Type::Image))
.unclamped()
.code(Family::Mix, "return params.alpha * rgb + (1.0 - params.alpha) * other;");

const PASTE: Shader = Shader::new(
    "cutmix",
    Family::Mix,
    "first: vec2i, end: vec2i",
    "return select(rgb, other, all(at >= params.first) && all(at < params.end));",
);

const fn concentration(name: &'static str, doc: &'static str) -> Param {
    Param::number(name, doc).within(1e-3, 1e6).optional()
}

pub const MIX: Operator = Operator {
    mixes: true,
    ..Operator::new(
        "mix",
        "MixUp or CutMix: mixes row i of a batch of n with row n - 1 - i. Its draws, and its when, hold for the whole \
         batch. Give it to one_hot for the labels.",
        "torchvision's MixUp and CutMix: the same distribution. Rows are paired as in timm's Mixup, which comes to the same in a shuffled batch.",
    )
    .params(&[
        concentration("mixup_alpha", "Blend the images, by a share drawn from Beta(alpha, alpha)."),
        concentration("cutmix_alpha", "Paste a rectangle, whose area is drawn likewise."),
        Param::number("cutmix_probability", "With both: the chance of CutMix.").within(0.0, 1.0).default(&[0.5]),
    ])
    .result(|args, inputs| match inputs[0].image()? {
        Image { size: None, .. } => Err(Problem::new("its images differ in size", "put it after a crop or a resize with a size")),
        _ if !args.has("mixup_alpha") && !args.has("cutmix_alpha") => {
            Err(Problem::new("it has no way to mix", "give mixup_alpha, cutmix_alpha or both"))
        }
        image => Ok(Type::Image(image)),
    })
    .trace(&[BLEND.shader(), PASTE], |args, canvas| {
        let (mut draws, partner) = (args.draws(""), canvas.partner.clone());
        let cuts = !args.has("mixup_alpha") || (args.has("cutmix_alpha") && draws.coin(args.number("cutmix_probability")));
        let alpha = args.number(if cuts { "cutmix_alpha" } else { "mixup_alpha" });
        let mut taken = 1.0 - draws.beta(alpha, alpha);
        if cuts {
            let [[left, right], [top, bottom]] = canvas.sides().map(|side| {
                let (middle, reach) = (draws.integer(0, side as i64 - 1) as f64, (side * taken.sqrt() / 2.0).floor());
                [(middle - reach).max(0.0), (middle + reach).min(side)]
            });
            taken = (right - left) * (bottom - top) / canvas.size().pixels() as f64;
            canvas.mix(&PASTE, &partner, &[left, top, right, bottom]);
        } else {
            canvas.mix(&BLEND.shader(), &partner, &[1.0 - taken]);
        }
        // After an earlier mix, what is taken from the partner is partly this sample's own.
        let partner_share = (1.0 - taken) * canvas.value.partner_share() + taken * (1.0 - partner.partner_share());
        canvas.value = Traced::Image { node: canvas.node(), partner_share };
    })
};

pub const ONE_HOT: Operator = Operator::new(
    "one_hot",
    "Turns the label into a row of probabilities. Its inputs are \"label\" and, for mixed labels, the mixed image.",
    "torch's one_hot and timm's mixup_target, to f32's rounding.",
)
.inputs(1, 2)
.params(&[
    Param::integer("classes", "The length of the row.").within(1.0, 1e6).fixed(),
    Param::number("smoothing", "The share that is spread over all classes.").within(0.0, 1.0).default(&[0.0]),
    Param::choice("dtype", &["f32", "f16", "bf16", "i64", "i32", "u8"], "The result's type.").fixed(),
])
.result(|args, inputs| {
    if !matches!(inputs[0], Type::Label) {
        return Err(Problem::new(format!("its first input is {}", inputs[0]), "set its inputs to [\"label\"]"));
    }
    inputs.get(1).map(|mixed| mixed.image()).transpose()?;
    let dtype = args.choice("dtype", &[DType::F32, DType::F16, DType::Bf16, DType::I64, DType::I32, DType::U8]);
    if args.number("dtype") >= 3.0 && (inputs.len() == 2 || args.number("smoothing") > 0.0) {
        return Err(Problem::new(format!("{} cannot hold soft labels", dtype.name()), "use a float type"));
    }
    Ok(Type::Computed { dtype, shape: vec![args.number("classes") as usize] })
})
.trace(&[], |args, canvas| {
    let (classes, smoothing) = (args.number("classes"), args.number("smoothing"));
    let partner_share = canvas.inputs.get(1).map_or(0.0, Traced::partner_share);
    let mut row = vec![smoothing / classes; classes as usize];
    let [own, partners] = canvas.labels().map(|label| label.and_then(|label| usize::try_from(label).ok()).filter(|&label| label < row.len()));
    let Some(own) = own else {
        let label = canvas.labels()[0].map_or("missing".to_owned(), |label| label.to_string());
        return canvas.fail(format!("the label is {label}, and there are {classes} classes"));
    };
    row[own] += (1.0 - smoothing) * (1.0 - partner_share);
    // A partner with a bad label fails in its own turn.
    row[partners.unwrap_or(own)] += (1.0 - smoothing) * partner_share;
    canvas.value = Traced::Numbers(row.into());
});

pub const SHAPE: Operator = Operator::new(
    "shape",
    "Gives an image's height, width and channels, for example those from before it was padded.",
    "Exact.",
)
.result(|_, inputs| inputs[0].image().map(|_| Type::Computed { dtype: DType::I64, shape: vec![3] }))
.trace(&[], |_, canvas| {
    let [width, height] = canvas.sides();
    canvas.value = Traced::Numbers([height, width, canvas.format().channels as f64].into());
});

use crate::{
    Action, Filter, Operator, Param, ParamKind, Rect, Size,
    args::SampleArgs,
    error::Problem,
    limits,
    operator::{Image, Type},
};

const FILTER: Param = Param::new(
    "filter",
    ParamKind::Choice(&Filter::NAMES),
    "Pillow's filter of that name. All but nearest are antialiased.",
)
.default_choice("linear");

const fn side(name: &'static str, doc: &'static str) -> Param {
    Param::new(name, ParamKind::Integer, doc).within(1.0, limits::SIDE as f64).optional()
}

pub const RESIZE: Operator = Operator {
    name: "resize",
    doc: "Resizes to a size, or by the shorter side, as torchvision's Resize does on a PIL image.",
    params: &[
        Param::new("size", ParamKind::Size, "The exact size, whatever the aspect ratio.").optional(),
        side("shorter", "The length of the shorter side; the aspect ratio is kept."),
        side("max_size", "With shorter: the most that the longer side may be."),
        FILTER,
    ],
    result: |args, input| {
        let image = input.image()?;
        let size = match (args.has("size"), args.optional("shorter"), args.optional("max_size")) {
            (true, None, None) => Some(args.size("size")),
            (false, Some(shorter), Some(most)) if most <= shorter => {
                return Err(Problem::new("max_size is not above shorter", "raise max_size"));
            }
            (false, Some(_), _) => image.size.map(|size| by_shorter_side(args, size)),
            _ => {
                let fix = "give either size, or shorter with an optional max_size";
                return Err(Problem::new("its arguments do not name one size", fix));
            }
        };
        Ok(Type::Image(Image { size, ..image }))
    },
    actions: |args, image| {
        let size = if args.has("size") { args.size("size") } else { by_shorter_side(args, image) };
        vec![Action::Resize { size, filter: args.choice("filter", &Filter::ALL) }]
    },
};

/// torchvision truncates the side that it derives.
fn by_shorter_side(args: &mut SampleArgs, image: Size) -> Size {
    let (short, long) = (image.width.min(image.height), image.width.max(image.height));
    let mut new_short = args.number("shorter");
    let mut new_long = (new_short * f64::from(long) / f64::from(short)).trunc();
    if let Some(most) = args.optional("max_size").filter(|&most| new_long > most) {
        (new_short, new_long) = ((most * new_short / new_long).max(1.0), most);
    }
    let (width, height) =
        if image.width <= image.height { (new_short, new_long) } else { (new_long, new_short) };
    Size { width: width as u32, height: height as u32 }
}

pub const RANDOM_RESIZED_CROP: Operator = Operator {
    name: "random_resized_crop",
    doc: "Resizes a window of random area and aspect ratio, as torchvision's RandomResizedCrop does.",
    params: &[
        Param::new("size", ParamKind::Size, "The result's size."),
        Param::new("scale", ParamKind::Range, "The window's share of the image's area.")
            .within(0.0, 100.0)
            .default(&[0.08, 1.0]),
        Param::new("ratio", ParamKind::Range, "The window's width over its height.")
            .within(0.001, 1000.0)
            .default(&[3.0 / 4.0, 4.0 / 3.0]),
        FILTER,
    ],
    result: |args, input| Ok(Type::Image(Image { size: Some(args.size("size")), ..input.image()? })),
    actions: |args, image| {
        let resize = Action::Resize { size: args.size("size"), filter: args.choice("filter", &Filter::ALL) };
        vec![Action::Crop(random_window(args, image)), resize]
    },
};

fn random_window(args: &mut SampleArgs, image: Size) -> Rect {
    const ATTEMPTS: usize = 10;
    let [least_scale, most_scale] = args.numbers("scale");
    let [least_ratio, most_ratio] = args.numbers("ratio");
    let (width, height) = (f64::from(image.width), f64::from(image.height));
    let whole = |side: f64| side.round_ties_even() as u32;

    for _ in 0..ATTEMPTS {
        let area = width * height * args.draws.uniform(least_scale, most_scale);
        // libm's results are the same on every machine; the system's are not.
        let ratio = libm::exp(args.draws.uniform(libm::log(least_ratio), libm::log(most_ratio)));
        let size = Size { width: whole((area * ratio).sqrt()), height: whole((area / ratio).sqrt()) };
        if (1..=image.width).contains(&size.width) && (1..=image.height).contains(&size.height) {
            let top = args.draws.integer(0, (image.height - size.height).into());
            let left = args.draws.integer(0, (image.width - size.width).into());
            return Rect { left, top, size };
        }
    }

    // The largest centred window whose ratio is allowed.
    let size = match width / height {
        ratio if ratio < least_ratio => Size { height: whole(width / least_ratio).max(1), ..image },
        ratio if ratio > most_ratio => Size { width: whole(height * most_ratio).max(1), ..image },
        _ => image,
    };
    let centred = |image: u32, window: u32| i64::from((image - window) / 2);
    Rect { left: centred(image.width, size.width), top: centred(image.height, size.height), size }
}

use crate::{
    Action, Operator, Param, ParamKind, Rect, Size,
    args::SampleArgs,
    operator::{Image, Type},
};

const FARTHEST: f64 = 1e6;
pub const TOP: Param = Param::new("top", ParamKind::Integer, "The window's first row. Centred if left out.")
    .within(-FARTHEST, FARTHEST)
    .optional()
    .random();
pub const LEFT: Param = Param { name: "left", doc: "The window's first column. Centred if left out.", ..TOP };

pub const CROP: Operator = Operator {
    name: "crop",
    doc: "Keeps a window, as torchvision's CenterCrop and crop do. What lies outside the image is black.",
    params: &[Param::new("size", ParamKind::Size, "The window's size."), TOP, LEFT],
    result: |args, input| Ok(Type::Image(Image { size: Some(args.size("size")), ..input.image()? })),
    actions: |args, image| vec![crop(args, image)],
};

/// The action for the arguments `size`, `top` and `left`.
pub fn crop(args: &mut SampleArgs, image: Size) -> Action {
    let size = args.size("size");
    let top = args.optional("top").map_or(centred(image.height, size.height), |top| top as i64);
    let left = args.optional("left").map_or(centred(image.width, size.width), |left| left as i64);
    Action::Crop(Rect { left, top, size })
}

/// torchvision rounds a centred origin half to even, but puts an odd pixel of padding at the far end.
fn centred(image: u32, window: u32) -> i64 {
    let half_spare = (f64::from(image) - f64::from(window)) / 2.0;
    (if window > image { half_spare.trunc() } else { half_spare.round_ties_even() }) as i64
}

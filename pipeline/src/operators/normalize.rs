use super::crop::{LEFT, TOP, crop};
use crate::{
    Action, DType, Layout, Operator, Param, ParamKind, Table,
    args::SampleArgs,
    error::Problem,
    operator::{Image, Type},
};

pub const CROP_MIRROR_NORMALIZE: Operator = Operator {
    name: "crop_mirror_normalize",
    doc: "Crops, mirrors, computes (level / divisor - mean) / std in f32, and sets the type and layout. \
          With the default divisor this is torchvision's ToTensor and Normalize.",
    params: &[
        Param::new("size", ParamKind::Size, "The window to keep. The whole image if left out.").optional(),
        TOP,
        LEFT,
        Param::new("mirror", ParamKind::Flag, "Swap left and right.").default(&[0.0]).random(),
        Param::new("mean", ParamKind::PerChannel, "Subtracted after the division.").default(&[0.0]),
        Param::new("std", ParamKind::PerChannel, "Divides the difference.").default(&[1.0]),
        Param::new("divisor", ParamKind::Number, "Set it to 1 if mean and std are in 8-bit levels.")
            .default(&[255.0]),
        Param::new("dtype", ParamKind::Choice(&["f32", "f16", "u8"]), "u8 is rounded and clamped.")
            .default_choice("f32"),
        Param::new("layout", ParamKind::Choice(&["chw", "hwc"]), "The order of the axes.")
            .default_choice("chw"),
    ],
    result: |args, input| {
        let image = input.image()?;
        if !args.has("size") && (args.has("top") || args.has("left")) {
            return Err(Problem::new("it has top or left but no size", "give the window's size"));
        }
        let size = if args.has("size") { Some(args.size("size")) } else { image.size };
        let layout = args.choice("layout", &[Layout::Chw, Layout::Hwc]);
        Ok(Type::Tensor { image: Image { size, ..image }, layout, table: table(args)? })
    },
    actions: |args, image| {
        let window = args.has("size").then(|| crop(args, image));
        window
            .into_iter()
            .chain([Action::Flip { horizontal: args.flag("mirror"), vertical: false }])
            .collect()
    },
};

fn table(args: &mut SampleArgs) -> Result<Table, Problem> {
    let [mean, std] = ["mean", "std"].map(|name| args.numbers::<3>(name).map(|number| number as f32));
    let divisor = args.number("divisor") as f32;
    let dtype = args.choice("dtype", &[DType::F32, DType::F16, DType::U8]);
    let value = |channel: usize, level: u8| (f32::from(level) / divisor - mean[channel]) / std[channel];

    let largest = if dtype == DType::F16 { half::f16::MAX.to_f32() } else { f32::MAX };
    if !(0..3).all(|channel| [0, 255].iter().all(|&level| value(channel, level).abs() <= largest)) {
        let cause =
            format!("std {std:?} and divisor {divisor} give values that {} cannot hold", dtype.name());
        return Err(Problem::new(cause, "keep both well away from 0"));
    }
    // The commonest slip: DALI's mean and std with torchvision's scale.
    if divisor == 255.0 && mean.iter().any(|&mean| mean > 1.0) {
        let cause = format!("mean is {mean:?}, but pixels run from 0 to 1 after the division");
        return Err(Problem::new(cause, "divide mean and std by 255, or set divisor to 1"));
    }
    if dtype == DType::U8 && divisor == 255.0 && std == [1.0; 3] {
        return Err(Problem::new("u8 cannot hold values from 0 to 1", "set divisor to 1 to keep the levels"));
    }
    Ok(Table::new(dtype, value))
}

//! Operators that set an image's type and layout.

use super::crop::{LEFT, TOP, window};
use crate::{
    Action, DType, Family, Format, Layout, Operator, Param, ParamKind, Size, Table,
    args::Args,
    error::Problem,
    shader::Shader,
    types::{Image, Type},
};

pub const DECODE: Operator = Operator::new(
    "decode",
    "Decodes a JPEG, PNG, WebP, BMP, GIF, TIFF or PNM file to 8-bit RGB. The content decides the format.",
    "Pillow, exactly; 16-bit samples are scaled where Pillow clips or truncates them.",
)
.params(&[
    Param::flag("upright", "Turn the image upright by its EXIF or XMP tag.").default(&[1.0]),
    Param::flag(
        "luma",
        "Ignore a YCbCr JPEG's colour, as libjpeg's grey output does. All decode steps must agree.",
    )
    .default(&[0.0])
    .fixed(),
])
.result(|_, inputs| match inputs[0] {
    Type::Encoded => Ok(Type::Image(Image { size: None, format: Format::RGB })),
    other => Err(Problem::new(
        format!("it needs an encoded file, but its input is {other}"),
        "remove it, or set its inputs to [\"image\"]",
    )),
})
.trace(&[], |args, canvas| canvas.decode(args.flag("upright")));

pub const DTYPE: Param =
    Param::choice("dtype", &DType::NAMES_OF_IMAGES, "The result's type. Integers are rounded and clamped.")
        .fixed();
pub const LAYOUT: Param = Param::choice("layout", &Layout::NAMES, "The order of the result's axes.").fixed();
const LINEAR: Shader = Shader::new(
    "linear",
    Family::Pixel,
    "scale: vec3f, offset: vec3f",
    "return rgb * params.scale + params.offset;",
);

/// The format that the arguments `dtype` and `layout` ask for.
pub fn converted(args: &Args, format: Format) -> Format {
    Format {
        layout: args.optional_choice("layout", &Layout::ALL).unwrap_or(format.layout),
        ..retyped(args, format)
    }
}

pub fn retyped(args: &Args, format: Format) -> Format {
    Format { dtype: args.optional_choice("dtype", &DType::OF_IMAGES).unwrap_or(format.dtype), ..format }
}

/// A step on 8-bit RGB that maps each channel's levels alike for all samples can be left to the client.
fn tabulated(input: Image, result: Image, value: impl Fn(usize, u8) -> f32) -> Type {
    match input.format {
        Format { dtype: DType::U8, channels: 3, .. } => {
            Type::Tabulated(result, Table::new(result.format.dtype, value))
        }
        _ => Type::Image(result),
    }
}

pub const CROP_MIRROR_NORMALIZE: Operator = Operator::new(
    "crop_mirror_normalize",
    "Crops, mirrors, computes (value / divisor - mean) / std, and sets the type and layout. With the default \
     divisor this is torchvision's ToTensor and Normalize; with 1 it is RPP's and DALI's operator.",
    "torchvision, exactly, from u8 at the end of a pipeline; otherwise RPP's formula, to f32's rounding.",
)
.params(&[
    Param::size("The window to keep. The whole image if left out.").optional(),
    TOP,
    LEFT,
    Param::flag("mirror", "Swap left and right.").default(&[0.0]),
    Param::per_channel("mean", "Subtracted after the division.").default(&[0.0]),
    Param::per_channel("std", "Divides the difference.").at_least(1e-9).default(&[1.0]),
    Param::number("divisor", "255 for 8-bit images and 1 for floats, if left out.").at_least(1e-9).optional(),
    DTYPE.default_choice("f32"),
    LAYOUT,
])
.result(|args, inputs| {
    let input = inputs[0].image()?;
    if !args.has("size") && (args.has("top") || args.has("left")) {
        return Err(Problem::new("it has top or left but no size", "give the window's size"));
    }
    let result = Image { size: args.constant_size(input.size), format: converted(args, input.format) };
    if !args.are_constant(&["mean", "std", "divisor"]) {
        return Ok(Type::Image(result));
    }
    let (mean, std, divisor) = normalization(args, input.format.dtype);
    let value = |channel: usize, level: u8| (f32::from(level) / divisor - mean[channel]) / std[channel];
    let dtype = result.format.dtype;
    let largest = if dtype == DType::F16 { half::f16::MAX.to_f32() } else { f32::MAX };
    if !(0..3).all(|channel| {
        [0, input.format.dtype.white() as u8].iter().all(|&level| value(channel, level).abs() <= largest)
    }) {
        let cause =
            format!("std {std:?} and divisor {divisor} give values that {} cannot hold", dtype.name());
        return Err(Problem::new(cause, "keep both well away from 0"));
    }
    // The commonest slip: DALI's mean and std with torchvision's scale.
    if !args.has("divisor") && divisor == 255.0 && mean.iter().any(|&mean| mean > 1.0) {
        let cause = format!("mean is {mean:?}, but pixels run from 0 to 1 after the division");
        return Err(Problem::new(cause, "divide mean and std by 255, or set divisor to 1"));
    }
    if !args.has("divisor") && dtype.has_levels() && std == [1.0; 3] {
        let cause = format!("{} cannot hold values from 0 to 1", dtype.name());
        return Err(Problem::new(cause, "set divisor to 1 to keep the levels"));
    }
    Ok(tabulated(input, result, value))
})
.trace(&[LINEAR], |args, canvas| {
    if let Some(size) = args.size() {
        canvas.apply(Action::Crop(window(args, canvas.size(), size)));
    }
    canvas.apply(Action::Flip { horizontal: args.flag("mirror"), vertical: false });
    let (mean, std, divisor) = normalization(args, canvas.format().dtype);
    let scale = std.map(|std| 1.0 / (std * divisor));
    let offset: [f32; 3] = std::array::from_fn(|channel| -(mean[channel] * (1.0 / std[channel])));
    canvas.call(&LINEAR, [scale, offset].map(|numbers| numbers.map(f64::from)).as_flattened());
});

fn normalization(args: &Args, input: DType) -> ([f32; 3], [f32; 3], f32) {
    let [mean, std] = ["mean", "std"].map(|name| args.numbers(name).map(|number| number as f32));
    (mean, std, args.optional("divisor").unwrap_or(input.white()) as f32)
}

pub const CAST: Operator = Operator::new(
    "cast",
    "Changes the element type, and the layout if asked to.",
    "The formula; ties go to the even integer.",
)
.params(&[
    DTYPE.required(),
    Param::flag("rescale", "Map black to black and white to white, where otherwise the numbers are kept.")
        .default(&[0.0])
        .fixed(),
    LAYOUT.optional(),
])
.result(|args, inputs| {
    let input = inputs[0].image()?;
    let result = Image { format: converted(args, input.format), ..input };
    let (scale, offset) = conversion(args, input.format.dtype, result.format.dtype);
    Ok(tabulated(input, result, |_, level| f32::from(level) * scale as f32 + offset as f32))
})
.trace(&[LINEAR], |args, canvas| {
    let (scale, offset) = conversion(args, canvas.format().dtype, canvas.result_format().dtype);
    canvas.call(&LINEAR, [[scale; 3], [offset; 3]].as_flattened());
});

fn conversion(args: &Args, from: DType, to: DType) -> (f64, f64) {
    if args.flag("rescale") { (to.white() / from.white(), 0.0) } else { (1.0, to.bias() - from.bias()) }
}

macro_rules! combination {
    ($name:literal, $family:expr, $operand:literal) => {
        Shader::new(
            $name,
            $family,
            "operation: i32, operand: vec3f, bias: f32, result_bias: f32",
            concat!(
                "let a = rgb - params.bias;
    let b = ", $operand, ";
    var result = a + b;
    switch params.operation {
        case 1: { result = a - b; }
        case 2: { result = b - a; }
        case 3: { result = a * b; }
        case 4: { result = a / b; }
        case 5: { result = min(a, b); }
        case 6: { result = max(a, b); }
        case 7: { result = abs(a - b); }
        case 8: {
            let is_negative = (a < vec3f(0.0)) & (fract(b / 2.0) == vec3f(0.5));
            result = select(pow(abs(a), b) * select(vec3f(1.0), vec3f(-1.0), is_negative), vec3f(1.0), b == vec3f(0.0));
        }
        default: {}
    }
    return result + params.result_bias;"
            ),
        )
    };
}
const WITH_NUMBER: Shader = combination!("arithmetic", Family::Pixel, "params.operand");
const WITH_IMAGE: Shader = combination!("arithmetic of two", Family::Mix, "other - params.bias");
const OPERATIONS: [&str; 9] =
    ["add", "subtract", "subtract_from", "multiply", "divide", "minimum", "maximum", "difference", "power"];

pub const ARITHMETIC: Operator = Operator::new(
    "arithmetic",
    "Combines each stored value with a number, or with that of a second image. Floats are not clamped.",
    "The formula in f32, within 1 level or a few units in the last place.",
)
.inputs(1, 2)
.params(&[
    Param::choice("operation", &OPERATIONS, "What to do with the value and the operand.").required(),
    Param::per_channel("operand", "Leave it out if there is a second input.").optional(),
    DTYPE.optional(),
    LAYOUT.optional(),
])
.result(|args, inputs| {
    if args.has("operand") == (inputs.len() == 2) {
        return Err(Problem::new("it needs exactly one operand", "give either operand or a second input"));
    }
    let input = super::compose::alike(inputs)?;
    Ok(Type::Image(Image { format: converted(args, input.format), ..input }))
})
.trace(&[WITH_NUMBER, WITH_IMAGE], |args, canvas| {
    let [red, green, blue] = if args.has("operand") { args.numbers("operand") } else { [0.0; 3] };
    let values = [
        args.number("operation"),
        red,
        green,
        blue,
        canvas.format().dtype.bias(),
        canvas.result_format().dtype.bias(),
    ];
    match canvas.inputs.get(1) {
        Some(other) => canvas.mix(&WITH_IMAGE, other, &values),
        None => canvas.call(&WITH_NUMBER, &values),
    }
});

const SWAP: Shader = Shader::new("transpose", Family::Gather, "", "return fetch(at.yx);");

pub const TRANSPOSE: Operator = Operator::new(
    "transpose",
    "Moves the channel axis, swaps rows with columns, or both.",
    "numpy's transpose, exactly.",
)
.params(&[LAYOUT.optional(), Param::flag("swap", "Swap rows with columns.").default(&[0.0]).fixed()])
.result(|args, inputs| {
    let input = inputs[0].image()?;
    let layout = args.optional_choice("layout", &Layout::ALL).unwrap_or(input.format.layout);
    let result = Image { format: Format { layout, ..input.format }, ..input };
    Ok(result.sized(if args.flag("swap") { input.size.map(swapped) } else { input.size }))
})
.trace(&[SWAP], |args, canvas| {
    if args.flag("swap") {
        canvas.run(canvas.prepare(&SWAP, &[]), swapped(canvas.size()));
    }
});

pub const RESHAPE: Operator = Operator::new(
    "reshape",
    "Gives images of one size another shape, such as a flat one. The result can only be an output.",
    "numpy's reshape, exactly.",
)
.params(&[Param::new("shape", ParamKind::List(&[1, 2, 3, 4, 5, 6]), "That of one sample.")
    .within(1.0, 1e9)
    .fixed()])
.result(|args, inputs| {
    let (image, shape) = (inputs[0].image()?, args.list("shape"));
    let elements = image.size.map(|size| size.pixels() as f64 * image.format.channels as f64);
    if shape.iter().any(|len| len.fract() != 0.0)
        || elements != Some(shape.iter().product())
        || elements > Some(1e9)
    {
        return Err(Problem::new(
            format!("the shape {shape:?} does not hold {}", inputs[0]),
            "give it images of one size, with as many elements",
        ));
    }
    Ok(Type::Reshaped(image.format, shape.iter().map(|&len| len as usize).collect()))
})
.trace(&[], |_, _| {});

pub const PAD_CHANNELS: Operator = Operator::new(
    "pad_channels",
    "Gives colour images of one size a fourth channel of zeros. The result can only be an output.",
    "DALI's pad_output, exactly.",
)
.result(|_, inputs| match inputs[0].image()? {
    Image { size: Some(size), format: format @ Format { channels: 3, .. } } => {
        let padded = Format { channels: 4, ..format };
        Ok(Type::Reshaped(padded, padded.shape(size)))
    }
    _ => Err(Problem::new(
        format!("it needs colour images of one size, but its input is {}", inputs[0]),
        "crop or resize them first, and keep three channels",
    )),
})
.trace(&[], |_, _| {});

fn swapped(size: Size) -> Size {
    Size { width: size.height, height: size.width }
}

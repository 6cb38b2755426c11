//! The operators that change colours.

use super::{
    data::{Data, Kind, Tensor},
    formula::Formula,
    op::Op,
};
use crate::import::{
    Lowered,
    builder::{Builder, args},
    number::Number,
    refuse,
};

const RGB: f64 = 0.0;
const BGR: f64 = 1.0;
pub(super) const GRAY: f64 = 2.0;
const YCBCR: f64 = 3.0;

/// ITU-R BT.601 in its limited range: three rows, each with its offset.
const TO_YCBCR: [[f64; 4]; 3] = [
    [0.256_788_2, 0.504_129_4, 0.097_905_9, 16.0],
    [-0.148_222_9, -0.290_992_8, 0.439_215_7, 128.0],
    [0.439_215_7, -0.367_788_3, -0.071_427_4, 128.0],
];
const FROM_YCBCR: [[f64; 4]; 3] = [
    [1.164_383_6, 0.0, 1.596_026_8, -222.921_57],
    [1.164_383_6, -0.391_762_3, -0.812_967_6, 135.575_3],
    [1.164_383_6, 2.017_232_1, 0.0, -276.835_85],
];

fn white(kind: Kind) -> f64 {
    if kind.is_float() { 1.0 } else { kind.range().1 }
}

fn middle(kind: Kind) -> f64 {
    if kind.is_float() { 0.5 } else { (white(kind) + 1.0) / 2.0 }
}

pub(super) fn twist(op: &Op, builder: &mut Builder) -> Lowered<Data> {
    let pixels = op.pixels()?;
    let kind = op.kind(if op.name == "Hsv" { Kind::U8 } else { pixels.kind() })?;
    let bounded = |name, default| op.number(name, default).map(|number| number.clamp(-1e6, 1e6));
    let mut args = args![hue = bounded("hue", 0.0)?, saturation = bounded("saturation", 1.0)?];
    let (brightness, contrast) =
        (bounded("brightness", 1.0)? * bounded("value", 1.0)?, bounded("contrast", 1.0)?);
    if kind == pixels.kind() {
        args.extend(args![brightness = brightness, contrast = contrast]);
        let image = pixels.image(builder)?;
        return Ok(builder.step("color_twist", &[&image], args)?.into());
    }
    let floats = pixels.cast(Kind::F32, builder)?.image(builder)?;
    let offset = &brightness * (Number::from(1.0) - &contrast) * middle(pixels.kind());
    let twisted = Formula::from(builder.step("color_twist", &[&floats], args)?);
    Ok(twisted.scaled(&[brightness * contrast], &[offset], builder)?.cast(kind, builder)?.into())
}

pub(super) fn brightness_contrast(op: &Op, builder: &mut Builder) -> Lowered<Data> {
    let pixels = op.pixels()?;
    let (kind, centre) = (op.kind(pixels.kind())?, op.number("contrast_center", middle(pixels.kind()))?);
    let (brightness, contrast) = (op.number("brightness", 1.0)?, op.number("contrast", 1.0)?);
    let offset =
        op.number("brightness_shift", 0.0)? * white(kind) + &brightness * (&centre - &contrast * &centre);
    Ok(pixels.scaled(&[brightness * contrast], &[offset], builder)?.cast(kind, builder)?.into())
}

pub(super) fn convert_space(op: &Op, builder: &mut Builder) -> Lowered<Data> {
    let (pixels, to) = (op.pixels()?, op.fixed("output_type", RGB)?);
    let rgb = match op.fixed("image_type", RGB)? {
        _ if pixels.kind() != Kind::U8 => return refuse("it is supported on images of uint8"),
        from if from == to => return Ok(pixels.into()),
        RGB => pixels,
        BGR => pixels.channels_in(&[2.0, 1.0, 0.0], false, builder)?,
        GRAY => pixels.channels_in(&[0.0; 3], false, builder)?,
        YCBCR if to == GRAY => {
            let luma = pixels.channels_in(&[0.0], false, builder)?;
            return Ok(luma
                .scaled(&[FROM_YCBCR[0][0].into()], &[(-16.0 * FROM_YCBCR[0][0]).into()], builder)?
                .cast(Kind::U8, builder)?
                .into());
        }
        YCBCR => mix_channels(&pixels, &FROM_YCBCR.map(|row| row.map(Number::from)), Kind::U8, builder)?,
        other => return refuse(format!("the image type {other} is not supported")),
    };
    Ok(from_rgb(rgb, to, builder)?.into())
}

/// To the image type with this number.
pub(super) fn from_rgb(rgb: Formula, image_type: f64, builder: &mut Builder) -> Lowered<Formula> {
    match image_type {
        RGB => Ok(rgb),
        BGR => rgb.channels_in(&[2.0, 1.0, 0.0], false, builder),
        GRAY => {
            let image = rgb.image(builder)?;
            Ok(builder.step("grayscale", &[&image], args![channels = 1.0])?.into())
        }
        YCBCR => mix_channels(&rgb, &TO_YCBCR.map(|row| row.map(Number::from)), Kind::U8, builder),
        _ => refuse("output_type must be RGB, BGR, GRAY or YCbCr"),
    }
}

/// Each of one or three rows has three factors and an offset.
fn mix_channels(
    pixels: &Formula,
    rows: &[[Number; 4]],
    kind: Kind,
    builder: &mut Builder,
) -> Lowered<Formula> {
    if pixels.axis_names() != "HWC" || pixels.channels() != 3 {
        return refuse("it is supported on HWC images with three channels");
    }
    let columns = (0..4)
        .map(|column| pixels.per_channel(&rows.iter().map(|row| row[column].clone()).collect::<Vec<_>>()));
    let operands = [Ok(pixels.clone())].into_iter().chain(columns).collect::<Lowered<Vec<_>>>()?;
    let shape = [&pixels.shape()[..2], &[rows.len()]].concat();
    Formula::shaped("$0.r * $1 + $0.g * $2 + $0.b * $3 + $4", &operands, Kind::F32, shape, None, builder)?
        .cast(kind, builder)
}

/// `coord_transform`, of colours.
pub(super) fn transform(op: &Op, builder: &mut Builder) -> Lowered<Data> {
    let (given, width) = if op.has("MT") { (op.list("MT")?, 4) } else { (op.list("M")?, 3) };
    let matrix = match given.unwrap_or(vec![1.0.into()]) {
        scale if scale.len() == 1 => {
            (0..3 * width).map(|index| &scale[0] * (index / width == index % width)).collect()
        }
        matrix if [width, 3 * width].contains(&matrix.len()) => matrix,
        _ => return refuse("its matrix must have one or three rows, for three channels"),
    };
    let offsets = op.each("T", matrix.len() / width)?.unwrap_or(vec![0.0.into(); 3]);
    let rows = matrix
        .chunks(width)
        .zip(offsets)
        .map(|(row, offset)| std::array::from_fn(|column| row.get(column).unwrap_or(&offset).clone()));
    Ok(mix_channels(&op.pixels()?, &rows.collect::<Vec<_>>(), op.kind(Kind::F32)?, builder)?.into())
}

pub(super) fn equalize(op: &Op, builder: &mut Builder) -> Lowered<Data> {
    let image = op.image(builder)?;
    Ok(builder.step("equalize", &[&image], args![convention = "dali"])?.into())
}

/// The most entries of a table for numbers.
const MOST_KEYS: f64 = 16_384.0;

pub(super) fn lookup_table(op: &Op, builder: &mut Builder) -> Lowered<Data> {
    let (kind, keys, values) = (op.kind(Kind::F32)?, op.fixed_list("keys")?, op.fixed_list("values")?);
    if keys.iter().any(|key| !(0.0..MOST_KEYS).contains(key)) {
        return refuse(format!("its keys must be from 0 to below {MOST_KEYS}"));
    }
    // It ends in the default, which indices past the keys then find.
    let default = kind.convert(&op.number("default_value", 0.0)?);
    let mut table = vec![default.clone(); keys.iter().fold(0.0, |a: f64, &b| a.max(b)) as usize + 2];
    keys.iter().zip(values).for_each(|(&key, value)| table[key as usize] = kind.convert(&value.into()));
    match op.input(0)? {
        Data::Numbers(tensor) if tensor.values.len() * table.len() <= 4 * MOST_KEYS as usize => {
            let entry = |index: &[usize]| {
                builder.shortened(
                    tensor.at(index).less(0.0).select(&default, tensor.at(index).trunc().pick(table.clone())),
                )
            };
            Ok(Tensor::from_fn(kind, tensor.shape.clone(), entry)?.into())
        }
        Data::Pixels(pixels)
            if pixels.kind() == Kind::U8 && [Kind::U8, Kind::F32, Kind::Float(16)].contains(&kind) =>
        {
            table.resize(256, default);
            let image = pixels.image(builder)?;
            Ok(builder
                .step("lookup_table", &[&image], args![table = table, dtype = kind.delivered()?])?
                .into())
        }
        other => other.is_not("a few numbers, and from images of uint8 to uint8 or floats"),
    }
}

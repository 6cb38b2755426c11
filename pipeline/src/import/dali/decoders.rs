//! The image decoders. Whatever their device, they give what DALI's CPU decoder gives.

use super::{
    colour, crops,
    data::{Data, Kind, Tensor},
    formula::Formula,
    indexing,
    op::Op,
    readers::decoded,
    resize,
};
use crate::import::{Lowered, builder::Builder, refuse};

pub(super) fn image(op: &Op, builder: &mut Builder) -> Lowered<Data> {
    let image = decoded(op.input(0)?, op.flag("adjust_orientation", true)?, gives_grey(op), builder)?;
    let kept: Formula = match op.name {
        "decoders__ImageCrop" => {
            crops::keep(op, builder, &image, &crops::window(op, &image.sides())?)?.into()
        }
        "decoders__ImageRandomCrop" => {
            builder.step("random_window", &[&image], resize::random_window(op)?)?.into()
        }
        "decoders__ImageSlice" => indexing::slice_image(op, builder, image.into())?,
        _ => image.into(),
    };
    let converted = colour::from_rgb(kept, op.fixed("output_type", 0.0)?, builder)?;
    match op.kind(Kind::U8)? {
        Kind::U8 => Ok(converted.into()),
        Kind::F32 => Ok(converted.scaled(&[(1.0 / 255.0).into()], &[0.0.into()], builder)?.into()),
        other => refuse(format!("decoding to {} is not supported", other.name())),
    }
}

pub(super) fn gives_grey(op: &Op) -> bool {
    op.name.starts_with("decoders__Image") && op.fixed("output_type", 0.0).is_ok_and(|to| to == colour::GRAY)
}

pub(super) fn peek_shape(op: &Op, builder: &mut Builder) -> Lowered<Data> {
    let [width, height] =
        decoded(op.input(0)?, op.flag("adjust_orientation", true)?, builder.decodes_luma, builder)?.sides();
    Ok(Tensor::vector(op.kind(Kind::I64)?, vec![height, width, 3.0.into()]).into())
}

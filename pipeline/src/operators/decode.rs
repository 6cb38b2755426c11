use crate::{
    Operator, Param, ParamKind,
    error::Problem,
    operator::{Image, Type},
};

pub const DECODE: Operator = Operator {
    name: "decode",
    doc: "Decodes a JPEG, PNG, WebP, BMP, GIF, TIFF or PNM file to 8-bit RGB. The content decides the format.",
    params: &[
        Param::new("upright", ParamKind::Flag, "Turn the image upright by its EXIF tag.").default(&[1.0])
    ],
    result: |args, input| match input {
        Type::Encoded => Ok(Type::Image(Image { size: None, upright: args.flag("upright") })),
        other => Err(Problem::new(
            format!("it needs an encoded file, but its input is {}", other.describe()),
            "remove it, or set its inputs to [\"image\"]",
        )),
    },
    actions: |_, _| Vec::new(),
};

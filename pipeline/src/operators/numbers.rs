//! Operators that only evaluate expressions.

use crate::{DType, Operator, Param, ParamKind, canvas::Traced, error::Problem, types::Type};

const DTYPES: [DType; 7] =
    [DType::F32, DType::F16, DType::Bf16, DType::I64, DType::I32, DType::U8, DType::I8];
const DTYPE: Param =
    Param::choice("dtype", &["f32", "f16", "bf16", "i64", "i32", "u8", "i8"], "The result's type.").fixed();

pub const NUMBERS: Operator = Operator::new(
    "numbers",
    "Gives the values of expressions, such as a draw that another step used, or the label in another type.",
    "Exact.",
)
.params(&[
    Param::new("values", ParamKind::List(&[]), "In C order."),
    Param::new("shape", ParamKind::List(&[1, 2, 3, 4]), "That of one sample. A scalar if left out.")
        .within(1.0, 1e6)
        .optional()
        .fixed(),
    DTYPE,
])
.result(|args, _| {
    let shape = if args.has("shape") { args.list("shape") } else { Vec::new() };
    let count = args.list("values").len();
    if shape.iter().any(|len| len.fract() != 0.0) || shape.iter().product::<f64>() != count as f64 {
        return Err(Problem::new(
            format!("it has {count} values, and the shape {shape:?}"),
            "make them agree",
        ));
    }
    Ok(Type::Computed {
        dtype: args.choice("dtype", &DTYPES),
        shape: shape.iter().map(|&len| len as usize).collect(),
    })
})
.trace(&[], |args, canvas| canvas.value = Traced::Numbers(args.list("values").into()));

pub const INDICATOR: Operator = Operator::new(
    "indicator",
    "Gives a row with one value at an index, and another everywhere else.",
    "DALI's one_hot, exactly.",
)
.params(&[
    Param::integer("length", "That of the row.").within(1.0, 1e6).fixed(),
    Param::integer("index", "It may lie outside the row."),
    Param::number("on", "The value at the index.").default(&[1.0]),
    Param::number("off", "The value elsewhere.").default(&[0.0]),
    DTYPE,
])
.result(|args, _| {
    Ok(Type::Computed { dtype: args.choice("dtype", &DTYPES), shape: vec![args.number("length") as usize] })
})
.trace(&[], |args, canvas| {
    let [length, index, on, off] = ["length", "index", "on", "off"].map(|name| args.number(name));
    canvas.value =
        Traced::Numbers((0..length as u32).map(|at| if f64::from(at) == index { on } else { off }).collect());
});

pub const REQUIRE: Operator =
    Operator::new("require", "Passes an image on, or fails the job and names the sample.", "Exact.")
        .params(&[
            Param::flag("that", "What must be true of a sample."),
            Param::new("otherwise", ParamKind::Text, "What the error says."),
        ])
        .trace(&[], |args, canvas| {
            if !args.flag("that") {
                let [width, height] = canvas.sides();
                canvas.fail(format!("{} ({width}×{height} pixels)", args.text("otherwise")));
            }
        });

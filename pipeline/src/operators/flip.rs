use crate::{Action, Operator, Param, ParamKind, error::Problem, operator::Type};

pub const FLIP: Operator = Operator {
    name: "flip",
    doc: "Mirrors the image.",
    params: &[
        Param::new("horizontal", ParamKind::Flag, "Swap left and right.").optional().random(),
        Param::new("vertical", ParamKind::Flag, "Swap top and bottom.").optional().random(),
    ],
    result: |args, input| {
        if !args.has("horizontal") && !args.has("vertical") {
            let fix = "set horizontal or vertical, to true or to {\"coin\": 0.5}";
            return Err(Problem::new("it has no direction", fix));
        }
        Ok(Type::Image(input.image()?))
    },
    actions: |args, _| {
        vec![Action::Flip { horizontal: args.flag("horizontal"), vertical: args.flag("vertical") }]
    },
};

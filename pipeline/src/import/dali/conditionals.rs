//! `if` and `not`. A sample goes through both branches in name, and the merge chooses.

use super::{
    data::{Data, Kind, Tensor},
    formula::Formula,
    op::Op,
};
use crate::import::{
    Lowered,
    builder::{Builder, args},
    refuse,
};

pub(super) fn split(op: &Op, _: &mut Builder) -> Lowered<Data> {
    Ok(Data::Several(vec![op.input(0)?.clone(); 2]))
}

pub(super) fn merge(op: &Op, builder: &mut Builder) -> Lowered<Data> {
    let holds = op.required("predicate")?.number("predicate", 0.0)?.truth();
    match (op.input(0)?, op.input(1)?) {
        (Data::Raw(then), Data::Raw(otherwise)) if then == otherwise => Ok(Data::Raw(then.clone())),
        (Data::Numbers(then), otherwise) => {
            let otherwise = otherwise.tensor()?;
            if then.shape != otherwise.shape {
                return refuse("its branches give tensors of different shapes");
            }
            let chosen =
                |index: &[usize]| builder.shortened(holds.select(then.at(index), otherwise.at(index)));
            Ok(Tensor::from_fn(then.kind, then.shape.clone(), chosen)?.into())
        }
        (then, otherwise) => {
            let (then, otherwise) = (then.pixels()?, otherwise.pixels()?);
            if then.kind() != otherwise.kind() {
                return refuse(format!(
                    "its branches give {} and {}",
                    then.kind().name(),
                    otherwise.kind().name()
                ));
            }
            let inputs = [&otherwise.held(builder)?, &then.held(builder)?];
            Ok(Formula::holding(builder.step("one_of", &inputs, args![index = holds])?, then.kind()).into())
        }
    }
}

pub(super) fn not(op: &Op, _: &mut Builder) -> Lowered<Data> {
    let input = op.input(0)?.tensor()?;
    Ok(Tensor::from_fn(Kind::Bool, input.shape.clone(), |index| Ok(input.at(index).not()))?.into())
}

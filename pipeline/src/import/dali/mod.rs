//! Follows DALI's operators in order, and keeps what each of their tensors stands for.
//!
//! Small tensors become expressions, and arithmetic on images is gathered into one step. Both sides of an `if`
//! become steps, of which only those that a sample takes are computed.

mod arithmetic;
mod catalogue;
mod colour;
mod conditionals;
mod crops;
mod data;
mod decoders;
mod filters;
mod formula;
mod indexing;
mod op;
mod random;
mod readers;
mod reductions;
mod reshape;
mod resize;
mod shapes;
mod transforms;
mod warps;

use std::collections::HashMap;

use feedmill_proto::dali::{InputOutput, OpDef, PipelineDef};

use self::{
    data::{Data, Raw},
    op::Op,
};
use super::{
    Lowered, Refusal,
    builder::{Builder, Handle, args},
    refuse,
};
use crate::{Output, Pipeline, PipelineError};

const MOST_OPERATORS: usize = 8192;
/// How many numbers all operators together may read and write.
const MOST_NUMBERS: usize = 1 << 19;

pub(super) fn lower(definition: &PipelineDef) -> Result<Pipeline, PipelineError> {
    let mut builder = Builder::new("DALI");
    builder.pipeline.batch_size = u32::try_from(definition.batch_size).ok().filter(|&size| size > 0);
    builder.pipeline.seed = definition.seed.filter(|&seed| seed != -1).map(|seed| seed as u64);
    builder.decodes_luma = definition.op.iter().any(|op| decoders::gives_grey(&Op::new(op, Vec::new())));

    let (mut tensors, mut numbers) = (HashMap::new(), 0);
    for (index, definition) in definition.op.iter().enumerate() {
        let find = |input: &InputOutput| find(&tensors, input);
        let inputs: Lowered<Vec<_>> = definition.input.iter().map(find).collect();
        numbers += inputs.iter().flatten().map(Data::count).sum::<usize>();
        if index == MOST_OPERATORS || numbers > MOST_NUMBERS {
            builder.report(
                "the pipeline",
                Refusal("it has too many operators, or too large tensors".to_owned()),
            );
            return builder.finish();
        }
        let results = lower_op(definition, inputs, &mut builder);
        numbers += results.iter().map(Data::count).sum::<usize>();
        let results = results.into_iter().chain(std::iter::repeat(Data::Unknown));
        tensors.extend(definition.output.iter().map(|output| output.name.as_str()).zip(results));
    }

    builder.origin.clear();
    for (index, output) in definition.pipe_outputs.iter().enumerate().take(crate::limits::OUTPUTS + 1) {
        if let Err(refusal) = find(&tensors, output).and_then(|data| add_output(data, &mut builder)) {
            builder.report(&format!("output {index}"), refusal);
        }
    }
    builder.finish()
}

fn find(tensors: &HashMap<&str, Data>, wanted: &InputOutput) -> Lowered<Data> {
    let found = tensors.get(wanted.name.as_str()).cloned();
    found.ok_or_else(|| Refusal(format!("no operator before it gives {:?}", wanted.name)))
}

fn lower_op(definition: &OpDef, inputs: Lowered<Vec<Data>>, builder: &mut Builder) -> Vec<Data> {
    let subject = op::python_name(definition);
    builder.origin = op::origin(definition);
    let op = match inputs.and_then(|inputs| readers::with_fed_image(Op::new(definition, inputs), builder)) {
        Ok(op) => op,
        Err(refusal) => {
            builder.report(&subject, refusal);
            return Vec::new();
        }
    };
    let result = catalogue::find(op.name).and_then(|entry| {
        for name in entry.unsupported_args(&op) {
            builder.report(&subject, Refusal(format!("its argument {name} is not supported")));
        }
        (entry.lower)(&op, builder)
    });
    match result {
        Ok(Data::Several(results)) => results,
        Ok(result) => vec![result],
        Err(refusal) => {
            builder.report(&subject, refusal);
            // With an image in its place, the operators after it can still be checked.
            match op.inputs.first() {
                Some(image @ Data::Pixels(_)) if !op.name.starts_with("reductions") => vec![image.clone()],
                Some(Data::Raw(_) | Data::Unknown) if op.name.starts_with("decoders__Image") => {
                    builder.decode(args![]).into_iter().map(Data::from).collect()
                }
                _ => Vec::new(),
            }
        }
    }
}

fn add_output(data: Data, builder: &mut Builder) -> Lowered<()> {
    let from = match data {
        Data::Pixels(plane) if plane.axis_names() == "HW" => {
            let shape = reshape::known_shape(&plane);
            return add_output(Data::Reshaped(plane, shape), builder);
        }
        Data::Pixels(formula) => formula.store(builder)?,
        Data::Reshaped(_, shape) if shape.contains(&0) => {
            return refuse("an image of varying size must keep its three axes");
        }
        Data::Reshaped(formula, shape) => {
            let image = formula.in_three_axes().store(builder)?;
            builder.step(
                "reshape",
                &[&image],
                args![shape = shape.iter().map(|&len| len as f64).collect::<Vec<_>>()],
            )?
        }
        Data::Padded(formula) => {
            let image = formula.store(builder)?;
            builder.step("pad_channels", &[&image], args![])?
        }
        Data::OneHot { length, index, values } => {
            let args = args![
                length = length,
                index = index,
                off = &values.values[0],
                on = &values.values[1],
                dtype = values.kind.delivered()?
            ];
            builder.step("indicator", &[&Handle::field("label")], args)?
        }
        Data::Raw(Raw::Member { name, length }) if !name.contains(';') => {
            builder.pipeline.outputs.push(Output {
                from: format!("bytes:{name}"),
                length,
                ..Output::default()
            });
            return Ok(());
        }
        Data::Raw(Raw::File | Raw::Member { .. }) => {
            return refuse("the bytes of this file cannot be an output");
        }
        data => {
            let tensor = readers::label_or_numbers(&data, builder)?;
            let mut args = args![values = tensor.values.clone(), dtype = tensor.kind.delivered()?];
            if !tensor.shape.is_empty() {
                args.extend(args![shape = tensor.shape.iter().map(|&len| len as f64).collect::<Vec<_>>()]);
            }
            builder.step("numbers", &[&Handle::field("label")], args)?
        }
    };
    builder.output("", &from);
    Ok(())
}

//! One of rocAL's operators, with its inputs and its arguments.

use std::collections::BTreeMap;

use feedmill_proto::rocal::{Arguments, InputOutput, OperatorDef};

use crate::{
    DType, Layout,
    import::{
        Lowered, Refusal,
        builder::{Builder, Handle},
        geometry::Pair,
        number::Number,
        refuse,
    },
};

const MOST_VALUES: usize = 1 << 14;

pub(super) struct Op<'a> {
    pub definition: &'a OperatorDef,
    pub inputs: Vec<Handle>,
    args: BTreeMap<&'a str, &'a Arguments>,
}

pub(super) fn class(operator: &OperatorDef) -> &str {
    operator.name.split('_').next().unwrap_or_default()
}

pub(super) fn layout(tensor: &InputOutput) -> Lowered<Layout> {
    match tensor.layout() {
        0 => Ok(Layout::Hwc),
        1 => Ok(Layout::Chw),
        other => refuse(format!("the layout {other} is neither NHWC nor NCHW")),
    }
}

/// The largest width and height that it has room for.
pub(super) fn capacity(tensor: &InputOutput) -> Lowered<[f64; 2]> {
    match (layout(tensor)?, tensor.dims.as_slice()) {
        (Layout::Hwc, &[_, height, width, _]) | (Layout::Chw, &[_, _, height, width])
            if height.min(width) > 0 =>
        {
            Ok([width as f64, height as f64])
        }
        _ => refuse("its tensor is no batch of images"),
    }
}

impl<'a> Op<'a> {
    pub fn new(definition: &'a OperatorDef, inputs: Vec<Handle>) -> Self {
        let args =
            definition.args.iter().map(|arg| (arg.name.strip_suffix("_param").unwrap_or(&arg.name), arg));
        Self { definition, inputs, args: args.collect() }
    }

    pub fn image(&self) -> &Handle {
        &self.inputs[0]
    }

    pub fn result(&self) -> &InputOutput {
        &self.definition.outputs[0]
    }

    pub fn result_dtype(&self) -> Lowered<DType> {
        let known = [DType::F32, DType::F16, DType::U8].get(self.result().dtype() as usize);
        known.copied().ok_or_else(|| Refusal("its result must be u8, f16 or f32".to_owned()))
    }

    pub fn result_capacity(&self) -> Lowered<Pair> {
        Ok(capacity(self.result())?.map(Number::from))
    }

    pub fn arg_names(&self) -> impl Iterator<Item = &'a str> {
        self.args.keys().copied()
    }

    pub fn has(&self, name: &str) -> bool {
        self.args.contains_key(name)
    }

    pub fn is_unset(&self, name: &str) -> bool {
        self.args.get(name).is_some_and(|arg| arg.r#type() == "nullptr")
    }

    fn arg(&self, name: &str) -> Lowered<&'a Arguments> {
        let missing = || Refusal(format!("rocAL wrote it without its argument {name}"));
        self.args.get(name).copied().ok_or_else(missing)
    }

    /// A scalar, an enum's number, a vector, or the values of a parameter.
    pub fn list(&self, name: &str) -> Lowered<Vec<f64>> {
        let arg = self.arg(name)?;
        let floats = arg.floats.iter().chain(arg.float_vectors.iter().flat_map(|vector| &vector.values));
        let floats = floats
            .chain(arg.param.iter().flat_map(|param| &param.param_val_float))
            .map(|&float| f64::from(float));
        let ints = arg
            .ints
            .iter()
            .chain(arg.int_vectors.iter().flat_map(|vector| &vector.values))
            .map(|&int| int as f64);
        let short = arg
            .param
            .iter()
            .flat_map(|param| param.param_val_int.iter().copied())
            .chain(arg.enum_value.map(|value| value.value));
        let others =
            arg.uints.iter().map(|&uint| uint as f64).chain(arg.bools.iter().map(|&flag| flag.into()));
        let values: Vec<_> =
            floats.chain(ints).chain(short.map(f64::from)).chain(others).take(MOST_VALUES + 1).collect();
        if values.len() > MOST_VALUES {
            refuse(format!("{name} has over {MOST_VALUES} values"))
        } else {
            Ok(values)
        }
    }

    /// A number that is the same for all samples.
    pub fn fixed(&self, name: &str) -> Lowered<f64> {
        match self.list(name)?[..] {
            [number] if number.is_finite() => Ok(number),
            _ => refuse(format!("{name} must be one number")),
        }
    }

    /// For an argument that not all versions write.
    pub fn fixed_or(&self, name: &str, default: f64) -> Lowered<f64> {
        if self.has(name) { self.fixed(name) } else { Ok(default) }
    }

    /// Empty if it is absent.
    pub fn text(&self, name: &str) -> &'a str {
        let texts = |arg: &&'a Arguments| {
            arg.strings.first().or(arg.string_vectors.first().and_then(|vector| vector.values.first()))
        };
        self.args.get(name).and_then(texts).map_or("", String::as_str)
    }

    /// A constant or a new draw. An unset parameter is drawn from the operator's own range.
    pub fn number(&self, name: &str, range: [f64; 2], builder: &mut Builder) -> Lowered<Number> {
        let (arg, values) = (self.arg(name)?, self.list(name)?);
        let mut uniform =
            |[low, high]: [f64; 2]| builder.draw("uniform", vec![low.into(), high.max(low).into()]);
        let drawn = match (
            arg.instance_name(),
            values.as_slice(),
            arg.param.as_ref().map(|param| &param.frequency),
        ) {
            _ if self.is_unset(name) => uniform(range)?,
            ("UniformRand", &[low, high], _) => uniform([low, high])?,
            ("CustomRand", _, Some(weights)) if weights.len() == values.len() => {
                let index =
                    builder.draw("weighted_index", weights.iter().map(|&weight| weight.into()).collect())?;
                index.pick(values.iter().map(|&value| value.into()))
            }
            ("" | "SimpleParameter", &[constant], _) => constant.into(),
            _ => return refuse(format!("{name} is no constant, uniform or weighted parameter")),
        };
        Ok(if arg.r#type() == "int" { drawn.trunc() } else { drawn })
    }

    /// rocAL truncates its draws, so the top of a range practically never comes up.
    pub fn integer(&self, name: &str, range: [f64; 2], builder: &mut Builder) -> Lowered<Number> {
        Ok(self.number(name, range, builder)?.trunc())
    }

    pub fn flag(&self, name: &str, builder: &mut Builder) -> Lowered<Number> {
        self.integer(name, [0.0; 2], builder)
    }
}

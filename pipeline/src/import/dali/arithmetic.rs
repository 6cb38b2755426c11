//! Python's operators and `nvidia.dali.math`, with DALI's rules for types, on small tensors and on images.

use std::f64::consts::{E, LN_2, LN_10};

use super::{
    data::{Data, Kind, Tensor, broadcast},
    formula::{Formula, Linear},
    op::Op,
    readers::label_or_numbers,
};
use crate::import::{Lowered, Refusal, builder::Builder, number::Number, refuse};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Gives {
    /// The operands' promoted type.
    Common,
    Float,
    Bool,
}

struct Function {
    name: &'static str,
    operands: usize,
    gives: Gives,
    /// For images.
    code: &'static str,
    of_numbers: fn(&[Number]) -> Option<Number>,
}

const fn function(
    name: &'static str,
    operands: usize,
    gives: Gives,
    code: &'static str,
    of_numbers: fn(&[Number]) -> Option<Number>,
) -> Function {
    Function { name, operands, gives, code, of_numbers }
}

/// WGSL's pow takes no negative base, and no base of 0.
const POWER: &str = "select(select(pow(abs($0), $1), vec3f(0.0), $0 == vec3f(0.0)) * select(vec3f(1.0), sign($0), fract($1 / 2.0) == vec3f(0.5)), vec3f(1.0), $1 == vec3f(0.0))";

const FUNCTIONS: &[Function] = {
    use Gives::*;
    &[
        function("plus", 1, Common, "$0", |x| Some(x[0].clone())),
        function("minus", 1, Common, "-$0", |x| Some(&x[0] * -1.0)),
        function("add", 2, Common, "$0 + $1", |x| Some(&x[0] + &x[1])),
        function("sub", 2, Common, "$0 - $1", |x| Some(&x[0] - &x[1])),
        function("mul", 2, Common, "$0 * $1", |x| Some(&x[0] * &x[1])),
        function("div", 2, Common, "$0 / $1", |x| Some(&x[0] / &x[1])),
        function("fdiv", 2, Float, "$0 / $1", |x| Some(&x[0] / &x[1])),
        function("mod", 2, Common, "$0 % $1", |x| Some(&x[0] - (&x[0] / &x[1]).trunc() * &x[1])),
        function("pow", 2, Common, POWER, power),
        function("fpow", 2, Float, POWER, power),
        function("min", 2, Common, "min($0, $1)", |x| Some(x[0].min(&x[1]))),
        function("max", 2, Common, "max($0, $1)", |x| Some(x[0].max(&x[1]))),
        function("clamp", 3, Common, "min(max($0, $1), $2)", |x| Some(x[0].max(&x[1]).min(&x[2]))),
        function("eq", 2, Bool, "vec3f($0 == $1)", |x| Some(x[0].equal(&x[1]))),
        function("neq", 2, Bool, "vec3f($0 != $1)", |x| Some(x[0].equal(&x[1]).not())),
        function("lt", 2, Bool, "vec3f($0 < $1)", |x| Some(x[0].less(&x[1]))),
        function("gt", 2, Bool, "vec3f($0 > $1)", |x| Some(x[1].less(&x[0]))),
        function("leq", 2, Bool, "vec3f($0 <= $1)", |x| Some(x[0].at_most(&x[1]))),
        function("geq", 2, Bool, "vec3f($0 >= $1)", |x| Some(x[1].at_most(&x[0]))),
        function("bitand", 2, Common, "vec3f(vec3i($0) & vec3i($1))", |x| {
            bitwise(x, f64::min, |a, b| a.and(b))
        }),
        function("bitor", 2, Common, "vec3f(vec3i($0) | vec3i($1))", |x| {
            bitwise(x, f64::max, |a, b| a.max(b))
        }),
        function("bitxor", 2, Common, "vec3f(vec3i($0) ^ vec3i($1))", |x| {
            bitwise(x, f64::max, |a, b| a.equal(b).not())
        }),
        function("bitnot", 1, Common, "-1.0 - $0", |x| Some(Number::from(-1.0) - &x[0])),
        function("lshift", 2, Common, "vec3f(vec3i($0) << vec3u($1))", |x| {
            Some(&x[0] * Number::from(2.0).power(&x[1]))
        }),
        function("rshift", 2, Common, "vec3f(vec3i($0) >> vec3u($1))", |x| {
            Some((&x[0] / Number::from(2.0).power(&x[1])).floor())
        }),
        function("abs", 1, Common, "abs($0)", |x| Some(x[0].abs())),
        function("fabs", 1, Float, "abs($0)", |x| Some(x[0].abs())),
        function("floor", 1, Float, "floor($0)", |x| Some(x[0].floor())),
        function("ceil", 1, Float, "ceil($0)", |x| Some(x[0].ceil())),
        function("sqrt", 1, Float, "sqrt($0)", |x| Some(x[0].max(0.0).power(0.5))),
        function("rsqrt", 1, Float, "inverseSqrt($0)", |x| {
            Some(Number::from(1.0) / x[0].max(0.0).power(0.5))
        }),
        function("cbrt", 1, Float, "sign($0) * pow(max(abs($0), vec3f(1e-30)), vec3f(1.0 / 3.0))", |x| {
            Some(x[0].less(0.0).select(-1.0, 1.0) * x[0].abs().power(1.0 / 3.0))
        }),
        function("exp", 1, Float, "exp($0)", |x| Some(Number::from(E).power(x[0].min(88.0)))),
        function("log", 1, Float, "log($0)", |x| Some(x[0].max(1e-9).log())),
        function("log2", 1, Float, "log2($0)", |x| Some(x[0].max(1e-9).log() / LN_2)),
        function("log10", 1, Float, "log($0) * 0.4342944819", |x| Some(x[0].max(1e-9).log() / LN_10)),
        function("sin", 1, Float, "sin($0)", |x| Some(x[0].sin())),
        function("cos", 1, Float, "cos($0)", |x| Some(x[0].cos())),
        function("tan", 1, Float, "tan($0)", |x| Some(x[0].sin() / x[0].cos())),
        function("tanh", 1, Float, "tanh(clamp($0, vec3f(-15.0), vec3f(15.0)))", |_| None),
        function("sinh", 1, Float, "sinh($0)", |_| None),
        function("cosh", 1, Float, "cosh($0)", |_| None),
        function("asin", 1, Float, "asin($0)", |_| None),
        function("acos", 1, Float, "acos($0)", |_| None),
        function("atan", 1, Float, "atan($0)", |_| None),
        function("atan2", 2, Float, "atan2($0, $1)", |_| None),
    ]
};

fn power(x: &[Number]) -> Option<Number> {
    match x[1].constant() {
        _ if x[0].bounds().low >= 0.0 => Some(x[0].power(&x[1])),
        Some(exponent) if exponent.fract() == 0.0 => {
            Some(x[0].less(0.0).select((-1f64).powf(exponent), 1.0) * x[0].abs().power(exponent))
        }
        _ => Some(x[0].max(0.0).power(&x[1])),
    }
}

/// Works bit by bit where the result has at most 8. `reach` gives its highest bit from those of the operands.
fn bitwise(
    x: &[Number],
    reach: fn(f64, f64) -> f64,
    of_bits: fn(&Number, &Number) -> Number,
) -> Option<Number> {
    let highest =
        |operand: &Number| if operand.bounds().low < 0.0 { f64::MAX } else { operand.bounds().high };
    let highest = reach(highest(&x[0]), highest(&x[1]));
    if highest > 255.0 {
        return None;
    }
    let places = (0..8).filter(|&place| place == 0 || 2f64.powi(place) <= highest);
    places.map(|place| of_bits(&x[0].bit(place), &x[1].bit(place)) * 2f64.powi(place)).reduce(|a, b| a + b)
}

pub(super) fn generic(op: &Op, builder: &mut Builder) -> Lowered<Data> {
    let text = op.text("expression_desc").unwrap_or_default();
    let unreadable = || Refusal(format!("the expression {text:?} is not supported"));
    let (name, operands) =
        text.strip_suffix(')').and_then(|text| text.split_once('(')).ok_or_else(unreadable)?;
    let operand = |word: &str| {
        if let Some(index) = word.strip_prefix('&') {
            return op.inputs.get(index.parse::<usize>().ok()?).cloned();
        }
        let (index, kind) = word.strip_prefix('$')?.split_once(':')?;
        let kind = Kind::named(kind)?;
        let constants =
            op.list(if kind.is_float() { "real_constants" } else { "integer_constants" }).ok()??;
        Some(
            Tensor {
                kind,
                shape: Vec::new(),
                values: vec![constants.get(index.parse::<usize>().ok()?)?.clone()],
            }
            .into(),
        )
    };
    let operands: Vec<_> =
        operands.split(' ').take(4).map(operand).collect::<Option<_>>().ok_or_else(unreadable)?;
    let function = FUNCTIONS
        .iter()
        .find(|function| function.name == name && function.operands == operands.len())
        .ok_or_else(unreadable)?;

    let is_scalar = |operand: &&Data| matches!(operand, Data::Numbers(tensor) if tensor.shape.len() <= 1 && tensor.values.len() == 1);
    if let [row @ Data::OneHot { .. }] =
        operands.iter().filter(|operand| !is_scalar(operand)).collect::<Vec<_>>()[..]
    {
        return Ok(row.with_elements(of_tensors(
            function,
            &operands.iter().map(Data::elements).collect::<Vec<_>>(),
            builder,
        )?));
    }
    if operands.iter().all(|operand| matches!(operand, Data::Numbers(_))) {
        return Ok(of_tensors(function, &operands, builder)?.into());
    }
    Ok(of_images(function, &operands.iter().map(Data::operand).collect::<Lowered<Vec<_>>>()?, builder)?
        .into())
}

impl Function {
    fn result(&self, operands: impl Iterator<Item = Kind>) -> Kind {
        match (self.gives, operands.fold(Kind::Bool, Kind::promoted)) {
            (Gives::Bool, _) => Kind::Bool,
            (Gives::Float, common) if !common.is_float() => Kind::F32,
            (_, common) => common,
        }
    }
}

/// The lowest value and the period of a type whose arithmetic wraps. Wider ones are taken not to overflow.
fn wrapping(kind: Kind) -> Option<(f64, f64)> {
    let (low, high) = kind.range();
    (high < 1e5).then_some((low, high - low + 1.0))
}

fn of_tensors(function: &Function, operands: &[Data], builder: &mut Builder) -> Lowered<Tensor> {
    let tensors = operands.iter().map(Data::tensor).collect::<Lowered<Vec<_>>>()?;
    let kind = function.result(tensors.iter().map(|tensor| tensor.kind));
    let value = |index: &[usize]| {
        let Some(exact) =
            (function.of_numbers)(&tensors.iter().map(|tensor| tensor.at(index)).collect::<Vec<_>>())
        else {
            return refuse(format!("{} is not supported on these numbers", function.name));
        };
        let rounded = if kind.is_float() { kind.convert(&exact) } else { exact.trunc() };
        let wraps =
            |&(low, period): &(f64, f64)| rounded.bounds().low < low || rounded.bounds().high >= low + period;
        let wrapped = wrapping(kind).filter(wraps).map(|(low, period)| {
            (&rounded - ((&rounded - low) / period).floor() * period).clamp(low, low + period - 1.0)
        });
        builder.shortened(wrapped.unwrap_or(rounded))
    };
    Tensor::from_fn(kind, broadcast(tensors.iter().map(|tensor| tensor.shape.as_slice()))?, value)
}

fn of_images(function: &Function, operands: &[Formula], builder: &mut Builder) -> Lowered<Formula> {
    let kind = function.result(operands.iter().map(Formula::kind));
    if kind.is_float() {
        return Formula::apply(function.code, operands, kind, linear(function.name, operands), builder);
    }
    let code = match function.name {
        // A GPU's division of floats may fall just short of a whole number.
        "div" => "vec3f(vec3i($0) / vec3i($1))",
        "mod" => "vec3f(vec3i($0) % vec3i($1))",
        "pow" => &format!("round({POWER})"),
        _ => function.code,
    };
    let result = Formula::apply(code, operands, kind, None, builder)?;
    match wrapping(kind)
        .filter(|_| ["minus", "add", "sub", "mul", "pow", "bitnot", "lshift"].contains(&function.name))
    {
        Some((low, period)) => Formula::apply(
            &format!("$0 - {period:?} * floor(($0 + {:?}) * {:?})", low.abs(), 1.0 / period),
            &[result],
            kind,
            None,
            builder,
        ),
        None => Ok(result),
    }
}

fn linear(name: &str, operands: &[Formula]) -> Option<Linear> {
    let [first, second] = operands else { return None };
    let is_first = first.linear().is_some();
    let (linear, constants) = if is_first {
        first.linear().zip(second.constants())
    } else {
        second.linear().zip(first.constants())
    }?;
    Some(match name {
        "add" => linear.then([1.0; 3], constants),
        "sub" if is_first => linear.then([1.0; 3], constants.map(|constant| -constant)),
        "mul" => linear.then(constants, [0.0; 3]),
        "div" | "fdiv" if is_first => linear.then(constants.map(f64::recip), [0.0; 3]),
        _ => return None,
    })
}

pub(super) fn cast(op: &Op, builder: &mut Builder) -> Lowered<Data> {
    let kind = match op.inputs.get(1) {
        None => op.required("dtype")?.kind(Kind::F32)?,
        Some(Data::Pixels(like)) => like.kind(),
        Some(like) => like.tensor()?.kind,
    };
    if let Data::Pixels(pixels) = op.input(0)? {
        return Ok(pixels.cast(kind, builder)?.into());
    }
    let tensor = label_or_numbers(&op.input(0)?.elements(), builder)?;
    let converted = |index: &[usize]| builder.shortened(kind.convert(&tensor.at(index)));
    Ok(op.input(0)?.with_elements(Tensor::from_fn(kind, tensor.shape.clone(), converted)?))
}

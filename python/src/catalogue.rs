//! Describes the operators and the expression functions, from which Python makes its own functions.

use feedmill_pipeline::{CATALOGUE, FORMAT_VERSION, FUNCTIONS, Param, ParamDefault, ParamKind, WHEN};
use pyo3::prelude::*;
use serde_json::{Value as Json, json};

/// As JSON.
#[pyfunction]
pub(crate) fn catalogue() -> String {
    let operators = CATALOGUE.iter().map(|operator| {
        let params: Vec<_> = operator.params.iter().chain([&WHEN]).map(describe).collect();
        json!({"name": operator.name, "doc": operator.doc, "reference": operator.reference, "params": params})
    });
    let functions = FUNCTIONS
        .iter()
        .map(|function| json!({"name": function.name, "doc": function.doc, "args": function.args}));
    json!({
        "version": FORMAT_VERSION,
        "operators": operators.collect::<Vec<_>>(),
        "functions": functions.collect::<Vec<_>>(),
    })
    .to_string()
}

fn describe(param: &Param) -> Json {
    let (kind, choices) = match param.kind {
        ParamKind::Choice(choices) => ("Choice".to_owned(), choices),
        ParamKind::List(_) => ("List".to_owned(), &[][..]),
        kind => (format!("{kind:?}"), &[][..]),
    };
    let number = |&number: &f64| match param.kind {
        ParamKind::Flag => json!(number != 0.0),
        _ if number.fract() == 0.0 && number.abs() < 1e15 => json!(number as i64),
        _ => json!(number),
    };
    let default = match param.default {
        ParamDefault::Required | ParamDefault::Absent => Json::Null,
        ParamDefault::Numbers([single]) => number(single),
        ParamDefault::Numbers(numbers) => numbers.iter().map(number).collect(),
        ParamDefault::Choice(choice) => json!(choice),
    };
    json!({
        "name": param.name,
        "doc": param.doc,
        "kind": kind,
        "choices": choices,
        "expects": param.expects(),
        "random": param.random,
        "required": param.default == ParamDefault::Required,
        "default": default,
    })
}

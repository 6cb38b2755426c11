//! The JSON form of a pipeline, made for people to write: names with their values stand beside its `op`.

use std::{collections::BTreeMap, fmt};

use feedmill_proto::v1::{Call, Reader, ValueList, value::Kind};
use serde::{
    Deserialize, Deserializer,
    de::{self, MapAccess, SeqAccess, Visitor},
};
use serde_json::{Map, Value as Json, json};

use crate::{Output, Pipeline, PipelineError, Place, Step, Value, error::Problem, format::check_version};

#[derive(Deserialize)]
struct Versioned {
    #[serde(default, deserialize_with = "whole")]
    version: u32,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct JsonPipeline {
    #[serde(deserialize_with = "whole")]
    version: u32,
    #[serde(default)]
    shuffle: bool,
    data: Option<String>,
    #[serde(default, deserialize_with = "optional_whole")]
    batch_size: Option<u32>,
    #[serde(default, deserialize_with = "optional_whole")]
    seed: Option<u64>,
    reader: Option<Reader>,
    #[serde(default, deserialize_with = "distinct_args")]
    variables: BTreeMap<String, Value>,
    steps: Vec<JsonStep>,
    outputs: Vec<JsonOutput>,
}

#[derive(Deserialize)]
#[serde(expecting = "a step, such as {\"op\": \"decode\"}")]
struct JsonStep {
    op: String,
    #[serde(default, deserialize_with = "or_default")]
    name: String,
    #[serde(default, deserialize_with = "or_default")]
    inputs: Vec<String>,
    #[serde(default, deserialize_with = "or_default")]
    origin: String,
    #[serde(flatten, deserialize_with = "distinct_args")]
    args: BTreeMap<String, Value>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "an output, such as {\"name\": \"labels\", \"from\": \"label\"}")]
struct JsonOutput {
    #[serde(default, deserialize_with = "or_default")]
    name: String,
    #[serde(default, deserialize_with = "or_default")]
    from: String,
    length: Option<u32>,
    #[serde(default, deserialize_with = "or_default")]
    optional: bool,
}

pub(crate) fn from_json(bytes: &[u8]) -> Result<Pipeline, PipelineError> {
    let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    let refuse = |error: serde_json::Error| {
        Problem::new(
            error.to_string(),
            "correct it there; JSON has no comments or code fences, and docs/pipelines.md shows the form",
        )
        .at(Place::Pipeline)
    };
    // A newer version may have fields that we do not know, so its number is read first.
    check_version(serde_json::from_slice::<Versioned>(bytes).map_err(refuse)?.version)?;
    let JsonPipeline { version, shuffle, data, batch_size, seed, reader, variables, steps, outputs } =
        serde_json::from_slice(bytes).map_err(refuse)?;
    let step = |JsonStep { op, name, inputs, origin, args }| Step { op, name, inputs, args, origin };
    Ok(Pipeline {
        version,
        shuffle,
        data,
        batch_size,
        seed,
        reader,
        variables,
        steps: steps.into_iter().map(step).collect(),
        outputs: outputs
            .into_iter()
            .map(|JsonOutput { name, from, length, optional }| Output { name, from, length, optional })
            .collect(),
    })
}

/// Programs write `null` for what they leave out.
fn or_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(from: D) -> Result<T, D::Error> {
    Option::deserialize(from).map(Option::unwrap_or_default)
}

fn whole<'de, D: Deserializer<'de>>(from: D) -> Result<u32, D::Error> {
    optional_whole(from).map(Option::unwrap_or_default)
}

/// Programs also write 64.0 for 64. A larger float than 2⁵³ may have lost digits.
fn optional_whole<'de, D: Deserializer<'de>, T: TryFrom<u64>>(from: D) -> Result<Option<T>, D::Error> {
    let Some(number) = Option::<serde_json::Number>::deserialize(from)? else { return Ok(None) };
    let exact = number.as_f64().filter(|float| float.fract() == 0.0 && (0.0..2f64.powi(53)).contains(float));
    let whole = number.as_u64().or(exact.map(|float| float as u64)).and_then(|whole| whole.try_into().ok());
    let refuse = || de::Error::custom(format!("{number} is not a whole number from 0 up, or is too large"));
    whole.map(Some).ok_or_else(refuse)
}

/// JSON libraries keep the last of two equal keys; here that would silently drop an argument.
fn distinct_args<'de, D: Deserializer<'de>>(deserializer: D) -> Result<BTreeMap<String, Value>, D::Error> {
    struct ArgsVisitor;
    impl<'de> Visitor<'de> for ArgsVisitor {
        type Value = BTreeMap<String, Value>;

        fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
            f.write_str("a step's arguments")
        }

        fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
            let mut args = BTreeMap::new();
            while let Some((name, value)) = map.next_entry::<String, Option<JsonValue>>()? {
                if args.insert(name.clone(), value).is_some() {
                    return Err(de::Error::custom(format!("{name:?} is given twice")));
                }
            }
            // `null` leaves an argument at its default.
            Ok(args.into_iter().filter_map(|(name, value)| Some((name, value?.into()))).collect())
        }
    }
    deserializer.deserialize_map(ArgsVisitor)
}

struct JsonValue(Kind);

impl From<JsonValue> for Value {
    fn from(value: JsonValue) -> Self {
        Self { kind: Some(value.0) }
    }
}

impl<'de> Deserialize<'de> for JsonValue {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ValueVisitor).map(Self)
    }
}

struct ValueVisitor;

impl<'de> Visitor<'de> for ValueVisitor {
    type Value = Kind;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a number, a text, true, false, a list or an expression such as {\"uniform\": [0, 1]}")
    }

    fn visit_bool<E>(self, flag: bool) -> Result<Kind, E> {
        Ok(Kind::Flag(flag))
    }

    fn visit_i64<E>(self, number: i64) -> Result<Kind, E> {
        Ok(Kind::Number(number as f64))
    }

    fn visit_u64<E>(self, number: u64) -> Result<Kind, E> {
        Ok(Kind::Number(number as f64))
    }

    fn visit_f64<E>(self, number: f64) -> Result<Kind, E> {
        Ok(Kind::Number(number))
    }

    fn visit_str<E>(self, text: &str) -> Result<Kind, E> {
        Ok(Kind::Text(text.to_owned()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut seq: A) -> Result<Kind, A::Error> {
        let mut items = Vec::new();
        while let Some(item) = seq.next_element::<JsonValue>()? {
            items.push(item.into());
        }
        Ok(Kind::List(ValueList { items }))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Kind, A::Error> {
        let (Some((function, args)), None) =
            (map.next_entry::<String, JsonValue>()?, map.next_key::<String>()?)
        else {
            return Err(de::Error::custom("an expression has exactly one key, as in {\"uniform\": [0, 1]}"));
        };
        let args = match args {
            JsonValue(Kind::List(list)) => list.items,
            single => vec![single.into()],
        };
        Ok(Kind::Call(Call { function, args }))
    }
}

/// Writes a pipeline as JSON, with one line for each variable, step and output.
pub fn to_json(pipeline: &Pipeline) -> String {
    let Pipeline { version, steps, outputs, shuffle, data, batch_size, seed, reader, variables } = pipeline;
    let head = given(json!({
        "version": version, "shuffle": shuffle, "data": data, "batch_size": batch_size, "seed": seed,
        "reader": without_defaults(json!(reader)),
    }));
    let steps = steps.iter().map(|Step { op, name, inputs, args, origin }| {
        let mut step = given(json!({"op": op, "name": filled(name), "inputs": filled(inputs)}));
        step.extend(args.iter().map(|(name, value)| (name.clone(), value_to_json(value))));
        step.extend(given(json!({"origin": filled(origin)})));
        step
    });
    let outputs = outputs.iter().map(|Output { name, from, length, optional }| {
        given(json!({"name": filled(name), "from": filled(from), "length": length, "optional": filled(optional)}))
    });

    let mut fields: Vec<_> = head.iter().map(|(name, value)| format!("  \"{name}\": {value}")).collect();
    if !variables.is_empty() {
        let lines: Vec<_> = variables
            .iter()
            .map(|(name, value)| format!("\n    {}: {}", json!(name), value_to_json(value)))
            .collect();
        fields.push(format!("  \"variables\": {{{}\n  }}", lines.join(",")));
    }
    fields.extend([list_by_line("steps", steps), list_by_line("outputs", outputs)]);
    format!("{{\n{}\n}}\n", fields.join(",\n"))
}

fn filled<T: Default + PartialEq>(value: &T) -> Option<&T> {
    (*value != T::default()).then_some(value)
}

fn without_defaults(value: Json) -> Json {
    let Json::Object(fields) = value else { return value };
    let defaults = [json!(null), json!(false), json!(""), json!([])];
    let set = fields.into_iter().filter(|(_, value)| !defaults.contains(value));
    set.map(|(name, value)| (name, without_defaults(value))).collect()
}

/// The fields of an object that are not null.
fn given(object: Json) -> Map<String, Json> {
    let Json::Object(fields) = object else { unreachable!("callers pass objects") };
    fields.into_iter().filter(|(_, value)| !value.is_null()).collect()
}

fn list_by_line(name: &str, objects: impl Iterator<Item = Map<String, Json>>) -> String {
    let lines: Vec<_> = objects.map(|object| format!("\n    {}", Json::Object(object))).collect();
    format!("  \"{name}\": [{}\n  ]", lines.join(","))
}

pub(crate) fn value_to_json(value: &Value) -> Json {
    let list = |items: &[Value]| Json::Array(items.iter().map(value_to_json).collect());
    match &value.kind {
        None => Json::Null,
        Some(Kind::Flag(flag)) => json!(flag),
        Some(Kind::Number(number)) if number.fract() == 0.0 && number.abs() < 1e15 => json!(*number as i64),
        // JSON has no NaN; as text it is refused again on reading, where `null` would pass for a default.
        Some(Kind::Number(number)) if !number.is_finite() => json!(number.to_string()),
        Some(Kind::Number(number)) => json!(number),
        Some(Kind::Text(text)) => json!(text),
        Some(Kind::List(ValueList { items })) => list(items),
        Some(Kind::Call(Call { function, args })) => match args.as_slice() {
            [single] if !matches!(single.kind, Some(Kind::List(_))) => {
                json!({function: value_to_json(single)})
            }
            _ => json!({function: list(args)}),
        },
    }
}

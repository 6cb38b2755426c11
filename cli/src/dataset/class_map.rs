//! Reads the file that holds a class map: a JSON object, a JSON list, or names one to a line.

use std::{collections::BTreeMap, fmt, fs::File, io::Read, path::Path};

use anyhow::{Context, bail, ensure};
use serde::de::{Deserializer, Error, MapAccess, Visitor};
use serde_json::Value;

const MOST_BYTES: u64 = 64 << 20;

/// A first line of only these words is a header.
const HEADER_WORDS: [&str; 14] = [
    "class",
    "classes",
    "classname",
    "classnames",
    "name",
    "names",
    "label",
    "labels",
    "category",
    "categories",
    "id",
    "synset",
    "wnid",
    "list",
];

type Labels = BTreeMap<String, i64>;

#[derive(Default)]
pub(super) struct ClassMap {
    pub labels: Labels,
    /// The first name of a text, if only the dataset can tell it from a title.
    pub possible_title: String,
}

pub(super) fn read(path: &Path) -> anyhow::Result<ClassMap> {
    let mut bytes = Vec::new();
    File::open(path)?.take(MOST_BYTES + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= MOST_BYTES, "it has more than {MOST_BYTES} bytes");
    let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
    ensure!(!malformed, "it is not UTF-8; save it as that");
    let from_json = |labels| ClassMap { labels, ..ClassMap::default() };
    // The lines keep their numbers, which JSON's errors name.
    let json =
        Vec::from_iter(text.lines().map(|line| if is_remark(line.trim()) { "" } else { line })).join("\n");
    let map = match json.trim_start().chars().next() {
        Some('{') => from_json(distinct(entries(&json).context(r#"write it like {"cat": 0, "dog": 1}"#)?)?),
        Some('[') => {
            from_json(counted(serde_json::from_str(&json).context(r#"write it like ["cat", "dog"]"#)?)?)
        }
        _ => from_lines(&text)?,
    };
    ensure!(!map.labels.is_empty(), "it names no class");
    Ok(map)
}

/// All of them, where a map would keep only the last of a repeated key.
fn entries(text: &str) -> serde_json::Result<Vec<(String, i64)>> {
    struct Entries;
    impl<'de> Visitor<'de> for Entries {
        type Value = Vec<(String, i64)>;

        fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
            formatter.write_str("class names and their labels")
        }

        fn visit_map<A: MapAccess<'de>>(self, mut object: A) -> Result<Self::Value, A::Error> {
            let entries = std::iter::from_fn(|| object.next_entry::<String, Value>().transpose());
            let labelled = entries.map(|entry| {
                let (name, value) = entry?;
                let label = whole_number(&value)
                    .ok_or_else(|| A::Error::custom(format!("{value} is not a whole number")))?;
                Ok((name, label))
            });
            labelled.collect()
        }
    }
    let mut json = serde_json::Deserializer::from_str(text);
    let entries = json.deserialize_map(Entries)?;
    json.end().map(|()| entries)
}

/// Programs also write `3.0` and `"3"`.
fn whole_number(value: &Value) -> Option<i64> {
    value.as_str().map_or_else(|| value.to_string(), String::from).trim_end_matches(".0").parse().ok()
}

fn from_lines(text: &str) -> anyhow::Result<ClassMap> {
    let lines = text.split(['\r', '\n']).map(cell).filter(|line| !is_remark(line));
    let mut names: Vec<_> = lines.map(String::from).collect();
    let possible_title = match &names[..] {
        [first, _, ..] if is_header(first) => {
            names.remove(0);
            String::new()
        }
        [first, second, ..] if !is_clearly_a_class(first, second) => first.clone(),
        _ => String::new(),
    };
    Ok(ClassMap { labels: counted(names)?, possible_title })
}

/// A spreadsheet quotes names, and ends lines with the delimiters of empty columns.
fn cell(line: &str) -> &str {
    let line = line.trim().trim_end_matches([',', ';']).trim_end();
    line.strip_prefix('"').and_then(|line| line.strip_suffix('"')).map_or(line, str::trim)
}

/// A blank line, a comment, a code fence or a rule. A lone `-` can be a class.
fn is_remark(line: &str) -> bool {
    let is_rule = line.len() != 1 && line.chars().all(|character| "-=".contains(character));
    is_rule || ["#", "//", "```", "sep="].iter().any(|start| line.starts_with(start))
}

fn is_header(line: &str) -> bool {
    let line = line.to_lowercase();
    let mut words =
        line.split(|character: char| !character.is_alphanumeric()).filter(|word| !word.is_empty()).peekable();
    words.peek().is_some() && words.all(|word| HEADER_WORDS.contains(&word))
}

/// It is numbered as the next name is, or is the class that many models have first and no dataset has.
fn is_clearly_a_class(first: &str, second: &str) -> bool {
    let without_digits = |name: &str| name.replace(|character: char| character.is_ascii_digit(), "");
    without_digits(first) == without_digits(second)
        || first.trim_matches('_').eq_ignore_ascii_case("background")
}

fn counted(names: Vec<String>) -> anyhow::Result<Labels> {
    distinct(names.into_iter().zip(0..))
}

fn distinct(classes: impl IntoIterator<Item = (String, i64)>) -> anyhow::Result<Labels> {
    let mut labels = Labels::new();
    for (name, label) in classes {
        if let Some(first) = labels.insert(name.clone(), label) {
            bail!("{name:?} is both class {first} and class {label}; list each name once");
        }
    }
    Ok(labels)
}

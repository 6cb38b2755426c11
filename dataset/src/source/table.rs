//! Collects the rows of lists and shards, whose labels are text until all of them have been seen.
//!
//! Labels that are all whole numbers stay those numbers. Names are counted in sorted order, like class
//! folders. A mix is refused: one typo among numbers would otherwise change every label.

use std::collections::{BTreeMap, HashMap};

use unicode_normalization::UnicodeNormalization;

use super::{classes, warnings};
use crate::{
    Class, Dataset, Error, Manifest, Result,
    manifest::{Entry, Header, RowsBuilder},
    storage::Object,
};

/// The rows of one file.
pub(super) struct Table {
    place: String,
    /// A row's label is a key of `labels` until the tables are joined.
    rows: RowsBuilder,
    labels: HashMap<String, Label>,
    pub header: Header,
}

struct Label {
    key: usize,
    /// The line where it first appears, in a list.
    line: Option<u64>,
}

impl Table {
    pub fn new(object: &Object) -> Self {
        Self::with_header(object.place(), Header::default())
    }

    pub fn with_header(place: String, header: Header) -> Self {
        Self { place, rows: RowsBuilder::default(), labels: HashMap::new(), header }
    }

    pub fn push(&mut self, entry: Entry, label: Option<&str>) {
        self.push_line(entry, label, None);
    }

    pub fn push_line(&mut self, entry: Entry, label: Option<&str>, line: Option<u64>) {
        let label = label.map(str::trim).filter(|text| !text.is_empty()).map(|text| {
            let key = self.labels.len();
            match self.labels.get(text) {
                Some(label) => label.key as i64,
                None => self.labels.entry(text.into()).or_insert(Label { key, line }).key as i64,
            }
        });
        self.rows.push(Entry { label, ..entry });
    }

    fn place_of(&self, text: &str) -> Option<String> {
        let line = self.labels.get(text)?.line;
        Some(line.map_or_else(|| self.place.clone(), |line| format!("{}, line {line}", self.place)))
    }
}

pub(super) fn join(base: Vec<u8>, tables: Vec<Table>, dataset: &Dataset) -> Result<Manifest> {
    let (labels, classes) = resolve_labels(&tables, dataset)?;
    let mut header = Header { base, blocks: Vec::new(), ..tables[0].header.clone() };
    let mut rows = RowsBuilder::default();
    for table in tables {
        if (&table.header.columns, &table.header.classes) != (&header.columns, &header.classes) {
            return Err(Error::OtherSchema { place: table.place });
        }
        header.blocks.extend(table.header.blocks);
        let mut by_key = vec![0; table.labels.len()];
        table.labels.iter().for_each(|(text, label)| by_key[label.key] = labels[text]);
        let table_rows = table.rows.finish();
        let mut cursor = table_rows.seek(0);
        while let Some(entry) = cursor.next() {
            rows.push(Entry { label: entry.label.map(|key| by_key[key as usize]), ..entry });
        }
    }
    if !classes.is_empty() {
        header.classes = classes;
    }
    Ok(warnings::count_absent(Manifest::new(header, rows.finish())))
}

fn resolve_labels(tables: &[Table], dataset: &Dataset) -> Result<(BTreeMap<String, i64>, Vec<Class>)> {
    let texts = tables.iter().flat_map(|table| table.labels.keys());
    let numbers: BTreeMap<&str, _> = texts.map(|text| (&**text, whole_number(text))).collect();
    let place = |text: &str| tables.iter().find_map(|table| table.place_of(text)).unwrap_or_default();
    let mapped = numbers.keys().any(|&text| dataset.class_map.contains_key(text));
    let any_number = numbers.values().any(Option::is_some);

    if let Some(object) =
        numbers.keys().find(|text| text.starts_with('{') && text.ends_with('}') && text.contains(':'))
    {
        return Err(Error::ObjectLabel { place: place(object) });
    }
    let mut names = numbers.iter().filter(|(_, number)| number.is_none()).map(|(&text, _)| text);
    if !mapped && let Some(text) = names.find(|text| any_number || looks_numeric(text)) {
        return Err(Error::BadLabel { place: place(text), label: text.into() });
    }
    if !any_number && dataset.class_map.is_empty() {
        let mut seen = HashMap::new();
        if let Some((one, other)) =
            numbers.keys().find_map(|&name| Some((name, seen.insert(plain(name), name)?)))
        {
            return Err(Error::AlikeClasses {
                places: [one, other].map(place),
                names: [one, other].map(Into::into),
            });
        }
    }
    let (labels, classes) = if any_number && !mapped {
        (numbers.values().flatten().copied().collect(), classes::label(Vec::new(), dataset)?.1)
    } else {
        classes::label(numbers.keys().map(|&text| text.into()).collect(), dataset).map_err(|error| {
            match error {
                Error::UnknownClass { class, .. } => Error::UnknownClass { place: place(&class), class },
                other => other,
            }
        })?
    };
    Ok((numbers.into_keys().map(Into::into).zip(labels).collect(), classes))
}

/// What is left of a class name without the differences that typing it twice can make.
fn plain(name: &str) -> String {
    let words: Vec<_> = name.trim_end_matches('.').split_whitespace().collect();
    words.join(" ").nfkc().flat_map(char::to_lowercase).collect()
}

/// Also takes `3.0`, `3,00` and `3.0e+00`, as pandas, spreadsheets and numpy write them, but not `3.000`,
/// which may be thousands.
pub(super) fn whole_number(text: &str) -> Option<i64> {
    if text.contains("e+") || text.contains("E+") {
        let number = text.parse::<f64>().ok().filter(|number| number.fract() == 0.0 && number.abs() < 1e15);
        return number.map(|number| number as i64);
    }
    match text.split_once(['.', ',']) {
        None => text.parse().ok(),
        Some((whole, zeros)) if zeros.len() != 3 && zeros.bytes().all(|digit| digit == b'0') => {
            whole.parse().ok()
        }
        Some(_) => None,
    }
}

/// Such as a fraction or several numbers, which make no sense as the name of a class.
fn looks_numeric(text: &str) -> bool {
    let has_digit = text.chars().any(char::is_numeric);
    has_digit && (text.parse::<f64>().is_ok() || !text.chars().any(char::is_alphabetic))
}

//! Parquet files as Hugging Face stores image datasets. Indexing reads each file once.

mod saved;
mod scan;

use futures::{StreamExt, TryStreamExt, stream};
use parquet::{
    basic::{ConvertedType, Type},
    file::metadata::ParquetMetaData,
    schema::types::ColumnDescriptor,
};
use serde_json::Value;

use self::scan::File;
pub(super) use self::{saved::check_saved, scan::ScanMemory};
use super::{Indexing, names, table::Table};
use crate::{
    Class, Error, Result,
    manifest::{Column, Entry, Part},
    parquet_file,
    storage::Object,
};

/// How many row groups of one file are read at a time.
const GROUPS_AT_ONCE: usize = 16;

pub(super) async fn index(job: Indexing, object: Object, base: usize) -> Result<Table> {
    let file = &File::open(object).await?;
    let (object, footer) = (&file.object, &file.footer);
    let schema = Schema::new(object, footer);
    let image = schema.image(&job.dataset.image_field)?;
    let label = schema.label(&job.dataset.label_field)?;
    let class_names = label.map(|label| class_names(footer, &label.name)).unwrap_or_default();

    let mut table = Table::new(object);
    let others = schema.columns().filter(|&column| column != image && Some(column) != label);
    table.header.columns = [image].into_iter().chain(others).cloned().collect();
    table.header.classes =
        class_names.iter().cloned().zip(0..).map(|(name, label)| Class { name, label }).collect();

    let (job, columns, label) = (&job, &table.header.columns.clone(), label.map(|label| label.index));
    let groups = stream::iter(0..footer.num_row_groups() as u32).map(|group| async move {
        let (labels, scanned) =
            futures::try_join!(file.labels(group, label), file.scan(job, group, columns))?;
        job.tally.add(scanned.block.rows as usize)?;
        Ok::<_, Error>((group, labels, scanned))
    });
    let mut groups = groups.buffered(GROUPS_AT_ONCE).boxed();
    let mut parts = Vec::new();
    while let Some((row_group, labels, scanned)) = groups.try_next().await? {
        let (rows, bytes) = (scanned.block.rows as usize, scanned.block.bytes);
        if rows == 0 {
            continue;
        }
        for row in 0..rows {
            parts.clear();
            Part::Cell { row_group, row: row as u64, size: bytes.div_ceil(rows as u64) }.pack(&mut parts);
            let text = labels.get(row).and_then(Option::as_deref).map(String::from_utf8_lossy);
            // A class map speaks of names. Hugging Face's -1 means no label, and has none.
            let label = match text.as_deref() {
                Some(number) if !job.dataset.class_map.is_empty() && !class_names.is_empty() => {
                    number.parse().ok().and_then(|number: usize| class_names.get(number)).map(String::as_str)
                }
                text => text,
            };
            table.push(
                Entry {
                    path: &object.location[base..],
                    file_size: object.size,
                    version: object.listed.version,
                    parts: &parts,
                    notes: &scanned.notes(row),
                    label: None,
                },
                label,
            );
        }
        table.header.blocks.push(scanned.block.clone());
    }
    Ok(table)
}

/// The columns that can be read, under the names that users know.
struct Schema<'a> {
    object: &'a Object,
    footer: &'a ParquetMetaData,
    columns: Vec<(Column, &'a ColumnDescriptor)>,
}

impl<'a> Schema<'a> {
    fn new(object: &'a Object, footer: &'a ParquetMetaData) -> Self {
        let leaves = (0..).zip(footer.file_metadata().schema_descr().columns());
        let columns = leaves.filter(|(_, leaf)| parquet_file::is_readable(leaf)).map(|(index, leaf)| {
            let mut name = leaf.path().string();
            if leaf.max_rep_level() > 0 {
                name = name.replace(".list.element", "").replace(".list.item", "");
            }
            (Column { name, index, kind: parquet_file::kind(leaf).into() }, &**leaf)
        });
        Self { object, footer, columns: columns.collect() }
    }

    fn columns(&self) -> impl Iterator<Item = &Column> {
        self.columns.iter().map(|(column, _)| column)
    }

    fn single_values(&self) -> impl Iterator<Item = &(Column, &'a ColumnDescriptor)> + Clone {
        self.columns.iter().filter(|(_, leaf)| leaf.max_rep_level() == 0)
    }

    /// A binary column, alone or as the `bytes` of a struct.
    fn image(&self, given: &str) -> Result<&Column> {
        let binary = self.single_values().filter(|(_, leaf)| {
            leaf.physical_type() == Type::BYTE_ARRAY && leaf.converted_type() == ConvertedType::NONE
        });
        let binary: Vec<_> = binary.map(|(column, _)| column).collect();
        let named = |name: &str| {
            binary
                .iter()
                .find(|column| column.name == name || column.name.strip_suffix(".bytes") == Some(name))
        };
        let image = match (given, &binary[..]) {
            ("", [only]) => Some(only),
            ("", _) => ["image", "img"].into_iter().find_map(named),
            (given, _) => named(given),
        };
        let image = *image.ok_or_else(|| self.no_column("image"))?;
        let groups = self.footer.row_groups().iter().filter(|group| group.num_rows() > 0);
        let mut is_null = groups.map(|group| {
            let statistics = group.columns().get(image.index as usize).and_then(|chunk| chunk.statistics());
            statistics.and_then(|statistics| statistics.null_count_opt()) == Some(group.num_rows() as u64)
        });
        if is_null.next() == Some(true) && is_null.all(|is_null| is_null) {
            return Err(Error::ImagesNotEmbedded { place: self.object.place() });
        }
        Ok(image)
    }

    fn label(&self, given: &str) -> Result<Option<&Column>> {
        let named =
            |name: &str| self.single_values().map(|(column, _)| column).find(|column| column.name == name);
        match given {
            "" => Ok(names::LABEL_COLUMNS.into_iter().find_map(named)),
            given => named(given).map(Some).ok_or_else(|| self.no_column("label")),
        }
    }

    fn no_column(&self, role: &'static str) -> Error {
        Error::NoColumn {
            place: self.object.place(),
            role,
            columns: self.columns().map(|column| column.name.clone()).collect(),
        }
    }
}

/// The names of a `ClassLabel` column, which Hugging Face keeps as JSON in the footer.
fn class_names(footer: &ParquetMetaData, column: &str) -> Vec<String> {
    let names = || {
        let entry =
            footer.file_metadata().key_value_metadata()?.iter().find(|entry| entry.key == "huggingface")?;
        let description: Value = serde_json::from_str(entry.value.as_ref()?).ok()?;
        serde_json::from_value(description["info"]["features"][column]["names"].clone()).ok()
    };
    names().unwrap_or_default()
}

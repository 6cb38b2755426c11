//! Checks a saved manifest against its Parquet files, which may be copies or may have been written again.
//!
//! The footers and the labels are compared here, and the images by their checksums as they are read. A manifest of
//! the first release has neither checksums nor spans, so its files are read through for them.

use std::{collections::HashMap, sync::Arc};

use futures::{StreamExt, TryStreamExt, stream};

use super::{
    GROUPS_AT_ONCE, Schema, class_names,
    scan::{File, Scanned},
};
use crate::{
    Error, Manifest, Result,
    manifest::{Block, Entry, Header, Part, RowsBuilder, locate},
    parquet_file,
    source::{Indexing, SHARDS_AT_ONCE, table::whole_number},
    storage::Object,
    tasks::blocking,
};

/// A row group as the manifest has it.
struct Saved<'a> {
    location: Vec<u8>,
    file_size: u64,
    group: u32,
    first_row: u64,
    block: &'a Block,
}

struct Check<'a> {
    job: &'a Indexing,
    manifest: &'a Manifest,
    classes: HashMap<&'a str, i64>,
}

pub(in crate::source) async fn check_saved(job: &Indexing, manifest: Manifest) -> Result<Manifest> {
    let damaged = || Error::DamagedManifest { place: job.dataset.location.clone() };
    let groups = groups_of(&manifest).ok_or_else(damaged)?;
    let classes = manifest.classes().iter().map(|class| (&*class.name, class.label)).collect();
    let check = Check { job, manifest: &manifest, classes };
    let files: Vec<_> =
        groups.chunk_by(|a, b| a.location == b.location).map(|groups| check.file(groups)).collect();
    let scanned: Vec<_> = stream::iter(files).buffered(SHARDS_AT_ONCE).boxed().try_concat().await?;
    match scanned.into_iter().collect() {
        Some(scanned) => blocking(move || Ok(with_spans(&manifest, scanned))).await,
        None => Ok(manifest),
    }
}

fn groups_of(manifest: &Manifest) -> Option<Vec<Saved<'_>>> {
    manifest.header().columns.first()?;
    let mut next_row = 0;
    let groups = manifest.blocks().iter().map(|block| {
        let first_row = next_row;
        next_row += block.rows;
        let mut rows = manifest.rows().seek(first_row);
        let Entry { path, file_size, mut parts, .. } = rows.next()?;
        let Part::Cell { row_group: group, .. } = Part::unpack(&mut parts)? else { return None };
        Some(Saved { location: locate(&manifest.header().base, path), file_size, group, first_row, block })
    });
    groups.collect()
}

impl Check<'_> {
    /// For each of one file's `groups`, what the manifest lacks of it.
    async fn file(&self, groups: &[Saved<'_>]) -> Result<Vec<Option<Arc<Scanned>>>> {
        let object = Object::find(&self.job.access, groups[0].location.clone().into()).await?;
        if object.size != groups[0].file_size {
            return Err(Error::Resized {
                place: object.place(),
                indexed: groups[0].file_size,
                found: object.size,
            });
        }
        let file = File::open(object).await?;
        let (schema, columns) = (Schema::new(&file.object, &file.footer), &self.manifest.header().columns);
        let has = |saved: &super::Column| {
            schema.columns().any(|column| (&column.name, column.index) == (&saved.name, saved.index))
        };
        let has_footer =
            groups[0].block.chunks.iter().all(|chunk| chunk.footer_checksum == file.footer_checksum);
        if !has_footer || !columns.iter().all(has) {
            return Err(Error::Rewritten { place: file.object.place() });
        }
        // The manifest names every column but that of the labels.
        let label = schema.columns().find(|column| columns.iter().all(|saved| saved.index != column.index));
        let names = label.map(|label| class_names(&file.footer, &label.name)).unwrap_or_default();
        let label = label.map(|label| label.index);
        let groups: Vec<_> = groups.iter().map(|saved| self.group(&file, saved, label, &names)).collect();
        stream::iter(groups).buffered(GROUPS_AT_ONCE).boxed().try_collect().await
    }

    async fn group(
        &self,
        file: &File,
        saved: &Saved<'_>,
        label: Option<u32>,
        names: &[String],
    ) -> Result<Option<Arc<Scanned>>> {
        let columns = &self.manifest.header().columns;
        let (images, rows) = parquet_file::chunk(&file.object, &file.footer, saved.group, columns[0].index)?;
        let mut entries = self.manifest.rows().seek(saved.first_row);
        let has_labels = file.labels(saved.group, label).await?.iter().all(|text| {
            let text = String::from_utf8_lossy(text.as_deref().unwrap_or_default());
            entries.next().is_some_and(|entry| self.may_mean(text.trim(), names, entry.label))
        });
        if !has_labels
            || (rows as u64, images.uncompressed_size() as u64) != (saved.block.rows, saved.block.bytes)
        {
            return Err(Error::Rewritten { place: file.object.place() });
        }
        let scanned = match saved.block.chunks.is_empty() {
            true => Some(file.scan(self.job, saved.group, columns).await?),
            false => None,
        };
        self.job.tally.add(rows).map(|()| scanned)
    }

    /// Whether indexing makes `label` of `text`. A manifest has its classes, but not whether a class map gave them.
    fn may_mean(&self, text: &str, names: &[String], label: Option<i64>) -> bool {
        let number = whole_number(text);
        let name = number.and_then(|number| names.get(usize::try_from(number).ok()?));
        match (name.map(String::as_str), label) {
            (Some(name), _) => {
                self.classes.get(name).or(self.classes.get(name.trim())).copied().or(number) == label
            }
            (None, None) => text.is_empty() || !names.is_empty(),
            (None, Some(_)) => self.classes.get(text).copied() == label || number == label,
        }
    }
}

fn with_spans(manifest: &Manifest, groups: Vec<Arc<Scanned>>) -> Manifest {
    let (mut entries, mut rows, mut blocks) = (manifest.rows().seek(0), RowsBuilder::default(), Vec::new());
    for scanned in groups {
        for row in 0..scanned.block.rows as usize {
            let entry = entries.next().expect("the groups hold the manifest's rows");
            rows.push(Entry { notes: &scanned.notes(row), ..entry });
        }
        blocks.push(scanned.block.clone());
    }
    Manifest::new(Header { blocks, ..manifest.header().clone() }, rows.finish())
}

//! The manifest: an immutable table of a dataset's samples, named by a digest.

mod fields;
mod file;
mod parts;
mod rows;
mod store;

use std::{fmt, iter};

use bytes::Bytes;
use feedmill_proto::v1::{self, ParquetCell, TarMember, part::Place};

pub use self::store::ManifestStore;
pub(crate) use self::{
    file::MAGIC,
    parts::{KEY_SEPARATOR, Part},
    rows::{Entry, Rows, RowsBuilder},
};
use crate::{Access, Dataset, Progress, Result, Sample, error::show, is_url, progress::Tally, source};

/// A BLAKE3 hash. It prints as hexadecimal.
pub type Digest = blake3::Hash;

#[derive(Clone, PartialEq, Eq, prost::Message)]
pub struct Class {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(int64, tag = "2")]
    pub label: i64,
}

/// What a manifest holds besides its rows.
#[derive(Clone, prost::Message)]
pub(crate) struct Header {
    /// What the rows' relative paths follow. It ends in a slash.
    #[prost(bytes = "vec", tag = "1")]
    pub base: Vec<u8>,
    #[prost(message, repeated, tag = "2")]
    pub classes: Vec<Class>,
    /// Changes when files are written again. The digest leaves it out, as a copy has another.
    #[prost(fixed64, tag = "3")]
    pub generation: u64,
    /// The columns of Parquet or of a client's table: first the image, then the fields.
    #[prost(message, repeated, tag = "4")]
    pub columns: Vec<Column>,
    /// The runs of rows that can only be read together. Empty if any row can be read alone.
    #[prost(message, repeated, tag = "5")]
    pub blocks: Vec<Block>,
}

#[derive(Clone, PartialEq, prost::Message)]
pub(crate) struct Column {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(uint32, tag = "2")]
    pub index: u32,
    #[prost(enumeration = "v1::FieldKind", tag = "3")]
    pub kind: i32,
}

#[derive(Clone, Copy, prost::Message)]
pub(crate) struct Block {
    #[prost(uint64, tag = "1")]
    pub rows: u64,
    #[prost(uint64, tag = "2")]
    pub bytes: u64,
}

/// A location up to and including its last slash.
pub(crate) fn folder_of(location: &[u8]) -> &[u8] {
    &location[..memchr::memrchr(b'/', location).map_or(0, |slash| slash + 1)]
}

/// The location of a path that may be relative to `base`.
pub(crate) fn locate(base: &[u8], path: &[u8]) -> Vec<u8> {
    if path.starts_with(b"/") || is_url(path) { path.into() } else { [base, path].concat() }
}

pub struct Manifest {
    header: Header,
    rows: Rows,
    digest: Digest,
}

impl Manifest {
    /// Lists a dataset, on other threads. Dropping the future stops them.
    pub async fn index(dataset: &Dataset, access: &Access, progress: &Progress) -> Result<Self> {
        let (tally, _cancel) = Tally::new(progress);
        source::index(dataset, access, tally).await
    }

    /// Like [`Self::index`], for a dataset that names the digest of `table`, an encoded [`v1::Table`].
    pub async fn index_table(
        dataset: &Dataset,
        table: Bytes,
        access: &Access,
        progress: &Progress,
    ) -> Result<Self> {
        let (tally, _cancel) = Tally::new(progress);
        source::index_table(dataset, table, access, tally).await
    }

    pub(crate) fn new(header: Header, rows: Rows) -> Self {
        let digest = blake3::Hasher::new_derive_key("feedmill manifest").update(rows.packed()).finalize();
        Self { header, rows, digest }
    }

    pub fn len(&self) -> u64 {
        self.rows.len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The named classes in the order of their labels. Empty if the dataset names none.
    pub fn classes(&self) -> &[Class] {
        &self.header.classes
    }

    /// Each row's label.
    pub fn labels(&self) -> impl Iterator<Item = Option<i64>> {
        let mut cursor = self.rows.seek(0);
        iter::from_fn(move || Some(cursor.next()?.label))
    }

    /// Covers the relative paths, sizes and labels, so a copy of the dataset elsewhere has the same one.
    pub fn digest(&self) -> Digest {
        self.digest
    }

    /// # Panics
    /// If there is no such row.
    pub fn sample(&self, row: u64) -> Sample {
        let mut cursor = self.rows.seek(row);
        let entry = cursor.next().expect("the row is in the manifest");
        let mut file_and_key = entry.path.splitn(2, |&byte| byte == KEY_SEPARATOR);
        let (file, key) = (file_and_key.next().unwrap_or_default(), file_and_key.next().unwrap_or_default());
        let mut sample = Sample {
            id: row,
            label: entry.label,
            location: locate(&self.header.base, file).into(),
            file_size: entry.file_size,
            size: entry.file_size,
            generation: self.header.generation,
            ..Sample::default()
        };
        let mut packed = entry.parts;
        while let Some(part) = Part::unpack(&mut packed) {
            self.add_part(&mut sample, key, part);
        }
        sample
    }

    fn add_part(&self, sample: &mut Sample, key: &[u8], part: Part) {
        let mut add = |name: String, image_size: Option<u64>, place| {
            let part = v1::Part { place: Some(place) };
            match image_size.filter(|_| sample.part.is_none()) {
                Some(size) => (sample.part, sample.size) = (Some(part), size),
                None => drop(sample.fields.insert(name, part)),
            }
        };
        match part {
            Part::Inline { name, value } => add(show(name), None, Place::Inline(value.to_vec().into())),
            Part::Member { extension, offset, size, header_hash } => {
                let member =
                    TarMember { name: [key, b".", extension].concat().into(), offset, size, header_hash };
                add(show(extension).to_lowercase(), Some(size), Place::Member(member));
            }
            Part::Cell { row_group, row, size } => {
                for column in &self.header.columns {
                    add(
                        column.name.clone(),
                        Some(size),
                        Place::Cell(ParquetCell { row_group, column: column.index, row }),
                    );
                }
            }
        }
    }

    pub(crate) fn blocks(&self) -> &[Block] {
        &self.header.blocks
    }
}

impl fmt::Debug for Manifest {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "Manifest({} rows, {})", self.len(), self.digest)
    }
}

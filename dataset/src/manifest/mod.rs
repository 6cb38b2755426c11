//! The manifest: an immutable table of a dataset's samples, named by a digest.

mod fields;
mod file;
mod groups;
mod parts;
mod rows;
mod store;

use std::{collections::BTreeMap, fmt, iter, sync::Arc};

use bytes::Bytes;
use feedmill_proto::v1::{self, ParquetCell, TarMember, part::Place};
use prost::Message;

use self::groups::Groups;
pub use self::store::ManifestStore;
pub(crate) use self::{
    file::MAGIC,
    parts::{KEY_SEPARATOR, Part},
    rows::{Entry, Rows, RowsBuilder},
};
use crate::{
    Access, Dataset, Progress, Result, Sample, error::show, is_url, progress::Tally, source, storage,
};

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
#[derive(Clone, PartialEq, prost::Message)]
pub(crate) struct Header {
    /// What the rows' relative paths follow. It ends in a slash.
    #[prost(bytes = "vec", tag = "1")]
    pub base: Vec<u8>,
    #[prost(message, repeated, tag = "2")]
    pub classes: Vec<Class>,
    /// The columns of Parquet or of a client's table: first the image, then the fields.
    #[prost(message, repeated, tag = "4")]
    pub columns: Vec<Column>,
    /// Parquet's row groups.
    #[prost(message, repeated, tag = "5")]
    pub blocks: Vec<Block>,
    /// When the files were listed or a saved manifest was opened, in microseconds since 1970.
    #[prost(int64, tag = "6")]
    pub listed_at: i64,
    /// Whether it comes from a saved manifest, whose files may have been copied since.
    #[prost(bool, tag = "7")]
    pub was_saved: bool,
    #[prost(string, repeated, tag = "8")]
    pub warnings: Vec<String>,
}

/// What a row says of a shard's content, beyond what the digest covers.
#[derive(prost::Message)]
pub(crate) struct Notes {
    #[prost(message, tag = "1")]
    pub label_member: Option<v1::LabelMember>,
    /// The Parquet values that can be read alone, by the index of their column.
    #[prost(btree_map = "uint32, message", tag = "2")]
    pub spans: BTreeMap<u32, v1::ParquetSpan>,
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

#[derive(Clone, PartialEq, prost::Message)]
pub(crate) struct Block {
    #[prost(uint64, tag = "1")]
    pub rows: u64,
    #[prost(uint64, tag = "2")]
    pub bytes: u64,
    /// One for each of the header's columns. The first release saved none.
    #[prost(message, repeated, tag = "3")]
    pub chunks: Vec<v1::ParquetChunk>,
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
    rows: Arc<Rows>,
    digest: Digest,
    fingerprint: Digest,
    groups: Groups,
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
        Self::with_digest(header, rows.into(), digest)
    }

    /// A saved manifest as the listing of a job that starts now.
    pub(crate) fn opened_now(self) -> Self {
        Self::with_digest(Header { listed_at: 0, was_saved: true, ..self.header }, self.rows, self.digest)
    }

    fn with_digest(mut header: Header, rows: Arc<Rows>, digest: Digest) -> Self {
        let listed_at = std::mem::take(&mut header.listed_at);
        let fingerprint = file::checksum(&header.encode_to_vec(), rows.annexes(), digest);
        header.listed_at = if listed_at == 0 { storage::now() } else { listed_at };
        Self { groups: Groups::new(&header), header, rows, digest, fingerprint }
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

    /// What the user should be told of the listing, such as which files are left out.
    pub fn warnings(&self) -> &[String] {
        &self.header.warnings
    }

    pub(crate) fn with_warnings(mut self, warnings: impl IntoIterator<Item = String>) -> Self {
        self.header.warnings.extend(warnings);
        self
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

    /// Also covers the place and each file's version. Listings of unchanged files have the same one.
    pub fn fingerprint(&self) -> Digest {
        self.fingerprint
    }

    /// Saves memory if `other` is a listing of the same files. Each keeps its own time.
    pub fn share_rows_with(&mut self, other: &Self) {
        if self.fingerprint == other.fingerprint {
            self.rows = other.rows.clone();
        }
    }

    /// # Panics
    /// If there is no such row.
    pub fn sample(&self, row: u64) -> Sample {
        let mut cursor = self.rows.seek(row);
        let entry = cursor.next().expect("the row is in the manifest");
        let mut file_and_key = entry.path.splitn(2, |&byte| byte == KEY_SEPARATOR);
        let (file, key) = (file_and_key.next().unwrap_or_default(), file_and_key.next().unwrap_or_default());
        let location = locate(&self.header.base, file);
        let may_be_copy = self.header.was_saved || !is_url(&location);
        let notes = Notes::decode(entry.notes).unwrap_or_default();
        let mut sample = Sample {
            id: row,
            label: entry.label,
            location: location.into(),
            file_size: entry.file_size,
            size: entry.file_size,
            version: entry.version,
            listed_at: if may_be_copy { self.header.listed_at } else { 0 },
            label_member: notes.label_member,
            ..Sample::default()
        };
        let mut packed = entry.parts;
        while let Some(part) = Part::unpack(&mut packed) {
            self.add_part(&mut sample, key, part, &notes.spans);
        }
        sample
    }

    fn add_part(&self, sample: &mut Sample, key: &[u8], part: Part, spans: &BTreeMap<u32, v1::ParquetSpan>) {
        let id = sample.id;
        let mut add = |name: String, image_size: Option<u64>, place| {
            let part = v1::Part { place: Some(place) };
            match image_size.filter(|_| sample.part.is_none()) {
                Some(size) => (sample.part, sample.size) = (Some(part), size),
                None => drop(sample.fields.insert(name, part)),
            }
        };
        match part {
            Part::Absent => add(String::new(), Some(0), Place::Absent(key.to_vec().into())),
            // An empty cell is the only way for a list to leave a value out. A client's table has columns, and gaps.
            Part::Inline { value: [], .. } if self.header.columns.is_empty() => {}
            Part::Inline { name, value } => add(show(name), None, Place::Inline(value.to_vec().into())),
            Part::Member { extension, offset, size, header_hash } => {
                let member =
                    TarMember { name: [key, b".", extension].concat().into(), offset, size, header_hash };
                add(show(extension).to_lowercase(), Some(size), Place::Member(member));
            }
            Part::Cell { row_group, row, size } => {
                let mut chunks = self.groups.chunks(&self.header, id);
                for column in &self.header.columns {
                    let (span, chunk) = (spans.get(&column.index).copied(), chunks.next());
                    let size = span.map_or(size, |span| span.value_size.into());
                    let cell = ParquetCell { row_group, column: column.index, row, span, chunk };
                    add(column.name.clone(), Some(size), Place::Cell(cell));
                }
            }
        }
    }

    pub(crate) fn header(&self) -> &Header {
        &self.header
    }

    pub(crate) fn rows(&self) -> &Rows {
        &self.rows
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

//! The manifest: an immutable table of a dataset's samples, named by a digest.

mod file;
mod rows;

use std::{fmt, iter};

pub(crate) use self::rows::{Entry, Rows, RowsBuilder};
use crate::{Access, Dataset, Progress, Result, Sample, progress::Tally, source};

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
        Sample {
            id: row,
            label: entry.label,
            location: [&self.header.base, entry.path].concat().into(),
            file_size: entry.file_size,
            size: entry.file_size,
            ..Sample::default()
        }
    }
}

impl fmt::Debug for Manifest {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "Manifest({} rows, {})", self.len(), self.digest)
    }
}

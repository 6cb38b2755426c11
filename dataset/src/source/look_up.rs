//! Looks up many files that a list or a table names: local ones on all threads, remote ones many at a time.

use std::{cell::Cell, io};

use futures::{StreamExt, stream};
use rayon::prelude::*;
use tokio::runtime::Handle;

use super::{Indexing, names};
use crate::{
    Error, ErrorKind, Result, is_url,
    manifest::{Entry, KEY_SEPARATOR, Part, locate},
    storage::Object,
};

/// How many files are looked up together.
pub(super) const CHUNK: usize = 16_384;
const REQUESTS_AT_ONCE: usize = 256;

pub(super) struct Found {
    /// As the manifest has it.
    path: Vec<u8>,
    /// Its size and version. `None` if there is no such file.
    file: Option<(u64, u64)>,
}

impl Found {
    pub fn exists(&self) -> bool {
        self.file.is_some()
    }

    /// Its row without a label. The `fields` are packed into `parts`.
    pub fn entry<'a, 'f>(
        &'a self,
        fields: impl IntoIterator<Item = (&'f [u8], &'f [u8])>,
        parts: &'a mut Vec<u8>,
    ) -> Entry<'a> {
        parts.clear();
        if !self.exists() {
            Part::Absent.pack(parts);
        }
        fields.into_iter().for_each(|(name, value)| Part::Inline { name, value }.pack(parts));
        let (file_size, version) = self.file.unwrap_or_default();
        Entry { path: &self.path, file_size, version, parts, ..Entry::default() }
    }
}

pub(super) struct Files<'a> {
    pub job: &'a Indexing,
    runtime: Handle,
    /// Where relative paths start.
    base: &'a [u8],
    /// How many were looked up.
    rows: Cell<usize>,
}

impl<'a> Files<'a> {
    pub fn new(job: &'a Indexing, runtime: Handle, base: &'a [u8]) -> Self {
        Self { job, runtime, base, rows: Cell::new(0) }
    }

    /// The results in order, up to the first failure. `find` gets each item whose `path` is no local file. Blocks.
    ///
    /// An absent image is no failure if the dataset keeps those, unless none of the first chunk's files is there.
    pub fn look_up<'i, T: Sync, F: Future<Output = Result<Found>>>(
        &self,
        items: &'i [T],
        path: impl Fn(&T) -> Option<Vec<u8>> + Sync,
        find: impl Fn(&'i T) -> F,
    ) -> Vec<Result<Found>> {
        let (job, base, first_row) = (self.job, self.base, self.rows.replace(self.rows.get() + items.len()));
        // Most files are local, and need no trip through the runtime.
        let local = items.par_iter().map(|item| {
            let path = path(item)?;
            let location = Some(locate(base, &path)).filter(|location| !is_url(location))?;
            let (_, size, stamp) = job.access.open_file(&location).ok()?;
            Some(Found { path, file: Some((size, stamp.version)) })
        });
        let find = &find;
        let mut files = stream::iter(local.collect::<Vec<_>>().into_iter().zip(items))
            .map(|(local, item)| async move {
                match local {
                    Some(found) => Ok(found),
                    None => find(item).await,
                }
            })
            .buffered(REQUESTS_AT_ONCE);
        let (mut found, mut first_absence) = (Vec::new(), None);
        self.runtime.block_on(async {
            while found.last().is_none_or(Result::is_ok)
                && let Some(file) = files.next().await
            {
                let at = found.len();
                found.push(file.or_else(|error| {
                    let is_kept = job.dataset.keeps_absent_files && error.kind() == ErrorKind::NotFound;
                    let kept =
                        path(&items[at]).filter(|_| is_kept).and_then(|path| absent(path, first_row + at));
                    let Some(kept) = kept else { return Err(error) };
                    first_absence.get_or_insert(error);
                    Ok(kept)
                }));
            }
        });
        match first_absence {
            Some(error) if first_row == 0 && !found.iter().flatten().any(Found::exists) => vec![Err(error)],
            _ => found,
        }
    }

    pub async fn find(&self, path: Vec<u8>) -> Result<Found> {
        if path.is_empty() {
            return Err(Error::read(b"an empty path", io::ErrorKind::NotFound));
        }
        let object = Object::find(&self.job.access, locate(self.base, &path).into()).await?;
        Ok(Found { path, file: Some((object.size, object.listed.version)) })
    }
}

/// `None` for a row that may be no sample at all, such as a header or a total, whose label would count as a class.
fn absent(path: Vec<u8>, row: usize) -> Option<Found> {
    match &path[..] {
        [] => {
            Some(Found { path: [&[KEY_SEPARATOR][..], format!("row {row}").as_bytes()].concat(), file: None })
        }
        _ => names::is_image(&path).then_some(Found { path, file: None }),
    }
}

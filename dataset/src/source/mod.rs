//! Turns what a location holds into a manifest.

mod bucket;
mod classes;
mod columns;
mod folder;
mod list;
mod look_up;
mod names;
mod parquet;
mod pattern;
mod rules;
mod splits;
mod table;
mod tar;
mod tar_label;
mod walk;
mod warnings;

use std::os::unix::ffi::OsStringExt;

use futures::{StreamExt, TryStreamExt, stream};
use rustix::fs::FileType;

pub(crate) use self::columns::index as index_table;
pub use self::{columns::tabulate, list::ListProblem};
use self::{
    folder::{Content, Tree},
    table::Table,
};
use crate::{
    Access, Dataset, Error, ErrorKind, Manifest, Result,
    access::{file_type, unescape},
    error::show,
    is_url,
    manifest::{Entry, MAGIC, folder_of, locate},
    progress::Tally,
    storage::Object,
    tasks::{blocking, in_parallel},
};

/// How many shards are indexed at a time.
const SHARDS_AT_ONCE: usize = 32;

/// What every source needs. Clones go to other threads.
#[derive(Clone)]
struct Indexing {
    dataset: std::sync::Arc<Dataset>,
    access: Access,
    tally: Tally,
    scan_memory: parquet::ScanMemory,
}

pub(crate) async fn index(dataset: &Dataset, access: &Access, tally: Tally) -> Result<Manifest> {
    let job = Indexing::new(dataset, access, tally);
    let location = job.whole(&dataset.location)?;
    let manifest = if job.is_folder(&location).await? {
        let base = if location.ends_with(b"/") { location } else { [&location[..], b"/"].concat() };
        job.index_folder(base).await?
    } else {
        job.index_files(pattern::expand(&job, location).await?).await?
    };
    match manifest.warnings() {
        _ if !manifest.is_empty() => Ok(manifest),
        [] => Err(job.no_samples()),
        [warning, ..] => Err(Error::AllLeftOut { place: dataset.location.clone(), warning: warning.clone() }),
    }
}

impl Indexing {
    fn new(dataset: &Dataset, access: &Access, tally: Tally) -> Self {
        Self {
            dataset: dataset.clone().into(),
            access: access.clone(),
            tally,
            scan_memory: parquet::ScanMemory::new(),
        }
    }

    fn no_samples(&self) -> Error {
        Error::NoSamples { place: self.dataset.location.clone() }
    }

    /// A relative path means something only to a caller in this process, which has no data roots.
    fn whole(&self, location: &str) -> Result<Vec<u8>> {
        if is_url(location) || self.access.has_roots() {
            return unescape(location);
        }
        let path = std::path::absolute(location).map_err(|cause| Error::read(location.as_bytes(), cause))?;
        Ok(path.into_os_string().into_vec())
    }

    async fn is_folder(&self, location: &[u8]) -> Result<bool> {
        let is_pattern = pattern::is_pattern(location);
        if !is_url(location) {
            let (access, location) = (self.access.clone(), location.to_vec());
            return match blocking(move || access.open(&location)).await {
                Ok((_, stat)) => Ok(file_type(&stat) == FileType::Directory),
                Err(_) if is_pattern => Ok(false),
                Err(error) => Err(error),
            };
        }
        if is_pattern {
            return Ok(false);
        }
        let remote = self.access.remote(location)?;
        if location.ends_with(b"/") || remote.key().as_ref().is_empty() {
            return Ok(true);
        }
        match remote.head().await {
            // Some stores keep an empty object for each folder.
            Ok(meta) => Ok(meta.size == 0 && remote.is_bucket()),
            Err(error) if error.kind() == ErrorKind::NotFound && remote.is_bucket() => Ok(true),
            Err(error) => Err(error),
        }
    }

    /// `base` has a slash at its end.
    async fn index_folder(&self, base: Vec<u8>) -> Result<Manifest> {
        if let Some(manifest) = self.index_named(&base).await? {
            return Ok(manifest);
        }
        let mut tree =
            if is_url(&base) { bucket::list(self, &base).await? } else { walk::list(self, &base).await? };
        let warning = tree.warning.take();
        Ok(self.index_tree(base, tree).await?.with_warnings(warning))
    }

    async fn index_tree(&self, base: Vec<u8>, tree: Tree) -> Result<Manifest> {
        if self.dataset.listing.is_some() && tree.folders.iter().any(|folder| folder.images.len() > 0) {
            return self.index_classes(base, tree).await;
        }
        tree.check_classes(&self.dataset)?;
        if let Some(manifest) = list::metadata::index(self, &base, &tree).await? {
            return Ok(manifest);
        }
        let dataset = self.dataset.clone();
        match in_parallel(move || tree.content(base, &dataset)).await? {
            Content::Images(manifest) => Ok(*manifest),
            Content::Shards { locations, warning } => {
                Ok(self.index_files(locations).await?.with_warnings(warning))
            }
        }
    }

    /// The first file tells what they all are.
    async fn index_files(&self, files: Vec<Vec<u8>>) -> Result<Manifest> {
        let first =
            Object::find(&self.access, files.first().ok_or_else(|| self.no_samples())?.clone().into())
                .await?;
        if names::is_image(&first.location) {
            let others = files.iter().filter(|file| {
                let name = &file[folder_of(file).len()..];
                !names::is_image(name) && !names::is_table(name) && names::is_noted(name)
            });
            let warning = warnings::other_extensions(&self.dataset.location, others.cloned());
            let images = self.each_file(files, |job, object, base| async move {
                let mut table = Table::new(&object);
                if names::is_image(&object.location) {
                    table.push(
                        Entry {
                            path: &object.location[base..],
                            file_size: object.size,
                            version: object.listed.version,
                            ..Entry::default()
                        },
                        None,
                    );
                    job.tally.add(1)?;
                }
                Ok(table)
            });
            return Ok(images.await?.with_warnings(warning));
        }
        let start = first.read_start().await?;
        if start.starts_with(b"PAR1") || names::has_extension(&first.location, &["parquet"]) {
            self.each_file(files, parquet::index).await
        } else if let Some(format) = names::packed_format(&start) {
            Err(Error::Packed { place: first.place(), format })
        } else if start.get(257..262) == Some(b"ustar") || names::has_extension(&first.location, &["tar"]) {
            self.index_tars(files).await
        } else if files.len() > 1 {
            Err(Error::NotShards { place: first.place() })
        } else if let Err(error) = list::check_size(&first) {
            Err(error)
        } else if start.starts_with(MAGIC) {
            self.open_manifest(first).await
        } else {
            list::index(self, first, None).await
        }
    }

    /// Indexes files concurrently. `index` also gets the length of the folder that they share.
    async fn each_file<F>(&self, files: Vec<Vec<u8>>, index: fn(Self, Object, usize) -> F) -> Result<Manifest>
    where
        F: Future<Output = Result<Table>> + Send,
    {
        let mut base = names::shared_folder(&files);
        // What follows a doubled slash would not be taken as relative.
        if files.iter().any(|file| locate(&base, &file[base.len()..]) != *file) {
            base.clear();
        }
        let length = base.len();
        let tables = stream::iter(files).map(|file| {
            let job = self.clone();
            async move {
                let object = Object::find(&job.access, file.into()).await?;
                index(job, object, length).await
            }
        });
        let tables: Vec<_> = tables.buffered(SHARDS_AT_ONCE).boxed().try_collect().await?;
        let dataset = self.dataset.clone();
        blocking(move || table::join(base, tables, &dataset)).await
    }

    async fn open_manifest(&self, object: Object) -> Result<Manifest> {
        let bytes = object.read(0..object.size).await?;
        let manifest =
            blocking(move || Manifest::from_stored(bytes, &object.location).map(Manifest::opened_now))
                .await?;
        let given = &self.dataset.class_map;
        let same = |class: &crate::Class| given.get(&class.name) == Some(&class.label);
        if !given.is_empty() && (manifest.classes().is_empty() || !manifest.classes().iter().all(same)) {
            return Err(Error::ManifestClasses { place: show(self.dataset.location.as_bytes()) });
        }
        if !manifest.blocks().is_empty() {
            return parquet::check_saved(self, manifest).await;
        }
        self.tally.add(manifest.len() as usize)?;
        Ok(manifest)
    }
}

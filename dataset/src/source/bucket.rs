//! Lists a prefix of an object store as a tree of folders, its subfolders concurrently.

use std::collections::HashMap;

use futures::{StreamExt, TryStreamExt, stream};
use object_store::{ObjectMeta, path::Path};

use super::{
    Indexing,
    folder::{Folder, Tree},
    names,
};
use crate::{
    Result,
    manifest::{Entry, RowsBuilder},
    storage::{Remote, Stamp},
};

const PREFIXES_AT_ONCE: usize = 64;

pub(super) async fn list(job: &Indexing, base: &[u8]) -> Result<Tree> {
    let remote = &job.access.remote(base)?;
    let children = remote.children().await?;
    let mut top = Found::new(job, remote);
    children.objects.into_iter().try_for_each(|object| top.add(object))?;

    let prefixes: Vec<_> = children
        .common_prefixes
        .into_iter()
        .filter(|prefix| !job.is_litter(relative(remote, prefix).as_bytes(), true))
        .collect();
    let trees = stream::iter(prefixes).map(|prefix| async move {
        let mut found = Found::new(job, remote);
        // It counts as a folder even without images.
        found.folders.entry(relative(remote, &prefix).into()).or_default();
        remote.descend(&prefix, |object| found.add(object)).await?;
        Ok(found.into_tree())
    });
    let trees: Result<Vec<_>> = trees.buffer_unordered(PREFIXES_AT_ONCE).boxed().try_collect().await;
    let mut tree = top.into_tree();
    for part in trees? {
        tree.folders.extend(part.folders);
    }
    Ok(tree)
}

fn relative<'a>(base: &Remote, key: &'a Path) -> &'a str {
    key.as_ref().strip_prefix(base.key().as_ref()).unwrap_or_default().trim_start_matches('/')
}

struct Found<'a> {
    job: &'a Indexing,
    base: &'a Remote,
    /// The names, sizes and versions of each folder's images and shards.
    folders: HashMap<String, Vec<(Vec<u8>, u64, u64)>>,
}

impl<'a> Found<'a> {
    fn new(job: &'a Indexing, base: &'a Remote) -> Self {
        Self { job, base, folders: HashMap::new() }
    }

    fn add(&mut self, object: ObjectMeta) -> Result<()> {
        let path = relative(self.base, &object.location);
        let (folder, name) = path.rsplit_once('/').unwrap_or(("", path));
        let name = name.as_bytes();
        let is_litter = |(depth, segment): (usize, &str)| {
            self.job.is_litter(segment.as_bytes(), depth == 0 && !folder.is_empty())
        };
        if path.split('/').enumerate().any(is_litter) || !(self.job.is_image(name) || names::is_shard(name)) {
            return Ok(());
        }
        let file = (name.into(), object.size, Stamp::of_object(&object).version);
        self.folders.entry(folder.into()).or_default().push(file);
        self.job.tally.add(self.job.is_image(name).into())
    }

    fn into_tree(self) -> Tree {
        let folders = self.folders.into_iter().map(|(path, mut files)| {
            // Keys are UTF-8, whose bytes sort as Python sorts them.
            files.sort_unstable();
            let (mut images, mut shards) = (RowsBuilder::default(), Vec::new());
            for (name, file_size, version) in files {
                if self.job.is_image(&name) {
                    images.push(Entry { path: &name, file_size, version, ..Entry::default() });
                } else {
                    shards.push(name);
                }
            }
            Folder { path: path.into(), images: images.finish(), shards }
        });
        Tree { folders: folders.collect() }
    }
}

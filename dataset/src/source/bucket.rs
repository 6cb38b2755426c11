//! Lists a prefix of an object store as a tree of folders, its subfolders concurrently.

use std::{collections::HashMap, mem};

use futures::{StreamExt, TryStreamExt, stream};
use object_store::{ListResult, ObjectMeta};

use super::{
    Indexing,
    folder::{Folder, Tree},
    names, warnings,
};
use crate::{
    Result,
    access::key,
    error::show,
    manifest::{Entry, RowsBuilder, folder_of},
    storage::{Remote, Stamp},
};

const PREFIXES_AT_ONCE: usize = 64;

pub(super) async fn list(job: &Indexing, base: &[u8]) -> Result<Tree> {
    let remote = &job.access.remote(base)?;
    let ListResult { objects, common_prefixes: mut prefixes, .. } = remote.children().await?;
    prefixes.retain(|prefix| !job.is_litter(&remote.relative(prefix), true));
    let mut top = Found::new(job, remote);
    if prefixes.iter().any(|prefix| remote.relative(prefix).is_empty()) {
        // `train//cats` and `train/cats` are one folder, so they cannot be listed apart.
        prefixes.drain(..).for_each(|prefix| top.add_top_folder(&remote.relative(&prefix)));
        remote.descend(remote.key(), |object| top.add(object)).await?;
    } else {
        objects.into_iter().try_for_each(|object| top.add(object))?;
    }

    let parts = stream::iter(prefixes).map(|prefix| async move {
        let mut found = Found::new(job, remote);
        found.add_top_folder(&remote.relative(&prefix));
        remote.descend(&prefix, |object| found.add(object)).await?;
        Ok((mem::take(&mut found.out_of_reach), found.into_tree()))
    });
    let parts: Result<Vec<_>> = parts.buffer_unordered(PREFIXES_AT_ONCE).boxed().try_collect().await;
    let (mut out_of_reach, mut tree) = (mem::take(&mut top.out_of_reach), top.into_tree());
    for (keys, part) in parts? {
        out_of_reach.extend(keys);
        tree.folders.extend(part.folders);
    }
    tree.warning = out_of_reach.iter().min().map(|first| {
        format!(
            "{}, such as {:?}: a key with a `.` or `..` part cannot be requested; rename such keys",
            warnings::left_out(&job.dataset.location, out_of_reach.len() as u64),
            show(first)
        )
    });
    Ok(tree)
}

/// A name, a size and a version.
type File = (Vec<u8>, u64, u64);

struct Found<'a> {
    job: &'a Indexing,
    base: &'a Remote,
    /// Each folder's images and other noted files.
    folders: HashMap<Vec<u8>, Vec<File>>,
    /// The paths of those that no request can name.
    out_of_reach: Vec<Vec<u8>>,
}

impl<'a> Found<'a> {
    fn new(job: &'a Indexing, base: &'a Remote) -> Self {
        Self { job, base, folders: HashMap::new(), out_of_reach: Vec::new() }
    }

    /// It counts even without images.
    fn add_top_folder(&mut self, name: &[u8]) {
        if !name.is_empty() && key::can_be_requested(name) && !self.job.is_litter(name, true) {
            self.folders.entry(name.into()).or_default();
        }
    }

    fn add(&mut self, object: ObjectMeta) -> Result<()> {
        let path = self.base.relative(&object.location);
        let mut folders: Vec<_> = path.split(|&byte| byte == b'/').collect();
        // The empty object that some tools make for a folder has no name.
        let (name, depth) = (folders.pop().unwrap_or_default(), folders.len());
        folders.retain(|folder| !folder.is_empty());
        let has_doubled_slash = folders.len() < depth;
        if let Some(top) = folders.first().filter(|_| has_doubled_slash) {
            self.add_top_folder(top);
        }
        let is_litter =
            folders.iter().enumerate().any(|(depth, folder)| self.job.is_litter(folder, depth == 0));
        if is_litter || name.is_empty() || self.job.is_litter(name, false) {
            return Ok(());
        }
        if !self.job.is_image(name) && !names::is_noted(name) {
            return Ok(());
        }
        if !key::can_be_requested(&path) {
            self.out_of_reach.push(path.to_vec());
            return Ok(());
        }
        let listed = if has_doubled_slash { self.base.location_of(&object.location) } else { name.into() };
        let file = (listed, object.size, Stamp::of_object(&object).version);
        self.folders.entry(folders.join(&b'/')).or_default().push(file);
        self.job.tally.add(self.job.is_image(name).into())
    }

    fn into_tree(self) -> Tree {
        let folders = self.folders.into_iter().map(|(path, mut files)| {
            files.sort_unstable_by(|(a, ..), (b, ..)| {
                names::python_order(file_name(a), file_name(b)).then_with(|| a.cmp(b))
            });
            let (mut images, mut others) = (RowsBuilder::default(), Vec::new());
            for (name, file_size, version) in files {
                if self.job.is_image(file_name(&name)) {
                    images.push(Entry { path: &name, file_size, version, ..Entry::default() });
                } else {
                    others.push(name);
                }
            }
            Folder { path, images: images.finish(), others }
        });
        Tree { folders: folders.collect(), warning: None }
    }
}

fn file_name(listed: &[u8]) -> &[u8] {
    &listed[folder_of(listed).len()..]
}

//! Lists a tree of folders on disk in parallel, following the symlinks that the data roots allow.

use std::os::fd::OwnedFd;

use rayon::prelude::*;
use rustix::fs::{AtFlags, Dir, DirEntry, FileType, Stat};

use super::{
    Indexing,
    folder::{Folder, Tree, join},
    names,
};
use crate::{
    Error, ErrorKind, Result,
    access::file_type,
    error::show,
    limits,
    manifest::{Entry, RowsBuilder},
    storage::Stamp,
    tasks::in_parallel,
};

/// How many entries of one folder a thread looks up at a time.
const CHUNK: usize = 2048;

pub(super) async fn list(job: &Indexing, base: &[u8]) -> Result<Tree> {
    let walk = Walk { job: job.clone(), base: base.into() };
    Ok(Tree { folders: in_parallel(move || walk.below(Vec::new(), &[])).await?, warning: None })
}

enum Found {
    Image { size: u64, version: u64 },
    Noted,
    Folder,
    Ignored,
}

struct Walk {
    job: Indexing,
    base: Vec<u8>,
}

impl Walk {
    /// The folder at `path` and all below it.
    fn below(&self, path: Vec<u8>, ancestors: &[Stat]) -> Result<Vec<Folder>> {
        let location = [&self.base[..], &path].concat();
        let (fd, stat) = self.job.access.open(&location)?;
        if ancestors.iter().any(|ancestor| (ancestor.st_dev, ancestor.st_ino) == (stat.st_dev, stat.st_ino)) {
            return Err(Error::FolderLoop { place: show(&location) });
        }
        if ancestors.len() > limits::FOLDER_DEPTH {
            return Err(Error::TooDeep { place: show(&location) });
        }
        let entries =
            sorted_entries(&self.job, &fd, path.is_empty()).map_err(|cause| Error::read(&location, cause))?;
        let (folder, children) = self.sort_out(fd, path, entries)?;
        let ancestors = [ancestors, &[stat]].concat();
        let below: Vec<_> =
            children.into_par_iter().map(|child| self.below(child, &ancestors)).collect::<Result<_>>()?;
        Ok(below.into_iter().flatten().chain([folder]).collect())
    }

    /// A folder's files, and the paths of its subfolders.
    fn sort_out(&self, fd: OwnedFd, path: Vec<u8>, entries: Vec<DirEntry>) -> Result<(Folder, Vec<Vec<u8>>)> {
        let chunks = entries.par_chunks(CHUNK).map(|chunk| {
            let found: Vec<_> =
                chunk.iter().map(|entry| self.look_up(&fd, &path, entry)).collect::<Result<_>>()?;
            self.job.tally.add(found.iter().filter(|found| matches!(found, Found::Image { .. })).count())?;
            Ok(found)
        });
        let found: Vec<_> = chunks.collect::<Result<_>>()?;

        let (mut images, mut others, mut children) = (RowsBuilder::default(), Vec::new(), Vec::new());
        for (entry, found) in entries.iter().zip(found.into_iter().flatten()) {
            let name = entry.file_name().to_bytes();
            match found {
                Found::Image { size, version } => {
                    images.push(Entry { path: name, file_size: size, version, ..Entry::default() })
                }
                Found::Noted => others.push(name.into()),
                Found::Folder => children.push(join(&path, name)),
                Found::Ignored => {}
            }
        }
        Ok((Folder { path, images: images.finish(), others }, children))
    }

    fn look_up(&self, folder: &OwnedFd, path: &[u8], entry: &DirEntry) -> Result<Found> {
        let name = entry.file_name();
        let location = || [&self.base[..], &join(path, name.to_bytes())].concat();
        let is_image = self.job.is_image(name.to_bytes());
        if !is_image && entry.file_type() == FileType::RegularFile {
            return Ok(Found::Noted);
        }
        let is_data = is_image || names::is_shard(name.to_bytes());
        let mut stat = rustix::fs::statat(folder, name, AtFlags::SYMLINK_NOFOLLOW)
            .map_err(|cause| Error::read(&location(), cause))?;
        if file_type(&stat) == FileType::Symlink {
            stat = match self.job.access.open(&location()) {
                Ok((_, target)) => target,
                Err(error) if !is_data && error.kind() == ErrorKind::NotFound => return Ok(Found::Ignored),
                Err(error) => return Err(error),
            };
        }
        Ok(match file_type(&stat) {
            FileType::Directory => Found::Folder,
            FileType::RegularFile if is_image => {
                Found::Image { size: stat.st_size as u64, version: Stamp::of_file(&stat).version }
            }
            FileType::RegularFile if names::is_noted(name.to_bytes()) => Found::Noted,
            _ => Found::Ignored,
        })
    }
}

/// The entries that may be data or lead to it.
fn sorted_entries(job: &Indexing, folder: &OwnedFd, is_top: bool) -> rustix::io::Result<Vec<DirEntry>> {
    let mut entries = Vec::new();
    for entry in Dir::read_from(folder)? {
        let entry = entry?;
        let name = entry.file_name().to_bytes();
        let other_file =
            entry.file_type() == FileType::RegularFile && !job.is_image(name) && !names::is_noted(name);
        if !(other_file
            || name == b"."
            || name == b".."
            || job.is_litter(name, is_top && entry.file_type() != FileType::RegularFile))
        {
            entries.push(entry);
        }
    }
    if entries.iter().all(|entry| entry.file_name().to_str().is_ok()) {
        entries.par_sort_unstable_by(|a, b| a.file_name().cmp(b.file_name()));
    } else {
        entries.par_sort_unstable_by(|a, b| {
            names::python_order(a.file_name().to_bytes(), b.file_name().to_bytes())
        });
    }
    Ok(entries)
}

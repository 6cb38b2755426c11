//! Class folders and flat folders, in the order of torchvision's `ImageFolder`.

use std::{ffi::CStr, os::fd::OwnedFd};

use rayon::prelude::*;
use rustix::fs::{AtFlags, Dir, FileType, Stat};

use super::{classes, names};
use crate::{
    Access, Dataset, Error, ErrorKind, Manifest, Result,
    access::file_type,
    error::show,
    limits,
    manifest::{Entry, Header, Rows, RowsBuilder},
    progress::Tally,
};

/// How many entries of one folder a thread looks up at a time.
const CHUNK: usize = 2048;

/// The images directly in one folder.
struct Folder {
    /// Relative to the dataset, without a slash at either end.
    path: Vec<u8>,
    /// Sorted, and packed at once so that a huge tree never lies in memory name by name.
    images: Rows,
}

/// `base` is the dataset's folder, with a slash at its end.
pub(super) fn index(base: Vec<u8>, dataset: &Dataset, access: &Access, tally: &Tally) -> Result<Manifest> {
    let folders = Walk { base: &base, access, tally }.below(Vec::new(), &[])?;
    assemble(base, folders, dataset)
}

fn assemble(base: Vec<u8>, mut folders: Vec<Folder>, dataset: &Dataset) -> Result<Manifest> {
    fn class(folder: &Folder) -> &[u8] {
        folder.path.split(|&byte| byte == b'/').next().unwrap_or_default()
    }
    let has_images = |folders: &[Folder]| folders.iter().any(|folder| folder.images.len() > 0);
    folders.sort_by(|a, b| {
        names::python_order(class(a), class(b)).then_with(|| names::python_order(&a.path, &b.path))
    });
    let (top, nested) = folders.split_at(folders.partition_point(|folder| folder.path.is_empty()));

    let mut groups = Vec::new();
    for group in nested.chunk_by(|a, b| class(a) == class(b)) {
        let name = class(&group[0]);
        if has_images(group) {
            groups.push(group);
        } else if has_images(nested) && dataset.class_map.is_empty() && !name.starts_with(b".") {
            // Counting it or not would shift the labels after it, and only the user knows which is right.
            return Err(Error::EmptyClass { place: show(&[&base, name].concat()) });
        }
    }
    let (labels, classes) =
        classes::label(groups.iter().map(|group| show(class(&group[0]))).collect(), dataset)?;
    let mut labelled: Vec<_> = groups.into_iter().zip(labels.into_iter().map(Some)).collect();
    if labelled.is_empty() {
        labelled.push((top, None));
    }

    let (mut rows, mut path) = (RowsBuilder::default(), Vec::new());
    for (group, label) in labelled {
        for folder in group {
            let mut images = folder.images.seek(0);
            while let Some(image) = images.next() {
                join_into(&mut path, &folder.path, image.path);
                rows.push(Entry { path: &path, label, ..image });
            }
        }
    }
    match rows.finish() {
        rows if rows.len() == 0 => Err(Error::NoSamples { place: dataset.location.clone() }),
        rows => Ok(Manifest::new(Header { base, classes }, rows)),
    }
}

fn join_into(path: &mut Vec<u8>, folder: &[u8], name: &[u8]) {
    path.clear();
    path.extend_from_slice(folder);
    path.extend((!folder.is_empty()).then_some(b'/'));
    path.extend_from_slice(name);
}

enum Found {
    Image { size: u64 },
    Folder,
    Other,
}

struct Walk<'a> {
    base: &'a [u8],
    access: &'a Access,
    tally: &'a Tally,
}

impl Walk<'_> {
    /// The folder at `path` and all below it, in any order.
    fn below(&self, path: Vec<u8>, ancestors: &[Stat]) -> Result<Vec<Folder>> {
        let location = [self.base, &path].concat();
        let (fd, stat) = self.access.open(&location)?;
        if ancestors.iter().any(|ancestor| (ancestor.st_dev, ancestor.st_ino) == (stat.st_dev, stat.st_ino)) {
            return Err(Error::FolderLoop { place: show(&location) });
        }
        if ancestors.len() > limits::FOLDER_DEPTH {
            return Err(Error::TooDeep { place: show(&location) });
        }
        let (images, children) = self.list(fd, &path).map_err(|failure| failure.at(&location))?;
        let ancestors = [ancestors, &[stat]].concat();
        let below: Vec<_> =
            children.into_par_iter().map(|child| self.below(child, &ancestors)).collect::<Result<_>>()?;
        Ok(below.into_iter().flatten().chain([Folder { path, images }]).collect())
    }

    /// A folder's images, and the paths of its subfolders.
    fn list(&self, fd: OwnedFd, path: &[u8]) -> Result<(Rows, Vec<Vec<u8>>), Failure> {
        let mut entries = Vec::new();
        for entry in Dir::read_from(&fd).map_err(Failure::Listing)? {
            let entry = entry.map_err(Failure::Listing)?;
            let name = entry.file_name().to_bytes();
            let other_file = entry.file_type() == FileType::RegularFile && !names::is_image(name);
            if !(other_file || name == b"." || name == b".." || names::is_litter(name)) {
                entries.push(entry);
            }
        }
        entries
            .sort_unstable_by(|a, b| names::python_order(a.file_name().to_bytes(), b.file_name().to_bytes()));

        let chunks = entries.par_chunks(CHUNK).map(|chunk| {
            let found: Vec<_> = chunk
                .iter()
                .map(|entry| self.look_up(&fd, path, entry.file_name()))
                .collect::<Result<_>>()?;
            self.tally.add(found.iter().filter(|found| matches!(found, Found::Image { .. })).count())?;
            Ok(found)
        });
        let found: Vec<_> = chunks.collect::<Result<_>>().map_err(Failure::Entry)?;

        let (mut images, mut children) = (RowsBuilder::default(), Vec::new());
        for (entry, found) in entries.iter().zip(found.into_iter().flatten()) {
            let name = entry.file_name().to_bytes();
            match found {
                Found::Image { size } => {
                    images.push(Entry { path: name, file_size: size, ..Entry::default() })
                }
                Found::Folder => {
                    let mut child = Vec::new();
                    join_into(&mut child, path, name);
                    children.push(child);
                }
                Found::Other => {}
            }
        }
        Ok((images.finish(), children))
    }

    fn look_up(&self, folder: &OwnedFd, path: &[u8], name: &CStr) -> Result<Found> {
        let location = || {
            let mut relative = Vec::new();
            join_into(&mut relative, path, name.to_bytes());
            [self.base, &relative].concat()
        };
        let is_image = names::is_image(name.to_bytes());
        let mut stat = rustix::fs::statat(folder, name, AtFlags::SYMLINK_NOFOLLOW)
            .map_err(|cause| Error::read(&location(), cause))?;
        if file_type(&stat) == FileType::Symlink {
            stat = match self.access.open(&location()) {
                Ok((_, target)) => target,
                Err(error) if !is_image && error.kind() == ErrorKind::NotFound => return Ok(Found::Other),
                Err(error) => return Err(error),
            };
        }
        Ok(match file_type(&stat) {
            FileType::Directory => Found::Folder,
            FileType::RegularFile if is_image => Found::Image { size: stat.st_size as u64 },
            _ => Found::Other,
        })
    }
}

enum Failure {
    Listing(rustix::io::Errno),
    Entry(Error),
}

impl Failure {
    fn at(self, folder: &[u8]) -> Error {
        match self {
            Self::Listing(cause) => Error::read(folder, cause),
            Self::Entry(error) => error,
        }
    }
}

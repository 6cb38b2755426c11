//! The data-root rule: what a server may read.
//!
//! A path is checked by the same system calls that open it, so swapping in a symlink wins no race.
//! A refusal is the same whether or not the path exists.

mod root;

use std::{
    ffi::OsStr,
    fs::File,
    os::{fd::OwnedFd, unix::ffi::OsStrExt},
    path::Path,
    sync::Arc,
};

use rustix::fs::{FileType, Mode, OFlags, Stat};

use self::root::Root;
use crate::{Error, Result, error::show};

/// `NONBLOCK` makes opening a FIFO return at once; it has no effect on files and folders.
const READ: OFlags = OFlags::RDONLY.union(OFlags::CLOEXEC).union(OFlags::NONBLOCK).union(OFlags::NOCTTY);

/// What may be read. Clones are cheap.
#[derive(Debug, Clone)]
pub struct Access {
    /// `None` allows everything.
    roots: Option<Arc<[Root]>>,
}

impl Access {
    /// Reads whatever this process's user can.
    pub fn unrestricted() -> Self {
        Self { roots: None }
    }

    /// Reads only under `roots`, with symlinks and `..` resolved. No roots allow nothing.
    pub fn under(roots: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Result<Self> {
        let roots = roots.into_iter().map(|root| Root::new(Path::new(&root))).collect::<Result<_>>()?;
        Ok(Self { roots: Some(roots) })
    }

    /// Opens a file or folder of any type, without blocking.
    pub(crate) fn open(&self, location: &[u8]) -> Result<(OwnedFd, Stat)> {
        let path = Path::new(OsStr::from_bytes(location));
        let opened = match &self.roots {
            None => rustix::fs::open(path, READ, Mode::empty()),
            Some(_) if path.is_relative() => return Err(Error::RelativePath { place: show(location) }),
            Some(roots) => {
                root::open(roots, path).ok_or_else(|| Error::OutsideRoots { place: show(location) })?
            }
        };
        opened
            .and_then(|fd| rustix::fs::fstat(&fd).map(|stat| (fd, stat)))
            .map_err(|cause| Error::read(location, cause))
    }

    /// Opens a regular file and tells its size.
    pub(crate) fn open_file(&self, location: &[u8]) -> Result<(File, u64)> {
        match self.open(location)? {
            (fd, stat) if file_type(&stat) == FileType::RegularFile => Ok((fd.into(), stat.st_size as u64)),
            _ => Err(Error::NotAFile { place: show(location) }),
        }
    }
}

pub(crate) fn file_type(stat: &Stat) -> FileType {
    FileType::from_raw_mode(stat.st_mode)
}

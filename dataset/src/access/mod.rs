//! The data-root rule: what a server may read.
//!
//! A path is checked by the same system calls that open it, so swapping in a symlink wins no race.
//! A refusal is the same whether or not the path exists.

pub(crate) mod key;
mod root;
mod url;

use std::{
    ffi::OsStr,
    fmt,
    fs::File,
    os::{fd::OwnedFd, unix::ffi::OsStrExt},
    path::Path,
    sync::Arc,
};

use rustix::fs::{FileType, Mode, OFlags, Stat};

use self::root::Root;
pub use self::url::is_url;
pub(crate) use self::url::{Provider, Url, unescape};
use crate::{
    Error, Result, StoreOptions,
    error::show,
    storage::{Remote, Stamp, Stores},
};

/// `NONBLOCK` makes opening a FIFO return at once; it has no effect on files and folders.
const READ: OFlags = OFlags::RDONLY.union(OFlags::CLOEXEC).union(OFlags::NONBLOCK).union(OFlags::NOCTTY);

/// What may be read. Clones are cheap.
#[derive(Clone)]
pub struct Access {
    /// `None` allows everything.
    roots: Option<Arc<[Root]>>,
    stores: Arc<Stores>,
}

impl fmt::Debug for Access {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter
            .debug_struct("Access")
            .field("folders", &self.roots)
            .field("urls", &self.stores.roots)
            .finish()
    }
}

impl Access {
    /// Reads whatever this process's user can.
    pub fn unrestricted() -> Self {
        Self { roots: None, stores: Stores::new(StoreOptions::default(), None).into() }
    }

    /// Reads only under `roots`: folders, with symlinks and `..` resolved, and URLs. No roots allow nothing.
    pub fn under(roots: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Result<Self> {
        let (mut folders, mut urls) = (Vec::new(), Vec::new());
        for root in roots {
            match root.as_ref().to_str().filter(|root| is_url(root)) {
                Some(url) => urls.push(Url::parse(&unescape(url)?)?),
                None => folders.push(Root::new(Path::new(&root))?),
            }
        }
        Ok(Self {
            roots: Some(folders.into()),
            stores: Stores::new(StoreOptions::default(), Some(urls.into())).into(),
        })
    }

    /// Replaces the settings for object stores, which otherwise come from the environment.
    pub fn with_store_options(self, options: StoreOptions) -> Self {
        Self { stores: Stores::new(options, self.stores.roots.clone()).into(), ..self }
    }

    pub(crate) fn store_options(&self) -> StoreOptions {
        self.stores.options.clone()
    }

    /// The same for the same roots, in any order.
    pub(crate) fn roots_digest(&self) -> blake3::Hash {
        let folders = self.roots.iter().flat_map(|roots| roots.iter());
        let urls = self.stores.roots.iter().flat_map(|roots| roots.iter());
        let mut names: Vec<Vec<u8>> =
            folders.map(|root| root.resolved.as_os_str().as_bytes().into()).collect();
        names.extend(urls.map(|url| format!("{}/{}", url.origin, url.key).into_bytes()));
        names.sort();
        blake3::Hasher::new().update(&[self.has_roots().into()]).update(&names.join(&0)).finalize()
    }

    pub(crate) fn has_roots(&self) -> bool {
        self.roots.is_some()
    }

    pub(crate) fn remote(&self, location: &[u8]) -> Result<Remote> {
        Remote::new(&self.stores, location)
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

    /// Opens a regular file and tells its size and version.
    pub(crate) fn open_file(&self, location: &[u8]) -> Result<(File, u64, Stamp)> {
        match self.open(location)? {
            (fd, stat) if file_type(&stat) == FileType::RegularFile => {
                Ok((fd.into(), stat.st_size as u64, Stamp::of_file(&stat)))
            }
            _ => Err(Error::NotAFile { place: show(location) }),
        }
    }
}

pub(crate) fn file_type(stat: &Stat) -> FileType {
    FileType::from_raw_mode(stat.st_mode)
}

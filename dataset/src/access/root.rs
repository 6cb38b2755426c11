//! Opens paths beneath data roots on disk.
//!
//! Every open starts from a root's descriptor and cannot leave it. Resolving a path by name only
//! chooses which root to start from.

use std::{
    ffi::OsString,
    fs, io,
    os::fd::{AsFd, OwnedFd},
    path::{Component, Path, PathBuf},
};

use rustix::{
    fs::{Mode, OFlags},
    io::Errno,
};

use super::READ;
use crate::{Error, Result, limits};

/// Linux can pass through a folder that may be searched but not listed.
#[cfg(target_os = "linux")]
const SEARCH: OFlags = OFlags::PATH.union(OFlags::DIRECTORY).union(OFlags::CLOEXEC);
#[cfg(not(target_os = "linux"))]
const SEARCH: OFlags = READ.union(OFlags::DIRECTORY);

#[derive(Debug)]
pub(super) struct Root {
    fd: OwnedFd,
    /// As the operator wrote it, which is how clients will write it too.
    given: PathBuf,
    pub resolved: PathBuf,
}

impl Root {
    pub fn new(path: &Path) -> Result<Self> {
        let open = || -> io::Result<Self> {
            let resolved = fs::canonicalize(path)?;
            let fd = rustix::fs::open(&resolved, SEARCH, Mode::empty())?;
            Ok(Self { fd, given: std::path::absolute(path)?, resolved })
        };
        open().map_err(|cause| Error::BadRoot { place: path.display().to_string(), cause })
    }

    /// One system call where the kernel can confine the lookup itself.
    fn open_beneath(&self, relative: &Path) -> Result<OwnedFd, Errno> {
        #[cfg(target_os = "linux")]
        {
            use rustix::fs::{ResolveFlags, openat2};
            let confined = ResolveFlags::BENEATH | ResolveFlags::NO_MAGICLINKS;
            match openat2(&self.fd, relative, READ, Mode::empty(), confined) {
                // Kernels before 5.6 lack the call, and older container profiles forbid it.
                Err(Errno::NOSYS | Errno::PERM) => {}
                opened => return opened,
            }
        }
        self.open_without_links(relative)
    }

    /// Descends one name at a time, refusing symlinks and `..`.
    fn open_without_links(&self, relative: &Path) -> Result<OwnedFd, Errno> {
        let mut names = relative.components().peekable();
        let mut opened: Option<OwnedFd> = None;
        while let Some(name) = names.next() {
            let Component::Normal(name) = name else { return Err(Errno::XDEV) };
            let flags = if names.peek().is_some() { SEARCH } else { READ } | OFlags::NOFOLLOW;
            let folder = opened.as_ref().unwrap_or(&self.fd).as_fd();
            opened = Some(rustix::fs::openat(folder, name, flags, Mode::empty())?);
        }
        opened.map_or_else(|| rustix::fs::openat(&self.fd, ".", READ, Mode::empty()), Ok)
    }
}

/// Opens an absolute path. `None` means that it is not under any root.
pub(super) fn open(roots: &[Root], path: &Path) -> Option<Result<OwnedFd, Errno>> {
    let direct = roots.iter().find_map(|root| {
        let relative = path.strip_prefix(&root.given).or_else(|_| path.strip_prefix(&root.resolved)).ok()?;
        root.open_beneath(relative).ok()
    });
    direct.map(Ok).or_else(|| open_resolved(roots, path))
}

/// The slow way, for symlinks that are absolute or lead to another root, and to explain a failure.
fn open_resolved(roots: &[Root], path: &Path) -> Option<Result<OwnedFd, Errno>> {
    let resolved = resolve(roots, path)?;
    roots.iter().find_map(|root| Some(root.open_without_links(resolved.strip_prefix(&root.resolved).ok()?)))
}

/// Resolves symlinks and `..`. A missing name counts as a plain folder, so that the result does not
/// depend on what exists outside the roots, unless that is a link into them.
fn resolve(roots: &[Root], path: &Path) -> Option<PathBuf> {
    let reversed = |path: &Path| -> Vec<OsString> { path.iter().rev().map(Into::into).collect() };
    let (mut resolved, mut rest, mut links) = (PathBuf::new(), reversed(path), 0);
    while let Some(name) = rest.pop() {
        if name == ".." {
            // Stepping back out of a foreign folder would show whether it is a symlink.
            let known =
                |root: &Root| resolved.starts_with(&root.resolved) || root.resolved.starts_with(&resolved);
            if !roots.iter().any(known) {
                return None;
            }
            resolved.pop();
        } else if name != "." {
            resolved.push(name);
            if let Ok(target) = fs::read_link(&resolved) {
                links += 1;
                if links > limits::SYMLINKS {
                    // Still a symlink: opening it reports the loop, if it is under a root.
                    break;
                }
                resolved.pop();
                rest.extend(reversed(&target));
            }
        }
    }
    Some(resolved)
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn the_rule_holds_without_openat2() {
        let dir = tempfile::tempdir().unwrap();
        let inside = dir.path().join("root");
        fs::create_dir_all(inside.join("a")).unwrap();
        fs::write(inside.join("a/file"), "in").unwrap();
        fs::write(dir.path().join("secret"), "out").unwrap();
        symlink("a", inside.join("alias")).unwrap();
        symlink("..", inside.join("up")).unwrap();
        let roots = [Root::new(&inside).unwrap()];

        assert!(roots[0].open_without_links(Path::new("a/file")).is_ok());
        for path in ["alias/file", "a/../a/file", "up/root/a/file"] {
            assert!(roots[0].open_without_links(Path::new(path)).is_err(), "{path}");
            let file = fs::File::from(open_resolved(&roots, &inside.join(path)).unwrap().unwrap());
            assert_eq!(io::read_to_string(file).unwrap(), "in");
        }
        for path in ["up/secret", "../secret"] {
            assert!(roots[0].open_without_links(Path::new(path)).is_err(), "{path}");
            assert!(open_resolved(&roots, &inside.join(path)).is_none(), "{path}");
        }
    }
}

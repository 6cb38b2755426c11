//! Files that users ask for. Each appears whole or not at all, and keeps the mode of the one that it replaces.
//!
//! A symlink stays, and the file that it leads to is replaced. A pipe, a device or standard output cannot be
//! replaced, so it is given the content once that is whole.

use std::{
    fs::{self, File, Metadata},
    io::{self, ErrorKind, Seek, Write},
    os::unix::{
        ffi::OsStrExt,
        fs::{MetadataExt, OpenOptionsExt, fchown},
    },
    path::{Path, PathBuf},
};

use rustix::{fs::Access, io::Errno};
use tempfile::NamedTempFile;

/// Where the links lie that stand for open files, as `/dev/fd/3` does.
const OPEN_FILES: [&str; 2] = ["/proc", "/dev/fd"];

/// A file that is being written. Dropping it leaves nothing behind. Everything here blocks.
pub struct WholeFile {
    draft: NamedTempFile,
    target: Target,
}

enum Target {
    File(PathBuf),
    Stream(PathBuf),
}

impl WholeFile {
    pub fn write(path: &Path, content: &[u8]) -> io::Result<()> {
        let whole = Self::create(path)?;
        whole.draft().write_all(content)?;
        whole.finish()
    }

    /// Nothing happens at `path` before [`Self::finish`], so this also tells early whether it can be written.
    pub fn create(path: &Path) -> io::Result<Self> {
        let old = match fs::metadata(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            old => Some(old?),
        };
        if path.as_os_str().as_bytes().ends_with(b"/") || old.as_ref().is_some_and(Metadata::is_dir) {
            return Err(Errno::ISDIR.into());
        }
        let name = if old.as_ref().is_none_or(Metadata::is_file) { follow_links(path)? } else { None };
        let Some(name) = name else {
            return Ok(Self { draft: NamedTempFile::new()?, target: Target::Stream(path.into()) });
        };
        // The umask applies to a new file.
        let mut options = File::options();
        options.write(true).create_new(true).mode(if old.is_some() { 0o600 } else { 0o666 });
        let draft =
            tempfile::Builder::new().prefix(".feedmill-").make_in(folder_of(&name), |at| options.open(at))?;
        if let Some(old) = old {
            // A rename would ignore that the file is write-protected.
            rustix::fs::access(&name, Access::WRITE_OK)?;
            // Anyone can keep a group that they are in, and only root the owner.
            let _ = fchown(&draft, None, Some(old.gid()));
            let _ = fchown(&draft, Some(old.uid()), None);
            draft.as_file().set_permissions(old.permissions())?;
        }
        Ok(Self { draft, target: Target::File(name) })
    }

    /// Takes the content.
    pub fn draft(&self) -> &File {
        self.draft.as_file()
    }

    /// A folder that takes files, on the draft's disk.
    pub fn folder(&self) -> PathBuf {
        folder_of(self.draft.path())
    }

    pub fn finish(self) -> io::Result<()> {
        match self.target {
            Target::File(name) => {
                self.draft.as_file().sync_all()?;
                self.draft.persist(name)?;
            }
            Target::Stream(path) => {
                let mut draft = self.draft.into_file();
                draft.rewind()?;
                // It may stand for a file that the shell appends to.
                io::copy(&mut draft, &mut File::options().append(true).open(path)?)?;
            }
        }
        Ok(())
    }
}

/// The name that `path` leads to, even if nothing has it yet. An open file has none.
fn follow_links(path: &Path) -> io::Result<Option<PathBuf>> {
    let path = std::path::absolute(path)?;
    let folder = folder_of(&path).canonicalize()?;
    match fs::read_link(&path) {
        _ if OPEN_FILES.iter().any(|open| folder.starts_with(open)) => Ok(None),
        Ok(target) => follow_links(&folder.join(target)),
        Err(_) => Ok(Some(path)),
    }
}

fn folder_of(path: &Path) -> PathBuf {
    path.with_file_name("")
}

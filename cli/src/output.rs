//! What commands give: lines on standard output, and files, which appear whole or not at all.

use std::{
    fmt::Display,
    io::{self, Write},
    path::Path,
};

use anyhow::{Context, ensure};
use feedmill_dataset::{WholeFile, is_url};
use feedmill_proto::printable;

/// One line, whatever the names in it hold.
pub(crate) fn print(line: impl Display) -> anyhow::Result<()> {
    Ok(writeln!(io::stdout(), "{}", printable::line(line))?)
}

/// Fails now if `path` could not be written when the work is done.
pub(crate) fn check(path: &Path) -> anyhow::Result<()> {
    ensure!(
        !is_url(path.as_os_str().as_encoded_bytes()),
        "{}; name a file on this machine",
        cannot_write(path)
    );
    ensure!(!path.is_dir(), "{}, which is a folder; name a file", cannot_write(path));
    WholeFile::create(path).map(drop).with_context(|| cannot_write(path))
}

pub(crate) fn write(path: &Path, content: &[u8]) -> anyhow::Result<()> {
    WholeFile::write(path, content).with_context(|| cannot_write(path))
}

pub(crate) fn cannot_write(path: &Path) -> String {
    format!("cannot write {}", path.display())
}

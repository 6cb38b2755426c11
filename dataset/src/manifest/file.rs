//! The stored form of a manifest: [`MAGIC`], the version, a checksum, the header, the rows' annexes
//! and the rows. Version 1 has no annexes.

use std::{
    fs::{self, File},
    io::{self, Read, Write},
    os::unix::ffi::OsStrExt,
    path::Path,
};

use bytes::Bytes;
use prost::{Message, encoding::encode_varint};

use super::{Digest, Header, Manifest, Rows, folder_of, locate, rows};
use crate::{Error, Result, WholeFile, error::show};

pub(crate) const MAGIC: &[u8] = b"\x89FEEDMILL MANIFEST\n";
const VERSION: u32 = 2;

impl Manifest {
    /// Writes the manifest as a [`WholeFile`]. Blocks.
    ///
    /// Saved in the dataset's folder or above it, the manifest can be moved or uploaded with the data.
    pub fn save(&self, path: &Path) -> Result<()> {
        let save = || -> io::Result<()> {
            let path = std::path::absolute(path)?;
            let (file, base) = (WholeFile::create(&path)?, &self.header.base);
            // Behind a symlink, the file can be opened from two folders.
            let relative = base
                .strip_prefix(folder_of(path.as_os_str().as_bytes()))
                .filter(|rest| !rest.starts_with(b"/") && !path.is_symlink());
            self.write_with_base(relative.unwrap_or(base), &mut file.draft())?;
            file.finish()
        };
        save().map_err(|cause| Error::Write { place: path.display().to_string(), cause })
    }

    /// Writes what [`Manifest::from_bytes`] reads.
    pub fn write_to(&self, writer: &mut impl Write) -> io::Result<()> {
        self.write_with_base(&self.header.base, writer)
    }

    /// Whether the file at `path` is a manifest, or empty, and so nothing that a user would miss.
    pub fn may_replace(path: &Path) -> Result<bool> {
        let mut start = Vec::new();
        let read = File::open(path).and_then(|file| file.take(MAGIC.len() as u64).read_to_end(&mut start));
        read.map(|_| MAGIC.starts_with(&start))
            .map_err(|cause| Error::read(path.as_os_str().as_bytes(), cause))
    }

    /// For a running job, which goes on with the same listing. The rows are not copied.
    pub(super) fn stored(&self) -> [Bytes; 3] {
        self.stored_with(&self.header)
    }

    fn write_with_base(&self, base: &[u8], writer: &mut impl Write) -> io::Result<()> {
        let header = Header { base: base.into(), ..self.header.clone() };
        self.stored_with(&header).iter().try_for_each(|part| writer.write_all(part))
    }

    fn stored_with(&self, header: &Header) -> [Bytes; 3] {
        let (header, annexes) = (header.encode_to_vec(), self.rows.annexes());
        let mut start =
            [MAGIC, &VERSION.to_le_bytes(), checksum(&header, annexes, self.digest).as_bytes()].concat();
        rows::put_bytes(&header, &mut start);
        encode_varint(annexes.len() as u64, &mut start);
        [start.into(), annexes.clone(), self.rows.packed().clone()]
    }

    /// Reads a manifest of the caller's own, whatever the data roots. Blocks.
    pub fn load(path: &Path) -> Result<Self> {
        let failed = |cause| Error::read(path.as_os_str().as_bytes(), cause);
        let path = std::path::absolute(path).map_err(failed)?;
        Self::from_stored(fs::read(&path).map_err(failed)?.into(), path.as_os_str().as_bytes())
    }

    /// Reads a manifest that is stored at `place`, a path or URL.
    pub fn from_bytes(bytes: Bytes, place: &str) -> Result<Self> {
        Self::from_stored(bytes, place.as_bytes())
    }

    pub(crate) fn from_stored(bytes: Bytes, location: &[u8]) -> Result<Self> {
        let damaged = || Error::DamagedManifest { place: show(location) };
        let (version, rest) =
            bytes.strip_prefix(MAGIC).and_then(<[u8]>::split_first_chunk).ok_or_else(damaged)?;
        match u32::from_le_bytes(*version) {
            version @ 1..=VERSION => {
                decode(bytes.slice_ref(rest), version, folder_of(location)).ok_or_else(damaged)
            }
            version => Err(Error::ManifestVersion { place: show(location), version }),
        }
    }
}

fn decode(bytes: Bytes, version: u32, folder: &[u8]) -> Option<Manifest> {
    let (stored_checksum, mut rest) = bytes.split_first_chunk()?;
    let encoded_header = rows::take_bytes(&mut rest)?;
    let mut header = Header::decode(encoded_header).ok()?;
    header.base = locate(folder, &header.base);
    header.was_saved |= version == 1;
    let annexes = if version == 1 { &[] } else { rows::take_bytes(&mut rest)? };
    let rows = Rows::from_packed(bytes.slice_ref(rest), bytes.slice_ref(annexes))?;
    let in_blocks = header.blocks.iter().try_fold(0u64, |sum, block| sum.checked_add(block.rows))?;
    (header.blocks.is_empty() || in_blocks == rows.len()).then_some(())?;
    let manifest = Manifest::new(header, rows);
    let whole = checksum(encoded_header, annexes, manifest.digest) == Digest::from_bytes(*stored_checksum);
    (whole && !manifest.is_empty()).then_some(manifest)
}

pub(super) fn checksum(header: &[u8], annexes: &[u8], digest: Digest) -> Digest {
    blake3::Hasher::new_keyed(digest.as_bytes()).update(header).update(annexes).finalize()
}

//! Keeps remote bytes in a folder, within a budget and across restarts.
//!
//! An entry is one file that starts with a checksum, so a crash or a bad disk costs a fetch and never
//! gives wrong bytes. A cache that cannot be written only warns.

use std::{
    fs::{self, DirBuilder, File, TryLockError},
    io::{self, Write},
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
    sync::{Arc, Once},
};

use blake3::Hash;
use bytes::Bytes;
use parking_lot::Mutex;

use super::Listed;
use crate::{Error, Result, recent::Recent, tasks::blocking};

/// A file takes whole blocks of the disk.
const BLOCK: u64 = 4096;
/// How many objects' versions are remembered, at about 100 bytes each. Others are asked for again.
const VERSIONS: u64 = 1 << 21;

pub(crate) struct DiskCache {
    folder: PathBuf,
    entries: Mutex<Recent<Hash, ()>>,
    /// The versions that the jobs on saved manifests have found.
    versions: Mutex<Recent<Hash, u64>>,
    warning: Once,
    /// Two processes in one folder would each fill the budget.
    _lock: File,
}

impl DiskCache {
    /// Uses a subfolder of its own in `parent`, and deletes nothing but its entries.
    pub fn open(parent: &Path, budget: u64) -> Result<Self> {
        let folder = parent.join("feedmill-cache");
        let place = || folder.display().to_string();
        let failed = |cause| Error::Write { place: place(), cause };
        DirBuilder::new().recursive(true).mode(0o700).create(&folder).map_err(failed)?;
        let lock = File::create(folder.join("lock")).map_err(failed)?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => Error::CacheInUse { place: place() },
            TryLockError::Error(cause) => failed(cause),
        })?;
        let cache = Self {
            folder: folder.clone(),
            entries: Mutex::new(Recent::new(budget)),
            versions: Mutex::new(Recent::new(VERSIONS)),
            warning: Once::new(),
            _lock: lock,
        };
        cache.adopt_entries().map_err(failed)?;
        Ok(cache)
    }

    fn adopt_entries(&self) -> io::Result<()> {
        let mut found = Vec::new();
        for entry in fs::read_dir(&self.folder)? {
            let entry = entry?;
            if let Ok(key) = Hash::from_hex(entry.file_name().as_encoded_bytes()) {
                let meta = entry.metadata()?;
                found.push((meta.modified()?, key, meta.len()));
            }
        }
        found.sort_unstable_by_key(|&(written, ..)| written);
        found.into_iter().for_each(|(_, key, size)| self.admit(key, size));
        Ok(())
    }

    /// The version that an object had when it was first read for this listing. `ask` runs only then.
    pub async fn version(
        &self,
        location: &[u8],
        listed: Listed,
        ask: impl Future<Output = Result<u64>>,
    ) -> Result<u64> {
        let key = blake3::Hasher::new().update(&listed.at.to_le_bytes()).update(location).finalize();
        if let Some(&version) = self.versions.lock().get(&key) {
            return Ok(version);
        }
        let version = ask.await?;
        self.versions.lock().insert(key, version, 1);
        Ok(version)
    }

    pub async fn get(self: &Arc<Self>, keys: Vec<Hash>) -> Result<Vec<Option<Bytes>>> {
        let cache = self.clone();
        blocking(move || Ok(keys.into_iter().map(|key| cache.read(key)).collect())).await
    }

    pub async fn put(self: &Arc<Self>, entries: Vec<(Hash, Bytes)>) -> Result<()> {
        if entries.is_empty() {
            return Ok(());
        }
        let cache = self.clone();
        blocking(move || {
            if let Err(cause) = entries.iter().try_for_each(|(key, content)| cache.write(*key, content)) {
                let folder = cache.folder.display();
                cache.warning.call_once(|| tracing::warn!(%folder, %cause, "cannot write to the disk cache"));
            }
            Ok(())
        })
        .await
    }

    fn read(&self, key: Hash) -> Option<Bytes> {
        self.entries.lock().get(&key)?;
        let mut content = Bytes::from(fs::read(self.path(key)).ok()?);
        let checksum = Hash::from_bytes(*content.first_chunk()?);
        let content = content.split_off(blake3::OUT_LEN);
        (blake3::keyed_hash(key.as_bytes(), &content) == checksum).then_some(content)
    }

    fn write(&self, key: Hash, content: &[u8]) -> io::Result<()> {
        let size = (blake3::OUT_LEN + content.len()) as u64;
        if size.next_multiple_of(BLOCK) > self.entries.lock().budget {
            return Ok(());
        }
        let written = File::create(self.path(key)).and_then(|mut file| {
            file.write_all(blake3::keyed_hash(key.as_bytes(), content).as_bytes())?;
            file.write_all(content)
        });
        // Counted only once it exists, even in part, so that no file escapes eviction.
        self.admit(key, size);
        written
    }

    fn admit(&self, key: Hash, size: u64) {
        let evicted = self.entries.lock().insert(key, (), size.next_multiple_of(BLOCK));
        for key in evicted {
            // It may be gone already.
            let _ = fs::remove_file(self.path(key));
        }
    }

    fn path(&self, key: Hash) -> PathBuf {
        self.folder.join(key.to_hex().as_str())
    }
}

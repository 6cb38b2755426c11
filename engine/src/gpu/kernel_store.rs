//! Keeps what the driver makes of each kernel in a folder, which any number of processes may share.
//!
//! An entry is `MAGIC`, the kernel ABI, a checksum and the driver's data. Its name is the digest of its key, which the
//! checksum covers too. Drivers trust the data that they are given, so they get none that fails this check.

use std::{
    fs::{self, DirBuilder, File},
    io::{self, Read, Write},
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
    time::SystemTime,
};

use super::Source;

const MAGIC: &[u8] = b"feedmill kernel\n";
const ENTRY: &str = ".feedmill-kernel";
/// Ends the name of an entry that is being written, or whose writer died.
const PARTIAL: &str = ".partial.feedmill-kernel";
const MOST_BYTES: u64 = 256 << 20;
/// What an entry counts as at least, which bounds their number.
const LEAST_BYTES: u64 = 64 << 10;

pub(super) struct Store {
    pub folder: PathBuf,
    /// Names the adapter and its driver.
    adapter: String,
    most_bytes: u64,
}

impl Store {
    pub fn new(folder: PathBuf, adapter: &wgpu::AdapterInfo) -> Self {
        let wgpu::AdapterInfo { name, vendor, device, driver, driver_info, backend, .. } = adapter;
        let adapter = format!("{:?}", (name, vendor, device, driver, driver_info, backend));
        Self { folder, adapter, most_bytes: MOST_BYTES }
    }

    /// `None` if the entry is missing, stale or damaged.
    pub fn load(&self, source: &Source) -> Option<Vec<u8>> {
        let (file, mut entry) = (File::open(self.path(source)).ok()?, Vec::new());
        (&file).take(self.most_bytes).read_to_end(&mut entry).ok()?;
        let (header, data) = entry.split_at_checked(MAGIC.len() + size_of::<u32>() + blake3::OUT_LEN)?;
        (header == self.header(source, data)).then(|| {
            // In a read-only folder nothing is evicted either.
            let _ = file.set_modified(SystemTime::now());
            data.to_vec()
        })
    }

    /// The entry appears whole or not at all.
    pub fn save(&self, source: &Source, data: &[u8]) -> io::Result<()> {
        // Entries are machine code, so they are for this user alone.
        DirBuilder::new().recursive(true).mode(0o700).create(&self.folder)?;
        let mut partial = tempfile::Builder::new().suffix(PARTIAL).tempfile_in(&self.folder)?;
        partial.write_all(&[&self.header(source, data), data].concat())?;
        partial.persist(self.path(source))?;
        evict(&self.folder, self.most_bytes)
    }

    fn key(&self, Source { abi, text, .. }: &Source) -> blake3::Hash {
        blake3::hash(format!("{abi}\n{}\n{text}", self.adapter).as_bytes())
    }

    fn path(&self, source: &Source) -> PathBuf {
        self.folder.join(format!("{}{ENTRY}", self.key(source)))
    }

    fn header(&self, source: &Source, data: &[u8]) -> Vec<u8> {
        let checksum = blake3::keyed_hash(self.key(source).as_bytes(), data);
        [MAGIC, &source.abi.to_le_bytes(), checksum.as_bytes()].concat()
    }
}

/// Removes the entries that were used longest ago, and no other file. Other processes may do so at the same time.
fn evict(folder: &Path, most_bytes: u64) -> io::Result<()> {
    let describe = |file: fs::DirEntry| {
        let metadata = file.file_name().to_str()?.ends_with(ENTRY).then(|| file.metadata())?.ok()?;
        Some((metadata.modified().ok()?, metadata.len().max(LEAST_BYTES), file.path()))
    };
    let mut entries: Vec<_> = fs::read_dir(folder)?.flatten().filter_map(describe).collect();
    entries.sort_unstable();
    let mut kept = 0;
    for (_, bytes, path) in entries.into_iter().rev() {
        kept += bytes;
        if kept > most_bytes {
            let _ = fs::remove_file(path);
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::{thread, time::Duration};

    use super::*;

    fn store(folder: &Path, adapter: &str) -> Store {
        Store { folder: folder.into(), adapter: adapter.into(), most_bytes: 3 * LEAST_BYTES }
    }

    fn source(abi: u32, text: &str) -> Source {
        Source { name: String::new(), abi, text: text.into(), operations: 0 }
    }

    #[test]
    fn an_entry_serves_only_its_own_source_adapter_and_abi_even_under_anothers_name() {
        let folder = tempfile::tempdir().unwrap();
        let (own, kernel) = (store(folder.path(), "gpu"), source(1, "a"));
        own.save(&kernel, b"code").unwrap();
        assert_eq!(own.load(&kernel).unwrap(), b"code");
        for (adapter, other) in [("gpu", source(2, "a")), ("gpu", source(1, "b")), ("newer", source(1, "a"))]
        {
            let reader = store(folder.path(), adapter);
            assert_eq!(reader.load(&other), None);
            fs::copy(own.path(&kernel), reader.path(&other)).unwrap();
            assert_eq!(reader.load(&other), None);
        }
    }

    #[test]
    fn an_entry_that_is_changed_cut_or_lengthened_anywhere_is_not_loaded() {
        let folder = tempfile::tempdir().unwrap();
        let (store, kernel) = (store(folder.path(), "gpu"), source(1, "a"));
        store.save(&kernel, b"code").unwrap();
        let whole = fs::read(store.path(&kernel)).unwrap();
        for at in 0..whole.len() {
            let mut changed = whole.clone();
            changed[at] ^= 1;
            for damaged in [changed, whole[..at].to_vec(), [&whole, &whole[at..]].concat()] {
                fs::write(store.path(&kernel), damaged).unwrap();
                assert_eq!(store.load(&kernel), None);
            }
        }
    }

    #[test]
    fn the_entries_used_longest_ago_make_room_and_other_files_stay() {
        let folder = tempfile::tempdir().unwrap();
        let (store, kernels) =
            (store(folder.path(), "gpu"), ["a", "b", "c", "d"].map(|text| source(1, text)));
        let age = |path: PathBuf, seconds| {
            let file = File::options().append(true).create(true).open(path).unwrap();
            file.set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(seconds)).unwrap();
        };
        age(folder.path().join("notes.txt"), 0);
        age(folder.path().join(format!("left{PARTIAL}")), 0);
        for (seconds, kernel) in (1..).zip(&kernels[..3]) {
            store.save(kernel, b"code").unwrap();
            age(store.path(kernel), seconds);
        }
        store.load(&kernels[0]).unwrap();
        store.save(&kernels[3], b"code").unwrap();
        assert_eq!(kernels.map(|kernel| store.load(&kernel).is_some()), [true, false, true, true]);
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 4);
        assert!(folder.path().join("notes.txt").exists());
    }

    #[test]
    fn readers_always_find_a_whole_entry_while_others_replace_it() {
        let (folder, kernel) = (tempfile::tempdir().unwrap(), source(1, "a"));
        let store = Store { most_bytes: MOST_BYTES, ..store(folder.path(), "gpu") };
        thread::scope(|scope| {
            for writer in 0..4 {
                let (store, kernel) = (&store, &kernel);
                scope.spawn(move || {
                    for _ in 0..20 {
                        store.save(kernel, &[writer; 4096]).unwrap();
                        let data = store.load(kernel).unwrap();
                        assert_eq!(data, [data[0]; 4096]);
                    }
                });
            }
        });
    }
}

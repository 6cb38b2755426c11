//! Keeps manifests in a folder or a bucket, so that a job finds its own on any coordinator, and after a restart.
//!
//! Entries appear whole or not at all, so any number of coordinators may share one store.

use std::{
    cmp::Reverse,
    fs::{self, DirBuilder},
    io::{self, Write},
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
    sync::Arc,
    time::SystemTime,
};

use bytes::Bytes;
use prost::Message;

use super::{Digest, Manifest};
use crate::{Access, Dataset, Error, ErrorKind, Result, is_url, storage::Object, tasks::blocking};

const SUBFOLDER: &str = "manifests";
const EXTENSION: &str = ".manifest";
/// Past either of these, the oldest entries go.
const MOST_ENTRIES: usize = 1024;
const MOST_BYTES: u64 = 8 << 30;

#[derive(Clone)]
pub struct ManifestStore {
    place: Place,
    /// Part of every key, so that a coordinator never serves what its own data roots would not let it list.
    roots: Digest,
}

#[derive(Clone)]
enum Place {
    Folder(PathBuf),
    /// Its URL ends in a slash.
    Bucket(String, Access),
}

/// When it was written, its size and its name.
type Entry = (SystemTime, u64, String);

impl ManifestStore {
    /// Uses a subfolder of its own in `location`, a path or a URL, for what is listed under `data`'s roots. Blocks.
    pub fn open(location: &Path, data: &Access) -> Result<Self> {
        let place = match location.to_str().filter(|text| is_url(text)) {
            Some(url) => {
                let url = format!("{}/{SUBFOLDER}/", url.trim_end_matches('/'));
                let access = Access::under([&url])?.with_store_options(data.store_options());
                if !access.remote(url.as_bytes())?.is_bucket() {
                    return Err(Error::BadUrl { place: url, cause: "state needs a folder or a bucket" });
                }
                Place::Bucket(url, access)
            }
            None => {
                let folder = location.join(SUBFOLDER);
                // File names can be private.
                let made = DirBuilder::new().recursive(true).mode(0o700).create(&folder);
                made.and_then(|()| tempfile::tempfile_in(&folder)).map_err(cannot_write(&folder))?;
                Place::Folder(folder)
            }
        };
        Ok(Self { place, roots: data.roots_digest() })
    }

    /// The listing of `dataset` that has this digest, if it is kept.
    pub async fn get(&self, dataset: &Dataset, digest: Digest) -> Result<Option<Manifest>> {
        let name = self.name(dataset, digest);
        let load = async {
            match &self.place {
                Place::Folder(folder) => {
                    let path = folder.join(name);
                    blocking(move || Manifest::load(&path)).await
                }
                Place::Bucket(url, access) => {
                    let object = Object::find(access, format!("{url}{name}").into()).await?;
                    let bytes = object.read(0..object.size).await?;
                    blocking(move || Manifest::from_stored(bytes, &object.location)).await
                }
            }
        };
        match load.await {
            // The first release did not find Parquet's values, which a new listing does.
            Ok(manifest) if manifest.blocks().iter().any(|block| block.chunks.is_empty()) => Ok(None),
            Ok(manifest) => Ok(Some(manifest).filter(|manifest| manifest.digest() == digest)),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Err(error) => Err(error),
        }
    }

    pub async fn put(&self, dataset: &Dataset, manifest: Arc<Manifest>) -> Result<()> {
        let name = self.name(dataset, manifest.digest());
        match self.place.clone() {
            Place::Folder(folder) => {
                blocking(move || put_in_folder(&folder, &name, &manifest).map_err(cannot_write(&folder)))
                    .await
            }
            Place::Bucket(url, access) => {
                let entry = |name: &str| access.remote(format!("{url}{name}").as_bytes());
                entry(&name)?.put(manifest.stored()).await?;
                let objects = entry("")?.children().await?.objects.into_iter().filter_map(|object| {
                    Some((object.last_modified.into(), object.size, object.location.filename()?.to_owned()))
                });
                for old in surplus(objects.collect()) {
                    entry(&old)?.delete().await?;
                }
                Ok(())
            }
        }
    }

    fn name(&self, dataset: &Dataset, digest: Digest) -> String {
        let mut key = blake3::Hasher::new_keyed(self.roots.as_bytes());
        format!("{}{EXTENSION}", key.update(digest.as_bytes()).update(&dataset.encode_to_vec()).finalize())
    }
}

fn put_in_folder(folder: &Path, name: &str, manifest: &Manifest) -> io::Result<()> {
    // Named like an entry, so that what a crash leaves behind goes in its turn.
    let unfinished = format!("{}{EXTENSION}", blake3::hash(b""));
    let mut file = tempfile::Builder::new().prefix(&unfinished).tempfile_in(folder)?;
    manifest.stored().iter().try_for_each(|part: &Bytes| file.write_all(part))?;
    file.as_file().sync_all()?;
    file.persist(folder.join(name))?;

    // Another coordinator may remove any of them first.
    let entries = fs::read_dir(folder)?.flatten().filter_map(|entry| {
        let meta = entry.metadata().ok()?;
        Some((meta.modified().ok()?, meta.len(), entry.file_name().into_string().ok()?))
    });
    surplus(entries.collect()).for_each(|old| drop(fs::remove_file(folder.join(old))));
    Ok(())
}

/// The names of our entries that are past the limits. The newest always stays.
fn surplus(mut entries: Vec<Entry>) -> impl Iterator<Item = String> {
    entries.retain(|(.., name)| {
        name.split_once(EXTENSION).is_some_and(|(key, _)| Digest::from_hex(key).is_ok())
    });
    entries.sort_unstable_by_key(|&(written, ..)| Reverse(written));
    let mut bytes = 0;
    let fitting = entries.iter().take(MOST_ENTRIES).take_while(|(_, size, _)| {
        bytes += size;
        bytes <= MOST_BYTES
    });
    let kept = fitting.count().max(1);
    entries.into_iter().skip(kept).map(|(.., name)| name)
}

fn cannot_write(folder: &Path) -> impl Fn(io::Error) -> Error {
    |cause| Error::Write { place: folder.display().to_string(), cause }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn the_oldest_entries_go_first_and_other_files_never() {
        let name = |age: u8| format!("{}{EXTENSION}", blake3::hash(&[age]));
        let entry =
            |age: u8, name| (SystemTime::now() - Duration::from_secs(age.into()), MOST_BYTES / 2, name);
        let entries =
            vec![entry(3, name(3)), entry(9, "train.manifest".into()), entry(1, name(1)), entry(2, name(2))];
        assert_eq!(surplus(entries).collect::<Vec<_>>(), [name(3)]);
    }
}

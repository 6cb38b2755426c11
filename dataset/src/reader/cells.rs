//! Reads Parquet values by decoding their whole column of a row group, which is called a chunk.
//!
//! That is for values that cannot be read alone, and for small datasets. A shuffle comes back to every chunk all
//! through an epoch, so chunks are kept, in memory and then on disk, and batches that need one at once share the work.

use std::{
    collections::HashMap,
    hash::Hash,
    sync::{Arc, Once, Weak},
};

use bytes::Bytes;
use feedmill_proto::v1::ParquetCell;
use parking_lot::Mutex;
use parquet::file::metadata::ParquetMetaData;
use tokio::sync::{OnceCell, Semaphore};

use super::scratch::{Kept, Scratch};
use crate::{
    Error, Result,
    manifest::folder_of,
    parquet_file::{self, Column, span},
    recent::Recent,
    storage::{Listed, Object},
    tasks::blocking,
};

const FOOTER_BYTES: u64 = 64 << 20;
/// The most that is being fetched from one store and decoded at once, in MiB, unless one chunk alone is more.
const LOADING_MIB: u32 = 400;
/// Up to this size, a column is decoded once rather than a page for each value. A larger one would start too slowly.
const PAGED_COLUMN_BYTES: u64 = 16 << 30;
/// A batch that reads in order needs fewer chunks than this in part.
const SCATTERED_CHUNKS: usize = 5;

/// A file's location and size, and what tells that the part that is kept has not changed.
type Key = (Vec<u8>, u64, Proof);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Proof {
    Checksum(u32),
    /// For a manifest that has no checksums. It holds for one listing.
    Listing(Listed),
}

enum Chunk {
    InMemory(Column),
    OnDisk(Kept),
}

pub(super) struct Cells {
    footers: Shared<Key, ParquetMetaData>,
    chunks: Shared<(Key, u32, u32), Chunk>,
    /// By store, so that one that stalls holds up no other.
    loading: Mutex<HashMap<Vec<u8>, Weak<Semaphore>>>,
    pub memory: u64,
    pub scratch: Arc<Scratch>,
    warning: Once,
}

impl Cells {
    pub fn new(memory: u64, scratch: Arc<Scratch>) -> Self {
        Self {
            footers: Shared::new(FOOTER_BYTES),
            chunks: Shared::new(memory),
            loading: Mutex::default(),
            memory,
            scratch,
            warning: Once::new(),
        }
    }

    /// The largest column that stays in memory. The rest is for other columns.
    fn memory_for_one(&self) -> u64 {
        self.memory / 5 * 4
    }

    /// The largest column that can be kept whole now. It asks the disk.
    pub fn room(&self) -> u64 {
        self.memory_for_one().max(self.scratch.room())
    }

    /// Whether a value comes from here, and not from its span.
    pub fn serves(&self, cell: &ParquetCell, room: impl Fn() -> u64) -> bool {
        let (Some(span), Some(chunk)) = (&cell.span, &cell.chunk) else { return cell.span.is_none() };
        chunk.column_size <= self.memory_for_one()
            || span::is_page(span) && chunk.column_size <= room().min(PAGED_COLUMN_BYTES)
    }

    /// Refuses a batch that jumps about in a column that cannot be kept, as each would decode its chunks again.
    /// It gets a cell of each chunk, with the bytes that the batch uses of it.
    pub fn check_room<'a>(
        &self,
        needs: impl Iterator<Item = (&'a ParquetCell, u64)>,
        room: impl Fn() -> u64,
    ) -> Result<()> {
        let unkept = needs.filter_map(|(cell, used)| Some((cell.chunk?, used)));
        let unkept = unkept.filter(|(chunk, used)| {
            chunk.size / 2 > *used && chunk.column_size > self.memory_for_one() && chunk.column_size > room()
        });
        let (sizes, columns): (Vec<_>, Vec<_>) =
            unkept.map(|(chunk, _)| (chunk.size, chunk.column_size)).unzip();
        if sizes.len() < SCATTERED_CHUNKS || sizes.into_iter().fold(0, u64::saturating_add) / 2 <= self.memory
        {
            return Ok(());
        }
        let size = columns.into_iter().max().unwrap_or_default();
        Err(Error::NoScratchRoom { folder: self.scratch.folder.display().to_string(), size, room: room() })
    }

    /// The values of some `rows` in the chunk of `cell`. `take` may refuse their bytes before they are copied.
    pub async fn read(
        &self,
        object: &Object,
        cell: &ParquetCell,
        rows: &[usize],
        take: impl Fn(u64) -> Result<()>,
    ) -> Result<Column> {
        let key = |checksum: Option<u32>| {
            (
                object.location.to_vec(),
                object.size,
                checksum.map_or(Proof::Listing(object.listed), Proof::Checksum),
            )
        };
        let footer = key(cell.chunk.map(|chunk| chunk.footer_checksum));
        let key = (key(cell.chunk.map(|chunk| chunk.checksum)), cell.row_group, cell.column);
        loop {
            let is_gone = |chunk: &Chunk| matches!(chunk, Chunk::OnDisk(kept) if kept.is_gone());
            let chunk =
                self.chunks.get(key.clone(), is_gone, self.load(object, cell, footer.clone())).await?;
            for &row in rows {
                take(chunk.size(row).ok_or_else(|| Error::Rewritten { place: object.place() })?)?;
            }
            if let Chunk::InMemory(values) = &*chunk {
                // Copies, so that the batch does not keep the whole chunk alive.
                return Ok(rows
                    .iter()
                    .map(|&row| values[row].as_deref().map(Bytes::copy_from_slice))
                    .collect());
            }
            let (scratch, rows) = (self.scratch.clone(), rows.to_vec());
            let read = blocking(move || {
                let Chunk::OnDisk(kept) = &*chunk else { unreachable!("it is not in memory") };
                scratch
                    .read(kept, &rows)
                    .map_err(|cause| Error::Read { place: scratch.folder.display().to_string(), cause })
            });
            if let Some(values) = read.await? {
                return Ok(values);
            }
        }
    }

    fn loading_from(&self, object: &Object) -> Arc<Semaphore> {
        let mut stores = self.loading.lock();
        stores.retain(|_, loading| loading.strong_count() > 0);
        // A URL's host or bucket, or a path's first folders.
        let store =
            folder_of(&object.location).split_inclusive(|&byte| byte == b'/').take(3).flatten().copied();
        let known = stores.entry(store.collect()).or_default();
        let loading = known.upgrade().unwrap_or_else(|| Semaphore::new(LOADING_MIB as usize).into());
        *known = Arc::downgrade(&loading);
        loading
    }

    /// A chunk, and the memory that it takes.
    async fn load(&self, object: &Object, cell: &ParquetCell, footer: Key) -> Result<(u64, Chunk)> {
        let read_footer = async {
            let (footer, checksum) = parquet_file::read_footer(object).await?;
            match cell.chunk {
                Some(chunk) if chunk.footer_checksum != checksum => {
                    Err(Error::Rewritten { place: object.place() })
                }
                _ => Ok((footer.memory_size() as u64, footer)),
            }
        };
        let footer = self.footers.get(footer, |_| false, read_footer).await?;
        let (chunk, rows) = parquet_file::chunk(object, &footer, cell.row_group, cell.column)?;
        let bytes = chunk.uncompressed_size() as u64 + (rows * 3 * size_of::<Bytes>()) as u64;
        let mebibytes = (bytes + chunk.compressed_size() as u64) >> 20;
        let _room =
            self.loading_from(object).acquire_many_owned(mebibytes.clamp(1, LOADING_MIB.into()) as u32).await;
        let checksum = cell.chunk.map(|chunk| chunk.checksum);
        let values =
            parquet_file::read_column(object, &footer, cell.row_group, cell.column, checksum).await?;

        // A column that the disk cannot hold either is being read in order.
        let column_size = cell.chunk.unwrap_or_default().column_size;
        if bytes <= self.chunks.0.lock().free() || column_size > self.room() {
            return Ok((bytes, Chunk::InMemory(values)));
        }
        let scratch = self.scratch.clone();
        match blocking(move || Ok((scratch.keep(&values), values))).await? {
            (Ok(kept), _) => Ok(((rows * size_of::<[u64; 2]>()) as u64, Chunk::OnDisk(kept))),
            (Err(cause), values) => {
                let folder = self.scratch.folder.display();
                self.warning
                    .call_once(|| tracing::warn!(%folder, %cause, "cannot keep Parquet on disk; set TMPDIR"));
                Ok((bytes, Chunk::InMemory(values)))
            }
        }
    }
}

impl Chunk {
    fn size(&self, row: usize) -> Option<u64> {
        match self {
            Self::InMemory(values) => {
                values.get(row).map(|value| value.as_ref().map_or(0, Bytes::len) as u64)
            }
            Self::OnDisk(kept) => kept.size(row),
        }
    }
}

struct Shared<K, V>(Mutex<Recent<K, Arc<OnceCell<Arc<V>>>>>);

impl<K: Hash + Eq + Clone, V> Shared<K, V> {
    fn new(budget: u64) -> Self {
        Self(Mutex::new(Recent::new(budget)))
    }

    /// `load` gives the value's size in bytes and the value. It runs only if the value is missing or gone.
    async fn get(
        &self,
        key: K,
        is_gone: impl Fn(&V) -> bool,
        load: impl Future<Output = Result<(u64, V)>>,
    ) -> Result<Arc<V>> {
        const EMPTY_BYTES: u64 = 1024;
        let cell = {
            let mut cells = self.0.lock();
            cells
                .get(&key)
                .filter(|cell| !cell.get().is_some_and(|value| is_gone(value)))
                .cloned()
                .unwrap_or_else(|| {
                    let cell = Arc::default();
                    cells.insert(key.clone(), Arc::clone(&cell), EMPTY_BYTES);
                    cell
                })
        };
        let value = cell.get_or_try_init(|| async {
            let (bytes, value) = load.await?;
            let mut cells = self.0.lock();
            // Two huge row groups must fit, or each batch near their border would load both again.
            let charged = (bytes + EMPTY_BYTES).min(cells.budget / 5 * 2);
            cells.insert(key, cell.clone(), charged);
            Ok(Arc::new(value))
        });
        value.await.cloned()
    }
}

//! Reads Parquet values. One value costs its whole column of a row group, so recent columns are kept,
//! and batches that need one at the same time share the work.

use std::{hash::Hash, sync::Arc};

use bytes::Bytes;
use parking_lot::Mutex;
use parquet::file::metadata::ParquetMetaData;
use tokio::sync::{OnceCell, Semaphore};

use crate::{
    Result, Sample,
    parquet_file::{self, Column},
    recent::Recent,
    storage::Object,
};

const FOOTER_BYTES: u64 = 64 << 20;
/// The most that is being fetched and decoded at once, in MiB, unless one column alone is more.
const LOADING_MIB: u32 = 96;

/// A file's location, size and generation.
type FileKey = (Vec<u8>, u64, u64);

pub(super) struct Cells {
    footers: Shared<FileKey, ParquetMetaData>,
    columns: Shared<(FileKey, u32, u32), Column>,
    loading: Semaphore,
}

impl Cells {
    pub fn new(budget: u64) -> Self {
        Self {
            footers: Shared::new(FOOTER_BYTES),
            columns: Shared::new(budget),
            loading: Semaphore::new(LOADING_MIB as usize),
        }
    }

    /// Keeps a column from being the next to go, and tells whether it is there or on its way.
    pub fn touch(&self, sample: &Sample, group: u32, column: u32) -> bool {
        let file = (sample.location.to_vec(), sample.file_size, sample.generation);
        self.columns.0.lock().get(&(file, group, column)).is_some()
    }

    pub async fn column(&self, object: &Object, group: u32, column: u32) -> Result<Arc<Column>> {
        let file = (object.location.to_vec(), object.size, object.generation);
        let load = async {
            let read_footer = async {
                parquet_file::read_footer(object).await.map(|footer| (footer.memory_size() as u64, footer))
            };
            let footer = self.footers.get(file.clone(), read_footer).await?;
            let (chunk, rows) = parquet_file::chunk(object, &footer, group, column)?;
            let bytes = chunk.uncompressed_size() as u64 + (rows * 3 * size_of::<Bytes>()) as u64;
            let _room = self.loading.acquire_many(((bytes >> 20) as u32).clamp(1, LOADING_MIB)).await;
            Ok((bytes, parquet_file::read_column(object, &footer, group, column).await?))
        };
        self.columns.get((file.clone(), group, column), load).await
    }
}

struct Shared<K, V>(Mutex<Recent<K, Arc<OnceCell<Arc<V>>>>>);

impl<K: Hash + Eq + Clone, V> Shared<K, V> {
    fn new(budget: u64) -> Self {
        Self(Mutex::new(Recent::new(budget)))
    }

    /// `load` gives the value's size in bytes and the value. It runs only if the value is missing.
    async fn get(&self, key: K, load: impl Future<Output = Result<(u64, V)>>) -> Result<Arc<V>> {
        const EMPTY_BYTES: u64 = 1024;
        let cell = {
            let mut cells = self.0.lock();
            cells.get(&key).cloned().unwrap_or_else(|| {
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

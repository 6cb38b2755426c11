//! Reads the bytes of samples for a worker.
//!
//! Samples come from clients, so every read goes through the [`Access`] rule, cached or not. A read
//! gives the whole sample or an error: never part of one.

mod cells;
mod place;
mod prefetch;

use std::{path::PathBuf, sync::Arc};

use bytes::Bytes;
use feedmill_proto::v1::Part;

pub use self::place::{bytes_fetched_ahead, field_bytes, image_bytes, sample_name};
use self::{cells::Cells, place::Place};
use crate::{
    Access, Error, Result, Sample, is_url, limits,
    storage::{DiskCache, open_unchanged, read_with_header},
    tar_header,
};

/// Make one per worker. Clones are cheap and share its caches.
#[derive(Clone)]
pub struct Reader {
    access: Access,
    disk_cache: Option<Arc<DiskCache>>,
    cells: Arc<Cells>,
}

/// Samples that are ready to be read, from any threads.
pub struct Batch {
    access: Access,
    samples: Vec<Sample>,
    fields: Vec<String>,
    /// For each sample, its image and then its fields, where they were fetched ahead.
    fetched: Vec<Option<Bytes>>,
}

impl Reader {
    /// Room for the window that a Parquet shuffle is in, and for other columns.
    pub const DEFAULT_PARQUET_CACHE: u64 = limits::SHUFFLE_WINDOW_BYTES / 4 * 5;

    pub fn new(access: Access) -> Self {
        Self { access, disk_cache: None, cells: Arc::new(Cells::new(Self::DEFAULT_PARQUET_CACHE)) }
    }

    /// Keeps up to `bytes` of remote data in `folder`, which one process may use at a time. Blocks.
    pub fn with_disk_cache(self, folder: impl Into<PathBuf>, bytes: u64) -> Result<Self> {
        Ok(Self { disk_cache: Some(Arc::new(DiskCache::open(&folder.into(), bytes)?)), ..self })
    }

    /// Keeps up to `bytes` of decoded Parquet row groups in memory, or two groups if they are larger.
    pub fn with_parquet_cache(self, bytes: u64) -> Self {
        Self { cells: Arc::new(Cells::new(bytes)), ..self }
    }

    /// Fetches the images that are remote or in Parquet, all at once. Other files are not touched yet.
    /// Open several batches at a time to hide a store's latency.
    pub async fn open(&self, samples: Vec<Sample>) -> Result<Batch> {
        self.open_with_fields(samples, Vec::new()).await
    }

    /// Like [`Reader::open`], and also readies the named fields for [`Batch::read_field`].
    pub async fn open_with_fields(&self, samples: Vec<Sample>, fields: Vec<String>) -> Result<Batch> {
        let fetched = prefetch::fetch(self, &samples, &fields).await?;
        Ok(Batch { access: self.access.clone(), samples, fields, fetched })
    }
}

impl Batch {
    pub fn samples(&self) -> &[Sample] {
        &self.samples
    }

    pub fn fields(&self) -> &[String] {
        &self.fields
    }

    /// The length of the image of sample `index`, if it was fetched ahead.
    pub fn fetched_bytes(&self, index: usize) -> Option<u64> {
        self.fetched[index * (1 + self.fields.len())].as_ref().map(|bytes| bytes.len() as u64)
    }

    /// Replaces the content of `buffer` with the encoded image of sample `index`. Blocks on the disk.
    pub fn read(&self, index: usize, buffer: &mut Vec<u8>) -> Result<()> {
        self.read_part(index, 0, self.samples[index].part.as_ref(), buffer).map(drop)
    }

    /// Replaces the content of `buffer` with a field of sample `index`, and tells whether it has one.
    /// `field` is an index into the fields that the batch was opened with.
    pub fn read_field(&self, index: usize, field: usize, buffer: &mut Vec<u8>) -> Result<bool> {
        buffer.clear();
        let part = self.samples[index].fields.get(&self.fields[field]);
        part.map_or(Ok(false), |part| self.read_part(index, 1 + field, Some(part), buffer))
    }

    fn read_part(
        &self,
        index: usize,
        slot: usize,
        part: Option<&Part>,
        buffer: &mut Vec<u8>,
    ) -> Result<bool> {
        buffer.clear();
        let sample = &self.samples[index];
        let location = &sample.location;
        let bytes = match Place::of(sample, part)? {
            Place::Inline(bytes) => Some(bytes),
            Place::Extent(extent) if !is_url(location) => {
                let file = open_unchanged(&self.access, location, sample.file_size)?;
                let header = &mut [0; tar_header::SIZE as usize][..extent.header().count()];
                read_with_header(&file, header, extent.content.clone(), buffer)
                    .map_err(|cause| Error::read(location, cause))?;
                extent.check_header(location, header).inspect_err(|_| buffer.clear())?;
                return Ok(true);
            }
            Place::Extent(_) | Place::Cell(_) => {
                self.fetched[index * (1 + self.fields.len()) + slot].as_ref()
            }
        };
        buffer.extend_from_slice(bytes.map_or(&[], |bytes| bytes));
        Ok(bytes.is_some())
    }
}

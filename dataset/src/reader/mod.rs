//! Reads the bytes of samples for a worker.
//!
//! Samples come from clients, so every read goes through the [`Access`] rule, cached or not. A read
//! gives the whole sample or an error: never part of one.

mod cells;
mod place;
mod prefetch;
mod scratch;

use std::{path::PathBuf, sync::Arc};

use feedmill_proto::v1::Part;

pub use self::place::{bytes_fetched_ahead, current_since, field_bytes, image_bytes, sample_name};
use self::{
    cells::Cells,
    place::{Extent, Place, check_label, label_range},
    prefetch::Fetched,
    scratch::Scratch,
};
use crate::{
    Access, Error, Gap, Required, Result, Sample,
    error::show,
    parquet_file::span,
    storage::{DiskCache, Listed, open_unchanged, read_range, read_with_header},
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
    fetched: Vec<Option<Fetched>>,
}

impl Reader {
    /// Room for 512 MiB of images, and for other columns.
    pub const DEFAULT_PARQUET_CACHE: u64 = 640 << 20;

    pub fn new(access: Access) -> Self {
        let scratch = Scratch::new(Scratch::usual_folder(), u64::MAX);
        Self {
            access,
            disk_cache: None,
            cells: Cells::new(Self::DEFAULT_PARQUET_CACHE, scratch.into()).into(),
        }
    }

    /// Keeps up to `bytes` of remote data in `folder`, which one process may use at a time. Blocks.
    pub fn with_disk_cache(self, folder: impl Into<PathBuf>, bytes: u64) -> Result<Self> {
        Ok(Self { disk_cache: Some(Arc::new(DiskCache::open(&folder.into(), bytes)?)), ..self })
    }

    /// Keeps up to `bytes` of decoded Parquet row groups in memory, or two groups if they are larger.
    pub fn with_parquet_cache(self, bytes: u64) -> Self {
        Self { cells: Cells::new(bytes, self.cells.scratch.clone()).into(), ..self }
    }

    /// Keeps up to `bytes` more of them in `folder`, and never more than half of its free space.
    /// By default that is `TMPDIR` or `/var/tmp`.
    pub fn with_scratch(self, folder: impl Into<PathBuf>, bytes: u64) -> Self {
        Self {
            cells: Cells::new(self.cells.memory, Scratch::new(folder.into(), bytes).into()).into(),
            ..self
        }
    }

    /// Fetches the images that are remote or come with their Parquet row group, all at once. Other files are not touched yet.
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
        match &self.fetched[index * (1 + self.fields.len())] {
            Some(Fetched::Value(bytes)) => Some(bytes.len() as u64),
            Some(Fetched::Span(_)) | None => None,
        }
    }

    /// What sample `index` lacks. The batch was opened with the required fields.
    pub fn gap(&self, index: usize, required: &Required) -> Option<Gap> {
        let sample = &self.samples[index];
        let fetched = &self.fetched[index * (1 + self.fields.len()) + 1..];
        required.gap(sample, |name| match sample.fields.get(name).map(|part| Place::of(sample, Some(part))) {
            Some(Ok(Place::Cell(cell))) => {
                cell.span.is_some_and(|span| !span.is_null)
                    || self
                        .fields
                        .iter()
                        .zip(fetched)
                        .any(|(field, value)| field == name && matches!(value, Some(Fetched::Value(_))))
            }
            other => other.is_some(),
        })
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
        let open = || open_unchanged(&self.access, location, sample.file_size, Listed::of_sample(sample));
        let failed = |cause| Error::read(location, cause);
        let bytes = match (Place::of(sample, part)?, &self.fetched[index * (1 + self.fields.len()) + slot]) {
            (Place::Inline(bytes), _) | (_, Some(Fetched::Value(bytes))) => bytes.clone(),
            (Place::Extent(extent), _) => {
                let file = open()?;
                if let Some(label) = label_range(sample)?.filter(|_| slot == 0) {
                    let mut found = Vec::new();
                    read_range(&file, label, &mut found).map_err(failed)?;
                    check_label(sample, &found)?;
                }
                let header = &mut [0; tar_header::SIZE as usize][..extent.header().count()];
                read_with_header(&file, header, extent.content.clone(), buffer).map_err(failed)?;
                extent.check_header(location, header).inspect_err(|_| buffer.clear())?;
                return Ok(true);
            }
            (Place::Cell(cell), fetched) => {
                let Some(span) = cell.span.filter(|span| !span.is_null) else { return Ok(false) };
                let bytes = match fetched {
                    Some(Fetched::Span(bytes)) => bytes.clone(),
                    _ if span.size == 0 => return Ok(true),
                    _ => {
                        let mut bytes = Vec::new();
                        read_range(&open()?, Extent::of_span(&span).content, &mut bytes).map_err(failed)?;
                        bytes.into()
                    }
                };
                span::value(&span, bytes).ok_or_else(|| Error::Rewritten { place: show(location) })?
            }
        };
        buffer.extend_from_slice(&bytes);
        Ok(true)
    }
}

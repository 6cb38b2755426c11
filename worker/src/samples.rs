//! Samples as the engine reads them, in runs that bound what is fetched ahead.

use std::{iter, sync::Arc};

use bytes::Bytes;
use feedmill_dataset::{Batch, Gap, Reader, Required, Sample, bytes_fetched_ahead, image_bytes};
use feedmill_engine::{Prepared, ReadError, SampleError, Samples};
use feedmill_pipeline::SampleKey;

pub(crate) type Keyed = (SampleKey, Sample);

/// Cuts samples into runs within both limits. A sample that alone is past them gets a run of its own.
pub(crate) fn runs(
    samples: impl Iterator<Item = Keyed>,
    most_rows: usize,
    most_bytes: u64,
) -> impl Iterator<Item = Vec<Keyed>> {
    let mut samples = samples.peekable();
    iter::from_fn(move || {
        let (mut run, mut bytes) = (Vec::new(), 0);
        while let Some(next) = samples.next_if(|(_, sample)| {
            bytes += bytes_fetched_ahead(sample);
            run.is_empty() || (run.len() < most_rows && bytes <= most_bytes)
        }) {
            run.push(next);
        }
        Some(run).filter(|run| !run.is_empty())
    })
}

pub(crate) struct OpenSamples {
    pub batch: Batch,
    keys: Vec<SampleKey>,
    /// What each sample lacks. The engine gets an empty file for such a one, so that it is mixed into no other.
    gaps: Vec<Option<Gap>>,
}

impl OpenSamples {
    pub async fn open(
        run: Vec<Keyed>,
        fields: Vec<String>,
        required: &Required,
        reader: &Reader,
    ) -> feedmill_dataset::Result<Self> {
        let (keys, samples) = run.into_iter().unzip();
        let batch = reader.open_with_fields(samples, fields).await?;
        let gaps = (0..batch.samples().len()).map(|index| batch.gap(index, required)).collect();
        Ok(Self { batch, keys, gaps })
    }

    /// What a sample lacks, given the engine's `result`. A failure of storage is never taken for that.
    pub fn gap(&self, index: usize, result: &Result<Prepared, SampleError>) -> Option<&Gap> {
        self.gaps[index].as_ref().filter(|_| !matches!(result, Err(SampleError::Unreadable(_))))
    }

    /// For each sample, each field, if it has that. Blocks on the disk.
    pub fn read_fields(&self) -> feedmill_dataset::Result<Vec<Option<Bytes>>> {
        let width = self.batch.fields().len();
        let read = |slot| {
            let mut value = Vec::new();
            Ok(self.batch.read_field(slot / width, slot % width, &mut value)?.then(|| value.into()))
        };
        (0..self.keys.len() * width).map(read).collect()
    }
}

impl Samples for OpenSamples {
    fn count(&self) -> usize {
        self.keys.len()
    }

    fn key(&self, index: usize) -> SampleKey {
        self.keys[index]
    }

    fn label(&self, index: usize) -> Option<i64> {
        self.batch.samples()[index].label
    }

    fn size(&self, index: usize) -> u64 {
        let fetched = self.batch.fetched_bytes(index);
        fetched.unwrap_or_else(|| image_bytes(&self.batch.samples()[index]))
    }

    fn read(&self, index: usize, into: &mut Vec<u8>) -> Result<(), ReadError> {
        self.batch.read(index, into)?;
        if self.gaps[index].is_some() {
            into.clear();
        }
        Ok(())
    }
}

/// The sample at an index, as a batch of its own.
pub(crate) struct OneSample(pub Arc<OpenSamples>, pub usize);

impl Samples for OneSample {
    fn count(&self) -> usize {
        1
    }

    fn key(&self, _: usize) -> SampleKey {
        self.0.key(self.1)
    }

    fn label(&self, _: usize) -> Option<i64> {
        self.0.label(self.1)
    }

    fn size(&self, _: usize) -> u64 {
        self.0.size(self.1)
    }

    fn read(&self, _: usize, into: &mut Vec<u8>) -> Result<(), ReadError> {
        self.0.read(self.1, into)
    }
}

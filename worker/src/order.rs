//! An order's samples as the engine reads them, and the engine's results as a client is told them.

use bytes::Bytes;
use feedmill_dataset::{Batch, ErrorKind, Reader, sample_name};
use feedmill_engine::{Prepared, ReadError, SampleError, Samples};
use feedmill_pipeline::SampleKey;
use feedmill_proto::v1::{BadSample, WorkOrder};
use tonic::{Code, Status};

pub(crate) struct OrderedSamples {
    batch: Batch,
    keys: Vec<SampleKey>,
}

impl OrderedSamples {
    pub async fn open(
        WorkOrder { seed, epoch, rows, .. }: WorkOrder,
        reader: &Reader,
    ) -> Result<Self, Status> {
        let keys = rows.iter().map(|row| SampleKey { seed, epoch, position: row.position }).collect();
        let samples: Option<Vec<_>> = rows.into_iter().map(|row| row.sample).collect();
        let samples = samples.ok_or_else(|| Status::invalid_argument("a row of the order has no sample"))?;
        let batch = reader.open(samples).await.map_err(|error| unreadable(error.into()))?;
        Ok(Self { batch, keys })
    }

    /// The bad samples, and the others' data in the order in which it is sent.
    pub fn sort_out(
        &self,
        results: Vec<Result<Prepared, SampleError>>,
    ) -> Result<(Vec<BadSample>, Vec<Bytes>), Status> {
        let mut bad_samples = Vec::new();
        let mut good = Vec::with_capacity(results.len());
        for (row, (result, sample)) in results.into_iter().zip(self.batch.samples()).enumerate() {
            match result {
                Ok(prepared) => good.push(prepared.outputs),
                Err(SampleError::Unreadable(error)) => return Err(unreadable(error)),
                Err(SampleError::Undecodable(verdict)) => bad_samples.push(BadSample {
                    row: row as u32,
                    id: sample.id,
                    name: sample_name(sample),
                    cause: verdict.to_string(),
                }),
            }
        }
        let mut data = Vec::with_capacity(good.len());
        for output in 0..good.first().map_or(0, Vec::len) {
            good.iter_mut().for_each(|outputs| data.append(&mut outputs[output]));
        }
        Ok((bad_samples, data))
    }
}

impl Samples for OrderedSamples {
    fn count(&self) -> usize {
        self.keys.len()
    }

    fn key(&self, index: usize) -> SampleKey {
        self.keys[index]
    }

    fn size(&self, index: usize) -> u64 {
        // For a whole file, `file_size` is the figure that the reader holds the client to.
        let sample = &self.batch.samples()[index];
        if sample.part.is_none() { sample.file_size } else { sample.size }
    }

    fn read(&self, index: usize, into: &mut Vec<u8>) -> Result<(), ReadError> {
        Ok(self.batch.read(index, into)?)
    }
}

/// After `Aborted` a client asks a few times more, since this machine's view of the storage may be at fault.
fn unreadable(error: ReadError) -> Status {
    let code = match error.downcast_ref().map(feedmill_dataset::Error::kind) {
        Some(ErrorKind::Denied) => Code::PermissionDenied,
        Some(ErrorKind::Invalid) => Code::InvalidArgument,
        Some(ErrorKind::NotFound | ErrorKind::Changed | ErrorKind::Storage) | None => Code::Aborted,
    };
    Status::new(code, error.to_string())
}

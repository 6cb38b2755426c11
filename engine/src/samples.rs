//! What the engine takes and gives for a batch.

use std::error::Error;

use bytes::Bytes;
use feedmill_pipeline::SampleKey;

pub type ReadError = Box<dyn Error + Send + Sync>;

/// The encoded images of a batch. The engine reads each on one of its own threads, just before it is needed.
pub trait Samples: Send + Sync {
    fn count(&self) -> usize;
    fn key(&self, index: usize) -> SampleKey;
    fn label(&self, index: usize) -> Option<i64>;
    /// The file's length in bytes, which is budgeted before it is read.
    fn size(&self, index: usize) -> u64;
    /// Replaces the content of `into` with the file. It may block, and may be called twice for one sample.
    fn read(&self, index: usize, into: &mut Vec<u8>) -> Result<(), ReadError>;
}

/// Files that are already in memory. They have no labels.
#[derive(Debug, Clone)]
pub struct InMemory(pub Vec<(SampleKey, Bytes)>);

impl Samples for InMemory {
    fn count(&self) -> usize {
        self.0.len()
    }

    fn key(&self, index: usize) -> SampleKey {
        self.0[index].0
    }

    fn label(&self, _: usize) -> Option<i64> {
        None
    }

    fn size(&self, index: usize) -> u64 {
        self.0[index].1.len() as u64
    }

    fn read(&self, index: usize, into: &mut Vec<u8>) -> Result<(), ReadError> {
        self.0[index].1[..].clone_into(into);
        Ok(())
    }
}

/// One sample's tensors.
#[derive(Debug, Clone, Default)]
pub struct Prepared {
    /// For each of the plan's image and computed outputs, pieces whose concatenation is the tensor.
    ///
    /// They point into read-back memory, which is reused once they and their neighbours are dropped.
    pub outputs: Vec<Vec<Bytes>>,
    pub shapes: Vec<Vec<usize>>,
}

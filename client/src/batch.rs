//! What a loader yields.

use std::{fmt, ops::AddAssign, sync::Arc, time::Duration};

use feedmill_pipeline::{Content, DType, Layout, PlannedOutput, Table};
use rayon::prelude::*;

use crate::{BadSample, Error, Memory, Position, buffers::Buffer};

#[derive(Debug)]
pub struct Batch {
    /// One for each of the pipeline's outputs, in its order.
    pub tensors: Vec<Tensor>,
    /// Each row's place in the manifest.
    pub ids: Vec<u64>,
    /// False for padding and for substitutes: rows that hold a real sample, but are not to be counted.
    pub valid: Vec<bool>,
    /// The files that were skipped for this batch.
    pub bad_samples: Vec<BadSample>,
    /// Where the job goes on after this batch. The epoch is the batch's own.
    pub next: Position,
    pub times: StageTimes,
}

impl Batch {
    pub fn rows(&self) -> usize {
        self.ids.len()
    }

    pub fn tensor(&self, name: &str) -> Option<&Tensor> {
        self.tensors.iter().find(|tensor| tensor.name() == name)
    }
}

/// Where batches spent their time. Many are on their way at once, so sums can exceed the time that passed.
#[derive(Debug, Clone, Copy, Default)]
pub struct StageTimes {
    /// On the worker, waiting for memory.
    pub queued: Duration,
    /// On the worker, being read, decoded and transformed.
    pub prepare: Duration,
    pub transfer: Duration,
    pub look_up: Duration,
}

impl StageTimes {
    pub fn by_name(self) -> [(&'static str, Duration); 4] {
        let Self { queued, prepare, transfer, look_up } = self;
        [("queued", queued), ("prepare", prepare), ("transfer", transfer), ("look_up", look_up)]
    }
}

impl AddAssign for StageTimes {
    fn add_assign(&mut self, other: Self) {
        self.queued += other.queued;
        self.prepare += other.prepare;
        self.transfer += other.transfer;
        self.look_up += other.look_up;
    }
}

/// One output of a batch: contiguous, little-endian and in C order. It owns its memory until it is dropped.
pub struct Tensor {
    output: Arc<PlannedOutput>,
    rows: usize,
    buffer: Buffer,
    looked_up: bool,
}

impl Tensor {
    /// A tensor in the form in which it travels.
    pub(crate) fn compact(output: Arc<PlannedOutput>, rows: usize, buffer: Buffer) -> Self {
        Self { output, rows, buffer, looked_up: false }
    }

    pub fn name(&self) -> &str {
        &self.output.name
    }

    /// The type of [`Self::bytes`]: `U8` while there is a [`Self::table`], and otherwise the declared one.
    pub fn dtype(&self) -> DType {
        if self.table().is_some() { DType::U8 } else { self.output.dtype }
    }

    /// Rows first.
    pub fn shape(&self) -> Vec<usize> {
        [&[self.rows], self.output.shape.as_slice()].concat()
    }

    /// The table that is still to be applied for the declared type, and the layout that says where channels lie.
    pub fn table(&self) -> Option<(&Table, Layout)> {
        table_of(&self.output).filter(|_| !self.looked_up)
    }

    pub fn bytes(&self) -> &[u8] {
        self.buffer.bytes()
    }

    pub fn bytes_mut(&mut self) -> &mut [u8] {
        self.buffer.bytes_mut()
    }

    /// The bytes of each row.
    pub fn rows(&self) -> impl ExactSizeIterator<Item = &[u8]> {
        self.bytes().chunks_exact(self.output.elements() * self.dtype().size())
    }

    /// The allocation at whose start the bytes lie.
    pub fn memory(&self) -> &dyn Memory {
        self.buffer.memory()
    }

    /// A copy in the declared type. It blocks while a pool of threads does the work.
    pub fn to_declared(&self) -> Vec<u8> {
        let mut declared = vec![0; self.rows * self.output.elements() * self.output.dtype.size()];
        self.write_declared(&mut declared);
        declared
    }

    /// Changes to the declared type, in `buffer`, away from the async threads.
    pub(crate) async fn look_up(self, mut buffer: Buffer) -> Result<Self, Error> {
        let (done, result) = tokio::sync::oneshot::channel();
        rayon::spawn(move || {
            self.write_declared(buffer.bytes_mut());
            let _ = done.send(Self { buffer, looked_up: true, ..self });
        });
        result.await.map_err(|_| Error::Stopped)
    }

    fn write_declared(&self, out: &mut [u8]) {
        let Some((table, layout)) = self.table() else { return out.copy_from_slice(self.bytes()) };
        let elements = self.output.elements();
        let rows = self.bytes().par_chunks(elements).zip(out.par_chunks_mut(elements * table.dtype().size()));
        rows.for_each(|(pixels, out)| table.look_up(layout, pixels, out));
    }
}

impl fmt::Debug for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}{:?}", self.name(), self.dtype().name(), self.shape())
    }
}

pub(crate) fn table_of(output: &PlannedOutput) -> Option<(&Table, Layout)> {
    match &output.content {
        Content::Image(image) => image.table.as_ref().map(|table| (table, image.layout)),
        Content::Label => None,
    }
}

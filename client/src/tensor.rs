//! One output of a batch, whose rows have one shape or each its own.

use std::{fmt, ops::Range, sync::Arc};

use feedmill_pipeline::{Content, DType, Layout, PlannedOutput, Table};
use feedmill_proto::v1::RowShapes;
use rayon::prelude::*;

use crate::{Error, Memory, buffers::Buffer};

/// Up to so many elements, looking them up takes less time than waking another thread.
const FEW_ELEMENTS: usize = 256 << 10;
/// More than any row has. It keeps sums of rows from overflowing.
const ROW_ELEMENTS: usize = 1 << 34;

/// One output of a batch: contiguous, little-endian and in C order. It owns its memory until it is dropped.
///
/// Where the output [varies](Self::varies), its rows follow each other without padding.
pub struct Tensor {
    output: Arc<PlannedOutput>,
    rows: Rows,
    buffer: Buffer,
    looked_up: bool,
}

/// Where a tensor's rows lie, in elements.
pub(crate) enum Rows {
    Alike {
        count: usize,
        elements: usize,
    },
    /// `starts` also has the end of the last row. A row without a shape is empty.
    Varying {
        shapes: Vec<Option<Vec<usize>>>,
        starts: Vec<usize>,
    },
}

impl Rows {
    /// The rows of `output` once those at `places` have the `reported` shapes, and the others keep theirs.
    /// `None` if the report does not fit.
    pub fn varying(
        output: &PlannedOutput,
        count: usize,
        earlier: Option<&Tensor>,
        places: impl ExactSizeIterator<Item = usize>,
        reported: &RowShapes,
    ) -> Option<Self> {
        let mut shapes = match earlier.map(|tensor| &tensor.rows) {
            Some(Self::Varying { shapes, .. }) => shapes.clone(),
            _ => vec![None; count],
        };
        (reported.lengths.len() == places.len() * output.shape.len()).then_some(())?;
        let mut missing = reported.missing.iter().peekable();
        for (index, (place, lengths)) in places.zip(reported.lengths.chunks(output.shape.len())).enumerate() {
            let shape: Vec<_> = lengths.iter().map(|&length| length as usize).collect();
            let elements = shape.iter().try_fold(1usize, |product, &length| product.checked_mul(length))?;
            let as_planned =
                shape.iter().zip(&output.shape).all(|(&length, &planned)| planned == 0 || planned == length);
            (as_planned && elements <= ROW_ELEMENTS).then_some(())?;
            shapes[place] = missing.next_if(|&&row| row as usize == index).is_none().then_some(shape);
        }
        let mut starts = vec![0];
        for (row, shape) in shapes.iter().enumerate() {
            starts.push(starts[row] + shape.as_ref().map_or(0, |shape| shape.iter().product()));
        }
        Some(Self::Varying { shapes, starts })
    }

    fn count(&self) -> usize {
        match self {
            Self::Alike { count, .. } => *count,
            Self::Varying { shapes, .. } => shapes.len(),
        }
    }

    pub fn elements(&self) -> usize {
        self.start(self.count())
    }

    fn start(&self, row: usize) -> usize {
        match self {
            Self::Alike { elements, .. } => row * elements,
            Self::Varying { starts, .. } => starts[row],
        }
    }
}

impl Tensor {
    /// A tensor in the form in which it travels, with the rows that `earlier` has.
    pub(crate) fn compact(
        output: Arc<PlannedOutput>,
        rows: Rows,
        buffer: Buffer,
        earlier: Option<&Self>,
    ) -> Self {
        let mut tensor = Self { output, rows, buffer, looked_up: false };
        for (row, bytes) in earlier.into_iter().flat_map(Self::rows).enumerate() {
            if let Some(start) = tensor.row_mut(row).get_mut(..bytes.len()) {
                start.copy_from_slice(bytes);
            }
        }
        tensor
    }

    pub fn name(&self) -> &str {
        &self.output.name
    }

    /// The type of [`Self::bytes`]: `U8` while there is a [`Self::table`], and otherwise the declared one.
    pub fn dtype(&self) -> DType {
        if self.table().is_some() { DType::U8 } else { self.output.dtype }
    }

    /// Rows first. A length that varies is 0.
    pub fn shape(&self) -> Vec<usize> {
        [&[self.rows.count()], self.output.shape.as_slice()].concat()
    }

    /// Whether each row has a shape of its own.
    pub fn varies(&self) -> bool {
        matches!(self.rows, Rows::Varying { .. })
    }

    /// Each row's shape. `None` stands for an empty row: a field that its sample lacks, or a sent image that is bad.
    pub fn row_shapes(&self) -> impl ExactSizeIterator<Item = Option<&[usize]>> {
        (0..self.rows.count()).map(|row| match &self.rows {
            Rows::Alike { .. } => Some(self.output.shape.as_slice()),
            Rows::Varying { shapes, .. } => shapes[row].as_deref(),
        })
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
        (0..self.rows.count()).map(|row| &self.bytes()[self.place_of(row)])
    }

    pub(crate) fn row_mut(&mut self, row: usize) -> &mut [u8] {
        let place = self.place_of(row);
        &mut self.bytes_mut()[place]
    }

    fn place_of(&self, row: usize) -> Range<usize> {
        let size = self.dtype().size();
        self.rows.start(row) * size..self.rows.start(row + 1) * size
    }

    /// The allocation at whose start the bytes lie.
    pub fn memory(&self) -> &dyn Memory {
        self.buffer.memory()
    }

    /// A copy in the declared type. It blocks while a pool of threads does the work.
    pub fn to_declared(&self) -> Vec<u8> {
        let mut declared = vec![0; self.rows.elements() * self.output.dtype.size()];
        self.write_declared(&mut declared);
        declared
    }

    /// Changes to the declared type, in `buffer`. All but small tensors do so away from the async threads.
    pub(crate) async fn look_up(self, mut buffer: Buffer) -> Result<Self, Error> {
        let is_small = self.rows.elements() <= FEW_ELEMENTS;
        let change = move || {
            self.write_declared(buffer.bytes_mut());
            Self { buffer, looked_up: true, ..self }
        };
        if is_small {
            return Ok(change());
        }
        let (done, result) = tokio::sync::oneshot::channel();
        rayon::spawn(move || drop(done.send(change())));
        result.await.map_err(|_| Error::Stopped)
    }

    fn write_declared(&self, mut out: &mut [u8]) {
        let Some((table, layout)) = self.table() else { return out.copy_from_slice(self.bytes()) };
        let rows = self.rows().filter(|pixels| !pixels.is_empty());
        let rows =
            rows.map(|pixels| Some((pixels, out.split_off_mut(..pixels.len() * table.dtype().size())?)));
        let rows: Vec<_> = rows.collect::<Option<_>>().expect("there is room for every row");
        let look_up = |(pixels, out): (&[u8], &mut [u8])| table.look_up(layout, pixels, out);
        if self.rows.elements() <= FEW_ELEMENTS {
            rows.into_iter().for_each(look_up);
        } else {
            rows.into_par_iter().for_each(look_up);
        }
    }
}

impl fmt::Debug for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}{:?}", self.name(), self.dtype().name(), self.shape())
    }
}

pub(crate) fn table_of(output: &PlannedOutput) -> Option<(&Table, Layout)> {
    let Content::Image(image) = &output.content else { return None };
    image.table.as_ref().map(|table| (table, image.layout))
}

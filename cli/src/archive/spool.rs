//! The arrays of an archive, while their rows gather in nameless files.

use std::{
    fs::File,
    io::{self, BufReader, BufWriter, Read, Seek, Write},
    path::Path,
    sync::Weak,
};

use feedmill_client::Tensor;
use feedmill_pipeline::{Content, DType, Layout, PlannedOutput, Table};
use indicatif::ProgressBar;

use super::BUFFER_BYTES;

/// An output whose shape varies is stored flat, with its rows' shapes in an array of their own.
pub(super) struct Stored {
    pub elements: Spool,
    pub shapes: Option<Spool>,
}

/// An array that is being gathered.
pub(super) struct Spool {
    name: String,
    dtype: DType,
    /// The shape of a row. Without it, the array is flat.
    row_shape: Option<Vec<usize>>,
    /// Present if the file holds pixels that are still to be looked up. Only rows of one shape are.
    table: Option<(Table, Layout)>,
    rows: usize,
    file: BufWriter<File>,
}

/// All the rows of one array.
pub(super) struct Array {
    pub name: String,
    pub dtype: DType,
    pub shape: Vec<usize>,
    table: Option<(Table, Layout)>,
    file: File,
    /// It is gone when nobody waits for the archive any more.
    bar: Weak<ProgressBar>,
}

pub(super) fn shapes_name(output: &PlannedOutput) -> String {
    format!("{}_shapes", output.name)
}

impl Stored {
    pub fn new(output: &PlannedOutput, folder: &Path) -> io::Result<Self> {
        let row_shape = (!output.shape.contains(&0)).then(|| output.shape.clone());
        let mut elements = Spool::new(output.name.clone(), output.dtype, row_shape, folder)?;
        if let (Content::Image(image), false) = (&output.content, output.shape.contains(&0)) {
            elements.table = image.table.clone().map(|table| (table, image.layout));
        }
        let shapes = || Spool::of_integers(shapes_name(output), vec![output.shape.len()], folder);
        Ok(Self { elements, shapes: output.shape.contains(&0).then(shapes).transpose()? })
    }

    pub fn append(&mut self, tensor: &Tensor, valid: &[bool]) -> io::Result<()> {
        let (planned, mut declared) = (tensor.shape(), Vec::new());
        for ((row, shape), _) in
            tensor.rows().zip(tensor.row_shapes()).zip(valid).filter(|(_, valid)| **valid)
        {
            match tensor.table().filter(|_| tensor.varies() && !row.is_empty()) {
                Some((table, layout)) => {
                    declared.resize(row.len() * table.dtype().size(), 0);
                    table.look_up(layout, row, &mut declared);
                    self.elements.push(&declared)?;
                }
                None => self.elements.push(row)?,
            }
            if let Some(shapes) = &mut self.shapes {
                let lengths = shape.unwrap_or(&planned[1..]).iter();
                shapes.push(&Vec::from_iter(lengths.flat_map(|&length| (length as i64).to_le_bytes())))?;
            }
        }
        Ok(())
    }
}

impl Spool {
    fn new(name: String, dtype: DType, row_shape: Option<Vec<usize>>, folder: &Path) -> io::Result<Self> {
        let file = BufWriter::with_capacity(BUFFER_BYTES, tempfile::tempfile_in(folder)?);
        Ok(Self { name, dtype, row_shape, table: None, rows: 0, file })
    }

    pub fn of_integers(name: String, row_shape: Vec<usize>, folder: &Path) -> io::Result<Self> {
        Self::new(name, DType::I64, Some(row_shape), folder)
    }

    pub fn push(&mut self, row: &[u8]) -> io::Result<()> {
        self.rows += 1;
        self.file.write_all(row)
    }

    pub fn into_array(self, bar: Weak<ProgressBar>) -> io::Result<Array> {
        let mut file = self.file.into_inner()?;
        let shape = match self.row_shape {
            Some(row_shape) => [vec![self.rows], row_shape].concat(),
            None => vec![file.stream_position()? as usize / self.dtype.size()],
        };
        file.rewind()?;
        Ok(Array { name: self.name, dtype: self.dtype, shape, table: self.table, file, bar })
    }
}

impl Array {
    pub fn bytes(&self) -> u64 {
        (self.shape.iter().product::<usize>() * self.dtype.size()) as u64
    }

    /// Writes the data in the declared type.
    pub fn write_to(self, out: &mut impl Write) -> io::Result<()> {
        let mut left = self.bytes() as usize;
        let mut file = BufReader::with_capacity(BUFFER_BYTES, self.file);
        let mut pixels = vec![0; self.shape[1..].iter().product()];
        let mut piece =
            vec![0; if self.table.is_some() { pixels.len() * self.dtype.size() } else { BUFFER_BYTES }];
        while left > 0 {
            piece.truncate(left);
            if let Some((table, layout)) = &self.table {
                file.read_exact(&mut pixels)?;
                table.look_up(*layout, &pixels, &mut piece);
            } else {
                file.read_exact(&mut piece)?;
            }
            out.write_all(&piece)?;
            left -= piece.len();
            self.bar.upgrade().ok_or(io::ErrorKind::Interrupted)?.inc(piece.len() as u64);
        }
        Ok(())
    }
}

//! Stores a run's valid rows as one array per output, without holding them in memory.
//!
//! Both formats want each array in one piece, after its length. So rows gather in nameless files, in their
//! compact form, and the archive is put together at the end. It gets its name only when it is whole.

mod npz;
mod safetensors;

use std::{
    fs::{File, Permissions},
    io::{self, BufReader, BufWriter, Read, Seek, Write},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    sync::{Arc, Weak},
};

use anyhow::{Context, bail, ensure};
use feedmill_client::Batch;
use feedmill_pipeline::{Content, DType, ImageOutput, Plan, PlannedOutput};
use indicatif::ProgressBar;

use crate::terminal;

const BUFFER_BYTES: usize = 1 << 20;

type WriteArchive = fn(&mut BufWriter<File>, Vec<Array>) -> io::Result<()>;

pub(crate) struct Archive {
    path: PathBuf,
    folder: PathBuf,
    write: WriteArchive,
    /// One for each output, and the last for the ids.
    spools: Vec<(PlannedOutput, BufWriter<File>)>,
    rows: usize,
}

impl Archive {
    /// Fails now if the archive could not be written later.
    pub fn create(path: &Path, plan: &Plan) -> anyhow::Result<Self> {
        let write: WriteArchive = match path.extension().map(|end| end.to_ascii_lowercase()) {
            Some(end) if end == "npz" => npz::write,
            Some(end) if end == "safetensors" => {
                let reserved = plan.outputs().iter().any(|output| output.name == safetensors::RESERVED_NAME);
                ensure!(
                    !reserved,
                    "safetensors reserves the name {:?}; rename that output",
                    safetensors::RESERVED_NAME
                );
                safetensors::write
            }
            _ => bail!("cannot tell the format of {}; end its name in .npz or .safetensors", path.display()),
        };
        ensure!(!path.is_dir(), "{} is a folder; name a file", path.display());
        let folder = std::path::absolute(path)?.with_file_name("");
        let ids = PlannedOutput {
            name: "ids".into(),
            dtype: DType::I64,
            shape: Vec::new(),
            content: Content::Label,
        };
        let spools = plan.outputs().iter().cloned().chain([ids]).map(|output| {
            Ok((output, BufWriter::with_capacity(BUFFER_BYTES, tempfile::tempfile_in(&folder)?)))
        });
        let spools = spools.collect::<io::Result<_>>().with_context(|| cannot_write(path))?;
        Ok(Self { path: path.to_owned(), folder, write, spools, rows: 0 })
    }

    /// Takes a batch in the compact form.
    pub fn append(&mut self, batch: &Batch) -> anyhow::Result<()> {
        let ids: Vec<u8> = batch.ids.iter().flat_map(|id| id.to_le_bytes()).collect();
        let columns = batch.tensors.iter().map(|tensor| tensor.bytes()).chain([ids.as_slice()]);
        for ((_, spool), column) in self.spools.iter_mut().zip(columns) {
            let rows = column.chunks(column.len() / batch.rows()).zip(&batch.valid);
            for (row, _) in rows.filter(|(_, valid)| **valid) {
                spool.write_all(row).with_context(|| cannot_write(&self.path))?;
            }
        }
        self.rows += batch.valid.iter().filter(|valid| **valid).count();
        Ok(())
    }

    /// Dropping the future leaves no file behind.
    pub async fn finish(self) -> anyhow::Result<()> {
        let path = self.path.clone();
        self.assemble().await.with_context(|| cannot_write(&path))
    }

    async fn assemble(self) -> io::Result<()> {
        // The umask applies, as to any new file.
        let partial = tempfile::Builder::new()
            .prefix(".feedmill-")
            .permissions(Permissions::from_mode(0o666))
            .tempfile_in(&self.folder)?;
        let (file, partial_path) = partial.into_parts();
        let row_bytes: usize = self.spools.iter().map(|(output, _)| row_bytes(output)).sum();
        let bar = Arc::new(terminal::bar("writing", (self.rows * row_bytes) as u64));

        let arrays = self.spools.into_iter().map(|(output, spool)| {
            let mut spool = spool.into_inner()?;
            spool.rewind()?;
            Ok(Array { output, rows: self.rows, spool, bar: Arc::downgrade(&bar) })
        });
        let arrays = arrays.collect::<io::Result<_>>()?;
        let write = move || {
            let mut file = BufWriter::with_capacity(BUFFER_BYTES, file);
            (self.write)(&mut file, arrays)?;
            file.into_inner()?.sync_all()
        };
        tokio::task::spawn_blocking(write).await??;
        Ok(partial_path.persist(&self.path)?)
    }
}

/// All the rows of one output.
struct Array {
    output: PlannedOutput,
    rows: usize,
    spool: File,
    /// It is gone when nobody waits for the archive any more.
    bar: Weak<ProgressBar>,
}

impl Array {
    fn shape(&self) -> Vec<usize> {
        [&[self.rows], self.output.shape.as_slice()].concat()
    }

    fn bytes(&self) -> u64 {
        (self.rows * row_bytes(&self.output)) as u64
    }

    /// Writes the data in the declared type.
    fn write_to(self, out: &mut impl Write) -> io::Result<()> {
        let mut spool = BufReader::with_capacity(BUFFER_BYTES, self.spool);
        let (mut pixels, mut row) = (vec![0; self.output.elements()], vec![0; row_bytes(&self.output)]);
        for _ in 0..self.rows {
            if let Content::Image(ImageOutput { table: Some(table), layout, .. }) = &self.output.content {
                spool.read_exact(&mut pixels)?;
                table.look_up(*layout, &pixels, &mut row);
            } else {
                spool.read_exact(&mut row)?;
            }
            out.write_all(&row)?;
            self.bar.upgrade().ok_or(io::ErrorKind::Interrupted)?.inc(row.len() as u64);
        }
        Ok(())
    }
}

fn row_bytes(output: &PlannedOutput) -> usize {
    output.elements() * output.dtype.size()
}

fn cannot_write(path: &Path) -> String {
    format!("cannot write {}", path.display())
}

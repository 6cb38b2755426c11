//! Stores a run's valid rows as one array per output, without holding them in memory.
//!
//! Both formats want each array in one piece, after its length. So rows gather in nameless files, in their
//! compact form, and the archive is put together at the end. It gets its name only when it is whole.

mod npz;
mod safetensors;
mod spool;

use std::{
    fs::File,
    io::{self, BufWriter},
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, bail, ensure};
use feedmill_client::Batch;
use feedmill_dataset::WholeFile;
use feedmill_pipeline::Plan;

use self::spool::{Array, Spool, Stored, shapes_name};
use crate::{
    output::{self, cannot_write},
    terminal,
};

const BUFFER_BYTES: usize = 1 << 20;

type WriteArchive = fn(&mut BufWriter<File>, Vec<Array>) -> io::Result<()>;

pub(crate) struct Archive {
    path: PathBuf,
    write: WriteArchive,
    /// One for each output.
    outputs: Vec<Stored>,
    ids: Spool,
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
        output::check(path)?;
        let folder = WholeFile::create(path).with_context(|| cannot_write(path))?.folder();
        for output in plan.outputs().iter().filter(|output| output.shape.contains(&0)) {
            let name = shapes_name(output);
            ensure!(
                plan.outputs().iter().all(|other| other.name != name),
                "the name {name:?} is needed for the shapes of {:?}; rename one of these outputs",
                output.name
            );
        }
        let outputs = plan.outputs().iter().map(|output| Stored::new(output, &folder));
        let outputs = outputs.collect::<io::Result<_>>().with_context(|| cannot_write(path))?;
        let ids =
            Spool::of_integers("ids".into(), Vec::new(), &folder).with_context(|| cannot_write(path))?;
        Ok(Self { path: path.to_owned(), write, outputs, ids })
    }

    /// Takes a batch in the compact form.
    pub fn append(&mut self, batch: &Batch) -> anyhow::Result<()> {
        let mut append = || {
            for (stored, tensor) in self.outputs.iter_mut().zip(&batch.tensors) {
                stored.append(tensor, &batch.valid)?;
            }
            let mut ids = batch.ids.iter().zip(&batch.valid).filter(|(_, valid)| **valid);
            ids.try_for_each(|(id, _)| self.ids.push(&id.to_le_bytes()))
        };
        append().with_context(|| cannot_write(&self.path))
    }

    /// Dropping the future leaves no file behind.
    pub async fn finish(self) -> anyhow::Result<()> {
        let path = self.path.clone();
        self.assemble().await.with_context(|| cannot_write(&path))
    }

    async fn assemble(self) -> io::Result<()> {
        let whole = WholeFile::create(&self.path)?;
        let file = whole.draft().try_clone()?;
        let bar = Arc::new(terminal::bar("writing", 0));
        let spools =
            self.outputs.into_iter().flat_map(|stored| [Some(stored.elements), stored.shapes]).flatten();
        let arrays = spools.chain([self.ids]).map(|spool| spool.into_array(Arc::downgrade(&bar)));
        let arrays: Vec<_> = arrays.collect::<io::Result<_>>()?;
        bar.set_length(arrays.iter().map(Array::bytes).sum());
        let write = move || {
            let mut file = BufWriter::with_capacity(BUFFER_BYTES, file);
            (self.write)(&mut file, arrays)?;
            file.into_inner()?.sync_all()
        };
        tokio::task::spawn_blocking(write).await??;
        tokio::task::spawn_blocking(|| whole.finish()).await?
    }
}

//! The client's transformer behind a call that blocks without the GIL, and that Ctrl-C can end.

use std::sync::Arc;

use feedmill_client::{Error, Images, Position};
use parking_lot::Mutex;
use pyo3::{prelude::*, pybacked::PyBackedBytes};

use crate::{
    batch::Batch,
    error::{FeedmillError, raise},
    host::Host,
    pipeline::Pipeline,
    process::{ParentOnly, refuse_forked},
    settings::RunSettings,
};

#[pyclass(frozen, module = "feedmill._native")]
pub(crate) struct Transformer {
    /// Each call holds its own reference, so several threads can call at once.
    open: ParentOnly<Mutex<Option<Arc<Open>>>>,
}

struct Open {
    client: Arc<feedmill_client::Transformer>,
    host: Arc<Host>,
}

#[pymethods]
impl Transformer {
    #[new]
    fn open(py: Python<'_>, pipeline: &Pipeline, seed: Option<u64>, run: RunSettings) -> PyResult<Self> {
        refuse_forked()?;
        py.detach(|| {
            let host = Host::shared(&run)?;
            let options = run.over(host.options())?;
            let opening = async { feedmill_client::Transformer::new(&pipeline.stored, seed, options) };
            let client = Arc::new(host.threads.wait(opening, || Ok(()))?.map_err(raise)?);
            Ok(Self { open: ParentOnly::new(Mutex::new(Some(Arc::new(Open { client, host })))) })
        })
    }

    /// `start` is an epoch and a position.
    fn transform(
        &self,
        py: Python<'_>,
        files: Vec<PyBackedBytes>,
        labels: Vec<i64>,
        start: Option<(u64, u64)>,
        skip: bool,
    ) -> PyResult<Batch> {
        refuse_forked()?;
        let images = Images {
            files: files.into_iter().map(bytes::Bytes::from_owner).collect(),
            labels,
            start: start.map(|(epoch, offset)| Position { epoch, offset }),
        };
        let batch = py.detach(|| {
            let Open { client, host } = &*self.current()?;
            let client = client.clone();
            let call = async move { client.transform(images).await };
            host.threads.delegate(call, || self.current().map(drop))?.map_err(raise)
        })?;
        if !skip && !batch.bad_samples.is_empty() {
            return Err(raise(Error::BadSamples(batch.bad_samples)));
        }
        Batch::new(py, batch)
    }

    fn close(&self, py: Python<'_>) {
        if refuse_forked().is_ok() {
            py.detach(|| {
                let open = self.open.lock().take();
                drop(open);
            });
        }
    }
}

impl Transformer {
    fn current(&self) -> PyResult<Arc<Open>> {
        let open = self.open.lock().clone();
        open.ok_or_else(|| FeedmillError::new_err("the transformer is closed; open a new one"))
    }
}

//! Samples that Python holds as columns, packed once for all the jobs that read them.

use std::path::PathBuf;

use bytes::Bytes;
use feedmill_client::{Dataset, FieldKind};
use feedmill_proto::{printable, v1::Column};
use pyo3::{prelude::*, pybacked::PyBackedBytes};

use crate::error::JobError;

#[pyclass(frozen, module = "feedmill._native")]
pub(crate) struct Table {
    pub dataset: Dataset,
    pub encoded: Bytes,
}

#[pymethods]
impl Table {
    /// A column is its name, the name of its kind, its values, and their lengths as i32.
    /// Relative paths start at `folder`.
    #[new]
    fn pack(
        py: Python<'_>,
        columns: Vec<(String, String, PyBackedBytes, PyBackedBytes)>,
        folder: PathBuf,
        image_field: String,
        label_field: String,
    ) -> PyResult<Self> {
        let columns = columns.into_iter().map(|(name, kind, values, lengths)| Column {
            name,
            kind: FieldKind::from_str_name(&kind).unwrap_or_default().into(),
            values: Bytes::from_owner(values),
            lengths: bytemuck::pod_collect_to_vec(&lengths),
        });
        let location =
            feedmill::dataset_location(&folder).map_err(|error| JobError::new_err(error.to_string()))?;
        let (columns, dataset) =
            (columns.collect(), Dataset { location, image_field, label_field, ..Dataset::default() });
        let (dataset, encoded) = py
            .detach(|| feedmill_dataset::tabulate(columns, dataset))
            .map_err(|error| JobError::new_err(printable::line(error)))?;
        Ok(Self { dataset, encoded })
    }

    /// The same for the same rows in any folder.
    #[getter]
    fn digest(&self) -> &[u8] {
        &self.dataset.table_digest
    }
}

//! Batches, whose memory arrays borrow without a copy, and memory that Python supplies.

use std::{any::Any, ffi::OsStr, io, os::unix::ffi::OsStrExt, ptr::NonNull};

use feedmill_client::{Allocator, Memory};
use feedmill_pipeline::Layout;
use pyo3::{
    prelude::*,
    types::{PyByteArray, PyDict, PyList},
};

use crate::process::ParentOnly;

#[pyclass(frozen, get_all, module = "feedmill._native")]
pub(crate) struct Batch {
    tensors: Vec<Py<Tensor>>,
    /// One i64 for each row.
    ids: Py<PyByteArray>,
    /// One bool for each row.
    valid: Py<PyByteArray>,
    /// Each skipped file's name, and the cause.
    skipped: Vec<(String, String)>,
    paths: Py<PyList>,
    /// Where the epoch goes on after this batch.
    position: u64,
}

impl Batch {
    pub fn new(py: Python<'_>, batch: feedmill_client::Batch) -> PyResult<Self> {
        let tensors = batch.tensors.into_iter().map(|mut tensor| {
            let address = tensor.bytes_mut().as_mut_ptr() as usize;
            Py::new(py, Tensor { address, tensor: ParentOnly::new(tensor) })
        });
        Ok(Self {
            tensors: tensors.collect::<PyResult<_>>()?,
            ids: PyByteArray::new(py, bytemuck::cast_slice(&batch.ids)).unbind(),
            valid: PyByteArray::new(py, bytemuck::cast_slice(&batch.valid)).unbind(),
            skipped: batch.bad_samples.into_iter().map(|bad| (bad.name, bad.cause)).collect(),
            paths: PyList::new(py, batch.paths.iter().map(|path| OsStr::from_bytes(path)))?.unbind(),
            position: batch.next.offset,
        })
    }
}

/// One output. Its memory is reused only after the last array over it has gone.
#[pyclass(frozen, module = "feedmill._native")]
pub(crate) struct Tensor {
    tensor: ParentOnly<feedmill_client::Tensor>,
    /// Python may write there: nothing here reads the bytes again.
    address: usize,
}

#[pymethods]
impl Tensor {
    #[getter]
    fn name(&self) -> &str {
        self.tensor.name()
    }

    #[getter]
    fn dtype(&self) -> &str {
        self.tensor.dtype().name()
    }

    /// Flat if the rows vary.
    #[getter]
    fn shape(&self) -> Vec<usize> {
        if self.tensor.varies() {
            vec![self.nbytes() / self.tensor.dtype().size()]
        } else {
            self.tensor.shape()
        }
    }

    /// Present if they vary.
    #[getter]
    fn row_shapes(&self) -> Option<Vec<Option<&[usize]>>> {
        self.tensor.varies().then(|| self.tensor.row_shapes().collect())
    }

    #[getter]
    fn nbytes(&self) -> usize {
        self.tensor.bytes().len()
    }

    /// The table that is still to be applied: its type, its entries, and the batch's axis of channels.
    #[getter]
    fn table(&self) -> Option<(&str, &[u8], i32)> {
        let (table, layout) = self.tensor.table()?;
        Some((table.dtype().name(), table.bytes(), if layout == Layout::Chw { -3 } else { -1 }))
    }

    /// What the loader's allocator gave as the owner of the memory.
    #[getter]
    fn owner(&self, py: Python<'_>) -> Option<Py<PyAny>> {
        let memory: &dyn Any = self.tensor.memory();
        memory.downcast_ref::<Lent>().map(|lent| lent.owner.clone_ref(py))
    }

    /// The bytes, as a flat array that keeps this object alive.
    #[getter]
    fn __array_interface__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let interface = PyDict::new(py);
        interface.set_item("version", 3)?;
        interface.set_item("typestr", "|u1")?;
        interface.set_item("shape", (self.nbytes(),))?;
        interface.set_item("data", (self.address, false))?;
        Ok(interface)
    }
}

pub(crate) struct PythonAllocator {
    /// From a length to an owner of that many bytes that nothing else uses, and their address.
    pub function: Py<PyAny>,
    pub recycles: bool,
}

impl Allocator for PythonAllocator {
    fn allocate(&self, length: usize) -> io::Result<Box<dyn Memory>> {
        let call = |py: Python<'_>| {
            let answer = self.function.bind(py).call1((length,)).and_then(|answer| answer.extract());
            answer.map_err(|error| io::Error::other(error.to_string()))
        };
        let (owner, address): (Py<PyAny>, usize) =
            Python::try_attach(call).ok_or_else(|| io::Error::other("the interpreter is exiting"))??;
        let start = NonNull::new(address as *mut u8).ok_or(io::ErrorKind::OutOfMemory)?;
        Ok(Box::new(Lent { owner, bytes: NonNull::slice_from_raw_parts(start, length) }))
    }

    fn is_recycled(&self) -> bool {
        self.recycles
    }
}

struct Lent {
    owner: Py<PyAny>,
    bytes: NonNull<[u8]>,
}

// SAFETY: the bytes are plain memory that is tied to no thread, and are reached only through `&self` and `&mut self`.
unsafe impl Send for Lent {}
// SAFETY: as for `Send`.
unsafe impl Sync for Lent {}

impl AsRef<[u8]> for Lent {
    fn as_ref(&self) -> &[u8] {
        // SAFETY: `owner` keeps the bytes allocated and in place.
        unsafe { self.bytes.as_ref() }
    }
}

impl AsMut<[u8]> for Lent {
    fn as_mut(&mut self) -> &mut [u8] {
        // SAFETY: as above. Python reads them only while it holds their `Tensor`, which keeps them out of the pool.
        unsafe { self.bytes.as_mut() }
    }
}

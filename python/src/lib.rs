//! `feedmill._native`: the client, the embedded cluster and the operator catalogue, as the package needs them.
//!
//! Users see only the Python in `feedmill/`. `feedmill/_native.pyi` declares what is exported here.

mod batch;
mod catalogue;
mod error;
mod host;
mod loader;
mod pipeline;
mod process;
mod settings;
mod stats;
mod table;
mod transformer;

use pyo3::prelude::*;

/// For the same reason as in the program: the system's allocator faults every file and frame in anew.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[pymodule]
mod _native {
    use std::ffi::OsString;

    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::{
        batch::{Batch, Tensor},
        catalogue::catalogue,
        loader::Loader,
        pipeline::Pipeline,
        stats::Stats,
        table::Table,
        transformer::Transformer,
    };

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    /// Runs the `feedmill` program, and returns its exit status.
    #[pyfunction]
    fn main(py: Python<'_>, args: Vec<OsString>) -> u8 {
        py.detach(|| feedmill::main(args))
    }
}

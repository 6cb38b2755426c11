//! Turns what a location holds into a manifest.

mod classes;
mod folder;
mod names;

use std::{os::unix::ffi::OsStringExt, panic};

use crate::{Access, Dataset, Error, Manifest, Result, progress::Tally};

pub(crate) async fn index(dataset: &Dataset, access: &Access, tally: Tally) -> Result<Manifest> {
    let (dataset, access) = (dataset.clone(), access.clone());
    blocking(move || {
        let location = dataset.location.as_bytes();
        access.open(location)?;
        let path = std::path::absolute(&dataset.location).map_err(|cause| Error::read(location, cause))?;
        folder::index(path.join("").into_os_string().into_vec(), &dataset, &access, &tally)
    })
    .await
}

/// Runs work that waits for a disk, or computes for long, away from the async threads.
pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(work).await.unwrap_or_else(|error| match error.try_into_panic() {
        Ok(payload) => panic::resume_unwind(payload),
        Err(_) => Err(Error::Cancelled),
    })
}

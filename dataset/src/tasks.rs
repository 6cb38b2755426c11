//! Moves slow work off the async threads.

use std::panic;

use crate::{Error, Result};

/// Runs work that waits for a disk, or computes for long.
pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(work).await.unwrap_or_else(|error| match error.try_into_panic() {
        Ok(payload) => panic::resume_unwind(payload),
        Err(_) => Err(Error::Cancelled),
    })
}

/// Runs work that uses rayon on a pool of its own: its threads mostly wait for the file system, which
/// must not hold up the process's other parallel work, and a network file system rewards many.
pub(crate) async fn in_parallel<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    blocking(|| {
        let threads = std::thread::available_parallelism().map_or(1, usize::from).clamp(8, 64);
        let pool =
            rayon::ThreadPoolBuilder::new().num_threads(threads).thread_name(|_| "index".into()).build();
        pool.map_err(Error::Threads)?.install(work)
    })
    .await
}

//! The Rust client: it holds a job, and yields its batches once and in order, whatever dies.
//!
//! ```no_run
//! # use feedmill_client::{Address, Error, Job, Loader, Options};
//! # async fn train(job: Job) -> Result<(), Error> {
//! let mut loader = Loader::open(job, Options::new("127.0.0.1:7700".parse::<Address>().unwrap())).await?;
//! while let Some(batch) = loader.next().await? {
//!     let images = batch.tensor("images").unwrap();
//!     println!("{:?} of {}", images.shape(), images.dtype().name());
//! }
//! # Ok(()) }
//! ```
//!
//! A [`Transformer`] runs a pipeline on images that the caller holds.

mod batch;
mod buffers;
mod checkpoint;
mod connections;
mod driver;
mod error;
mod fetch;
mod loader;
mod options;
mod prepare;
mod room;
mod roster;
mod spec;
mod tensor;
mod transformer;
mod waiting;

pub use batch::{Batch, StageTimes};
pub use buffers::{Allocator, Memory};
pub use checkpoint::{Checkpoint, CheckpointError, PipelineChange};
pub use error::Error;
pub use feedmill_proto::{
    coordinators::Coordinators,
    security::{Security, SecurityError, TlsFiles},
    transport::Address,
    v1::{BadSample, Dataset, FieldKind, GivenStep, Job, JobInfo, LastBatch, OnError, Position, Sampling},
};
pub use loader::{Loader, Stats};
pub use options::{Form, OnWait, Options, Prefetch};
pub use spec::{DEFAULT_BATCH_SIZE, JobError, Spec, new_loader_id, short_digest};
pub use tensor::Tensor;
pub use transformer::{Images, Transformer};
pub use waiting::{Awaited, Wait};

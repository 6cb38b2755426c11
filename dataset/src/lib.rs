//! Datasets: what they hold, in which order an epoch visits it, and how to read the bytes.
//!
//! A coordinator indexes a [`Dataset`] once into a [`Manifest`], makes an [`Order`] of it, and cuts each
//! [`Epoch`] into steps with a [`Schedule`]. A worker reads the [`Sample`]s of a step with a [`Reader`].
//! Both read only what their [`Access`] allows.

mod access;
mod error;
mod gaps;
pub mod limits;
mod manifest;
mod order;
mod parquet_file;
mod progress;
mod reader;
mod recent;
mod source;
mod storage;
mod tar_header;
mod tasks;
mod whole_file;

pub use access::{Access, is_url};
pub use error::{Error, ErrorKind, Result};
pub use feedmill_proto::v1::{Dataset, FieldKind, LastBatch, Listing, RowList, Sample, Sampling, Shard};
pub use gaps::{Gap, Required};
pub use manifest::{Class, Digest, Manifest, ManifestStore};
pub use order::{Epoch, Order, Row, Schedule};
pub use progress::Progress;
pub use reader::{Batch, Reader, bytes_fetched_ahead, current_since, field_bytes, image_bytes, sample_name};
pub use source::{ListProblem, tabulate};
pub use storage::{StoreOptions, now};
pub use whole_file::WholeFile;

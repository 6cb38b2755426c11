//! From decoded pixels to tensors.
//!
//! A sample's trace is scheduled into *stages*. A stage reads an image (plainly, through one resampling pass or through
//! a gather), runs per-pixel routines in registers, and stores the result. Crops, flips and EXIF turns only change how
//! an image is addressed, and a resize computes only the pixels that reach the next stage.

mod calls;
mod emit;
mod fuse;
mod host_pass;
mod part;
mod pieces;
mod raster;
mod recent_weights;
mod retention;
mod route;
mod schedule;
mod stage;
mod storage;
mod surface;
mod weights;

pub(crate) use emit::Variant;
pub use fuse::Fusion;
pub(crate) use fuse::Strategy;
pub(crate) use raster::Raster;
pub(crate) use retention::Retention;
pub(crate) use schedule::{Located, Schedule};
pub(crate) use stage::Kernels;
pub(crate) use storage::{Storage, TensorPlace};
pub(crate) use surface::{OnDevice, Span, Surface, Turn, Window};

/// Axes index pairs such as `[x, y]` and `[width, height]`.
const X: usize = 0;
const Y: usize = 1;

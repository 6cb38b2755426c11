//! From decoded pixels to tensors: crops, flips, resizes, and the store that sets type and layout.
//!
//! Crops, flips and EXIF turns only change how an image is addressed. A resize is up to two one-dimensional
//! passes, and the last pass is fused with the store. Only pixels that reach an output are ever computed.

mod bands;
mod kernel;
mod raster;
mod route;
mod routes;
mod surface;
mod weights;

pub(crate) use kernel::{Format, Store, TensorPlace, compile};
pub(crate) use raster::Raster;
pub(crate) use routes::Routes;
pub(crate) use surface::{OnDevice, Span, Surface, Window};

/// Axes index pairs such as `[x, y]` and `[width, height]`.
const X: usize = 0;
const Y: usize = 1;

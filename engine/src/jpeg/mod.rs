//! Baseline JPEG in compute shaders, bit for bit as libjpeg-turbo decodes it.
//!
//! The host parses the header and strips the scan's byte stuffing. The shaders take only files that are plainly
//! valid: anything unusual, in the header or in the data, sends the file to libjpeg-turbo for the verdict.
//! They refuse no file themselves, and libjpeg-turbo accepts all that they take, so the two have one verdict.

mod header;
mod huffman;
mod jobs;
mod layout;
mod markers;
#[cfg(target_arch = "x86_64")]
mod marks;
mod scan;
mod survey;

pub(crate) use header::{Baseline, parse};
pub(crate) use jobs::{Kernels, Verdict};
pub(crate) use markers::{END_MARKER, after_application_segments, is_jpeg};
pub(crate) use scan::without_padding;
pub(crate) use survey::{Survey, survey};

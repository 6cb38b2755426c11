//! The engine against libjpeg-turbo and Pillow, on the machine's first adapter.

// For long lists in `json!`.
#![recursion_limit = "256"]

mod bad_files;
mod decode;
mod fusion;
mod geometry;
mod memory;
mod pillow;
mod sharing;
mod support;
mod variants;

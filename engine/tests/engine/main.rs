//! The engine against libjpeg-turbo and Pillow, on the machine's first adapter.

mod bad_files;
mod decode;
mod geometry;
mod memory;
mod pillow;
mod support;

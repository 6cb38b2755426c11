//! Tests across real processes, on loopback.

mod access;
mod bad_samples;
mod commands;
mod faults;
mod loader;
mod plain_grpc;
mod support;

//! Tests across real processes, on loopback.

mod access;
mod bad_samples;
mod commands;
#[allow(dead_code, reason = "the dataset crate's tests use the rest")]
#[path = "../../../dataset/tests/dataset/support/mod.rs"]
mod dataset_support;
mod faults;
mod index;
mod known_answer;
mod links;
mod listings;
mod load;
mod loader;
mod neighbours;
mod odd_names;
mod output_files;
mod pipeline_tools;
mod placement;
mod plain_grpc;
mod replicas;
mod security;
mod sent_images;
mod soak;
mod sources;
mod storage;
mod support;
mod tables;
mod telemetry;
mod user_token;

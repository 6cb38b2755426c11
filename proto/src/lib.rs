//! Feedmill's wire contract, and what its servers and clients share: transport, security and telemetry.

mod caller;
mod connector;
pub mod coordinators;
pub mod folders;
pub mod frames;
pub mod monitor;
mod port_owner;
pub mod printable;
pub mod security;
pub mod trace;
pub mod transport;
pub mod user_token;

pub use caller::Caller;

/// The messages and services of the `feedmill.v1` package.
#[allow(clippy::large_enum_variant)]
pub mod v1 {
    tonic::include_proto!("feedmill.v1");
}

/// The pipelines that NVIDIA DALI serializes.
pub mod dali {
    tonic::include_proto!("dali_proto");
}

/// The pipelines that AMD rocAL serializes.
pub mod rocal {
    tonic::include_proto!("rocal_proto");
}

/// The encoded `FileDescriptorSet` that gRPC reflection serves.
pub const DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/descriptors.bin"));

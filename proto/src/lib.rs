//! Feedmill's wire contract, and the transport settings that both ends of a connection share.

pub mod frames;
pub mod security;
pub mod transport;

/// The messages and services of the `feedmill.v1` package.
#[allow(clippy::large_enum_variant)]
pub mod v1 {
    tonic::include_proto!("feedmill.v1");
}

/// The encoded `FileDescriptorSet` that gRPC reflection serves.
pub const DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/descriptors.bin"));

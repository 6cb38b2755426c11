//! Feedmill's wire contract.

/// The messages and services of the `feedmill.v1` package.
pub mod v1 {
    tonic::include_proto!("feedmill.v1");
}

/// The encoded `FileDescriptorSet` that gRPC reflection serves.
pub const DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/descriptors.bin"));

//! Encoded bytes in, tensors out, on wgpu.

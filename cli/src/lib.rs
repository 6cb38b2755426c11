//! The feedmill program and the embedded cluster.

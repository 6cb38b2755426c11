//! Datasets: sources, the manifest, the order of an epoch and reading bytes.

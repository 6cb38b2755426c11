//! The statistics of the jobs that one Python loader has opened.

use std::{collections::BTreeMap, time::Duration};

use pyo3::prelude::*;

#[pyclass(frozen, module = "feedmill._native")]
pub(crate) struct Stats(pub feedmill_client::Stats);

#[derive(IntoPyObject)]
struct Figures {
    batches: u64,
    samples: u64,
    elapsed: f64,
    waited: f64,
    limit: &'static str,
    stages: BTreeMap<&'static str, f64>,
    ready: usize,
    retries: u64,
    bad_samples: u64,
}

#[pymethods]
impl Stats {
    #[new]
    fn zero() -> Self {
        Self(feedmill_client::Stats::default())
    }

    fn __add__(&self, other: &Self) -> Self {
        let (mut sum, other) = (self.0, other.0);
        sum.batches += other.batches;
        sum.samples += other.samples;
        sum.waited += other.waited;
        sum.times += other.times;
        sum.retries += other.retries;
        // The jobs read the same files, so they find the same bad ones.
        sum.bad_samples = sum.bad_samples.max(other.bad_samples);
        Self(sum)
    }

    #[getter]
    fn ready(&self) -> usize {
        self.0.ready
    }

    fn figures(&self, elapsed: f64, ready: usize) -> Figures {
        let stats = feedmill_client::Stats { elapsed: Duration::from_secs_f64(elapsed), ..self.0 };
        Figures {
            batches: stats.batches,
            samples: stats.samples,
            elapsed,
            waited: stats.waited.as_secs_f64(),
            limit: stats.limit().unwrap_or("trainer"),
            stages: stats
                .times
                .by_name()
                .into_iter()
                .map(|(name, time)| (name, time.as_secs_f64()))
                .collect(),
            ready,
            retries: stats.retries,
            bad_samples: stats.bad_samples,
        }
    }
}

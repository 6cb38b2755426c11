//! Decides which worker prepares a batch: the one that would finish it first. A pure function.

/// Samples per second assumed until some worker of the kind has been measured.
const ASSUMED_GPU_RATE: f64 = 20_000.0;
const ASSUMED_CPU_RATE: f64 = 200.0;

/// A worker that may take the batch.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Candidate {
    /// The samples that it has yet to deliver.
    pub load: u64,
    /// Its measured samples per second.
    pub rate: Option<f64>,
    pub is_cpu: bool,
}

/// Picks a worker for `samples` more samples. Of equals, the first wins.
pub(crate) fn place<K>(workers: impl Iterator<Item = (K, Candidate)> + Clone, samples: u64) -> Option<K> {
    // A worker without a measurement counts as the best of its kind, so that it gets work and is measured.
    let best = |is_cpu: bool| {
        let of_kind = workers.clone().filter(|(_, worker)| worker.is_cpu == is_cpu);
        of_kind.filter_map(|(_, worker)| worker.rate).reduce(f64::max)
    };
    let (cpu_rate, gpu_rate) =
        (best(true).unwrap_or(ASSUMED_CPU_RATE), best(false).unwrap_or(ASSUMED_GPU_RATE));
    let seconds = |worker: Candidate| {
        let rate = worker.rate.unwrap_or(if worker.is_cpu { cpu_rate } else { gpu_rate });
        worker.load.saturating_add(samples) as f64 / rate
    };
    workers.map(|(key, worker)| (key, seconds(worker))).min_by(|a, b| a.1.total_cmp(&b.1)).map(|(key, _)| key)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many of `batches` batches each worker gets.
    fn shares<const N: usize>(workers: [(Option<f64>, bool); N], batches: usize) -> [u64; N] {
        let mut workers = workers.map(|(rate, is_cpu)| Candidate { load: 0, rate, is_cpu });
        for _ in 0..batches {
            let chosen = place(workers.iter().copied().enumerate(), 32).unwrap();
            workers[chosen].load += 32;
        }
        workers.map(|worker| worker.load / 32)
    }

    #[test]
    fn work_is_shared_in_proportion_to_speed() {
        assert_eq!(
            shares([(Some(2000.0), false), (Some(100.0), false), (Some(2000.0), false)], 82),
            [40, 2, 40]
        );
    }

    #[test]
    fn a_new_worker_gets_as_much_as_the_best_of_its_kind() {
        assert_eq!(shares([(Some(80_000.0), false), (None, false), (None, true)], 12), [6, 6, 0]);
    }
}

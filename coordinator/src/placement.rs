//! Decides which worker prepares a batch. Pure functions.

/// Samples per second assumed until some worker of the kind has been measured.
const ASSUMED_GPU_RATE: f64 = 20_000.0;
const ASSUMED_CPU_RATE: f64 = 200.0;
/// How many times slower than the best a worker may turn out to be.
const CAUTION: f64 = 16.0;
/// Shared batches are placed without regard to load, so a worker this many times slower than the best gets none.
const SHARED_SPREAD: f64 = 4.0;

/// A worker that may take the batch.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Candidate {
    /// The samples that it has yet to deliver.
    pub load: u64,
    /// Its measured samples per second.
    pub rate: Option<f64>,
    pub is_cpu: bool,
    pub name_digest: u64,
}

/// The best measured rate of a CPU worker, or of a GPU worker.
fn best_rate<K>(workers: &[(K, Candidate)], is_cpu: bool) -> Option<f64> {
    let of_kind = workers.iter().filter(|(_, worker)| worker.is_cpu == is_cpu);
    of_kind.filter_map(|(_, worker)| worker.rate).reduce(f64::max)
}

/// A worker without a measurement counts as the best of its kind, so that it gets work and is measured.
fn rates<K>(workers: &[(K, Candidate)]) -> impl Fn(&Candidate) -> f64 {
    let cpu = best_rate(workers, true).unwrap_or(ASSUMED_CPU_RATE);
    let gpu = best_rate(workers, false).unwrap_or(ASSUMED_GPU_RATE);
    move |worker| worker.rate.unwrap_or(if worker.is_cpu { cpu } else { gpu })
}

/// Of equals, the first wins.
fn least<K: Copy>(costs: impl Iterator<Item = (K, f64)>) -> Option<K> {
    costs.min_by(|a, b| a.1.total_cmp(&b.1)).map(|(key, _)| key)
}

/// The worker that would finish `samples` more samples first.
pub(crate) fn place<K: Copy>(workers: &[(K, Candidate)], samples: u64) -> Option<K> {
    let (rate, is_measured) =
        (rates(workers), [false, true].map(|is_cpu| best_rate(workers, is_cpu).is_some()));
    least(workers.iter().map(|(key, worker)| {
        // One batch is enough to measure a worker. More could hold a job up for long.
        let is_on_trial = worker.rate.is_none() && is_measured[usize::from(worker.is_cpu)];
        let load = worker.load as f64 * if is_on_trial { CAUTION } else { 1.0 };
        (*key, (load + samples as f64) / rate(worker))
    }))
}

/// The worker for the batch with this key, by rendezvous hashing weighted by speed. So coordinators agree without
/// talking, and few batches move when workers come and go.
pub(crate) fn place_shared<K: Copy>(workers: &[(K, Candidate)], batch: u64) -> Option<K> {
    let rate = rates(workers);
    let floor = workers.iter().map(|(_, worker)| rate(worker)).fold(0.0, f64::max) / SHARED_SPREAD;
    least(workers.iter().filter(|(_, worker)| rate(worker) >= floor).map(|(key, worker)| {
        let uniform = (mix(mix(batch) ^ worker.name_digest) as f64 + 1.0) / 2f64.powi(64);
        (*key, -uniform.ln() / rate(worker))
    }))
}

/// SplitMix64's finaliser.
fn mix(word: u64) -> u64 {
    let word = (word ^ word >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let word = (word ^ word >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    word ^ word >> 31
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fleet(workers: &[(Option<f64>, bool)]) -> Vec<(usize, Candidate)> {
        let candidate = |(index, &(rate, is_cpu))| {
            (index, Candidate { load: 0, rate, is_cpu, name_digest: index as u64 })
        };
        workers.iter().enumerate().map(candidate).collect()
    }

    /// How many of `batches` batches each worker gets.
    fn shares<const N: usize>(workers: [(Option<f64>, bool); N], batches: usize) -> Vec<u64> {
        let mut workers = fleet(&workers);
        for _ in 0..batches {
            let chosen = place(&workers, 32).unwrap();
            workers[chosen].1.load += 32;
        }
        workers.iter().map(|(_, worker)| worker.load / 32).collect()
    }

    #[test]
    fn work_is_shared_in_proportion_to_speed() {
        assert_eq!(
            shares([(Some(2000.0), false), (Some(100.0), false), (Some(2000.0), false)], 82),
            [40, 2, 40]
        );
    }

    #[test]
    fn a_new_worker_gets_one_batch_to_be_measured_by() {
        assert_eq!(shares([(Some(80_000.0), false), (None, false), (None, true)], 12), [11, 1, 0]);
        assert_eq!(shares([(None, false), (None, false)], 12), [6, 6]);
    }

    #[test]
    fn shared_batches_follow_speed_and_stay_when_another_worker_leaves() {
        let workers =
            fleet(&[(Some(300.0), false), (Some(100.0), false), (Some(200.0), false), (Some(9.0), true)]);
        let mut counts = [0.0f64; 4];
        for batch in 0..6000 {
            let chosen = place_shared(&workers, batch).unwrap();
            counts[chosen] += 1.0;
            assert!(chosen == 2 || place_shared(&workers[..2], batch) == Some(chosen));
        }
        assert_eq!(counts.map(|count| (count / 500.0).round()), [6.0, 2.0, 4.0, 0.0]);
    }
}

//! How many more workers the trainers could keep busy: the number that an autoscaler follows.

use feedmill_proto::v1::RankStatus;

/// A trainer that is fed still waits a little for each batch to be handed over.
const LEAST_WAITING: f64 = 0.05;
/// A client that only waits, such as a benchmark, asks for no more than this many times its rate on top.
const MOST_GROWTH: f64 = 3.0;

/// `worker_rate` is the samples per second of one worker, if that is known.
pub(super) fn unmet(ranks: &[RankStatus], worker_rate: Option<f64>) -> f64 {
    let starving = ranks.iter().filter(|rank| rank.waiting > LEAST_WAITING);
    // A trainer that waits for the part w of its time could take w / (1 − w) times more.
    let lacking =
        |rank: &RankStatus| rank.samples_per_second * (rank.waiting / (1.0 - rank.waiting)).min(MOST_GROWTH);
    let workers = worker_rate.map_or(0.0, |rate| starving.clone().map(lacking).sum::<f64>() / rate);
    // One that gets nothing has no rate to go by, and still needs a worker.
    starving.map(|rank| rank.waiting).fold(0.0, f64::max).max(workers)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn demand_is_the_workers_that_would_end_the_waiting() {
        let rank =
            |samples_per_second, waiting| RankStatus { samples_per_second, waiting, ..RankStatus::default() };
        assert_eq!(unmet(&[rank(500.0, 0.01)], Some(1000.0)), 0.0);
        assert_eq!(unmet(&vec![rank(500.0, 0.5); 8], Some(1000.0)), 4.0);
        assert_eq!(unmet(&[rank(1000.0, 1.0)], Some(1000.0)), 3.0);
        assert_eq!(unmet(&vec![rank(0.0, 1.0); 8], None), 1.0);
    }
}

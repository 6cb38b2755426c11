//! Draws rows by weight, in arithmetic that gives the same rows on every machine.

use super::random::Key;
use crate::{Error, Result};

pub(super) struct Weights {
    /// Divided by the largest, so that their sum is finite.
    scaled: Vec<f64>,
    /// The running sum, up to the last positive weight.
    sums: Vec<f64>,
    pub positive: u64,
}

impl Weights {
    pub fn new(weights: &[f64], rows: u64) -> Result<Self> {
        if weights.len() as u64 != rows {
            return Err(Error::WeightCount { weights: weights.len(), rows });
        }
        if let Some(row) = weights.iter().position(|weight| !weight.is_finite() || *weight < 0.0) {
            return Err(Error::BadWeight { row, weight: weights[row] });
        }
        let largest = weights.iter().copied().fold(0.0, f64::max);
        let scaled: Vec<_> = weights.iter().map(|weight| weight / largest).collect();
        let last = scaled.iter().rposition(|&weight| weight > 0.0).ok_or(Error::ZeroWeights)?;
        let sums = scaled[..=last].iter().scan(0.0, |sum, weight| {
            *sum += weight;
            Some(*sum)
        });
        let positive = scaled.iter().filter(|&&weight| weight > 0.0).count() as u64;
        Ok(Self { sums: sums.collect(), scaled, positive })
    }

    pub fn draw(&self, key: Key) -> u64 {
        let last = self.sums.len() - 1;
        let point = key.unit() * self.sums[last];
        self.sums[..last].partition_point(|&sum| sum <= point) as u64
    }

    /// All rows of positive weight, as drawn one by one without replacement: each row waits an
    /// exponential time at the rate of its weight, and the earliest comes first.
    pub fn draw_all(&self, key: Key) -> Vec<u64> {
        let weighted = (0..).zip(&self.scaled).filter(|&(_, &weight)| weight > 0.0);
        // A positive float's bits sort as it does.
        let mut waits: Vec<_> = weighted
            .map(|(row, weight)| ((-libm::log(key.at(row).unit()) / weight).to_bits(), row))
            .collect();
        waits.sort_unstable();
        waits.iter().map(|&(_, row)| row).collect()
    }
}

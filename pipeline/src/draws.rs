//! Counter-based random draws: the same key gives the same numbers on every machine.
//!
//! They use `libm`, whose results do not depend on the system's maths library.

use std::f64::consts::TAU;

/// All that a sample's random draws depend on, besides what they are drawn for.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct SampleKey {
    pub seed: u64,
    pub epoch: u64,
    /// The sample's place in the epoch's global order.
    pub position: u64,
}

/// The random numbers for one purpose and one sample: BLAKE3's output stream for their key.
pub(crate) struct Draws<'a> {
    key: [u64; 4],
    purpose: &'a str,
    /// Opened at the first draw, since most arguments are constants.
    stream: Option<blake3::OutputReader>,
}

impl<'a> Draws<'a> {
    /// No normal draw lies further from 0.
    pub const MOST_DEVIATIONS: f64 = 8.6;

    /// `purpose` is a parameter of the step with that index, or empty for the step's own draws.
    pub fn new(key: SampleKey, step: u64, purpose: &'a str) -> Self {
        Self { key: [key.seed, key.epoch, key.position, step], purpose, stream: None }
    }

    pub fn bits(&mut self) -> u64 {
        let stream = self.stream.get_or_insert_with(|| {
            let key = self.key.map(u64::to_le_bytes);
            blake3::Hasher::new().update(key.as_flattened()).update(self.purpose.as_bytes()).finalize_xof()
        });
        let mut bytes = [0; 8];
        stream.fill(&mut bytes);
        u64::from_le_bytes(bytes)
    }

    /// Uniform in `low..high`.
    pub fn uniform(&mut self, low: f64, high: f64) -> f64 {
        low + (high - low) * ((self.bits() >> 11) as f64 / (1u64 << 53) as f64)
    }

    pub fn log_uniform(&mut self, low: f64, high: f64) -> f64 {
        libm::exp(self.uniform(libm::log(low), libm::log(high))).clamp(low, high)
    }

    /// Uniform in `low..=high`.
    pub fn integer(&mut self, low: i64, high: i64) -> i64 {
        (low + self.uniform(0.0, (high - low + 1) as f64) as i64).min(high)
    }

    pub fn coin(&mut self, probability: f64) -> bool {
        self.uniform(0.0, 1.0) < probability
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.integer(0, choices.len() as i64 - 1) as usize]
    }

    /// With mean 0 and deviation 1, by the method of Box and Muller.
    pub fn normal(&mut self) -> f64 {
        (-2.0 * libm::log(self.uniform(1.0, 0.0))).sqrt() * libm::cos(self.uniform(0.0, TAU))
    }

    /// The logarithm of a gamma variate, by the method of Marsaglia and Tsang. Small shapes would underflow.
    fn log_gamma(&mut self, shape: f64) -> f64 {
        if shape < 1.0 {
            return self.log_gamma(shape + 1.0) + libm::log(self.uniform(1.0, 0.0)) / shape;
        }
        let centre = shape - 1.0 / 3.0;
        loop {
            let normal = self.normal();
            let root = 1.0 + normal / (9.0 * centre).sqrt();
            let cube = root * root * root;
            let threshold = || 0.5 * normal * normal + centre * (1.0 - cube + libm::log(cube));
            if cube > 0.0 && libm::log(self.uniform(1.0, 0.0)) < threshold() {
                return libm::log(centre * cube);
            }
        }
    }

    /// Shares that add up to 1.
    pub fn dirichlet(&mut self, alphas: &[f64]) -> Vec<f64> {
        let logs: Vec<_> = alphas.iter().map(|&alpha| self.log_gamma(alpha)).collect();
        let largest = logs.iter().copied().fold(f64::MIN, f64::max);
        let total: f64 = logs.iter().map(|log| libm::exp(log - largest)).sum();
        logs.iter().map(|log| libm::exp(log - largest) / total).collect()
    }

    pub fn beta(&mut self, alpha: f64, beta: f64) -> f64 {
        self.dirichlet(&[alpha, beta])[0]
    }
}

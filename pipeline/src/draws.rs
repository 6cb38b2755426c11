//! Counter-based random draws: the same key gives the same numbers on every machine.

/// All that a sample's random draws depend on, besides the step that makes them.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct SampleKey {
    pub seed: u64,
    pub epoch: u64,
    /// The sample's place in the epoch's global order.
    pub position: u64,
}

/// The random numbers of one step for one sample: BLAKE3's output stream for their key.
pub(crate) struct Draws(blake3::OutputReader);

impl Draws {
    pub fn new(key: SampleKey, step: usize) -> Self {
        let words = [key.seed, key.epoch, key.position, step as u64].map(u64::to_le_bytes);
        Self(blake3::Hasher::new().update(b"feedmill draws").update(words.as_flattened()).finalize_xof())
    }

    /// Uniform in `low..high`.
    pub fn uniform(&mut self, low: f64, high: f64) -> f64 {
        let mut bytes = [0; 8];
        self.0.fill(&mut bytes);
        let unit = (u64::from_le_bytes(bytes) >> 11) as f64 / (1u64 << 53) as f64;
        low + (high - low) * unit
    }

    /// Uniform in `low..=high`.
    pub fn integer(&mut self, low: i64, high: i64) -> i64 {
        (low + self.uniform(0.0, (high - low + 1) as f64) as i64).min(high)
    }
}

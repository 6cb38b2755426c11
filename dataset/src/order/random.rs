//! Keyed random numbers and permutations with direct access to any element.
//!
//! Checkpoints rely on these values, so they must never change between releases.

/// SplitMix64's increment and finaliser.
const GAMMA: u64 = 0x9E37_79B9_7F4A_7C15;

fn mix(mut value: u64) -> u64 {
    value = (value ^ (value >> 30)).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    value = (value ^ (value >> 27)).wrapping_mul(0x94D0_49BB_1331_11EB);
    value ^ (value >> 31)
}

/// Names a stream of random numbers.
#[derive(Debug, Clone, Copy)]
pub(super) struct Key(u64);

impl Key {
    pub fn new(purpose: &str, words: &[u64]) -> Self {
        let mut hasher = blake3::Hasher::new_derive_key("feedmill order");
        hasher.update(purpose.as_bytes());
        for word in words {
            hasher.update(&word.to_le_bytes());
        }
        let mut key = [0; 8];
        hasher.finalize_xof().fill(&mut key);
        Self(u64::from_le_bytes(key))
    }

    /// The stream's number at `index`, as the key of a stream of its own.
    pub fn at(self, index: u64) -> Self {
        Self(mix(self.0.wrapping_add(index.wrapping_add(1).wrapping_mul(GAMMA))))
    }

    /// Uniform in `0..bound`.
    pub fn below(self, bound: u64) -> u64 {
        ((u128::from(self.0) * u128::from(bound)) >> 64) as u64
    }

    /// Uniform between 0 and 1, and never either.
    pub fn unit(self) -> f64 {
        ((self.0 >> 12) as f64 + 0.5) / (1u64 << 52) as f64
    }

    /// Element `index` of this key's permutation of `0..len`.
    ///
    /// A Feistel network permutes the next power of four, and is applied again until the value is in
    /// range. Tiny networks reach few permutations, and unevenly, so none is narrower than 8 bits.
    pub fn permute(self, index: u64, len: u64) -> u64 {
        const ROUNDS: u64 = 12;
        debug_assert!(index < len);
        let half = (u64::BITS - (len - 1).leading_zeros()).div_ceil(2).max(4);
        let mask = (1 << half) - 1;
        let mut value = index;
        loop {
            let (mut left, mut right) = (value >> half, value & mask);
            for round in 0..ROUNDS {
                // Adding, unlike exclusive or, also reaches the odd permutations.
                (left, right) = (right, left.wrapping_add(self.at(round).at(right).0) & mask);
            }
            value = left << half | right;
            if value < len {
                return value;
            }
        }
    }
}

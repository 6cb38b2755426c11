//! Which manifest row each position of an epoch holds.
//!
//! That is a pure function of the manifest, the sampling options, the seed and the epoch. It does not
//! depend on the batch size or the world size, and a checkpoint of any release finds its order here.

mod blocks;
mod random;
mod schedule;
mod shard;
mod weights;

use std::sync::Arc;

pub use self::schedule::{Row, Schedule};
use self::{blocks::Layout, random::Key, shard::Share, weights::Weights};
use crate::{Digest, Error, Manifest, Result, Sampling, Shard, limits, manifest::Block};

/// The order of every epoch of a job. Clones are cheap.
#[derive(Clone)]
pub struct Order {
    method: Arc<Method>,
    /// How many rows there are to draw from.
    population: u64,
    repeats: u64,
    len: u64,
    seed: u64,
    repeats_last: bool,
    digest: Digest,
    windowed: Option<Windowed>,
}

/// How the first release shuffled Parquet that is larger than a window.
#[derive(Clone)]
struct Windowed {
    method: Arc<Method>,
    digest: Digest,
    /// The one that a checkpoint of that release has yet to finish.
    epoch: Option<u64>,
}

enum Method {
    InOrder,
    Shuffled,
    ShuffledInBlocks(Vec<Block>),
    Uniform,
    Weighted(Weights),
    WeightedOnce(Weights),
    Given(Vec<u64>),
    Sharded { shard: Shard, rows: u64, shuffles: bool },
}

impl Order {
    /// Where `sampling.shuffle` is absent the rows come in order, so first fill it in from the pipeline.
    pub fn new(manifest: &Manifest, sampling: &Sampling, seed: u64) -> Result<Self> {
        let method = Method::new(manifest, sampling)?;
        let population = match &method {
            Method::Given(rows) => rows.len() as u64,
            Method::WeightedOnce(weights) => weights.positive,
            Method::Sharded { shard, rows, .. } => Share::epoch_length(shard, *rows),
            _ => manifest.len(),
        };
        let repeats = u64::from(sampling.repeats.max(1));
        let len = sampling.epoch_length.unwrap_or(population);
        let most = if population == 0 { 0 } else { limits::EPOCH_LENGTH };
        if len > most {
            return Err(Error::EpochLength { length: len, most });
        }
        if matches!(method, Method::WeightedOnce(_)) && len.div_ceil(repeats) > population {
            return Err(Error::TooFewWeighted { draws: len.div_ceil(repeats), rows: population });
        }

        let digest = |method: &Method| method.digest(manifest, sampling, [seed, repeats, len]);
        let windowed = (matches!(method, Method::Shuffled) && !manifest.blocks().is_empty()).then(|| {
            let method = Method::in_blocks(manifest);
            Windowed { digest: digest(&method), method: method.into(), epoch: sampling.windowed_epoch }
        });
        let repeats_last = sampling.shard.is_some_and(|shard| shard.repeats_last);
        Ok(Self {
            digest: digest(&method),
            method: method.into(),
            population,
            repeats,
            len,
            seed,
            repeats_last,
            windowed,
        })
    }

    /// The positions in each epoch, for all ranks together.
    pub fn epoch_length(&self) -> u64 {
        self.len
    }

    /// Covers all that fixes the order but the epoch: the manifest, the options and the seed.
    pub fn digest(&self) -> Digest {
        self.digest
    }

    /// The digest that the first release gave this job, if its order was another. See [`Sampling::windowed_epoch`].
    pub fn windowed_digest(&self) -> Option<Digest> {
        self.windowed.as_ref().map(|windowed| windowed.digest)
    }

    /// Keep it for the whole epoch: it may have to sort weighted rows or lay out Parquet's row groups.
    pub fn epoch(&self, epoch: u64) -> Epoch {
        let key = Key::new("epoch", &[self.seed, epoch]);
        let windowed = self.windowed.as_ref().filter(|windowed| windowed.epoch == Some(epoch));
        let method = windowed.map_or(&self.method, |windowed| &windowed.method).clone();
        let drawn = match &*method {
            Method::WeightedOnce(weights) => weights.draw_all(key),
            _ => Vec::new(),
        };
        let layout = match &*method {
            Method::ShuffledInBlocks(blocks) => Layout::new(blocks, Key::new("blocks", &[self.seed, epoch])),
            _ => Layout::default(),
        };
        Epoch {
            order: Self { method, ..self.clone() },
            epoch,
            key,
            drawn: Arc::new(drawn),
            layout: Arc::new(layout),
        }
    }
}

impl Method {
    fn new(manifest: &Manifest, sampling: &Sampling) -> Result<Self> {
        let rows = manifest.len();
        if let Some(shard @ Shard { index, count, .. }) = sampling.shard.filter(|shard| shard.count > 1) {
            let plain = Sampling {
                shuffle: sampling.shuffle,
                shard: sampling.shard,
                repeats: sampling.repeats.min(1),
                ..Sampling::default()
            };
            return match () {
                _ if index >= count || u64::from(count) > rows => {
                    Err(Error::NoSuchShard { index, count, rows })
                }
                _ if *sampling != plain => Err(Error::ShardAndDraws),
                _ => Ok(Self::Sharded { shard, rows, shuffles: sampling.shuffle() }),
            };
        }
        Ok(match (&sampling.rows, sampling.weights.as_slice(), sampling.replacement) {
            (Some(given), [], false) => match given.ids.iter().find(|&&row| row >= rows) {
                Some(&row) => return Err(Error::NoSuchRow { row, rows }),
                None => Self::Given(given.ids.clone()),
            },
            (Some(_), ..) => return Err(Error::RowsAndDraws),
            (None, [], true) => Self::Uniform,
            // One window is a shuffle of all rows too.
            (None, [], false) if sampling.shuffle() && blocks::are_one_window(manifest.blocks()) => {
                Self::in_blocks(manifest)
            }
            (None, [], false) if sampling.shuffle() => Self::Shuffled,
            (None, [], false) => Self::InOrder,
            (None, weights, true) => Self::Weighted(Weights::new(weights, rows)?),
            (None, weights, false) => Self::WeightedOnce(Weights::new(weights, rows)?),
        })
    }

    fn in_blocks(manifest: &Manifest) -> Self {
        Self::ShuffledInBlocks(
            manifest.blocks().iter().map(|block| Block { chunks: Vec::new(), ..*block }).collect(),
        )
    }

    fn digest(&self, manifest: &Manifest, sampling: &Sampling, settings: [u64; 3]) -> Digest {
        let mut hasher = blake3::Hasher::new_derive_key("feedmill order digest");
        hasher.update(manifest.digest().as_bytes()).update(self.name().as_bytes());
        let given = sampling.rows.iter().flat_map(|rows| rows.ids.iter().copied());
        let weights = sampling.weights.iter().map(|weight| weight.to_bits());
        let blocks = manifest.blocks().iter().flat_map(|block| [block.rows, block.bytes]);
        let shard = sampling.shard.iter().filter(|shard| shard.count > 1).flat_map(|shard| {
            let flags = [shard.moves_on, shard.mixes_once, shard.mixes_each_epoch, sampling.shuffle()];
            [shard.index, shard.count].map(u64::from).into_iter().chain(flags.map(u64::from))
        });
        for word in settings.into_iter().chain(given).chain(weights).chain(blocks).chain(shard) {
            hasher.update(&word.to_le_bytes());
        }
        hasher.finalize()
    }

    /// Part of the digest.
    fn name(&self) -> &'static str {
        match self {
            Self::InOrder => "in order.",
            Self::Shuffled => "shuffled.",
            Self::ShuffledInBlocks(_) => "shuffled in blocks.",
            Self::Uniform => "uniform.",
            Self::Weighted(_) => "weighted.",
            Self::WeightedOnce(_) => "weighted once.",
            Self::Given(_) => "given.",
            Self::Sharded { .. } => "sharded.",
        }
    }
}

/// The order of one epoch. Clones are cheap.
#[derive(Clone)]
pub struct Epoch {
    order: Order,
    epoch: u64,
    key: Key,
    drawn: Arc<Vec<u64>>,
    layout: Arc<Layout>,
}

impl Epoch {
    /// The positions that are no padding. Only a shard may have fewer than the epoch's length.
    pub fn valid_length(&self) -> u64 {
        match &*self.order.method {
            Method::Sharded { shard, rows, .. } => Share { shard, rows: *rows, epoch: self.epoch }.len(),
            _ => self.order.len,
        }
    }

    /// The manifest row at a position. Positions past the end, which padding uses, wrap around
    /// unless a shard says otherwise.
    ///
    /// # Panics
    /// If the epoch is empty.
    pub fn row(&self, position: u64) -> u64 {
        let Order { population, repeats, len, .. } = self.order;
        let position = if self.order.repeats_last { position.min(self.valid_length() - 1) } else { position };
        let draw = position % len / repeats;
        // An epoch longer than the dataset passes through it again, in a new order.
        let (pass, index) = (draw / population, draw % population);
        match &*self.order.method {
            Method::InOrder => index,
            Method::Shuffled => self.key.at(pass).permute(index, population),
            Method::ShuffledInBlocks(_) => self.layout.row(index, self.key.at(pass)),
            Method::Uniform => self.key.at(draw).below(population),
            Method::Weighted(weights) => weights.draw(self.key.at(draw)),
            Method::WeightedOnce(_) => self.drawn[index as usize],
            Method::Given(rows) => rows[index as usize],
            Method::Sharded { shard, rows, shuffles } => {
                Share { shard, rows: *rows, epoch: self.epoch }.row(position, shuffles.then_some(self.key))
            }
        }
    }

    /// The row that stands in for a skipped one. If it is bad too, ask again with the next `attempt`.
    /// It is never a row that the sampling excludes, such as one held out for validation.
    pub fn substitute(&self, position: u64, attempt: u32) -> u64 {
        let key = Key::new("substitute", &[self.order.seed, self.epoch, position, attempt.into()]);
        match &*self.order.method {
            Method::Weighted(weights) | Method::WeightedOnce(weights) => weights.draw(key),
            Method::Given(rows) => rows[key.below(self.order.population) as usize],
            Method::Sharded { .. } => self.row(key.below(self.valid_length())),
            _ => key.below(self.order.population),
        }
    }
}

//! Resampling weights along one axis. As in Pillow, they are computed in f64, then rounded to 22-bit fixed point.

use std::f64::consts::PI;

use feedmill_pipeline::{Convention, Filter, Sampling};

use super::Span;

pub(super) const PRECISION_BITS: u32 = 22;
const ONE: f64 = (1 << PRECISION_BITS) as f64;

/// The resize of one axis from `from` to `to` pixels.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Scaling {
    pub from: u32,
    pub to: u32,
    pub sampling: Sampling,
    /// The stretch of the source that the result shows, if not all of it: the bits of two f64, which can be hashed.
    pub region: Option<[u64; 2]>,
}

/// What each of a run of output pixels reads. All have the same number of taps, some of them with weight 0.
pub(super) struct Weights {
    pub taps: u32,
    /// A row with each pixel's first source pixel, then one row of weights per tap.
    pub table: Vec<i32>,
}

impl Weights {
    /// Those of some of the pixels, and the source pixels that these read. Indices count from the first of them.
    pub fn part(&self, pixels: Span) -> (Self, Span) {
        let rows = self.table.chunks(self.table.len() / (self.taps as usize + 1));
        let mut table: Vec<_> =
            rows.flat_map(|row| &row[pixels.start as usize..pixels.end as usize]).copied().collect();
        let firsts = &mut table[..pixels.len() as usize];
        let read = firsts.iter().map(|&first| Span::of(self.taps).shifted(first.into())).reduce(Span::hull);
        let read = read.unwrap_or_default();
        firsts.iter_mut().for_each(|first| *first -= read.start as i32);
        (Self { taps: self.taps, table }, read)
    }
}

impl Scaling {
    fn stretch(self) -> Option<[f64; 2]> {
        self.region.map(|region| region.map(f64::from_bits))
    }

    pub fn changes_pixels(self) -> bool {
        let is_whole = self.stretch().is_none_or(|region| region == [0.0, self.from.into()]);
        self.from != self.to || !is_whole || self.sampling.always_filters()
    }

    fn scale(self) -> f64 {
        // Pillow holds the source's extent as a float.
        self.stretch().map_or(f64::from(self.from as f32), |[start, end]| end - start) / f64::from(self.to)
    }

    fn reach(self) -> f64 {
        support(self.sampling.filter) * self.widening()
    }

    /// Gives where a pixel's centre lies in the source. Far outside it is moved closer, so that a tap meets the edge.
    fn centres(self) -> impl Fn(i64) -> f64 {
        let (start, scale) = (self.stretch().map_or(0.0, |[start, _]| start), self.scale());
        let (first, last) = (0.75 - self.reach(), f64::from(self.from) - 0.75 + self.reach());
        let (first, last) = if self.region.is_some() { (first, last) } else { (f64::MIN, f64::MAX) };
        move |pixel| (start + (pixel as f64 + 0.5) * scale).max(first).min(last)
    }

    /// How much wider the filter is than when it enlarges.
    fn widening(self) -> f64 {
        if self.sampling.antialias { self.scale().max(1.0) } else { 1.0 }
    }

    fn repeats_edge(self) -> bool {
        self.sampling.convention == Convention::Dali && self.sampling.filter != Filter::Nearest
    }

    /// The source pixels that each of `pixels` reads. Where the edge repeats, they may lie past it.
    fn footprints(self, pixels: Span) -> impl Iterator<Item = Span> {
        let (scale, reach, centre_of) = (self.scale(), self.reach(), self.centres());
        // For nearest, Pillow adds up the position pixel by pixel, and the rounding errors show.
        let skipped = if self.sampling.filter == Filter::Nearest { pixels.start } else { 0 };
        let mut position = (0..skipped).fold(scale * 0.5, |position, _| position + scale);
        (pixels.start..pixels.end).map(move |pixel| {
            let footprint = if self.sampling.filter == Filter::Nearest {
                let start = if self.region.is_some() {
                    floor(centre_of(pixel)).clamp(0, i64::from(self.from) - 1)
                } else {
                    position as i64
                };
                position += scale;
                Span { start, end: start + 1 }
            } else if self.sampling.filter == Filter::DaliGaussian {
                let start = -floor(reach + 0.5 - centre_of(pixel));
                Span { start, end: start - floor(-2.0 * reach) }
            } else {
                let centre = centre_of(pixel);
                Span { start: floor(centre - reach + 0.5), end: floor(centre + reach + 0.5) }
            };
            if self.repeats_edge() { footprint } else { footprint.within(Span::of(self.from)) }
        })
    }

    /// The source pixels that `pixels` read.
    pub fn source(self, pixels: Span) -> Span {
        let ends = [pixels.start, pixels.end - 1].map(|start| Span { start, end: start + 1 });
        ends.into_iter()
            .flat_map(|end| self.footprints(end))
            .reduce(Span::hull)
            .unwrap_or_default()
            .within(Span::of(self.from))
    }

    /// The weights of `pixels`, where only the source pixels `present` are not black. Indices count from its start.
    pub fn weights(self, pixels: Span, present: Span) -> Weights {
        // Each arm inlines its own curve, which matters at a million weights a batch.
        match self.sampling.filter {
            Filter::Nearest => self.tabulate(pixels, present, |_| 1.0),
            Filter::Box => self.tabulate(pixels, present, |x| f64::from(x > -0.5 && x <= 0.5)),
            Filter::Linear => self.tabulate(pixels, present, |x| (1.0 - x.abs()).max(0.0)),
            Filter::Hamming => self.tabulate(pixels, present, hamming),
            Filter::Cubic => self.tabulate(pixels, present, cubic),
            Filter::Lanczos => self.tabulate(pixels, present, lanczos),
            Filter::Gaussian => self.tabulate(pixels, present, |x| libm::exp(-4.0 * x * x)),
            Filter::DaliGaussian => self.tabulate(pixels, present, tapered_gaussian),
        }
    }

    /// Works a tap at a time across all pixels, so that the loops vectorise. Each sum keeps Pillow's order.
    fn tabulate(self, pixels: Span, present: Span, curve: impl Fn(f64) -> f64) -> Weights {
        let footprints: Vec<_> = self.footprints(pixels).collect();
        let count = footprints.len();
        let widest = footprints.iter().map(|footprint| footprint.len()).max().unwrap_or(0).max(1);
        let narrowing = 1.0 / self.widening();
        let centres: Vec<_> = (pixels.start..pixels.end).map(self.centres()).collect();
        let starts: Vec<_> = footprints.iter().map(|footprint| footprint.start as f64).collect();
        let ends: Vec<_> = footprints.iter().map(|footprint| footprint.end as f64).collect();

        let mut exact = vec![0.0; count * widest as usize];
        let mut sums = vec![0.0; count];
        for (tap, row) in exact.chunks_exact_mut(count).enumerate() {
            for column in 0..count {
                let at = starts[column] + tap as f64;
                let weight = curve((at - centres[column] + 0.5) * narrowing);
                row[column] = if at < ends[column] { weight } else { 0.0 };
                sums[column] += row[column];
            }
        }
        sums.iter_mut().filter(|sum| **sum == 0.0).for_each(|sum| *sum = 1.0);
        if self.repeats_edge() {
            self.fold_onto_edges(&footprints, &mut exact);
        }

        let mut table = Vec::with_capacity(count + exact.len());
        table.extend(footprints.iter().map(|footprint| (footprint.start - present.start) as i32));
        for row in exact.chunks_exact(count) {
            table.extend(row.iter().zip(&sums).map(|(weight, sum)| fixed_point(weight / sum)));
        }
        keep_within(Weights { taps: widest, table }, count, present.len())
    }

    /// Gives the weight of each tap past an edge to the edge's pixel.
    fn fold_onto_edges(self, footprints: &[Span], weights: &mut [f64]) {
        for (column, footprint) in footprints.iter().enumerate() {
            let place = |pixel: i64| (pixel - footprint.start) as usize * footprints.len() + column;
            let last = i64::from(self.from) - 1;
            for pixel in (footprint.start..0).chain(last + 1..footprint.end) {
                weights[place(pixel.clamp(0, last))] += std::mem::take(&mut weights[place(pixel)]);
            }
        }
    }
}

/// `f64::floor` is a library call on plain x86-64.
fn floor(number: f64) -> i64 {
    number as i64 - i64::from(number < (number as i64) as f64)
}

fn fixed_point(weight: f64) -> i32 {
    (weight * ONE + 0.5f64.copysign(weight)) as i32
}

/// Slides the taps of `count` pixels into `0..len`. Weights that drop out are zero, or fall on black.
fn keep_within(Weights { taps: widest, mut table }: Weights, count: usize, len: u32) -> Weights {
    let taps = widest.min(len);
    for column in 0..count {
        let first = table[column].clamp(0, (len - taps) as i32);
        let slide = first - std::mem::replace(&mut table[column], first);
        if slide != 0 {
            let place = |tap: i32| (tap as usize + 1) * count + column;
            let weight = |tap: i32| if (0..widest as i32).contains(&tap) { table[place(tap)] } else { 0 };
            let slid: Vec<_> = (0..taps as i32).map(|tap| weight(tap + slide)).collect();
            (0..).zip(slid).for_each(|(tap, weight)| table[place(tap)] = weight);
        }
    }
    table.truncate(count * (taps as usize + 1));
    Weights { taps, table }
}

fn support(filter: Filter) -> f64 {
    match filter {
        Filter::Nearest | Filter::Box => 0.5,
        Filter::Linear | Filter::Hamming | Filter::Gaussian | Filter::DaliGaussian => 1.0,
        Filter::Cubic => 2.0,
        Filter::Lanczos => 3.0,
    }
}

fn sinc(x: f64) -> f64 {
    if x == 0.0 { 1.0 } else { libm::sin(x * PI) / (x * PI) }
}

fn hamming(x: f64) -> f64 {
    match x.abs() {
        0.0 => 1.0,
        // Pillow writes the window's two constants as floats.
        x if x < 1.0 => sinc(x) * (f64::from(0.54f32) + f64::from(0.46f32) * libm::cos(x * PI)),
        _ => 0.0,
    }
}

/// Keys' curve with a = -0.5.
fn cubic(x: f64) -> f64 {
    match x.abs() {
        x if x < 1.0 => (1.5 * x - 2.5) * x * x + 1.0,
        x if x < 2.0 => (((x - 5.0) * x + 8.0) * x - 4.0) * -0.5,
        _ => 0.0,
    }
}

/// DALI reads it from a table with 32 entries to the radius, and so falls to 0 within one more.
fn tapered_gaussian(x: f64) -> f64 {
    libm::exp(-4.0 * x.abs().min(1.0).powi(2)) * (33.0 - 32.0 * x.abs()).clamp(0.0, 1.0)
}

fn lanczos(x: f64) -> f64 {
    if (-3.0..3.0).contains(&x) { sinc(x) * sinc(x / 3.0) } else { 0.0 }
}

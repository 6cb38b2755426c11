//! Pillow's resampling weights along one axis: computed in f64, then rounded to 22-bit fixed point.

use std::f64::consts::PI;

use feedmill_pipeline::Filter;

use super::Span;

pub(super) const PRECISION_BITS: u32 = 22;
const ONE: f64 = (1 << PRECISION_BITS) as f64;

/// The resize of one axis from `from` to `to` pixels.
#[derive(Debug, Clone, Copy)]
pub(super) struct Scaling {
    pub from: u32,
    pub to: u32,
    pub filter: Filter,
}

/// What each of a run of output pixels reads. All have the same number of taps, some of them with weight 0.
pub(super) struct Weights {
    pub taps: u32,
    /// A row with each pixel's first source pixel, then one row of weights per tap.
    pub table: Vec<i32>,
}

impl Scaling {
    fn scale(self) -> f64 {
        // Pillow holds the source's extent as a float.
        f64::from(self.from as f32) / f64::from(self.to)
    }

    fn centre(self, pixel: i64) -> f64 {
        (pixel as f64 + 0.5) * self.scale()
    }

    /// The source pixels that each of `pixels` reads.
    fn footprints(self, pixels: Span) -> impl Iterator<Item = Span> {
        let scale = self.scale();
        let reach = support(self.filter) * scale.max(1.0);
        // For nearest, Pillow adds up the position pixel by pixel, and the rounding errors show.
        let skipped = if self.filter == Filter::Nearest { pixels.start } else { 0 };
        let mut position = (0..skipped).fold(scale * 0.5, |position, _| position + scale);
        (pixels.start..pixels.end).map(move |pixel| {
            let footprint = if self.filter == Filter::Nearest {
                let start = position as i64;
                position += scale;
                Span { start, end: start + 1 }
            } else {
                let centre = (pixel as f64 + 0.5) * scale;
                Span { start: (centre - reach + 0.5) as i64, end: (centre + reach + 0.5) as i64 }
            };
            footprint.within(Span::of(self.from))
        })
    }

    /// The source pixels that `pixels` read.
    pub fn source(self, pixels: Span) -> Span {
        let ends = [pixels.start, pixels.end - 1].map(|start| Span { start, end: start + 1 });
        ends.into_iter().flat_map(|end| self.footprints(end)).reduce(Span::hull).unwrap_or_default()
    }

    /// The weights of `pixels`, where only the source pixels `present` are not black. Indices count from its start.
    pub fn weights(self, pixels: Span, present: Span) -> Weights {
        // Each arm inlines its own curve, which matters at a million weights a batch.
        match self.filter {
            Filter::Nearest => self.tabulate(pixels, present, |_| 1.0),
            Filter::Box => self.tabulate(pixels, present, |x| f64::from(x > -0.5 && x <= 0.5)),
            Filter::Linear => self.tabulate(pixels, present, |x| (1.0 - x.abs()).max(0.0)),
            Filter::Hamming => self.tabulate(pixels, present, hamming),
            Filter::Cubic => self.tabulate(pixels, present, cubic),
            Filter::Lanczos => self.tabulate(pixels, present, lanczos),
        }
    }

    fn tabulate(self, pixels: Span, present: Span, curve: impl Fn(f64) -> f64) -> Weights {
        let footprints: Vec<_> = self.footprints(pixels).collect();
        let taps =
            footprints.iter().map(|footprint| footprint.within(present).len()).max().unwrap_or(0).max(1);
        let count = footprints.len();
        let narrowing = 1.0 / self.scale().max(1.0);
        let mut table = vec![0; count * (taps as usize + 1)];
        let mut exact = Vec::new();
        for (column, (pixel, footprint)) in (pixels.start..).zip(footprints).enumerate() {
            let centre = self.centre(pixel);
            exact.clear();
            exact.extend(
                (footprint.start..footprint.end).map(|at| curve((at as f64 - centre + 0.5) * narrowing)),
            );
            let sum: f64 = exact.iter().sum();

            let first = footprint.start.clamp(present.start, present.end - i64::from(taps));
            table[column] = (first - present.start) as i32;
            let read = footprint.within(present);
            for at in read.start..read.end {
                let weight = exact[(at - footprint.start) as usize];
                let weight = if sum == 0.0 { weight } else { weight / sum };
                table[(at - first + 1) as usize * count + column] =
                    (weight * ONE + 0.5f64.copysign(weight)) as i32;
            }
        }
        Weights { taps, table }
    }
}

fn support(filter: Filter) -> f64 {
    match filter {
        Filter::Nearest | Filter::Box => 0.5,
        Filter::Linear | Filter::Hamming => 1.0,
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

fn lanczos(x: f64) -> f64 {
    if (-3.0..3.0).contains(&x) { sinc(x) * sinc(x / 3.0) } else { 0.0 }
}

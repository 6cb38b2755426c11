//! An 8-bit resampling pass on the host, for CPU adapters.
//!
//! This is the one loop that also exists as a kernel, in `resample.wgsl`. Lavapipe makes each tap's loads lane by
//! lane, and takes several times as long. Both read the same table of weights, so they give the same bytes.

use feedmill_pipeline::Size;

use super::{Raster, X, Y, route::Pass, surface::View, weights::PRECISION_BITS};

impl Pass {
    pub(super) fn run_on_host(&self, raster: &Raster, view: View) -> Raster {
        let source = view.of(raster.surface()).reversed_if(self.axis, self.reversed);
        let (pixels, _) = raster.bytes.as_chunks::<4>();
        let (along, across) = (self.axis, 1 - self.axis);
        let (firsts, weights) = self.weights.table.split_at(self.extent[along] as usize);
        // The table has a row for each tap, which suits threads. A loop is faster with a row for each pixel.
        let taps = self.weights.taps as usize;
        let by_pixel: Vec<_> = (0..firsts.len())
            .flat_map(|pixel| weights[pixel..].iter().step_by(firsts.len()))
            .copied()
            .collect();

        let size = Size { width: self.extent[X], height: self.extent[Y] };
        let mut result = Vec::with_capacity(size.pixels() as usize);
        for y in 0..size.height as usize {
            result.extend((0..size.width as usize).map(|x| {
                let (pixel, line) = if along == X { (x, y) } else { (y, x) };
                let mut at = source.origin
                    + i64::from(firsts[pixel]) * source.step[along]
                    + line as i64 * source.step[across];
                let mut sums = [1 << (PRECISION_BITS - 1); 3];
                for &weight in &by_pixel[pixel * taps..][..taps] {
                    let levels = pixels[at as usize];
                    (0..3).for_each(|channel| sums[channel] += i32::from(levels[channel]) * weight);
                    at += source.step[along];
                }
                let [red, green, blue] = sums.map(|sum: i32| (sum >> PRECISION_BITS).clamp(0, 255) as u8);
                [red, green, blue, 0]
            }));
        }
        Raster::new(size, result.into_flattened())
    }
}

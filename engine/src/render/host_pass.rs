//! An 8-bit resampling pass on the host, for CPU adapters.
//!
//! This is the one loop that also exists as a kernel, in `resample.wgsl`. Lavapipe makes each tap's loads lane by
//! lane, and takes several times as long. Both read the same table of weights, so they give the same bytes.

use feedmill_pipeline::Size;

use super::{Raster, Surface, X, Y, route::Pass, weights::PRECISION_BITS};

const HALF: i32 = 1 << (PRECISION_BITS - 1);

impl Pass {
    /// Reads what `source` sees of the raster.
    pub(super) fn run_on_host(&self, raster: &Raster, source: Surface) -> Raster {
        let source = source.reversed_if(self.axis, self.reversed);
        #[cfg(target_arch = "x86_64")]
        if is_x86_feature_detected!("avx2") {
            #[target_feature(enable = "avx2")]
            fn resample(pass: &Pass, raster: &Raster, source: Surface) -> Raster {
                pass.resample(raster, source)
            }
            // SAFETY: the processor has AVX2.
            return unsafe { resample(self, raster, source) };
        }
        self.resample(raster, source)
    }

    /// Inlined, so that the compiler vectorises it for its caller's instructions.
    #[inline(always)]
    fn resample(&self, raster: &Raster, source: Surface) -> Raster {
        let (along, across) = (self.axis, 1 - self.axis);
        let (firsts, weights) = self.weights.table.split_at(self.extent[along] as usize);
        // The table has a row for each tap, which suits threads. A loop is faster with a row for each pixel.
        let by_pixel = (0..firsts.len()).flat_map(|pixel| weights[pixel..].iter().step_by(firsts.len()));
        let by_pixel: Vec<_> = by_pixel.copied().collect();
        let taps = self.weights.taps as usize;
        let start = |first: i32, line: usize| {
            source.origin + i64::from(first) * source.step[along] + line as i64 * source.step[across]
        };

        let (pixels, _) = raster.bytes.as_chunks::<4>();
        let [width, height] = self.extent.map(|len| len as usize);
        let (mut result, mut sums) = (vec![0; 4 * width * height], vec![[0; 4]; width]);
        for (y, row) in result.chunks_exact_mut(4 * width).enumerate() {
            sums.fill([HALF; 4]);
            if along == X {
                for (sum, (&first, weights)) in
                    sums.iter_mut().zip(firsts.iter().zip(by_pixel.chunks_exact(taps)))
                {
                    let (mut at, mut own) = (start(first, y), *sum);
                    for &weight in weights {
                        add(&mut own, &pixels[at as usize], weight);
                        at += source.step[X];
                    }
                    *sum = own;
                }
            } else {
                let (first, weights) = (firsts[y], &by_pixel[y * taps..][..taps]);
                for (tap, &weight) in (first..).zip(weights) {
                    if source.step[X] == 1 {
                        let line = &pixels[start(tap, 0) as usize..][..width];
                        add(sums.as_flattened_mut(), line.as_flattened(), weight);
                    } else {
                        (0..width).for_each(|x| add(&mut sums[x], &pixels[start(tap, x) as usize], weight));
                    }
                }
            }
            for (level, sum) in row.iter_mut().zip(sums.as_flattened()) {
                *level = (sum >> PRECISION_BITS).clamp(0, 255) as u8;
            }
        }
        Raster::new(Size { width: self.extent[X], height: self.extent[Y] }, result)
    }
}

#[inline(always)]
fn add(sums: &mut [i32], levels: &[u8], weight: i32) {
    sums.iter_mut().zip(levels).for_each(|(sum, &level)| *sum += i32::from(level) * weight);
}

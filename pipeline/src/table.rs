//! A trailing normalise or cast of 8-bit pixels, as a table of 256 entries per channel.
//!
//! Workers send the 8-bit pixels, and whoever looks them up gets the declared tensor's exact bytes.

use crate::{DType, Layout};

const CHANNELS: usize = 3;
const LEVELS: usize = 256;

#[derive(Debug, Clone, PartialEq)]
pub struct Table {
    dtype: DType,
    /// As kernels see them, before they are rounded to `dtype`.
    pub(crate) values: Vec<f32>,
    bytes: Vec<u8>,
}

impl Table {
    /// Tabulates `value(channel, level)`, rounded to the nearest `dtype`.
    pub(crate) fn new(dtype: DType, value: impl Fn(usize, u8) -> f32) -> Self {
        let values: Vec<_> = (0..CHANNELS * LEVELS).map(|index| value(index / LEVELS, index as u8)).collect();
        let mut bytes = Vec::new();
        values.iter().for_each(|&value| dtype.push(f64::from(value) - dtype.bias(), &mut bytes));
        Self { dtype, values, bytes }
    }

    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The entries as a little-endian `[3, 256]` tensor of [`Self::dtype`].
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub(crate) fn is_identity(&self) -> bool {
        self.dtype == DType::U8 && self.bytes.iter().enumerate().all(|(index, &entry)| entry == index as u8)
    }

    /// Looks up the `pixels` of one image, and writes the declared type into `out`.
    ///
    /// # Panics
    /// If `out` does not have room for exactly one element per byte of `pixels`.
    pub fn look_up(&self, layout: Layout, pixels: &[u8], out: &mut [u8]) {
        assert_eq!(pixels.len() * self.dtype.size(), out.len());
        match self.dtype.size() {
            1 => self.look_up_as::<1>(layout, pixels, out),
            2 => self.look_up_as::<2>(layout, pixels, out),
            _ => self.look_up_as::<4>(layout, pixels, out),
        }
    }

    fn look_up_as<const N: usize>(&self, layout: Layout, pixels: &[u8], out: &mut [u8]) {
        let tables = self.bytes.as_chunks::<N>().0.as_chunks::<LEVELS>().0;
        let out = out.as_chunks_mut::<N>().0;
        match layout {
            Layout::Chw => {
                let plane = pixels.len() / CHANNELS;
                for ((table, levels), out) in
                    tables.iter().zip(pixels.chunks(plane)).zip(out.chunks_mut(plane))
                {
                    out.iter_mut().zip(levels).for_each(|(out, &level)| *out = table[usize::from(level)]);
                }
            }
            Layout::Hwc => {
                let pixels = pixels.as_chunks::<CHANNELS>().0;
                for (out, pixel) in out.as_chunks_mut::<CHANNELS>().0.iter_mut().zip(pixels) {
                    *out = std::array::from_fn(|channel| tables[channel][usize::from(pixel[channel])]);
                }
            }
        }
    }
}

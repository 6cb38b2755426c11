//! An image in host memory.

use feedmill_pipeline::Size;

use super::{OnDevice, Surface, X, Y, surface::extent};
use crate::gpu::Task;

/// Rows of red, green, blue and one unused byte, as kernels read them.
pub(crate) struct Raster {
    size: Size,
    pub bytes: Vec<u8>,
}

impl Raster {
    pub fn new(size: Size, bytes: Vec<u8>) -> Self {
        assert_eq!(bytes.len() as u64, 4 * size.pixels());
        Self { size, bytes }
    }

    pub fn black(size: Size) -> Self {
        Self::new(size, vec![0; 4 * size.pixels() as usize])
    }

    pub fn size(&self) -> Size {
        self.size
    }

    pub fn surface(&self) -> Surface {
        Surface::dense(extent(self.size))
    }

    /// Copies what `view` sees of this raster into the task.
    pub fn upload(&self, view: Surface, task: &mut Task) -> OnDevice {
        let pixels = self.bytes.as_chunks::<4>().0;
        let width = view.extent[X] as usize;
        let (base, ()) = task.upload_with(|input| {
            input.reserve(view.bytes() as usize);
            for row in (0..view.extent[Y]).map(|y| view.origin + i64::from(y) * view.step[Y]) {
                if view.step[X] == 1 {
                    input.extend_from_slice(pixels[row as usize..][..width].as_flattened());
                } else {
                    input.extend((0..width as i64).flat_map(|x| pixels[(row + x * view.step[X]) as usize]));
                }
            }
        });
        OnDevice { base, surface: Surface::dense(view.extent) }
    }
}

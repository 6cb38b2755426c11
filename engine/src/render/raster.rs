//! An image in host memory.

use feedmill_pipeline::Size;

use super::{
    OnDevice, Storage, Surface, Window, X, Y,
    surface::{area, extent},
};
use crate::gpu::Task;

/// Its planes and rows follow each other without padding.
#[derive(Clone)]
pub(crate) struct Raster {
    extent: [u32; 2],
    storage: Storage,
    pub bytes: Vec<u8>,
}

impl Raster {
    /// From pixels of red, green, blue and one unused byte.
    pub fn new(size: Size, bytes: Vec<u8>) -> Self {
        assert_eq!(bytes.len() as u64, 4 * size.pixels());
        Self { extent: extent(size), storage: Storage::WORDS, bytes }
    }

    pub fn black(size: Size) -> Self {
        Self::blank(extent(size), Storage::WORDS)
    }

    pub(super) fn blank(extent: [u32; 2], storage: Storage) -> Self {
        Self { extent, storage, bytes: vec![0; (area(extent) * storage.pixel_bytes()) as usize] }
    }

    pub fn size(&self) -> Size {
        Size { width: self.extent[X], height: self.extent[Y] }
    }

    pub fn surface(&self) -> Surface {
        Surface::dense(self.extent)
    }

    fn plane_bytes(&self) -> usize {
        area(self.extent) as usize * self.storage.stride()
    }

    /// Copies what `view` sees of this raster into the task.
    pub fn upload(&self, view: Surface, task: &mut Task) -> OnDevice {
        let (stride, width) = (self.storage.stride(), i64::from(view.extent[X]));
        let (base, ()) = task.upload_with(|input| {
            let plane_bytes = 4 * self.storage.words(view.extent) as usize / self.storage.planes as usize;
            for plane in self.bytes.chunks(self.plane_bytes()).filter(|_| plane_bytes > 0) {
                let end = input.len() + plane_bytes;
                input.reserve(plane_bytes);
                let mut copy = |first: i64, count: i64| {
                    input.extend_from_slice(&plane[first as usize * stride..][..count as usize * stride])
                };
                for row in (0..view.extent[Y]).map(|y| view.origin + i64::from(y) * view.step[Y]) {
                    match view.step[X] {
                        1 => copy(row, width),
                        step => (0..width).for_each(|x| copy(row + x * step, 1)),
                    }
                }
                input.resize(end, 0);
            }
        });
        OnDevice::dense(base, view.extent)
    }

    pub(super) fn paste<'a>(&mut self, window: Window, planes: impl Iterator<Item = &'a [u8]>) {
        let (stride, plane_bytes) = (self.storage.stride(), self.plane_bytes());
        for (ours, theirs) in self.bytes.chunks_mut(plane_bytes).zip(planes) {
            let rows = ours.chunks_mut(self.extent[X] as usize * stride).skip(window[Y].start as usize);
            for (row, part) in rows.zip(theirs.chunks(window[X].len() as usize * stride)) {
                row[window[X].start as usize * stride..][..part.len()].copy_from_slice(part);
            }
        }
    }
}

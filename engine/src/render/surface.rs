//! Windows on images, and views of pixels in memory.

use feedmill_pipeline::Size;
use image::metadata::Orientation;

use super::{Storage, X, Y, calls::items, storage::QUAD};
use crate::gpu::Address;

/// The pixels `start..end` along one axis.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(crate) struct Span {
    pub start: i64,
    pub end: i64,
}

/// A span along each axis.
pub(crate) type Window = [Span; 2];

impl Span {
    pub fn of(len: u32) -> Self {
        Self { start: 0, end: len.into() }
    }

    pub fn len(self) -> u32 {
        (self.end - self.start).max(0) as u32
    }

    pub fn shifted(self, by: i64) -> Self {
        Self { start: self.start + by, end: self.end + by }
    }

    /// The same pixels after a line of `len` is reversed.
    pub fn mirrored(self, len: u32) -> Self {
        Self { start: i64::from(len) - self.end, end: i64::from(len) - self.start }
    }

    pub fn within(self, other: Self) -> Self {
        Self { start: self.start.max(other.start), end: self.end.min(other.end) }
    }

    pub fn hull(self, other: Self) -> Self {
        Self { start: self.start.min(other.start), end: self.end.max(other.end) }
    }
}

pub(super) fn extent(size: Size) -> [u32; 2] {
    [size.width, size.height]
}

pub(super) fn area([width, height]: [u32; 2]) -> u64 {
    u64::from(width) * u64::from(height)
}

/// A view of pixels in memory: `(x, y)` is number `origin + x·step[X] + y·step[Y]`.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Surface {
    pub origin: i64,
    pub step: [i64; 2],
    pub extent: [u32; 2],
}

impl Surface {
    /// Rows one after the other.
    pub fn dense(extent: [u32; 2]) -> Self {
        Self { origin: 0, step: [1, extent[X].into()], extent }
    }

    pub fn window(self, window: Window) -> Self {
        let origin = self.origin + window[X].start * self.step[X] + window[Y].start * self.step[Y];
        Self { origin, step: self.step, extent: window.map(Span::len) }
    }

    /// The same pixels, counted from the corner of a larger image in which they are this window.
    pub fn as_window_at(self, window: Window) -> Self {
        self.window(window.map(|span| Span::of(0).shifted(-span.start)))
    }

    pub fn reversed_if(mut self, axis: usize, reverse: bool) -> Self {
        if reverse {
            self.origin += (i64::from(self.extent[axis]) - 1) * self.step[axis];
            self.step[axis] = -self.step[axis];
        }
        self
    }
}

/// A surface whose pixels lie at an address of a task.
#[derive(Debug, Clone, Copy)]
pub(crate) struct OnDevice {
    pub base: Address,
    pub surface: Surface,
    /// The pixels from one plane to the next.
    pub plane: u32,
}

impl OnDevice {
    pub fn dense(base: Address, extent: [u32; 2]) -> Self {
        Self { base, surface: Surface::dense(extent), plane: QUAD * items(extent) }
    }
}

/// How a stored image becomes upright: reverse some of its axes, then perhaps swap them.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Turn {
    reverse: [bool; 2],
    transpose: bool,
}

impl From<Orientation> for Turn {
    fn from(orientation: Orientation) -> Self {
        let tag = orientation.to_exif();
        Self { reverse: [matches!(tag, 2 | 3 | 7 | 8), matches!(tag, 3 | 4 | 6 | 7)], transpose: tag >= 5 }
    }
}

impl Turn {
    fn swap<T>(self, [x, y]: [T; 2]) -> [T; 2] {
        if self.transpose { [y, x] } else { [x, y] }
    }

    pub fn upright_size(self, stored: Size) -> Size {
        let [width, height] = self.swap(extent(stored));
        Size { width, height }
    }
}

/// A window on one of a schedule's images, after its turn.
#[derive(Debug, Clone, Copy)]
pub(super) struct View {
    pub image: usize,
    pub storage: Storage,
    pub window: Window,
    stored_extent: [u32; 2],
    turn: Turn,
}

impl View {
    pub fn whole(image: usize, stored_extent: [u32; 2], storage: Storage, turn: Turn) -> Self {
        Self { image, storage, window: turn.swap(stored_extent).map(Span::of), stored_extent, turn }
    }

    pub fn size(self) -> Size {
        Size { width: self.window[X].len(), height: self.window[Y].len() }
    }

    pub fn is_empty(self) -> bool {
        self.size().pixels() == 0
    }

    pub fn bytes(self) -> u64 {
        self.size().pixels() * self.storage.pixel_bytes()
    }

    /// Keeps a window of it.
    pub fn part(self, window: Window) -> Self {
        self.narrowed(X, window[X]).narrowed(Y, window[Y])
    }

    pub fn is_transposed(self) -> bool {
        self.turn.transpose
    }

    /// Keeps `lines` along one axis, counted from the window's start.
    pub fn narrowed(mut self, axis: usize, lines: Span) -> Self {
        self.window[axis] = lines.shifted(self.window[axis].start);
        self
    }

    pub fn stored_window(self) -> Window {
        let window = self.turn.swap(self.window);
        [X, Y].map(|axis| {
            if self.turn.reverse[axis] {
                window[axis].mirrored(self.stored_extent[axis])
            } else {
                window[axis]
            }
        })
    }

    /// What it sees of its image's pixels.
    pub fn of(self, stored: Surface) -> Surface {
        let Turn { reverse, .. } = self.turn;
        let Surface { origin, step, extent } =
            stored.window(self.stored_window()).reversed_if(X, reverse[X]).reversed_if(Y, reverse[Y]);
        Surface { origin, step: self.turn.swap(step), extent: self.turn.swap(extent) }
    }
}

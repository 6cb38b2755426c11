//! A window of a stage, as a stage of its own.

use std::sync::Arc;

use super::{
    Span, Window, X, Y,
    route::{Pass, Placement},
    stage::{Reader, Stage},
};

/// Rows lie together in memory, so parts may be this many times as wide as they are high.
const WIDEST: u32 = 4;
/// A pass is cut along its axis only while it reads so many times its taps, since the halves share some pixels.
const LEAST_READ_IN_TAPS: u32 = 8;

impl Stage<'_> {
    /// What its parts are windows of: its result, or the image that a table is made from.
    pub fn domain(&self) -> Window {
        match self.reader {
            Reader::Tabulate(_) => self.source.window.map(|span| Span::of(span.len())),
            _ => self.whole(),
        }
    }

    /// Its inputs are just what it reads, except that a gather keeps its whole source.
    pub fn part(&self, window: Window) -> Self {
        let mut part = self.clone();
        if let Reader::Tabulate(_) = self.reader {
            part.source = self.source.part(window);
            return part;
        }
        (part.extent, part.part_of) = (window.map(Span::len), Some((window, self.extent)));
        for step in &mut part.steps {
            step.other = step.other.map(|other| other.part(window));
        }
        let shown = [X, Y].map(|axis| self.placement.window[axis].within(window[axis]));
        if shown.iter().any(|span| span.len() == 0) {
            (part.reader, part.placement) = (Reader::Copy, Placement::default());
            part.source = self.source.part(Window::default());
            return part;
        }
        part.placement.window = [X, Y].map(|axis| shown[axis].shifted(-window[axis].start));

        let mut read = [X, Y].map(|axis| {
            let placed = self.placement.window[axis];
            let lines = shown[axis].shifted(-placed.start);
            if self.placement.reversed[axis] { lines.mirrored(placed.len()) } else { lines }
        });
        match &mut part.reader {
            Reader::Gather(_) => return part,
            Reader::Resample(pass) => {
                let (weights, lines) = pass.weights.part(read[pass.axis]);
                (pass.weights, pass.extent) = (Arc::new(weights), read.map(Span::len));
                let source = self.source.window[pass.axis].len();
                read[pass.axis] = if pass.reversed { lines.mirrored(source) } else { lines };
            }
            _ => {}
        }
        part.source = self.source.part(read);
        part
    }

    /// The bytes of its pixels and of those that it reads, apart from a gather's source.
    pub fn known_bytes(&self) -> u64 {
        let others: u64 = self.steps.iter().filter_map(|step| step.other).map(|other| other.bytes()).sum();
        match self.reader {
            Reader::Tabulate(_) => self.source.bytes(),
            Reader::Gather(_) => self.bytes() + others,
            _ => self.bytes() + others + self.source.bytes(),
        }
    }

    /// Cuts the `window` that this part was made for in two, unless it is one pixel.
    pub fn halves(&self, window: Window) -> Option<[Window; 2]> {
        let (len, read) = (window.map(Span::len), self.source.window.map(Span::len));
        let longer = |[width, height]: [u32; 2]| if width > WIDEST * height { X } else { Y };
        let best = match &self.reader {
            Reader::Resample(Pass { axis, weights, .. })
                if read[*axis] < LEAST_READ_IN_TAPS * weights.taps =>
            {
                1 - axis
            }
            Reader::Resample(_) => longer(read),
            _ => longer(len),
        };
        let axis = [best, 1 - best].into_iter().find(|&axis| len[axis] > 1)?;
        let Span { start, end } = window[axis];
        let middle = start + i64::from(len[axis] / 2);
        Some([Span { start, end: middle }, Span { start: middle, end }].map(|half| {
            let mut window = window;
            window[axis] = half;
            window
        }))
    }
}

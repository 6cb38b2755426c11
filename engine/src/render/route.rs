//! The way through a run of crops, flips and resizes: which source pixels it needs, and which passes to run on them.

use std::sync::Arc;

use feedmill_pipeline::{Action, Convention, DType, Size};

use super::{
    Span, Window, X, Y, recent_weights,
    surface::extent,
    weights::{Scaling, Weights},
};
use crate::{DecodeError, limits};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Arithmetic {
    /// Pillow's, on levels.
    FixedPoint,
    /// With the type that sums are rounded to.
    Floats(DType),
}

impl Arithmetic {
    pub fn result(self) -> DType {
        if let Self::Floats(dtype) = self { dtype } else { DType::U8 }
    }
}

/// One resize along one axis.
#[derive(Clone)]
pub(super) struct Pass {
    pub axis: usize,
    /// Whether it reads its source backwards along that axis.
    pub reversed: bool,
    pub weights: Arc<Weights>,
    pub arithmetic: Arithmetic,
    /// The extent of its result.
    pub extent: [u32; 2],
}

/// Where the computed pixels lie in a larger picture, whose rest is black.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Placement {
    pub window: Window,
    pub reversed: [bool; 2],
}

#[derive(Default)]
pub(super) struct Route {
    /// The window of the image that the first pass reads. It is empty if the output is all black.
    pub source: Window,
    pub passes: Vec<Pass>,
    /// Where the last pass's result lies in the output.
    pub placement: Placement,
}

/// An action along one axis.
#[derive(Clone, Copy)]
enum Move {
    /// Keeps a window that starts at `start` of a line of `from` pixels.
    Crop {
        start: i64,
        from: u32,
    },
    Flip {
        len: u32,
    },
    Scale(Scaling, Arithmetic),
}

impl Route {
    pub fn new(image: Size, actions: &[Action], dtype: DType) -> Result<Self, DecodeError> {
        let (moves, output) = split_by_axis(image, actions, dtype);

        // Backwards: the pixels that each move must deliver, and at last those needed of the image.
        let mut needed = extent(output).map(Span::of);
        let mut delivers = vec![Span::default(); moves.len()];
        for (index, &(axis, step)) in moves.iter().enumerate().rev() {
            delivers[index] = needed[axis];
            needed[axis] = match step {
                Move::Crop { start, from } => needed[axis].shifted(start).within(Span::of(from)),
                Move::Flip { len } => needed[axis].mirrored(len),
                Move::Scale(scaling, _) => scaling.source(needed[axis]),
            };
            if needed[axis].len() == 0 {
                return Ok(Self::default());
            }
        }

        // Forwards: follow those pixels to the output.
        let mut placement = Placement { window: needed, reversed: [false; 2] };
        let mut passes = Vec::new();
        for ((axis, step), delivered) in moves.into_iter().zip(delivers) {
            let present = placement.window[axis];
            match step {
                Move::Crop { start, .. } => placement.window[axis] = present.shifted(-start),
                Move::Flip { len } => {
                    placement.window[axis] = present.mirrored(len);
                    placement.reversed[axis] ^= true;
                }
                Move::Scale(scaling, arithmetic) => {
                    placement.window[axis] = delivered;
                    let extent @ [width, height] = placement.window.map(Span::len);
                    limits::check_enlarged(Size { width, height })?;
                    let reversed = std::mem::take(&mut placement.reversed[axis]);
                    passes.push(Pass {
                        axis,
                        reversed,
                        weights: recent_weights::get(scaling, delivered, present),
                        arithmetic,
                        extent,
                    });
                }
            }
        }
        Ok(Self { source: needed, passes, placement })
    }
}

/// The actions as moves along single axes, and the size that they end with.
fn split_by_axis(mut size: Size, actions: &[Action], dtype: DType) -> (Vec<(usize, Move)>, Size) {
    let mut moves = Vec::new();
    for action in actions {
        let from = extent(size);
        size = action.size_after(size);
        match *action {
            Action::Crop(rect) => {
                let starts = [rect.left, rect.top];
                moves.extend([X, Y].map(|axis| (axis, Move::Crop { start: starts[axis], from: from[axis] })));
            }
            Action::Flip { horizontal, vertical } => {
                let flipped = [X, Y].into_iter().filter(|&axis| [horizontal, vertical][axis]);
                moves.extend(flipped.map(|axis| (axis, Move::Flip { len: from[axis] })));
            }
            Action::Resize { sampling, region, .. } => {
                let to = extent(size);
                let scalings = pass_order(from, to).map(|axis| {
                    (
                        axis,
                        Scaling {
                            from: from[axis],
                            to: to[axis],
                            sampling,
                            region: region.map(|region| region[axis].map(f64::to_bits)),
                        },
                    )
                });
                let mut scaled =
                    scalings.into_iter().filter(|(_, scaling)| scaling.changes_pixels()).peekable();
                while let Some((axis, scaling)) = scaled.next() {
                    let arithmetic = match scaled.peek() {
                        _ if dtype.has_levels() && sampling.convention == Convention::Pillow => {
                            Arithmetic::FixedPoint
                        }
                        Some(_) => Arithmetic::Floats(DType::F32),
                        None => Arithmetic::Floats(dtype),
                    };
                    moves.push((axis, Move::Scale(scaling, arithmetic)));
                }
            }
        }
    }
    (moves, size)
}

/// Pillow 13's choice. Pixels are rounded between the passes, so the order shows in the result.
fn pass_order(from: [u32; 2], to: [u32; 2]) -> [usize; 2] {
    let shrinkage = [X, Y].map(|axis| i64::from(from[axis]) - i64::from(to[axis]));
    if shrinkage[Y] > 0 && shrinkage[Y] > 2 * shrinkage[X] { [Y, X] } else { [X, Y] }
}

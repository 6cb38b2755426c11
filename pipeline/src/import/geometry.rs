//! The rules for windows and sizes that both libraries share. Pairs are `[x, y]`.

use super::{
    Lowered,
    builder::{Builder, Given, Handle, args},
    number::Number,
};
use crate::{Filter, limits};

pub(super) type Pair = [Number; 2];

pub(super) fn pair(of_axis: impl FnMut(usize) -> Number) -> Pair {
    std::array::from_fn(of_axis)
}

/// As the argument `size`. Where that may be out of range, call [`check_size`] first.
pub(super) fn size([width, height]: &Pair) -> Given {
    [height, width].map(|side| side.clamp(1.0, limits::SIDE.into())).into()
}

/// As the argument `size` of a resize. No image can be made of one that reaches the limit.
pub(super) fn resized_size([width, height]: &Pair) -> Given {
    [height, width].map(|side| side.clamp(1.0, limits::RESIZED_SIDE.into())).into()
}

pub(super) fn check_size(builder: &mut Builder, image: &Handle, sides: &Pair) -> Lowered<Handle> {
    let [width, height] = sides
        .each_ref()
        .map(|side| Number::from(1.0).at_most(side).and(side.at_most(f64::from(limits::SIDE))));
    builder.require(image, width.and(height), &format!("a side of the result is 0 or over {}", limits::SIDE))
}

pub(super) struct Window {
    pub start: Pair,
    pub sides: Pair,
}

impl Window {
    pub fn lies_within(&self, image: &Handle) -> Number {
        let room = image.sides();
        let [x, y] = pair(|axis| {
            self.start[axis].less(0.0).not().and((&self.start[axis] + &self.sides[axis]).at_most(&room[axis]))
        });
        x.and(y)
    }

    pub fn trimmed_to(&self, image: &Handle) -> Self {
        let (room, start) = (image.sides(), self.start.each_ref().map(|start| start.max(0.0)));
        Self {
            sides: pair(|axis| (&self.start[axis] + &self.sides[axis]).min(&room[axis]) - &start[axis]),
            start,
        }
    }

    /// What lies outside the image gets the `fill`.
    pub fn keep(&self, builder: &mut Builder, image: &Handle, fill: Option<Vec<Number>>) -> Lowered<Handle> {
        let whole = [[0.0; 2].map(Number::from), image.sides()].concat();
        let mut own = self.start.iter().chain(&self.sides).zip(whole);
        if own.all(|(own, whole)| own.equal(whole).constant() == Some(1.0)) {
            return Ok(image.clone());
        }
        let image = check_size(builder, image, &self.sides)?;
        let [left, top] = self.start.each_ref().map(|start| start.clamp(-1e10, 1e10));
        let mut args = args![size = size(&self.sides), left = left, top = top];
        args.extend(fill.map(|fill| ("fill", fill.into())));
        builder.step("crop", &[&image], args)
    }
}

pub(super) fn flip(builder: &mut Builder, image: &Handle, [horizontal, vertical]: Pair) -> Lowered<Handle> {
    let directions = [("horizontal", horizontal), ("vertical", vertical)].into_iter();
    let args: Vec<_> = directions
        .filter(|(_, flag)| flag.constant() != Some(0.0))
        .map(|(name, flag)| (name, flag.into()))
        .collect();
    if args.is_empty() { Ok(image.clone()) } else { builder.step("flip", &[image], args) }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Fit {
    /// A missing side keeps the aspect ratio.
    Default,
    /// A missing side keeps its length.
    Stretch,
    NotSmaller,
    NotLarger,
}

/// The unrounded sides to which an image is resized. Those `wanted` and the `most` are missing where they are 0.
pub(super) fn fitted(
    builder: &mut Builder,
    sides: &Pair,
    wanted: &Pair,
    fit: Fit,
    most: [f64; 2],
) -> Lowered<Pair> {
    let is_missing = pair(|axis| wanted[axis].equal(0.0));
    let own_scale = pair(|axis| &wanted[axis] / &sides[axis]);
    let scale = pair(|axis| {
        is_missing[axis].select(is_missing[1 - axis].select(1.0, &own_scale[1 - axis]), &own_scale[axis])
    });
    let limited = |axis: usize, number: Number, limit: Number| {
        if most[axis] > 0.0 { number.min(limit) } else { number }
    };
    let common = match fit {
        Fit::NotSmaller => scale[0].max(&scale[1]),
        Fit::NotLarger => scale[0].min(&scale[1]),
        Fit::Default | Fit::Stretch => {
            let derived = pair(|axis| {
                if fit == Fit::Stretch { sides[axis].clone() } else { (&sides[axis] * &scale[axis]).single() }
            });
            return Ok(pair(|axis| {
                limited(axis, is_missing[axis].select(&derived[axis], &wanted[axis]), most[axis].into())
            }));
        }
    };
    let common =
        (0..2).fold(common, |common, axis| limited(axis, common, Number::from(most[axis]) / &sides[axis]));
    let common = builder.named("scale", common)?;
    Ok(pair(|axis| (&sides[axis] * &common).single()))
}

/// As the index of resize's choice.
pub(super) fn filter_index(filter: Filter) -> Number {
    (Filter::ALL.iter().position(|&known| known == filter).expect("all are listed") as f64).into()
}

/// Two rows of three: the matrix with this linear part that takes `from` to `to`.
pub(super) fn anchored([a, b, d, e]: [Number; 4], from: &Pair, to: &Pair) -> [Number; 6] {
    let (c, f) = (&to[0] - (&a * &from[0] + &b * &from[1]), &to[1] - (&d * &from[0] + &e * &from[1]));
    [a, b, c, d, e, f]
}

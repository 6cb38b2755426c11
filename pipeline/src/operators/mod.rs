//! The operator catalogue.

mod crop;
mod decode;
mod flip;
mod normalize;
mod resize;

use crate::Operator;

pub static CATALOGUE: &[Operator] = &[
    decode::DECODE,
    resize::RESIZE,
    crop::CROP,
    resize::RANDOM_RESIZED_CROP,
    flip::FLIP,
    normalize::CROP_MIRROR_NORMALIZE,
];

//! The operator catalogue. `docs/operators.md` is generated from it.
//!
//! Amounts of colour are given in 8-bit levels, and scaled by `white / 255` for float images. Fill colours are
//! given in the image's own units, so that they can also follow a normalisation.

mod affine;
mod augment;
mod changes;
mod code;
mod colour;
mod compose;
mod convert;
mod crop;
mod distort;
mod effects;
mod filters;
mod histogram;
mod numbers;
mod policies;
mod resize;
mod tone;
mod warp;

use crate::Operator;

pub static CATALOGUE: &[Operator] = &[
    convert::DECODE,
    resize::RESIZE,
    crop::CROP,
    crop::RANDOM_CROP,
    resize::RANDOM_RESIZED_CROP,
    resize::RANDOM_WINDOW,
    crop::PAD,
    crop::FLIP,
    affine::ROTATE,
    affine::AFFINE,
    warp::PERSPECTIVE,
    distort::FISHEYE,
    distort::LENS_CORRECTION,
    distort::WATER,
    tone::BRIGHTNESS,
    tone::CONTRAST,
    tone::EXPOSURE,
    tone::GAMMA,
    tone::INVERT,
    tone::POSTERIZE,
    tone::SOLARIZE,
    tone::LOOKUP_TABLE,
    tone::VIGNETTE,
    histogram::EQUALIZE,
    histogram::AUTOCONTRAST,
    colour::HUE,
    colour::SATURATION,
    colour::COLOR_JITTER,
    colour::COLOR_TWIST,
    colour::HSV_TWIST,
    colour::COLOR_CAST,
    colour::COLOR_TEMPERATURE,
    colour::GRAYSCALE,
    colour::CHANNEL_ORDER,
    filters::BOX_BLUR,
    filters::GAUSSIAN_BLUR,
    filters::CONVOLVE,
    filters::SHARPNESS,
    filters::MEDIAN,
    filters::ERODE,
    filters::DILATE,
    effects::GAUSSIAN_NOISE,
    effects::SHOT_NOISE,
    effects::SALT_AND_PEPPER,
    distort::JITTER,
    distort::GLITCH,
    effects::PIXELATE,
    effects::GRID_MASK,
    effects::ERASE,
    effects::RANDOM_ERASING,
    augment::RAND_AUGMENT,
    augment::TIMM_RAND_AUGMENT,
    augment::AUTO_AUGMENT,
    augment::TRIVIAL_AUGMENT,
    augment::AUGMIX,
    compose::ONE_OF,
    compose::BLEND,
    compose::MIX,
    code::WGSL,
    code::WGSL_PAIR,
    code::WGSL_TABLE,
    convert::CROP_MIRROR_NORMALIZE,
    convert::CAST,
    convert::ARITHMETIC,
    convert::TRANSPOSE,
    convert::RESHAPE,
    convert::PAD_CHANNELS,
    compose::ONE_HOT,
    compose::SHAPE,
    numbers::NUMBERS,
    numbers::INDICATOR,
    numbers::REQUIRE,
];

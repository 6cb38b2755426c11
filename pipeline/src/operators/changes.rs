//! The changes that automatic augmentations choose from.

use super::{
    affine::{middle, rotation},
    colour::SATURATION,
    filters::SHARPNESS,
    histogram::{AUTOCONTRAST, CONTRAST_ABOUT_MEAN, EQUALIZE},
    tone::{BRIGHTNESS, INVERT, POSTERIZE, SOLARIZE},
    warp::{PROJECT, PROJECT_FIXED, Reading, warp_affine},
};
use crate::{Family, canvas::Canvas, shader::Shader};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Change {
    Identity,
    ShearX,
    ShearY,
    TranslateX,
    TranslateY,
    Rotate,
    Brightness,
    Color,
    Contrast,
    Sharpness,
    Posterize,
    Solarize,
    SolarizeAdd,
    AutoContrast,
    Equalize,
    Invert,
}

const LIFT_SHADOWS: Shader = Shader::new(
    "solarize_add",
    Family::Pixel,
    "levels: f32",
    "return select(rgb, rgb + params.levels, rgb < vec3f(128.0));",
);

pub const SHADERS: [Shader; 12] = [
    PROJECT,
    PROJECT_FIXED,
    BRIGHTNESS.shader(),
    SATURATION.shader(),
    CONTRAST_ABOUT_MEAN,
    SHARPNESS.shader(),
    POSTERIZE.shader(),
    SOLARIZE.shader(),
    LIFT_SHADOWS,
    AUTOCONTRAST.shader(),
    EQUALIZE.shader(),
    INVERT.shader(),
];

impl Change {
    /// `amount` is a shear's slope, pixels to move the content by, degrees, a factor, bits or levels.
    pub fn apply(self, canvas: &mut Canvas, amount: f64, reading: Reading) {
        let matrix = match self {
            Self::ShearX => [1.0, amount, 0.0, 0.0, 1.0, 0.0],
            Self::ShearY => [1.0, 0.0, 0.0, amount, 1.0, 0.0],
            Self::TranslateX => [1.0, 0.0, -amount, 0.0, 1.0, 0.0],
            Self::TranslateY => [1.0, 0.0, 0.0, 0.0, 1.0, -amount],
            Self::Rotate => rotation(amount, middle(canvas)),
            Self::Identity => return,
            Self::Brightness => return canvas.call(&BRIGHTNESS.shader(), &[amount, 0.0]),
            Self::Color => return canvas.call(&SATURATION.shader(), &[amount]),
            Self::Contrast => return canvas.call(&CONTRAST_ABOUT_MEAN, &[amount]),
            Self::Sharpness => return canvas.call(&SHARPNESS.shader(), &[amount]),
            Self::Posterize => return canvas.call(&POSTERIZE.shader(), &[amount]),
            Self::Solarize => return canvas.call(&SOLARIZE.shader(), &[amount]),
            Self::SolarizeAdd => return canvas.call(&LIFT_SHADOWS, &[amount]),
            Self::AutoContrast => return canvas.call(&AUTOCONTRAST.shader(), &[0.0]),
            Self::Equalize => return canvas.call(&EQUALIZE.shader(), &[0.0]),
            Self::Invert => return canvas.call(&INVERT.shader(), &[]),
        };
        warp_affine(canvas, matrix, canvas.size(), reading);
    }
}

//! Draws a small class-folder dataset: Julia sets, one shape to a class, as JPEGs of ImageNet's size.

use std::fs;

use rayon::prelude::*;
use tempfile::TempDir;
use turbojpeg::{Image, PixelFormat, Subsamp};

pub(super) const IMAGES: usize = 32;
const CLASSES: [(&str, [f32; 2]); 4] = [
    ("dendrite", [-0.1, 0.9]),
    ("dragon", [-0.8, 0.156]),
    ("rabbit", [-0.123, 0.745]),
    ("spiral", [0.285, 0.01]),
];
const ITERATIONS: u32 = 32;

/// The folder goes when the result is dropped.
pub(super) fn draw() -> anyhow::Result<TempDir> {
    let folder = tempfile::Builder::new().prefix("feedmill-demo-").tempdir()?;
    (0..IMAGES).into_par_iter().try_for_each(|index| {
        let (class, constant) = CLASSES[index % CLASSES.len()];
        let (width, height) = if index % 3 == 0 { (375, 500) } else { (500, 375) };
        let pixels = julia(constant, index as f32, width, height);
        let image = Image { pixels: &pixels[..], width, pitch: 3 * width, height, format: PixelFormat::RGB };
        let jpeg =
            turbojpeg::compress(image, 92, if index % 5 == 0 { Subsamp::Sub2x2 } else { Subsamp::None })?;
        fs::create_dir_all(folder.path().join(class))?;
        anyhow::Ok(fs::write(folder.path().join(format!("{class}/{index:02}.jpg")), jpeg)?)
    })?;
    Ok(folder)
}

fn julia([real, imaginary]: [f32; 2], hue: f32, width: usize, height: usize) -> Vec<u8> {
    let palette: Vec<[u8; 3]> = (0..=ITERATIONS)
        .map(|steps| {
            [0.0, 1.0, 2.0].map(|shift| (127.5 + 127.5 * (0.25 * steps as f32 + hue + shift).sin()) as u8)
        })
        .collect();
    let scale = 3.0 / width.max(height) as f32;
    let mut pixels = Vec::with_capacity(3 * width * height);
    for row in 0..height {
        for column in 0..width {
            let mut x = (column as f32 - width as f32 / 2.0) * scale;
            let mut y = (row as f32 - height as f32 / 2.0) * scale;
            let mut steps = 0;
            while steps < ITERATIONS && x * x + y * y < 4.0 {
                (x, y) = (x * x - y * y + real, 2.0 * x * y + imaginary);
                steps += 1;
            }
            pixels.extend_from_slice(&palette[steps as usize]);
        }
    }
    pixels
}

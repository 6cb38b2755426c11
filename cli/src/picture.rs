//! Lays a batch's images out in a grid, with the views of one sample side by side.

use std::{io::Cursor, path::Path};

use anyhow::ensure;
use feedmill_client::{Batch, Tensor};
use feedmill_pipeline::{Content, DType, Layout, Plan};
use half::{bf16, f16};
use image::{ImageFormat, Rgb, RgbImage, imageops};

use crate::output;

const COLUMNS: usize = 8;
/// Larger images are scaled down to fit.
const CELL_SIDE: u32 = 512;
const GAP: u32 = 2;
/// The part of a float tensor's values that may be clipped at each end, so that noise does not dim the picture.
const CLIPPED: f64 = 0.005;
/// Its range is judged by about so many values.
const JUDGED_VALUES: usize = 1 << 16;

/// Fails now if the picture could not be saved later.
pub(crate) fn check_path(path: &Path) -> anyhow::Result<()> {
    let is_png = path.extension().is_some_and(|end| end.eq_ignore_ascii_case("png"));
    ensure!(is_png, "the extension of {} is not that of a PNG; end its name in .png", path.display());
    output::check(path)
}

/// Takes a batch in the compact form, so a trailing normalisation does not show.
pub(crate) fn save(plan: &Plan, batch: &Batch, path: &Path) -> anyhow::Result<()> {
    let views = plan.outputs().iter().zip(&batch.tensors).filter_map(|(output, tensor)| {
        let Content::Image(image) = &output.content else { return None };
        Some(pictures(tensor, image.layout))
    });
    let views: Vec<_> = views.collect();
    let cells: Vec<_> = (0..batch.rows()).flat_map(|row| views.iter().map(move |view| &view[row])).collect();
    let columns = (COLUMNS.max(cells.len().isqrt()) / views.len()).clamp(1, batch.rows()) * views.len();
    let [width, height] = [RgbImage::width, RgbImage::height]
        .map(|side| cells.iter().copied().map(side).max().unwrap_or(0) + GAP);

    let (across, down) = (columns as u32, cells.len().div_ceil(columns) as u32);
    let mut grid = RgbImage::from_pixel(across * width - GAP, down * height - GAP, Rgb([255; 3]));
    for (index, cell) in (0..).zip(cells) {
        imageops::replace(&mut grid, cell, (index % across * width).into(), (index / across * height).into());
    }
    let mut png = Cursor::new(Vec::new());
    grid.write_to(&mut png, ImageFormat::Png)?;
    output::write(path, png.get_ref())
}

fn pictures(tensor: &Tensor, layout: Layout) -> Vec<RgbImage> {
    let (dtype, [black, white]) = (tensor.dtype(), range(tensor));
    let picture = |(bytes, shape): (&[u8], Option<&[usize]>)| {
        let (width, height, channels, [pixel_step, channel_step]) = match (layout, shape) {
            (Layout::Hwc, Some(&[height, width, channels])) => (width, height, channels, [channels, 1]),
            (Layout::Chw, Some(&[channels, height, width])) => (width, height, channels, [1, height * width]),
            _ => return RgbImage::default(),
        };
        let whole = RgbImage::from_fn(width as u32, height as u32, |x, y| {
            let first = (y as usize * width + x as usize) * pixel_step;
            Rgb(std::array::from_fn(|channel| {
                let value = element(dtype, bytes, first + channel % channels * channel_step);
                ((value - black) / (white - black) * 255.0).round() as u8
            }))
        });
        let longer = whole.width().max(whole.height());
        let [width, height] = [whole.width(), whole.height()].map(|side| (side * CELL_SIDE / longer).max(1));
        if longer > CELL_SIDE { imageops::thumbnail(&whole, width, height) } else { whole }
    };
    tensor.rows().zip(tensor.row_shapes()).map(picture).collect()
}

/// The values that are shown as black and as white.
fn range(tensor: &Tensor) -> [f32; 2] {
    let dtype = tensor.dtype();
    if dtype.has_levels() {
        return [0.0, 255.0];
    }
    let count = tensor.bytes().len() / dtype.size();
    let judged = (0..count).step_by((count / JUDGED_VALUES) | 1);
    let mut values: Vec<_> = judged.map(|index| element(dtype, tensor.bytes(), index)).collect();
    values.retain(|value| value.is_finite());
    values.sort_by(f32::total_cmp);
    let clipped = (values.len() as f64 * CLIPPED) as usize;
    let (low, high) = (values.get(clipped), values.iter().nth_back(clipped));
    [low.map_or(0.0, |low| low.min(0.0)), high.map_or(1.0, |high| high.max(1.0))]
}

fn element(dtype: DType, bytes: &[u8], index: usize) -> f32 {
    match dtype {
        DType::U8 => bytes[index].into(),
        DType::I8 => f32::from(bytes[index] as i8) + 128.0,
        DType::F16 => f16::from_le_bytes(bytes.as_chunks().0[index]).into(),
        DType::Bf16 => bf16::from_le_bytes(bytes.as_chunks().0[index]).into(),
        DType::F32 => f32::from_le_bytes(bytes.as_chunks().0[index]),
        DType::I32 | DType::I64 => unreachable!("no image has such elements"),
    }
}

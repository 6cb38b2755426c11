//! A GIF's first frame as Pillow has it: indices on a canvas, each shown in its colour even if it is transparent.

use feedmill_pipeline::Size;
use gif::{ColorOutput, DecodeOptions};

use super::{Admit, colour_table, invalid, pixels};
use crate::{DecodeError, render::Raster};

const NAME: &str = "GIF";

pub(super) fn decode(file: &[u8], admit: &mut Admit) -> Result<Raster, DecodeError> {
    let mut options = DecodeOptions::new();
    options.set_color_output(ColorOutput::Indexed);
    let mut decoder = options.read_info(file).map_err(invalid(NAME))?;
    let frame = decoder.next_frame_info().map_err(invalid(NAME))?.ok_or(DecodeError::NoPixels)?;
    let [left, top, width, height] = [frame.left, frame.top, frame.width, frame.height].map(usize::from);
    let unpainted = frame.transparent.unwrap_or(0);
    if width * height == 0 {
        return Err(DecodeError::NoPixels);
    }
    // The canvas grows to hold the frame.
    let side = |canvas: u16, frame_end: usize| u32::from(canvas).max(frame_end as u32);
    let size =
        Size { width: side(decoder.width(), left + width), height: side(decoder.height(), top + height) };
    admit(size, 1)?;

    let colours = colour_table(decoder.palette().map_err(invalid(NAME))?.as_chunks().0.iter().copied());
    let mut indices = vec![0; width * height];
    decoder.read_into_buffer(&mut indices).map_err(invalid(NAME))?;

    let mut raster = Raster::new(size, colours[usize::from(unpainted)].repeat(size.pixels() as usize));
    for (row, indices) in
        pixels(&mut raster).chunks_mut(size.width as usize).skip(top).zip(indices.chunks(width))
    {
        row[left..].iter_mut().zip(indices).for_each(|(pixel, &index)| *pixel = colours[usize::from(index)]);
    }
    Ok(raster)
}

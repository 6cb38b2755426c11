//! Renders a sample that does not fit in the heap: pass by pass, a band of lines at a time, through host memory.
//!
//! The lines of a one-dimensional pass are independent, so the pixels are those of the usual way.

use bytes::Bytes;
use feedmill_pipeline::Size;

use super::{
    Raster, Routes, Span, Surface, X, Y,
    kernel::Lazy,
    route::{Pass, Placement},
    routes::Output,
    surface::area,
};
use crate::{
    EngineError,
    gpu::{Gpu, PARCEL_BYTES, Task},
};

impl Routes<'_> {
    /// Gives the pieces of each output. `region` is the view of `decoded` that [`Self::region`] names.
    pub fn run_in_bands(
        &self,
        gpu: &Gpu,
        decoded: &Raster,
        region: Surface,
    ) -> Result<Vec<Vec<Bytes>>, EngineError> {
        let render = |output: &Output| {
            let mut latest = None;
            let mut view = self.source(output, region);
            for pass in &output.route.passes {
                let result = self.run_pass(gpu, latest.as_ref().unwrap_or(decoded), view, pass)?;
                view = result.surface();
                latest = Some(result);
            }
            store(gpu, latest.as_ref().unwrap_or(decoded), view, output)
        };
        self.outputs.iter().map(render).collect()
    }

    fn run_pass(
        &self,
        gpu: &Gpu,
        source: &Raster,
        view: Surface,
        pass: &Pass,
    ) -> Result<Raster, EngineError> {
        let across = 1 - pass.axis;
        let [width, height] = pass.extent;
        let mut result = Raster::black(Size { width, height });
        let line_bytes = 4 * u64::from(view.extent[pass.axis] + pass.extent[pass.axis]);
        for band in bands(view.extent[across], line_bytes) {
            let mut window = view.extent.map(Span::of);
            window[across] = band;
            let mut task = Task::default();
            let image = Lazy { pixels: source.upload(view.window(window), &mut task), pass: Some(pass) };
            let address = task.output(area(image.extent()));
            image.write_words(&mut task, &self.program.resample, 0, address);
            let output = gpu.run_one(&mut task)?;

            window[pass.axis] = Span::of(pass.extent[pass.axis]);
            let rows = output[address.output_byte()..].chunks(4 * window[X].len() as usize);
            for (y, row) in (window[Y].start..window[Y].end).zip(rows) {
                let start = 4 * (y * i64::from(width) + window[X].start) as usize;
                result.bytes[start..start + row.len()].copy_from_slice(row);
            }
        }
        Ok(result)
    }
}

fn store(gpu: &Gpu, source: &Raster, view: Surface, output: &Output) -> Result<Vec<Bytes>, EngineError> {
    let Placement { window, reversed } = output.route.placement;
    let view = view.reversed_if(Y, reversed[Y]);
    let width = output.size[X];
    let mut planes: Vec<Vec<u8>> = Vec::new();
    for band in bands(output.size[Y], u64::from(width) * (4 + output.store.pixel_bytes())) {
        let shown = window[Y].within(band);
        let mut task = Task::default();
        let pixels = source
            .upload(view.window([Span::of(view.extent[X]), shown.shifted(-window[Y].start)]), &mut task);
        let placement =
            Placement { window: [window[X], shown.shifted(-band.start)], reversed: [reversed[X], false] };
        let place =
            output.store.write(&mut task, Lazy { pixels, pass: None }, placement, [width, band.len()]);
        let result = gpu.run_one(&mut task)?;
        planes.resize_with(place.planes().count(), Vec::new);
        planes
            .iter_mut()
            .zip(place.planes())
            .for_each(|(plane, part)| plane.extend_from_slice(&result[part]));
    }
    Ok(planes.into_iter().map(Bytes::from).collect())
}

/// Splits `lines` into bands of about a parcel each. The smallest heap holds that and a table of weights.
fn bands(lines: u32, line_bytes: u64) -> impl Iterator<Item = Span> {
    let band_lines = (PARCEL_BYTES as u64 / line_bytes).max(1) as i64;
    let all = Span::of(lines);
    (0..all.end)
        .step_by(band_lines as usize)
        .map(move |start| Span { start, end: start + band_lines }.within(all))
}

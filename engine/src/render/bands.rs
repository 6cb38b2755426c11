//! Renders a sample that does not fit in the heap: stage by stage, a band of lines at a time, through host memory.
//!
//! It runs the same kernels on the same pixels, so the bytes are those of the usual way.

use std::borrow::Cow;

use bytes::Bytes;

use super::{
    Kernels, Raster, Schedule, Span, X, Y,
    stage::{Reader, Stage},
    surface::{View, area},
};
use crate::{
    SampleError,
    error::Failure,
    gpu::{Gpu, PARCEL_BYTES, Task},
};

impl Schedule<'_> {
    /// Gives the trace's image outputs.
    pub fn run_in_bands(
        &self,
        gpu: &Gpu,
        kernels: &Kernels,
        decoded: &[&Raster],
    ) -> Result<Vec<Bytes>, Failure> {
        let mut images: Vec<_> = decoded.iter().map(|&raster| Some(Cow::Borrowed(raster))).collect();
        let mut outputs = Vec::new();
        for (index, stage) in self.stages.iter().enumerate() {
            let result = run(gpu, kernels, stage, &images)?;
            for view in stage.inputs() {
                let mut later = self.stages[index + 1..].iter().flat_map(Stage::inputs);
                images[view.image].take_if(|_| !later.any(|later| later.image == view.image));
            }
            if stage.is_output {
                outputs.push(result.bytes.into());
                images.push(None);
            } else {
                images.push(Some(Cow::Owned(result)));
            }
        }
        Ok(outputs)
    }
}

fn run(
    gpu: &Gpu,
    kernels: &Kernels,
    stage: &Stage,
    images: &[Option<Cow<Raster>>],
) -> Result<Raster, Failure> {
    let raster_of = |view: View| images[view.image].as_deref().expect("an image stays until its last use");
    if let Some(pass) = stage.host_pass() {
        return Ok(pass.run_on_host(raster_of(stage.source), stage.source));
    }
    let across = match &stage.reader {
        Reader::Resample(pass) => 1 - pass.axis,
        _ => Y,
    };
    let others = stage.steps.iter().filter_map(|step| step.other).map(|view| view.storage.pixel_bytes());
    let line_bytes =
        u64::from(stage.extent[1 - across]) * (stage.storage.pixel_bytes() + others.sum::<u64>());
    let source = stage.source.window.map(Span::len);
    let lines = if matches!(stage.reader, Reader::Copy | Reader::Resample(_)) {
        // The smallest heap holds a parcel and a table of weights.
        PARCEL_BYTES as u64
            / (line_bytes + u64::from(source[1 - across]) * stage.source.storage.pixel_bytes())
    } else {
        // Any pixel may read any other, so each band takes the whole source along.
        let bytes = area(source) * stage.source.storage.pixel_bytes();
        if bytes > gpu.heap_limit() / 4 * 3 {
            let ([width, height], most) = (source, gpu.heap_limit() / 4 * 3);
            let cause = format!(
                "a warp, filter or histogram needs its whole {width}×{height} image, which is {bytes} bytes, and this \
                 worker has room for {most}; resize the image before that step, or raise --gpu-memory"
            );
            return Err(SampleError::Unfit(cause).into());
        }
        (gpu.heap_limit() - bytes) / 2 / line_bytes
    };

    let mut result = Raster::blank(stage.extent, stage.storage);
    let (all, lines) = (stage.whole()[across], lines.max(1));
    for start in (0..all.end).step_by(lines as usize) {
        let mut band = stage.whole();
        band[across] = Span { start, end: start + lines as i64 }.within(all);
        let extent = [band[X].len(), band[Y].len()];
        let mut task = Task::default();
        let mut locate = |task: &mut Task, view: View| {
            let raster = raster_of(view);
            raster.upload(view.of(raster.surface()), task)
        };
        let address = task.output(stage.storage.words(extent));
        stage.lower(&mut task, kernels, &mut locate, band, address)?;
        if !gpu.has_room_for(task.heap_bytes()) {
            let cause = "one line of the image does not fit in this worker's GPU memory; raise --gpu-memory";
            return Err(SampleError::Unfit(cause.to_owned()).into());
        }
        let output = gpu.run_one(&mut task)?;
        result.paste(
            band,
            stage.storage.place(address.output_byte(), extent).planes().map(|plane| &output[plane]),
        );
    }
    Ok(result)
}

//! All outputs of one sample, lowered to jobs that share one decoded region.

use feedmill_pipeline::{SampleKey, Size};
use image::metadata::Orientation;

use super::{
    OnDevice, Span, Store, Surface, TensorPlace, Window, X, Y,
    kernel::{Lazy, MOST_TAPS_PER_THREAD, QUAD},
    route::Route,
    surface::{Turn, area, extent},
};
use crate::{DecodeError, Program, gpu::Task};

pub(super) struct Output<'a> {
    pub route: Route,
    pub store: &'a Store,
    pub size: [u32; 2],
    turn: Turn,
    /// The route's source in the stored image.
    stored_source: Window,
}

pub(crate) struct Routes<'a> {
    pub(super) program: &'a Program,
    pub(super) outputs: Vec<Output<'a>>,
    region: Window,
}

impl<'a> Routes<'a> {
    /// Makes the sample's random draws. `stored` is the image's size before any EXIF turn.
    pub fn new(
        program: &'a Program,
        key: SampleKey,
        stored: Size,
        orientation: Orientation,
    ) -> Result<Self, DecodeError> {
        let mut outputs = Vec::new();
        for (output, store) in program.outputs() {
            let turn = if output.upright { orientation.into() } else { Turn::default() };
            let size = turn.upright_size(stored);
            let route = Route::new(size, &output.actions(key, size))?;
            let stored_source = turn.stored_window(route.source, stored);
            outputs.push(Output { route, store, size: extent(output.size), turn, stored_source });
        }
        let sources =
            outputs.iter().filter(|output| !output.route.is_black()).map(|output| output.stored_source);
        let region = sources.reduce(|a, b| [X, Y].map(|axis| a[axis].hull(b[axis])));
        // A sample is decoded even if none of it shows, so that a bad file is always found.
        Ok(Self { program, outputs, region: region.unwrap_or([Span::of(1); 2]) })
    }

    /// The window of the stored image that must be decoded.
    pub fn region(&self) -> Window {
        self.region
    }

    /// Roughly the heap that [`Self::lower`] takes.
    pub fn heap_bytes(&self) -> u64 {
        let bytes = |output: &Output| {
            let between: u64 = output.route.passes.iter().map(|pass| 4 * area(pass.extent)).sum();
            between + area(output.size) * output.store.pixel_bytes()
        };
        self.outputs.iter().map(bytes).sum()
    }

    /// What an output's route starts from, given a view of the decoded region.
    pub(super) fn source(&self, output: &Output, region: Surface) -> Surface {
        if output.route.is_black() {
            return region.window(Window::default());
        }
        let window = [X, Y].map(|axis| output.stored_source[axis].shifted(-self.region[axis].start));
        output.turn.apply(region.window(window))
    }

    pub fn lower(&self, region: OnDevice, task: &mut Task) -> Vec<TensorPlace> {
        let lower_output = |output: &Output| {
            let pixels = OnDevice { surface: self.source(output, region.surface), ..region };
            let mut image = Lazy { pixels, pass: None };
            for (depth, pass) in (0..).zip(&output.route.passes) {
                image.pass = Some(pass);
                let is_last = depth as usize + 1 == output.route.passes.len();
                if !is_last || QUAD * pass.weights.taps > MOST_TAPS_PER_THREAD {
                    let result = task.scratch(area(pass.extent));
                    image = Lazy {
                        pixels: image.write_words(task, &self.program.resample, depth, result),
                        pass: None,
                    };
                }
            }
            output.store.write(task, image, output.route.placement, output.size)
        };
        self.outputs.iter().map(lower_output).collect()
    }
}

//! A sample's stages, and how they become the jobs of a task.

use std::borrow::Cow;

use feedmill_pipeline::Routine;

use super::{Kernels, OnDevice, Raster, TensorPlace, Variant, Window, stage::Stage, surface::View};
use crate::{EngineError, gpu::Task};

/// Where an image's pixels are.
pub(crate) enum Located<'a> {
    /// Only the region that is needed.
    OnDevice(OnDevice),
    OnHost(Cow<'a, Raster>),
}

/// The images are numbered: first the decoded ones, then one for each stage.
pub(crate) struct Schedule<'a> {
    pub(super) stages: Vec<Stage<'a>>,
    /// The window of each stored image that must be decoded.
    pub regions: Vec<Window>,
    pub(super) routines: &'a [Routine],
}

impl Schedule<'_> {
    /// Roughly the heap that [`Self::lower`] takes.
    pub fn heap_bytes(&self) -> u64 {
        self.stages.iter().map(Stage::bytes).sum()
    }

    /// The images that [`Self::lower`] makes on the host.
    pub fn host_bytes(&self) -> u64 {
        self.stages.iter().filter(|stage| stage.is_on_host).map(Stage::bytes).sum()
    }

    /// An estimate of what the device has to do, where reading a pixel is 1.
    pub fn device_work(&self) -> u64 {
        self.stages.iter().filter(|stage| !stage.is_on_host).map(Stage::work).sum()
    }

    pub fn variants(&self) -> impl Iterator<Item = Variant> {
        self.stages.iter().flat_map(Stage::variants)
    }

    pub fn describe(&self) -> Vec<String> {
        self.stages.iter().map(|stage| stage.describe(self.routines)).collect()
    }

    /// Adds all stages to the task, and tells where the trace's image outputs will be.
    pub fn lower(
        &self,
        mut images: Vec<Located>,
        kernels: &Kernels,
        task: &mut Task,
    ) -> Result<Vec<TensorPlace>, EngineError> {
        // The host's stages read nothing from the device, so they can all come first.
        let mut rasters = Vec::new();
        for stage in &self.stages {
            rasters.push(stage.host_pass().map(|pass| {
                let source = match stage.source.image.checked_sub(images.len()) {
                    Some(earlier) => Option::as_ref(&rasters[earlier]),
                    None => images[stage.source.image].raster(),
                };
                let source = source.expect("its source is on the host");
                pass.run_on_host(source, stage.source.of(source.surface()))
            }));
        }
        let mut places = Vec::new();
        let mut regions = self.regions.clone();
        for (stage, raster) in self.stages.iter().zip(rasters) {
            regions.push(stage.whole());
            if let Some(raster) = raster {
                images.push(Located::OnHost(Cow::Owned(raster)));
                continue;
            }
            let result =
                if stage.is_output { task.output(stage.words()) } else { task.scratch(stage.words()) };
            let mut locate = |task: &mut Task, view: View| {
                let region = regions[view.image];
                let image = images[view.image].on_device(region, task);
                OnDevice { surface: view.of(image.surface.as_window_at(region)), ..image }
            };
            stage.lower(task, kernels, &mut locate, result)?;
            images.push(Located::OnDevice(OnDevice::dense(result, stage.extent)));
            places.extend(stage.is_output.then(|| stage.storage.place(result.output_byte(), stage.extent)));
        }
        Ok(places)
    }
}

impl Located<'_> {
    fn raster(&self) -> Option<&Raster> {
        if let Self::OnHost(raster) = self { Some(raster) } else { None }
    }

    /// Uploads `region` when a kernel first needs it.
    fn on_device(&mut self, region: Window, task: &mut Task) -> OnDevice {
        let image = match self {
            Self::OnDevice(image) => *image,
            Self::OnHost(raster) => raster.upload(raster.surface().window(region), task),
        };
        *self = Self::OnDevice(image);
        image
    }
}

//! One thread's work on a few samples: read, lower to tasks, send as a parcel, and redo what the shaders refused.

use std::{collections::BTreeMap, ops::Range, time::Instant};

use crate::{
    DecodeError, EngineError, Prepared, Program, SampleError, Samples, Stats,
    budget::{Budget, Reservation},
    decode,
    gpu::{Gpu, Parcel, Task},
    jpeg, limits,
    render::{Routes, TensorPlace},
};

/// Buffers are reused from sample to sample up to this size; larger ones must not outlive their reservation.
const KEPT_BYTES: usize = 1 << 20;

/// What all threads of an engine share.
pub(crate) struct Resources {
    pub gpu: Gpu,
    /// Present if baseline JPEGs go to the shaders.
    pub jpeg: Option<jpeg::Kernels>,
    /// A thread reserves `files` before `pixels` and holds one of each at most, so none waits in a circle.
    pub files: Budget,
    pub pixels: Budget,
}

/// Stops the work on one sample, or on all.
enum Failure {
    Sample(SampleError),
    Engine(EngineError),
}

impl From<DecodeError> for Failure {
    fn from(error: DecodeError) -> Self {
        Self::Sample(error.into())
    }
}

impl From<EngineError> for Failure {
    fn from(error: EngineError) -> Self {
        Self::Engine(error)
    }
}

/// A sample whose task is in the open parcel.
struct Pending {
    index: usize,
    tensors: Vec<TensorPlace>,
    /// Present if the shaders decode it.
    verdict: Option<jpeg::Verdict>,
}

pub(crate) struct Preparer<'a> {
    resources: &'a Resources,
    program: &'a Program,
    samples: &'a dyn Samples,
    file: Vec<u8>,
    task: Task,
    parcel: Parcel,
    pending: Vec<Pending>,
    refused_by_shaders: Vec<usize>,
    results: BTreeMap<usize, Result<Prepared, SampleError>>,
    stats: Stats,
}

impl<'a> Preparer<'a> {
    pub fn new(resources: &'a Resources, program: &'a Program, samples: &'a dyn Samples) -> Self {
        Self {
            resources,
            program,
            samples,
            file: Vec::new(),
            task: Task::default(),
            parcel: Parcel::default(),
            pending: Vec::new(),
            refused_by_shaders: Vec::new(),
            results: BTreeMap::new(),
            stats: Stats::default(),
        }
    }

    pub fn run(mut self, indices: Range<usize>) -> Result<Vec<Result<Prepared, SampleError>>, EngineError> {
        if self.program.outputs().next().is_none() {
            return Ok(indices.map(|_| Ok(Prepared { outputs: Vec::new() })).collect());
        }
        self.prepare(indices, self.resources.jpeg.as_ref())?;
        let refused = std::mem::take(&mut self.refused_by_shaders);
        self.stats.fallbacks += refused.len() as u64;
        self.prepare(refused, None)?;
        self.resources.gpu.stats().add_host(&self.stats);
        Ok(self.results.into_values().collect())
    }

    fn prepare(
        &mut self,
        indices: impl IntoIterator<Item = usize>,
        shaders: Option<&jpeg::Kernels>,
    ) -> Result<(), EngineError> {
        for index in indices {
            match self.start(index, shaders) {
                Ok(()) => {}
                Err(Failure::Sample(error)) => drop(self.results.insert(index, Err(error))),
                Err(Failure::Engine(error)) => return Err(error),
            }
            self.file.clear();
            self.file.shrink_to(KEPT_BYTES);
            self.task.clear(KEPT_BYTES);
        }
        self.send_parcel()
    }

    fn start(&mut self, index: usize, shaders: Option<&jpeg::Kernels>) -> Result<(), Failure> {
        let _file_memory = self.read(index)?;
        let gpu = &self.resources.gpu;
        let key = self.samples.key(index);
        let started = Instant::now();

        if let Some((kernels, image)) = shaders.and_then(|kernels| Some((kernels, jpeg::parse(&self.file)?)))
        {
            let routes = Routes::new(self.program, key, limits::check_size(image.size)?, image.orientation)?;
            if gpu.has_room_for(image.heap_bytes(routes.region()) + routes.heap_bytes())
                && let Some((pixels, verdict)) = kernels.lower(&image, routes.region(), &mut self.task)
            {
                let tensors = routes.lower(pixels, &mut self.task);
                if gpu.has_room_for(self.task.heap_bytes()) {
                    self.stats.lower_time += started.elapsed();
                    return Ok(self.stage(Pending { index, tensors, verdict: Some(verdict) })?);
                }
            }
            self.task.clear(KEPT_BYTES);
        }

        let (decoded, _pixel_memory) = decode::decode(&self.file, &self.resources.pixels)?;
        self.stats.host_decodes += 1;
        let routes = Routes::new(self.program, key, decoded.raster.size(), decoded.orientation)?;
        let region = decoded.raster.surface().window(routes.region());
        if gpu.has_room_for(region.bytes() + routes.heap_bytes()) {
            let tensors = routes.lower(decoded.raster.upload(region, &mut self.task), &mut self.task);
            if gpu.has_room_for(self.task.heap_bytes()) {
                self.stats.lower_time += started.elapsed();
                return Ok(self.stage(Pending { index, tensors, verdict: None })?);
            }
        }
        self.results
            .insert(index, Ok(Prepared { outputs: routes.run_in_bands(gpu, &decoded.raster, region)? }));
        Ok(())
    }

    fn read(&mut self, index: usize) -> Result<Reservation<'a>, Failure> {
        let size = self.samples.size(index);
        if size > limits::FILE_BYTES {
            return Err(DecodeError::TooManyBytes(size).into());
        }
        // The file, its scan without stuffing, and that again in an upload buffer.
        let memory = self.resources.files.reserve(3 * size);
        let started = Instant::now();
        self.samples
            .read(index, &mut self.file)
            .map_err(|error| Failure::Sample(SampleError::Unreadable(error)))?;
        self.stats.read_time += started.elapsed();
        Ok(memory)
    }

    /// Moves the task into the open parcel.
    fn stage(&mut self, pending: Pending) -> Result<(), EngineError> {
        let gpu = &self.resources.gpu;
        if !self.parcel.has_room_for(gpu, &self.task) {
            self.send_parcel()?;
        }
        let started = Instant::now();
        self.parcel.push(gpu, &mut self.task)?;
        self.pending.push(pending);
        self.stats.stage_time += started.elapsed();
        // An outsize parcel leaves while its sample still holds its reservations.
        if self.parcel.is_outsize() { self.send_parcel() } else { Ok(()) }
    }

    fn send_parcel(&mut self) -> Result<(), EngineError> {
        let outputs = self.resources.gpu.run(std::mem::take(&mut self.parcel))?;
        for (Pending { index, tensors, verdict }, output) in self.pending.drain(..).zip(outputs) {
            match verdict {
                Some(verdict) if !verdict.is_decoded(&output) => {
                    self.refused_by_shaders.push(index);
                    continue;
                }
                Some(_) => self.stats.shader_decodes += 1,
                None => {}
            }
            let outputs = tensors.iter().map(|tensor| tensor.pieces(&output)).collect();
            self.results.insert(index, Ok(Prepared { outputs }));
        }
        Ok(())
    }
}

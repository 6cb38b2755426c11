//! One thread's work on a few samples: read, lower to tasks, send as a parcel, and redo what the shaders refused.

use std::{
    borrow::Cow,
    ops::Range,
    time::{Duration, Instant},
};

use bytes::Bytes;
use feedmill_pipeline::{Size, Source, Trace, TracedOutput};
use image::metadata::Orientation;

use crate::{
    DecodeError, EngineError, Prepared, Program, SampleError, Samples, Stats,
    budget::{Budget, Reservation},
    decode::{self, Decoded},
    error::Failure,
    gpu::{Gpu, Parcel, Task, empty},
    jpeg, limits,
    render::{Located, Schedule, Span, TensorPlace, Turn},
};

/// Buffers are reused from sample to sample up to this size; larger ones must not outlive their reservation.
const KEPT_BYTES: usize = 1 << 20;

/// What all threads of an engine share.
pub(crate) struct Resources {
    pub gpu: Gpu,
    /// Present if baseline JPEGs go to the shaders.
    pub jpeg: Option<jpeg::Kernels>,
    /// A thread reserves from these in their order, and once from each at most, so none waits in a circle.
    pub files: Budget,
    /// For a sample, and for its partner.
    pub pixels: [Budget; 2],
}

/// The indices of the samples that share a task: one, or two that are mixed.
type Group = Vec<usize>;
pub(crate) type Indexed = (usize, Result<Prepared, SampleError>);
/// A failure, and the member of the group that it is blamed on.
type Blamed = (usize, Failure);

fn blame<E: Into<Failure>>(member: usize) -> impl Fn(E) -> Blamed {
    move |error| (member, error.into())
}

enum Opened<'a> {
    ForShaders(jpeg::Baseline<'a>),
    OnHost(Decoded, #[expect(dead_code, reason = "it is only held")] Reservation<'a>),
}

impl Opened<'_> {
    fn stored(&self) -> (Size, Orientation) {
        match self {
            Self::ForShaders(image) => (image.size, image.orientation),
            Self::OnHost(decoded, _) => (decoded.raster.size(), decoded.orientation),
        }
    }
}

/// A group whose task is in the open parcel.
struct Pending {
    group: Group,
    trace: Trace,
    tensors: Vec<TensorPlace>,
    /// One for each image that the shaders decode.
    verdicts: Vec<jpeg::Verdict>,
}

enum Lowered {
    Task(Pending),
    Done(Trace, Vec<Bytes>),
    NotForShaders,
}

pub(crate) struct Preparer<'a> {
    resources: &'a Resources,
    program: &'a Program,
    samples: &'a dyn Samples,
    files: [Vec<u8>; 2],
    task: Task,
    parcel: Parcel,
    pending: Vec<Pending>,
    refused_by_shaders: Vec<Group>,
    results: Vec<Indexed>,
    stats: Stats,
}

impl<'a> Preparer<'a> {
    pub fn new(resources: &'a Resources, program: &'a Program, samples: &'a dyn Samples) -> Self {
        Self {
            resources,
            program,
            samples,
            files: Default::default(),
            task: Task::default(),
            parcel: Parcel::default(),
            pending: Vec::new(),
            refused_by_shaders: Vec::new(),
            results: Vec::new(),
            stats: Stats::default(),
        }
    }

    /// Prepares the samples at `indices`, and their partners if the plan mixes. Also gives the host's time.
    pub fn run(mut self, indices: Range<usize>) -> Result<(Vec<Indexed>, Duration), EngineError> {
        let (last, mixes) = (self.samples.count() - 1, self.program.plan().mixes_samples());
        let groups =
            indices.map(
                |index| if mixes && index != last - index { vec![index, last - index] } else { vec![index] },
            );
        if !self.program.has_outputs() {
            return Ok((
                groups.flatten().map(|index| (index, Ok(Prepared::default()))).collect(),
                Duration::ZERO,
            ));
        }
        for group in groups {
            self.prepare(group, self.resources.jpeg.as_ref())?;
        }
        self.send_parcel()?;
        for group in std::mem::take(&mut self.refused_by_shaders) {
            self.prepare(group, None)?;
        }
        self.send_parcel()?;
        self.resources.gpu.stats().add_host(&self.stats);
        Ok((self.results, self.stats.host_time().into_iter().map(|(_, time)| time).sum()))
    }

    fn prepare(&mut self, mut group: Group, shaders: Option<&jpeg::Kernels>) -> Result<(), EngineError> {
        while !group.is_empty() {
            let mut files = std::mem::take(&mut self.files);
            let outcome = self.start(&group, &mut files, shaders);
            for file in &mut files {
                empty(file, KEPT_BYTES);
            }
            self.files = files;
            self.task.clear(KEPT_BYTES);
            match outcome {
                Ok(()) => break,
                Err((member, Failure::Sample(error))) => {
                    self.results.push((group.remove(member), Err(error)))
                }
                Err((_, Failure::Engine(error))) => return Err(error),
            }
        }
        Ok(())
    }

    fn start(
        &mut self,
        group: &[usize],
        files: &mut [Vec<u8>],
        shaders: Option<&jpeg::Kernels>,
    ) -> Result<(), Blamed> {
        let _file_memory = self.read(group, files)?;
        let started = Instant::now();
        for shaders in [shaders, None] {
            let opened = (0..group.len())
                .map(|member| self.open(member, &files[member], shaders).map_err(blame(member)));
            let opened = opened.collect::<Result<Vec<_>, _>>()?;
            match self.lower(group, &opened, shaders)? {
                Lowered::NotForShaders => {
                    self.task.clear(KEPT_BYTES);
                    continue;
                }
                Lowered::Done(trace, tensors) => {
                    self.finish(group, trace, tensors.into_iter().map(|tensor| vec![tensor]))
                }
                Lowered::Task(pending) => {
                    self.stats.lower_time += started.elapsed();
                    self.stage(pending).map_err(blame(0))?;
                }
            }
            break;
        }
        Ok(())
    }

    fn read(&mut self, group: &[usize], files: &mut [Vec<u8>]) -> Result<Reservation<'a>, Blamed> {
        let mut bytes = 0;
        for (member, size) in group.iter().map(|&index| self.samples.size(index)).enumerate() {
            if size > limits::FILE_BYTES {
                return Err((member, DecodeError::TooManyBytes(size).into()));
            }
            bytes += size;
        }
        // The file, its scan without stuffing, and that again in an upload buffer.
        let memory = self.resources.files.reserve(3 * bytes);
        let started = Instant::now();
        for (member, (&index, file)) in group.iter().zip(files).enumerate() {
            self.samples.read(index, file).map_err(SampleError::Unreadable).map_err(blame(member))?;
        }
        self.stats.read_time += started.elapsed();
        Ok(memory)
    }

    fn open<'f>(
        &mut self,
        member: usize,
        file: &'f [u8],
        shaders: Option<&jpeg::Kernels>,
    ) -> Result<Opened<'f>, DecodeError>
    where
        'a: 'f,
    {
        let luma = self.program.plan().decodes_luma();
        if let Some(image) = shaders.and_then(|_| jpeg::parse(file)) {
            let image = if luma { image.without_chroma() } else { image };
            return limits::check_size(image.size).map(|_| Opened::ForShaders(image));
        }
        let (decoded, memory) = decode::decode(file, luma, &self.resources.pixels[member])?;
        self.stats.host_decodes += 1;
        Ok(Opened::OnHost(decoded, memory))
    }

    /// Makes the group's random draws, and puts its work into the task if that fits in the heap.
    fn lower(
        &mut self,
        group: &[usize],
        opened: &[Opened],
        shaders: Option<&jpeg::Kernels>,
    ) -> Result<Lowered, Blamed> {
        let (gpu, program, samples) = (&self.resources.gpu, self.program, self.samples);
        let stored: Vec<_> = opened.iter().map(Opened::stored).collect();
        let sources = group.iter().zip(&stored).map(|(&index, &(stored_size, orientation))| Source {
            key: samples.key(index),
            stored_size,
            upright_size: Turn::from(orientation).upright_size(stored_size),
            label: samples.label(index),
        });
        let trace = program.plan().trace(&sources.collect::<Vec<_>>(), samples.key(0), program.delivery);
        let trace = trace.map_err(|(member, cause)| (member, SampleError::Unfit(cause).into()))?;
        // Only the images' sizes can fail from here on, and the one with the longer side is the likelier cause.
        let longest = (0..group.len())
            .max_by_key(|&member| stored[member].0.width.max(stored[member].0.height))
            .unwrap_or(0);
        let schedule = Schedule::new(&trace, program.plan().routines(), &stored, program.strategy)
            .map_err(blame(longest))?;
        let kernels = |variant| program.kernel(gpu, variant);

        let decoding = opened.iter().zip(&schedule.regions).map(|(opened, &region)| match opened {
            Opened::ForShaders(image) => image.heap_bytes(region),
            Opened::OnHost(..) => region.map(|span| u64::from(Span::len(span))).iter().product::<u64>() * 4,
        });
        if gpu.has_room_for(decoding.sum::<u64>() + schedule.heap_bytes()) {
            let (mut images, mut verdicts) = (Vec::new(), Vec::new());
            for (opened, &region) in opened.iter().zip(&schedule.regions) {
                images.push(match opened {
                    Opened::OnHost(Decoded { raster, .. }, _) => Located::OnHost(Cow::Borrowed(raster)),
                    Opened::ForShaders(image) => {
                        let lowered =
                            shaders.and_then(|shaders| shaders.lower(image, region, &mut self.task));
                        let Some((pixels, verdict)) = lowered else { return Ok(Lowered::NotForShaders) };
                        verdicts.push(verdict);
                        Located::OnDevice(pixels)
                    }
                });
            }
            let tensors = schedule.lower(images, &kernels, &mut self.task).map_err(blame(0))?;
            if gpu.has_room_for(self.task.heap_bytes()) {
                return Ok(Lowered::Task(Pending { group: group.to_vec(), trace, tensors, verdicts }));
            }
        }

        let rasters = opened.iter().map(|opened| match opened {
            Opened::OnHost(decoded, _) => Some(&decoded.raster),
            Opened::ForShaders(_) => None,
        });
        let Some(rasters) = rasters.collect::<Option<Vec<_>>>() else { return Ok(Lowered::NotForShaders) };
        let tensors = schedule.run_in_bands(gpu, &kernels, &rasters).map_err(blame(longest))?;
        Ok(Lowered::Done(trace, tensors))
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
        for (Pending { group, trace, tensors, verdicts }, output) in
            std::mem::take(&mut self.pending).into_iter().zip(outputs)
        {
            let refusals = verdicts.iter().filter(|verdict| !verdict.is_decoded(&output)).count();
            if refusals > 0 {
                self.stats.fallbacks += refusals as u64;
                self.refused_by_shaders.push(group);
                continue;
            }
            self.stats.shader_decodes += verdicts.len() as u64;
            self.finish(&group, trace, tensors.iter().map(|tensor| tensor.pieces(&output)));
        }
        Ok(())
    }

    /// Hands each member its outputs, given the pieces of all the trace's images.
    fn finish(&mut self, group: &[usize], trace: Trace, mut images: impl Iterator<Item = Vec<Bytes>>) {
        for (&index, outputs) in group.iter().zip(trace.outputs) {
            let outputs = outputs.into_iter().map(|output| match output {
                TracedOutput::Image { node, format } => {
                    (images.next().expect("each image was rendered"), format.shape(trace.nodes[node].size))
                }
                TracedOutput::Computed { bytes, shape } => (vec![bytes.into()], shape),
            });
            let (outputs, shapes) = outputs.unzip();
            self.results.push((index, Ok(Prepared { outputs, shapes })));
        }
    }
}

//! One thread's work on a few samples: read, lower to tasks, send as a parcel, and redo what the shaders refused.

use std::{
    borrow::Cow,
    ops::Range,
    sync::Arc,
    time::{Duration, Instant},
};

use bytes::Bytes;
use feedmill_pipeline::{Size, Source, Trace, TracedOutput};
use image::metadata::Orientation;

use crate::{
    DecodeError, EngineError, Prepared, Program, SampleError, Samples, Stats,
    budget::{Budget, Reservation, Stock},
    decode::{self, Decoded},
    devices::{Devices, Equipped},
    error::Failure,
    gpu::{Gpu, Kernel, PARCEL_BYTES, Parcel, Task, empty},
    jpeg, limits,
    render::{Located, Retention, Schedule, Span, TensorPlace, Turn, Variant},
    sharing::Shift,
};

/// Buffers are reused from sample to sample up to this size; larger ones must not outlive their reservation.
const KEPT_BYTES: usize = 1 << 20;

/// What all threads of an engine share.
pub(crate) struct Resources {
    pub devices: Devices,
    /// For all of a sample that is rendered in pieces, which may take long.
    ///
    /// A thread waits for this and the next in their order, and once for each at most, so none waits in a circle.
    pub pieces: Stock,
    pub files: Stock,
    /// For a sample, and for its partner.
    pub pixels: [Stock; 2],
    /// For outputs that outgrow a parcel, while the device makes them.
    pub outputs: Stock,
}

/// The indices of the samples that share a task: one, or two that are mixed.
type Group = Vec<usize>;
pub(crate) type Indexed = (usize, Result<Prepared, SampleError>);
/// A failure, and the member of the group that it is blamed on.
type Blamed = (usize, Failure);

fn blame<E: Into<Failure>>(member: usize) -> impl Fn(E) -> Blamed {
    move |error| (member, error.into())
}

enum Opened<'f, 'a> {
    ForShaders(jpeg::Baseline<'f>),
    OnHost(Decoded, Reservation<'a>),
}

impl Opened<'_, '_> {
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
    TooLarge(Trace),
    NotForShaders,
}

/// A group that is too large or too slow for one task.
struct Large<'a> {
    trace: Trace,
    images: Vec<Decoded>,
    memory: Vec<Reservation<'a>>,
}

fn sizes_blamed_on(stored: &[(Size, Orientation)]) -> usize {
    // The image with the longer side is the likelier cause.
    (0..stored.len()).max_by_key(|&member| stored[member].0.width.max(stored[member].0.height)).unwrap_or(0)
}

struct Preparer<'a> {
    resources: &'a Resources,
    gpu: &'a Gpu,
    shaders: Option<&'a jpeg::Kernels>,
    shift: &'a Shift<'a>,
    pixels: &'a [Budget<'a>; 2],
    program: &'a Program,
    samples: &'a dyn Samples,
    files: [Vec<u8>; 2],
    task: Task,
    parcel: Parcel,
    pending: Vec<Pending>,
    refused_by_shaders: Vec<Group>,
    results: Vec<Indexed>,
    stats: Stats,
    time_in_pieces: Duration,
}

/// Prepares the samples at `indices`, and their partners if the plan mixes. Also gives the host's time.
pub(crate) fn prepare(
    resources: &Resources,
    Equipped { gpu, jpeg }: &Equipped,
    shift: &Shift,
    (program, samples): (&Program, &dyn Samples),
    indices: Range<usize>,
) -> Result<(Vec<Indexed>, Duration), EngineError> {
    let preparer = Preparer {
        resources,
        gpu,
        shaders: jpeg.as_ref(),
        shift,
        pixels: &resources.pixels.each_ref().map(|stock| stock.budget(shift)),
        program,
        samples,
        files: Default::default(),
        task: Task::default(),
        parcel: Parcel::default(),
        pending: Vec::new(),
        refused_by_shaders: Vec::new(),
        results: Vec::new(),
        stats: Stats::default(),
        time_in_pieces: Duration::ZERO,
    };
    preparer.run(indices)
}

impl<'a> Preparer<'a> {
    fn run(mut self, indices: Range<usize>) -> Result<(Vec<Indexed>, Duration), EngineError> {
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
            self.prepare(group, self.shaders)?;
        }
        self.send_parcel()?;
        for group in std::mem::take(&mut self.refused_by_shaders) {
            self.prepare(group, None)?;
        }
        self.send_parcel()?;
        self.gpu.stats().add_host(&self.stats);
        let host_time: Duration = self.stats.host_time().into_iter().map(|(_, time)| time).sum();
        Ok((self.results, host_time + self.time_in_pieces))
    }

    fn prepare(&mut self, mut group: Group, shaders: Option<&jpeg::Kernels>) -> Result<(), EngineError> {
        let mut room_for_pieces = None;
        while !group.is_empty() {
            self.shift.proceed()?;
            let mut files = std::mem::take(&mut self.files);
            let started = self.start(&group, &mut files, shaders);
            for file in &mut files {
                empty(file, KEPT_BYTES);
            }
            self.files = files;
            self.task.clear(KEPT_BYTES);
            let is_done = started.and_then(|large| {
                large.map_or(Ok(true), |large| self.render_in_pieces(&group, large, &mut room_for_pieces))
            });
            match is_done {
                Ok(true) => break,
                Ok(false) => {}
                Err((member, Failure::Sample(error))) => {
                    self.results.push((group.remove(member), Err(error)))
                }
                Err((_, Failure::Engine(error))) => return Err(error),
            }
        }
        Ok(())
    }

    /// Puts the group's task into the open parcel, unless it is too large.
    fn start(
        &mut self,
        group: &[usize],
        files: &mut [Vec<u8>],
        shaders: Option<&jpeg::Kernels>,
    ) -> Result<Option<Large<'a>>, Blamed> {
        let file_memory = self.read(group, files)?;
        let started = Instant::now();
        for shaders in [shaders, None] {
            let opened = (0..group.len())
                .map(|member| self.open(member, &files[member], shaders).map_err(blame(member)));
            let opened = opened.collect::<Result<Vec<_>, _>>()?;
            let is_decoded = opened.iter().all(|opened| matches!(opened, Opened::OnHost(..)));
            match self.lower(group, &opened, shaders) {
                Ok(Lowered::Task(pending)) => {
                    self.stats.lower_time += started.elapsed();
                    self.stage(pending).map_err(blame(0))?;
                    return Ok(None);
                }
                Ok(Lowered::TooLarge(trace)) if is_decoded => {
                    self.stats.lower_time += started.elapsed();
                    let mut large = Large { trace, images: Vec::new(), memory: vec![file_memory] };
                    for opened in opened {
                        let Opened::OnHost(image, memory) = opened else { continue };
                        large.images.push(image);
                        large.memory.push(memory);
                    }
                    return Ok(Some(large));
                }
                Err(blamed) if is_decoded || matches!(blamed.1, Failure::Engine(_)) => return Err(blamed),
                // Also where a step refuses the image, since a file that is bad is so on every worker.
                _ => self.task.clear(KEPT_BYTES),
            }
        }
        unreachable!("the host's decoders have the last word")
    }

    /// If there is no `room`, it lets go of the images, waits for some, and gives false: the group must start again.
    fn render_in_pieces(
        &mut self,
        group: &[usize],
        Large { trace, images, memory }: Large,
        room: &mut Option<Reservation<'a>>,
    ) -> Result<bool, Blamed> {
        let (gpu, program, stock) = (self.gpu, self.program, &self.resources.pieces);
        let stored: Vec<_> = images.iter().map(|image| (image.raster.size(), image.orientation)).collect();
        let blamed = sizes_blamed_on(&stored);
        let schedule = Schedule::new(&trace, program.plan().routines(), &stored, program.strategy)
            .map_err(blame(blamed))?;
        let rasters: Vec<_> = images.into_iter().map(|image| image.raster).collect();
        let decoded_bytes = rasters.iter().map(|raster| raster.bytes.len() as u64).sum();
        let retention =
            Retention::new(&schedule, decoded_bytes, gpu, stock.total()).map_err(blame(blamed))?;

        let budget = stock.budget(self.shift);
        let Some(_room) = room.take().or_else(|| budget.try_reserve(retention.bytes)) else {
            drop((rasters, memory));
            *room = Some(budget.reserve(retention.bytes));
            return Ok(false);
        };
        drop(memory);
        let started = Instant::now();
        let tensors = schedule.run_in_pieces(&retention, gpu, self.shift, &self.kernels(), rasters);
        let tensors = tensors.map_err(blame(blamed))?;
        self.time_in_pieces += started.elapsed();
        self.finish(group, trace, tensors.into_iter().map(|tensor| vec![tensor]));
        Ok(true)
    }

    fn kernels(&self) -> impl Fn(Variant) -> Result<Arc<Kernel>, EngineError> + use<'a> {
        let (gpu, program, shift) = (self.gpu, self.program, self.shift);
        move |variant| {
            program
                .known_kernel(gpu, variant)
                .map_or_else(|| shift.waiting(|| program.compile(gpu, variant)), Ok)
        }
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
        let memory = self.resources.files.budget(self.shift).reserve(3 * bytes);
        let started = Instant::now();
        for (member, (&index, file)) in group.iter().zip(files).enumerate() {
            let read = self.shift.waiting(|| self.samples.read(index, file));
            read.map_err(SampleError::Unreadable).map_err(blame(member))?;
        }
        self.stats.read_time += started.elapsed();
        Ok(memory)
    }

    fn open<'f>(
        &mut self,
        member: usize,
        file: &'f [u8],
        shaders: Option<&jpeg::Kernels>,
    ) -> Result<Opened<'f, 'a>, DecodeError> {
        let luma = self.program.plan().decodes_luma();
        if let Some(image) = shaders.and_then(|_| jpeg::parse(file)) {
            let image = if luma { image.without_chroma() } else { image };
            return limits::check_size(image.size).map(|_| Opened::ForShaders(image));
        }
        let (decoded, memory) = decode::decode(file, luma, &self.pixels[member])?;
        self.stats.host_decodes += 1;
        Ok(Opened::OnHost(decoded, memory))
    }

    /// Makes the group's random draws, and puts its work into the task if one submission can take it.
    fn lower(
        &mut self,
        group: &[usize],
        opened: &[Opened],
        shaders: Option<&jpeg::Kernels>,
    ) -> Result<Lowered, Blamed> {
        let (gpu, program, samples) = (self.gpu, self.program, self.samples);
        let stored: Vec<_> = opened.iter().map(Opened::stored).collect();
        let sources = group.iter().zip(&stored).map(|(&index, &(stored_size, orientation))| Source {
            key: samples.key(index),
            stored_size,
            upright_size: Turn::from(orientation).upright_size(stored_size),
            label: samples.label(index),
        });
        let trace = program.plan().trace(&sources.collect::<Vec<_>>(), samples.key(0), program.delivery);
        let trace = trace.map_err(|(member, cause)| (member, SampleError::Unfit(cause).into()))?;
        let schedule = Schedule::new(&trace, program.plan().routines(), &stored, program.strategy)
            .map_err(blame(sizes_blamed_on(&stored)))?;
        let kernels = self.kernels();

        let decoding = opened.iter().zip(&schedule.regions).map(|(opened, &region)| match opened {
            Opened::ForShaders(image) => image.heap_bytes(region),
            Opened::OnHost(..) => region.map(|span| u64::from(Span::len(span))).iter().product::<u64>() * 4,
        });
        let decoding = decoding.sum::<u64>();
        // A decoded image's reservation has no room for what the host would enlarge it to.
        if gpu.has_room_for(decoding + schedule.heap_bytes())
            && schedule.host_bytes() <= 2 * decoding + PARCEL_BYTES as u64
            && schedule.device_work() <= gpu.work_limit(self.shift)
        {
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
        Ok(Lowered::TooLarge(trace))
    }

    /// Moves the task into the open parcel.
    fn stage(&mut self, pending: Pending) -> Result<(), EngineError> {
        let gpu = self.gpu;
        if !self.parcel.has_room_for(gpu, &self.task, self.shift) {
            self.send_parcel()?;
        }
        let bytes = self.task.output_bytes();
        let _memory =
            (bytes > PARCEL_BYTES as u64).then(|| self.resources.outputs.budget(self.shift).reserve(bytes));
        let started = Instant::now();
        self.parcel.push(gpu, &mut self.task)?;
        self.pending.push(pending);
        self.stats.stage_time += started.elapsed();
        // An outsize parcel leaves while its sample still holds its reservations.
        if self.parcel.is_outsize() { self.send_parcel() } else { Ok(()) }
    }

    fn send_parcel(&mut self) -> Result<(), EngineError> {
        let outputs = self.gpu.run(std::mem::take(&mut self.parcel), self.shift)?;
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

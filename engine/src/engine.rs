//! The engine's handle: one device, and the host threads that feed it.

use std::{num::NonZero, sync::Arc, thread::available_parallelism};

use feedmill_pipeline::Plan;

use crate::{
    AdapterSummary, Delivery, DeviceSpan, EngineError, EngineOptions, Fusion, JpegDecoder, KernelCounts,
    Prepared, Program, SampleError, Samples, Stats,
    budget::Budget,
    gpu::{Gpu, PARCEL_BYTES},
    jpeg,
    prepare::Resources,
    queue::Queue,
    render::Strategy,
    threads::Threads,
};

/// A thread sleeps while its parcel is on the device, so it takes several per core to keep both busy.
const THREADS_PER_CORE: usize = 4;
const LEAST_MEMORY: u64 = 32 << 20;

/// Prepares batches on one adapter. Clones share the device; dropping the last one waits for work in progress.
#[derive(Clone)]
pub struct Engine {
    resources: Arc<Resources>,
    threads: Arc<Threads>,
    resamples_on_host: bool,
    options: EngineOptions,
}

impl Engine {
    /// Opens the adapter and compiles the decoder's kernels, which blocks for up to a few seconds.
    pub fn new(options: EngineOptions) -> Result<Self, EngineError> {
        for (name, bytes) in [("host memory", options.host_memory), ("GPU memory", options.gpu_memory)] {
            if bytes < LEAST_MEMORY {
                return Err(EngineError::TooLittleMemory { name, bytes, least: LEAST_MEMORY });
            }
        }
        // About a quarter each for files, decoded images, parcels on their way, and idle transfer buffers.
        let quarter = options.host_memory / 4;
        let gpu = Gpu::open(&options, quarter)?;
        let use_shaders = match options.jpeg_decoder {
            JpegDecoder::Auto => !gpu.adapter().is_cpu,
            choice => choice == JpegDecoder::Shader,
        };
        let resamples_on_host = options.jpeg_decoder == JpegDecoder::Auto && !use_shaders;
        let jpeg = use_shaders.then(|| jpeg::Kernels::compile(&gpu)).transpose()?;

        let cores = available_parallelism().map_or(1, NonZero::get);
        let (files, pixels) = (Budget::new(quarter / 4 * 3), [quarter, quarter / 4].map(Budget::new));
        let resources = Arc::new(Resources { gpu, jpeg, files, pixels });
        let count = (cores * THREADS_PER_CORE).min(quarter as usize / PARCEL_BYTES);
        let threads = Threads::start(count, Queue::new(cores), &resources).map_err(|error| {
            EngineError::Open { adapter: resources.gpu.adapter().to_string(), cause: error.to_string() }
        })?;
        Ok(Self { resources, threads: Arc::new(threads), resamples_on_host, options })
    }

    /// A new engine with the same options, to replace one whose device has failed. It blocks like [`Self::new`].
    pub fn reopen(&self) -> Result<Self, EngineError> {
        // A GPU that has vanished must not give way to the CPU unnoticed.
        Self::new(EngineOptions { require_gpu: !self.adapter().is_cpu, ..self.options.clone() })
    }

    pub fn adapter(&self) -> &AdapterSummary {
        self.resources.gpu.adapter()
    }

    /// Fails once the device has failed, which is final for this engine.
    pub fn check(&self) -> Result<(), EngineError> {
        self.resources.gpu.check()
    }

    pub fn stats(&self) -> Stats {
        self.resources.gpu.stats().clone()
    }

    pub fn kernel_counts(&self) -> KernelCounts {
        self.resources.gpu.kernel_counts()
    }

    /// Notes what the device does from now until [`Self::take_timeline`].
    pub fn record_timeline(&self) {
        self.resources.gpu.record_timeline();
    }

    /// Empty if the adapter has no timestamps.
    pub fn take_timeline(&self) -> Vec<DeviceSpan> {
        self.resources.gpu.take_timeline()
    }

    /// A program for this engine. Each of its kernels is compiled when a sample first needs it.
    pub fn program(&self, plan: Plan, delivery: Delivery) -> Arc<Program> {
        self.program_with(plan, delivery, self.options.fusion)
    }

    pub fn program_with(&self, plan: Plan, delivery: Delivery, fusion: Fusion) -> Arc<Program> {
        Arc::new(Program::new(plan, delivery, Strategy { fusion, resamples_on_host: self.resamples_on_host }))
    }

    /// Compiles the kernels that ordinary photos will need, and gives their number. It blocks meanwhile.
    pub fn compile(&self, program: &Program) -> Result<usize, EngineError> {
        let variants = program.likely_variants();
        variants.iter().try_for_each(|&variant| program.kernel(&self.resources.gpu, variant).map(drop))?;
        Ok(variants.len())
    }

    /// Starts preparing a batch at once, and gives one result per sample, in order.
    ///
    /// Where the plan mixes samples, one whose partner fails is mixed with itself.
    ///
    /// Concurrent calls share submissions. Dropping the future abandons the samples that have not been started.
    pub fn run(
        &self,
        program: Arc<Program>,
        samples: Arc<dyn Samples>,
    ) -> impl Future<Output = Result<Vec<Result<Prepared, SampleError>>, EngineError>> + Send + use<> {
        let outcome = self.threads.queue.push(program, samples);
        async move {
            let mut results = outcome.await.map_err(|_| EngineError::Panicked)??;
            results.sort_by_key(|&(index, _)| index);
            Ok(results.into_iter().map(|(_, result)| result).collect())
        }
    }
}

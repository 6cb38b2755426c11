//! The engine's handle: one adapter, and the host threads that feed it.

use std::{
    sync::{Arc, atomic::Ordering::Relaxed},
    time::{Duration, Instant},
};

use feedmill_pipeline::Plan;

use crate::{
    AdapterSummary, Delivery, DeviceSpan, EngineError, EngineOptions, Fusion, JpegDecoder, KernelCounts,
    Prepared, Program, SampleError, Samples, Stats,
    budget::Stock,
    devices::Devices,
    gpu::{Gpu, PARCEL_BYTES},
    prepare::Resources,
    queue::Queue,
    render::Strategy,
    sharing::{Digest, Ledger},
    threads::{Threads, cores},
};

/// A thread sleeps while its parcel is on the device, so it takes several per core to keep both busy.
const THREADS_PER_CORE: usize = 4;
const LEAST_MEMORY: u64 = 32 << 20;
/// Long enough for all ranks of a job to hear of it, and for a script's retries to end.
const CULPRITS_REFUSED_FOR: Duration = Duration::from_secs(3600);

/// Prepares batches on one adapter. Clones share the device; dropping the last one waits for work in progress.
#[derive(Clone)]
pub struct Engine {
    resources: Arc<Resources>,
    threads: Arc<Threads>,
    ledger: Arc<Ledger>,
    resamples_on_host: bool,
    /// The plans that hung this engine's predecessors, and when.
    culprits: Vec<(Digest, Instant)>,
}

impl Engine {
    /// Opens the adapter and compiles the decoder's kernels, which blocks for up to a few seconds.
    pub fn new(options: EngineOptions) -> Result<Self, EngineError> {
        for (name, bytes) in [("host memory", options.host_memory), ("GPU memory", options.gpu_memory)] {
            if bytes < LEAST_MEMORY {
                return Err(EngineError::TooLittleMemory { name, bytes, least: LEAST_MEMORY });
            }
        }
        let quarter = options.host_memory / 4;
        let is_automatic = options.jpeg_decoder == JpegDecoder::Auto;
        let devices = Devices::open(options)?;
        let (adapter, resamples_on_host) =
            (devices.first.gpu.adapter().to_string(), is_automatic && devices.first.jpeg.is_none());

        // Parcels on their way and idle transfer buffers may each take a quarter too. Not all fill up at once.
        let (files, pixels) = (Stock::new(quarter / 4 * 3), [quarter, quarter / 4].map(Stock::new));
        let (pieces, outputs) = (Stock::new(2 * quarter), Stock::new(quarter));
        let resources = Arc::new(Resources { devices, pieces, files, pixels, outputs });
        let cores = cores();
        let count = (cores * THREADS_PER_CORE).min(quarter as usize / PARCEL_BYTES);
        let threads = Threads::start(Queue::new(cores, count), &resources)
            .map_err(|error| EngineError::Open { adapter, cause: error.to_string() })?;
        Ok(Self {
            resources,
            threads: Arc::new(threads),
            ledger: Ledger::new(cores),
            resamples_on_host,
            culprits: Vec::new(),
        })
    }

    /// A new engine with the same options, to replace one whose device has failed. It blocks like [`Self::new`].
    pub fn reopen(&self) -> Result<Self, EngineError> {
        // A GPU that has vanished must not give way to the CPU unnoticed.
        let engine =
            Self::new(EngineOptions { require_gpu: !self.adapter().is_cpu, ..self.options().clone() })?;
        engine.known_answer_test()?;
        Ok(Self { culprits: self.culprits().collect(), ..engine })
    }

    fn options(&self) -> &EngineOptions {
        &self.resources.devices.options
    }

    fn gpu(&self) -> &Gpu {
        &self.resources.devices.first.gpu
    }

    pub fn adapter(&self) -> &AdapterSummary {
        self.gpu().adapter()
    }

    /// Fails once the device has failed, which is final for this engine.
    pub fn check(&self) -> Result<(), EngineError> {
        self.resources.devices.check()
    }

    /// Fails if the program's code has hung this engine's device, or lately that of one which it replaces.
    pub fn admit(&self, program: &Program) -> Result<(), EngineError> {
        let is_culprit = |suspect| self.culprits().any(|(culprit, _)| culprit == suspect);
        if program.suspect.is_some_and(is_culprit) { Err(EngineError::Hangs) } else { Ok(()) }
    }

    fn culprits(&self) -> impl Iterator<Item = (Digest, Instant)> {
        let earlier = self.culprits.iter().copied().filter(|(_, time)| time.elapsed() < CULPRITS_REFUSED_FOR);
        earlier.chain(self.gpu().culprit().map(|culprit| (culprit, Instant::now())))
    }

    pub fn stats(&self) -> Stats {
        self.gpu().stats().clone()
    }

    pub fn kernel_counts(&self) -> KernelCounts {
        self.gpu().kernel_counts()
    }

    /// Notes what the device does from now until [`Self::take_timeline`].
    pub fn record_timeline(&self) {
        self.gpu().record_timeline();
    }

    /// Empty if the adapter has no timestamps.
    pub fn take_timeline(&self) -> Vec<DeviceSpan> {
        self.gpu().take_timeline()
    }

    /// A program for this engine. Each of its kernels is compiled when a sample first needs it.
    pub fn program(&self, plan: Plan, delivery: Delivery) -> Arc<Program> {
        self.program_with(plan, delivery, self.options().fusion)
    }

    pub fn program_with(&self, plan: Plan, delivery: Delivery, fusion: Fusion) -> Arc<Program> {
        Arc::new(Program::new(plan, delivery, Strategy { fusion, resamples_on_host: self.resamples_on_host }))
    }

    /// Compiles the kernels that ordinary photos will need, and gives their number. It blocks meanwhile.
    pub fn compile(&self, program: &Program) -> Result<usize, EngineError> {
        let variants = program.likely_variants();
        variants.iter().try_for_each(|&variant| program.compile(self.gpu(), variant).map(drop))?;
        Ok(variants.len())
    }

    /// Starts preparing a batch at once, and gives one result per sample, in order.
    ///
    /// Where the plan mixes samples, one whose partner fails is mixed with itself.
    ///
    /// Concurrent calls share submissions. Dropping the future abandons the samples and pieces that are left.
    pub fn run(
        &self,
        program: Arc<Program>,
        samples: Arc<dyn Samples>,
    ) -> impl Future<Output = Result<Vec<Result<Prepared, SampleError>>, EngineError>> + Send + use<> {
        self.run_for(0, program, samples)
    }

    /// Like [`Self::run`], for one of several jobs. Each gets an equal share of the engine's time.
    pub fn run_for(
        &self,
        job: u64,
        program: Arc<Program>,
        samples: Arc<dyn Samples>,
    ) -> impl Future<Output = Result<Vec<Result<Prepared, SampleError>>, EngineError>> + Send + use<> {
        let devices = self.resources.devices.open_to(&program);
        let presence = self.ledger.enter(job, devices, program.usual_device.load(Relaxed));
        program.usual_device.store(presence.device, Relaxed);
        let outcome = self.threads.queue.push(presence, program, samples);
        async move {
            let mut results = outcome.await.map_err(|_| EngineError::Panicked)??;
            results.sort_by_key(|&(index, _)| index);
            Ok(results.into_iter().map(|(_, result)| result).collect())
        }
    }
}

//! A plan with the kernels that it has needed on one engine.

use std::{
    collections::HashMap,
    sync::{Arc, Weak, atomic::AtomicUsize},
};

use feedmill_pipeline::{Content, Delivery, Plan, SampleKey, Size, Source};
use image::metadata::Orientation;
use parking_lot::RwLock;

use crate::{
    EngineError, Fusion,
    gpu::{Gpu, Kernel},
    queue::Pace,
    render::{Schedule, Strategy, Variant},
    sharing::Digest,
};

/// Enough draws to meet all but the rarest combinations of steps.
const TRIAL_SAMPLES: u64 = 512;
const TRIAL_SIZES: [Size; 2] = [Size { width: 500, height: 375 }, Size { width: 333, height: 500 }];

pub struct Program {
    plan: Plan,
    pub(crate) delivery: Delivery,
    pub(crate) strategy: Strategy,
    pub(crate) pace: Pace,
    /// The plan's digest, if it has bulky code.
    pub(crate) suspect: Option<Digest>,
    /// Where it last ran, and so has its kernels.
    pub(crate) usual_device: AtomicUsize,
    /// By device. That owns them, and bounds their number.
    kernels: RwLock<HashMap<(usize, Variant), Weak<Kernel>>>,
}

/// What the compiler makes of a plan.
#[derive(Debug, Clone)]
pub struct Explanation {
    /// The stages of one 500×375 photo, or of two that are mixed. Other draws may give other stages.
    pub stages: Vec<String>,
    /// The name and the WGSL of each kernel that ordinary photos need, apart from the decoder's.
    pub kernels: Vec<(String, String)>,
}

/// It needs no device.
pub fn explain(plan: Plan, delivery: Delivery, fusion: Fusion) -> Explanation {
    let program = Program::new(plan, delivery, Strategy { fusion, resamples_on_host: false });
    let sources =
        program.likely_variants().into_iter().map(|variant| variant.source(program.plan.routines()));
    Explanation {
        stages: (0..TRIAL_SAMPLES)
            .step_by(2)
            .find_map(|position| program.try_out(position, |schedule| schedule.describe()))
            .unwrap_or_default(),
        kernels: sources.map(|source| (source.name, source.text)).collect(),
    }
}

impl Program {
    pub(crate) fn new(plan: Plan, delivery: Delivery, strategy: Strategy) -> Self {
        let suspect = plan.routines().iter().any(|routine| routine.is_bulky).then(|| plan.digest());
        let (pace, usual_device, kernels) = Default::default();
        Self { plan, delivery, strategy, pace, suspect, usual_device, kernels }
    }

    pub fn plan(&self) -> &Plan {
        &self.plan
    }

    /// How many samples are prepared as one.
    pub(crate) fn group_size(&self) -> usize {
        if self.plan.mixes_samples() { 2 } else { 1 }
    }

    pub(crate) fn has_outputs(&self) -> bool {
        self.plan
            .outputs()
            .iter()
            .any(|output| matches!(output.content, Content::Image(_) | Content::Computed))
    }

    pub(crate) fn known_kernel(&self, gpu: &Gpu, variant: Variant) -> Option<Arc<Kernel>> {
        self.kernels.read().get(&(gpu.number, variant))?.upgrade()
    }

    pub(crate) fn compile(&self, gpu: &Gpu, variant: Variant) -> Result<Arc<Kernel>, EngineError> {
        let kernel = gpu.compile(variant.source(self.plan.routines()))?;
        self.kernels.write().insert((gpu.number, variant), Arc::downgrade(&kernel));
        Ok(kernel)
    }

    pub(crate) fn likely_variants(&self) -> Vec<Variant> {
        let mut variants = Vec::new();
        for position in 0..TRIAL_SAMPLES {
            self.try_out(position, |schedule| {
                for variant in schedule.variants() {
                    variants.extend((!variants.contains(&variant)).then_some(variant));
                }
            });
        }
        variants
    }

    /// Looks at the schedule of an imagined photo, unless the plan refuses that.
    fn try_out<T>(&self, position: u64, look: impl FnOnce(&Schedule) -> T) -> Option<T> {
        let size = TRIAL_SIZES[position as usize % TRIAL_SIZES.len()];
        let source = |seed| Source {
            key: SampleKey { seed, epoch: 0, position },
            stored_size: size,
            upright_size: size,
            label: Some(0),
        };
        let sources: Vec<_> = (0..self.group_size() as u64).map(source).collect();
        let trace = self.plan.trace(&sources, sources[0].key, self.delivery).ok()?;
        let stored = vec![(size, Orientation::NoTransforms); sources.len()];
        Some(look(&Schedule::new(&trace, self.plan.routines(), &stored, self.strategy).ok()?))
    }
}

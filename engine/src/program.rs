//! A plan with the kernels that it needs on one device.

use std::sync::Arc;

use feedmill_pipeline::{ImageOutput, Plan};

use crate::{
    EngineError,
    gpu::{Gpu, Kernel},
    render::{self, Format, Store},
};

/// The type in which image outputs leave the engine.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Delivery {
    /// 8-bit pixels in the declared layout, for a receiver that applies the output's table itself.
    Compact,
    Declared,
}

pub struct Program {
    plan: Plan,
    /// Writes the images between two resampling passes.
    pub(crate) resample: Arc<Kernel>,
    stores: Vec<Store>,
}

impl Program {
    pub(crate) fn compile(gpu: &Gpu, plan: Plan, delivery: Delivery) -> Result<Self, EngineError> {
        let stores = plan.image_outputs().map(|output| {
            let table = output.table.as_ref().filter(|_| delivery == Delivery::Declared);
            Store::compile(gpu, output.layout, table)
        });
        let stores = stores.collect::<Result<_, _>>()?;
        Ok(Self { resample: render::compile(gpu, Format::Words)?, stores, plan })
    }

    pub fn plan(&self) -> &Plan {
        &self.plan
    }

    pub(crate) fn outputs(&self) -> impl Iterator<Item = (&ImageOutput, &Store)> {
        self.plan.image_outputs().zip(&self.stores)
    }
}

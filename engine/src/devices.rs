//! The devices that an engine has opened on its adapter.
//!
//! A GPU has one. Lavapipe compiles a kernel when it is first run, and its device does nothing else meanwhile. So a CPU
//! adapter has several, which jobs spread over, and programs with bulky code keep to some of their own.

use std::{ops::Range, sync::OnceLock};

use crate::{
    EngineError, EngineOptions, JpegDecoder, Program,
    gpu::{CPU_DEVICES, Gpu},
    jpeg,
};

const FOR_BULKY_CODE: usize = 2;

pub(crate) struct Equipped {
    pub gpu: Gpu,
    /// Present if baseline JPEGs go to the shaders.
    pub jpeg: Option<jpeg::Kernels>,
}

impl Equipped {
    fn new(gpu: Gpu, options: &EngineOptions) -> Result<Self, EngineError> {
        let use_shaders = match options.jpeg_decoder {
            JpegDecoder::Auto => !gpu.adapter().is_cpu,
            choice => choice == JpegDecoder::Shader,
        };
        Ok(Self { jpeg: use_shaders.then(|| jpeg::Kernels::compile(&gpu)).transpose()?, gpu })
    }
}

/// They fail together, and add up their statistics.
pub(crate) struct Devices {
    pub options: EngineOptions,
    pub first: Equipped,
    /// Each is opened when a job first needs it.
    others: Vec<OnceLock<Result<Equipped, EngineError>>>,
}

impl Devices {
    pub fn open(options: EngineOptions) -> Result<Self, EngineError> {
        let first = Equipped::new(Gpu::open(&options)?, &options)?;
        let count = if first.gpu.adapter().is_cpu { CPU_DEVICES } else { 1 };
        Ok(Self { options, first, others: (1..count).map(|_| OnceLock::new()).collect() })
    }

    pub fn open_to(&self, program: &Program) -> Range<usize> {
        match program.suspect {
            _ if self.others.is_empty() => 0..1,
            None => 0..CPU_DEVICES - FOR_BULKY_CODE,
            Some(_) => CPU_DEVICES - FOR_BULKY_CODE..CPU_DEVICES,
        }
    }

    pub fn get(&self, number: usize) -> Result<&Equipped, EngineError> {
        let Some(other) = number.checked_sub(1) else { return Ok(&self.first) };
        let open = || {
            let opened = self.first.gpu.open_another(number, &self.options);
            opened
                .and_then(|gpu| Equipped::new(gpu, &self.options))
                .map_err(|error| self.first.gpu.fail(error))
        };
        self.others[other].get_or_init(open).as_ref().map_err(Clone::clone)
    }

    pub fn check(&self) -> Result<(), EngineError> {
        self.others.iter().filter_map(OnceLock::get).flatten().try_for_each(|other| other.gpu.check())?;
        self.first.gpu.check()
    }
}

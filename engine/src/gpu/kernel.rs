//! Assembles a kernel's WGSL, and compiles each distinct text once.

use std::{collections::HashMap, fmt::Display, sync::Arc};

use parking_lot::Mutex;

use super::{Wgsl, device::Device, task, wgsl_struct};
use crate::EngineError;

wgsl_struct! {
    /// Tells a workgroup its job, and where its task lies in the heap. All are in words.
    struct Assignment {
        input: u32,
        scratch: u32,
        output: u32,
        /// The job's arguments, within the input.
        args: u32,
        /// Which of the job's workgroups this is.
        group: u32,
    }
}

/// The bytes of the assignments for all workgroups of a job, whose task lies at `[input, scratch, output]`.
pub(super) fn assign(job: &task::Job, [input, scratch, output]: [u32; 3], table: &mut Vec<u8>) {
    for group in 0..job.groups {
        table.extend_from_slice(bytemuck::bytes_of(&Assignment {
            input,
            scratch,
            output,
            args: job.args,
            group,
        }));
    }
}

pub(super) const ASSIGNMENT_BYTES: usize = size_of::<Assignment>();

/// A kernel's self-contained WGSL.
pub(crate) struct Source {
    name: String,
    text: String,
}

impl Source {
    /// Starts a kernel with `threads` per workgroup, whose jobs take `Args`.
    pub fn new<Args: Wgsl>(name: impl Into<String>, threads: u32) -> Self {
        let mut source = Self { name: name.into(), text: String::new() }
            .constant("THREADS", threads)
            .constant("SPACE_SHIFT", task::SPACE_SHIFT)
            .constant("INPUT", task::INPUT)
            .constant("SCRATCH", task::SCRATCH)
            .code("");
        Assignment::declare(&mut source.text);
        Args::declare(&mut source.text);
        source
            .code(format!(
                "fn load_job(at: u32) -> {} {{\n    return {};\n}}\n",
                Args::NAME,
                Args::load("at")
            ))
            .code(include_str!("common.wgsl"))
    }

    pub fn constant(self, name: &str, value: u32) -> Self {
        self.code(format!("const {name} = {value}u;"))
    }

    pub fn code(mut self, code: impl Display) -> Self {
        self.text += &format!("{code}\n");
        self
    }
}

pub(crate) struct Kernel {
    pub(super) name: String,
    /// Distinct for each kernel of a device.
    pub(super) id: usize,
    pub(super) pipeline: wgpu::ComputePipeline,
}

#[derive(Default)]
pub(super) struct Cache(Mutex<HashMap<String, Arc<Kernel>>>);

impl Cache {
    pub fn get_or_compile(&self, device: &Device, source: Source) -> Result<Arc<Kernel>, EngineError> {
        let mut kernels = self.0.lock();
        if let Some(kernel) = kernels.get(&source.text) {
            return Ok(kernel.clone());
        }
        let kernel =
            Arc::new(Kernel { pipeline: compile(device, &source)?, id: kernels.len(), name: source.name });
        kernels.insert(source.text, kernel.clone());
        Ok(kernel)
    }
}

fn compile(device: &Device, Source { name, text }: &Source) -> Result<wgpu::ComputePipeline, EngineError> {
    let label = Some(name.as_str());
    let scope = device.wgpu.push_error_scope(wgpu::ErrorFilter::Validation);
    let descriptor = wgpu::ShaderModuleDescriptor { label, source: wgpu::ShaderSource::Wgsl(text.into()) };
    let checks =
        wgpu::ShaderRuntimeChecks { force_loop_bounding: false, ..wgpu::ShaderRuntimeChecks::checked() };
    // SAFETY: only the guard against endless loops is off. Every loop in our kernels advances towards a
    // bound whatever the data holds. Memory accesses stay checked.
    let module = unsafe { device.wgpu.create_shader_module_trusted(descriptor, checks) };
    let layout = device.wgpu.create_pipeline_layout(&wgpu::PipelineLayoutDescriptor {
        label,
        bind_group_layouts: &[Some(&device.bindings)],
        immediate_size: 0,
    });
    let pipeline = device.wgpu.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
        label,
        layout: Some(&layout),
        module: &module,
        entry_point: None,
        // Kernels write their workgroup memory before they read it.
        compilation_options: wgpu::PipelineCompilationOptions {
            constants: &[],
            zero_initialize_workgroup_memory: false,
        },
        cache: None,
    });
    match pollster::block_on(scope.pop()) {
        Some(error) => Err(EngineError::Compile { kernel: name.clone(), cause: error.to_string() }),
        None => device.check().map(|()| pipeline),
    }
}

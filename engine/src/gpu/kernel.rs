//! Assembles a kernel's WGSL, and compiles each distinct text once, with what the driver has kept of it on disk.

use std::{
    cmp::Reverse,
    collections::HashMap,
    fmt::Display,
    path::PathBuf,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Instant,
};

use feedmill_pipeline::KERNEL_ABI;
use parking_lot::Mutex;

use super::{Wgsl, device::Device, kernel_store::Store, task, wgsl_struct};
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
    pub name: String,
    pub abi: u32,
    pub text: String,
    /// Those of the users' code in it.
    pub operations: u32,
}

impl Source {
    /// Starts a kernel with `threads` per workgroup, whose jobs take `Args`.
    pub fn new<Args: Wgsl>(name: impl Into<String>, threads: u32) -> Self {
        Self { name: name.into(), abi: KERNEL_ABI, text: String::new(), operations: 0 }
            .constant("KERNEL_ABI", KERNEL_ABI)
            .constant("THREADS", threads)
            .constant("SPACE_SHIFT", task::SPACE_SHIFT)
            .constant("INPUT", task::INPUT)
            .constant("SCRATCH", task::SCRATCH)
            .code("")
            .declare::<Assignment>()
            .declare::<Args>()
            .code(format!(
                "fn load_job(at: u32) -> {} {{\n    return {};\n}}\n",
                Args::NAME,
                Args::load("at")
            ))
            .code(include_str!("common.wgsl"))
    }

    pub fn declare<T: Wgsl>(mut self) -> Self {
        T::declare(&mut self.text);
        self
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
    pipeline: wgpu::ComputePipeline,
    /// Its memory, where that of an ordinary kernel is 1.
    weight: u32,
    last_used: Mutex<Instant>,
}

impl Kernel {
    pub(super) fn for_dispatch(&self) -> &wgpu::ComputePipeline {
        *self.last_used.lock() = Instant::now();
        &self.pipeline
    }
}

/// Users bring their own code, so there is no end to the kernels that a worker may see.
const KEPT_ON_A_GPU: u32 = 256;
/// Lavapipe takes about 2 MiB for each.
const KEPT_ON_A_CPU_DEVICE: u32 = 48;
const OPERATIONS_OF_A_KERNEL: u32 = 4000;

type Compiled = Result<Arc<Kernel>, EngineError>;

/// The kernels that an engine has made, by what the cache on disk did for them.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct KernelCounts {
    pub loaded: usize,
    pub saved: usize,
    pub unsaved: usize,
}

pub(super) struct Cache {
    kernels: Mutex<HashMap<String, Arc<OnceLock<Compiled>>>>,
    next_id: AtomicUsize,
    store: Option<Store>,
    counts: Mutex<KernelCounts>,
}

impl Cache {
    pub fn new(device: &Device, folder: Option<PathBuf>) -> Self {
        // Only Vulkan hands out what it has compiled.
        let folder = folder.filter(|_| device.wgpu.features().contains(wgpu::Features::PIPELINE_CACHE));
        Self {
            kernels: Mutex::default(),
            next_id: AtomicUsize::new(0),
            store: folder.map(|folder| Store::new(folder, &device.wgpu.adapter_info())),
            counts: Mutex::default(),
        }
    }

    pub fn counts(&self) -> KernelCounts {
        *self.counts.lock()
    }

    pub fn get_or_compile(&self, device: &Device, source: Source) -> Compiled {
        let slot = self.kernels.lock().entry(source.text.clone()).or_default().clone();
        let compiled = slot.get_or_init(|| {
            let (pipeline, id) = (self.make(device, &source)?, self.next_id.fetch_add(1, Relaxed));
            let (weight, last_used) = (1 + source.operations / OPERATIONS_OF_A_KERNEL, Instant::now().into());
            Ok(Arc::new(Kernel { name: source.name, id, pipeline, weight, last_used }))
        });
        self.keep_only(if device.adapter.is_cpu { KEPT_ON_A_CPU_DEVICE } else { KEPT_ON_A_GPU });
        compiled.clone()
    }

    /// Lets go of failures, and of all but the kernels that were used last.
    fn keep_only(&self, most: u32) {
        let mut slots = self.kernels.lock();
        let mut kernels: Vec<_> = slots.values().filter_map(|slot| slot.get()?.clone().ok()).collect();
        kernels.sort_by_cached_key(|kernel| Reverse(*kernel.last_used.lock()));
        let mut weight = 0;
        let fitting = kernels.iter().take_while(|kernel| {
            let has_room = weight < most;
            weight += kernel.weight;
            has_room
        });
        let dropped = &kernels[fitting.count()..];
        let is_kept = |compiled: &Compiled| {
            compiled.as_ref().is_ok_and(|kernel| dropped.iter().all(|other| other.id != kernel.id))
        };
        slots.retain(|_, slot| slot.get().is_none_or(is_kept));
    }

    fn make(&self, device: &Device, source: &Source) -> Result<wgpu::ComputePipeline, EngineError> {
        let Some(store) = &self.store else {
            return compile(device, source, None).inspect(|_| self.counts.lock().unsaved += 1);
        };
        let stored = store.load(source);
        let descriptor =
            wgpu::PipelineCacheDescriptor { label: None, data: stored.as_deref(), fallback: true };
        // SAFETY: the store's checksum shows that `get_data` gave these bytes, on this adapter and driver.
        let cache = unsafe { device.wgpu.create_pipeline_cache(&descriptor) };
        let pipeline = compile(device, source, Some(&cache))?;
        let data = cache.get_data().unwrap_or_default();
        // Data that the driver or wgpu has outgrown comes back with another length.
        if stored.is_some_and(|stored| stored.len() == data.len()) {
            self.counts.lock().loaded += 1;
            return Ok(pipeline);
        }
        let saved = store.save(source, &data);
        let mut counts = self.counts.lock();
        if let (Err(error), 0) = (&saved, counts.unsaved) {
            let folder = store.folder.display();
            tracing::warn!(
                "cannot keep kernels in {folder}: {error}; set --kernel-cache or --no-kernel-cache"
            );
        }
        *(if saved.is_ok() { &mut counts.saved } else { &mut counts.unsaved }) += 1;
        Ok(pipeline)
    }
}

fn compile(
    device: &Device,
    Source { name, text, .. }: &Source,
    cache: Option<&wgpu::PipelineCache>,
) -> Result<wgpu::ComputePipeline, EngineError> {
    let label = Some(name.as_str());
    let scope = device.wgpu.push_error_scope(wgpu::ErrorFilter::Validation);
    let descriptor = wgpu::ShaderModuleDescriptor { label, source: wgpu::ShaderSource::Wgsl(text.into()) };
    let checks =
        wgpu::ShaderRuntimeChecks { force_loop_bounding: false, ..wgpu::ShaderRuntimeChecks::checked() };
    // SAFETY: only the guard against endless loops is off. Every loop in our kernels advances towards a
    // bound whatever the data holds, and users' code has none. Memory accesses stay checked.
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
        cache,
    });
    match pollster::block_on(scope.pop()) {
        Some(error) => {
            let messages = pollster::block_on(module.get_compilation_info()).messages;
            let cause = messages.into_iter().next().map_or_else(|| error.to_string(), |first| first.message);
            Err(EngineError::Compile { kernel: name.clone(), cause })
        }
        None => device.check().map(|()| pipeline),
    }
}

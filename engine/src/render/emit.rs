//! Writes the self-contained WGSL of a stage's kernel.
//!
//! A kernel has a `switch` over all the plan's per-pixel routines, and a sample's own sequence of them is data. So
//! samples that drew different steps share a dispatch, and no draw forces a compile. Only a bulky routine has kernels
//! of its own, which hold one copy of it.

use feedmill_pipeline::{DType, Family, LIBRARY, Routine};

use super::{
    calls::{Call, Histogram, Render},
    route::Arithmetic,
    storage::{QUAD, Storage, function},
    weights::PRECISION_BITS,
};
use crate::gpu::{Source, Wgsl};

pub(super) const THREADS: u32 = 256;
/// What a thread of a plain copy loads before it waits. With less, too few requests are in flight to fill the bus.
const BYTES_IN_FLIGHT: u64 = 24;
/// With more routines than this, copies of them for further quads would cost more to compile than they save.
const FEW_ROUTINES: usize = 4;
/// Likewise for users' code with more operations than this.
const FEW_OPERATIONS: u32 = 150;
const NO_CONCLUSION: &str = "fn conclude(job: Render, thread: u32) {}\n";

/// How many quads a thread of a plain copy takes at once.
pub(super) const fn quads_at_once(pixel_bytes: u64) -> u32 {
    BYTES_IN_FLIGHT.div_ceil(QUAD as u64 * pixel_bytes).next_power_of_two() as u32
}

/// All that a kernel's code depends on, besides the plan's routines.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Variant {
    Render {
        source: Storage,
        reading: Reading,
        calls: Calls,
        target: Storage,
    },
    Histogram(Storage),
    /// With the index of its routine.
    Tabulate(usize),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Reading {
    Copy,
    /// Each quad is four neighbours in the source.
    CopyRows,
    Resample(Arithmetic),
    Gather {
        routine: usize,
        /// Whether it tells which of its source's pixels it read.
        notes_reach: bool,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Calls {
    None,
    /// One call of this routine. Its arguments stay in registers, which a copy needs to keep up with memory.
    One(usize),
    Any,
}

impl Variant {
    /// As profiles show it.
    pub fn name(self, routines: &[Routine]) -> String {
        match self {
            Self::Histogram(_) => "histogram".to_owned(),
            Self::Tabulate(routine) => format!("table for {}", routines[routine].name),
            Self::Render { source, reading, calls, target } => {
                let reading = match reading {
                    Reading::Copy => "copy",
                    Reading::CopyRows => "copy rows",
                    Reading::Resample(_) => "resample",
                    Reading::Gather { routine, .. } => routines[routine].name,
                };
                format!(
                    "{reading}{}: {source} to {target}",
                    if calls == Calls::None { "" } else { " and steps" }
                )
            }
        }
    }

    pub fn source(self, routines: &[Routine]) -> Source {
        let name = self.name(routines);
        match self {
            Self::Histogram(storage) => {
                start::<Histogram>(name).code(storage.loader("source")).code(include_str!("histogram.wgsl"))
            }
            Self::Tabulate(id) => {
                let entry = format!("return routine{id}(level, load_params{id}(call.params));");
                Source { operations: routines[id].operations, ..start::<Histogram>(name) }
                    .code(declare(id, &routines[id], false))
                    .code(function("tabulate(call: Call, level: u32) -> vec3f", [entry]))
                    .code(include_str!("tabulate.wgsl"))
            }
            Self::Render { source, reading, calls, target } => {
                let is_called = |&(id, routine): &(usize, &Routine)| match calls {
                    Calls::None => false,
                    Calls::One(only) => id == only,
                    Calls::Any => {
                        !routine.is_bulky
                            && matches!(routine.family, Family::Pixel | Family::Placed | Family::Mix)
                    }
                };
                let called: Vec<_> = routines.iter().enumerate().filter(is_called).collect();
                let operations = called.iter().map(|(_, routine)| routine.operations).sum();
                let is_short = operations <= FEW_OPERATIONS;
                let quads = match reading {
                    Reading::CopyRows if called.len() <= FEW_ROUTINES && is_short => {
                        quads_at_once(source.pixel_bytes())
                    }
                    _ => 1,
                };
                let kernel = Source { operations, ..start::<Render>(name) }
                    .constant("QUADS", quads)
                    .code(format!("const SPREAD = {};", target == Storage::WORDS))
                    .code(format!("const IN_ONE_ROW = {};", reading == Reading::CopyRows))
                    .code(format!("const MIRRORS_APART = {};", matches!(calls, Calls::One(_)) && is_short))
                    .code(format!("const STORES_TOGETHER = {};", target.stores_together()))
                    .code(include_str!("render.wgsl"))
                    .code(source.loader("source"))
                    .code(reader(reading, source, routines))
                    .code(if matches!(reading, Reading::Gather { .. }) { "" } else { NO_CONCLUSION });
                let store_rounds = calls != Calls::Any && target.has_levels();
                let kernel = called.iter().fold(kernel, |kernel, &(id, routine)| {
                    kernel.code(declare(id, routine, store_rounds)).code(on_quads(id, routine))
                });
                kernel.code(target.storer()).code(render(quads, calls, &called))
            }
        }
    }
}

fn start<Args: Wgsl>(name: String) -> Source {
    let source = Source::new::<Args>(name, THREADS).declare::<Call>();
    source.code(LIBRARY).code(include_str!("image.wgsl")).code(include_str!("calls.wgsl"))
}

fn reader(reading: Reading, source: Storage, routines: &[Routine]) -> String {
    match reading {
        Reading::Copy => include_str!("copy.wgsl").to_owned(),
        Reading::CopyRows => format!("{}\n{}", source.quad_loader(), include_str!("copy_rows.wgsl")),
        Reading::Resample(arithmetic) => {
            let one = 1u32 << PRECISION_BITS;
            let (sum, start, weighted, finished) = match arithmetic {
                Arithmetic::FixedPoint => {
                    let levels =
                        format!("vec3f(clamp(sum >> vec3u({PRECISION_BITS}u), vec3i(0), vec3i(255)))");
                    ("vec3i", one / 2, "vec3i(bits) * weight".to_owned(), levels)
                }
                Arithmetic::Floats(dtype) => (
                    "vec3f",
                    0,
                    format!("source_value(bits) * (f32(weight) / {one}.0)"),
                    rounded(dtype, "sum"),
                ),
            };
            [
                format!("alias Sum = {sum};\nconst START = {start};\n"),
                function("weighted(bits: vec3u, weight: i32) -> Sum", [format!("return {weighted};")]),
                function("finish_sum(sum: Sum) -> vec3f", [format!("return {finished};")]),
                include_str!("resample.wgsl").to_owned(),
            ]
            .join("\n")
        }
        Reading::Gather { routine: id, notes_reach } => {
            let pixel = format!(
                "return finish{id}(routine{id}(at, job.size, call.seed, load_params{id}(call.params)));"
            );
            let gather = function("gather(job: Render, call: Call, at: vec2i) -> vec3f", [pixel]);
            let setting = format!("const NOTES_REACH = {notes_reach};\n");
            [&setting, include_str!("gather.wgsl"), &declare(id, &routines[id], false), &gather].join("\n")
        }
    }
}

fn rounded(dtype: DType, value: &str) -> String {
    format!("to_{}({value})", dtype.name())
}

/// The routine, `load_params{id}`, and `finish{id}`, which rounds and clamps as a step on its own would.
fn declare(id: usize, routine: &Routine, store_rounds: bool) -> String {
    let mut words = (0..).map(|word| format!("heap[at + {word}u]"));
    let mut fields: Vec<_> = (routine.fields.iter())
        .map(|field| {
            let bits = words.by_ref().take(field.len).collect::<Vec<_>>().join(", ");
            let bits = if field.len == 1 { bits } else { format!("vec{}u({bits})", field.len) };
            format!("bitcast<{}>({bits})", field.wgsl_type())
        })
        .collect();
    fields.extend(fields.is_empty().then(|| "0".to_owned()));

    let value = if routine.is_grey { "rgb.rrr" } else { "rgb" };
    let value =
        if routine.clamps && !routine.output.has_levels() { &format!("saturate({value})") } else { value };
    let finished = match store_rounds && routine.output.has_levels() {
        true => format!("clamp_levels({value})"),
        false => rounded(routine.output, value),
    };
    [
        routine.declaration(id) + "\n",
        function(
            &format!("load_params{id}(at: u32) -> Params{id}"),
            [format!("return Params{id}({});", fields.join(", "))],
        ),
        function(&format!("finish{id}(rgb: vec3f) -> vec3f"), [format!("return {finished};")]),
    ]
    .join("\n")
}

/// Declares `apply{id}`, which runs a per-pixel routine on a quad.
fn on_quads(id: usize, routine: &Routine) -> String {
    let on_pixel = |pixel: u32, quad: &str, places: &str| {
        let at = format!("vec2i({places}.x[{pixel}], {places}.y[{pixel}])");
        let inputs = match routine.family {
            Family::Pixel => String::new(),
            Family::Mix => format!("other{id}(call.other, {at}), job.first + {at}, job.size, call.seed, "),
            _ => format!("job.first + {at}, job.size, call.seed, "),
        };
        format!("finish{id}(routine{id}({quad}[{pixel}], {inputs}params))")
    };
    let lines = if routine.is_bulky {
        vec![
            "var left = at;".to_owned(),
            "var pixels = quad;".to_owned(),
            format!("for (var pixel = 0u; pixel < {QUAD}u; pixel++) {{"),
            format!(
                "    pixels = mat4x3f(pixels[1], pixels[2], pixels[3], {});",
                on_pixel(0, "pixels", "left")
            ),
            "    left = Places(left.x.yzwx, left.y.yzwx);".to_owned(),
            "}".to_owned(),
            "return pixels;".to_owned(),
        ]
    } else {
        let pixels = (0..QUAD).map(|pixel| format!("\n        {},", on_pixel(pixel, "quad", "at")));
        vec![format!("return mat4x3f({}\n    );", pixels.collect::<String>())]
    };
    let signature = format!(
        "apply{id}(job: Render, call: Call, params: Params{id}, at: Places, quad: mat4x3f) -> mat4x3f"
    );
    let other = (routine.family == Family::Mix)
        .then(|| Storage::working(routine.other).loader(&format!("other{id}")) + "\n");
    other.unwrap_or_default() + &function(&signature, lines)
}

/// Declares `begin` and `render`. Items past the end read what lies there, and store nothing.
fn render(quads: u32, calls: Calls, called: &[(usize, &Routine)]) -> String {
    let (mut declared, mut begin, mut lines) = (String::new(), Vec::new(), Vec::new());
    for quad in 0..quads {
        lines.push(format!("let at{quad} = next_places(job, item + {quad}u * THREADS);"));
        lines.push(format!("var quad{quad} = read_quad(job, at{quad}, backwards);"));
    }
    let applying = |id: usize, indent: &'static str| {
        (0..quads).map(move |quad| {
            format!("{indent}quad{quad} = apply{id}(job, call, params, at{quad}, quad{quad});")
        })
    };
    match calls {
        Calls::None => {}
        Calls::One(id) => {
            declared = format!("var<private> only_call: Call;\nvar<private> only_params: Params{id};\n\n");
            begin.push("only_call = enter_call(job.calls);".to_owned());
            begin.push(format!("only_params = load_params{id}(only_call.params);"));
            lines.extend(["let call = only_call;", "let params = only_params;"].map(str::to_owned));
            lines.extend(applying(id, ""));
        }
        Calls::Any => {
            lines.push("for (var index = 0u; index < job.call_count; index++) {".to_owned());
            lines.push(format!("    let call = enter_call(job.calls + index * {}u);", size_of::<Call>() / 4));
            lines.push("    switch call.routine {".to_owned());
            for &(id, routine) in called {
                lines.push(format!("        case {id}u: {{ // {}", routine.name));
                lines.push(format!("            let params = load_params{id}(call.params);"));
                lines.extend(applying(id, "            "));
                lines.push("        }".to_owned());
            }
            lines.extend(["        default: {}", "    }", "}"].map(str::to_owned));
        }
    }
    lines.extend((0..quads).map(|quad| format!("store(job, item + {quad}u * THREADS, end, quad{quad});")));
    let render = function("render(job: Render, item: u32, end: u32, backwards: bool)", lines);
    format!("{declared}{}\n{render}", function("begin(job: Render)", begin))
}

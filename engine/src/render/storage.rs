//! How an image lies in memory, and the WGSL that loads and stores it. Every kernel family uses these.

use std::{fmt, ops::Range};

use bytes::Bytes;
use feedmill_pipeline::{DType, Format, Layout};

use super::surface::area;

/// Kernels work on four pixels at a time, which fill whole words in every storage.
pub(super) const QUAD: u32 = 4;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Storage {
    dtype: DType,
    pub planes: u32,
    /// A pixel's elements in each plane.
    elements: u32,
}

impl Storage {
    /// What decoders give: a word per pixel, with red in the low byte.
    pub const WORDS: Self = Self { dtype: DType::U8, planes: 1, elements: 4 };
    pub const FLOATS: Self = Self { dtype: DType::F32, planes: 1, elements: 3 };

    /// For an image between two stages.
    pub fn working(dtype: DType) -> Self {
        if dtype.has_levels() { Self::WORDS } else { Self::FLOATS }
    }

    pub fn tensor(Format { dtype, layout, channels }: Format) -> Self {
        let planes = if layout == Layout::Chw { channels as u32 } else { 1 };
        Self { dtype, planes, elements: channels as u32 / planes }
    }

    pub(super) fn has_levels(self) -> bool {
        self.dtype.has_levels()
    }

    /// The bytes of one pixel in one plane.
    pub fn stride(self) -> usize {
        self.elements as usize * self.dtype.size()
    }

    pub fn pixel_bytes(self) -> u64 {
        u64::from(self.planes) * self.stride() as u64
    }

    /// Each plane is padded to whole quads.
    pub fn words(self, extent: [u32; 2]) -> u64 {
        area(extent).div_ceil(QUAD.into()) * self.pixel_bytes()
    }

    /// Where an image of `extent` lies if it starts at byte `start`.
    pub fn place(self, start: usize, extent: [u32; 2]) -> TensorPlace {
        let planes = self.planes as usize;
        let stride = 4 * self.words(extent) as usize / planes;
        TensorPlace { start, planes, stride, len: area(extent) as usize * self.stride() }
    }

    fn bits(self) -> u32 {
        8 * self.dtype.size() as u32
    }

    fn per_word(self) -> u32 {
        32 / self.bits()
    }

    fn channels(self) -> u32 {
        (self.planes * self.elements).min(3)
    }

    /// The plane that holds a channel, and the channel's element within a pixel there.
    fn locate(self, channel: u32) -> (u32, u32) {
        if self.planes == 1 { (0, channel) } else { (channel, 0) }
    }

    /// A pixel whose channels are the low bits of these words. Levels come without their bias.
    fn masked(self, word: impl Fn(u32) -> String) -> String {
        let words: Vec<_> = (0..self.channels()).map(word).collect();
        let bias = if self.dtype == DType::I8 { " ^ vec3u(128u)" } else { "" };
        format!("(vec3u({}) & vec3u({:#X}u)){bias}", words.join(", "), u32::MAX >> (32 - self.bits()))
    }

    /// Declares `{name}_bits(image, index)`, `{name}_value(bits)`, and `{name}(image, at)`, which does both.
    pub(super) fn loader(self, name: &str) -> String {
        let (per_word, bits) = (self.per_word(), self.bits());
        let pixel = self.masked(|channel| {
            if self == Self::WORDS {
                return format!("heap[image.base + index] >> {}u", 8 * channel);
            }
            let (plane, element) = self.locate(channel);
            let at = format!("({plane}u * image.plane + index * {}u + {element}u)", self.elements);
            format!("heap[image.base + {at} / {per_word}u] >> ({at} % {per_word}u * {bits}u)")
        });
        let value = match self.dtype {
            DType::F16 => {
                "vec3f(unpack2x16float(bits.r).x, unpack2x16float(bits.g).x, unpack2x16float(bits.b).x)"
            }
            DType::Bf16 => "bitcast<vec3f>(bits << vec3u(16u))",
            DType::F32 => "bitcast<vec3f>(bits)",
            _ => "vec3f(bits)",
        };
        format!(
            "fn {name}_bits(image: Image, index: u32) -> vec3u {{\n    return {pixel};\n}}\n\n\
             fn {name}_value(bits: vec3u) -> vec3f {{\n    return {value};\n}}\n\n\
             fn {name}(image: Image, at: vec2i) -> vec3f {{\n    \
             return {name}_value({name}_bits(image, index_of(image, at)));\n}}\n"
        )
    }

    /// Declares `source_quad(image, index)`, which loads four neighbours as whole words.
    pub(super) fn quad_loader(self) -> String {
        let (per_word, bits, words) = (self.per_word(), self.bits(), self.stride());
        let mut lines = Vec::new();
        for plane in 0..self.planes {
            lines.push(format!("let first{plane} = {plane}u * image.plane + index * {}u;", self.elements));
            let stored = |word| format!("heap[image.base + first{plane} / {per_word}u + {word}u]");
            lines.extend((0..words).map(|word| match words % 4 {
                0 => format!("let word{plane}_{word} = {};", stored(word)),
                _ => format!(
                    "let word{plane}_{word} = straddling({}, {}, first{plane} % {per_word}u * {bits}u);",
                    stored(word),
                    stored(word + 1)
                ),
            }));
        }
        let pixels = (0..QUAD).map(|pixel| {
            let pixel = self.masked(|channel| {
                let (plane, element) = self.locate(channel);
                let at = pixel * self.elements + element;
                format!("word{plane}_{} >> {}u", at / per_word, at % per_word * bits)
            });
            format!("\n        source_value({pixel}),")
        });
        lines.push(format!("return mat4x3f({}\n    );", pixels.collect::<String>()));
        function("source_quad(image: Image, index: u32) -> mat4x3f", lines)
    }

    /// Whether all threads of a workgroup must call `store` together.
    pub(super) fn stores_together(self) -> bool {
        self.elements == 3 && self.stride() > 4
    }

    /// Declares `store(job, item, end, quad)`. Levels must be clamped, and floats rounded to the type.
    pub(super) fn storer(self) -> String {
        let value = |pixel: u32, channel: u32| match channel {
            3 => format!("{:?}", self.dtype.bias()),
            _ => format!("quad[{pixel}][{channel}]"),
        };
        let word = |values: &[String]| match self.dtype {
            DType::F16 => format!("pack2x16float(vec2f({}))", values.join(", ")),
            DType::Bf16 => format!("(bitcast<u32>({}) >> 16u) | bitcast<u32>({})", values[0], values[1]),
            DType::F32 => format!("bitcast<u32>({})", values[0]),
            DType::I8 => format!("pack_levels(vec4f({})) ^ 0x80808080u", values.join(", ")),
            _ => format!("pack_levels(vec4f({}))", values.join(", ")),
        };
        // The widest stores that a quad's words divide into: each pays for its own bounds check.
        let width = 1 << self.stride().trailing_zeros().min(2);
        let (heap, part) = match width {
            1 => ("heap".to_owned(), "u32".to_owned()),
            _ => (format!("heap{width}"), format!("vec{width}u")),
        };
        let parts = |plane: u32| -> Vec<_> {
            let values =
                (0..QUAD * self.elements).map(|at| value(at / self.elements, plane + at % self.elements));
            let words: Vec<_> =
                values.collect::<Vec<_>>().chunks(self.per_word() as usize).map(word).collect();
            words.chunks(width).map(|words| format!("Part({})", words.join(", "))).collect()
        };

        let mut lines = vec!["if item >= end { return; }".to_owned()];
        if self.stores_together() {
            lines = vec![format!("store_together(job, item, end, {});", parts(0).join(", "))];
        } else if self == Self::WORDS {
            lines.extend((0..QUAD).map(|pixel| {
                format!(
                    "heap[job.result + item + {pixel}u * job.items] = pack_levels(vec4f(quad[{pixel}], 0.0));"
                )
            }));
        } else {
            for plane in 0..self.planes {
                let first = format!("({plane}u * job.items + item) * {}u", self.stride() / width);
                let store = |(index, part)| format!("store_part(job, {first} + {index}u, {part});");
                lines.extend(parts(plane).into_iter().enumerate().map(store));
            }
        }
        let store_part = format!("{heap}[job.result / {width}u + index] = part;");
        [
            format!("alias Part = {part};\n").as_str(),
            &function("store_part(job: Render, index: u32, part: Part)", [store_part]),
            if self.stores_together() { include_str!("tile.wgsl") } else { "" },
            &function("store(job: Render, item: u32, end: u32, quad: mat4x3f)", lines),
        ]
        .join("\n")
    }
}

pub(super) fn function(signature: &str, lines: impl IntoIterator<Item = String>) -> String {
    let body: String = lines.into_iter().map(|line| format!("    {line}\n")).collect();
    format!("fn {signature} {{\n{body}}}\n")
}

impl fmt::Display for Storage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let layout = match (self.planes, self.elements) {
            (1, 1) => "grey",
            (1, 3) => "hwc",
            (1, _) => "rgbx",
            _ => "chw",
        };
        write!(f, "{} {layout}", self.dtype.name())
    }
}

/// Where a tensor lies in its task's output.
pub(crate) struct TensorPlace {
    start: usize,
    planes: usize,
    stride: usize,
    len: usize,
}

impl TensorPlace {
    pub(super) fn planes(&self) -> impl Iterator<Item = Range<usize>> {
        (0..self.planes).map(|plane| self.start + plane * self.stride).map(|start| start..start + self.len)
    }

    /// As few slices of `output` as make up the tensor.
    pub fn pieces(&self, output: &Bytes) -> Vec<Bytes> {
        if self.stride == self.len {
            return vec![output.slice(self.start..self.start + self.planes * self.len)];
        }
        self.planes().map(|plane| output.slice(plane)).collect()
    }
}

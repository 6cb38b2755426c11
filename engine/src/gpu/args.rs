//! Kernel arguments, declared once in Rust. The WGSL struct and its loader are generated from that.

use bytemuck::Pod;

use super::Address;

/// A value made of 32-bit words that a kernel can load from the heap.
pub(crate) trait Wgsl: Pod {
    const NAME: &str;

    /// An expression for the value that lies at the word `at`.
    fn load(at: &str) -> String;

    /// Adds the declarations that [`Self::load`] needs, unless they are there.
    fn declare(_source: &mut String) {}
}

macro_rules! plain_type {
    ($($rust:ty => $name:literal, $load:literal;)*) => {$(
        impl Wgsl for $rust {
            const NAME: &str = $name;

            fn load(at: &str) -> String {
                format!($load, at)
            }
        }
    )*};
}

plain_type! {
    u32 => "u32", "heap[{0}]";
    i32 => "i32", "bitcast<i32>(heap[{0}])";
    Address => "u32", "resolve(heap[{0}])";
    [u32; 2] => "vec2u", "vec2u(heap[{0}], heap[{0} + 1u])";
    [i32; 2] => "vec2i", "bitcast<vec2i>(vec2u(heap[{0}], heap[{0} + 1u]))";
}

macro_rules! wgsl_struct {
    ($(#[$doc:meta])* $visibility:vis struct $name:ident { $($(#[$field_doc:meta])* $field:ident: $type:ty,)* }) => {
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, Default, bytemuck::Pod, bytemuck::Zeroable)]
        #[repr(C)]
        $visibility struct $name { $($(#[$field_doc])* $visibility $field: $type,)* }

        impl $crate::gpu::Wgsl for $name {
            const NAME: &str = stringify!($name);

            fn load(at: &str) -> String {
                format!("load_{}({at})", Self::NAME)
            }

            fn declare(source: &mut String) {
                let name = Self::NAME;
                if source.contains(&format!("struct {name} ")) {
                    return;
                }
                let (mut fields, mut loads) = (String::new(), String::new());
                $(
                    <$type>::declare(source);
                    fields += &format!("    {}: {},\n", stringify!($field), <$type>::NAME);
                    let at = format!("at + {}u", std::mem::offset_of!($name, $field) / 4);
                    loads += &format!("        {},\n", <$type>::load(&at));
                )*
                *source += &format!("struct {name} {{\n{fields}}}\n\n");
                *source += &format!("fn load_{name}(at: u32) -> {name} {{\n    return {name}(\n{loads}    );\n}}\n\n");
            }
        }
    };
}
pub(crate) use wgsl_struct;

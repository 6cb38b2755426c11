// What the generated loads and stores are made of.

@group(0) @binding(2) var<storage, read_write> heap2: array<vec2u>;
@group(0) @binding(3) var<storage, read_write> heap4: array<vec4u>;

fn index_of(image: Image, at: vec2i) -> u32 {
    return u32(image.origin + at.x * image.step.x + at.y * image.step.y);
}

// The word that starts `shift` bits into `low`.
fn straddling(low: u32, high: u32, shift: u32) -> u32 {
    return (low >> shift) | ((high << 1u) << (31u - shift));
}

// Adding 2^23 leaves a whole number in the low bits, and is four times as fast as a conversion.
fn pack_levels(levels: vec4f) -> u32 {
    let bytes = bitcast<vec4u>(levels + 8388608.0) & vec4u(255u);
    return bytes.x | (bytes.y << 8u) | (bytes.z << 16u) | (bytes.w << 24u);
}

// Saturating comes free with a multiplication, and powers of two change no bits.
fn clamp_levels(rgb: vec3f) -> vec3f {
    return min(saturate(rgb * 0.00390625), vec3f(255.0 / 256.0)) * 256.0;
}

// Each of these rounds to a type, with ties to even.

fn to_u8(rgb: vec3f) -> vec3f {
    return round(clamp_levels(rgb));
}

fn to_i8(rgb: vec3f) -> vec3f {
    return to_u8(rgb);
}

// Drivers may round their own conversion either way.
fn to_f16(rgb: vec3f) -> vec3f {
    let bits = bitcast<vec3u>(rgb);
    let unit = max(bits & vec3u(0x7F800000u), vec3u(0x38800000u)) - (10u << 23u);
    let nearest = round(rgb * bitcast<vec3f>(0x7F000000u - unit)) * bitcast<vec3f>(unit);
    return select(nearest, bitcast<vec3f>((bits & vec3u(0x80000000u)) | vec3u(0x7F800000u)), abs(nearest) > vec3f(65504.0));
}

fn to_bf16(rgb: vec3f) -> vec3f {
    let bits = bitcast<vec3u>(rgb);
    let is_nan = (bits & vec3u(0x7FFFFFFFu)) > vec3u(0x7F800000u);
    let nearest = (bits + 0x7FFFu + ((bits >> vec3u(16u)) & vec3u(1u))) & vec3u(0xFFFF0000u);
    return bitcast<vec3f>(select(nearest, vec3u(0x7FC00000u), is_nan));
}

fn to_f32(rgb: vec3f) -> vec3f {
    return rgb;
}

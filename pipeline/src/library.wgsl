// Functions that any operator's code may call. A pixel is a `vec3f` from 0 to `white`, which is 255 for 8-bit images
// and 1 for floats. A one-channel image has three equal values.

// Pillow truncates where it could round.
fn truncated(rgb: vec3f, white: f32) -> vec3f {
    return select(rgb, floor(rgb), white > 1.0);
}

// For 8-bit pixels this is Pillow's fixed-point formula, which f32 holds exactly.
fn luma(rgb: vec3f, white: f32) -> f32 {
    let levels = floor((rgb.r * 19595.0 + rgb.g * 38470.0 + rgb.b * 7471.0 + 32768.0) / 65536.0);
    return select(dot(rgb, vec3f(0.299, 0.587, 0.114)), levels, white > 1.0);
}

// `base + factor * distance` with Pillow's rounding: halves go up. The `max` changes no result, but keeps drivers from
// fusing the product with the sum, which Pillow rounds apart.
fn scaled_from(base: vec3f, distance: vec3f, factor: f32, white: f32) -> vec3f {
    let sum = base + max(factor * distance, vec3f(-1e9));
    return select(sum, floor(sum + 0.5), white > 1.0);
}

// Pillow's ImageEnhance: from `base` towards and past `rgb`.
fn enhance(base: vec3f, rgb: vec3f, factor: f32, white: f32) -> vec3f {
    return clamp(scaled_from(base, rgb - base, factor, white), vec3f(0.0), vec3f(white));
}

// Hue in turns, saturation from 0 to 1, and the largest channel.
fn rgb_to_hsv(rgb: vec3f) -> vec3f {
    let value = max(rgb.r, max(rgb.g, rgb.b));
    let spread = value - min(rgb.r, min(rgb.g, rgb.b));
    let sixths = select(select(4.0 * spread + rgb.r - rgb.g, 2.0 * spread + rgb.b - rgb.r, rgb.g == value), rgb.g - rgb.b, rgb.r == value);
    return vec3f(fract(sixths / max(6.0 * spread, 1e-20)), spread / max(value, 1e-20), value);
}

fn hsv_to_rgb(hsv: vec3f) -> vec3f {
    let pure = saturate(abs(fract(hsv.x + vec3f(0.0, 2.0, 1.0) / 3.0) * 6.0 - 3.0) - 1.0);
    return hsv.z * (1.0 - hsv.y + hsv.y * pure);
}

// Three numbers between 0 and 1 that depend only on the seed, the pixel and `draw`.
// The hash is pcg3d, from Jarzynski and Olano, "Hash Functions for GPU Rendering" (2020).
fn random(seed: u32, at: vec2i, draw: u32) -> vec3f {
    var state = vec3u(bitcast<vec2u>(at), seed + draw * 0x9E3779B9u) * 1664525u + 1013904223u;
    state.x += state.y * state.z;
    state.y += state.z * state.x;
    state.z += state.x * state.y;
    state ^= state >> vec3u(16u);
    state.x += state.y * state.z;
    state.y += state.z * state.x;
    state.z += state.x * state.y;
    return (vec3f(state >> vec3u(9u)) + 0.5) / 8388608.0;
}

// Three standard normal numbers. It uses the draws `draw` and `draw + 1`.
fn normal(seed: u32, at: vec2i, draw: u32) -> vec3f {
    return sqrt(max(-2.0 * log(random(seed, at, draw)), vec3f(0.0))) * cos(3.14159265 * random(seed, at, draw + 1u));
}

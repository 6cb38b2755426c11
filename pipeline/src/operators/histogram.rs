//! Operators that depend on the whole image's histogram. Their code works out one entry of a table.

use crate::{Family, Operator, Param, shader::Shader};

/// The mean is summed with a running remainder, since the sum itself could overflow.
pub const CONTRAST_ABOUT_MEAN: Shader = Shader::new(
    "contrast about the mean",
    Family::Remap,
    "factor: f32",
    "var mean = 0u;
    var remainder = pixel_count / 2u;
    var brighter = 0u;
    for (var other = 255u; other > 0u; other--) {
        brighter += count(other).w;
        remainder += brighter;
        if remainder >= pixel_count {
            remainder -= pixel_count;
            mean++;
        }
    }
    return enhance(vec3f(f32(mean)), vec3f(f32(level)), params.factor, white);",
);

pub const EQUALIZE: Operator = Operator::new("equalize", "Flattens each channel's histogram.", "Pillow, exactly; with the dali convention, DALI within 1 level.")
    .params(&[Param::choice("convention", &["pillow", "dali"], "dali, like OpenCV, spreads the levels above the darkest and rounds.")])
    .needs_levels()
    .code(
        Family::Remap,
        "var darker = vec3u(0u);
    var brightest = vec3u(0u);
    var darkest = vec3u(0u);
    for (var other = 0u; other < 256u; other++) {
        let pixels = count(other).rgb;
        darker += select(vec3u(0u), pixels, other < level);
        brightest = select(brightest, pixels, pixels > vec3u(0u));
        darkest = select(darkest, pixels, darkest == vec3u(0u));
    }
    if params.convention == 1 {
        let spread = (vec3f(darker + count(level).rgb) - vec3f(darkest)) * 255.0 / vec3f(max(pixel_count - darkest, vec3u(1u)));
        return select(spread, vec3f(f32(level)), darkest == vec3u(pixel_count));
    }
    let stride = (pixel_count - brightest) / 255u;
    return vec3f(select((stride / 2u + darker) / max(stride, vec3u(1u)), vec3u(level), stride == vec3u(0u)));",
    );

pub const AUTOCONTRAST: Operator = Operator::new(
    "autocontrast",
    "Stretches each channel so that its darkest level becomes black and its brightest white.",
    "Pillow, exactly.",
)
.params(&[Param::number("cutoff", "The percentage of pixels to ignore at each end.").within(0.0, 50.0).default(&[0.0])])
.needs_levels()
.code(
    Family::Remap,
    "let ignored = vec3u(u32(f32(pixel_count) * params.cutoff / 100.0 * 1.000001));
    var from_below = vec3u(0u);
    var from_above = vec3u(0u);
    var low = vec3i(0);
    var high = vec3i(255);
    for (var other = 0u; other < 256u; other++) {
        from_below += count(other).rgb;
        from_above += count(255u - other).rgb;
        low += vec3i(from_below <= ignored);
        high -= vec3i(from_above <= ignored);
    }
    return vec3f(select((i32(level) - low) * 255 / max(high - low, vec3i(1)), vec3i(i32(level)), high <= low));",
);

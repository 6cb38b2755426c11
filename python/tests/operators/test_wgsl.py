"""A user's own WGSL step: what it may use, and how it is refused."""

import numpy as np
import pytest
from comparing import DECODED, assert_close, picture, run
from feedmill import Pipeline, PipelineError, ops

IMAGE = picture(9, 13)


def test_code_is_rounded_like_any_step_and_sees_floats_as_they_are(data):
    code = """
        // The right half is scaled.
        var result = rgb;
        if at.x >= size.x / 2 { result = result * params.a - white * params.b; }
        return result;"""
    floats = ops.cast(DECODED, dtype="f32", rescale=True)
    steps = [
        ops.invert(ops.wgsl(DECODED, code=code, a=2.25, b=0.25)),
        ops.wgsl(floats, code=code, a=2.25, b=0.25),
    ]
    (levels,), (floats,) = run(steps, [IMAGE])
    expected = np.where(np.arange(13)[:, None] >= 6, IMAGE * 2.25 - 63.75, IMAGE)
    assert_close(levels, 255 - expected.round().clip(0, 255), 0)
    assert_close(floats, expected / 255, 1e-6)


def test_wgsl_pair__sees_both_images_and_sets_the_type(data):
    step = ops.wgsl_pair(DECODED, ops.flip(DECODED, vertical=True), code="return rgb - other;", dtype="f32")
    assert_close(run([step], [IMAGE])[0][0], IMAGE.astype(int) - IMAGE[::-1], 0)


def test_wgsl_table__has_the_statistics_of_each_channel(data):
    code = "let s = statistics(); return (f32(level) - s[2]) / sqrt(s[3]) + s[1] - 2.0 * s[0];"
    low, high, mean, std = (reduce(IMAGE * 1.0, (0, 1)) for reduce in (np.min, np.max, np.mean, np.std))
    ((result,),) = run([ops.wgsl_table(DECODED, code=code, dtype="f32")], [IMAGE])
    assert_close(result, (IMAGE - mean) / std + high - 2 * low, 1e-4)


def test_index_past_a_vector_stays_inside_it_or_gives_zero(data):
    step = ops.wgsl(DECODED, code="var own = rgb; own[at.x + 1000] = rgb.r; return vec3f(own[at.y + 77]);")
    ((result,),) = run([step], [IMAGE])
    assert ((result[..., :1] == IMAGE).any(2) | (result[..., 0] == 0)).all()


@pytest.mark.parametrize(
    ("code", "says"),
    [
        ("let a = rgb;\nreturn b;", r'line 2 of code \("return b;"\).*`b`'),
        ("let a = rgb;\r\nlet b = a +;\r\nreturn b;", "line 2 of code"),
        ("// Grün ist die Hoffnung.\nlet a: i32 = rgb;\nreturn rgb;", "line 2 of code"),
        ("let a = 1;\nreturn rgb.r;", "line 2 of code"),
        ("if at.x > 0 { return rgb; }", "without returning a pixel"),
        ("", "without returning a pixel"),
        ("var a = rgb;\nfor (var i = 0; i < 3; i++) { a *= 2.0; }\nreturn a;", "line 2 .*loops"),
        ("if at.x > 0 {\nwhile true {}\n}\nreturn rgb;", "line 2 .*loops"),
        ("loop { return rgb; }", "loops"),
        ("workgroupBarrier(); return rgb;", "barriers"),
        ("discard;", "discards"),
        ("return vec3f(f32(heap[0]));", "`heap`"),
        ("return fetch(at);", "`fetch`"),
        ("return routine0(rgb, at, size, seed, params);", "recursive"),
        (
            "return rgb; }\nvar<private> kept: f32;\nfn other() -> vec3f { return vec3f(kept);",
            "closes its function",
        ),
        ("return rgb; }\n@group(0) @binding(9) var<uniform> u: f32;\nfn f() {", "closes its function"),
        ("var many: array<f32, 100000000>; return rgb;", "arrays"),
        ("/* a note */ return rgb;", "use //"),
        ("return rgb" + " + rgb" * 200 + ";", "over 512 bytes"),
        ("{ let a = rgb; }\n" * 1000 + "return rgb;", "the limit is 8192"),
        ("{" * 400 + "return rgb;" + "}" * 400, "code"),
    ],
    ids=lambda text: ascii(text[:24]),
)
def test_refusal_names_the_step_the_users_line_and_the_cause(code, says):
    with pytest.raises(PipelineError, match=rf"(?s)step 2 \(wgsl.*, test_wgsl.py:\d+\): .*{says}"):
        Pipeline({"images": ops.wgsl(DECODED, code=code)})

"""Crop-mirror-normalize, exposure and casts in every type, layout and channel count, against RPP's formulas."""

import numpy as np
import pytest
import torch
from comparing import DECODED, assert_close, picture, run
from feedmill import Pipeline, expr, ops

pytestmark = pytest.mark.usefixtures("data")

TYPES = {"u8": torch.uint8, "i8": torch.int8, "f16": torch.half, "bf16": torch.bfloat16, "f32": torch.float}
# Every level, at a width that fills no whole word.
IMAGES = [np.resize(np.arange(256, dtype=np.uint8), (21, 13, 3)), picture(21, 13)]
MEAN, STD = np.float32([123.675, 116.28, 103.53]), np.float32([58.395, 57.12, 57.375])


def seen(stored):
    """What the formulas see of stored values, in f32."""
    return stored.float() + (128 if stored.dtype == torch.int8 else 0)


def stored(values, dtype):
    if dtype.is_floating_point:
        return values.to(dtype)
    return (values.round().clamp(0, 255) - (128 if dtype == torch.int8 else 0)).to(dtype)


def normalised(values, mean, std):
    multiplier = 1 / torch.tensor(std[: values.shape[-1]])
    return values * multiplier - torch.tensor(mean[: values.shape[-1]]) * multiplier


def assert_one_rounding_apart(actual, expected):
    """A driver may fuse the product with the sum, which seldom moves a result to its neighbour."""
    assert actual.dtype == expected.dtype
    step = 4 * torch.finfo(actual.dtype).eps if actual.is_floating_point() else 1
    assert_close(actual.float(), expected.float(), step)
    assert_close(actual.float(), expected.float(), 1e-6, strays=0.01)


@pytest.fixture(scope="module", params=[(name, channels) for name in TYPES for channels in (3, 1)], ids=str)
def results(request, data):
    """For each layout: an image of one type, and what the operators make of it, all turned back to HWC."""
    name, channels = request.param
    levels = DECODED if channels == 3 else ops.grayscale(DECODED, channels=1)
    unit = 1 if TYPES[name].is_floating_point else 40
    # 8-bit results have to stay near their range to show anything.
    scale = {"mean": MEAN / 255 * unit, "std": STD / 50}
    outputs = {"levels": levels}
    for layout, other in [("chw", "hwc"), ("hwc", "chw")]:
        image = ops.cast(levels, dtype=name, rescale=True, layout=layout)
        switched = ops.cast(levels, dtype=name, rescale=True, layout=other)
        window = {"size": (8, 7), "top": 2, "left": 5, "mirror": True, "divisor": 1, "dtype": name}
        steps = {
            "cast": image,
            "kept": ops.crop_mirror_normalize(switched, **window, **scale, layout=layout),
            "widened": ops.crop_mirror_normalize(levels, divisor=1, dtype=name, **scale, layout=layout),
            **{f"stops{stops}": ops.transpose(ops.exposure(switched, stops=stops / 2), layout=layout)
               for stops in (-2, 1)},
        }  # fmt: skip
        outputs |= {f"{layout}_{key}": step for key, step in steps.items()}
    tensors = zip(outputs, run(Pipeline(outputs), IMAGES, framework="torch"), strict=True)
    tensors = {key: torch.stack(list(rows)) for key, rows in tensors}
    tensors = {key: each.permute(0, 2, 3, 1) if "chw" in key else each for key, each in tensors.items()}
    return tensors, TYPES[name], scale


@pytest.mark.parametrize("layout", ["chw", "hwc"])
def test_cast__rescales_to_each_type(results, layout):
    tensors, dtype, _ = results
    scale = 1 / 255 if dtype.is_floating_point else 1
    expected = stored(tensors["levels"].float() * scale, dtype)
    torch.testing.assert_close(tensors[f"{layout}_cast"], expected, rtol=0, atol=0)


@pytest.mark.parametrize("layout", ["chw", "hwc"])
def test_crop_mirror_normalize__follows_rpp_in_each_format(results, layout):
    tensors, dtype, scale = results
    window = seen(tensors["hwc_cast"])[:, 2:10, 5:12].flip(2)
    assert_one_rounding_apart(tensors[f"{layout}_kept"], stored(normalised(window, **scale), dtype))
    widened, expected = tensors[f"{layout}_widened"], normalised(tensors["levels"].float(), **scale)
    torch.testing.assert_close(widened, stored(expected, dtype))


@pytest.mark.parametrize("layout", ["chw", "hwc"])
def test_exposure__follows_rpp_exactly_in_each_format(results, layout):
    tensors, dtype, _ = results
    for stops in (-2, 1):
        values = seen(tensors["hwc_cast"]) * 2 ** (stops / 2)
        expected = stored(values.clamp(0, 1) if dtype.is_floating_point else values, dtype)
        torch.testing.assert_close(tensors[f"{layout}_stops{stops}"], expected, rtol=0, atol=0)


def test_rpps_check_values_come_out_with_and_without_the_table():
    image = np.uint8([[[0] * 3, [128] * 3, [255] * 3]])
    drawn = [expr.choice(float(mean)) for mean in MEAN]
    steps = [ops.crop_mirror_normalize(DECODED, mean=mean, std=STD, divisor=1) for mean in (MEAN, drawn)]
    expected = [[-2.117904, 0.074064, 2.248908], [-2.035714, 0.205182, 2.428572], [-1.804444, 0.426492, 2.64]]
    for (result,) in run(steps, [image]):
        np.testing.assert_allclose(result[:, 0], expected, atol=2e-6)


def test_centred_window_rounds_its_origin_to_even():
    images = [picture(4, width) for width in (5, 7, 9)]
    step = ops.crop_mirror_normalize(DECODED, size=4, divisor=1, dtype="u8", layout="hwc")
    for result, image, left in zip(run([step], images)[0], images, (0, 2, 2), strict=True):
        assert np.array_equal(result, image[:, left : left + 4])


def test_plain_casts_keep_the_numbers_and_round_ties_to_even():
    values = ops.arithmetic(DECODED, operation="multiply", operand=(0.5, 1.5, -1), dtype="f32")
    casts = [ops.cast(values, dtype="u8"), ops.cast(ops.cast(values, dtype="i8"), dtype="f32")]
    (unsigned,), (signed,) = run(casts, IMAGES[:1])
    expected = (IMAGES[0] * [0.5, 1.5, -1]).round()
    assert np.array_equal(unsigned, expected.clip(0, 255))
    assert np.array_equal(signed, expected.clip(-128, 127))


@pytest.mark.parametrize("framework", ["numpy", "jax"])
@pytest.mark.parametrize("name", ["bf16", "i8"])
def test_each_framework_gets_its_own_type_with_torchs_values(framework, name):
    pytest.importorskip("jax")
    tabulated = ops.cast(ops.crop(DECODED, size=(21, 13)), dtype=name, rescale=True)
    steps = [tabulated, ops.invert(tabulated)]
    delivered = run(steps, IMAGES, framework=framework)
    for array, tensor in zip(delivered, run(steps, IMAGES, framework="torch"), strict=True):
        assert f"torch.{array.dtype}" == str(tensor.dtype) == str(TYPES[name])
        assert np.array_equal(np.asarray(array).astype(np.float32), tensor.float())

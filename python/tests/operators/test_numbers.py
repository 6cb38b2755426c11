"""The operators that evaluate expressions, and expressions that read a sample's label and sizes."""

import json

import numpy as np
import pytest
from comparing import picture, run
from feedmill import FeedmillError, Pipeline

pytestmark = pytest.mark.usefixtures("data")

IMAGES = [picture(9, 13), picture(12, 7, seed=1)]
LABEL = {"var": "label"}


def pipeline(*steps):
    steps = [{"op": "decode", "name": "decoded"}, *steps]
    return Pipeline.parse(json.dumps({"version": 1, "steps": steps, "outputs": [{}]}))


def test_numbers__are_those_of_the_label_and_of_any_step():
    values = [LABEL, {"width_of": "decoded"}, {"var": "width"}, {"pick": [{"less": [LABEL, 5]}, -7, 2.5]}]
    steps = [{"op": "resize", "size": 4}, {"op": "numbers", "values": values, "shape": [2, 2]}]
    (rows,) = run(pipeline(*steps), IMAGES, [3, 8])
    assert rows.dtype == np.float32
    assert rows.tolist() == [[[3, 13], [4, 2.5]], [[8, 7], [4, -7]]]


def test_indicator__marks_one_index_or_none():
    step = {"op": "indicator", "length": 3, "index": LABEL, "on": 5, "off": -1, "dtype": "i8"}
    assert run(pipeline(step), IMAGES, [2, 3])[0].tolist() == [[-1, -1, 5], [-1, -1, -1]]


def test_require__fails_only_a_sample_that_needs_it():
    is_wide = {"less": [{"var": "height"}, {"var": "width"}]}
    checked = {"op": "require", "name": "checked", "that": is_wide, "otherwise": "it is not wide"}
    (chosen,) = run(
        pipeline(checked, {"op": "one_of", "inputs": ["decoded", "checked"], "index": is_wide}), IMAGES
    )
    assert all(np.array_equal(*pair) for pair in zip(chosen, IMAGES, strict=True))
    with pytest.raises(FeedmillError, match=r".checked.\): it is not wide \(7×12 pixels\)"):
        run(pipeline(checked), IMAGES)


@pytest.mark.parametrize("dtype", ["u8", "i8", "f16", "f32"])
@pytest.mark.parametrize(("layout", "axis"), [("chw", 1), ("hwc", 3)])
@pytest.mark.parametrize("size", [[5, 7], [40, 36]])
def test_pad_channels__adds_zeros_to_any_type_and_layout(dtype, layout, axis, size):
    steps = [{"op": "resize", "size": size}, {"op": "cast", "dtype": dtype, "layout": layout}]
    (plain,), (padded,) = (run(pipeline(*steps, *last), IMAGES) for last in [[], [{"op": "pad_channels"}]])
    assert np.array_equal(padded, np.insert(plain, 3, 0, axis=axis))


def test_a_step_that_gives_no_image_cannot_be_skipped():
    with pytest.raises(FeedmillError, match=r"u8\[4, 4, 4\] cannot be skipped; remove when"):
        pipeline({"op": "crop", "size": 4}, {"op": "pad_channels", "when": {"coin": 0.5}})


def test_reshape__keeps_the_elements_in_their_layouts_order():
    steps = [{"op": "crop", "size": 4, "left": 0, "top": 0}, {"op": "transpose", "layout": "chw"}]
    (rows,) = run(pipeline(*steps, {"op": "reshape", "shape": [2, 24]}), IMAGES)
    assert np.array_equal(rows, [image[:4, :4].transpose(2, 0, 1).reshape(2, 24) for image in IMAGES])

"""Operators of several inputs, mixed samples and their labels, several views, and outputs whose size varies."""

import feedmill
import formulas
import numpy as np
import pytest
import torch
from comparing import DECODED, assert_alike, assert_close, encoded, picture, ramp, run
from feedmill import LABEL, FeedmillError, Pipeline, PipelineError, expr, ops
from PIL import Image
from timm.data.mixup import mixup_target
from torchvision.transforms import v2

pytestmark = pytest.mark.usefixtures("data")

IMAGES = [picture(10, 14, seed) for seed in range(5)]
LABELS = [3, 0, 6, 2, 3]
SIZED = ops.crop(DECODED, size=(10, 14))


def test_blend__is_pillows():
    steps = [ops.blend(SIZED, ops.flip(SIZED, vertical=True), alpha=alpha) for alpha in (0.3, 1.4)]
    for alpha, results in zip((0.3, 1.4), run(steps, IMAGES), strict=True):
        blends = [Image.blend(Image.fromarray(each[::-1]), Image.fromarray(each), alpha) for each in IMAGES]
        assert_close(results, blends, 1)


def test_arithmetic__combines_two_images():
    floats = ops.arithmetic(SIZED, operation="divide", operand=50, dtype="f32")
    first = ops.arithmetic(floats, operation="add", operand=0.5)
    steps = [
        ops.arithmetic(first, ops.flip(first, vertical=True), operation=name) for name in formulas.ARITHMETIC
    ]
    values = np.stack(IMAGES) / 50 + 0.5
    for function, results in zip(formulas.ARITHMETIC.values(), run(steps, IMAGES), strict=True):
        np.testing.assert_allclose(results, function(values, values[:, ::-1]), rtol=1e-5, atol=1e-6)


def test_colour_image_cannot_be_blended_into_a_grey_one():
    with pytest.raises(PipelineError, match="put a grey one second"):
        Pipeline({"images": ops.blend(ops.grayscale(SIZED, channels=1), SIZED)})


def test_one_hot__is_torchs_and_names_a_label_outside_its_classes():
    steps = [ops.one_hot(LABEL, classes=7, dtype="i64"), ops.one_hot(LABEL, classes=7, smoothing=0.1)]
    hard, smooth = run(steps, IMAGES, LABELS, framework="torch")
    assert torch.equal(hard, torch.nn.functional.one_hot(torch.tensor(LABELS), 7))
    torch.testing.assert_close(smooth, mixup_target(torch.tensor(LABELS), 7, smoothing=0.1))
    with pytest.raises(FeedmillError, match="the label is 6, and there are 6 classes"):
        run([ops.one_hot(LABEL, classes=6)], IMAGES, LABELS)


def mixed_batches(count, images, labels, **options):
    """Batches of f32 levels, and their smoothed labels."""
    mixed = ops.mix(ops.cast(SIZED, dtype="f32"), **options)
    soft = ops.one_hot(LABEL, mixed, classes=7, smoothing=0.1)
    with feedmill.Transformer(Pipeline({"images": mixed, "labels": soft}), timeout=300) as transform:
        return [tuple(transform(map(encoded, images), labels)) for _ in range(count)]


def test_mix__gives_timms_images_and_labels_for_the_share_that_it_drew():
    own, kinds = np.float64(IMAGES), set()
    options = {"mixup_alpha": 4, "cutmix_alpha": 4, "when": expr.coin(0.8)}
    for images, labels in mixed_batches(30, IMAGES, LABELS, **options):
        share = float(labels[1, LABELS[1]] - 0.1 / 7) / 0.9
        np.testing.assert_allclose(labels, mixup_target(torch.tensor(LABELS), 7, share, 0.1), atol=1e-6)
        if np.allclose(images, share * own + (1 - share) * own[::-1], atol=1e-3):
            kinds.add("unmixed" if share > 0.9999 else "mixup")
            continue
        rows, columns = np.nonzero((images != own).any((0, 3)))
        box = np.s_[:, rows.min() : rows.max() + 1, columns.min() : columns.max() + 1]
        expected = own.copy()
        expected[box] = own[::-1][box]
        assert np.array_equal(images, expected)
        assert 1 - share == pytest.approx(own[box].size / own.size, abs=1e-5)
        kinds.add("cutmix")
    assert kinds == {"unmixed", "mixup", "cutmix"}


@pytest.mark.parametrize(("name", "kind"), [("mixup_alpha", v2.MixUp), ("cutmix_alpha", v2.CutMix)])
def test_mix__draws_torchvisions_shares_and_boxes(name, kind):
    def measures(taken):
        return taken.mean(), taken[:5].mean(), taken[:, :7].mean(), taken.max(0).sum(), taken.max(1).sum()

    pair = [np.full((10, 14, 3), level, np.uint8) for level in (0, 1)]
    drawn = [measures(images[0, ..., 0]) for images, _ in mixed_batches(200, pair, [0, 1], **{name: 0.5})]
    torch.manual_seed(0)
    batch, transform = torch.tensor(np.float32(pair)).permute(0, 3, 1, 2), kind(alpha=0.5, num_classes=2)
    assert_alike(drawn, [measures(transform(batch, torch.arange(2))[0][0, 0].numpy()) for _ in range(600)])


def test_views_of_one_image_draw_on_their_own_and_share_what_came_before():
    turned = ops.flip(DECODED, horizontal=expr.coin(0.5))
    first, second = run([ops.random_crop(turned, size=4) for _ in range(2)], [ramp(30, 30)] * 200)
    assert np.array_equal(*(np.diff(view[:, 0, :2, 0].astype(int)) for view in (first, second)))
    assert abs(np.corrcoef(first[:, 0, 0, 1], second[:, 0, 0, 1])[0, 1]) < 0.25


def test_shape__tells_what_was_padded_and_varying_outputs_keep_their_own():
    images = [picture(height, width) for height, width in [(5, 9), (16, 3), (7, 7)]]
    padded = ops.crop(ops.pad(DECODED, size=16), size=16)
    planar = ops.crop_mirror_normalize(DECODED, dtype="f16", mean=0.5)
    shapes, padded, planar = run([ops.shape(DECODED), padded, planar], images)
    assert shapes.tolist() == [list(image.shape) for image in images]
    for image, (height, width, _), whole, floats in zip(images, shapes, padded, planar, strict=True):
        assert np.array_equal(whole, np.pad(image, [(0, 16 - height), (0, 16 - width), (0, 0)]))
        assert np.array_equal(floats, np.float16(image.transpose(2, 0, 1) / np.float32(255) - 0.5))

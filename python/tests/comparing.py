"""Small images, a way to run steps on them, and ways to compare the results with a reference's."""

import io
import random

import feedmill
import numpy as np
import PIL
import torch
from feedmill import ops
from PIL import Image
from scipy.stats import chisquare, ks_2samp

# Older releases truncate where ImageEnhance now rounds, and order a resize's passes differently.
assert [int(part) for part in PIL.__version__.split(".")[:2]] >= [13, 1], "the reference is Pillow 13.1"

DECODED = ops.decode(feedmill.IMAGE)
# Seeds are fixed, so this only bounds the chance that a new draw or library fails a true test.
RARE = 1e-4

# The images are tiny, and on a loaded machine more threads only wait for each other.
torch.set_num_threads(1)


def picture(height, width, seed=0, low=0, high=255):
    """Waves and noise. Each channel reaches `low` and `high`, and the levels between are uneven."""
    draws = np.random.default_rng(seed)
    rows, columns = np.indices((height, width))[..., None]
    waves = np.sin(rows * draws.uniform(0.1, 0.5, 3) + columns * draws.uniform(0.1, 0.5, 3))
    values = waves + draws.normal(0, 0.4, waves.shape)
    values = (values - values.min((0, 1))) / np.ptp(values, (0, 1))
    return (low + (high - low) * values**1.5).round().astype(np.uint8)


def ramp(height, width):
    """Red is the column and green the row, counted from 1, so a pixel tells where it came from."""
    rows, columns = np.indices((height, width), np.uint8) + 1
    return np.dstack([columns, rows, np.full_like(rows, 200)])


def encoded(pixels):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "PPM")
    return file.getvalue()


def run(outputs, images, labels=None, **options):
    """Each output's rows. `outputs` is a pipeline, or a list of steps."""
    if not isinstance(outputs, feedmill.Pipeline):
        outputs = feedmill.Pipeline({f"output_{index}": node for index, node in enumerate(outputs)})
    with feedmill.Transformer(outputs, timeout=300, **options) as transform:
        return list(transform([encoded(image) for image in images], labels))


def ours(step, image, count):
    """So many draws of a step on one image."""
    return run([step], [image] * count)[0]


def theirs(transform, image, count):
    """So many draws of a transform on one PIL image, as arrays."""
    for seed in (random.seed, np.random.seed, torch.manual_seed):
        seed(0)
    return [np.asarray(transform(Image.fromarray(image))) for _ in range(count)]


def assert_close(actual, expected, within, strays=0, name=""):
    """`strays` is the share of values that may be further apart."""
    actual, expected = np.asarray(actual, np.float64), np.atleast_3d(np.asarray(expected, np.float64))
    assert actual.shape == expected.shape, name
    errors = abs(actual - expected)
    far = ~(errors <= within)
    assert far.mean() <= strays, f"{name}: {far.sum()} of {far.size} values differ, by up to {errors.max()}"
    if within == 1 and far.size > 1000:
        assert abs((actual - expected)[~far].mean()) < 0.2, f"{name}: it leans one way"


def assert_outcomes(drawn, outcomes, within=0, strays=0):
    """Each drawn image is one of the (probability, image) outcomes, and each comes as often as it should."""
    distinct, chances = [], []
    for chance, image in outcomes:
        image = np.asarray(image, np.int16).ravel()
        same = np.flatnonzero([abs(image - other).max() <= 2 * within for other in distinct])
        if len(same):
            chances[same[0]] += chance
        elif chance > 0:
            distinct.append(image)
            chances.append(chance)

    counts, distinct = np.zeros(len(distinct)), np.stack(distinct)
    exact = np.stack([np.asarray(image, np.int16).ravel() for chance, image in outcomes if chance > 0])
    for image, count in zip(*np.unique(np.reshape(drawn, (len(drawn), -1)), axis=0, return_counts=True)):
        errors = abs(exact - image)
        assert (errors > within).mean(1).min() <= strays, f"the nearest is {errors.max(1).min()} levels off"
        counts[abs(distinct - image).sum(1).argmin()] += count

    expected = np.array(chances) * len(drawn)
    # The statistic needs five of each kind, so the rarest count as one.
    order = np.argsort(expected)
    starts = np.r_[0, max((expected < 5).sum(), 1) : len(order)]
    counts, expected = (np.add.reduceat(each[order], starts) for each in (counts, expected))
    assert len(counts) == 1 or chisquare(counts, expected).pvalue > RARE


def assert_alike(first, second):
    """Two samples, each a row of measures per draw, have the same distribution in every measure."""
    first, second = (np.array(each, np.float64).reshape(len(each), -1) for each in (first, second))
    chances = ks_2samp(first, second, method="asymp").pvalue
    assert chances.min() > RARE, f"measure {chances.argmin()} differs: {chances}"


def assert_images_alike(first, second, level=1):
    """Compares sizes, brightness, contrast, detail, and random weightings of the pixels."""
    draws = np.random.default_rng(0)
    weights = draws.normal(size=(6, 3, 3, 3))

    def measures(image):
        image = np.atleast_3d(image).astype(np.float64) * np.ones(3) / level
        height, width, _ = image.shape
        places = np.ix_(*(np.linspace(0.1 * side, 0.9 * side, 3).astype(int) for side in (height, width)))
        detail = [abs(np.diff(image, axis=axis)).mean() for axis in range(3)]
        levels = [*image.mean((0, 1)), image.std(), *detail, *(weights * image[places]).mean((1, 2, 3))]
        # Without the dither, a common result that is off by a fraction of a level would look like a shift.
        return [height, width, *(levels + draws.normal(0, 0.5, len(levels)))]

    assert_alike(list(map(measures, first)), list(map(measures, second)))

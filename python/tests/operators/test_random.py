"""Noise and random windows have the distributions of their formulas and of torchvision."""

import numpy as np
import pytest
from comparing import DECODED, RARE, assert_alike, assert_outcomes, encoded, ours, picture, ramp, run, theirs
from feedmill import expr, ops
from scipy import stats
from torchvision import transforms
from torchvision.transforms import InterpolationMode

pytestmark = pytest.mark.usefixtures("data")

FLOATS = ops.cast(DECODED, dtype="f32", rescale=True)


def flat(level):
    return np.full((40, 50, 3), level, np.uint8)


def assert_independent(noise):
    """Between samples, rows, columns and channels."""
    for axis in range(4):
        along = np.moveaxis(noise, axis, 0)
        assert stats.pearsonr(along[1:].ravel(), along[:-1].ravel()).pvalue > RARE, axis


def test_gaussian_noise__is_normal_and_independent():
    steps = [ops.gaussian_noise(FLOATS, mean=5, sigma=12, proportional=each) for each in (False, True)]
    steps.append(ops.erase(FLOATS, box=(0, 0, 50, 40), value=3, noise=2))
    plain, proportional, erased = map(np.array, run(steps, [flat(102)] * 2))
    for noise in [
        (plain * 255 - 107) / 12,
        ((proportional * 255 - 102) / 0.4**0.5 - 5) / 12,
        (erased - 3) / 2,
    ]:
        assert stats.kstest(noise.ravel(), "norm").pvalue > RARE
        assert_independent(noise)


def test_shot_noise__is_poisson_and_from_a_mean_of_five_normal():
    steps = [ops.shot_noise(DECODED, factor=factor) for factor in (8, 0)]
    (dark, few, many), unchanged = run(steps, [flat(3), flat(30), flat(120)])
    draws = np.random.default_rng(0)
    assert_alike(dark.ravel(), 8 * draws.poisson(3 / 8, 6000))
    assert_alike(few.ravel(), 8 * draws.poisson(30 / 8, 6000))
    assert_alike(many.ravel(), 8 * draws.normal(15, 15**0.5, 6000).round())
    assert np.array_equal(unchanged[2], flat(120))


def test_salt_and_pepper__replaces_whole_pixels():
    step = ops.salt_and_pepper(DECODED, probability=0.3, salt_share=0.2, salt=240, pepper=9)
    pixels = np.reshape(ours(step, flat(100), 2), (-1, 3))
    assert_outcomes(pixels, [(0.7, [100] * 3), (0.06, [240] * 3), (0.24, [9] * 3)])


@pytest.mark.parametrize("window", [3, 4])
def test_jitter__reads_each_place_of_its_window(window):
    image = ramp(40, 50)
    moves = np.array(ours(ops.jitter(DECODED, window=window), image, 2), int) - image
    reach = range(-(window // 2), window - window // 2)
    assert abs(moves).max() == window // 2
    outcomes = [(1 / window**2, [x, y, 0]) for x in reach for y in reach]
    assert_outcomes(moves[:, 2:-2, 2:-2].reshape(-1, 3), outcomes)


@pytest.mark.parametrize(("padding", "mode"), [((1, 0, 2, 3), "constant"), (2, "reflect"), (0, "edge")])
def test_random_crop__gives_torchvisions_windows(padding, mode):
    """Without padding, the image is too narrow."""
    image = picture(9, 6)
    transform = transforms.RandomCrop(8, padding, pad_if_needed=True, fill=77, padding_mode=mode)
    windows = np.unique(theirs(transform, image, 300), axis=0)
    step = ops.random_crop(DECODED, size=8, padding=padding, fill=77, mode=mode.replace("constant", "fill"))
    assert_outcomes(ours(step, image, 300), [(1 / len(windows), window) for window in windows])


@pytest.mark.parametrize("shape", [(48, 72), (100, 9)], ids=["photo", "mostly the fallback"])
def test_random_resized_crop__has_torchvisions_distribution(shape):
    def windows(images):
        first, last = (np.array(images, int)[:, corner, corner, :2] for corner in (0, -1))
        sides = last - first + 1
        return np.column_stack([first, sides, sides.prod(1), sides[:, 0] / sides[:, 1]])

    transform = transforms.RandomResizedCrop(16, interpolation=InterpolationMode.NEAREST)
    drawn = ours(ops.random_resized_crop(DECODED, size=16, filter="nearest"), ramp(*shape), 800)
    assert_alike(windows(drawn), windows(theirs(transform, ramp(*shape), 800)))


@pytest.mark.parametrize("shape", [(48, 72), (100, 9)], ids=["photo", "mostly the fallback"])
def test_random_window__has_dalis_distribution(shape):
    from nvidia.dali import Pipeline, fn

    def windows(images):
        return np.array([[*image[0, 0, :2], *image.shape[:2], image.size] for image in images])

    file = np.frombuffer(encoded(ramp(*shape)), np.uint8)
    with Pipeline(batch_size=800, num_threads=1, device_id=None, seed=1, prefetch_queue_depth=1) as pipeline:
        files = fn.external_source(lambda: [file] * 800)
        pipeline.set_outputs(fn.decoders.image_random_crop(files, random_area=[0.1, 0.9], num_attempts=3))
    drawn = ours(ops.random_window(DECODED, scale=(0.1, 0.9), attempts=3), ramp(*shape), 800)
    assert_alike(windows(drawn), windows(map(np.array, pipeline.run()[0])))


def test_random_erasing__has_torchvisions_distribution():
    def rectangle(image):
        rows, columns = np.nonzero(image[..., 0] == 0)
        height, width = np.ptp(rows) + 1, np.ptp(columns) + 1
        assert len(rows) == height * width
        return rows[0], columns[0], height, width, len(rows), height / width

    options, image = {"scale": (0.05, 0.5), "ratio": (0.2, 1.5)}, ramp(24, 36)
    transform = transforms.Compose([transforms.PILToTensor(), transforms.RandomErasing(1, **options)])
    expected = [rectangle(each.transpose(1, 2, 0)) for each in theirs(transform, image, 800)]
    assert_alike(list(map(rectangle, ours(ops.random_erasing(DECODED, **options), image, 800))), expected)


def test_perspective__moves_the_corners_as_torchvision_does():
    def measures(images):
        images = np.array(images)
        return np.column_stack([(images[..., 2] > 0).sum((1, 2)), images[:, 6::9, 8::14, :2].reshape(-1, 12)])

    image, transform = ramp(24, 40), transforms.RandomPerspective(0.7, 1, InterpolationMode.NEAREST)
    drawn = ours(ops.perspective(DECODED, distortion=0.7, filter="nearest"), image, 600)
    assert_alike(measures(drawn), measures(theirs(transform, image, 600)))


def test_expressions_have_scipys_distributions():
    laws = {
        expr.uniform(-1, 3): stats.uniform(-1, 4),
        expr.log_uniform(0.1, 7): stats.loguniform(0.1, 7),
        expr.integer(-2, 3): stats.randint(-2, 4),
        expr.normal(1, 2): stats.norm(1, 2),
        expr.beta(0.2, 0.8): stats.beta(0.2, 0.8),
        expr.beta(3, 1.5): stats.beta(3, 1.5),
        expr.coin(0.3): stats.bernoulli(0.3),
    }
    steps = [ops.erase(FLOATS, box=(0, 0, 1, 1), value=drawn) for drawn in laws]
    for law, drawn in zip(laws.values(), run(steps, [np.zeros((1, 1, 3), np.uint8)] * 1000), strict=True):
        assert_alike(np.array(drawn)[:, 0, 0, 0], law.rvs(4000, random_state=0))

"""Automatic augmentations give only what their library's can, and as often."""

import itertools

import numpy as np
import pytest
from comparing import DECODED, assert_alike, assert_images_alike, assert_outcomes, ours, picture, run, theirs
from feedmill import expr, ops
from PIL import Image
from scipy.stats import beta
from timm.data.auto_augment import rand_augment_transform
from torchvision import transforms
from torchvision.transforms import InterpolationMode
from torchvision.transforms import functional as F
from torchvision.transforms.autoaugment import _apply_op

pytestmark = pytest.mark.usefixtures("data")

# Over 510 pixels, or Pillow's equalize would change nothing.
IMAGE = picture(20, 36, low=10, high=220)
FILL = (250, 7, 99)
SIZE = IMAGE.shape[:2]


def changed(outcomes, space, name, bins, chance=1, fill=FILL, mode=InterpolationMode.NEAREST):
    """What torchvision can make of the outcomes with one change from its table, at one of these magnitudes."""
    magnitudes, is_signed = space[name]
    amounts = [float(magnitudes[each]) for each in bins] if magnitudes.ndim else [0.0]
    amounts += [-amount for amount in amounts] * is_signed
    return [
        (before * chance / len(amounts), _apply_op(image, name, amount, mode, fill))
        for (before, image), amount in itertools.product(outcomes, amounts)
    ]


def any_change(outcomes, space, bins, **options):
    return [
        each for name in space for each in changed(outcomes, space, name, bins, 1 / len(space), **options)
    ]


ORIGINAL = [(1, Image.fromarray(IMAGE))]


@pytest.mark.parametrize(("count", "magnitude", "draws"), [(1, 25, 400), (2, 9, 1000)])
def test_rand_augment__gives_torchvisions_outcomes(count, magnitude, draws):
    outcomes, space = ORIGINAL, transforms.RandAugment()._augmentation_space(31, SIZE)
    for _ in range(count):
        outcomes = any_change(outcomes, space, [magnitude])
    step = ops.rand_augment(DECODED, count=count, magnitude=magnitude, fill=FILL)
    assert_outcomes(ours(step, IMAGE, draws), outcomes)


def test_trivial_augment__gives_torchvisions_outcomes():
    outcomes = any_change(ORIGINAL, transforms.TrivialAugmentWide()._augmentation_space(31), range(31))
    assert_outcomes(ours(ops.trivial_augment(DECODED, fill=FILL), IMAGE, 1500), outcomes)


@pytest.mark.parametrize("policy", transforms.AutoAugmentPolicy)
def test_auto_augment__gives_torchvisions_outcomes(policy):
    transform, outcomes = transforms.AutoAugment(policy), []
    space = transform._augmentation_space(10, SIZE)
    for changes in transform.policies:
        branch = [(1 / len(transform.policies), ORIGINAL[0][1])]
        for name, chance, bin in changes:
            skipped = [(before * (1 - chance), image) for before, image in branch]
            branch = skipped + changed(branch, space, name, [bin], chance)
        outcomes += branch
    assert_outcomes(ours(ops.auto_augment(DECODED, policy=policy.value, fill=FILL), IMAGE, 1500), outcomes)


@pytest.mark.parametrize(("increasing", "magnitude"), [(True, 9), (True, 3), (False, 7)])
def test_timm_rand_augment__gives_timms_outcomes(increasing, magnitude):
    transform = rand_augment_transform(
        f"rand-m{magnitude}-p1-inc1"[: None if increasing else -5], {"img_mean": FILL}
    )
    outcomes = [(0.3, IMAGE)]
    for change in transform.ops:
        # Each has two signs and two filters at most, all as likely.
        results = np.unique(theirs(change, IMAGE, 40), axis=0)
        outcomes += [(0.7 / len(transform.ops) / len(results), result) for result in results]
    options = {"magnitude": magnitude, "increasing": increasing, "probability": 0.7}
    step = ops.timm_rand_augment(DECODED, count=1, magnitude_std=0, fill=FILL, **options)
    assert_outcomes(ours(step, IMAGE, 800), outcomes, within=1, strays=0.005)


@pytest.mark.parametrize(("magnitude", "std", "most"), [(9, 0.5, 10), (5, 4, 15), (8, 101, 10)])
def test_timm_rand_augment__has_timms_noise_on_its_magnitudes(magnitude, std, most):
    transform = rand_augment_transform(f"rand-m{magnitude}-mstd{std}-mmax{most}-inc1", {})
    step = ops.timm_rand_augment(DECODED, magnitude=magnitude, magnitude_std=std, magnitude_max=most)
    assert_images_alike(ours(step, IMAGE, 1000), theirs(transform, IMAGE, 1000))


def test_augmix__blends_the_image_with_one_of_torchvisions_changes():
    space = transforms.AugMix()._augmentation_space(10, SIZE)
    start = [(1, F.pil_to_tensor(ORIGINAL[0][1]))]
    outcomes = any_change(start, space, range(7), fill=None, mode=InterpolationMode.BILINEAR)
    changes = np.stack([image.permute(1, 2, 0).numpy() - IMAGE.astype(float) for _, image in outcomes])
    changes = changes.reshape(len(changes), -1)
    drawn = ours(ops.augmix(DECODED, severity=7, width=1, depth=1, alpha=2), IMAGE, 300)

    shares = []
    # Half a level makes up for the truncation.
    for moved in (drawn - IMAGE.astype(float) + 0.5).reshape(len(drawn), -1):
        fits = (changes @ moved / np.maximum((changes**2).sum(1), 1)).clip(0, 1)
        errors = abs(fits[:, None] * changes - moved).max(1)
        assert errors.min() <= 2
        # Only some changes tell their share from their magnitude.
        nearest = errors.argmin()
        if np.ptp(fits[errors <= 2]) < 0.05 and abs(changes[nearest]).max() > 100:
            shares.append(fits[nearest])
    assert len(shares) > 50
    assert_alike(shares, beta(2, 2).rvs(1000, random_state=0))


@pytest.mark.parametrize("all_ops", [True, False])
def test_augmix__has_torchvisions_distribution(all_ops):
    drawn = ours(ops.augmix(DECODED, severity=6, all_ops=all_ops), IMAGE, 300)
    assert_images_alike(drawn, theirs(transforms.AugMix(severity=6, all_ops=all_ops), IMAGE, 300))


def test_color_jitter__applies_torchvisions_changes_in_every_order():
    amounts = {"brightness": 1.4, "contrast": 0.7, "saturation": 1.6, "hue": -0.15}
    outcomes = []
    for order in itertools.permutations(amounts):
        image = ORIGINAL[0][1]
        for name in order:
            image = getattr(F, f"adjust_{name}")(image, amounts[name])
        outcomes.append((1 / 24, image))
    step = ops.color_jitter(DECODED, **{name: (amount, amount) for name, amount in amounts.items()})
    assert_outcomes(ours(step, IMAGE, 400), outcomes)


def test_one_of__and_when_choose_as_often_as_asked():
    branches = [DECODED, ops.invert(DECODED), ops.flip(DECODED, vertical=True)]
    images = [IMAGE, 255 - IMAGE, IMAGE[::-1]]
    steps = {
        (1 / 3, 1 / 3, 1 / 3): ops.one_of(*branches),
        (0.1, 0.3, 0.6): ops.one_of(*branches, index=expr.weighted_index(1, 3, 6)),
        (0.8, 0.2, 0): ops.invert(DECODED, when=expr.coin(0.2)),
    }
    for chances, drawn in zip(steps, run(steps.values(), [IMAGE] * 400), strict=True):
        assert_outcomes(drawn, list(zip(chances, images, strict=True)))


def test_channel_order__draws_each_permutation():
    outcomes = [(1 / 6, IMAGE[..., order]) for order in itertools.permutations(range(3))]
    assert_outcomes(ours(ops.channel_order(DECODED), IMAGE, 200), outcomes)

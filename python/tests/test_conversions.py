"""Converted augmentations give their transform's pixels, or where they draw, its distribution."""

import json
import re

import numpy as np
import open_clip
import pytest
import timm.data
from comparing import assert_close, assert_images_alike, picture, run, theirs
from feedmill import ConversionError, Pipeline
from support import NORMALIZE
from timm.data import transforms as timm_transforms
from timm.data.random_erasing import RandomErasing
from torchvision import transforms as v1
from torchvision.transforms import AutoAugmentPolicy, InterpolationMode, v2

pytestmark = [
    pytest.mark.usefixtures("data"),
    pytest.mark.filterwarnings("ignore:The transform `ToTensor"),
]

IMAGE = picture(20, 30, low=10, high=220)
FILL = (250, 7, 99)
LINEAR = InterpolationMode.BILINEAR
DRAWS = 400


def converted(transforms, count):
    """The draws of each transform, and those of its conversion, as HWC. One pipeline spares compiling."""
    pipeline = Pipeline.from_torchvision({f"view{index}": each for index, each in enumerate(transforms)})
    *views, _ = run(pipeline, [IMAGE] * count)
    for transform, drawn in zip(transforms, views, strict=True):
        pair = drawn, theirs(transform, IMAGE, count)
        is_planar = pair[1][0].shape[-1] != 3 and pair[1][0].ndim == 3
        yield [[np.moveaxis(image, 0, 2) if is_planar else image for image in each] for each in pair]


def in_both(make):
    return [make(v1), make(v2)]


def on_levels(T, transform):
    return T.Compose([T.PILToTensor(), transform])


def normalised(T, *after):
    return T.Compose([T.ToTensor(), T.Normalize(**NORMALIZE), *after])


CERTAIN = {
    "Pad": lambda T: T.Pad((1, 2, 3, 4), FILL),
    "Pad a tensor": lambda T: on_levels(T, T.Pad((2, 5), padding_mode="symmetric")),
    "RandomCrop": lambda T: T.RandomCrop((26, 34), (1, 2, 3, 4), padding_mode="reflect"),
    "RandomRotation": lambda T: T.RandomRotation((33, 33), expand=True, center=(4, 6), fill=FILL),
    "RandomAffine": lambda T: T.RandomAffine((20, 20), scale=(1.25, 1.25), shear=(8, 8, -5, -5), fill=9),
    "ColorJitter": lambda T: T.Compose([T.ColorJitter((0.75, 0.75)), T.ColorJitter(hue=(0.25, 0.25))]),
    "Grayscale": lambda T: T.Compose([T.Grayscale(3), T.RandomSolarize(99, 1)]),
    "one channel": lambda T: T.Compose(
        [T.Grayscale(), T.RandomGrayscale(), T.ToTensor(), T.Normalize([0.5], [2])]
    ),
    "and back": lambda T: T.Compose([T.Grayscale(), v2.RGB()]),
    "tones": lambda T: T.Compose([T.RandomInvert(1), T.RandomPosterize(3, 1), T.RandomAutocontrast(1)]),
    "RandomEqualize": lambda T: T.RandomEqualize(1),
    "tones of a tensor": lambda T: on_levels(T, T.Compose([T.RandomEqualize(1), T.RandomSolarize(77, 1)])),
    "RandomAdjustSharpness": lambda T: T.RandomAdjustSharpness(2.3, 1),
    "RandomApply": lambda T: T.Compose(
        [T.RandomApply([T.Grayscale(3)], p=0), T.RandomApply([T.Pad(1)], p=1)]
    ),
}
CERTAIN_ELSEWHERE = {
    "longer side": v2.Resize(None, max_size=17),
    "timm with a border": timm.data.create_transform(16, crop_mode="border"),
    "timm, not square": timm.data.create_transform((3, 12, 16)),
    "open_clip, longest": open_clip.image_transform(16, is_train=False, resize_mode="longest", fill_color=9),
}


@pytest.mark.parametrize("name", CERTAIN | CERTAIN_ELSEWHERE)
def test_transform_that_leaves_nothing_to_chance_gives_the_same_pixels(name):
    transforms = in_both(CERTAIN[name]) if name in CERTAIN else [CERTAIN_ELSEWHERE[name]]
    for (ours,), (expected,) in converted(transforms, 1):
        assert ours.dtype == expected.dtype
        assert_close(ours, expected, 1e-7 if name == "one channel" else 0)


def test_blur_keeps_its_axes_apart():
    for (ours,), (expected,) in converted(in_both(lambda T: T.GaussianBlur((3, 9), 2.0)), 1):
        assert_close(ours, expected, 1)


def erased_at_times(T):
    return normalised(T, T.RandomApply([T.RandomErasing(1, (0.2, 0.6), value=(3, -2, 1))], 0.7))


RANDOM = {
    "RandomCrop": lambda T: T.RandomCrop(24, (0, 1, 6, 0), pad_if_needed=True, fill=FILL),
    "RandomRotation": lambda T: T.RandomRotation((-10, 70), expand=True),
    "RandomAffine": lambda T: T.RandomAffine(10, (0.4, 0.1), (0.6, 1.1), 15, LINEAR, FILL),
    "RandomPerspective": lambda T: T.RandomPerspective(0.6, 0.7, fill=FILL),
    "ColorJitter": lambda T: T.ColorJitter(0.4, (0.2, 1), 0.8, 0.1),
    "RandomGrayscale": lambda T: T.RandomGrayscale(0.3),
    "GaussianBlur": lambda T: T.GaussianBlur(7, (0.2, 1.5)),
    "RandomChoice": lambda T: T.RandomChoice([T.RandomInvert(0.8), T.Pad(2), T.Grayscale(3)], [5, 1, 2]),
    "RandomOrder": lambda T: T.RandomOrder([T.RandomInvert(1), T.Pad(4), T.RandomSolarize(200, 1)]),
    "RandomErasing": lambda T: normalised(T, T.RandomErasing(0.8, (0.3, 0.6), value="random")),
    "RandomErasing at times": erased_at_times,
    "RandomErasing first": lambda T: T.Compose([T.ToTensor(), T.RandomErasing(), T.Normalize(**NORMALIZE)]),
    "RandAugment": lambda T: T.RandAugment(5, 7, 11, LINEAR, FILL),
    "TrivialAugmentWide": lambda T: T.TrivialAugmentWide(4, fill=FILL),
    "AutoAugment": lambda T: T.AutoAugment(AutoAugmentPolicy.SVHN),
    "AugMix": lambda T: T.AugMix(8, 1, 2, 0.3, all_ops=False),
}


def timm_training(**options):
    return timm.data.create_transform(16, is_training=True, **options)


RANDOM_ELSEWHERE = {
    "RandomResize": v2.RandomResize(8, 11),
    "RandomShortestSize": v2.RandomShortestSize([8, 13, 22], max_size=30),
    "ScaleJitter": v2.ScaleJitter((40, 18), (0.5, 1.5)),
    "RandomZoomOut": v2.RandomZoomOut(FILL, (1, 2), 0.7),
    "RandomChannelPermutation": v2.RandomChannelPermutation(),
    "RandomPhotometricDistort": v2.RandomPhotometricDistort(),
    "GaussianNoise": v2.Compose([v2.ToTensor(), v2.GaussianNoise(0.1, 0.2), v2.Normalize(**NORMALIZE)]),
    "timm's default": timm_training(interpolation="random", grayscale_prob=0.2, color_jitter_prob=0.8),
    "DeiT": timm_training(
        auto_augment="rand-m9-mstd0.5-inc1", interpolation="bicubic", re_prob=0.25, re_mode="pixel"
    ),
    "timm's even magnitudes": timm_training(auto_augment="rand-m7-n3-mstd101-p0.9", interpolation="random"),
    "timm's erasing": normalised(v1, RandomErasing(0.8, mode="rand", max_count=3, device="cpu")),
    "timm's crop or pad": timm_transforms.RandomCropOrPad(24, padding_mode="reflect"),
    "open_clip": open_clip.image_transform(
        16,
        True,
        aug_cfg={"color_jitter": (0.3, 0.3, 0.3, 0.1), "color_jitter_prob": 0.8, "gray_scale_prob": 0.2},
    ),
}


@pytest.mark.parametrize("name", RANDOM | RANDOM_ELSEWHERE)
def test_random_transform_keeps_its_distribution(name):
    if name in RANDOM:
        assert len({steps_of(each) for each in in_both(RANDOM[name])}) == 1, "v1 and v2 convert differently"
    ((ours, expected),) = converted([RANDOM[name](v2) if name in RANDOM else RANDOM_ELSEWHERE[name]], DRAWS)
    assert ours[0].dtype == expected[0].dtype
    assert_images_alike(ours, expected, level=1 if ours[0].dtype == np.uint8 else 1 / 57)


def steps_of(transform):
    return re.sub(r',"origin":"[^"]*"', "", Pipeline.from_torchvision(transform).to_json())


def mix_step(*mixers):
    pipeline = Pipeline.from_torchvision(v2.Compose([v2.CenterCrop(8), normalised(v2, *mixers)]))
    steps = {step.pop("op"): step for step in json.loads(pipeline.to_json())["steps"]}
    return pipeline, steps["mix"], steps["one_hot"]


def test_choice_of_mixup_and_cutmix_becomes_one_step_with_soft_labels():
    choice = v2.RandomChoice([v2.CutMix(num_classes=5), v2.MixUp(alpha=0.2, num_classes=5)], [3, 1])
    pipeline, mix, _ = mix_step(choice)
    assert (mix["cutmix_alpha"], mix["mixup_alpha"], mix["cutmix_probability"]) == (1, 0.2, 0.75)
    _, labels = run(pipeline, [IMAGE, 255 - IMAGE], [1, 4])
    np.testing.assert_allclose(labels[:, [1, 4]].sum(1), 1, rtol=1e-6)
    assert labels.shape == (2, 5) and labels[0, 1] == labels[1, 4] < 1
    assert mix_step(v2.RandomApply([v2.MixUp(num_classes=5)], 0.3))[1]["when"] == {"coin": 0.3}


def test_timms_mixup_keeps_its_settings():
    _, mix, labels = mix_step(timm.data.Mixup(0.8, 0, prob=0.6, label_smoothing=0.2, num_classes=9))
    assert (mix["mixup_alpha"], mix["when"], "cutmix_alpha" in mix) == (0.8, {"coin": 0.6}, False)
    assert (labels["classes"], labels["smoothing"]) == (9, 0.2)


@pytest.mark.parametrize(
    ("transform", "says"),
    [
        (v2.RandomApply([v2.Grayscale(1)]), "differ in type or channels"),
        (v2.RandomApply([v2.ToImage()]), "differ in type or channels"),
        (v2.RandomChoice([v2.Pad(1), v2.JPEG(50)]), "JPEG: it has no converter"),
        (v2.RandomOrder([v2.Pad(1)] * 5), "over 4 transforms"),
        (v2.Pad(1, {"others": 0}), "one colour"),
        (v2.RandomErasing(value="random"), "meant for floats"),
        (normalised(v2, v2.ColorJitter(0.1)), "move it before ToTensor"),
        (normalised(v2, v2.RandomInvert()), "move it before ToTensor"),
        (normalised(v2, v2.GaussianNoise(clip=False)), "clip=True"),
        (normalised(v2, v2.MixUp()), "give num_classes"),
        (normalised(v2, v2.RandomChoice([v2.MixUp(num_classes=2), v2.Identity()])), "only some samples"),
        (normalised(v2, timm.data.Mixup(mode="elem")), "its mode"),
        ({"one": normalised(v2, v2.MixUp(num_classes=2)), "two": v2.Identity()}, "single view"),
        (timm_training(auto_augment="rand-m9-tweights"), "weights of its own"),
        (timm_training(auto_augment="original"), "AutoAugment: it has no converter"),
        (timm_training(train_crop_mode="rkrc"), "rrc"),
    ],
)
def test_what_has_no_twin_is_refused(transform, says):
    with pytest.raises(ConversionError, match=says):
        Pipeline.from_torchvision(transform)

"""The recipes of examples/ in DALI. Where DALI has no twin of a step, it gets a cheaper one."""

from collections.abc import Callable
from functools import partial
from typing import Any

from nvidia.dali import fn, types
from nvidia.dali.auto_aug import augmentations as changes
from nvidia.dali.auto_aug.rand_augment import apply_rand_augment
from rows import MEAN, SIZE, STD

# timm's fifteen, with the ranges of its "inc1".
TIMM_CHANGES = [
    changes.auto_contrast,
    changes.equalize,
    changes.invert,
    changes.rotate,
    changes.posterize.augmentation(mag_range=(4, 0)),
    changes.solarize,
    changes.solarize_add,
    changes.color,
    changes.contrast,
    changes.brightness,
    changes.sharpness,
    changes.shear_x,
    changes.shear_y,
    changes.translate_x_no_shape.augmentation(mag_range=(0, 0.45 * SIZE)),
    changes.translate_y_no_shape.augmentation(mag_range=(0, 0.45 * SIZE)),
]


def normalize(images: Any, dtype: Any = types.FLOAT16, **options: Any) -> Any:
    mean, std = ([255 * value for value in values] for values in (MEAN, STD))
    return fn.crop_mirror_normalize(images, mean=mean, std=std, dtype=dtype, **options)


def train(files: Any, labels: Any, decoder: dict[str, Any], size: int = SIZE) -> tuple[Any, ...]:
    """With the decoder that decodes only the crop."""
    images = fn.resize(fn.decoders.image_random_crop(files, **decoder), size=[size, size])
    return normalize(images, mirror=fn.random.coin_flip()), labels


def validate(files: Any, labels: Any, decoder: dict[str, Any]) -> tuple[Any, ...]:
    images = fn.resize(fn.decoders.image(files, **decoder), resize_shorter=256)
    return normalize(images, types.FLOAT, crop=[SIZE, SIZE]), labels


def deit(files: Any, labels: Any, decoder: dict[str, Any]) -> tuple[Any, ...]:
    """Up to the normalisation. DALI's warps are linear at best, and its magnitudes have no noise."""
    images = fn.decoders.image_random_crop(files, **decoder)
    images = fn.resize(images, size=[SIZE, SIZE], interp_type=types.INTERP_CUBIC)
    for _ in range(2):
        if fn.random.coin_flip(dtype=types.BOOL):
            images = apply_rand_augment(TIMM_CHANGES, images, n=1, m=9, num_magnitude_bins=11)
    return normalize(images, mirror=fn.random.coin_flip()), labels


def simclr(files: Any, labels: Any, decoder: dict[str, Any]) -> tuple[Any, ...]:
    """Two views of one decoded image."""
    photos = fn.decoders.image(files, **decoder)
    return simclr_view(photos), simclr_view(photos), labels


def simclr_view(photos: Any) -> Any:
    """One colour matrix stands for the four changes of ColorJitter and for greyscale."""
    images = fn.random_resized_crop(photos, size=[SIZE, SIZE], interp_type=types.INTERP_CUBIC)
    jitters, keeps_colour = (fn.random.coin_flip(probability=0.8) for _ in range(2))
    images = fn.color_twist(
        images,
        brightness=1 + jitters * fn.random.uniform(range=[-0.8, 0.8]),
        contrast=1 + jitters * fn.random.uniform(range=[-0.8, 0.8]),
        saturation=(1 + jitters * fn.random.uniform(range=[-0.8, 0.8])) * keeps_colour,
        hue=jitters * fn.random.uniform(range=[-72.0, 72.0]),
    )
    if fn.random.coin_flip(dtype=types.BOOL):
        images = fn.gaussian_blur(images, sigma=fn.random.uniform(range=[0.1, 2.0]))
    return fn.crop_mirror_normalize(images, mirror=fn.random.coin_flip(), std=255.0, dtype=types.FLOAT16)


# Each takes the encoded files, their labels and the decoder's options, and gives a pipeline's outputs.
RECIPES: dict[str, Callable[[Any, Any, dict[str, Any]], tuple[Any, ...]]] = {
    "train": train,
    "train-u8": train,
    "train-32": partial(train, size=32),
    "val": validate,
    "deit": deit,
    "simclr": simclr,
}

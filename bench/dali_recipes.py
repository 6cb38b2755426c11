"""examples/deit.json and examples/simclr.json in DALI. Where DALI has no twin of a step, it gets a cheaper one."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from nvidia.dali import fn, types
from nvidia.dali.auto_aug import augmentations as changes
from nvidia.dali.auto_aug.rand_augment import apply_rand_augment
from peers import SIZE, DaliSetting, dali_batches, dali_normalize
from timm.data import Mixup
from timm.data.random_erasing import RandomErasing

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


def deit(files: Any, labels: Any, decoder: dict[str, Any]) -> tuple[Any, ...]:
    """Up to the normalisation. DALI's warps are linear at best, and its magnitudes have no noise."""
    images = fn.decoders.image_random_crop(files, **decoder)
    images = fn.resize(images, size=[SIZE, SIZE], interp_type=types.INTERP_CUBIC)
    for _ in range(2):
        if fn.random.coin_flip(dtype=types.BOOL):
            images = apply_rand_augment(TIMM_CHANGES, images, n=1, m=9, num_magnitude_bins=11)
    return dali_normalize(images, mirror=fn.random.coin_flip()), labels


def whole_deit_batches(data: Path, batch_size: int, setting: DaliSetting) -> Iterator[tuple[Any, Any]]:
    """DALI has neither random erasing nor MixUp, so timm does them on DALI's device, as in its own training."""
    erase = RandomErasing(0.25, mode="pixel", device="cuda" if setting.on_gpu else "cpu")
    mix = Mixup(mixup_alpha=0.8, cutmix_alpha=1.0, label_smoothing=0.1, num_classes=1000)
    for images, labels in dali_batches(data, batch_size, setting, deit):
        yield mix(erase(images), labels.to(images.device, non_blocking=True))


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

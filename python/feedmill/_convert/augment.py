"""Automatic augmentations and random erasing, as torchvision and timm have them."""

import math
from typing import Any

import numpy as np

from .. import expr, ops
from .._errors import ConversionError
from .._graph import variable
from .arguments import fill_of, filter_of, reading_of
from .registry import Conversion, converts


def _torchvision(name: str) -> list[str]:
    return [f"torchvision.transforms.{module}.{name}" for module in ("autoaugment", "v2")]


@converts(*_torchvision("RandAugment"))
def rand_augment(transform: Any, image: Conversion) -> Conversion:
    return image.then(
        ops.rand_augment,
        count=transform.num_ops,
        magnitude=transform.magnitude,
        bins=transform.num_magnitude_bins,
        **reading_of(transform),
    )


@converts(*_torchvision("TrivialAugmentWide"))
def trivial_augment(transform: Any, image: Conversion) -> Conversion:
    return image.then(ops.trivial_augment, bins=transform.num_magnitude_bins, **reading_of(transform))


@converts(*_torchvision("AutoAugment"))
def auto_augment(transform: Any, image: Conversion) -> Conversion:
    return image.then(ops.auto_augment, policy=transform.policy.value, **reading_of(transform))


@converts(*_torchvision("AugMix"))
def augmix(transform: Any, image: Conversion) -> Conversion:
    return image.then_on_levels(
        ops.augmix,
        severity=transform.severity,
        width=transform.mixture_width,
        depth=transform.chain_depth if transform.chain_depth > 0 else None,
        alpha=transform.alpha,
        all_ops=bool(transform.all_ops),
        **reading_of(transform),
    )


@converts("timm.data.auto_augment.RandAugment")
def timm_rand_augment(transform: Any, image: Conversion) -> Conversion:
    from timm.data.auto_augment import rand_augment_choices

    first, names = transform.ops[0], [change.name for change in transform.ops]
    increasing = names == rand_augment_choices("", increasing=True)
    is_usual = increasing or names == rand_augment_choices("", increasing=False)
    settings = [(change.prob, change.magnitude, change.hparams, change.kwargs) for change in transform.ops]
    if not is_usual or transform.choice_weights is not None or settings.count(settings[0]) < len(settings):
        raise ConversionError("it has changes or weights of its own; use one of timm's two usual lists")
    resample = first.kwargs["resample"]
    if isinstance(resample, tuple | list) and sorted(map(filter_of, resample)) != ["cubic", "linear"]:
        raise ConversionError("it draws from filters of its own; give one, or leave timm's pair")
    return image.then(
        ops.timm_rand_augment,
        count=transform.num_layers,
        magnitude=first.magnitude,
        # Infinity is timm's sign for an even draw.
        magnitude_std=101 if math.isinf(first.magnitude_std) else min(first.magnitude_std, 100),
        magnitude_max=first.magnitude_max or 10,
        probability=first.prob,
        increasing=increasing,
        translate=first.hparams.get("translate_pct", 0.45),
        filter="random" if isinstance(resample, tuple | list) else filter_of(resample),
        fill=fill_of(first.kwargs["fillcolor"]),
    )


def _before_erasing(image: Conversion, has_noise: bool) -> Conversion:
    if has_noise and (image.tensor is None or image.tensor.dtype == "u8"):
        raise ConversionError("its noise is meant for floats; move it after Normalize")
    return image.settle()


@converts("torchvision.transforms.transforms.RandomErasing", "torchvision.transforms.v2.RandomErasing")
def random_erasing(transform: Any, image: Conversion) -> Conversion:
    has_noise = transform.value is None or isinstance(transform.value, str)
    return _before_erasing(image, has_noise).then_move(
        ops.random_erasing,
        scale=transform.scale,
        ratio=transform.ratio,
        **({"noise": 1} if has_noise else {"value": np.ravel(transform.value)}),
        when=expr.coin(transform.p),
    )


@converts("timm.data.random_erasing.RandomErasing")
def timm_random_erasing(transform: Any, image: Conversion) -> Conversion:
    image = _before_erasing(image, transform.per_pixel or transform.rand_color)
    erases = variable(expr.coin(transform.probability))
    count = variable(expr.integer(transform.min_count, transform.max_count))
    for index in range(transform.max_count):
        image = image.then_move(
            ops.random_erasing,
            scale=[transform.min_area / count, transform.max_area / count],
            ratio=list(map(math.exp, transform.log_aspect_ratio)),
            value=[expr.normal(0, 1)] * 3 if transform.rand_color else 0,
            noise=int(transform.per_pixel),
            when=expr.both(erases, expr.less(index, count)),
        )
    return image

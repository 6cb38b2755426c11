"""Resizes, crops and flips."""

from typing import Any

from .. import expr, ops
from .._errors import ConversionError
from . import tensors
from .registry import Conversion, converts, torchvision

# Pillow's filters in the order of their numbers, and torchvision's names for them.
_PILLOW_FILTERS = ("nearest", "lanczos", "linear", "cubic", "box", "hamming")
_ALIASES = {"nearest-exact": "nearest", "bilinear": "linear", "bicubic": "cubic"}


def filter_of(interpolation: Any) -> str:
    """Our name for an `InterpolationMode`, its name, or a constant of Pillow's."""
    value = getattr(interpolation, "value", interpolation)
    return _PILLOW_FILTERS[value] if isinstance(value, int) else _ALIASES.get(value, value)


def _resize_arguments(size: Any) -> dict[str, Any]:
    if size is None:
        raise ConversionError("it resizes by the longer side; give a size")
    sides = [size] if isinstance(size, int) else size
    return {"shorter": sides[0]} if len(sides) == 1 else {"size": sides}


@converts(*torchvision("Resize"))
def resize(transform: Any, image: Conversion) -> Conversion:
    return image.then(
        ops.resize,
        **_resize_arguments(transform.size),
        max_size=transform.max_size,
        filter=filter_of(transform.interpolation),
    )


@converts(*torchvision("CenterCrop"))
def center_crop(transform: Any, image: Conversion) -> Conversion:
    if image.tensor is not None and image.tensor.mean is not None:
        raise ConversionError("after Normalize its padding is not black; move it before")
    return image.then_move(ops.crop, size=transform.size)


@converts(*torchvision("RandomResizedCrop"))
def random_resized_crop(transform: Any, image: Conversion) -> Conversion:
    return image.then(
        ops.random_resized_crop,
        size=transform.size,
        scale=transform.scale,
        ratio=transform.ratio,
        filter=filter_of(transform.interpolation),
    )


@converts(*torchvision("RandomHorizontalFlip"))
def horizontal_flip(transform: Any, image: Conversion) -> Conversion:
    return image.then_move(ops.flip, horizontal=expr.coin(transform.p))


@converts(*torchvision("RandomVerticalFlip"))
def vertical_flip(transform: Any, image: Conversion) -> Conversion:
    return image.then_move(ops.flip, vertical=expr.coin(transform.p))


@converts("torchvision.transforms.ImageClassification")
def weights_preset(transform: Any, image: Conversion) -> Conversion:
    size, filter = transform.resize_size, filter_of(transform.interpolation)
    image = image.then(ops.resize, **_resize_arguments(size), filter=filter)
    image = image.then(ops.crop, size=transform.crop_size)
    return tensors.normalize(transform, tensors.to_tensor(transform, image))

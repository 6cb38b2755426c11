"""Transforms that resample the image, or a window of it."""

from typing import Any

from .. import expr, ops
from .._errors import ConversionError
from .._graph import HEIGHT, WIDTH, Expression, variable
from . import tensors
from .arguments import between, filter_of, side
from .registry import Conversion, converts, torchvision


def _resized(transform: Any, image: Conversion, **args: Any) -> Conversion:
    return image.then(ops.resize, filter=filter_of(transform.interpolation), **args)


def _scaled(transform: Any, image: Conversion, factor: Expression) -> Conversion:
    return _resized(transform, image, size=[side(HEIGHT * factor), side(WIDTH * factor)])


def _target(size: Any) -> dict[str, Any]:
    sides = [size] if isinstance(size, int) else size
    return {"shorter": sides[0]} if len(sides) == 1 else {"size": sides}


@converts(*torchvision("Resize"))
def resize(transform: Any, image: Conversion) -> Conversion:
    if transform.size is None:
        return _resized(transform, image, longer=transform.max_size)
    return _resized(transform, image, **_target(transform.size), max_size=transform.max_size)


@converts(*torchvision("RandomResize"))
def random_resize(transform: Any, image: Conversion) -> Conversion:
    return _resized(transform, image, shorter=expr.integer(transform.min_size, transform.max_size - 1))


@converts(*torchvision("RandomShortestSize"))
def random_shortest_size(transform: Any, image: Conversion) -> Conversion:
    factor = variable(expr.choice(*transform.min_size)) / expr.minimum(HEIGHT, WIDTH)
    if transform.max_size is not None:
        factor = expr.minimum(factor, transform.max_size / expr.maximum(HEIGHT, WIDTH))
    return _scaled(transform, image, factor)


@converts(*torchvision("ScaleJitter"))
def scale_jitter(transform: Any, image: Conversion) -> Conversion:
    width, height = transform.target_size
    fit = expr.minimum(height / HEIGHT, width / WIDTH)
    return _scaled(transform, image, variable(fit * between(transform.scale_range)))


@converts("timm.data.transforms.ResizeKeepRatio", "open_clip.transform.ResizeKeepRatio")
def resize_keeping_ratio(transform: Any, image: Conversion) -> Conversion:
    if transform.random_scale_prob or transform.random_aspect_prob:
        raise ConversionError('its random scale and aspect have no twin; use train_crop_mode="rrc"')
    ratios, longest = (HEIGHT / transform.size[0], WIDTH / transform.size[1]), transform.longest
    ratio = expr.maximum(*ratios) * longest + expr.minimum(*ratios) * (1 - longest)
    return _resized(transform, image, size=[side(expr.round(each / ratio)) for each in (HEIGHT, WIDTH)])


@converts(*torchvision("RandomResizedCrop"), "timm.data.transforms.RandomResizedCropAndInterpolation")
def random_resized_crop(transform: Any, image: Conversion) -> Conversion:
    return image.then(
        ops.random_resized_crop,
        size=transform.size,
        scale=transform.scale,
        ratio=transform.ratio,
        filter=filter_of(transform.interpolation),
    )


@converts("torchvision.transforms.ImageClassification")
def weights_preset(transform: Any, image: Conversion) -> Conversion:
    image = _resized(transform, image, **_target(transform.resize_size))
    image = image.then(ops.crop, size=transform.crop_size)
    return tensors.normalize(transform, tensors.to_tensor(transform, image))

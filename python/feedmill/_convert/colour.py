"""Changes of colour and tone, and filters."""

from dataclasses import replace
from typing import Any

from .. import expr, ops
from .._errors import ConversionError
from .._graph import variable
from .arguments import between
from .registry import Conversion, converts, torchvision


@converts(*torchvision("ColorJitter"))
def color_jitter(transform: Any, image: Conversion) -> Conversion:
    ranges = {name: getattr(transform, name) for name in ("brightness", "contrast", "saturation", "hue")}
    return image.then(ops.color_jitter, **ranges)


@converts(*torchvision("RandomPhotometricDistort"))
def photometric_distort(transform: Any, image: Conversion) -> Conversion:
    coin = expr.coin(transform.p)
    contrast, is_early = variable(coin), variable(expr.coin(0.5))
    early, late = expr.both(contrast, is_early), expr.both(contrast, expr.negate(is_early))
    return (
        image.then(ops.brightness, factor=between(transform.brightness), when=coin)
        .then(ops.contrast, factor=between(transform.contrast), when=early)
        .then(ops.saturation, factor=between(transform.saturation), when=coin)
        .then(ops.hue, shift=between(transform.hue), when=coin)
        .then(ops.contrast, factor=between(transform.contrast), when=late)
        .then(ops.channel_order, when=coin)
    )


@converts(*torchvision("Grayscale"))
def grayscale(transform: Any, image: Conversion) -> Conversion:
    channels = transform.num_output_channels
    return replace(image.then(ops.grayscale, channels=channels), channels=channels)


@converts(*torchvision("RandomGrayscale"))
def random_grayscale(transform: Any, image: Conversion) -> Conversion:
    return image.then(ops.grayscale, channels=image.channels, when=expr.coin(transform.p))


@converts(*torchvision("RGB"), "open_clip.transform._convert_to_rgb")
def to_rgb(transform: Any, image: Conversion) -> Conversion:
    return image if image.channels == 3 else replace(image.then_on_levels(ops.grayscale), channels=3)


@converts("open_clip.transform.MaybeConvertMode")
def convert_mode(transform: Any, image: Conversion) -> Conversion:
    if transform.mode != "RGB":
        raise ConversionError(f"its mode is {transform.mode!r}; use RGB")
    return to_rgb(transform, image)


@converts(*torchvision("RandomChannelPermutation"))
def channel_permutation(transform: Any, image: Conversion) -> Conversion:
    return image.then_on_levels(ops.channel_order)


@converts(*torchvision("RandomInvert"))
def invert(transform: Any, image: Conversion) -> Conversion:
    return image.then_on_levels(ops.invert, when=expr.coin(transform.p))


@converts(*torchvision("RandomPosterize"))
def posterize(transform: Any, image: Conversion) -> Conversion:
    return image.then_on_levels(ops.posterize, bits=transform.bits, when=expr.coin(transform.p))


@converts(*torchvision("RandomSolarize"))
def solarize(transform: Any, image: Conversion) -> Conversion:
    return image.then_on_levels(ops.solarize, threshold=transform.threshold, when=expr.coin(transform.p))


@converts(*torchvision("RandomEqualize"))
def equalize(transform: Any, image: Conversion) -> Conversion:
    return image.then_on_levels(ops.equalize, when=expr.coin(transform.p))


@converts(*torchvision("RandomAutocontrast"))
def autocontrast(transform: Any, image: Conversion) -> Conversion:
    return image.then(ops.autocontrast, when=expr.coin(transform.p))


@converts(*torchvision("RandomAdjustSharpness"))
def sharpness(transform: Any, image: Conversion) -> Conversion:
    return image.then(ops.sharpness, factor=transform.sharpness_factor, when=expr.coin(transform.p))


@converts(*torchvision("GaussianBlur"))
def gaussian_blur(transform: Any, image: Conversion) -> Conversion:
    return image.then_on_levels(
        ops.gaussian_blur, sigma=between(transform.sigma), window=transform.kernel_size
    )

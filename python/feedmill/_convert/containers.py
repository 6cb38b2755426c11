"""Transforms that hold others, or do nothing to an RGB image."""

from typing import Any

from .._errors import ConversionError
from .registry import Conversion, converts, torchvision


@converts(*torchvision("Compose"))
def compose(transform: Any, image: Conversion) -> Conversion:
    return image.through(*transform.transforms)


@converts("torch.nn.modules.container.Sequential")
def sequential(transform: Any, image: Conversion) -> Conversion:
    return image.through(*transform)


@converts(
    *torchvision("Identity", "RGB", "ToPureTensor"),
    "torch.nn.modules.linear.Identity",
    "open_clip.transform._convert_to_rgb",
)
def nothing(transform: Any, image: Conversion) -> Conversion:
    return image


@converts("open_clip.transform.MaybeConvertMode")
def convert_mode(transform: Any, image: Conversion) -> Conversion:
    if transform.mode != "RGB":
        raise ConversionError(f"its mode is {transform.mode!r}; use RGB")
    return image

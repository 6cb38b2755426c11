"""Crops, padding, flips and warps."""

from typing import Any

from .. import expr, ops
from .._errors import ConversionError
from .._graph import HEIGHT, WIDTH, variable
from .arguments import between, fill_of, mode_of, reading_of, side
from .registry import Conversion, converts, torchvision


def _outside(transform: Any) -> dict[str, Any]:
    return {"fill": fill_of(transform.fill), "mode": mode_of(getattr(transform, "padding_mode", "constant"))}


@converts(*torchvision("CenterCrop"))
def center_crop(transform: Any, image: Conversion) -> Conversion:
    if image.tensor is not None and image.tensor.mean is not None:
        raise ConversionError("after Normalize its padding is not black; move it before")
    return image.then_move(ops.crop, size=transform.size)


@converts("timm.data.transforms.CenterCropOrPad", "open_clip.transform.CenterCropOrPad")
def center_crop_or_pad(transform: Any, image: Conversion) -> Conversion:
    return image.then_on_levels(ops.crop, size=transform.size, **_outside(transform))


@converts(*torchvision("RandomCrop"), "timm.data.transforms.RandomCropOrPad")
def random_crop(transform: Any, image: Conversion) -> Conversion:
    padding = getattr(transform, "padding", None)
    if padding and ".v2." in type(transform).__module__:
        left, right, top, bottom = padding
        padding = left, top, right, bottom
    return image.then_on_levels(ops.random_crop, size=transform.size, padding=padding, **_outside(transform))


@converts(*torchvision("Pad"))
def pad(transform: Any, image: Conversion) -> Conversion:
    return image.then_on_levels(ops.pad, padding=transform.padding, **_outside(transform))


@converts(*torchvision("RandomZoomOut"))
def zoom_out(transform: Any, image: Conversion) -> Conversion:
    factor = variable(expr.uniform(*transform.side_range))
    spare = [expr.floor(length * factor) - length for length in (WIDTH, HEIGHT)]
    before = [variable(expr.floor(each * expr.uniform(0, 1))) for each in spare]
    after = [each - first for each, first in zip(spare, before, strict=True)]
    padding = [side(each, least=0) for each in (*before, *after)]
    return image.then_on_levels(ops.pad, padding=padding, **_outside(transform), when=expr.coin(transform.p))


@converts(*torchvision("RandomHorizontalFlip"))
def horizontal_flip(transform: Any, image: Conversion) -> Conversion:
    return image.then_move(ops.flip, horizontal=expr.coin(transform.p))


@converts(*torchvision("RandomVerticalFlip"))
def vertical_flip(transform: Any, image: Conversion) -> Conversion:
    return image.then_move(ops.flip, vertical=expr.coin(transform.p))


@converts(*torchvision("RandomRotation"))
def rotation(transform: Any, image: Conversion) -> Conversion:
    return image.then(
        ops.rotate,
        angle=between(transform.degrees),
        expand=bool(transform.expand),
        center=transform.center,
        **reading_of(transform),
    )


@converts(*torchvision("RandomAffine"))
def affine(transform: Any, image: Conversion) -> Conversion:
    shares, shear = transform.translate or (0, 0), transform.shear or (0, 0)
    moves = [length * between((-share, share)) for length, share in zip((WIDTH, HEIGHT), shares, strict=True)]
    return image.then(
        ops.affine,
        angle=between(transform.degrees),
        translate=list(map(expr.round, moves)),
        scale=between(transform.scale or (1, 1)),
        shear=[between(shear[:2]), between(shear[2:] or (0, 0))],
        center=transform.center,
        **reading_of(transform),
    )


@converts(*torchvision("RandomPerspective"))
def perspective(transform: Any, image: Conversion) -> Conversion:
    when, distortion = expr.coin(transform.p), transform.distortion_scale
    return image.then(ops.perspective, distortion=distortion, when=when, **reading_of(transform))

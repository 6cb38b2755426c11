"""Our names for the arguments that many transforms share."""

from collections.abc import Sequence
from typing import Any

from .. import expr
from .._errors import ConversionError
from .._graph import Expression

# Pillow's filters in the order of their numbers, and torchvision's names for them.
_PILLOW_FILTERS = ("nearest", "lanczos", "linear", "cubic", "box", "hamming")
_ALIASES = {"nearest-exact": "nearest", "bilinear": "linear", "bicubic": "cubic"}


def filter_of(interpolation: Any) -> Any:
    """For an `InterpolationMode`, its name or a constant of Pillow's, or for timm's choice of several."""
    if isinstance(interpolation, tuple | list):
        return expr.choice(*map(filter_of, interpolation))
    value = getattr(interpolation, "value", interpolation)
    return _PILLOW_FILTERS[value] if isinstance(value, int) else _ALIASES.get(value, value)


def fill_of(fill: Any) -> list[int]:
    if isinstance(fill, dict):
        raise ConversionError("it has a fill for each kind of input; give one colour")
    return [int(level) for level in fill] if isinstance(fill, Sequence) else [int(fill or 0)]


def mode_of(padding_mode: str) -> str:
    return "fill" if padding_mode == "constant" else padding_mode


def reading_of(transform: Any) -> dict[str, Any]:
    """How a warp reads between pixels, and outside the image."""
    return {"filter": filter_of(transform.interpolation), "fill": fill_of(transform.fill)}


def between(ends: Sequence[float]) -> float | Expression:
    low, high = sorted(ends)
    return low if low == high else expr.uniform(low, high)


def side(length: Expression, least: int = 1) -> Expression:
    """Whole pixels, within what a step may ask for."""
    return expr.clamp(expr.floor(length), least, 16_384)

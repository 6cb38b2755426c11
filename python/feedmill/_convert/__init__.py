"""Turns torchvision's transforms into steps that give the same pixels.

`registry` holds the machinery. Each other module registers converters when imported.
"""

from . import augment, colour, containers, geometry, mixing, resizing, tensors
from .registry import Conversion, convert, converts

__all__ = [
    "Conversion",
    "augment",
    "colour",
    "containers",
    "convert",
    "converts",
    "geometry",
    "mixing",
    "resizing",
    "tensors",
]

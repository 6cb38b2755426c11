"""Turns torchvision's transforms into steps that give the same pixels.

`registry` holds the machinery. Each other module registers converters when imported.
"""

from . import containers, geometry, tensors
from .registry import Conversion, convert, converts

__all__ = ["Conversion", "containers", "convert", "converts", "geometry", "tensors"]

"""Expressions: arguments of steps that are drawn anew for each sample."""

from ._catalogue import functions as _functions

globals().update(_FUNCTIONS := _functions())
__all__ = list(_FUNCTIONS)

"""One function for each operator. Each takes its inputs first, and returns a `Node`."""

from ._catalogue import operators as _operators

globals().update(_OPERATORS := _operators())
__all__ = list(_OPERATORS)

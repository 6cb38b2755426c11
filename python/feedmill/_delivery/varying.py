"""Outputs whose rows each have their own shape. They are delivered as lists."""

from __future__ import annotations

import json
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .. import _native
from .._errors import BadSampleError

_DECODERS: dict[str, Callable[[bytes], Any]] = {
    "FIELD_KIND_TEXT": lambda content: content.decode(errors="replace"),
    "FIELD_KIND_JSON": json.loads,
    "FIELD_KIND_INTEGER": int,
    "FIELD_KIND_FLOAT": float,
}


def split(flat: Any, tensor: _native.Tensor) -> list[Any]:
    """Each row as a view of `flat`, or None if it holds nothing."""
    rows, start = [], 0
    for shape in tensor.row_shapes or ():
        end = start if shape is None else start + math.prod(shape)
        rows.append(None if shape is None else flat[start:end].reshape(shape))
        start = end
    return rows


def field_values(tensor: _native.Tensor, kind: str, ids: list[int]) -> list[Any]:
    """Each sample's value of a field, or None if it lacks one."""
    decode, values = _DECODERS.get(kind, bytes), []
    for sample, row in zip(ids, split(np.asarray(tensor), tensor), strict=True):
        try:
            values.append(None if row is None else decode(row.tobytes()))
        except ValueError as error:
            raise BadSampleError(
                f"cannot read {tensor.name!r} of sample {sample}: {error}; repair it"
            ) from None
    return values

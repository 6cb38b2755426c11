"""NumPy arrays over the client's own memory, and what the other deliveries share."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import Any

import numpy as np

from .. import _native
from .._batch import Batch
from .._errors import JobError
from .varying import field_values, split

LEVELS = 256
_KINDS = {"u": "uint", "i": "int", "f": "float", "bf": "bfloat"}

Staged = Callable[[], Batch]
"""A batch on its way to the device. Calling it hands it to the current thread."""


def long_name(dtype: str) -> str:
    """The name that NumPy and torch have for one of our types: float16 for f16."""
    kind = dtype.rstrip("0123456789")
    return _KINDS[kind] + dtype.removeprefix(kind)


def numpy_dtype(dtype: str) -> Any:
    if dtype != "bf16":
        return getattr(np, long_name(dtype))
    try:
        return importlib.import_module("ml_dtypes").bfloat16
    except ImportError:
        raise JobError('NumPy has no bf16; install ml_dtypes, or set framework to "torch"') from None


class Delivery:
    """Delivers NumPy arrays. The other frameworks' deliveries extend it."""

    compact = False
    """Whether it wants 8-bit pixels, and applies their table itself."""
    stages_ahead = False
    """Whether it gains from getting a batch one step early."""
    allocator: Callable[[int], tuple[Any, int]] | None = None
    """Gives the owner and the address of so many bytes that nothing else uses. Any thread calls it."""
    recycles = True
    """Whether the client may use that memory again as soon as its tensor is dropped."""
    place: object = None
    """Where the tensors go, if that depends on the script's current device."""
    named_gpu: int | None = None
    """The CUDA device that the caller has named."""
    field_kinds: Mapping[str, str] = MappingProxyType({})
    """What the bytes mean of each output that is a field."""

    def is_compact_for(self, pipeline: _native.Pipeline) -> bool:
        """Images of many sizes are looked up on the host, since each would cost a launch."""
        return self.compact and not any(0 in shape and len(shape) > 1 for *_, shape in pipeline.outputs())

    def stage(self, received: _native.Batch) -> Staged:
        batch = Batch(
            {tensor.name: self._deliver(tensor, received) for tensor in received.tensors},
            self.array(np.frombuffer(received.ids, np.int64)),
            self.flags(received.valid),
            received.skipped,
            received.paths,
        )
        return lambda: batch

    def _deliver(self, tensor: _native.Tensor, received: _native.Batch) -> Any:
        if tensor.name in self.field_kinds:
            ids = np.frombuffer(received.ids, np.int64).tolist()
            return field_values(tensor, self.field_kinds[tensor.name], ids)
        return self.output(tensor) if tensor.row_shapes is None else self.rows(tensor)

    def rows(self, tensor: _native.Tensor) -> list[Any]:
        return split(self.output(tensor), tensor)

    def output(self, tensor: _native.Tensor) -> Any:
        elements = np.asarray(tensor).view(numpy_dtype(tensor.dtype))
        return self.array(elements.reshape(tensor.shape))

    def array(self, array: Any) -> Any:
        return array

    def flags(self, valid: bytearray) -> Any:
        return self.array(np.frombuffer(valid, np.bool_))

    def close(self) -> None:
        """Waits until the device has read all the memory that it was given."""

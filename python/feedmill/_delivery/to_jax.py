"""JAX arrays. An accelerator gets 8-bit pixels, and looks them up itself."""

from __future__ import annotations

from typing import Any

import jax
import numpy as np

from .. import _native
from .host import LEVELS, Delivery, numpy_dtype


def _look_up(pixels: Any, table: Any, axis: int) -> Any:
    channels = np.arange(len(table)).reshape((-1,) + (1,) * (-axis - 1))
    return table[channels, pixels]


_compiled_look_up = jax.jit(_look_up, static_argnums=2)


def _is_accelerator(device: Any) -> bool:
    return bool(device.platform != "cpu")


class JaxDelivery(Delivery):
    """JAX holds each NumPy array for as long as it reads its memory."""

    def __init__(self, device: Any) -> None:
        if isinstance(device, str):
            platform, _, index = device.partition(":")
            device = jax.local_devices(backend=platform)[int(index or 0)]
        self._device = device
        place = jax.local_devices()[0] if device is None else device
        devices = getattr(place, "device_set", [place])
        self.compact = self.stages_ahead = any(map(_is_accelerator, devices))
        if device is not None:
            gpus = [each.local_hardware_id for each in devices if each.platform == "gpu"]
            self.named_gpu = min(gpus, default=None)

    def array(self, array: Any) -> Any:
        return jax.device_put(array, self._device)

    def rows(self, tensor: _native.Tensor) -> list[Any]:
        # Slicing on the device would compile once for each shape.
        return list(self.array(Delivery().rows(tensor)))

    def output(self, tensor: _native.Tensor) -> Any:
        pixels = super().output(tensor)
        if tensor.table is None:
            return pixels
        dtype, entries, axis = tensor.table
        table = np.frombuffer(entries, numpy_dtype(dtype)).reshape(-1, LEVELS)
        return _compiled_look_up(pixels, table, axis)

"""Applies a trailing normalise to 8-bit pixels on a torch device, with the table's bytes."""

from __future__ import annotations

import torch

from .host import LEVELS, long_name

_SEARCH_STEPS = 60


class DeviceTable:
    """One multiply-add if that gives every entry on this device, and otherwise a gather."""

    def __init__(self, dtype: str, entries: bytes, axis: int, device: torch.device) -> None:
        self._dtype = getattr(torch, long_name(dtype))
        table = torch.frombuffer(bytearray(entries), dtype=self._dtype).view(-1, LEVELS)
        channels = len(table)
        per_channel = (channels,) + (1,) * (-axis - 1)
        self._entries = table.flatten().to(device)
        starts = torch.arange(channels, dtype=torch.int32, device=device) * LEVELS
        self._starts = starts.view(per_channel)

        self._line = None
        if self._dtype.is_floating_point:
            self._line = [each.to(device).view(per_channel) for each in _fit_line(table)]
            levels = torch.arange(LEVELS, device=device).to(torch.uint8)
            every_level = levels.view(-1, 1, 1, 1).expand(-1, *self._image(channels, axis))
            probe = every_level.contiguous()
            if not torch.equal(_bytes(self.apply(probe)), _bytes(self._gather(probe))):
                self._line = None

    @staticmethod
    def _image(channels: int, axis: int) -> list[int]:
        shape = [2, 2, 2]
        shape[axis] = channels
        return shape

    @property
    def is_one_pass(self) -> bool:
        return self._line is not None

    def apply(self, pixels: torch.Tensor) -> torch.Tensor:
        if self._line is None:
            return self._gather(pixels)
        slope, offset = self._line
        result = torch.empty_like(pixels, dtype=self._dtype)
        # It computes in f32, and rounds as it stores. Autocast leaves `out=` alone.
        return torch.addcmul(offset, pixels, slope, out=result)

    def _gather(self, pixels: torch.Tensor) -> torch.Tensor:
        places = (pixels + self._starts).flatten()
        return self._entries.index_select(0, places).view(pixels.shape)


def _bytes(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.flatten().view(torch.uint8)


def _fit_line(table: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Each channel's slope and offset that stay deepest within what rounds to its entries."""
    values, infinity = table.double(), torch.full_like(table, torch.inf)
    low = (values + table.nextafter(-infinity).double()) / 2
    low[values == 0] = 0  # Anything below rounds to a zero with other bytes.
    high = (values + table.nextafter(infinity).double()) / 2
    levels = torch.arange(LEVELS, dtype=torch.float64, device=table.device)

    def offsets(slope: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        rise = slope[:, None] * levels
        return (low - rise).amax(1), (high - rise).amin(1)

    # The room between the least and the most offset is concave in the slope.
    flattest = (low[:, -1] - high[:, 0]) / (LEVELS - 1)
    steepest = (high[:, -1] - low[:, 0]) / (LEVELS - 1)
    for _ in range(_SEARCH_STEPS):
        left, right = flattest.lerp(steepest, 1 / 3), flattest.lerp(steepest, 2 / 3)
        gain = torch.sub(*offsets(left)) - torch.sub(*offsets(right))
        flattest = torch.where(gain >= 0, left, flattest)
        steepest = torch.where(gain <= 0, right, steepest)
    slope = flattest.float()
    return slope, (torch.add(*offsets(slope.double())) / 2).float()

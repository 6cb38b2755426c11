"""Torch tensors: over the client's memory, or uploaded beside the trainer's work."""

from __future__ import annotations

from collections import deque
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch

from .. import _native, _ranks
from .._batch import Batch
from .._errors import JobError
from .host import Delivery, Staged, long_name
from .torch_table import DeviceTable

# Two for each batch. It also bounds the memory of a loop that runs ahead of its GPU.
_MOST_UNFINISHED = 8


def delivery_for(device: Any) -> Delivery:
    device = torch.device("cpu" if device is None else device)
    if device.type != "cuda":
        return TorchDelivery(device)
    if not torch.cuda.is_available():
        raise JobError('torch finds no CUDA device; install its driver, or use device="cpu"')
    index = torch.cuda.current_device() if device.index is None else device.index
    delivery = Uploader(torch.device("cuda", index))
    delivery.named_gpu = device.index
    return delivery


def pinning() -> Delivery:
    return Pinner() if torch.cuda.is_available() else TorchDelivery(torch.device("cpu"))


def _pinned(length: int, device: Any) -> tuple[torch.Tensor, int]:
    # A new thread starts on device 0, and pinning would make a context there.
    with torch.cuda.device(device):
        memory = torch.empty(length, dtype=torch.uint8, device="cpu", pin_memory=True)
    return memory, memory.data_ptr()


def _owned(tensor: _native.Tensor) -> torch.Tensor:
    owner, length = tensor.owner, tensor.nbytes
    return owner if owner.numel() == length else owner[:length]


def _typed(data: torch.Tensor, tensor: _native.Tensor) -> torch.Tensor:
    dtype = tensor.dtype
    return (data if dtype == "u8" else data.view(getattr(torch, long_name(dtype)))).view(tensor.shape)


class TorchDelivery(Delivery):
    def __init__(self, device: torch.device) -> None:
        self._device = device

    def array(self, array: Any) -> torch.Tensor:
        return torch.from_numpy(array).to(self._device)

    def output(self, tensor: _native.Tensor) -> torch.Tensor:
        return _typed(self.array(np.asarray(tensor)), tensor)


class Pinner(TorchDelivery):
    """Batches arrive in pinned memory, and stay there.

    The script may drop one while it is still being copied. Only torch knows when that is done, so the memory
    goes back to torch and not to the client.
    """

    recycles = False

    def __init__(self) -> None:
        super().__init__(torch.device("cpu"))
        self.place = _ranks.own_gpu() % torch.cuda.device_count()
        self.allocator = partial(_pinned, device=self.place)

    def output(self, tensor: _native.Tensor) -> torch.Tensor:
        return _typed(_owned(tensor), tensor)


class Uploader(Delivery):
    """Batches arrive in pinned memory, and a side stream copies them to the device.

    The table is applied on the consumer's stream, so the side stream holds only copies,
    which never queue behind a kernel that waits for its turn on a shared GPU.
    """

    compact = stages_ahead = True

    def __init__(self, device: torch.device) -> None:
        self._device = self.place = device
        self._tables: dict[str, DeviceTable] = {}
        # Events, oldest first, with what must stay out of the client's pool until then.
        self._unfinished: deque[tuple[Any, _native.Batch | None]] = deque()
        self.allocator = partial(_pinned, device=device)

    @cached_property
    def _side(self) -> Any:
        """A stream makes a context on its device, which the script may not have chosen yet."""
        return torch.cuda.Stream(self._device)

    def stage(self, received: _native.Batch) -> Staged:
        self._retire(_MOST_UNFINISHED)
        copied = torch.cuda.Event(blocking=True)
        self._unfinished.append((copied, received))
        with torch.cuda.stream(self._side):
            try:
                uploaded = super().stage(received)()
            finally:
                copied.record(self._side)
        for tensor in received.tensors:
            if tensor.name not in self._tables and tensor.table is not None:
                self._tables[tensor.name] = DeviceTable(*tensor.table, self._device)
        return lambda: self._hand_over(uploaded, copied)

    def array(self, array: Any) -> torch.Tensor:
        return torch.from_numpy(array).pin_memory().to(self._device, non_blocking=True)

    def flags(self, valid: bytearray) -> torch.Tensor | None:
        """Nearly always all are true. Filling those in at the hand-over costs less than an upload."""
        return super().flags(valid) if 0 in valid else None

    def output(self, tensor: _native.Tensor) -> torch.Tensor:
        return _typed(_owned(tensor).to(self._device, non_blocking=True, copy=True), tensor)

    def _hand_over(self, batch: Batch, copied: Any) -> Batch:
        stream = torch.cuda.current_stream(self._device)
        stream.wait_event(copied)
        for output in (*batch, batch.ids, batch.valid):
            for tensor in filter(torch.is_tensor, output if isinstance(output, list) else [output]):
                tensor.record_stream(stream)
        if batch.valid is None:
            batch.valid = torch.ones(batch.ids.shape, dtype=torch.bool, device=self._device)
        for name, table in self._tables.items():
            batch.tensors[name] = table.apply(batch.tensors[name])
        looked_up = torch.cuda.Event(blocking=True)
        looked_up.record(stream)
        self._unfinished.append((looked_up, None))
        return batch

    def _retire(self, most: int) -> None:
        queue = self._unfinished
        while len(queue) > most:
            queue[0][0].synchronize()
            queue.popleft()
        while queue and queue[0][0].query():
            queue.popleft()

    def close(self) -> None:
        self._retire(0)

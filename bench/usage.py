"""Samples the machine's busy cores and some processes' memory while a row runs."""

import os
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from harness import Result

INTERVAL_SECONDS = 0.05
# Memory takes longer to read than the cores' time.
MEMORY_EVERY = 16


def busy_core_seconds() -> float:
    """The time that the machine's cores have worked, the kernel's share included."""
    user, nice, system, _idle, _wait, irq, soft_irq = map(int, Path("/proc/stat").read_text().split()[1:8])
    return (user + nice + system + irq + soft_irq) / os.sysconf("SC_CLK_TCK")


def resident_bytes(leaders: Sequence[int]) -> dict[int, int]:
    """Of these processes and the members of their groups, by id. A shared page counts in each."""
    found = {}
    for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
        with suppress(OSError, IndexError):
            fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
            if pid in leaders or int(fields[2]) in leaders:
                found[pid] = int(fields[21]) * os.sysconf("SC_PAGE_SIZE")
    return found


def gpu_bytes() -> dict[int, int]:
    """What each process holds on the first NVIDIA card. It is empty without a card or nvidia-ml-py."""
    with suppress(Exception):
        import pynvml

        pynvml.nvmlInit()
        card = pynvml.nvmlDeviceGetHandleByIndex(0)
        kinds = [pynvml.nvmlDeviceGetComputeRunningProcesses, pynvml.nvmlDeviceGetGraphicsRunningProcesses]
        return {each.pid: each.usedGpuMemory or 0 for kind in kinds for each in kind(card)}
    return {}


@dataclass
class Usage:
    sides: Mapping[str, Sequence[int]]
    """The leading processes of each side, such as the client."""
    busy: list[tuple[float, float]] = field(default_factory=list)
    memory: list[tuple[float, dict[str, int]]] = field(default_factory=list)

    def sample(self) -> None:
        if len(self.busy) % MEMORY_EVERY == 0:
            held = {side: resident_bytes(leaders) for side, leaders in self.sides.items()}
            sizes = {f"{side}_bytes": sum(each.values()) for side, each in held.items()}
            on_gpu = gpu_bytes()
            sizes["gpu_bytes"] = sum(on_gpu.get(pid, 0) for each in held.values() for pid in each)
            self.memory.append((time.time(), sizes))
        self.busy.append((time.time(), busy_core_seconds()))

    def between(self, start: float, end: float) -> Result:
        """The mean of the cores, and the peaks of memory."""
        times, busy = zip(*self.busy, strict=True)
        before, after = np.interp([start, end], times, busy)
        early = [sizes for when, sizes in self.memory if when < start]
        seen = early[-1:] + [sizes for when, sizes in self.memory if start <= when <= end]
        peaks = {name: max(sizes[name] for sizes in seen) for name in seen[0]}
        return {"cores": float(after - before) / (end - start), **peaks}


@contextmanager
def watch(sides: Mapping[str, Sequence[int]]) -> Iterator[Usage]:
    usage, done = Usage(sides), threading.Event()

    def keep_sampling() -> None:
        while not done.wait(INTERVAL_SECONDS):
            usage.sample()

    usage.sample()
    sampler = threading.Thread(target=keep_sampling)
    sampler.start()
    try:
        yield usage
    finally:
        done.set()
        sampler.join()
        usage.sample()

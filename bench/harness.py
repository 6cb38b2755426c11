"""What the benchmarks share: a cluster of separate processes, and the method of timing."""

import math
import os
import subprocess
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

REPOSITORY = Path(__file__).resolve().parent.parent
CORES = len(os.sched_getaffinity(0))
RUNS = 3
SECONDS = 10.0
WARM_UP_SECONDS = 1.0
START_SECONDS = 60
# The most that a run is lengthened by, so that it ends with a whole window: this, or so many times its length.
OVERTIME_SECONDS = 3.0
OVERTIME_FACTOR = 4

Result = dict[str, Any]
"""A measurement, with the keys of `feedmill bench --json`."""


@dataclass(frozen=True)
class Server:
    pid: int
    address: str
    metrics: str
    is_up: Callable[[], bool]


@contextmanager
def server(
    command: Sequence[str], data: Path | str, variables: Mapping[str, str] | None = None
) -> Iterator[Server]:
    """Starts a coordinator or a worker on free loopback ports."""
    command = [*command, "--listen=127.0.0.1:0", "--data-root", str(data), "--log=warn"]
    environment = {**os.environ, **(variables or {})}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as process:
        patience = threading.Timer(START_SECONDS, process.kill)
        patience.start()
        try:
            ports = {}
            for line in process.stdout or ():
                what, _, address = line.strip().partition(" on ")
                ports[what] = address
                if what == "listening":
                    break
            else:
                raise RuntimeError(f"{' '.join(command)} did not start; it says why on standard error")
            patience.cancel()
            yield Server(process.pid, address, ports.get("metrics", ""), lambda: process.poll() is None)
        finally:
            patience.cancel()
            process.kill()


@dataclass(frozen=True)
class Cluster:
    coordinator: Server
    worker: Server

    @property
    def address(self) -> str:
        return self.coordinator.address


@contextmanager
def cluster(
    data: Path | str, program: Sequence[str] = ("feedmill",), variables: Mapping[str, str] | None = None
) -> Iterator[Cluster]:
    """A coordinator, and a worker that keeps no batch for reuse."""
    with server([*program, "coordinator"], data, variables) as coordinator:
        command = [*program, "worker", "--batch-cache=0", "--coordinator", coordinator.address]
        command += ["--metrics-listen=127.0.0.1:0"]
        with server(command, data, variables) as worker:
            yield Cluster(coordinator, worker)


def measure(
    batch_sizes: Iterable[int],
    seconds: float,
    runs: int,
    synchronize: Callable[[], None] = lambda: None,
    stride: int = 1,
    window: int = 0,
) -> Result:
    """Times an endless iterable that takes a batch at each step and yields its number of images.

    Its first step should open the loader. Where batches come in bursts of `stride`, runs are whole bursts.
    A loader that works `window` batches ahead may deliver those in one burst too. So the warm-up takes the
    first window, and a run goes on to a whole number of them, within its overtime.
    """
    batches = iter(batch_sizes)
    waits: list[float] = []
    overtime = min(OVERTIME_SECONDS, OVERTIME_FACTOR * seconds)

    def run(duration: float, is_whole: Callable[[int], bool]) -> float:
        images, before, started = 0, len(waits), time.perf_counter()
        while time.perf_counter() - started < duration + (0 if is_whole(len(waits) - before) else overtime):
            for _ in range(stride):
                asked = time.perf_counter()
                images += next(batches)
                waits.append(time.perf_counter() - asked)
        synchronize()
        return images / (time.perf_counter() - started)

    opened = time.perf_counter()
    next(batches)
    synchronize()
    first_batch = time.perf_counter() - opened
    run(min(seconds / 3, WARM_UP_SECONDS), lambda taken: taken >= window)
    waits.clear()
    started_at = time.time()
    rates = [run(seconds, lambda taken: taken % max(window, 1) == 0) for _ in range(runs)]
    ended_at = time.time()
    waits.sort()
    return {
        "samples_per_second": sorted(rates)[(runs - 1) // 2],
        "runs": rates,
        "first_batch_seconds": first_batch,
        "median_wait_seconds": waits[math.ceil(len(waits) * 0.5) - 1],
        "p99_wait_seconds": waits[math.ceil(len(waits) * 0.99) - 1],
        "started_at": started_at,
        "ended_at": ended_at,
    }

"""Feedmill through each of its own clients."""

import itertools
import json
import subprocess
import time
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import numpy as np
from consumer import Batches, consume, pushed_batches
from harness import Result
from rows import DEFAULT_PREFETCH, Trial

TIMEOUT_SECONDS = 60
CALLS_IN_FLIGHT = 8


def cli(trial: Trial) -> Result:
    command = [*trial.program, "bench", trial.pipeline, "--json", f"--data={trial.data}"]
    command += [f"--coordinator={trial.coordinator}", f"--batch-size={trial.row.batch_size}"]
    command += [f"--seconds={trial.seconds}", f"--runs={trial.runs}"]
    command += [] if trial.prefetch == DEFAULT_PREFETCH else [f"--prefetch={trial.prefetch}"]
    result: Result = json.loads(output_of(command if trial.row.checks else [*command, "--no-check"]))
    return result


def engine(trial: Trial) -> Result:
    command = [trial.engine_rate, trial.pipeline, trial.data, str(trial.row.batch_size), str(trial.seconds)]
    report, now = output_of(command), time.time()
    rate = float(report.split()[0])
    return {"samples_per_second": rate, "stages": report, "started_at": now - trial.seconds, "ended_at": now}


def output_of(command: list[str]) -> str:
    finished = subprocess.run(command, capture_output=True, text=True, check=False)
    if finished.returncode:
        raise RuntimeError(f"exit status {finished.returncode}: {finished.stderr.strip()[-500:]}")
    return finished.stdout


def open_loader(trial: Trial, device: str | None, rank: int = 0) -> Any:
    import feedmill

    return feedmill.Loader(
        feedmill.Pipeline.load(trial.pipeline),
        trial.data,
        trial.row.batch_size,
        seed=0,
        device=device,
        drop_last=True,
        rank=rank,
        world_size=trial.row.ranks,
        prefetch=None if trial.prefetch == DEFAULT_PREFETCH else trial.window,
        coordinator=trial.coordinator,
        timeout=TIMEOUT_SECONDS,
    )


def endless(loader: Any) -> Iterator[Any]:
    while True:
        yield from loader


def loader_batches(trial: Trial, device: str | None) -> Batches:
    """Several ranks take their batches in turn, as ranks that step together do."""
    with ExitStack() as stack:
        loaders = [stack.enter_context(open_loader(trial, device, rank)) for rank in range(trial.row.ranks)]
        for rank in itertools.cycle(map(endless, loaders)):
            yield next(rank)


def numpy(trial: Trial) -> Result:
    return consume(trial, loader_batches(trial, None))


def device(trial: Trial) -> Result:
    result = consume(trial, loader_batches(trial, trial.device), in_torch=True)
    if trial.row.checks:
        trial = replace(trial, prefetch=1)
        with open_loader(trial, trial.device) as on_device, open_loader(trial, None) as on_host:
            for uploaded, received in itertools.islice(zip(on_device, on_host, strict=True), 3):
                if not all(map(np.array_equal, uploaded.to("cpu"), received)):
                    raise RuntimeError("a batch on the device differs from the same one on the host")
                result["batches_checked"] = result.get("batches_checked", 0) + 1
    return result


def push(trial: Trial) -> Result:
    """Single images go one at a time and come back to the host. Batches overlap, and go to the device."""
    import feedmill

    files, is_single = pushed_batches(trial), trial.row.batch_size == 1

    def batches() -> Batches:
        pipeline, where = feedmill.Pipeline.load(trial.pipeline), None if is_single else trial.device
        with (
            feedmill.Transformer(
                pipeline, device=where, coordinator=trial.coordinator, timeout=TIMEOUT_SECONDS
            ) as transform,
            ThreadPoolExecutor(CALLS_IN_FLIGHT) as pool,
        ):
            if is_single:
                yield from map(transform, files)
            calls: deque[Future[Any]] = deque()
            for each in files:
                calls.append(pool.submit(transform, each))
                if len(calls) == CALLS_IN_FLIGHT:
                    yield calls.popleft().result()

    return consume(trial, batches(), in_torch=not is_single)

"""Feedmill through each of its interfaces."""

import itertools
import json
import subprocess
import time
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from consumer import Batches, consume, pushed_batches
from harness import Result
from rows import DEFAULT_PREFETCH, Trial

TIMEOUT_SECONDS = 60
CALLS_IN_FLIGHT = 8
# The numbers of feedmill.v1.DataType.
RELAYED_TYPES = {1: "u1", 2: "<i8", 3: "<f2", 4: "<f4"}


def cli(trial: Trial) -> Result:
    command = [*trial.program, "bench", trial.pipeline, "--json", f"--data={trial.data}"]
    command += [f"--coordinator={trial.coordinator}", f"--batch-size={trial.row.batch_size}"]
    command += [f"--seconds={trial.seconds}", f"--runs={trial.runs}"]
    command += [] if trial.prefetch == DEFAULT_PREFETCH else [f"--prefetch={trial.prefetch}"]
    result: Result = json.loads(output_of(command if trial.row.checks else [*command, "--no-check"]))
    return {**result, "ended_at": result["started_at"] + trial.seconds * trial.runs}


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
        device=device,
        drop_last=True,
        rank=rank,
        world_size=trial.row.ranks,
        prefetch=None
        if trial.prefetch == DEFAULT_PREFETCH
        else max(trial.prefetch // trial.row.batch_size, 1),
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


def relay(trial: Trial) -> Result:
    import grpc

    def batches() -> Batches:
        messages = reflected_messages(channel, "feedmill.v1.Coordinator")
        Request, Response = messages["feedmill.v1.RelayRequest"], messages["feedmill.v1.RelayResponse"]
        call = channel.unary_stream(
            "/feedmill.v1.Coordinator/Relay", Request.SerializeToString, Response.FromString
        )
        job = {"dataset": {"location": trial.data}, "batch_size": trial.row.batch_size}
        for response in call(
            Request(stored_pipeline=Path(trial.pipeline).read_bytes(), job=job, epochs=1 << 20)
        ):
            if response.HasField("batch"):
                headers = response.batch.tensors
                tensors = {each.name: np.empty(each.shape, RELAYED_TYPES[each.dtype]) for each in headers}
            elif response.HasField("chunk"):
                chunk, data = response.chunk, response.chunk.data
                flat = tensors[chunk.tensor].reshape(-1).view(np.uint8).data
                flat[chunk.offset : chunk.offset + len(data)] = data
                if chunk.ends_batch:
                    yield tuple(tensors.values())

    with closing(grpc.insecure_channel(trial.coordinator, [("grpc.enable_http_proxy", 0)])) as channel:
        return consume(trial, batches())


def reflected_messages(channel: Any, service: str) -> dict[str, Any]:
    """Asks the server for its message classes, which needs neither protoc nor generated code."""
    from google.protobuf import descriptor_pb2, empty_pb2, message_factory, unknown_fields

    def field(message: bytes, number: int) -> list[bytes]:
        fields = unknown_fields.UnknownFieldSet(empty_pb2.Empty.FromString(message))
        return [each.data for each in fields if each.field_number == number]

    def fetch(number: int, name: str) -> None:
        """The request's field 3 names a file, and 4 a symbol. The answer's field 4 lists descriptors."""
        (answer,) = ask(iter([bytes([number << 3 | 2, len(name)]) + name.encode()]))
        file = descriptor_pb2.FileDescriptorProto.FromString(field(field(answer, 4)[0], 1)[0])
        files[file.name] = file
        for dependency in file.dependency:
            if dependency not in files:
                fetch(3, dependency)

    ask = channel.stream_stream("/grpc.reflection.v1.ServerReflection/ServerReflectionInfo")
    files: dict[str, Any] = {}
    fetch(4, service)
    return dict(message_factory.GetMessages(list(files.values())))

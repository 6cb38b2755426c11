"""Feedmill through the relay, with grpcio's default options and the loop of docs/grpc.md."""

import itertools
import multiprocessing
import os
from contextlib import ExitStack
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import grpc
import numpy as np
from consumer import Batches, consume
from harness import Result
from rows import Trial

# The numbers of feedmill.v1.DataType.
RELAYED_TYPES = {1: "u1", 2: "<i8", 3: "<f2", 4: "<f4"}


def relay(trial: Trial) -> Result:
    return consume(trial, relayed(trial)) if trial.row.ranks == 1 else in_processes(trial)


def relay_compact(trial: Trial) -> Result:
    return consume(trial, relayed(trial, compact=True))


def authorization() -> list[tuple[str, str]]:
    """With the token that matrix.py gives its servers."""
    return [("authorization", f"Bearer {os.environ['FEEDMILL_TOKEN']}")]


def relayed(trial: Trial, rank: int = 0, compact: bool = False) -> Batches:
    """Each batch overwrites the one before."""
    # Once glibc has freed so large a block, it keeps the messages' memory, and does not fault it in anew.
    bytes(30 << 20)
    with grpc.insecure_channel(trial.coordinator, [("grpc.enable_http_proxy", 0)]) as channel:
        messages = reflected_messages(channel, "feedmill.v1.Coordinator")
        Request, Response = messages["feedmill.v1.RelayRequest"], messages["feedmill.v1.RelayResponse"]
        call = channel.unary_stream(
            "/feedmill.v1.Coordinator/Relay", Request.SerializeToString, Response.FromString
        )
        job = {"dataset": {"location": trial.data}, "batch_size": trial.row.batch_size}
        job |= {"rank": rank, "world_size": trial.row.ranks}
        pipeline = Path(trial.pipeline).read_bytes()
        tensors: dict[str, Any] = {}
        request = Request(stored_pipeline=pipeline, job=job, epochs=1 << 20, compact=compact)
        for response in call(request, metadata=authorization()):
            if response.HasField("batch"):
                for each in response.batch.tensors:
                    if each.name not in tensors or tensors[each.name].shape != tuple(each.shape):
                        tensors[each.name] = np.empty(each.shape, RELAYED_TYPES[each.dtype])
            elif response.HasField("chunk"):
                chunk, data = response.chunk, response.chunk.data
                flat = tensors[chunk.tensor].reshape(-1).view(np.uint8).data
                flat[chunk.offset : chunk.offset + len(data)] = data
                if chunk.ends_batch:
                    yield tuple(tensors.values())


def in_processes(trial: Trial) -> Result:
    """Each rank has a process, as in training. Their batches are counted in turn."""
    context, pipes = multiprocessing.get_context("spawn"), []
    with ExitStack() as stack:
        for rank in range(trial.row.ranks):
            ours, theirs = context.Pipe()
            process = context.Process(target=run_rank, args=(trial, rank, theirs))
            process.start()
            stack.callback(process.join)
            stack.callback(process.kill)
            theirs.close()
            pipes.append(stack.enter_context(ours))
        for pipe in pipes:
            pipe.recv()

        def batches() -> Batches:
            for pipe in pipes:
                pipe.send(None)
            for pipe in itertools.cycle(pipes):
                rows = pipe.recv()
                pipe.send(None)
                yield (range(rows),)

        return consume(trial, batches())


def run_rank(trial: Trial, rank: int, pipe: Connection) -> None:
    """Says that it has started and then each batch's rows, and goes on when it is answered."""
    for rows in itertools.chain([0], (len(batch[0]) for batch in relayed(trial, rank))):
        pipe.send(rows)
        pipe.recv()


def reflected_messages(channel: Any, service: str) -> dict[str, Any]:
    """Asks the server for its message classes, which needs neither protoc nor generated code."""
    from google.protobuf import descriptor_pb2, empty_pb2, message_factory, unknown_fields

    def field(message: bytes, number: int) -> list[bytes]:
        fields = unknown_fields.UnknownFieldSet(empty_pb2.Empty.FromString(message))
        return [each.data for each in fields if each.field_number == number]

    def fetch(number: int, name: str) -> None:
        """The request's field 3 names a file, and 4 a symbol. The answer's field 4 lists descriptors."""
        (answer,) = ask(iter([bytes([number << 3 | 2, len(name)]) + name.encode()]), metadata=authorization())
        file = descriptor_pb2.FileDescriptorProto.FromString(field(field(answer, 4)[0], 1)[0])
        files[file.name] = file
        for dependency in file.dependency:
            if dependency not in files:
                fetch(3, dependency)

    ask = channel.stream_stream("/grpc.reflection.v1.ServerReflection/ServerReflectionInfo")
    files: dict[str, Any] = {}
    fetch(4, service)
    return dict(message_factory.GetMessages(list(files.values())))

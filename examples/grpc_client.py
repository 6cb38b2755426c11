"""Receives an epoch from a coordinator with nothing of Feedmill but its .proto files.

pip install grpcio grpcio-tools
python examples/grpc_client.py 127.0.0.1:7700 examples/imagenet-val.json /data/imagenet/val
"""

import argparse
import os
import tempfile
import zlib
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import grpc
from google.protobuf import descriptor_pb2, message_factory
from grpc_tools import protoc

PROTO = Path(__file__).resolve().parent.parent / "proto"


def message_classes() -> dict[str, Any]:
    """Compiles to descriptors, since generated modules would clash with an installed `feedmill` package."""
    with tempfile.NamedTemporaryFile() as compiled:
        options = [f"--proto_path={PROTO}", "--include_imports", f"--descriptor_set_out={compiled.name}"]
        if protoc.main(["protoc", *options, "feedmill/v1/coordinator.proto"]) != 0:
            raise SystemExit(f"cannot compile the files under {PROTO}")
        files = descriptor_pb2.FileDescriptorSet.FromString(compiled.read()).file
    return dict(message_factory.GetMessages(files))


def batches(
    channel: grpc.Channel, token: str | None, **request: Any
) -> Iterator[tuple[Any, dict[str, memoryview]]]:
    """Each batch's header, which has the types and shapes, and the bytes of its tensors by name.

    Fresh pages cost more than the copies into them, so each batch overwrites the one before.
    """
    # Once glibc has freed so large a block, it also keeps the messages' memory.
    bytes(30 << 20)
    messages = message_classes()
    Request, Response = messages["feedmill.v1.RelayRequest"], messages["feedmill.v1.RelayResponse"]
    relay = channel.unary_stream(
        "/feedmill.v1.Coordinator/Relay", Request.SerializeToString, Response.FromString
    )
    tensors: dict[str, bytearray] = defaultdict(bytearray)
    metadata = [("authorization", f"Bearer {token}")] if token else []
    for response in relay(Request(**request), metadata=metadata):
        if response.HasField("batch"):
            header, lengths = response.batch, {}
        elif response.HasField("chunk"):
            chunk, data = response.chunk, response.chunk.data
            lengths[chunk.tensor] = end = chunk.offset + len(data)
            if len(tensors[chunk.tensor]) < end:
                tensors[chunk.tensor] = tensors[chunk.tensor] + bytes(2 * end)
            memoryview(tensors[chunk.tensor])[chunk.offset : end] = data
            if chunk.ends_batch:
                yield header, {name: memoryview(tensors[name])[:end] for name, end in lengths.items()}


def read_token(file: Path | None, coordinator: str) -> str | None:
    """The token that this user's servers have made goes to no other machine."""
    own = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "feedmill/token")
    if not file and coordinator.startswith(("127.0.0.1:", "localhost:")) and own.exists():
        file = own
    return file.read_text(encoding="utf-8-sig").strip() if file else None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("coordinator", metavar="HOST:PORT")
    parser.add_argument("pipeline", type=Path)
    parser.add_argument("data", help="an absolute path or a URL, as the cluster sees it")
    parser.add_argument("--batch-size", type=int, default=256)
    parser.add_argument(
        "--token-file", type=Path, help="by default, on loopback, the one that your servers made"
    )
    args = parser.parse_args()

    job = {"dataset": {"location": args.data}, "batch_size": args.batch_size}
    token = read_token(args.token_file, args.coordinator)
    with grpc.insecure_channel(args.coordinator) as channel:
        for header, tensors in batches(channel, token, stored_pipeline=args.pipeline.read_bytes(), job=job):
            for tensor in header.tensors:
                print(tensor.name, list(tensor.shape), f"crc32 {zlib.crc32(tensors[tensor.name]):08x}")


if __name__ == "__main__":
    main()

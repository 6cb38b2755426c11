"""An S3 server on loopback, and a proxy that makes it seem far away."""

import asyncio
import json
import multiprocessing
import os
import socket
import subprocess
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path

HOST = "127.0.0.1"
KEYS = {"AWS_ACCESS_KEY_ID": "feedmill", "AWS_SECRET_ACCESS_KEY": "only-for-benchmarks"}
ROLES = ["s3", "master", "volume", "filer"]
START_SECONDS = 90
PIECE_BYTES = 1 << 20


@dataclass(frozen=True)
class Seaweed:
    s3_port: int
    filer_port: int

    def upload(self, folder: Path, bucket: str) -> None:
        """Goes through the server's own interface, which needs no signature, and waits until it is up."""

        def put(path: Path) -> None:
            deadline = time.monotonic() + START_SECONDS
            while time.monotonic() < deadline:
                with suppress(OSError), closing(HTTPConnection(HOST, self.filer_port)) as filer:
                    filer.request("PUT", f"/buckets/{bucket}/{path.relative_to(folder)}", path.read_bytes())
                    if filer.getresponse().status < 300:
                        return
                time.sleep(0.2)
            raise TimeoutError(f"SeaweedFS does not take {path}")

        first, *rest = (path for path in folder.rglob("*") if path.is_file())
        put(first)
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(put, rest))


@contextmanager
def seaweed(weed: Path, folder: Path) -> Iterator[Seaweed]:
    folder.mkdir()
    key, secret = KEYS.values()
    identity = {"name": key, "credentials": [{"accessKey": key, "secretKey": secret}], "actions": ["Admin"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    with ExitStack() as taken:
        ports = {
            role: [taken.enter_context(socket.create_server((HOST, 0))).getsockname()[1] for _ in range(2)]
            for role in ROLES
        }
    command = [str(weed.resolve()), "server", "-dir=.", f"-ip={HOST}", f"-ip.bind={HOST}", "-s3"]
    command += ["-master.telemetry=false", "-master.peers=none", "-master.volumeSizeLimitMB=1024"]
    command += ["-volume.max=64", "-volume.minFreeSpace=0", "-s3.config=s3.json", "-s3.port.iceberg=0"]
    command += ["-s3.localSocket=s3.sock", "-filer.localSocket=filer.sock"]
    for role, (port, grpc_port) in ports.items():
        command += [f"-{role}.port={port}", f"-{role}.port.grpc={grpc_port}"]
    home = {"HOME": str(folder), "TMPDIR": str(folder)}
    with subprocess.Popen(
        command, cwd=folder, env=home, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as server:
        try:
            yield Seaweed(ports["s3"][0], ports["filer"][0])
        finally:
            server.kill()
            # No flag moves these sockets into the server's folder.
            for role, (_, grpc_port) in ports.items():
                Path(f"/tmp/seaweedfs-{role}-grpc-{grpc_port}.sock").unlink(missing_ok=True)


@contextmanager
def delaying_proxy(port: int, seconds: float) -> Iterator[int]:
    """Gives a port that leads to `port`, and holds each request back for `seconds`."""
    with socket.create_server((HOST, 0), backlog=4096) as listener, ExitStack() as stack:
        for _ in range(max(1, (os.cpu_count() or 1) // 4)):
            process = multiprocessing.get_context("fork").Process(
                target=_serve, args=(listener, port, seconds)
            )
            process.start()
            stack.callback(process.join)
            stack.callback(process.kill)
        yield listener.getsockname()[1]


def _serve(listener: socket.socket, port: int, seconds: float) -> None:
    async def forward(reader: asyncio.StreamReader, writer: asyncio.StreamWriter, delay: float) -> None:
        # A request without a body arrives in one piece, and the next only after its answer.
        with suppress(OSError), closing(writer):
            while piece := await reader.read(PIECE_BYTES):
                await asyncio.sleep(delay)
                writer.write(piece)
                await writer.drain()

    async def connect(requests: asyncio.StreamReader, client: asyncio.StreamWriter) -> None:
        with suppress(OSError), closing(client):
            answers, server = await asyncio.open_connection(HOST, port, limit=PIECE_BYTES)
            await asyncio.gather(forward(requests, server, seconds), forward(answers, client, 0))

    async def serve() -> None:
        await (await asyncio.start_server(connect, sock=listener, backlog=4096)).serve_forever()

    asyncio.run(serve())

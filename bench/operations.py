"""Measures what faults, shared work and TLS cost the training recipe, with separate processes on loopback.

    cargo build --release
    python bench/operations.py PHOTOS --program target/release/feedmill

stalls  the longest wait for a batch when one of two workers is killed or frozen, or one of two coordinators killed
sweep   the samples that two workers' engines prepare for four identical jobs, against one job's
tls     the rate without and with a token and mutual TLS; it needs the openssl program

On a CPU, give tiny images and a --pipeline with a tiny output. coordinator/examples/scale.rs measures the coordinator.
"""

import argparse
import json
import os
import secrets
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest.mock import patch

from harness import REPOSITORY, RUNS, SECONDS, Server, cluster, server
from inputs import FILES, copy_photos
from stages import counters


@dataclass(frozen=True)
class Fleet:
    coordinators: str
    first_coordinator: Server
    workers: list[Server]


@dataclass(frozen=True)
class Bench:
    program: str
    pipeline: Path
    data: Path
    batch_size: int
    seconds: int

    @contextmanager
    def fleet(self) -> Iterator[Fleet]:
        """Two coordinators, and two workers."""
        with ExitStack() as stack:

            def start(*args: str) -> Server:
                return stack.enter_context(
                    server([self.program, *args, "--metrics-listen=127.0.0.1:0"], self.data)
                )

            state = stack.enter_context(tempfile.TemporaryDirectory())
            coordinators = [start("coordinator", "--state", state) for _ in range(2)]
            addresses = ",".join(each.address for each in coordinators)
            workers = [start("worker", "--coordinator", addresses) for _ in range(2)]
            yield Fleet(addresses, coordinators[0], workers)

    def client(self, command: str, coordinators: str, *flags: str) -> "subprocess.Popen[bytes]":
        job = [str(self.pipeline), "--data", str(self.data), "--batch-size", str(self.batch_size)]
        arguments = [self.program, command, *job, "--coordinator", coordinators, *flags]
        return subprocess.Popen(arguments, stdout=subprocess.PIPE)

    def timed(self, coordinators: str, seconds: int, runs: int) -> "subprocess.Popen[bytes]":
        return self.client("bench", coordinators, "--json", f"--seconds={seconds}", f"--runs={runs}")

    def status(self, coordinators: str) -> Any:
        return json.loads(
            subprocess.check_output([self.program, "status", "--json", "--coordinator", coordinators])
        )


def output(client: "subprocess.Popen[bytes]") -> bytes:
    printed, _ = client.communicate()
    if client.returncode:
        raise subprocess.CalledProcessError(client.returncode, client.args)
    return printed


def stall(bench: Bench, victim: str, fault: signal.Signals | None) -> float:
    with bench.fleet() as fleet:
        client = bench.timed(fleet.coordinators, bench.seconds + 5, runs=1)
        while client.poll() is None and not any(
            job["step"] or job["epoch"] for job in bench.status(fleet.coordinators)["jobs"]
        ):
            time.sleep(0.2)
        # Past the client's warm-up.
        time.sleep(4)
        if fault:
            os.kill((fleet.workers[0] if victim == "worker" else fleet.first_coordinator).pid, fault)
        return float(json.loads(output(client))["longest_wait_seconds"])


def stalls(bench: Bench) -> None:
    for name, victim, fault in [
        ("no fault", "", None),
        ("a worker killed", "worker", signal.SIGKILL),
        ("a worker frozen", "worker", signal.SIGSTOP),
        ("the coordinator in use killed", "coordinator", signal.SIGKILL),
    ]:
        waits = ", ".join(f"{stall(bench, victim, fault):.2f}" for _ in range(RUNS))
        print(f"longest wait with {name}: {waits} s", flush=True)


def sweep(bench: Bench, epochs: int) -> None:
    work = []
    for jobs in (1, 4):
        with bench.fleet() as fleet:
            for client in [
                bench.client("run", fleet.coordinators, f"--epochs={epochs}") for _ in range(jobs)
            ]:
                output(client)
            work.append(sum(counters(worker.metrics)["samples"]["engine"] for worker in fleet.workers))
    print(
        f"one job: {work[0]:,.0f} samples in the engines; four: {work[1]:,.0f}, or {work[1] / work[0]:.2f}x"
    )


def mutual_tls(folder: str) -> dict[str, str]:
    """The variables for a token, and for one certificate that servers and clients share."""
    new = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc"
    leaf = "-addext subjectAltName=DNS:feedmill -addext basicConstraints=critical,CA:false"
    for command in [
        f"{new} -subj /CN=feedmill-ca -keyout ca.key -out ca.pem",
        f"{new} -subj /CN=feedmill -keyout key.pem -out cert.pem -CA ca.pem -CAkey ca.key {leaf}",
    ]:
        subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
    files = {"CA": "ca", "CLIENT_CA": "ca", "CERT": "cert", "KEY": "key"}
    variables = {f"FEEDMILL_TLS_{name}": f"{folder}/{file}.pem" for name, file in files.items()}
    return variables | {"FEEDMILL_TLS_NAME": "feedmill", "FEEDMILL_TOKEN": secrets.token_hex(32)}


def tls(bench: Bench) -> None:
    with tempfile.TemporaryDirectory() as folder:
        for name, variables in [("in clear text", {}), ("with a token and mutual TLS", mutual_tls(folder))]:
            with patch.dict(os.environ, variables), cluster(bench.data, [bench.program]) as servers:
                result = json.loads(output(bench.timed(servers.address, bench.seconds, RUNS)))
            print(
                f"{name}: {result['samples_per_second']:,.0f} images/s (runs: {result['runs']})", flush=True
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("photos", type=Path, help="a folder of JPEGs, which are copied to make the dataset")
    parser.add_argument("--only", choices=["stalls", "sweep", "tls"])
    parser.add_argument("--program", default="feedmill")
    parser.add_argument("--pipeline", type=Path, default=REPOSITORY / "examples/imagenet-train.json")
    parser.add_argument("--files", type=int, default=FILES)
    parser.add_argument("--batch-size", type=int, default=256)
    parser.add_argument("--seconds", type=int, default=int(SECONDS))
    parser.add_argument("--epochs", type=int, default=15, help="of each job in the sweep")
    args = parser.parse_args()

    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(
            args.program,
            args.pipeline,
            copy_photos(args.photos, Path(scratch), args.files),
            args.batch_size,
            args.seconds,
        )
        if args.only in (None, "stalls"):
            stalls(bench)
        if args.only in (None, "sweep"):
            sweep(bench, args.epochs)
        if args.only in (None, "tls"):
            tls(bench)


if __name__ == "__main__":
    main()

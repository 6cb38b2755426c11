"""The processes that rows share. Each starts when it is first needed, and again after it has failed."""

import argparse
import sys
import time
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path

from harness import OVERTIME_SECONDS, Cluster, Result, cluster
from hosts import Host, kind_for
from object_store import HOST, KEYS, Seaweed, delaying_proxy, seaweed
from rows import Row, Trial
from stages import counters, profile
from usage import watch

IMPORT_SECONDS = 120
DELAY_SECONDS = 0.05
BUCKET = "bucket"
# What a trial takes beyond its runs, at the least.
SETUP_SECONDS = 2
# Trainers first choose their kernels.
TRAINER_PATIENCE = 3


class Rig(ExitStack):
    def __init__(self, args: argparse.Namespace, scratch: Path, deadline: float) -> None:
        super().__init__()
        self.data = scratch / "data"
        self.program = [args.program] if args.program else [sys.executable, "-m", "feedmill"]
        self._args, self._scratch, self._deadline = args, scratch, deadline
        self._hosts: dict[str, Host] = {}
        self._cluster: Cluster | None = None
        self._cluster_life = self.enter_context(ExitStack())
        self._store: Seaweed | None = None
        self._uploaded: set[str] = set()

    def _left(self) -> float:
        return self._deadline - time.monotonic()

    def start_hosts(self, kinds: Iterable[str]) -> None:
        for kind in set(kinds) - set(self._hosts):
            self._hosts[kind] = Host(kind, self._args.device)
            self.callback(self._hosts[kind].stop)

    def wait_for_hosts(self) -> None:
        """So that no import runs beside a row."""
        for host in self._hosts.values():
            with suppress(OSError):
                host.wait_until_ready(min(IMPORT_SECONDS, self._left()))

    def run(self, trial: Trial) -> Result:
        """Gives the figures, or the error."""
        if trial.seconds * trial.runs + SETUP_SECONDS > self._left():
            return {"error": "no time was left within --budget"}
        try:
            with ExitStack() as own:
                return self._run(trial, own)
        except Exception as error:  # noqa: BLE001
            return {"error": f"{type(error).__name__}: {error}"}

    def _run(self, trial: Trial, own: ExitStack) -> Result:
        row, kind, variables = trial.row, kind_for(trial.row), {}
        if "s3" in row.cluster:
            variables = self._reach_store(row, own)
            trial = replace(trial, data=f"s3://{BUCKET}/{row.data}")
        self.start_hosts([kind])
        host = self._hosts[kind]
        sides, metrics = {"client": [host.pid]}, ""
        if row.is_ours and row.way != "engine":
            servers = self._cluster_for(trial, variables, own)
            trial = replace(trial, coordinator=servers.address)
            sides |= {"coordinator": [servers.coordinator.pid], "worker": [servers.worker.pid]}
            metrics = servers.worker.metrics

        patience = (trial.seconds + OVERTIME_SECONDS) * trial.runs + self._args.patience * (
            TRAINER_PATIENCE if row.trains else 1
        )
        try:
            host.wait_until_ready(min(IMPORT_SECONDS, self._left()))
            before = counters(metrics) if metrics else {}
            with watch(sides) as usage:
                result = host.run(trial, variables, min(patience, self._left()))
            if metrics and "error" not in result:
                result |= profile(before, counters(metrics))
        except OSError:
            self._hosts.pop(kind).stop()
            if row.is_ours:
                self._stop_cluster()
            raise
        if "error" not in result:
            return {**result, **usage.between(result["started_at"], result["ended_at"])}
        # Such an error stays with its process.
        if "cuda" in result["error"].lower():
            self._hosts.pop(kind).stop()
        return result

    def _cluster_for(self, trial: Trial, variables: dict[str, str], own: ExitStack) -> Cluster:
        if trial.row.cluster == "no-gpu":
            driver = {"VK_DRIVER_FILES": self._args.cpu_driver} if self._args.cpu_driver else {}
            variables = {"FEEDMILL_ADAPTER": "llvmpipe", "FEEDMILL_REQUIRE_GPU": "false", **driver}
        elif self._args.device == "cuda":
            variables = {"FEEDMILL_REQUIRE_GPU": "true", **variables}
        if trial.row.cluster != "shared":
            return own.enter_context(cluster(trial.data, self.program, variables))
        if not (self._cluster and self._cluster.coordinator.is_up() and self._cluster.worker.is_up()):
            self._stop_cluster()
            self._cluster = self._cluster_life.enter_context(cluster(self.data, self.program, variables))
        return self._cluster

    def _stop_cluster(self) -> None:
        self._cluster_life.close()
        self._cluster = None

    def _reach_store(self, row: Row, own: ExitStack) -> dict[str, str]:
        """The variables with which a process finds the row's dataset in SeaweedFS, on loopback."""
        self._store = self._store or self.enter_context(seaweed(self._args.weed, self._scratch / "store"))
        if row.data not in self._uploaded:
            self._store.upload(self.data / row.data, f"{BUCKET}/{row.data}")
            self._uploaded.add(row.data)
        port = self._store.s3_port
        if row.cluster == "far-s3":
            port = own.enter_context(delaying_proxy(port, DELAY_SECONDS))
        local = {
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_REGION": "us-east-1",
            "NO_PROXY": HOST,
            "no_proxy": HOST,
        }
        return {**KEYS, **local, "AWS_ENDPOINT_URL": f"http://{HOST}:{port}"}

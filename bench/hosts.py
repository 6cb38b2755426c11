"""Runs rows in long-lived child processes, so that imports are paid once, and a crash or a hang costs one row."""

import importlib
import multiprocessing
import os
import signal
import traceback
import warnings
from contextlib import suppress
from multiprocessing.connection import Connection

from harness import Result
from rows import Row, Trial

# What each kind of process imports at its start. Rows share one only if they need the same libraries,
# which count as their memory.
IMPORTS = {
    "plain": ["interfaces", "feedmill", "plain_grpc"],
    "torch": ["interfaces", "feedmill", "torch"],
    "torchvision": ["torch_peers"],
    "drop-in": ["drop_in"],
    "dali": ["dali_peers"],
    "all": ["interfaces", "feedmill", "torch_peers", "dali_peers", "nvidia.dali.plugin.pytorch", "timm.data"],
}
# The module of each way's function, its kind of process, and its name for people.
WAYS = {
    "cli": ("interfaces", "plain", "Feedmill"),
    "engine": ("interfaces", "plain", "Feedmill"),
    "numpy": ("interfaces", "plain", "Feedmill"),
    "relay": ("plain_grpc", "plain", "Feedmill"),
    "relay-compact": ("plain_grpc", "plain", "Feedmill"),
    "device": ("interfaces", "torch", "Feedmill"),
    "push": ("interfaces", "torch", "Feedmill"),
    "data-loader": ("torch_peers", "torchvision", "DataLoader"),
    "drop-in": ("drop_in", "drop-in", "Feedmill"),
    "drop-in-host": ("drop_in", "drop-in", "Feedmill"),
    "stock": ("drop_in", "torchvision", "DataLoader"),
    "pillow": ("torch_peers", "torchvision", "torchvision"),
    "dali": ("dali_peers", "dali", "DALI"),
    "dali-to-host": ("dali_peers", "dali", "DALI"),
    "dali-push": ("dali_peers", "dali", "DALI"),
    "dali-torch": ("dali_peers", "all", "DALI"),
    "dali-timm": ("dali_peers", "all", "DALI and timm"),
    "no-loader": ("consumer", "all", "no loader"),
}


def kind_for(row: Row) -> str:
    return "all" if row.trains else WAYS[row.way][1]


class Host:
    def __init__(self, kind: str, device: str) -> None:
        context = multiprocessing.get_context("spawn")
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(target=serve, args=(theirs, kind, device))
        self._process.start()
        theirs.close()
        self.pid, self._is_ready = self._process.pid or 0, False

    def wait_until_ready(self, seconds: float) -> None:
        if not self._is_ready:
            self._answer(seconds)
            self._is_ready = True

    def run(self, trial: Trial, variables: dict[str, str], seconds: float) -> Result:
        self._pipe.send((trial, variables))
        return self._answer(seconds)

    def _answer(self, seconds: float) -> Result:
        if not self._pipe.poll(max(seconds, 0)):
            raise TimeoutError(f"no answer within {seconds:.0f} s")
        try:
            answer: Result = self._pipe.recv()
        except (EOFError, OSError):
            self._process.join(1)
            raise ChildProcessError(f"its process ended with status {self._process.exitcode}") from None
        return answer

    def stop(self) -> None:
        with suppress(ProcessLookupError):
            os.killpg(self.pid, signal.SIGKILL)
        self._process.kill()
        self._process.join(5)


def serve(pipe: Connection, kind: str, device: str) -> None:
    # Its children end with it.
    os.setpgid(0, 0)
    # Libraries' chatter must not mix with the table.
    os.dup2(2, 1)
    warnings.simplefilter("ignore", DeprecationWarning)
    multiprocessing.set_start_method("fork", force=True)
    for module in IMPORTS[kind]:
        # A row that needs the module reports this.
        with suppress(Exception):
            importlib.import_module(module)
    if kind not in ("plain", "dali"):
        with suppress(Exception):
            importlib.import_module("torch").ones(1, device=device).mul(2).item()
    pipe.send({})
    with suppress(EOFError):
        while True:
            trial, variables = pipe.recv()
            os.environ.update(variables)
            pipe.send(attempt(trial))


def attempt(trial: Trial) -> Result:
    try:
        module = importlib.import_module(WAYS[trial.row.way][0])
        result: Result = getattr(module, trial.row.way.replace("-", "_"))(trial)
    except Exception as error:  # noqa: BLE001
        traceback.print_exc()
        return {"error": f"{type(error).__name__}: {error}"}
    return result

"""What the benchmarks share: their files, a cluster of separate processes, and the method of timing."""

import os
import shutil
import statistics
import subprocess
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parent.parent
FILES = 20_000
CLASSES = 100
RUNS = 3
SECONDS = 10.0
WARM_UP_SECONDS = 1.0


def copy_photos(photos: Path, folder: Path, files: int = FILES) -> Path:
    """Fills class folders with separate copies of the photos, which leaves them in the page cache."""
    originals = sorted(path for path in photos.rglob("*") if path.is_file())
    for index in range(files):
        copy = folder / f"class_{index % CLASSES:03}" / f"{index:06}.jpg"
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(originals[index % len(originals)], copy)
    return folder


@dataclass(frozen=True)
class Cluster:
    address: str
    coordinator_pid: int
    worker_pid: int

    def worker_host_bytes(self) -> int:
        """The worker's peak resident memory."""
        status = Path(f"/proc/{self.worker_pid}/status").read_text()
        return 1024 * int(status.split("VmHWM:")[1].split()[0])


@dataclass(frozen=True)
class Server:
    pid: int
    address: str
    metrics: str


@contextmanager
def server(command: Sequence[str], data: Path | str) -> Iterator[Server]:
    """Starts a coordinator or a worker on free loopback ports."""
    flags = ["--listen=127.0.0.1:0", "--data-root", str(data), "--log=warn"]
    with subprocess.Popen([*command, *flags], stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout is not None
            ports: dict[str, str] = {}
            while "listening" not in ports:
                what, _, address = process.stdout.readline().split()
                ports[what] = address
            yield Server(process.pid, ports["listening"], ports.get("metrics", ""))
        finally:
            process.kill()


@contextmanager
def cluster(data: Path | str, program: Sequence[str] = ("feedmill",)) -> Iterator[Cluster]:
    """Starts a coordinator and a worker on free loopback ports."""
    with (
        server([*program, "coordinator"], data) as coordinator,
        server([*program, "worker", "--coordinator", coordinator.address], data) as worker,
    ):
        yield Cluster(coordinator.address, coordinator.pid, worker.pid)


def gpu_bytes_in_use() -> int:
    """The memory that all processes hold on the first NVIDIA card."""
    query = ["nvidia-smi", "--id=0", "--query-gpu=memory.used", "--format=csv,noheader,nounits"]
    return int(subprocess.check_output(query)) << 20


def busy_core_seconds() -> float:
    """The time that the machine's cores have worked, the kernel's share included."""
    user, nice, system, _idle, _wait, irq, soft_irq = map(int, Path("/proc/stat").read_text().split()[1:8])
    return (user + nice + system + irq + soft_irq) / os.sysconf("SC_CLK_TCK")


@dataclass(frozen=True)
class Rate:
    """Images per second in each run, and the cores that the whole machine used meanwhile."""

    runs: list[float]
    cores: float

    @property
    def median(self) -> float:
        return statistics.median(self.runs)

    def __str__(self) -> str:
        runs = ", ".join(f"{run:,.0f}" for run in self.runs)
        return f"{self.median:,.0f} images/s on {self.cores:.1f} cores (runs: {runs})"


def measure(
    batch_sizes: Iterable[int],
    seconds: float = SECONDS,
    runs: int = RUNS,
    synchronize: Callable[[], None] = lambda: None,
) -> Rate:
    """Times an endless iterable that takes a batch at each step and yields its number of images."""
    batches = iter(batch_sizes)

    def run(duration: float) -> float:
        images, started = 0, time.perf_counter()
        while time.perf_counter() - started < duration:
            images += next(batches)
        synchronize()
        return images / (time.perf_counter() - started)

    next(batches)
    run(min(seconds, WARM_UP_SECONDS))
    busy, started = busy_core_seconds(), time.perf_counter()
    rates = [run(seconds) for _ in range(runs)]
    return Rate(rates, (busy_core_seconds() - busy) / (time.perf_counter() - started))

"""Measures what a well-behaved job keeps of its rate beside each kind of bad neighbour, on one worker.

    python bench/neighbours.py PHOTOS --program target/release/feedmill

Each neighbour gets a new cluster with default budgets and no compiled kernels. The training recipe runs three times:
alone, while the neighbour arrives, and after the neighbour has had the worker to itself. The table has the worse of
the last two. The run fails if the job keeps under 40% of its rate or waits over 3 s, or the worker passes 5 GiB.
"""

import argparse
import itertools
import json
import multiprocessing
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

import feedmill
from harness import REPOSITORY, Result, server
from inputs import copy_photos
from PIL import Image

LEAST_SHARE = 0.4
LONGEST_WAIT_SECONDS = 3.0
# What docs/operations.md tells operators to allow, with the batch cache.
WORKER_GIBIBYTES = 5.0
ARRIVAL_SECONDS = 2
# Long enough for the worker to forget the job, and for the neighbour to take all that it can.
ALONE_SECONDS = 10

Step = dict[str, Any]
CROP: Step = {"op": "random_resized_crop", "size": [224, 224]}
LARGE: Step = {"op": "resize", "size": [1024, 1024]}
TINY: Step = {"op": "resize", "size": [8, 8]}


@dataclass(frozen=True)
class Scene:
    program: str
    coordinator: str
    photos: Path
    tiny_files: Path
    stalled_store: Path
    """A manifest whose files are on a web server that no longer answers."""
    processes: ExitStack

    def loader(self, steps: list[Step], data: Path, **options: Any) -> feedmill.Loader:
        stored = {"version": 1, "steps": [{"op": "decode"}, *steps], "outputs": [{}]}
        pipeline = feedmill.Pipeline.parse(json.dumps(stored))
        return feedmill.Loader(pipeline, data, coordinator=self.coordinator, framework="numpy", **options)

    def train(self, steps: list[Step], data: Path, **options: Any) -> None:
        loader = self.loader(steps, data, seed=1, **options)
        while True:
            for _ in loader:
                pass

    def start(self, function: Callable[..., None], *arguments: Any, **options: Any) -> int:
        process = multiprocessing.get_context("fork").Process(target=function, args=arguments, kwargs=options)
        process.start()
        self.processes.callback(process.join)
        self.processes.callback(process.kill)
        return process.pid or 0

    def start_ranks(self, data: Path) -> list[int]:
        return [
            self.start(self.train, [CROP], data, batch_size=256, rank=rank, world_size=2) for rank in (0, 1)
        ]


def stopped_client(scene: Scene) -> None:
    ranks = scene.start_ranks(scene.photos)
    time.sleep(1)
    for rank in ranks:
        os.kill(rank, signal.SIGSTOP)


def unfit_worker(scene: Scene) -> None:
    command = [scene.program, "worker", "--coordinator", scene.coordinator]
    scene.processes.enter_context(server(command, scene.tiny_files))


def heavy(*steps: Step) -> Callable[[Scene], object]:
    return lambda scene: scene.start(scene.train, list(steps), scene.tiny_files, batch_size=4)


def heavy_code() -> Step:
    lines = [f"sum = sum * 0.5 + normal(seed, at, {2 * line}u) * params.a;" for line in range(140)]
    return {"op": "wgsl", "a": 1, "code": "\n".join(["var sum = rgb;", *lines, "return sum;"])}


def many_pipelines(scene: Scene) -> None:
    for number in itertools.count():
        step = {"op": "wgsl", "code": f"return rgb * 0.5 + {number}.0 / 1e6;"}
        with scene.loader([TINY, step], scene.tiny_files, batch_size=4, prefetch=2) as loader:
            next(iter(loader))


NEIGHBOURS: dict[str, Callable[[Scene], object]] = {
    "stalled-store": lambda scene: scene.start_ranks(scene.stalled_store),
    "stopped-client": stopped_client,
    "unfit-worker": unfit_worker,
    "heavy-wgsl": heavy(LARGE, heavy_code()),
    "median": heavy(LARGE, {"op": "median", "window": 15}),
    "erode": heavy(LARGE, {"op": "erode", "window": 255}),
    "enlarging": heavy({"op": "resize", "size": [16384, 16384]}, {"op": "invert"}, TINY),
    "many-pipelines": lambda scene: scene.start(many_pipelines, scene),
    "fixed-sampler": lambda scene: scene.start(
        scene.train, [CROP], scene.photos, batch_size=32, sampler=list(range(512))
    ),
}


@contextmanager
def stalling_store(photos: Path, manifest: Path, program: str) -> Iterator[str]:
    """Serves the photos until they are indexed into `manifest`, and then answers nothing."""

    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *_: Any) -> None:
            pass

    class Store(ThreadingHTTPServer):
        request_queue_size = 4096

    (photos / "list.txt").write_text(
        "".join(f"{path.relative_to(photos)} 0\n" for path in photos.rglob("*.jpg"))
    )
    with Store(("127.0.0.1", 0), partial(Handler, directory=str(photos))) as store:
        url = f"http://127.0.0.1:{store.server_port}"
        threading.Thread(target=store.serve_forever).start()
        try:
            subprocess.run(
                [program, "index", f"{url}/list.txt", "-o", manifest], check=True, capture_output=True
            )
        finally:
            # The port stays open, and its connections wait.
            store.shutdown()
        (photos / "list.txt").unlink()
        yield url


def peak_gibibytes(pid: int) -> float:
    return int(Path(f"/proc/{pid}/status").read_text().partition("VmHWM:")[2].split()[0]) / 2**20


def compare(name: str, args: argparse.Namespace, folder: Path, roots: str) -> bool:
    """Prints a row of the table, and tells whether it is within the bounds."""
    with ExitStack() as processes:
        state = processes.enter_context(tempfile.TemporaryDirectory())
        coordinator = processes.enter_context(server([args.program, "coordinator", "--state", state], roots))
        command = [args.program, "worker", "--coordinator", coordinator.address, "--no-kernel-cache"]
        no_caches = {"MESA_SHADER_CACHE_DISABLE": "true", "__GL_SHADER_DISK_CACHE": "0"}
        worker = processes.enter_context(server(command, roots, no_caches))
        photos = folder / "photos"
        scene = Scene(
            args.program, coordinator.address, photos, folder / "tiny", folder / "manifest", processes
        )

        def timed(meanwhile: Callable[[], object] = lambda: None) -> Result:
            job = [args.program, "bench", REPOSITORY / "examples/imagenet-train.json", "--data", photos]
            job += [
                f"--batch-size={args.batch_size}",
                f"--prefetch={args.prefetch}",
                f"--seconds={args.seconds}",
            ]
            job += ["--runs=1", "--no-check", "--json", "--timeout=30", "--coordinator", coordinator.address]
            with subprocess.Popen(job, stdout=subprocess.PIPE, text=True) as client:
                meanwhile()
                printed, _ = client.communicate()
            failed = {"samples_per_second": 0, "longest_wait_seconds": float("inf"), "first_batch_seconds": 0}
            return failed if client.returncode else dict(json.loads(printed))

        def arrive() -> None:
            time.sleep(ARRIVAL_SECONDS)
            NEIGHBOURS[name](scene)

        alone, beside = timed()["samples_per_second"], [timed(arrive)]
        time.sleep(ALONE_SECONDS)
        beside.append(timed())
        memory = peak_gibibytes(worker.pid)
    share = min(run["samples_per_second"] for run in beside) / alone
    wait = max(max(run["longest_wait_seconds"], run["first_batch_seconds"]) for run in beside)
    print(f"| {name} | {alone:,.0f} | {share:.0%} | {wait:.1f} | {memory:.1f} |", flush=True)
    return bool(share >= LEAST_SHARE and wait <= LONGEST_WAIT_SECONDS and memory <= WORKER_GIBIBYTES)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("photos", type=Path, help="a folder of JPEGs, which are copied to make the dataset")
    parser.add_argument("--only", nargs="+", choices=NEIGHBOURS, default=NEIGHBOURS)
    parser.add_argument("--program", default="feedmill")
    parser.add_argument("--batch-size", type=int, default=32, help="give 256 on a GPU")
    parser.add_argument("--prefetch", type=int, default=256, help="in samples; give 5120 on a GPU")
    parser.add_argument("--seconds", type=int, default=10)
    args = parser.parse_args()

    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        copy_photos(args.photos, folder / "photos", 2048)
        (folder / "tiny").mkdir()
        for shade in range(64):
            Image.new("RGB", (16, 16), (shade, 0, 0)).save(folder / f"tiny/{shade}.jpg")
        with stalling_store(folder / "photos", folder / "manifest", args.program) as url:
            print(
                "| Neighbour | Alone, images/s | Kept | Longest wait, s | Worker, GiB |\n|---|--:|--:|--:|--:|"
            )
            failures = [name for name in args.only if not compare(name, args, folder, f"{folder},{url}")]
    sys.exit(f"past the bounds: {', '.join(failures)}" if failures else 0)


if __name__ == "__main__":
    main()

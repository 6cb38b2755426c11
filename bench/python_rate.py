"""Times a Python loop that receives normalised f16 batches on the GPU, beside DALI's best setting.

    pip install .
    python bench/python_rate.py --data PHOTOS

A coordinator and a worker run as separate processes. docs/performance.md has the method and the figures.
"""

import argparse
import itertools
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import feedmill
import torch
from harness import FILES, REPOSITORY, RUNS, SECONDS, Rate, cluster, copy_photos, measure
from peers import best_dali

CHECK_EVERY = 1009
TRAINING = REPOSITORY / "examples/imagenet-train.json"


def parser_for(description: str, seconds: float) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path, required=True, help="a folder of JPEGs, which are copied")
    parser.add_argument("--files", type=int, default=FILES, help="how many copies to make")
    parser.add_argument(
        "--device", default="cuda", choices=["cuda", "cpu"], help="cpu only tries the script out"
    )
    parser.add_argument("--batch-size", type=int, default=256)
    parser.add_argument("--seconds", type=float, default=seconds)
    parser.add_argument("--prefetch", type=int, help="Feedmill's, in batches")
    return parser


@contextmanager
def coordinator_for(data: Path) -> Iterator[str]:
    with cluster(data, [sys.executable, "-m", "feedmill"]) as servers:
        yield servers.address


def open_loader(
    args: argparse.Namespace, data: Path, coordinator: str, device: str, recipe: Path = TRAINING
) -> feedmill.Loader:
    pipeline = feedmill.Pipeline.load(recipe)
    options = {"coordinator": coordinator, "prefetch": args.prefetch, "timeout": 60}
    return feedmill.Loader(pipeline, data, args.batch_size, device=device, drop_last=True, **options)


def endless(loader: feedmill.Loader) -> Iterator[feedmill.Batch]:
    while True:
        yield from loader


def feedmill_rate(
    args: argparse.Namespace, data: Path, coordinator: str, recipe: Path = TRAINING, runs: int = RUNS
) -> Rate:
    kept: list[tuple[dict[str, Any], feedmill.Batch]] = []

    def batch_sizes(loader: feedmill.Loader) -> Iterator[int]:
        batches = endless(loader)
        for step in itertools.count(-1):
            before = loader.state_dict() if step % CHECK_EVERY == 0 else None
            batch = next(batches)
            if before:
                kept.append((before, batch))
            yield len(batch.ids)

    synchronize = torch.cuda.synchronize if args.device == "cuda" else lambda: None
    with open_loader(args, data, coordinator, args.device, recipe) as loader:
        rate = measure(batch_sizes(loader), args.seconds, runs, synchronize)
        print(f"Feedmill: {rate}\n  received {kept[0][1]} on {kept[0][1][0].device}\n  {loader.stats()}")

    with open_loader(args, data, coordinator, "cpu", recipe) as on_host:
        for before, batch in kept:
            on_host.load_state_dict(before)
            if not all(map(torch.equal, batch.to("cpu"), next(endless(on_host)))):
                raise SystemExit(f"the batch after {before} differs when it is prepared again for the host")
    print(f"  {len(kept)} sampled batches are the same when prepared again for the host", flush=True)
    return rate


def main() -> None:
    parser = parser_for(__doc__, SECONDS)
    parser.add_argument("--no-dali", action="store_true")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        data = copy_photos(args.data, Path(scratch), args.files)
        with coordinator_for(data) as coordinator:
            ours = feedmill_rate(args, data, coordinator)
        if args.device == "cuda" and not args.no_dali:
            setting, dali = best_dali(data, args.batch_size, seconds=args.seconds)
            print(f"DALI at its best, {setting}: {dali}")
            print(f"Feedmill is {ours.median / dali.median:.2f}x DALI")


if __name__ == "__main__":
    main()

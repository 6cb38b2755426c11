"""Times the DeiT and SimCLR recipes through Feedmill, beside the same recipes in DALI at its best setting.

    pip install . && cargo build --release --example engine_rate
    python bench/recipes.py --data PHOTOS

The parts, whose rates count photos and not views:
    worker   the engine alone, from files to tensors in host memory
    client   `feedmill bench`, which receives them from a worker in another process
    trainer  a Python loop that receives them likewise, and has them on the device as DALI does
    dali     for DeiT both without and with erasing and mixing

A part that fails is reported, and the others still run.
"""

import argparse
import itertools
import json
import statistics
import subprocess
import sys
import tempfile
import traceback
from collections.abc import Iterator
from pathlib import Path

import torch
from harness import REPOSITORY, RUNS, SECONDS, copy_photos, measure
from peers import DaliSetting, best_dali
from python_rate import coordinator_for, feedmill_rate, parser_for

RECIPES = ["deit", "simclr"]
# Each part yields what it has timed, and the rate.
Rates = Iterator[tuple[str, float]]


def worker(args: argparse.Namespace, data: Path, recipe: Path) -> Rates:
    command = [args.engine_rate, recipe, data, str(args.batch_size), str(args.seconds)]
    reports = [subprocess.check_output(command, text=True) for _ in range(args.runs)]
    print(reports[-1], end="")
    yield "Feedmill's worker", statistics.median(float(report.split()[0]) for report in reports)


def client(args: argparse.Namespace, data: Path, recipe: Path) -> Rates:
    with coordinator_for(data) as coordinator:
        command = [sys.executable, "-m", "feedmill", "bench", str(recipe), "--json", "--no-check"]
        command += [f"--data={data}", f"--coordinator={coordinator}", f"--batch-size={args.batch_size}"]
        command += [f"--seconds={max(round(args.seconds), 1)}", f"--runs={args.runs}"]
        result = json.loads(subprocess.check_output(command))
    print(result)
    yield "Feedmill's client", result["samples_per_second"]


def trainer(args: argparse.Namespace, data: Path, recipe: Path) -> Rates:
    with coordinator_for(data) as coordinator:
        rate = feedmill_rate(args, data, coordinator, recipe, args.runs)
    yield f"Feedmill in Python, on {args.device}", rate.median


def dali(args: argparse.Namespace, data: Path, recipe: Path) -> Rates:
    import dali_recipes

    on_gpu = args.device == "cuda"
    settings = [DaliSetting(*pair, on_gpu) for pair in itertools.product(args.dali_threads, args.dali_loads)]
    graph = getattr(dali_recipes, recipe.stem)
    setting, rate = best_dali(data, args.batch_size, graph, args.seconds, args.runs, settings)
    if graph is dali_recipes.deit:
        yield "DALI, without erasing and mixing", rate.median
        batches = dali_recipes.whole_deit_batches(data, args.batch_size, setting)
        synchronize = torch.cuda.synchronize if on_gpu else lambda: None
        rate = measure((len(images) for images, _ in batches), args.seconds, args.runs, synchronize)
        print(f"  DALI and timm, {setting}: {rate}")
    yield "DALI", rate.median


PARTS = {part.__name__: part for part in (worker, client, trainer, dali)}


def main() -> None:
    parser = parser_for(__doc__, SECONDS)
    parser.add_argument("--runs", type=int, default=RUNS, help="how many timed runs to take the median of")
    parser.add_argument("--recipes", nargs="+", choices=RECIPES, default=RECIPES)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--engine-rate", default=REPOSITORY / "target/release/examples/engine_rate")
    parser.add_argument("--dali-threads", nargs="+", type=int, default=[4, 8, 16], help="to sweep")
    parser.add_argument("--dali-loads", nargs="+", type=float, default=[0.65, 0.8], help="of its decoder")
    args = parser.parse_args()

    rates: dict[str, dict[str, float]] = {recipe: {} for recipe in args.recipes}
    failed = []
    with tempfile.TemporaryDirectory() as scratch:
        data = copy_photos(args.data, Path(scratch), args.files)
        # DALI comes last, so that Feedmill does not share the card with the memory that it keeps.
        for part, recipe in itertools.product(args.parts, args.recipes):
            print(f"== {recipe}: {part}", flush=True)
            try:
                for name, rate in PARTS[part](args, data, REPOSITORY / f"examples/{recipe}.json"):
                    rates[recipe][name] = rate
                    print(f"{name}: {rate:,.0f} images/s", flush=True)
            except (Exception, SystemExit):  # noqa: BLE001
                traceback.print_exc()
                failed.append(f"{recipe}: {part}")

    for recipe, measured in rates.items():
        print(f"\n{recipe}, in batches of {args.batch_size}")
        for name, rate in measured.items():
            ratio = f"  {rate / measured['DALI']:.2f}x DALI" if "DALI" in measured else ""
            print(f"  {name:<34}{rate:>9,.0f} images/s{ratio}")
    if failed:
        sys.exit(f"failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()

"""Measures indexing beside torchvision's ImageFolder, and opening and seeking in a huge manifest.

    cargo build --release -p feedmill-dataset --example index
    python bench/datasets.py SCRATCH_FOLDER

The files are empty and named as in ImageNet. Each time is the median of three runs with a warm page
cache, and leaves out starting the process and importing torchvision.
"""

import argparse
import json
import statistics
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

from torchvision.datasets import ImageFolder

CLASSES = 1000
RUNS = 3


def write_classes(root: Path, files: int) -> None:
    for label in range(CLASSES):
        folder = root / f"n{1440764 + label * 7919:08}"
        folder.mkdir(parents=True)
        for image in range(files // CLASSES):
            (folder / f"{folder.name}_{image * 37}.JPEG").touch()


def link_classes(source: Path, root: Path, copies: int) -> None:
    """Symlinks give each class its files several times over, without the inodes."""
    for folder in source.iterdir():
        (root / folder.name).mkdir(parents=True)
        for copy in range(copies):
            (root / folder.name / f"part{copy}").symlink_to(folder)


def feedmill(program: Path, *arguments: Path) -> dict[str, Any]:
    report: dict[str, Any] = json.loads(subprocess.check_output([program, *arguments]))
    return report


def median_run(program: Path, location: Path) -> dict[str, Any]:
    return sorted((feedmill(program, location) for _ in range(RUNS)), key=lambda run: run["seconds"])[
        RUNS // 2
    ]


def torchvision_seconds(root: Path, rows: int) -> float:
    started = time.perf_counter()
    dataset = ImageFolder(root)
    seconds = time.perf_counter() - started
    if len(dataset) != rows:
        raise SystemExit(f"torchvision found {len(dataset)} files and Feedmill {rows}")
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("scratch", type=Path, help="a folder on the file system to measure")
    parser.add_argument("--files", type=int, default=1_000_000)
    parser.add_argument("--copies", type=int, default=14, help="the manifest has this many rows per file")
    parser.add_argument("--program", type=Path, default=Path("target/release/examples/index"))
    options = parser.parse_args()

    with tempfile.TemporaryDirectory(dir=options.scratch.resolve()) as scratch:
        tree, linked, manifest = (Path(scratch, name) for name in ["tree", "linked", "manifest"])
        write_classes(tree, options.files)
        ours = median_run(options.program, tree)
        theirs = statistics.median(torchvision_seconds(tree, ours["rows"]) for _ in range(RUNS))
        print(f"index {ours['rows']:,} files: Feedmill {ours['seconds']:.2f} s, ImageFolder {theirs:.2f} s")
        print(f"  {theirs / ours['seconds']:.1f} times as fast", flush=True)

        link_classes(tree, linked, options.copies)
        built = feedmill(options.program, linked, manifest)
        print(
            f"index {built['rows']:,} rows, once: {built['seconds']:.2f} s, peak memory {built['peak_memory']}"
        )
        opened = median_run(options.program, manifest)
        size = manifest.stat().st_size / 2**20
        print(
            f"open their manifest ({size:.0f} MiB): {opened['seconds']:.2f} s, peak memory {opened['peak_memory']}"
        )
        print(f"first batch of 256 at 90% of a shuffled epoch: {opened['seek_seconds'] * 1000:.1f} ms")


if __name__ == "__main__":
    main()

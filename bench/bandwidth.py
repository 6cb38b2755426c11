"""Compares the bytes that crop-mirror-normalize and exposure move with the card's own copy bandwidth.

    cargo build --release --package feedmill-engine --example bandwidth
    python bench/bandwidth.py target/release/examples/bandwidth

Both figures count bytes read and bytes written. It needs torch with CUDA.
"""

import argparse
import json
import subprocess

import torch
from torch.utils.benchmark import Timer

COPIED_BYTES = 1 << 30


def copy_bytes_per_second() -> float:
    source = torch.randint(256, (COPIED_BYTES,), dtype=torch.uint8, device="cuda")
    timer = Timer("target.copy_(source)", globals={"source": source, "target": torch.empty_like(source)})
    return 2 * COPIED_BYTES / float(timer.timeit(100).mean)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("program", help="the engine's bandwidth example")
    program, copy = parser.parse_args().program, copy_bytes_per_second()
    lines = subprocess.check_output([program]).splitlines()
    print(f"copy: {copy / 1e12:.2f} TB/s")
    for row in map(json.loads, lines):
        rate, formats = row["bytes_per_second"], " ".join([*row["from"], "to", *row["to"]])
        print(f"{row['op']:<22} {formats:<21} {rate / 1e12:.2f} TB/s {rate / copy:.0%}")


if __name__ == "__main__":
    main()

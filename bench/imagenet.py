"""Times the ImageNet training recipe through a cluster of separate processes, beside DALI's best setting.

    cargo build --release
    python bench/imagenet.py PHOTOS --program target/release/feedmill

It needs an NVIDIA GPU and DALI. docs/performance.md has the method and the figures.
"""

import argparse
import json
import subprocess
import tempfile
import time
from pathlib import Path

from harness import REPOSITORY, SECONDS, Cluster, cluster, copy_photos, gpu_bytes_in_use
from peers import best_dali

GIB = 1 << 30


def feedmill_rate(program: str, servers: Cluster, pipeline: Path, data: Path, options: list[str]) -> float:
    """Runs `feedmill bench` as the client, and prints its result with the worker's memory."""
    command = [
        program,
        "bench",
        str(pipeline),
        "--data",
        str(data),
        "--coordinator",
        servers.address,
        "--json",
    ]
    with subprocess.Popen([*command, *options], stdout=subprocess.PIPE) as client:
        # An upper bound, since the client's check at the end uses the GPU too.
        gpu_bytes = 0
        while client.poll() is None:
            gpu_bytes = max(gpu_bytes, gpu_bytes_in_use())
            time.sleep(1)
        output, _ = client.communicate()
    if client.returncode:
        raise subprocess.CalledProcessError(client.returncode, command)
    result = json.loads(output)
    print(f"Feedmill: {result['samples_per_second']:,.0f} images/s (runs: {result['runs']})")
    print(f"  received {', '.join(result['received'])}; {result['batches_checked']} batches checked")
    print(f"  worker's peak: {servers.worker_host_bytes() / GIB:.2f} GiB host, {gpu_bytes / GIB:.2f} GiB GPU")
    return float(result["samples_per_second"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("photos", type=Path, help="a folder of JPEGs, which are copied to make 20,000 files")
    parser.add_argument("--program", default="feedmill")
    parser.add_argument("--batch-size", type=int, default=256)
    parser.add_argument("--seconds", type=int, default=int(SECONDS))
    args = parser.parse_args()

    with tempfile.TemporaryDirectory() as scratch:
        data = copy_photos(args.photos, Path(scratch))
        options = ["--batch-size", str(args.batch_size), "--seconds", str(args.seconds)]
        with cluster(data, [args.program]) as servers:
            ours = feedmill_rate(
                args.program, servers, REPOSITORY / "examples/imagenet-train.json", data, options
            )
        setting, dali = best_dali(data, args.batch_size, seconds=args.seconds)
    print(f"DALI at its best, {setting}: {dali}")
    print(f"Feedmill is {ours / dali.median:.2f}x DALI")


if __name__ == "__main__":
    main()

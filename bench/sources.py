"""Times the ImageNet training recipe from each kind of source, through a cluster of separate processes.

    cargo build --release
    python bench/sources.py PHOTOS --program target/release/feedmill
    python bench/sources.py PHOTOS --program target/release/feedmill --weed .tools/seaweedfs/bin/weed

The first compares local tar shards with folders, both in the page cache. The second compares S3 (SeaweedFS on
loopback) with and without 50 ms added to each request. Each rate is the median of three runs.

A run must be much longer than a client's prefetch lasts, so without a GPU give a light --pipeline.
"""

import argparse
import io
import json
import os
import resource
import subprocess
import tarfile
import tempfile
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path

from harness import FILES, REPOSITORY, SECONDS, cluster, copy_photos
from object_store import HOST, KEYS, delaying_proxy, seaweed

SHARD_SAMPLES = 1000
# As Hugging Face writes images.
ROW_GROUP_SAMPLES = 100
DELAY_SECONDS = 0.05
GIB = 1 << 30

Samples = list[tuple[Path, int]]


def shards(folders: Path, folder: Path, extension: str) -> Iterator[tuple[Path, Samples]]:
    """Each shard's path in the new `folder`, and its files with their labels."""
    folder.mkdir()
    classes = sorted(folders.iterdir())
    samples = [(path, label) for label, each in enumerate(classes) for path in sorted(each.iterdir())]
    for start in range(0, len(samples), SHARD_SAMPLES):
        yield folder / f"train-{start // SHARD_SAMPLES:06}.{extension}", samples[start:][:SHARD_SAMPLES]


def write_tar(folders: Path, folder: Path) -> None:
    for shard, samples in shards(folders, folder, "tar"):
        with tarfile.open(shard, "w") as archive:
            for path, label in samples:
                for extension, content in [("cls", b"%d" % label), ("jpg", path.read_bytes())]:
                    member = tarfile.TarInfo(f"{path.stem}.{extension}")
                    member.size = len(content)
                    archive.addfile(member, io.BytesIO(content))


def write_parquet(folders: Path, folder: Path) -> None:
    import pyarrow.parquet

    for shard, samples in shards(folders, folder, "parquet"):
        images = [{"bytes": path.read_bytes(), "path": path.name} for path, _ in samples]
        table = pyarrow.table({"image": images, "label": [label for _, label in samples]})
        # A dictionary would store the copies of a photo once.
        pyarrow.parquet.write_table(table, shard, row_group_size=ROW_GROUP_SAMPLES, use_dictionary=False)


def rate(args: argparse.Namespace, name: str, data: Path | str, baseline: float | None = None) -> float:
    """Measures one source on a new cluster, and prints the result."""
    with cluster(data, [args.program]) as servers:
        command = [args.program, "bench", str(args.pipeline), "--json"]
        command += ["--data", str(data), "--coordinator", servers.address]
        command += ["--batch-size", str(args.batch_size), "--seconds", str(args.seconds)]
        result = json.loads(subprocess.check_output(command))
        peak = servers.worker_host_bytes() / GIB
    median = float(result["samples_per_second"])
    share = f", {median / baseline:.0%} of the first" if baseline else ""
    print(
        f"{name}: {median:,.0f} images/s{share} (runs: {result['runs']}; worker's peak {peak:.2f} GiB)",
        flush=True,
    )
    return median


def compare_local(args: argparse.Namespace, data: Path) -> None:
    baseline = rate(args, "folders", data / "folders")
    for kind in ["tar", "parquet"] if args.parquet else ["tar"]:
        rate(args, kind, data / kind, baseline)


def compare_remote(args: argparse.Namespace, data: Path) -> None:
    # The proxy has two sockets for each request in flight.
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        del os.environ[name]
    os.environ.update(KEYS, NO_PROXY=HOST)

    with seaweed(args.weed, data.with_name("store")) as store:
        store.upload(data, "bucket")
        for kind in sorted(path.name for path in data.iterdir()):
            baseline = None
            for way, delay in [("directly", None), ("by proxy", 0), ("by proxy, 50 ms later", DELAY_SECONDS)]:
                with (
                    nullcontext(store.s3_port)
                    if delay is None
                    else delaying_proxy(store.s3_port, delay) as port
                ):
                    os.environ["AWS_ENDPOINT_URL"] = f"http://{HOST}:{port}"
                    found = rate(args, f"{kind} on S3, {way}", f"s3://bucket/{kind}", baseline)
                baseline = baseline or found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("photos", type=Path, help="a folder of JPEGs, which are copied to make the files")
    parser.add_argument("--program", default="feedmill")
    parser.add_argument("--pipeline", type=Path, default=REPOSITORY / "examples/imagenet-train.json")
    parser.add_argument("--seconds", type=int, default=int(SECONDS), help="the length of each run")
    parser.add_argument("--batch-size", type=int, default=256)
    parser.add_argument("--files", type=int, default=FILES)
    parser.add_argument("--parquet", action="store_true", help="also time Parquet, which needs pyarrow")
    parser.add_argument("--weed", type=Path, help="SeaweedFS's program: time S3 instead of the disk")
    args = parser.parse_args()

    with tempfile.TemporaryDirectory() as scratch:
        os.environ["XDG_STATE_HOME"] = scratch
        data = Path(scratch, "data")
        folders = copy_photos(args.photos, data / "folders", args.files)
        write_tar(folders, data / "tar")
        if args.parquet:
            write_parquet(folders, data / "parquet")
        # Writing the copies back to the disk would slow the first runs.
        os.sync()
        (compare_remote if args.weed else compare_local)(args, data)


if __name__ == "__main__":
    main()

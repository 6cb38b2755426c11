"""Runs a serialized pipeline in Feedmill, and in DALI on the CPU."""

import importlib
import sys
import tarfile
from io import BytesIO

import feedmill
import numpy as np
from comparing import picture
from grpc_tools import protoc
from nvidia import dali
from PIL import Image
from support import REPOSITORY

SAMPLES = REPOSITORY / "pipeline/tests/samples"
SIZES = [(61, 83), (90, 57), (64, 64), (47, 121), (75, 100), (101, 52)]


def write_pictures(folder, sizes=SIZES):
    """Each has a class folder of its own, so that its label can stand in for a draw."""
    for index, size in enumerate(sizes):
        write_picture(folder / f"{index:02}/{index}.jpg", size, index)
    return folder


def write_picture(path, size=(8, 8), seed=0):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(picture(*size, seed, low=3 * seed % 40, high=250)).save(path, quality=92)


def write_tar(path, members):
    with tarfile.open(path, "w") as tar:
        for name, content in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            tar.addfile(member, BytesIO(content))


def schema(name, folder):
    """The Python classes of one of the schemas in proto/foreign."""
    assert protoc.main(["", f"-I{REPOSITORY}/proto/foreign", f"--python_out={folder}", f"{name}.proto"]) == 0
    sys.path.append(str(folder))
    return importlib.import_module(f"{name}_pb2")


def define(graph, batch_size=6, conditionals=False):
    return dali.pipeline_def(graph, enable_conditionals=conditionals)(
        batch_size=batch_size, num_threads=1, device_id=None, seed=5, prefetch_queue_depth=1
    )


def rows_of(batches):
    """For each output, all its rows."""
    batches = [[[np.array(row) for row in output] for output in batch] for batch in batches]
    return [[row for batch in output for row in batch] for output in zip(*batches, strict=True)]


def from_dali(pipeline, batches=1):
    return rows_of(pipeline.run() for _ in range(batches))


def loader_of(serialized, **options):
    return feedmill.Loader(feedmill.Pipeline.parse(serialized), timeout=300, prefetch=2, **options)


def from_feedmill(serialized, epochs=1, **options):
    with loader_of(serialized, **options) as loader:
        return rows_of(batch for _ in range(epochs) for batch in loader)


def assert_rows_close(ours, theirs, tolerance, outliers=0.0, name=""):
    """The same shapes and types, and all but a share of `outliers` of each row within the tolerance."""
    assert [(row.shape, row.dtype) for row in ours] == [(row.shape, row.dtype) for row in theirs], name
    for index, (own, other) in enumerate(zip(ours, theirs, strict=True)):
        errors = np.abs(own.astype(np.float64) - other)
        share = np.mean(~(errors <= tolerance))
        assert share <= outliers, f"{name}, row {index}: {share:.2%} differ, by up to {errors.max()}"

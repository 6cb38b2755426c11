"""Runs one pipeline both in DALI, on the CPU, and from its serialized bytes in Feedmill."""

import feedmill
import numpy as np
import pytest
from PIL import Image

dali = pytest.importorskip("nvidia.dali")

SIZES = [(61, 83), (90, 57), (64, 64), (47, 121), (75, 100), (101, 52)]


def write_pictures(folder, sizes=SIZES):
    """Waves with some noise, each in a class folder of its own, so that its label can stand in for a draw."""
    random = np.random.default_rng(1)
    for index, (height, width) in enumerate(sizes):
        y, x = np.mgrid[:height, :width]
        waves = [np.sin(x * a + y * b + 9 * c) for a, b, c in random.uniform(-0.25, 0.25, (3, 3))]
        pixels = 120 + random.uniform(50, 130) * np.stack(waves, -1) + random.normal(0, 8, (height, width, 3))
        (folder / f"{index:02}").mkdir(parents=True)
        Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(
            folder / f"{index:02}/{index}.jpg", quality=92
        )
    return folder


def define(graph, batch_size=6, conditionals=False):
    return dali.pipeline_def(graph, enable_conditionals=conditionals)(
        batch_size=batch_size, num_threads=1, device_id=None, seed=5, prefetch_queue_depth=1
    )


def from_dali(pipeline, batches=1):
    """For each output, all its rows."""
    runs = [[[np.array(row) for row in output] for output in pipeline.run()] for _ in range(batches)]
    return [[row for batch in output for row in batch] for output in zip(*runs, strict=True)]


def from_feedmill(serialized, epochs=1, **options):
    with feedmill.Loader(feedmill.Pipeline.parse(serialized), timeout=300, prefetch=2, **options) as loader:
        runs = [
            [[np.array(row) for row in output] for output in batch] for _ in range(epochs) for batch in loader
        ]
    return [[row for batch in output for row in batch] for output in zip(*runs, strict=True)]


def assert_close(ours, theirs, tolerance, outliers=0.0, name=""):
    """The same shapes and types, and all but a share of `outliers` of each row within the tolerance."""
    assert [(row.shape, row.dtype) for row in ours] == [(row.shape, row.dtype) for row in theirs], name
    for index, (own, other) in enumerate(zip(ours, theirs, strict=True)):
        errors = np.abs(own.astype(np.float64) - other)
        share = np.mean(~(errors <= tolerance))
        assert share <= outliers, f"{name}, row {index}: {share:.2%} differ, by up to {errors.max()}"

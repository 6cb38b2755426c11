"""Small datasets and pipelines, and records of what a loader yields."""

import subprocess
import sys
import textwrap
from pathlib import Path

import feedmill
import numpy as np
from feedmill import expr, ops
from PIL import Image

REPOSITORY = Path(__file__).resolve().parents[2]
NORMALIZE = {"mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)}


def write_dataset(folder, samples):
    """JPEGs of noise, wide and tall, in three class folders."""
    random = np.random.default_rng(0)
    for index in range(samples):
        path = folder / f"class_{index % 3}" / f"{index:03}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(random.integers(0, 256, (*random.integers(20, 60, 2), 3), np.uint8)).save(path)
    return folder


def small_pipeline(size=8, **normalize):
    image = ops.random_resized_crop(ops.decode(feedmill.IMAGE), size=size)
    image = ops.crop_mirror_normalize(image, mirror=expr.coin(0.5), **NORMALIZE | normalize)
    return feedmill.Pipeline({"images": image, "labels": feedmill.LABEL}, shuffle=True)


def as_bytes(tensor):
    if type(tensor).__module__ == "torch":
        tensor = tensor.cpu().flatten().view(sys.modules["torch"].uint8)
    return np.asarray(tensor).tobytes()


def samples(batches):
    """The id and the pixels of each valid row."""
    return [
        (id, as_bytes(image))
        for batch in batches
        for id, image, valid in zip(batch.ids.tolist(), batch["images"], batch.valid.tolist(), strict=True)
        if valid
    ]


def ids(batches):
    return [id for id, _ in samples(batches)]


def in_step(loaders):
    """The batches of all ranks, step by step. The ranks must have equally many."""
    return (batch for step in zip(*loaders, strict=True) for batch in step)


def python(code, *args):
    """The command that runs `code` in a new interpreter, which can import this module."""
    prelude = f"import sys; sys.path.append({str(Path(__file__).parent)!r})\nimport feedmill, support\n"
    return [sys.executable, "-c", prelude + textwrap.dedent(code), *map(str, args)]


def output_of(command, **options):
    result = subprocess.run(command, capture_output=True, text=True, timeout=300, check=False, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout

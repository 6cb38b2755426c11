"""Small datasets and pipelines, and records of what a loader yields."""

import json
import os
import socket
import subprocess
import sys
import tempfile
import textwrap
from contextlib import ExitStack, suppress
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


def image_folder(folder, transform=None, **options):
    """By default its items draw nothing, and have exactly Feedmill's pixels."""
    from torchvision import datasets, transforms

    usual = transforms.Compose([transforms.Resize((8, 8)), transforms.ToTensor()])
    return datasets.ImageFolder(folder, transform or usual, **options)


def assert_same(ours, theirs):
    """Two results of a loop have the same structure, types and bytes."""
    assert type(ours) is type(theirs)
    if isinstance(theirs, dict):
        assert_same(list(ours.items()), list(theirs.items()))
    elif isinstance(theirs, list | tuple):
        for pair in zip(ours, theirs, strict=True):
            assert_same(*pair)
    elif hasattr(theirs, "dtype"):
        assert (ours.dtype, ours.shape, as_bytes(ours)) == (theirs.dtype, theirs.shape, as_bytes(theirs))
    else:
        assert ours == theirs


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


def run_ranks(script, *args, world_size=2):
    """Runs a file of `ranks/` on so many ranks, as torchrun does, and gives what each has reported."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    group = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(port), "WORLD_SIZE": str(world_size)}
    tests = Path(__file__).parent
    path = os.pathsep.join([str(tests), *map(os.path.abspath, sys.path)])
    shared = os.environ | group | {"PYTHONPATH": path, "OMP_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": ""}
    with ExitStack() as stack:
        ranks = []
        for rank in map(str, range(world_size)):
            log = stack.enter_context(tempfile.TemporaryFile("w+"))
            own = shared | {"RANK": rank, "LOCAL_RANK": rank, "LOCAL_WORLD_SIZE": str(world_size)}
            command = [sys.executable, tests / "ranks" / script, *map(str, args)]
            process = stack.enter_context(subprocess.Popen(command, env=own, stdout=log, stderr=log))
            stack.callback(process.kill)
            ranks.append((process, log))
        outputs = []
        for process, log in ranks:
            with suppress(subprocess.TimeoutExpired):
                process.wait(400)
            log.seek(0)
            outputs.append(log.read())
        assert [process.returncode for process, _ in ranks] == [0] * world_size, "\n".join(outputs)
    return list(map(reports, outputs))


def report(name, value):
    """Tells the test what a process that it has started has found."""
    os.write(1, f"\nreport {json.dumps([name, value])}\n".encode())


def reports(output):
    return dict(json.loads(line[7:]) for line in output.splitlines() if line.startswith("report "))


def output_of(command, **options):
    result = subprocess.run(command, capture_output=True, text=True, timeout=300, check=False, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout

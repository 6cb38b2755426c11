"""Makes the benchmarks' datasets from a folder of photos, on all cores. They stay in the page cache."""

import io
import itertools
import multiprocessing
import os
import random
import tarfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from PIL import Image

CLASSES = 100
# A multiple of every batch size, so that no epoch has a tail.
FILES = 20_480
TASKS = 32
# As Hugging Face writes images.
ROW_GROUP_SAMPLES = 100
CAMERA_SIZE = (4000, 3000)


def encode(image: Image.Image, kind: str, **options: Any) -> bytes:
    content = io.BytesIO()
    image.save(content, kind, **options)
    return content.getvalue()


def rgb(photo: Path) -> Image.Image:
    with Image.open(photo) as image:
        return image.convert("RGB")


def small_jpeg(photos: Sequence[Path]) -> bytes:
    image = rgb(photos[0])
    width, height = (side * 256 // min(image.size) for side in image.size)
    return encode(image.resize((width, height)), "JPEG", quality=90, subsampling="4:2:0")


def camera_jpeg(photos: Sequence[Path]) -> bytes:
    """A mosaic, since an enlarged photo would have too little detail to be hard to decode."""
    mosaic, tiles = (
        Image.new("RGB", CAMERA_SIZE),
        itertools.cycle(random.Random(photos[0].name).sample(photos, len(photos))),
    )
    for corner in itertools.product(range(0, CAMERA_SIZE[0], 333), range(0, CAMERA_SIZE[1], 333)):
        mosaic.paste(rgb(next(tiles)), corner)
    return encode(mosaic, "JPEG", quality=90, subsampling="4:2:0")


@dataclass(frozen=True)
class Kind:
    content: Callable[[Sequence[Path]], bytes] = lambda photos: photos[0].read_bytes()
    """Makes a file from the first of the photos."""
    suffix: str = ".jpg"
    files: int = FILES
    distinct: int = 256
    links: int = 1
    """How many names each file has."""


KINDS = {
    "photos": Kind(),
    "ten-times": Kind(links=10),
    "png": Kind(lambda photos: encode(rgb(photos[0]).resize((32, 32)), "PNG"), ".png"),
    "jpeg420": Kind(small_jpeg),
    "camera": Kind(camera_jpeg, files=512, distinct=16),
    "progressive": Kind(
        lambda photos: encode(rgb(photos[0]), "JPEG", quality=90, progressive=True), files=5120
    ),
    "webp": Kind(lambda photos: encode(rgb(photos[0]), "WEBP", quality=85), ".webp", files=5120),
}


def write_files(name: str, photos: list[Path], folder: Path, files: int, originals: range) -> None:
    kind = KINDS[name]
    for original in originals:
        content = kind.content(photos[original:] + photos[:original])
        for index in range(original, files, originals.stop):
            path = folder / f"class_{index % CLASSES:03}" / f"{index:06}{kind.suffix}"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
            for link in range(1, kind.links):
                os.link(path, path.with_stem(f"{index:06}_{link}"))


def copy_photos(photos: Path, folder: Path, files: int) -> Path:
    """The base row's dataset alone."""
    originals = find_images(photos)[: Kind.distinct]
    write_files("photos", originals, folder, files, range(len(originals)))
    return folder


def write_tar(shard: Path, samples: list[tuple[int, Path]]) -> None:
    with tarfile.open(shard, "w", format=tarfile.GNU_FORMAT) as archive:
        for index, photo in samples:
            for extension, content in [("cls", b"%d" % (index % CLASSES)), ("jpg", photo.read_bytes())]:
                member = tarfile.TarInfo(f"{index:06}.{extension}")
                member.size = len(content)
                archive.addfile(member, io.BytesIO(content))


def write_parquet(shard: Path, samples: list[tuple[int, Path]]) -> None:
    import pyarrow.parquet

    images = [{"bytes": photo.read_bytes(), "path": f"{index:06}.jpg"} for index, photo in samples]
    table = pyarrow.table({"image": images, "label": [index % CLASSES for index, _ in samples]})
    # A dictionary would store the copies of a photo once.
    pyarrow.parquet.write_table(table, shard, row_group_size=ROW_GROUP_SAMPLES, use_dictionary=False)


SHARDED = {"tar": write_tar, "parquet": write_parquet}


def find_images(folder: Path) -> list[Path]:
    return sorted(path for path in folder.rglob("*") if path.suffix.lower() in (".jpg", ".jpeg"))


def make(names: Iterable[str], photos: list[Path], root: Path, shrink: int) -> dict[str, BaseException]:
    """Writes each dataset into its own folder under `root`, and gives the errors of those that failed."""

    def start(name: str) -> Iterator["Future[None]"]:
        folder = root / name
        folder.mkdir(parents=True)
        if name in SHARDED:
            samples = list(zip(range(FILES // shrink), itertools.cycle(photos[: Kind.distinct])))
            for shard in range(min(TASKS, len(samples))):
                yield pool.submit(SHARDED[name], folder / f"train-{shard:06}.{name}", samples[shard::TASKS])
        else:
            files = KINDS[name].files // shrink
            distinct = max(min(KINDS[name].distinct // shrink, len(photos)), 1)
            for first in range(min(TASKS, distinct)):
                yield pool.submit(write_files, name, photos, folder, files, range(first, distinct, TASKS))

    with ProcessPoolExecutor(mp_context=multiprocessing.get_context("fork")) as pool:
        tasks = [(name, task) for name in names for task in start(name)]
        errors = {name: error for name, task in tasks if (error := task.exception())}
    # Writing the files back to the disk would slow the first rows.
    os.sync()
    return errors

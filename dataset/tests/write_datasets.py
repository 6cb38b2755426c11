"""Writes test datasets into the current folder with the libraries that users write theirs with."""

import io
import json
import os
import random
import sys
import tarfile
from pathlib import Path

CLASSES = ["Zebra", "ant", "caf\u00e9 100%"]


def write_tar(path, members, tar_format=tarfile.PAX_FORMAT):
    with tarfile.open(path, "w", format=tar_format) as archive:
        for name, content in members:
            info = tarfile.TarInfo(name)
            info.size = len(content)
            archive.addfile(info, io.BytesIO(content))


def write_parquet(path, columns, class_names=None, **options):
    import pyarrow
    import pyarrow.parquet

    table = pyarrow.table(columns)
    if class_names:
        features = {"image": {"_type": "Image"}, "label": {"names": class_names, "_type": "ClassLabel"}}
        table = table.replace_schema_metadata({"huggingface": json.dumps({"info": {"features": features}})})
    pyarrow.parquet.write_table(table, path, **options)


def random_bytes(draws, row, extension):
    # One is larger than a request.
    return draws.randbytes(9 << 20 if row == 5 else draws.randrange(50_000))


def random_image(draws, row, extension):
    from PIL import Image

    size, file = (40 + row, 64 - row), io.BytesIO()
    image = Image.frombytes("RGB", size, draws.randbytes(3 * size[0] * size[1]))
    image.save(file, Image.registered_extensions()[f".{extension}"])
    return file.getvalue()


def every_format_of_images():
    every_format(random_image)


def every_format(content=random_bytes):
    """One dataset of 24 samples as class folders, a list, tar shards and Parquet."""
    import webdataset

    draws = random.Random(0)
    samples = []
    for row in range(24):
        label, extension = row // 8, ["jpg", "png"][row % 2]
        path = f"{CLASSES[label]}/{row:02} #+.{extension}"
        image = content(draws, row, extension)
        samples.append({"path": path, "image": image, "label": label, "txt": f"caption, {row}"})
        Path("folders", path).parent.mkdir(parents=True, exist_ok=True)
        Path("folders", path).write_bytes(image)
    Path("folders/ant/._08.jpg").write_bytes(b"litter")
    rows = [f'folders/{s["path"]},{CLASSES[s["label"]]},"{s["txt"]}"\n' for s in samples]
    Path("list.csv").write_text("path,label,txt\n" + "".join(rows), encoding="utf-8")

    os.mkdir("tar")
    with webdataset.ShardWriter("tar/train-%03d.tar", maxcount=10, verbose=0) as shards:
        for row, s in enumerate(samples):
            shards.write(
                {"__key__": f"{row:05}", s["path"][-3:]: s["image"], "cls": s["label"], "txt": s["txt"]}
            )

    os.mkdir("parquet")
    for shard, codec in enumerate(["snappy", "zstd", "gzip", "lz4", "none", "snappy"]):
        part = samples[shard * 4 : shard * 4 + 4]
        columns = {
            "image": [{"bytes": s["image"], "path": s["path"]} for s in part],
            "label": [s["label"] for s in part],
            "txt": [s["txt"] for s in part],
        }
        options = {"compression": codec, "row_group_size": 3, "data_page_version": ["1.0", "2.0"][shard % 2]}
        write_parquet(f"parquet/train-{shard:05}-of-00006.parquet", columns, CLASSES, **options)


def odd_tars():
    """Shards with awkward names, and how `webdataset` groups them."""
    from webdataset import tariterators

    long = "long/" * 30 + "name" * 30
    names = [
        "__meta__/x.json",
        "README",
        "v2.0/a.left.jpg",
        "v2.0/a.right.jpg",
        "v2.0/a.cls",
        "v2.0/b.LEFT.JPG",
    ]
    names += [f"{long}.cls", f"{long}.left.jpg", "./c.left.jpg", "./c.cls", "./c.meta.json"]
    members = [(name, b"7\n" if name.endswith(".cls") else name.encode()) for name in names]
    write_tar("pax.tar", members)
    write_tar("gnu.tar", members, tarfile.GNU_FORMAT)
    with open("pax.tar", "rb") as stream:
        files = tariterators.tar_file_expander([{"url": "pax.tar", "stream": stream}])
        grouped = [
            [s["left.jpg"].decode(), int(s["cls"]) if "cls" in s else None]
            for s in tariterators.group_by_keys(files)
        ]
    Path("grouped.json").write_text(json.dumps(grouped))


def parquet_layouts():
    """The same 40 rows in every codec, encoding and size of page. Each value is also a file."""
    draws = random.Random(0)
    values = [b"header" * 50 + draws.randbytes(draws.randrange(60_000)) for _ in range(36)]
    values += [None, b"", values[3], b"ab" * 100_000]
    draws.shuffle(values)
    for row, value in enumerate(values):
        if value is not None:
            Path(str(row)).write_bytes(value)
    small_pages = {"write_batch_size": 2, "data_page_size": 50_000}
    layouts = {
        "dictionary": {},
        "plain": {"use_dictionary": False, "data_page_version": "2.0"},
        "pages": {"dictionary_pagesize_limit": 100_000, **small_pages},
        "lengths": {"use_dictionary": False, "column_encoding": "DELTA_LENGTH_BYTE_ARRAY", **small_pages},
        "prefixes": {"use_dictionary": False, "column_encoding": "DELTA_BYTE_ARRAY"},
    }
    for codec in ["none", "snappy", "zstd", "gzip", "lz4"]:
        for name, options in layouts.items():
            columns = {"image": values, "mask": values[::-1]}
            write_parquet(f"{codec}-{name}.parquet", columns, compression=codec, row_group_size=25, **options)


def sorted_parquets():
    """Eight row groups, each one class in one page. An image starts with its row."""
    draws = random.Random(0)
    columns = {
        "image": [row.to_bytes(2, "little") + draws.randbytes(5000) for row in range(800)],
        "label": [row // 100 for row in range(800)],
    }
    for codec in ["snappy", "zstd"]:
        write_parquet(f"{codec}.parquet", columns, compression=codec, row_group_size=100)


def rewritten_parquets():
    """Files of one size and one footer, with the images or the labels in another order."""
    images, labels = [b"ant", b"bee", b"cat"], [0, 1, 2]
    for name, columns in {
        "first": {"image": images, "label": labels},
        "reshuffled": {"image": images[::-1], "label": labels[::-1]},
        "images": {"image": images[::-1], "label": labels},
        "labels": {"image": images, "label": labels[::-1]},
    }.items():
        write_parquet(name, columns, compression="none")


def odd_parquets():
    images = [b"one", None, b"three"]
    fields = {
        "captions": [["a", "b\u00e9"], [], [None]],
        "box": [[1.5, 2.0], None, [3.0]],
        "note": ["x", None, ""],
    }
    write_parquet(
        "fields.parquet", {"img": images, "thumbnail": images, "label": ["dog", None, "cat"], **fields}
    )
    write_parquet("named.parquet", {"image": images, "label": [1, 0, -1]}, ["cat", "dog"])
    write_parquet("two.parquet", {"left": images, "right": [b"r"] * 3})
    import pyarrow

    kind = pyarrow.struct([("bytes", pyarrow.binary()), ("path", pyarrow.string())])
    write_parquet("paths.parquet", {"image": pyarrow.array([{"path": "a.jpg"}], kind)})


def odd_folders():
    """A tree of awkward names, and torchvision's listing of it."""
    from torchvision.datasets import ImageFolder

    draws = random.Random(0)
    pieces = ["a", "B", "10", "9", "-", " ", ".", "_", "\u00e9", "\ue000", "\U0001f600"]
    if sys.platform == "linux":
        pieces.append(os.fsdecode(b"\xff"))

    def name():
        return draws.choice("aB1") + "".join(draws.choices(pieces, k=draws.randrange(2)))

    for _ in range(400):
        folder = Path("tree", *(name() for _ in range(draws.randrange(1, 4))))
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"{name()}.{draws.choice(['jpg', 'JPEG', 'Png', 'tiff'])}").touch()
        (folder / f"{name()}.txt").touch()
    os.symlink(min(os.listdir("tree")), "tree/linked")
    listed = [[list(os.fsencode(path)), label] for path, label in ImageFolder("tree").samples]
    Path("listed.json").write_text(json.dumps(listed))


globals()[sys.argv[1]]()

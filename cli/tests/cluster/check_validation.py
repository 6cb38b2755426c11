"""Checks an archive of examples/imagenet-val.json against Pillow under torchvision's rules.

Usage: check_validation.py ARCHIVE DATASET. Empty files must have been left out.
"""

import json
import sys
from pathlib import Path

import numpy as np
import PIL
from PIL import Image, ImageOps

MEAN = np.float32([0.485, 0.456, 0.406]).reshape(3, 1, 1)
STD = np.float32([0.229, 0.224, 0.225]).reshape(3, 1, 1)


def load(path):
    if path.suffix == ".npz":
        return dict(np.load(path))
    content = path.read_bytes()
    start = 8 + int.from_bytes(content[:8], "little")
    arrays = {}
    for name, entry in json.loads(content[8:start]).items():
        first, last = entry["data_offsets"]
        dtype = {"F32": "<f4", "I64": "<i8"}[entry["dtype"]]
        flat = np.frombuffer(content[start + first : start + last], dtype)
        arrays[name] = flat.reshape(entry["shape"])
    return arrays


def resize_and_crop(path):
    image = ImageOps.exif_transpose(Image.open(path)).convert("RGB")
    width, height = (int(256 * side / min(image.size)) for side in image.size)
    left, top = round((width - 224) / 2), round((height - 224) / 2)
    image = image.resize((width, height), Image.Resampling.BILINEAR)
    return np.asarray(image.crop((left, top, left + 224, top + 224))).transpose(2, 0, 1)


def main(archive, dataset):
    assert PIL.__version__.startswith("13."), PIL.__version__
    arrays = load(archive)
    classes = sorted(path for path in dataset.iterdir() if path.is_dir())
    files = [path for folder in classes for path in sorted(folder.iterdir())]
    ids = [row for row, path in enumerate(files) if path.stat().st_size > 0]
    assert sorted(arrays) == ["ids", "images", "labels"]
    assert arrays["ids"].tolist() == ids
    labels = [classes.index(files[row].parent) for row in ids]
    assert arrays["labels"].tolist() == labels
    assert arrays["images"].dtype == np.float32
    for row, found in zip(ids, arrays["images"], strict=True):
        pixels = resize_and_crop(files[row])
        assert np.array_equal(np.rint((found * STD + MEAN) * 255), pixels), files[row]
        expected = (pixels.astype(np.float32) / 255 - MEAN) / STD
        assert np.abs(found - expected).max() <= 1e-6, files[row]


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))

"""Checks an archive of examples/imagenet-val.json against Pillow under torchvision's rules.

Usage: check_validation.py ARCHIVE DATASET. Empty files must have been left out.
"""

import json
import sys
from pathlib import Path

import numpy as np
import PIL
from PIL import Image, ImageFile, ImageOps

MEAN = np.float32([0.485, 0.456, 0.406]).reshape(3, 1, 1)
STD = np.float32([0.229, 0.224, 0.225]).reshape(3, 1, 1)
# For the JPEG that lacks only its end marker.
ImageFile.LOAD_TRUNCATED_IMAGES = True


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
    image = ImageOps.exif_transpose(Image.open(path))
    if image.mode.startswith("I"):
        # Pillow would clip 16-bit grey, where Feedmill scales it.
        image = Image.fromarray(np.rint(np.asarray(image) / 257).astype(np.uint8))
    image = image.convert("RGB")
    width, height = (int(256 * side / min(image.size)) for side in image.size)
    left, top = round((width - 224) / 2), round((height - 224) / 2)
    image = image.resize((width, height), Image.Resampling.BILINEAR)
    return np.asarray(image.crop((left, top, left + 224, top + 224))).transpose(2, 0, 1)


def tolerance(path):
    """Pillow keeps the high byte of a 16-bit colour sample, where Feedmill scales it."""
    with Image.open(path) as image:
        return int(not image.mode.startswith("I") and any(";16B" in str(tile.args) for tile in image.tile))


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
        levels = np.rint((found * STD + MEAN) * 255)
        assert np.abs(levels - pixels).max() <= tolerance(files[row]), files[row]
        expected = (levels.astype(np.float32) / 255 - MEAN) / STD
        assert np.abs(found - expected).max() <= 1e-6, files[row]


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))

"""Answers the requests on stdin with Pillow's pixels, on stdout.

A request is a line of JSON, then the file's bytes. An answer is the width and height, then RGB bytes.
"""

import io
import json
import struct
import sys

import numpy as np
import PIL
from PIL import Image, ImageFile, ImageOps

assert PIL.__version__.startswith("13."), f"the reference is Pillow 13, not {PIL.__version__}"
# For the JPEG that lacks only its end marker.
ImageFile.LOAD_TRUNCATED_IMAGES = True
FILTERS = {"Linear": "BILINEAR", "Cubic": "BICUBIC"}


def decode(data, upright):
    image = Image.open(io.BytesIO(data))
    if upright:
        image = ImageOps.exif_transpose(image)
    if image.mode.startswith("I"):
        # Pillow would clip 16-bit grey, where Feedmill scales it.
        image = Image.fromarray(np.rint(np.asarray(image) / 257).astype(np.uint8))
    return image.convert("RGB")


def apply(image, action, args):
    if action == "crop":
        left, top, width, height = args
        return image.crop((left, top, left + width, top + height))
    if action == "resize":
        width, height, name = args
        return image.resize((width, height), Image.Resampling[FILTERS.get(name, name.upper())])
    horizontal, vertical = args
    image = ImageOps.mirror(image) if horizontal else image
    return ImageOps.flip(image) if vertical else image


for line in sys.stdin.buffer:
    request = json.loads(line)
    image = decode(sys.stdin.buffer.read(request["bytes"]), request["upright"])
    for action, *args in request["actions"]:
        image = apply(image, action, args)
    sys.stdout.buffer.write(struct.pack("<II", *image.size) + image.tobytes())
    sys.stdout.buffer.flush()

"""Writes to stdout one file of each kind that needs care, as Pillow saves it: a length, then the bytes."""

import io
import random
import struct
import sys

from PIL import ExifTags, Image

SIZE = (37, 29)
draws = random.Random(0)


def noise(mode):
    return Image.frombytes(mode, SIZE, draws.randbytes(len(Image.new(mode, SIZE).tobytes())))


def saved(image, kind, **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def on_canvas(gif, width, height):
    return gif[:6] + struct.pack("<HH", width, height) + gif[10:]


paletted = noise("RGB").quantize(40)
gifs = [saved(paletted, "GIF", **options) for options in [{}, {"transparency": 7}, {"interlace": False}]]
files = [*gifs, *(on_canvas(gif, *size) for gif in gifs for size in [(50, 40), (20, 40)])]
turned = Image.Exif()
turned[ExifTags.Base.Orientation] = 6
for mode in ["RGB", "RGBA"]:
    for lossless in [False, True]:
        files.append(
            saved(noise(mode), "WEBP", save_all=True, append_images=[noise(mode)], lossless=lossless)
        )
        files.append(saved(noise(mode), "WEBP", lossless=lossless, exif=turned))
# The encoder keeps only the part of the canvas that shows.
inset = Image.new("RGBA", (60, 50))
inset.paste(noise("RGB"), (10, 14))
files.append(saved(inset, "WEBP", save_all=True, append_images=[inset.rotate(180)], lossless=True))
# Pillow strips one prefix, and some programs leave it in the file.
files.append(saved(noise("RGB"), "WEBP", exif=b"Exif\0\0" + turned.tobytes()))
for image in [paletted, *map(noise, ["1", "L", "LA", "RGB", "RGBA", "CMYK"])]:
    files += [saved(image, "TIFF", compression=compression) for compression in ["raw", "tiff_lzw"]]
for mode in ["L", "RGB", "YCbCr"]:
    files.append(saved(noise(mode), "TIFF", compression="jpeg", strip_size=600))
for file in files:
    sys.stdout.buffer.write(struct.pack("<I", len(file)) + file)

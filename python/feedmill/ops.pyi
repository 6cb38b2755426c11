# Written by python/write_stubs.py from the operator catalogue.
from collections.abc import Sequence
from typing import Literal

from ._graph import Expression, Node

def decode(*inputs: Node, upright: bool = True, name: str | None = None) -> Node:
    """Decodes a JPEG, PNG, WebP, BMP, GIF, TIFF or PNM file to 8-bit RGB. The content decides the format.

    Args:
        upright: Turn the image upright by its EXIF tag. Takes true or false.
        name: What errors and the stored pipeline call this step.
    """

def resize(
    *inputs: Node,
    size: int | Sequence[int] | None = None,
    shorter: int | None = None,
    max_size: int | None = None,
    filter: Literal["nearest", "box", "linear", "hamming", "cubic", "lanczos"] = "linear",
    name: str | None = None,
) -> Node:
    """Resizes to a size, or by the shorter side, as torchvision's Resize does on a PIL image.

    Args:
        size: The exact size, whatever the aspect ratio. Takes [height, width] or one side, in whole
            pixels from 1 to 16384.
        shorter: The length of the shorter side; the aspect ratio is kept. Takes a whole number from 1
            to 16384.
        max_size: With shorter: the most that the longer side may be. Takes a whole number from 1 to
            16384.
        filter: Pillow's filter of that name. All but nearest are antialiased. Takes one of nearest,
            box, linear, hamming, cubic, lanczos.
        name: What errors and the stored pipeline call this step.
    """

def crop(
    *inputs: Node,
    size: int | Sequence[int],
    top: int | Expression | None = None,
    left: int | Expression | None = None,
    name: str | None = None,
) -> Node:
    """Keeps a window, as torchvision's CenterCrop and crop do. What lies outside the image is black.

    Args:
        size: The window's size. Takes [height, width] or one side, in whole pixels from 1 to 16384.
        top: The window's first row. Centred if left out. Takes a whole number from -1000000 to 1000000.
        left: The window's first column. Centred if left out. Takes a whole number from -1000000 to
            1000000.
        name: What errors and the stored pipeline call this step.
    """

def random_resized_crop(
    *inputs: Node,
    size: int | Sequence[int],
    scale: Sequence[float] = (0.08, 1),
    ratio: Sequence[float] = (0.75, 1.3333333333333333),
    filter: Literal["nearest", "box", "linear", "hamming", "cubic", "lanczos"] = "linear",
    name: str | None = None,
) -> Node:
    """Resizes a window of random area and aspect ratio, as torchvision's RandomResizedCrop does.

    Args:
        size: The result's size. Takes [height, width] or one side, in whole pixels from 1 to 16384.
        scale: The window's share of the image's area. Takes [low, high] from 0 to 100.
        ratio: The window's width over its height. Takes [low, high] from 0.001 to 1000.
        filter: Pillow's filter of that name. All but nearest are antialiased. Takes one of nearest,
            box, linear, hamming, cubic, lanczos.
        name: What errors and the stored pipeline call this step.
    """

def flip(
    *inputs: Node,
    horizontal: bool | Expression | None = None,
    vertical: bool | Expression | None = None,
    name: str | None = None,
) -> Node:
    """Mirrors the image.

    Args:
        horizontal: Swap left and right. Takes true or false.
        vertical: Swap top and bottom. Takes true or false.
        name: What errors and the stored pipeline call this step.
    """

def crop_mirror_normalize(
    *inputs: Node,
    size: int | Sequence[int] | None = None,
    top: int | Expression | None = None,
    left: int | Expression | None = None,
    mirror: bool | Expression = False,
    mean: float | Sequence[float] = 0,
    std: float | Sequence[float] = 1,
    divisor: float = 255,
    dtype: Literal["f32", "f16", "u8"] = "f32",
    layout: Literal["chw", "hwc"] = "chw",
    name: str | None = None,
) -> Node:
    """Crops, mirrors, computes (level / divisor - mean) / std in f32, and sets the type and layout. With
    the default divisor this is torchvision's ToTensor and Normalize.

    Args:
        size: The window to keep. The whole image if left out. Takes [height, width] or one side, in
            whole pixels from 1 to 16384.
        top: The window's first row. Centred if left out. Takes a whole number from -1000000 to 1000000.
        left: The window's first column. Centred if left out. Takes a whole number from -1000000 to
            1000000.
        mirror: Swap left and right. Takes true or false.
        mean: Subtracted after the division. Takes three numbers, or one for all channels.
        std: Divides the difference. Takes three numbers, or one for all channels.
        divisor: Set it to 1 if mean and std are in 8-bit levels. Takes a number.
        dtype: u8 is rounded and clamped. Takes one of f32, f16, u8.
        layout: The order of the axes. Takes one of chw, hwc.
        name: What errors and the stored pipeline call this step.
    """

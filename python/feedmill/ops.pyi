# Written by python/write_stubs.py from the operator catalogue.
from collections.abc import Sequence
from typing import Literal

from ._graph import Expression, Node

def decode(
    *inputs: Node,
    upright: bool | Expression = True,
    luma: bool = False,
    when: bool | Expression = True,
    name: str | None = None,
) -> Node:
    """Decodes a JPEG, PNG, WebP, BMP, GIF, TIFF or PNM file to 8-bit RGB. The content decides the format.

    Args:
        upright: Turn the image upright by its EXIF or XMP tag. Takes true or false.
        luma: Ignore a YCbCr JPEG's colour, as libjpeg's grey output does. All decode steps must agree.
            Takes true or false.
        when: Apply the step only if this is true, such as {"coin": 0.5}. Takes true or false.
        name: What errors and the stored pipeline call this step.
    """

def resize(
    *inputs: Node,
    size: int | Expression | Sequence[int | Expression] | None = None,
    mode: Literal["stretch", "not_larger", "not_smaller"] = "stretch",
    shorter: int | Expression | None = None,
    longer: int | Expression | None = None,
    width: int | Expression | None = None,
    height: int | Expression | None = None,
    max_size: int | Expression | None = None,
    region: float | Expression | Sequence[float | Expression] | None = None,
    filter: Literal[
        "nearest", "box", "linear", "hamming", "cubic", "lanczos", "gaussian", "dali_gaussian"
    ] = "linear",
    antialias: bool | Expression = True,
    convention: Literal["pillow", "dali"] = "pillow",
    when: bool | Expression = True,
    name: str | None = None,
) -> Node:
    """Resizes to a size, or by one side with the aspect ratio kept. Give one of size, shorter, longer,
    width and height.

    Args:
        size: The size to reach, as mode says. Takes [height, width] or one side, in whole pixels from 1
            to 1073741824.
        mode: With size: take exactly that, or keep the aspect ratio and fit inside it, or cover it.
            Takes one of stretch, not_larger, not_smaller.
        shorter: The length of the shorter side. Takes a whole number from 1 to 16384.
        longer: The length of the longer side. Takes a whole number from 1 to 16384.
        width: The width. Takes a whole number from 1 to 16384.
        height: The height. Takes a whole number from 1 to 16384.
        max_size: Where the aspect ratio is kept: the most that the longer side may be. Takes a whole
            number from 1 to 16384.
        region: With the dali convention: [left, top, right, bottom] of what the result shows. It may be
            fractional. Takes 4 numbers.
        filter: The resampling filter. Takes one of nearest, box, linear, hamming, cubic, lanczos,
            gaussian, dali_gaussian.
        antialias: Widen the filter when shrinking. Takes true or false.
        convention: pillow drops taps past the edge, rounds between its two passes, and truncates a
            derived side. dali repeats the edge, rounds once, and rounds a derived side. Takes one of
            pillow, dali.
        when: Apply the step only if this is true, such as {"coin": 0.5}. Takes true or false.
        name: What errors and the stored pipeline call this step.
    """

def crop(
    *inputs: Node,
    size: int | Expression | Sequence[int | Expression],
    top: int | Expression | None = None,
    left: int | Expression | None = None,
    mode: Literal["fill", "edge", "reflect", "symmetric"] = "fill",
    fill: float | Expression | Sequence[float | Expression] = 0,
    when: bool | Expression = True,
    name: str | None = None,
) -> Node:
    """Keeps a window.

    Args:
        size: The window's size. Takes [height, width] or one side, in whole pixels from 1 to 16384.
        top: The window's first row. Centred if left out. Takes a whole number from -10000000000 to
            10000000000.
        left: The window's first column. Centred if left out. Takes a whole number from -10000000000 to
            10000000000.
        mode: What lies outside the image: the fill, its edge, or its mirror image without or with the
            edge. Takes one of fill, edge, reflect, symmetric.
        fill: The colour outside the image, in the image's units. Takes three numbers, or one for all
            channels.
        when: Apply the step only if this is true, such as {"coin": 0.5}. Takes true or false.
        name: What errors and the stored pipeline call this step.
    """

def random_crop(
    *inputs: Node,
    size: int | Expression | Sequence[int | Expression],
    padding: float | Expression | Sequence[float | Expression] = 0,
    mode: Literal["fill", "edge", "reflect", "symmetric"] = "fill",
    fill: float | Expression | Sequence[float | Expression] = 0,
    when: bool | Expression = True,
    name: str | None = None,
) -> Node:
    """Pads the image, and keeps a window at a random place. An image that is still too small is padded
    further.

    Args:
        size: The window's size. Takes [height, width] or one side, in whole pixels from 1 to 16384.
        padding: Pixels to add: on all sides, [x, y], or [left, top, right, bottom]. Takes 1 or 2 or 4
            numbers from 0 to 16384.
        mode: What lies outside the image: the fill, its edge, or its mirror image without or with the
            edge. Takes one of fill, edge, reflect, symmetric.
        fill: The colour outside the image, in the image's units. Takes three numbers, or one for all
            channels.
        when: Apply the step only if this is true, such as {"coin": 0.5}. Takes true or false.
        name: What errors and the stored pipeline call this step.
    """

def random_resized_crop(
    *inputs: Node,
    size: int | Expression | Sequence[int | Expression],
    scale: Sequence[float | Expression] = (0.08, 1),
    ratio: Sequence[float | Expression] = (0.75, 1.3333333333333333),
    attempts: int | Expression = 10,
    filter: Literal[
        "nearest", "box", "linear", "hamming", "cubic", "lanczos", "gaussian", "dali_gaussian"
    ] = "linear",
    antialias: bool | Expression = True,
    convention: Literal["pillow", "dali"] = "pillow",
    when: bool | Expression = True,
    name: str | None = None,
) -> Node:
    """Resizes a window of random area and aspect ratio.

    Args:
        size: The result's size. Takes [height, width] or one side, in whole pixels from 1 to 16384.
        scale: The window's share of the image's area. Takes [low, high] from 0 to 100.
        ratio: The window's width over its height. Takes [low, high] from 0.001 to 1000.
        attempts: How often to draw before the largest window is taken. Takes a whole number from 0 to
            10000.
        filter: The resampling filter. Takes one of nearest, box, linear, hamming, cubic, lanczos,
            gaussian, dali_gaussian.
        antialias: Widen the filter when shrinking. Takes true or false.
        convention: pillow drops taps past the edge, rounds between its two passes, and truncates a
            derived side. dali repeats the edge, rounds once, and rounds a derived side. Takes one of
            pillow, dali.
        when: Apply the step only if this is true, such as {"coin": 0.5}. Takes true or false.
        name: What errors and the stored pipeline call this step.
    """

def random_window(
    *inputs: Node,
    scale: Sequence[float | Expression] = (0.08, 1),
    ratio: Sequence[float | Expression] = (0.75, 1.3333333333333333),
    attempts: int | Expression = 10,
    when: bool | Expression = True,
    name: str | None = None,
) -> Node:
    """Keeps a window of random area and aspect ratio, without resizing it.

    Args:
        scale: The window's share of the image's area. Takes [low, high] from 0 to 100.
        ratio: The window's width over its height. Takes [low, high] from 0.001 to 1000.
        attempts: How often to draw before the largest window is taken. Takes a whole number from 0 to
            10000.
        when: Apply the step only if this is true, such as {"coin": 0.5}. Takes true or false.
        name: What errors and the stored pipeline call this step.
    """

def pad(
    *inputs: Node,
    padding: float | Expression | Sequence[float | Expression] = 0,
    size: int | Expression | Sequence[int | Expression] | None = None,
    multiple: int | Expression = 1,
    mode: Literal["fill", "edge", "reflect", "symmetric"] = "fill",
    fill: float | Expression | Sequence[float | Expression] = 0,
    when: bool | Expression = True,
    name: str | None = None,
) -> Node:
    """Adds borders, and then more on the right and at the bottom to reach a size or a multiple.

    Args:
        padding: Pixels to add: on all sides, [x, y], or [left, top, right, bottom]. Takes 1 or 2 or 4
            numbers from 0 to 16384.
        size: The smallest size of the result. Takes [height, width] or one side, in whole pixels from 1
            to 16384.
        multiple: Make both sides multiples of this. Takes a whole number from 1 to 16384.
        mode: What lies outside the image: the fill, its edge, or its mirror image without or with the
            edge. Takes one of fill, edge, reflect, symmetric.
        fill: The colour outside the image, in the image's units. Takes three numbers, or one for all
            channels.
        when: Apply the step only if this is true, such as {"coin": 0.5}. Takes true or false.
        name: What errors and the stored pipeline call this step.
    """

def flip(
    *inputs: Node,
    horizontal: bool | Expression | None = None,
    vertical: bool | Expression | None = None,
    when: bool | Expression = True,
    name: str | None = None,
) -> Node:
    """Mirrors the image.

    Args:
        horizontal: Swap left and right. Takes true or false.
        vertical: Swap top and bottom. Takes true or false.
        when: Apply the step only if this is true, such as {"coin": 0.5}. Takes true or false.
        name: What errors and the stored pipeline call this step.
    """

def rotate(
    *inputs: Node,
    angle: float | Expression,
    expand: bool = False,
    center: float | Expression | Sequence[float | Expression] | None = None,
    filter: Literal["nearest", "linear", "cubic"] = "nearest",
    border: Literal["fill", "blend", "edge"] = "fill",
    fill: float | Expression | Sequence[float | Expression] = 0,
    when: bool | Expression = True,
    name: str | None = None,
) -> Node:
    """Turns the image anticlockwise.

    Args:
        angle: In degrees. Takes a number.
        expand: Enlarge the result to hold the whole image. Takes true or false.
        center: The place that stays, in pixels. The image's middle if left out. Takes [x, y], or one
            number for both.
        filter: How to read between pixels. Takes one of nearest, linear, cubic.
        border: fill is Pillow's rule: a pixel whose centre lands outside gets the fill, and 8-bit
            results are truncated. blend interpolates with the fill, and edge repeats the edge; both
            round. Takes one of fill, blend, edge.
        fill: The colour outside the image, in the image's units. Takes three numbers, or one for all
            channels.
        when: Apply the step only if this is true, such as {"coin": 0.5}. Takes true or false.
        name: What errors and the stored pipeline call this step.
    """

def affine(
    *inputs: Node,
    angle: float | Expression = 0,
    translate: float | Expression | Sequence[float | Expression] = 0,
    scale: float | Expression = 1,
    shear: float | Expression | Sequence[float | Expression] = 0,
    center: float | Expression | Sequence[float | Expression] | None = None,
    matrix: float | Expression | Sequence[float | Expression] | None = None,
    size: int | Expression | Sequence[int | Expression] | None = None,
    filter: Literal["nearest", "linear", "cubic"] = "nearest",
    border: Literal["fill", "blend", "edge"] = "fill",
    fill: float | Expression | Sequence[float | Expression] = 0,
    when: bool | Expression = True,
    name: str | None = None,
) -> Node:
    """Shears, scales, turns and moves the image, or warps it by a matrix.

    Args:
        angle: Clockwise, in degrees. Takes a number.
        translate: In pixels. Takes [x, y], or one number for both.
        scale: Above 1 enlarges. Takes a number from 0.000001 up.
        shear: In degrees. Takes [x, y], or one number for both.
        center: The place that stays, in pixels. The image's middle if left out. Takes [x, y], or one
            number for both.
        matrix: In place of all those: from the result to the source, row by row. Takes 6 numbers.
        size: The result's size. The input's if left out. Takes [height, width] or one side, in whole
            pixels from 1 to 16384.
        filter: How to read between pixels. Takes one of nearest, linear, cubic.
        border: fill is Pillow's rule: a pixel whose centre lands outside gets the fill, and 8-bit
            results are truncated. blend interpolates with the fill, and edge repeats the edge; both
            round. Takes one of fill, blend, edge.
        fill: The colour outside the image, in the image's units. Takes three numbers, or one for all
            channels.
        when: Apply the step only if this is true, such as {"coin": 0.5}. Takes true or false.
        name: What errors and the stored pipeline call this step.
    """

def perspective(
    *inputs: Node,
    matrix: float | Expression | Sequence[float | Expression] | None = None,
    distortion: float | Expression | None = None,
    size: int | Expression | Sequence[int | Expression] | None = None,
    filter: Literal["nearest", "linear", "cubic"] = "linear",
    border: Literal["fill", "blend", "edge"] = "fill",
    fill: float | Expression | Sequence[float | Expression] = 0,
    when: bool | Expression = True,
    name: str | None = None,
) -> Node:
    """Warps by a projective matrix, or moves the four corners inwards at random.

    Args:
        matrix: From the result to the source, row by row; the ninth is 1 if left out. Takes 8 or 9
            numbers.
        distortion: In place of matrix: how far a corner may move, as a share of half the image. Takes a
            number from 0 to 1.
        size: The result's size. The input's if left out. Takes [height, width] or one side, in whole
            pixels from 1 to 16384.
        filter: How to read between pixels. Takes one of nearest, linear, cubic.
        border: fill is Pillow's rule: a pixel whose centre lands outside gets the fill, and 8-bit
            results are truncated. blend interpolates with the fill, and edge repeats the edge; both
            round. Takes one of fill, blend, edge.
        fill: The colour outside the image, in the image's units. Takes three numbers, or one for all
            channels.
        when: Apply the step only if this is true, such as {"coin": 0.5}. Takes true or false.
        name: What errors and the stored pipeline call this step.
    """

def fisheye(*inputs: Node, when: bool | Expression = True, name: str | None = None) -> Node:
    """Bulges the image into an ellipse, and leaves the corners black.

    Args:
        when: Apply the step only if this is true, such as {"coin": 0.5}. Takes true or false.
        name: What errors and the stored pipeline call this step.
    """

def lens_correction(
    *inputs: Node,
    focal: float | Expression | Sequence[float | Expression],
    center: float | Expression | Sequence[float | Expression],
    distortion: float | Expression | Sequence[float | Expression],
    filter: Literal["nearest", "linear", "cubic"] = "linear",
    border: Literal["fill", "blend", "edge"] = "blend",
    fill: float | Expression | Sequence[float | Expression] = 0,
    when: bool | Expression = True,
    name: str | None = None,
) -> Node:
    """Undoes a camera's radial and tangential distortion.

    Args:
        focal: The focal lengths, in pixels. Takes [x, y], or one number for both from 0.001 up.
        center: The principal point, in pixels from the first pixel's centre. Takes [x, y], or one
            number for both.
        distortion: k1, k2, p1, p2, then k3, then k4, k5, k6. Takes 4 or 5 or 8 numbers.
        filter: How to read between pixels. Takes one of nearest, linear, cubic.
        border: fill is Pillow's rule: a pixel whose centre lands outside gets the fill, and 8-bit
            results are truncated. blend interpolates with the fill, and edge repeats the edge; both
            round. Takes one of fill, blend, edge.
        fill: The colour outside the image, in the image's units. Takes three numbers, or one for all
            channels.
        when: Apply the step only if this is true, such as {"coin": 0.5}. Takes true or false.
        name: What errors and the stored pipeline call this step.
    """

def water(
    *inputs: Node,
    amplitude: float | Expression | Sequence[float | Expression],
    frequency: float | Expression | Sequence[float | Expression],
    phase: float | Expression | Sequence[float | Expression] = 0,
    fill: float | Expression | Sequence[float | Expression] = 0,
    when: bool | Expression = True,
    name: str | None = None,
) -> Node:
    """Ripples the image: x moves by a sine of y, and y by a cosine of x.

    Args:
        amplitude: In pixels. Takes [x, y], or one number for both.
        frequency: In radians per pixel. Takes [x, y], or one number for both from -1000 to 1000.
        phase: In radians. Takes [x, y], or one number for both from -1000000 to 1000000.
        fill: The colour outside the image, in the image's units. Takes three numbers, or one for all
            channels.
        when: Apply the step only if this is true, such as {"coin": 0.5}. Takes true or false.
        name: What errors and the stored pipeline call this step.
    """

def brightness(
    *inputs: Node,
    factor: float | Expression = 1,
    shift: float | Expression = 0,
    when: bool | Expression = True,
    name: str | None = None,
) -> Node:
    """Multiplies by a factor, and adds a shift.

    Args:
        factor: 1 changes nothing. Takes a number from 0 up.
        shift: In levels. Takes a number.
        when: Apply the step only if this is true, such as {"coin": 0.5}. Takes true or false.
        name: What errors and the stored pipeline call this step.
    """

def contrast(
    *inputs: Node,
    factor: float | Expression,
    center: float | Expression | None = None,
    when: bool | Expression = True,
    name: str | None = None,
) -> Node:
    """Scales the distance from a level, or from the image's mean grey.

    Args:
        factor: 1 changes nothing. Takes a number from 0 up.
        center: In levels. If left out, the mean grey of an 8-bit image. Takes a number.
        when: Apply the step only if this is true, such as {"coin": 0.5}. Takes true or false.
        name: What errors and the stored pipeline call this step.
    """

def exposure(
    *inputs: Node, stops: float | Expression, when: bool | Expression = True, name: str | None = None
) -> Node:
    """Multiplies by 2 to the power of stops.

    Args:
        stops: 0 changes nothing. Takes a number from -64 to 64.
        when: Apply the step only if this is true, such as {"coin": 0.5}. Takes true or false.
        name: What errors and the stored pipeline call this step.
    """

def gamma(
    *inputs: Node,
    gamma: float | Expression,
    gain: float | Expression = 1,
    when: bool | Expression = True,
    name: str | None = None,
) -> Node:
    """Raises values, on the scale from 0 to 1, to a power.

    Args:
        gamma: Above 1 darkens. Takes a number from 0 to 100.
        gain: Multiplies the result. Takes a number from 0 up.
        when: Apply the step only if this is true, such as {"coin": 0.5}. Takes true or false.
        name: What errors and the stored pipeline call this step.
    """

def invert(*inputs: Node, when: bool | Expression = True, name: str | None = None) -> Node:
    """Makes the negative.

    Args:
        when: Apply the step only if this is true, such as {"coin": 0.5}. Takes true or false.
        name: What errors and the stored pipeline call this step.
    """

def posterize(
    *inputs: Node, bits: int | Expression, when: bool | Expression = True, name: str | None = None
) -> Node:
    """Keeps the top bits of each level.

    Args:
        bits: How many to keep. Takes a whole number from 0 to 8.
        when: Apply the step only if this is true, such as {"coin": 0.5}. Takes true or false.
        name: What errors and the stored pipeline call this step.
    """

def solarize(
    *inputs: Node,
    threshold: float | Expression = 128,
    when: bool | Expression = True,
    name: str | None = None,
) -> Node:
    """Inverts each value at or above a threshold.

    Args:
        threshold: In levels. Takes a number from 0 to 256.
        when: Apply the step only if this is true, such as {"coin": 0.5}. Takes true or false.
        name: What errors and the stored pipeline call this step.
    """

def lookup_table(
    *inputs: Node,
    table: float | Expression | Sequence[float | Expression],
    dtype: Literal["u8", "i8", "f16", "bf16", "f32"] | None = None,
    when: bool | Expression = True,
    name: str | None = None,
) -> Node:
    """Replaces each level by its entry in a table.

    Args:
        table: For all channels, or for each in turn. Takes 256 or 768 numbers.
        dtype: The result's type. Integers are rounded and clamped. Takes one of u8, i8, f16, bf16, f32.
        when: Apply the step only if this is true, such as {"coin": 0.5}. Takes true or false.
        name: What errors and the stored pipeline call this step.
    """

def vignette(
    *inputs: Node, intensity: float | Expression, when: bool | Expression = True, name: str | None = None
) -> Node:
    """Darkens towards the corners.

    Args:
        intensity: Higher is darker. Takes a number from 0 up.
        when: Apply the step only if this is true, such as {"coin": 0.5}. Takes true or false.
        name: What errors and the stored pipeline call this step.
    """

def equalize(
    *inputs: Node,
    convention: Literal["pillow", "dali"] = "pillow",
    when: bool | Expression = True,
    name: str | None = None,
) -> Node:
    """Flattens each channel's histogram.

    Args:
        convention: dali, like OpenCV, spreads the levels above the darkest and rounds. Takes one of
            pillow, dali.
        when: Apply the step only if this is true, such as {"coin": 0.5}. Takes true or false.
        name: What errors and the stored pipeline call this step.
    """

def autocontrast(
    *inputs: Node, cutoff: float | Expression = 0, when: bool | Expression = True, name: str | None = None
) -> Node:
    """Stretches each channel so that its darkest level becomes black and its brightest white.

    Args:
        cutoff: The percentage of pixels to ignore at each end. Takes a number from 0 to 50.
        when: Apply the step only if this is true, such as {"coin": 0.5}. Takes true or false.
        name: What errors and the stored pipeline call this step.
    """

def hue(
    *inputs: Node, shift: float | Expression, when: bool | Expression = True, name: str | None = None
) -> Node:
    """Turns the hue.

    Args:
        shift: In turns. Takes a number from -0.5 to 0.5.
        when: Apply the step only if this is true, such as {"coin": 0.5}. Takes true or false.
        name: What errors and the stored pipeline call this step.
    """

def saturation(
    *inputs: Node, factor: float | Expression, when: bool | Expression = True, name: str | None = None
) -> Node:
    """Scales each pixel's distance from its grey.

    Args:
        factor: 1 changes nothing. Takes a number from 0 up.
        when: Apply the step only if this is true, such as {"coin": 0.5}. Takes true or false.
        name: What errors and the stored pipeline call this step.
    """

def color_jitter(
    *inputs: Node,
    brightness: Sequence[float | Expression] | None = None,
    contrast: Sequence[float | Expression] | None = None,
    saturation: Sequence[float | Expression] | None = None,
    hue: Sequence[float | Expression] | None = None,
    when: bool | Expression = True,
    name: str | None = None,
) -> Node:
    """Changes brightness, contrast, saturation and hue by random amounts, in a random order.

    Args:
        brightness: The range of its factor. It is not changed if left out. Takes [low, high] from 0 up.
        contrast: The range of its factor. It is not changed if left out. Takes [low, high] from 0 up.
        saturation: The range of its factor. It is not changed if left out. Takes [low, high] from 0 up.
        hue: The range of its shift, in turns. Takes [low, high] from -0.5 to 0.5.
        when: Apply the step only if this is true, such as {"coin": 0.5}. Takes true or false.
        name: What errors and the stored pipeline call this step.
    """

def color_twist(
    *inputs: Node,
    brightness: float | Expression = 1,
    contrast: float | Expression = 1,
    saturation: float | Expression = 1,
    hue: float | Expression = 0,
    when: bool | Expression = True,
    name: str | None = None,
) -> Node:
    """Turns and scales the chroma in YIQ, then applies contrast about mid-grey and brightness, as one
    matrix. Floats are not clamped.

    Args:
        brightness: 1 changes nothing. Takes a number.
        contrast: 1 changes nothing. Takes a number.
        saturation: 1 changes nothing. Takes a number.
        hue: In degrees. Takes a number from -1000000 to 1000000.
        when: Apply the step only if this is true, such as {"coin": 0.5}. Takes true or false.
        name: What errors and the stored pipeline call this step.
    """

def hsv_twist(
    *inputs: Node,
    hue: float | Expression = 0,
    saturation: float | Expression = 1,
    brightness: float | Expression = 1,
    shift: float | Expression = 0,
    when: bool | Expression = True,
    name: str | None = None,
) -> Node:
    """Turns the hue and scales the saturation in HSV, then multiplies by brightness and adds a shift.

    Args:
        hue: In degrees. Takes a number from -1000000 to 1000000.
        saturation: 1 changes nothing. Takes a number.
        brightness: 1 changes nothing. Takes a number.
        shift: In levels. Takes a number.
        when: Apply the step only if this is true, such as {"coin": 0.5}. Takes true or false.
        name: What errors and the stored pipeline call this step.
    """

def color_cast(
    *inputs: Node,
    color: float | Expression | Sequence[float | Expression],
    alpha: float | Expression,
    when: bool | Expression = True,
    name: str | None = None,
) -> Node:
    """Blends with one colour.

    Args:
        color: Red, green and blue, in levels. Takes three numbers, or one for all channels from 0 to
            255.
        alpha: The image's share. Takes a number from 0 up.
        when: Apply the step only if this is true, such as {"coin": 0.5}. Takes true or false.
        name: What errors and the stored pipeline call this step.
    """

def color_temperature(
    *inputs: Node, shift: float | Expression, when: bool | Expression = True, name: str | None = None
) -> Node:
    """Adds to red what it takes from blue.

    Args:
        shift: In levels; above 0 is warmer. Takes a number from -255 to 255.
        when: Apply the step only if this is true, such as {"coin": 0.5}. Takes true or false.
        name: What errors and the stored pipeline call this step.
    """

def grayscale(
    *inputs: Node, channels: int = 3, when: bool | Expression = True, name: str | None = None
) -> Node:
    """Keeps only the luma.

    Args:
        channels: 1, or 3 equal ones. Takes a whole number from 1 to 3.
        when: Apply the step only if this is true, such as {"coin": 0.5}. Takes true or false.
        name: What errors and the stored pipeline call this step.
    """

def channel_order(
    *inputs: Node,
    order: float | Expression | Sequence[float | Expression] | None = None,
    when: bool | Expression = True,
    name: str | None = None,
) -> Node:
    """Reorders the channels.

    Args:
        order: Where each channel comes from: [2, 1, 0] gives BGR. Random if left out. Takes 3 numbers
            from 0 to 2.
        when: Apply the step only if this is true, such as {"coin": 0.5}. Takes true or false.
        name: What errors and the stored pipeline call this step.
    """

def box_blur(
    *inputs: Node, window: int | Expression = 3, when: bool | Expression = True, name: str | None = None
) -> Node:
    """Takes the mean of a square. The edge is repeated.

    Args:
        window: The side of the square around a pixel; an even one grows by 1. Takes a whole number from
            1 to 255.
        when: Apply the step only if this is true, such as {"coin": 0.5}. Takes true or false.
        name: What errors and the stored pipeline call this step.
    """

def gaussian_blur(
    *inputs: Node,
    sigma: float | Expression | Sequence[float | Expression],
    window: float | Expression | Sequence[float | Expression] | None = None,
    when: bool | Expression = True,
    name: str | None = None,
) -> Node:
    """Blurs with a Gaussian. The image is reflected at its edges.

    Args:
        sigma: The deviation, in pixels. Takes [x, y], or one number for both from 0.001 to 1000.
        window: The taps; an even number grows by 1. If left out, three deviations each way, up to 255
            taps. Takes [x, y], or one number for both from 1 to 255.
        when: Apply the step only if this is true, such as {"coin": 0.5}. Takes true or false.
        name: What errors and the stored pipeline call this step.
    """

def convolve(
    *inputs: Node,
    kernel: float | Expression | Sequence[float | Expression],
    width: int | Expression,
    anchor: float | Expression | Sequence[float | Expression],
    mode: Literal["fill", "edge", "reflect", "symmetric"] = "reflect",
    fill: float | Expression | Sequence[float | Expression] = 0,
    when: bool | Expression = True,
    name: str | None = None,
) -> Node:
    """Sums each pixel's neighbours with the given weights, which are not flipped. Floats are not clamped.

    Args:
        kernel: Up to 4,096 weights, row by row. Takes a list of numbers.
        width: The weights in a row. Takes a whole number from 1 to 4096.
        anchor: The weight that lies on the pixel itself. Takes [x, y], or one number for both from 0 to
            4096.
        mode: What lies outside the image: the fill, its edge, or its mirror image without or with the
            edge. Takes one of fill, edge, reflect, symmetric.
        fill: The colour outside the image, in the image's units. Takes three numbers, or one for all
            channels.
        when: Apply the step only if this is true, such as {"coin": 0.5}. Takes true or false.
        name: What errors and the stored pipeline call this step.
    """

def sharpness(
    *inputs: Node, factor: float | Expression, when: bool | Expression = True, name: str | None = None
) -> Node:
    """Scales each pixel's distance from a smoothed copy. The outermost pixels stay.

    Args:
        factor: 1 changes nothing. Takes a number from 0 up.
        when: Apply the step only if this is true, such as {"coin": 0.5}. Takes true or false.
        name: What errors and the stored pipeline call this step.
    """

def median(
    *inputs: Node, window: int | Expression = 3, when: bool | Expression = True, name: str | None = None
) -> Node:
    """Takes each channel's median over a square. The edge is repeated.

    Args:
        window: The side of the square around a pixel; an even one grows by 1. Takes a whole number from
            1 to 15.
        when: Apply the step only if this is true, such as {"coin": 0.5}. Takes true or false.
        name: What errors and the stored pipeline call this step.
    """

def erode(
    *inputs: Node, window: int | Expression = 3, when: bool | Expression = True, name: str | None = None
) -> Node:
    """Takes each channel's minimum over a square.

    Args:
        window: The side of the square around a pixel; an even one grows by 1. Takes a whole number from
            1 to 255.
        when: Apply the step only if this is true, such as {"coin": 0.5}. Takes true or false.
        name: What errors and the stored pipeline call this step.
    """

def dilate(
    *inputs: Node, window: int | Expression = 3, when: bool | Expression = True, name: str | None = None
) -> Node:
    """Takes each channel's maximum over a square.

    Args:
        window: The side of the square around a pixel; an even one grows by 1. Takes a whole number from
            1 to 255.
        when: Apply the step only if this is true, such as {"coin": 0.5}. Takes true or false.
        name: What errors and the stored pipeline call this step.
    """

def gaussian_noise(
    *inputs: Node,
    mean: float | Expression = 0,
    sigma: float | Expression,
    proportional: bool | Expression = False,
    when: bool | Expression = True,
    name: str | None = None,
) -> Node:
    """Adds normal noise to each channel.

    Args:
        mean: In levels. Takes a number.
        sigma: The deviation, in levels. Takes a number from 0 up.
        proportional: Scale the noise by the root of the value, from 0 to 1, as rocAL does. Takes true
            or false.
        when: Apply the step only if this is true, such as {"coin": 0.5}. Takes true or false.
        name: What errors and the stored pipeline call this step.
    """

def shot_noise(
    *inputs: Node, factor: float | Expression, when: bool | Expression = True, name: str | None = None
) -> Node:
    """Replaces each level by factor × Poisson(level / factor). From a mean of 5 up, a normal draw stands
    in.

    Args:
        factor: The levels that one photon is worth; 0 changes nothing. Takes a number from 0 up.
        when: Apply the step only if this is true, such as {"coin": 0.5}. Takes true or false.
        name: What errors and the stored pipeline call this step.
    """

def salt_and_pepper(
    *inputs: Node,
    probability: float | Expression = 0.05,
    salt_share: float | Expression = 0.5,
    salt: float | Expression = 255,
    pepper: float | Expression = 0,
    when: bool | Expression = True,
    name: str | None = None,
) -> Node:
    """Replaces random pixels by a bright or a dark grey.

    Args:
        probability: A pixel's chance of being replaced. Takes a number from 0 to 1.
        salt_share: The share of those that get salt. Takes a number from 0 to 1.
        salt: In levels. Takes a number.
        pepper: In levels. Takes a number.
        when: Apply the step only if this is true, such as {"coin": 0.5}. Takes true or false.
        name: What errors and the stored pipeline call this step.
    """

def jitter(
    *inputs: Node, window: int | Expression = 3, when: bool | Expression = True, name: str | None = None
) -> Node:
    """Takes each pixel from a random place near it.

    Args:
        window: The side of the square around a pixel. Takes a whole number from 1 to 1024.
        when: Apply the step only if this is true, such as {"coin": 0.5}. Takes true or false.
        name: What errors and the stored pipeline call this step.
    """

def glitch(
    *inputs: Node,
    red: float | Expression | Sequence[float | Expression] = 0,
    green: float | Expression | Sequence[float | Expression] = 0,
    blue: float | Expression | Sequence[float | Expression] = 0,
    when: bool | Expression = True,
    name: str | None = None,
) -> Node:
    """Reads each channel from a place of its own. Where that is outside the image, the channel stays.

    Args:
        red: Where red is read from, in whole pixels. Takes [x, y], or one number for both from -1000000
            to 1000000.
        green: Likewise. Takes [x, y], or one number for both from -1000000 to 1000000.
        blue: Likewise. Takes [x, y], or one number for both from -1000000 to 1000000.
        when: Apply the step only if this is true, such as {"coin": 0.5}. Takes true or false.
        name: What errors and the stored pipeline call this step.
    """

def pixelate(
    *inputs: Node, percent: float | Expression = 50, when: bool | Expression = True, name: str | None = None
) -> Node:
    """Shrinks the image with the linear filter, and enlarges it again with nearest.

    Args:
        percent: How much of each side is lost on the way. Takes a number from 0 to 100.
        when: Apply the step only if this is true, such as {"coin": 0.5}. Takes true or false.
        name: What errors and the stored pipeline call this step.
    """

def grid_mask(
    *inputs: Node,
    tile: float | Expression,
    ratio: float | Expression = 0.5,
    angle: float | Expression = 0,
    shift: float | Expression | Sequence[float | Expression] = 0,
    fill: float | Expression | Sequence[float | Expression] = 0,
    when: bool | Expression = True,
    name: str | None = None,
) -> Node:
    """Fills a square in each tile of a grid.

    Args:
        tile: The grid's period, in pixels. Takes a number from 1 up.
        ratio: The square's share of a tile's side. Takes a number from 0 to 1.
        angle: Turns the grid, in degrees. Takes a number.
        shift: Moves the grid, in pixels. Takes [x, y], or one number for both.
        fill: The colour outside the image, in the image's units. Takes three numbers, or one for all
            channels.
        when: Apply the step only if this is true, such as {"coin": 0.5}. Takes true or false.
        name: What errors and the stored pipeline call this step.
    """

def erase(
    *inputs: Node,
    box: float | Expression | Sequence[float | Expression],
    value: float | Expression | Sequence[float | Expression] = 0,
    noise: float | Expression = 0,
    when: bool | Expression = True,
    name: str | None = None,
) -> Node:
    """Overwrites a rectangle.

    Args:
        box: [left, top, width, height], in pixels. Takes 4 numbers.
        value: What to write, in the image's units. Takes three numbers, or one for all channels.
        noise: The deviation of normal noise on top. 1, after normalising, is timm's pixel mode. Takes a
            number from 0 up.
        when: Apply the step only if this is true, such as {"coin": 0.5}. Takes true or false.
        name: What errors and the stored pipeline call this step.
    """

def random_erasing(
    *inputs: Node,
    scale: Sequence[float | Expression] = (0.02, 0.33),
    ratio: Sequence[float | Expression] = (0.3, 3.3),
    value: float | Expression | Sequence[float | Expression] = 0,
    noise: float | Expression = 0,
    when: bool | Expression = True,
    name: str | None = None,
) -> Node:
    """Overwrites a rectangle of random area and aspect ratio. Give its probability with when.

    Args:
        scale: The rectangle's share of the image's area. Takes [low, high] from 0 to 1.
        ratio: Its height over its width. Takes [low, high] from 0.001 to 1000.
        value: What to write, in the image's units. Takes three numbers, or one for all channels.
        noise: The deviation of normal noise on top. 1, after normalising, is timm's pixel mode. Takes a
            number from 0 up.
        when: Apply the step only if this is true, such as {"coin": 0.5}. Takes true or false.
        name: What errors and the stored pipeline call this step.
    """

def rand_augment(
    *inputs: Node,
    count: int | Expression = 2,
    magnitude: int | Expression = 9,
    bins: int | Expression = 31,
    filter: Literal["nearest", "linear", "cubic"] = "nearest",
    fill: float | Expression | Sequence[float | Expression] = 0,
    when: bool | Expression = True,
    name: str | None = None,
) -> Node:
    """Applies random changes of one magnitude.

    Args:
        count: How many changes to draw. Takes a whole number from 0 to 32.
        magnitude: From 0 to bins - 1. Takes a whole number from 0 to 999.
        bins: How many magnitudes there are. Takes a whole number from 2 to 1000.
        filter: How to read between pixels. Takes one of nearest, linear, cubic.
        fill: The colour outside the image, in the image's units. Takes three numbers, or one for all
            channels.
        when: Apply the step only if this is true, such as {"coin": 0.5}. Takes true or false.
        name: What errors and the stored pipeline call this step.
    """

def timm_rand_augment(
    *inputs: Node,
    count: int | Expression = 2,
    magnitude: float | Expression = 9,
    magnitude_std: float | Expression = 0.5,
    magnitude_max: float | Expression = 10,
    probability: float | Expression = 0.5,
    increasing: bool | Expression = True,
    translate: float | Expression = 0.45,
    filter: Literal["nearest", "linear", "cubic", "random"] = "random",
    fill: float | Expression | Sequence[float | Expression] = 128,
    when: bool | Expression = True,
    name: str | None = None,
) -> Node:
    """RandAugment as timm has it. The defaults are its "rand-m9-mstd0.5-inc1".

    Args:
        count: How many changes to draw. Takes a whole number from 0 to 32.
        magnitude: 10 is full strength. Takes a number from 0 to 100.
        magnitude_std: Noise on each change's magnitude. Above 100, it is drawn evenly from 0 up. Takes
            a number from 0 up.
        magnitude_max: The most that a magnitude may be. Takes a number from 0 to 100.
        probability: The chance that a drawn change is applied. Takes a number from 0 to 1.
        increasing: Make every change stronger at a higher magnitude. Takes true or false.
        translate: The farthest move at full strength, as a share of the side. Takes a number from 0 to
            1.
        filter: random is linear or cubic, for each change. Takes one of nearest, linear, cubic, random.
        fill: The colour outside the image, in the image's units. Takes three numbers, or one for all
            channels.
        when: Apply the step only if this is true, such as {"coin": 0.5}. Takes true or false.
        name: What errors and the stored pipeline call this step.
    """

def auto_augment(
    *inputs: Node,
    policy: Literal["imagenet", "cifar10", "svhn"] = "imagenet",
    filter: Literal["nearest", "linear", "cubic"] = "nearest",
    fill: float | Expression | Sequence[float | Expression] = 0,
    when: bool | Expression = True,
    name: str | None = None,
) -> Node:
    """Applies one of a learned policy's pairs of changes.

    Args:
        policy: The dataset on which it was learned. Takes one of imagenet, cifar10, svhn.
        filter: How to read between pixels. Takes one of nearest, linear, cubic.
        fill: The colour outside the image, in the image's units. Takes three numbers, or one for all
            channels.
        when: Apply the step only if this is true, such as {"coin": 0.5}. Takes true or false.
        name: What errors and the stored pipeline call this step.
    """

def trivial_augment(
    *inputs: Node,
    bins: int | Expression = 31,
    filter: Literal["nearest", "linear", "cubic"] = "nearest",
    fill: float | Expression | Sequence[float | Expression] = 0,
    when: bool | Expression = True,
    name: str | None = None,
) -> Node:
    """Applies one random change of a random magnitude, from wide ranges.

    Args:
        bins: How many magnitudes there are. Takes a whole number from 2 to 1000.
        filter: How to read between pixels. Takes one of nearest, linear, cubic.
        fill: The colour outside the image, in the image's units. Takes three numbers, or one for all
            channels.
        when: Apply the step only if this is true, such as {"coin": 0.5}. Takes true or false.
        name: What errors and the stored pipeline call this step.
    """

def augmix(
    *inputs: Node,
    severity: int | Expression = 3,
    width: int | Expression = 3,
    depth: int | Expression | None = None,
    alpha: float | Expression = 1,
    all_ops: bool | Expression = True,
    filter: Literal["nearest", "linear", "cubic"] = "linear",
    fill: float | Expression | Sequence[float | Expression] = 0,
    when: bool | Expression = True,
    name: str | None = None,
) -> Node:
    """Blends the image with several chains of random changes.

    Args:
        severity: The strongest magnitude. Takes a whole number from 1 to 10.
        width: How many chains. Takes a whole number from 1 to 16.
        depth: Changes in a chain. From 1 to 3 at random if left out. Takes a whole number from 1 to 16.
        alpha: The concentration of the weights. Takes a number from 0.001 to 1000000.
        all_ops: Also change brightness, colour, contrast and sharpness. Takes true or false.
        filter: How to read between pixels. Takes one of nearest, linear, cubic.
        fill: The colour outside the image, in the image's units. Takes three numbers, or one for all
            channels.
        when: Apply the step only if this is true, such as {"coin": 0.5}. Takes true or false.
        name: What errors and the stored pipeline call this step.
    """

def one_of(
    *inputs: Node,
    index: int | Expression | None = None,
    when: bool | Expression = True,
    name: str | None = None,
) -> Node:
    """Takes one of its inputs. Only that one is computed.

    Args:
        index: Which one, from 0. Drawn evenly if left out. Takes a whole number from 0 to 63.
        when: Apply the step only if this is true, such as {"coin": 0.5}. Takes true or false.
        name: What errors and the stored pipeline call this step.
    """

def blend(
    *inputs: Node, alpha: float | Expression = 0.5, when: bool | Expression = True, name: str | None = None
) -> Node:
    """Blends two images of one size. Floats are not clamped.

    Args:
        alpha: The first input's share. Takes a number.
        when: Apply the step only if this is true, such as {"coin": 0.5}. Takes true or false.
        name: What errors and the stored pipeline call this step.
    """

def mix(
    *inputs: Node,
    mixup_alpha: float | Expression | None = None,
    cutmix_alpha: float | Expression | None = None,
    cutmix_probability: float | Expression = 0.5,
    when: bool | Expression = True,
    name: str | None = None,
) -> Node:
    """MixUp or CutMix: mixes row i of a batch of n with row n - 1 - i. Its draws, and its when, hold for
    the whole batch. Give it to one_hot for the labels.

    Args:
        mixup_alpha: Blend the images, by a share drawn from Beta(alpha, alpha). Takes a number from
            0.001 to 1000000.
        cutmix_alpha: Paste a rectangle, whose area is drawn likewise. Takes a number from 0.001 to
            1000000.
        cutmix_probability: With both: the chance of CutMix. Takes a number from 0 to 1.
        when: Apply the step only if this is true, such as {"coin": 0.5}. Takes true or false.
        name: What errors and the stored pipeline call this step.
    """

def wgsl(
    *inputs: Node,
    code: str,
    a: float | Expression | Sequence[float | Expression] = 0,
    b: float | Expression | Sequence[float | Expression] = 0,
    c: float | Expression | Sequence[float | Expression] = 0,
    d: float | Expression | Sequence[float | Expression] = 0,
    dtype: Literal["u8", "i8", "f16", "bf16", "f32"] | None = None,
    layout: Literal["chw", "hwc"] | None = None,
    channels: int | None = None,
    when: bool | Expression = True,
    name: str | None = None,
) -> Node:
    """Runs your own code on each pixel, fused like any other step. docs/pipelines.md says what it may use.

    Args:
        code: The body of a WGSL function that returns the new pixel, such as "return rgb.bgr;". Takes a
            text.
        a: A vec3f that the code finds in params. Takes three numbers, or one for all channels.
        b: A vec3f that the code finds in params. Takes three numbers, or one for all channels.
        c: A vec3f that the code finds in params. Takes three numbers, or one for all channels.
        d: A vec3f that the code finds in params. Takes three numbers, or one for all channels.
        dtype: The result's type. Integers are rounded and clamped. Takes one of u8, i8, f16, bf16, f32.
        layout: The order of the result's axes. Takes one of chw, hwc.
        channels: 1 or 3. The input's if left out. Takes a whole number from 1 to 3.
        when: Apply the step only if this is true, such as {"coin": 0.5}. Takes true or false.
        name: What errors and the stored pipeline call this step.
    """

def wgsl_pair(
    *inputs: Node,
    code: str,
    a: float | Expression | Sequence[float | Expression] = 0,
    b: float | Expression | Sequence[float | Expression] = 0,
    c: float | Expression | Sequence[float | Expression] = 0,
    d: float | Expression | Sequence[float | Expression] = 0,
    dtype: Literal["u8", "i8", "f16", "bf16", "f32"] | None = None,
    layout: Literal["chw", "hwc"] | None = None,
    channels: int | None = None,
    when: bool | Expression = True,
    name: str | None = None,
) -> Node:
    """Like wgsl, and the code also has `other`, the pixel of a second image of the same size.

    Args:
        code: The body of a WGSL function that returns the new pixel, such as "return rgb.bgr;". Takes a
            text.
        a: A vec3f that the code finds in params. Takes three numbers, or one for all channels.
        b: A vec3f that the code finds in params. Takes three numbers, or one for all channels.
        c: A vec3f that the code finds in params. Takes three numbers, or one for all channels.
        d: A vec3f that the code finds in params. Takes three numbers, or one for all channels.
        dtype: The result's type. Integers are rounded and clamped. Takes one of u8, i8, f16, bf16, f32.
        layout: The order of the result's axes. Takes one of chw, hwc.
        channels: 1 or 3. The input's if left out. Takes a whole number from 1 to 3.
        when: Apply the step only if this is true, such as {"coin": 0.5}. Takes true or false.
        name: What errors and the stored pipeline call this step.
    """

def wgsl_table(
    *inputs: Node,
    code: str,
    a: float | Expression | Sequence[float | Expression] = 0,
    b: float | Expression | Sequence[float | Expression] = 0,
    c: float | Expression | Sequence[float | Expression] = 0,
    d: float | Expression | Sequence[float | Expression] = 0,
    dtype: Literal["u8", "i8", "f16", "bf16", "f32"] | None = None,
    layout: Literal["chw", "hwc"] | None = None,
    channels: int | None = None,
    when: bool | Expression = True,
    name: str | None = None,
) -> Node:
    """Replaces each `level` of an 8-bit image by what your code returns for it. The columns of
    `statistics()` are the channels' lowest and highest levels, means and variances.

    Args:
        code: The body of a WGSL function that returns the new pixel, such as "return rgb.bgr;". Takes a
            text.
        a: A vec3f that the code finds in params. Takes three numbers, or one for all channels.
        b: A vec3f that the code finds in params. Takes three numbers, or one for all channels.
        c: A vec3f that the code finds in params. Takes three numbers, or one for all channels.
        d: A vec3f that the code finds in params. Takes three numbers, or one for all channels.
        dtype: The result's type. Integers are rounded and clamped. Takes one of u8, i8, f16, bf16, f32.
        layout: The order of the result's axes. Takes one of chw, hwc.
        channels: 1 or 3. The input's if left out. Takes a whole number from 1 to 3.
        when: Apply the step only if this is true, such as {"coin": 0.5}. Takes true or false.
        name: What errors and the stored pipeline call this step.
    """

def crop_mirror_normalize(
    *inputs: Node,
    size: int | Expression | Sequence[int | Expression] | None = None,
    top: int | Expression | None = None,
    left: int | Expression | None = None,
    mirror: bool | Expression = False,
    mean: float | Expression | Sequence[float | Expression] = 0,
    std: float | Expression | Sequence[float | Expression] = 1,
    divisor: float | Expression | None = None,
    dtype: Literal["u8", "i8", "f16", "bf16", "f32"] = "f32",
    layout: Literal["chw", "hwc"] = "chw",
    when: bool | Expression = True,
    name: str | None = None,
) -> Node:
    """Crops, mirrors, computes (value / divisor - mean) / std, and sets the type and layout. With the
    default divisor this is torchvision's ToTensor and Normalize; with 1 it is RPP's and DALI's
    operator.

    Args:
        size: The window to keep. The whole image if left out. Takes [height, width] or one side, in
            whole pixels from 1 to 16384.
        top: The window's first row. Centred if left out. Takes a whole number from -10000000000 to
            10000000000.
        left: The window's first column. Centred if left out. Takes a whole number from -10000000000 to
            10000000000.
        mirror: Swap left and right. Takes true or false.
        mean: Subtracted after the division. Takes three numbers, or one for all channels.
        std: Divides the difference. Takes three numbers, or one for all channels from 0.000000001 up.
        divisor: 255 for 8-bit images and 1 for floats, if left out. Takes a number from 0.000000001 up.
        dtype: The result's type. Integers are rounded and clamped. Takes one of u8, i8, f16, bf16, f32.
        layout: The order of the result's axes. Takes one of chw, hwc.
        when: Apply the step only if this is true, such as {"coin": 0.5}. Takes true or false.
        name: What errors and the stored pipeline call this step.
    """

def cast(
    *inputs: Node,
    dtype: Literal["u8", "i8", "f16", "bf16", "f32"],
    rescale: bool = False,
    layout: Literal["chw", "hwc"] | None = None,
    when: bool | Expression = True,
    name: str | None = None,
) -> Node:
    """Changes the element type, and the layout if asked to.

    Args:
        dtype: The result's type. Integers are rounded and clamped. Takes one of u8, i8, f16, bf16, f32.
        rescale: Map black to black and white to white, where otherwise the numbers are kept. Takes true
            or false.
        layout: The order of the result's axes. Takes one of chw, hwc.
        when: Apply the step only if this is true, such as {"coin": 0.5}. Takes true or false.
        name: What errors and the stored pipeline call this step.
    """

def arithmetic(
    *inputs: Node,
    operation: Literal[
        "add", "subtract", "subtract_from", "multiply", "divide", "minimum", "maximum", "difference", "power"
    ],
    operand: float | Expression | Sequence[float | Expression] | None = None,
    dtype: Literal["u8", "i8", "f16", "bf16", "f32"] | None = None,
    layout: Literal["chw", "hwc"] | None = None,
    when: bool | Expression = True,
    name: str | None = None,
) -> Node:
    """Combines each stored value with a number, or with that of a second image. Floats are not clamped.

    Args:
        operation: What to do with the value and the operand. Takes one of add, subtract, subtract_from,
            multiply, divide, minimum, maximum, difference, power.
        operand: Leave it out if there is a second input. Takes three numbers, or one for all channels.
        dtype: The result's type. Integers are rounded and clamped. Takes one of u8, i8, f16, bf16, f32.
        layout: The order of the result's axes. Takes one of chw, hwc.
        when: Apply the step only if this is true, such as {"coin": 0.5}. Takes true or false.
        name: What errors and the stored pipeline call this step.
    """

def transpose(
    *inputs: Node,
    layout: Literal["chw", "hwc"] | None = None,
    swap: bool = False,
    when: bool | Expression = True,
    name: str | None = None,
) -> Node:
    """Moves the channel axis, swaps rows with columns, or both.

    Args:
        layout: The order of the result's axes. Takes one of chw, hwc.
        swap: Swap rows with columns. Takes true or false.
        when: Apply the step only if this is true, such as {"coin": 0.5}. Takes true or false.
        name: What errors and the stored pipeline call this step.
    """

def reshape(
    *inputs: Node, shape: float | Sequence[float], when: bool | Expression = True, name: str | None = None
) -> Node:
    """Gives images of one size another shape, such as a flat one. The result can only be an output.

    Args:
        shape: That of one sample. Takes 1 or 2 or 3 or 4 or 5 or 6 numbers from 1 to 1000000000.
        when: Apply the step only if this is true, such as {"coin": 0.5}. Takes true or false.
        name: What errors and the stored pipeline call this step.
    """

def pad_channels(*inputs: Node, when: bool | Expression = True, name: str | None = None) -> Node:
    """Gives colour images of one size a fourth channel of zeros. The result can only be an output.

    Args:
        when: Apply the step only if this is true, such as {"coin": 0.5}. Takes true or false.
        name: What errors and the stored pipeline call this step.
    """

def one_hot(
    *inputs: Node,
    classes: int,
    smoothing: float | Expression = 0,
    dtype: Literal["f32", "f16", "bf16", "i64", "i32", "u8"] = "f32",
    when: bool | Expression = True,
    name: str | None = None,
) -> Node:
    """Turns the label into a row of probabilities. Its inputs are "label" and, for mixed labels, the mixed
    image.

    Args:
        classes: The length of the row. Takes a whole number from 1 to 1000000.
        smoothing: The share that is spread over all classes. Takes a number from 0 to 1.
        dtype: The result's type. Takes one of f32, f16, bf16, i64, i32, u8.
        when: Apply the step only if this is true, such as {"coin": 0.5}. Takes true or false.
        name: What errors and the stored pipeline call this step.
    """

def shape(*inputs: Node, when: bool | Expression = True, name: str | None = None) -> Node:
    """Gives an image's height, width and channels, for example those from before it was padded.

    Args:
        when: Apply the step only if this is true, such as {"coin": 0.5}. Takes true or false.
        name: What errors and the stored pipeline call this step.
    """

def numbers(
    *inputs: Node,
    values: float | Expression | Sequence[float | Expression],
    shape: float | Sequence[float] | None = None,
    dtype: Literal["f32", "f16", "bf16", "i64", "i32", "u8", "i8"] = "f32",
    when: bool | Expression = True,
    name: str | None = None,
) -> Node:
    """Gives the values of expressions, such as a draw that another step used, or the label in another
    type.

    Args:
        values: In C order. Takes a list of numbers.
        shape: That of one sample. A scalar if left out. Takes 1 or 2 or 3 or 4 numbers from 1 to
            1000000.
        dtype: The result's type. Takes one of f32, f16, bf16, i64, i32, u8, i8.
        when: Apply the step only if this is true, such as {"coin": 0.5}. Takes true or false.
        name: What errors and the stored pipeline call this step.
    """

def indicator(
    *inputs: Node,
    length: int,
    index: int | Expression,
    on: float | Expression = 1,
    off: float | Expression = 0,
    dtype: Literal["f32", "f16", "bf16", "i64", "i32", "u8", "i8"] = "f32",
    when: bool | Expression = True,
    name: str | None = None,
) -> Node:
    """Gives a row with one value at an index, and another everywhere else.

    Args:
        length: That of the row. Takes a whole number from 1 to 1000000.
        index: It may lie outside the row. Takes a whole number.
        on: The value at the index. Takes a number.
        off: The value elsewhere. Takes a number.
        dtype: The result's type. Takes one of f32, f16, bf16, i64, i32, u8, i8.
        when: Apply the step only if this is true, such as {"coin": 0.5}. Takes true or false.
        name: What errors and the stored pipeline call this step.
    """

def require(
    *inputs: Node,
    that: bool | Expression,
    otherwise: str,
    when: bool | Expression = True,
    name: str | None = None,
) -> Node:
    """Passes an image on, or fails the job and names the sample.

    Args:
        that: What must be true of a sample. Takes true or false.
        otherwise: What the error says. Takes a text.
        when: Apply the step only if this is true, such as {"coin": 0.5}. Takes true or false.
        name: What errors and the stored pipeline call this step.
    """

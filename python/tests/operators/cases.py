"""What each operator that draws nothing is compared with. A new operator needs one line here."""

from collections.abc import Callable
from dataclasses import dataclass

import formulas
import numpy as np
import torch
from PIL import Image, ImageFilter, ImageOps
from scipy import ndimage
from torchvision.transforms import InterpolationMode
from torchvision.transforms import functional as F


@dataclass(frozen=True)
class Case:
    op: str
    reference: Callable
    """Takes the image and the step's arguments. Its name tells what kind of reference it is."""
    arguments: list[dict]
    within: float = 0
    """In levels, or for floats in the image's units."""
    strays: float = 0
    """The share of values that may differ more, where rounding can pick another pixel."""
    dtype: str = "u8"
    smallest: int = 1
    """The shortest side that the reference takes."""


def pillow(function):
    def pillow(image, **args):
        return function(Image.fromarray(image), **args)

    return pillow


def tensor(function):
    def tensor(image, **args):
        return function(torch.from_numpy(image).permute(2, 0, 1), **args).permute(1, 2, 0)

    return tensor


def formula(function):
    """The function takes levels. Its result is clamped, and for 8 bits rounded, as RPP does."""

    def formula(image, **args):
        scale = 1 if image.dtype == np.uint8 else 255
        levels = function(image.astype(np.float64) * scale, **args).clip(0, 255)
        return levels.round() if scale == 1 else levels / scale

    return formula


def dali(function):
    """The function takes DALI's `fn` and the image."""

    def dali(image, **args):
        from nvidia.dali import Pipeline, fn

        with Pipeline(batch_size=1, num_threads=1, device_id=None) as pipeline:
            pipeline.set_outputs(function(fn, fn.external_source(lambda: [image], layout="HWC"), **args))
        return np.array(pipeline.run()[0][0])

    return dali


def each(name, *values, **shared):
    return [{name: value, **shared} for value in values]


def both(op, function, arguments, within=0, **options):
    """A formula that holds for levels and for floats."""
    reference = formula(function)
    floats = Case(op, reference, arguments, 5e-5, dtype="f32", **options)
    return [Case(op, reference, arguments, within, **options), floats]


def adjustment(op, function, arguments, within=0, on_floats=1e-5):
    """A function of torchvision that takes the arguments in order, on a PIL image and on floats."""

    def call(image, **args):
        return function(image, *args.values())

    return [
        Case(op, pillow(call), arguments, within),
        Case(op, tensor(call), arguments, on_floats, dtype="f32"),
    ]


MODES = {"nearest": "nearest", "linear": "bilinear", "cubic": "bicubic"}
FACTORS = each("factor", 0, 0.1, 0.3, 0.9, 1, 1.27, 1.9, 7)
WINDOWS = each("window", 1, 3, 4, 7)
FILL = (250, 7, 99)
TABLE = np.random.default_rng(0).integers(0, 256, 768).tolist()
SKEWED = [0.83, 0.21, -1.3, -0.17, 1.09, 2.7]
LENS = {"focal": (31, 27), "center": (17.3, 10.6)}


def mode(filter):
    return InterpolationMode(MODES.get(filter, filter))


def resize(image, filter="linear", max_size=None, mode="stretch", **target):
    ((name, length),), (width, height) = target.items(), image.size
    interpolation = InterpolationMode(MODES.get(filter, filter))
    if name == "shorter" or (name, mode) == ("size", "stretch"):
        return F.resize(image, length, interpolation, max_size)
    if name == "size":
        is_wider = width * length[0] > height * length[1]
        name, length = ("width", length[1]) if is_wider == (mode == "not_larger") else ("height", length[0])
    side = {"longer": max(width, height), "width": width, "height": height}[name]
    return F.resize(image, [max(each * length // side, 1) for each in (height, width)], interpolation)


def padded(image, padding=0, size=(1, 1), multiple=1, mode="fill", fill=0):
    left, top, right, bottom = np.resize(padding, 4).tolist()
    sides = (image.height + top + bottom, image.width + left + right)
    down, across = (-(-max(side, least) // multiple) * multiple - side for side, least in zip(sides, size))
    return F.pad(image, (left, top, right + across, bottom + down), fill, mode.replace("fill", "constant"))


def rotate(image, filter="nearest", **args):
    return F.rotate(image, interpolation=mode(filter), **args)


def affine(image, angle=0, translate=(0, 0), scale=1, shear=(0, 0), filter="nearest", **args):
    return F.affine(image, angle, translate, scale, shear, mode(filter), **args)


def transformed(image, matrix, size=None, filter="linear", fill=0):
    method = Image.Transform.AFFINE if len(matrix) == 6 else Image.Transform.PERSPECTIVE
    matrix = [entry / matrix[8] for entry in matrix[:8]] if len(matrix) == 9 else matrix
    resample = Image.Resampling[MODES[filter].upper()]
    return image.transform(size[::-1] if size else image.size, method, matrix, resample, fillcolor=fill)


def warped(fn, image, matrix, filter, border, fill=None):
    return fn.warp_affine(image, matrix=matrix, fill_value=fill)


def pixelate(image, percent):
    small = [max(side * (100 - percent) // 100, 1) for side in image.size]
    return image.resize(small, Image.Resampling.BILINEAR).resize(image.size, Image.Resampling.NEAREST)


def erase(image, box, value=0):
    left, top, width, height = box
    return F.erase(image, top, left, height, width, torch.tensor(value).view(-1, 1, 1))


def ranked(kind):
    return pillow(lambda image, window: image.filter(kind(window | 1)) if window > 1 else image)


def over_square(function):
    return lambda image, window: function(image, (window | 1, window | 1, 1), mode="nearest")


def blur(image, sigma, window):
    return F.gaussian_blur(image, window, sigma)


def interpolate(image, size, antialias):
    return torch.nn.functional.interpolate(image[None].float(), size, mode="bilinear")[0].round()


def flip(image, horizontal=False, vertical=False):
    image = ImageOps.mirror(image) if horizontal else image
    return ImageOps.flip(image) if vertical else image


TURNS = [
    *each("angle", 0, 33, -120.7, 90, 180, fill=FILL),
    *each("angle", 33, -120.7, 90, 270, expand=True),
    *each("expand", False, True, angle=21, center=(5, 3)),
]
AFFINES = [
    {"translate": (3, -2), "fill": FILL},
    {"shear": (17, -8)},
    {"scale": 1.37},
    {"angle": 40, "translate": (1.3, 2.9), "scale": 0.77, "shear": (9, 14), "center": (4, 7), "fill": FILL},
]
PERSPECTIVES = [
    *each("filter", *MODES, matrix=[*SKEWED, 0.004, -0.007], fill=FILL),
    {"matrix": [*SKEWED, -0.01, 0.003, 0.9], "size": (9, 14)},
]
PADS = [
    *each("padding", 2, (1, 3), (0, 4, 3, 1), fill=FILL),
    *each("mode", "edge", "reflect", "symmetric", padding=(5, 2, 1, 30)),
    {"padding": 1, "size": (20, 30), "multiple": 8},
]
SIZES = [
    *each("filter", "nearest", "box", "linear", "hamming", "cubic", "lanczos", size=(31, 14)),
    {"shorter": 9},
    {"shorter": 30, "max_size": 40},
    {"longer": 29},
    {"width": 11},
    {"height": 26},
    *each("mode", "not_larger", "not_smaller", size=(20, 25)),
]
TWISTS = [{"hue": 77}, {"saturation": 0.4}, {"hue": -200, "saturation": 1.6, "brightness": 0.8}]
BLURS = [*each("sigma", 0.1, 0.24, 0.9, 2, window=23), {"sigma": (3, 0.7), "window": (5, 9)}]
BOXES = [{"box": (0, 0, 1, 1)}, {"box": (3, 2, 90, 5), "value": FILL}]


def smoothly(arguments):
    return [{**args, "filter": filter} for args in arguments for filter in ("linear", "cubic")]


# fmt: off
CASES = [
    Case("decode", pillow(lambda image: image), [{}]),

    Case("resize", pillow(resize), SIZES),
    Case("resize", tensor(interpolate), each("size", (7, 9), (40, 12), antialias=False), 1),
    Case("resize", formula(lambda image, size, filter: formulas.gaussian_resize(image, size)),
         each("size", (7, 10), (41, 53), filter="gaussian"), 1),
    Case("resize", tensor(lambda image, size, filter: F.resize(image, size, mode(filter))),
         each("filter", "linear", "cubic", size=(31, 14)), 1e-5, dtype="f32"),
    Case("crop", pillow(lambda image, size: F.center_crop(image, size)), each("size", 4, 7, (20, 30), (26, 5))),
    Case("crop", pillow(lambda image, size, top, left: F.crop(image, top, left, *size)),
         each("top", -2, 0, 9, left=3, size=(6, 11))),
    Case("pad", pillow(padded), PADS),
    Case("flip", pillow(flip), [{"horizontal": True}, *each("horizontal", False, True, vertical=True)]),
    Case("transpose", formula(lambda image, swap: image.swapaxes(0, 1)), [{"swap": True}]),
    Case("rotate", pillow(rotate), TURNS),
    Case("rotate", pillow(rotate), smoothly(TURNS), 1),
    Case("affine", pillow(affine), AFFINES),
    Case("affine", pillow(affine), smoothly(AFFINES), 1),
    Case("affine", pillow(transformed), each("filter", *MODES, matrix=SKEWED, size=(12, 40)), 1, strays=0.003),
    Case("affine", dali(warped), [{"matrix": SKEWED, "filter": "linear", "border": "edge"},
                                  {"matrix": SKEWED, "filter": "linear", "border": "blend", "fill": 77}], 1),
    Case("perspective", pillow(transformed), PERSPECTIVES, 1, strays=0.006),
    *both("fisheye", formulas.fisheye, [{}], strays=0.01),
    *both("lens_correction", formulas.lens_correction,
          each("distortion", (0.2, -0.05, 0.01, 0.03), (-0.3, 0.1, 0, 0.02, 0.05),
               (0.1, 0.2, -0.02, 0.01, 0.03, 0.3, 0.05, 0.01), **LENS), 1),
    *both("water", formulas.water, [{"amplitude": (2.2, 3.1), "frequency": (0.4, 7.3), "phase": (1, 15)}],
          strays=0.003),

    *adjustment("brightness", F.adjust_brightness, FACTORS),
    *both("brightness", lambda image, factor, shift: image * factor + shift, each("shift", 20, -7.5, factor=1.3), 1),
    Case("contrast", pillow(lambda image, factor: F.adjust_contrast(image, factor)), FACTORS),
    *both("contrast", lambda image, factor, center: (image - center) * factor + center,
          each("factor", 0.2, 1.7, center=80), 1),
    *both("exposure", lambda image, stops: image * 2.0**stops, each("stops", -1, 0, 0.5, 1, -2.3)),
    *adjustment("gamma", F.adjust_gamma, [*each("gamma", 0, 0.3, 1, 2.2, 7), {"gamma": 0.8, "gain": 1.2}], 1),
    *adjustment("invert", F.invert, [{}]),
    Case("posterize", formula(lambda image, bits: image - image % 2 ** (8 - bits)), each("bits", 0, 8)),
    Case("posterize", pillow(ImageOps.posterize), each("bits", 1, 3, 7)),
    Case("solarize", pillow(ImageOps.solarize), each("threshold", 0, 77.5, 128, 255, 256)),
    Case("solarize", tensor(lambda image, threshold: F.solarize(image, threshold / 255)),
         each("threshold", 77.5), 1e-6, dtype="f32"),
    Case("lookup_table", pillow(lambda image, table: image.point((table * 3)[:768])), each("table", TABLE, TABLE[:256])),
    *both("vignette", formulas.vignette, each("intensity", 0, 0.5, 50), 1),
    Case("equalize", pillow(ImageOps.equalize), [{}]),
    Case("autocontrast", pillow(ImageOps.autocontrast), each("cutoff", 0, 1, 12.5, 50)),

    *adjustment("hue", F.adjust_hue, each("shift", -0.5, -0.13, 0, 0.02, 0.37, 0.5)),
    *adjustment("saturation", F.adjust_saturation, FACTORS, on_floats=1e-3),
    Case("color_twist", dali(lambda fn, image, **args: fn.color_twist(image, **args)),
         [*TWISTS, {"contrast": 1.4, "brightness": 1.1}], 1),
    Case("color_twist", dali(lambda fn, image, **args: fn.color_twist(image, **args)),
         [*TWISTS, {"contrast": 1.4, "brightness": 1.1}], 1e-5, dtype="f32"),
    *both("hsv_twist", formulas.hsv_twist, [*TWISTS, {"shift": 12}], 1),
    *both("color_cast", lambda image, color, alpha: alpha * image + (1 - alpha) * np.array(color),
          each("alpha", 0, 0.35, 1.5, color=FILL), 1),
    *both("color_temperature", lambda image, shift: image + [shift, 0, -shift], each("shift", -99, 50)),
    *adjustment("grayscale", F.rgb_to_grayscale, each("channels", 1, 3), on_floats=2e-4),
    *both("channel_order", lambda image, order: image[..., order], each("order", [2, 1, 0], [1, 2, 0], [0, 0, 2])),

    Case("box_blur", pillow(lambda image, window: image.filter(ImageFilter.BoxBlur(window // 2))), WINDOWS, 1),
    *both("box_blur", over_square(ndimage.uniform_filter), WINDOWS),
    Case("gaussian_blur", pillow(blur), BLURS, 1, smallest=12),
    Case("gaussian_blur", tensor(blur), BLURS, 1e-5, dtype="f32", smallest=12),
    Case("gaussian_blur", dali(lambda fn, image, sigma: fn.gaussian_blur(image, sigma=sigma)), each("sigma", 0.6, 4), 1),
    Case("convolve", formula(lambda image, kernel, **_: ndimage.correlate(image, np.reshape(kernel, (-1, 3, 1)), mode="mirror")),
         each("kernel", [0, -1, 0, -1, 5, -1, 0.3, -1, 0], width=3, anchor=1), 1),
    *adjustment("sharpness", F.adjust_sharpness, FACTORS),
    Case("median", ranked(ImageFilter.MedianFilter), [*WINDOWS, {"window": 15}]),
    Case("erode", ranked(ImageFilter.MinFilter), WINDOWS),
    Case("erode", formula(over_square(ndimage.minimum_filter)), WINDOWS, 1e-6, dtype="f32"),
    Case("dilate", ranked(ImageFilter.MaxFilter), WINDOWS),

    *both("glitch", formulas.glitch, [{"red": (2, -1), "green": (0, 3), "blue": (-40, 0)}]),
    Case("pixelate", pillow(pixelate), each("percent", 0, 50, 87, 100)),
    Case("grid_mask", formula(formulas.grid_mask),
         [{"tile": 8}, {"tile": 6.3, "ratio": 0.61, "angle": 25, "shift": (1.7, -3.2), "fill": FILL}], strays=0.003),
    Case("erase", tensor(erase), BOXES),
    Case("arithmetic", formula(lambda image, operation, operand: formulas.ARITHMETIC[operation](image, operand)),
         [{"operation": name, "operand": (0.7, 1.1, 90)} for name in formulas.ARITHMETIC], 1),
    Case("wgsl", formula(lambda image, code, a: image[..., ::-1] * a + formulas.places(image)[0][..., None]),
         [{"code": "return rgb.bgr * params.a + f32(at.x);", "a": (0.5, 1, 2)}]),
]
# fmt: on

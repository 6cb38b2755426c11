"""The published formulas of the operators that no library here has, in f64.

Each takes levels from 0 to 255 as floats, and neither rounds nor clamps.
"""

import colorsys

import numpy as np
from scipy import ndimage


def places(image):
    """Each pixel's x and y."""
    return np.indices(image.shape[:2], np.float64)[::-1]


def pixels_at(image, x, y, fill=0, order=0):
    """Pixel centres lie at whole numbers."""
    planes = zip(np.moveaxis(image, 2, 0), np.broadcast_to(fill, 3), strict=True)
    return np.dstack(
        [ndimage.map_coordinates(p, [y, x], order=order, mode="grid-constant", cval=c) for p, c in planes]
    )


def vignette(image, intensity):
    (x, y), (height, width, _) = places(image), image.shape
    squares = (x - width // 2) ** 2 + (y - height // 2) ** 2
    return image * np.exp(-0.25 * intensity * squares / max(width // 2, height // 2, 1) ** 2)[..., None]


def hsv_twist(image, hue=0, saturation=1, brightness=1, shift=0):
    def twist(rgb):
        h, s, v = colorsys.rgb_to_hsv(*rgb)
        return colorsys.hsv_to_rgb((h + hue / 360) % 1, min(s * saturation, 1), v)

    return np.apply_along_axis(twist, 2, image) * brightness + shift


def fisheye(image):
    (x, y), (height, width, _) = places(image), image.shape
    across, down = 2 * x / width - 1, 2 * y / height - 1
    radius, angle = np.hypot(across, down), np.arctan2(down, across)
    bent = (radius + 1 - np.sqrt(np.maximum(1 - radius**2, 0))) / 2
    x, y = (bent * np.cos(angle) + 1) * width / 2, (bent * np.sin(angle) + 1) * height / 2
    x, y = np.floor(x + 1e-9).clip(0, width - 1), np.floor(y + 1e-9).clip(0, height - 1)
    return pixels_at(image, x, y) * (radius <= 1)[..., None]


def lens_correction(image, focal, center, distortion, fill=0):
    k1, k2, p1, p2, k3, k4, k5, k6 = np.pad(distortion, (0, 8 - len(distortion)))
    x, y = ((each - c) / f for each, c, f in zip(places(image), center, focal, strict=True))
    r2 = x * x + y * y
    radial = (1 + k1 * r2 + k2 * r2**2 + k3 * r2**3) / (1 + k4 * r2 + k5 * r2**2 + k6 * r2**3)
    u = x * radial + 2 * p1 * x * y + p2 * (r2 + 2 * x * x)
    v = y * radial + p1 * (r2 + 2 * y * y) + 2 * p2 * x * y
    return pixels_at(image, u * focal[0] + center[0], v * focal[1] + center[1], fill, order=1)


def water(image, amplitude, frequency, phase=(0, 0), fill=0):
    x, y = places(image)
    across = amplitude[0] * np.sin(frequency[0] * y + phase[0])
    down = amplitude[1] * np.cos(frequency[1] * x + phase[1])
    return pixels_at(image, np.floor(x + across + 0.5), np.floor(y + down + 0.5), fill)


def glitch(image, red=(0, 0), green=(0, 0), blue=(0, 0)):
    x, y = places(image)
    shifts = enumerate([red, green, blue])
    moved = np.dstack([pixels_at(image, x + dx, y + dy, -1)[..., index] for index, (dx, dy) in shifts])
    return np.where(moved < 0, image, moved)


def grid_mask(image, tile, ratio=0.5, angle=0, shift=(0, 0), fill=0):
    (x, y), cos, sin = places(image), np.cos(np.radians(angle)), np.sin(np.radians(angle))
    u, v = (x * cos - y * sin - shift[0]) / tile, (x * sin + y * cos - shift[1]) / tile
    return np.where(((u % 1 < ratio) & (v % 1 < ratio))[..., None], fill, image)


def gaussian_resize(image, size):
    """rocAL's weights, with Pillow's two passes and its edges."""
    for axis in (1, 0):
        ratio = image.shape[axis] / size[axis]
        centres = (np.arange(size[axis])[:, None] + 0.5) * ratio
        distances = (np.arange(image.shape[axis]) + 0.5 - centres) / max(ratio, 1)
        weights = np.exp(-4 * distances**2) * ((distances > -1) & (distances <= 1))
        image = np.moveaxis(np.tensordot(weights / weights.sum(1, keepdims=True), image, (1, axis)), 0, axis)
    return image


ARITHMETIC = {
    "add": np.add,
    "subtract": np.subtract,
    "subtract_from": lambda a, b: b - a,
    "multiply": np.multiply,
    "divide": np.divide,
    "minimum": np.minimum,
    "maximum": np.maximum,
    "difference": lambda a, b: abs(a - b),
    "power": np.power,
}

"""Writes docs/operators.md from the catalogue, and its picture sheet. `make stubs` runs it."""

import io
import json
import math
import textwrap
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import feedmill
import numpy as np
from feedmill._catalogue import CATALOGUE
from PIL import Image, ImageDraw

PAGE = Path(__file__).resolve().parent.parent / "docs/operators.md"
SHEET = PAGE.with_suffix(".jpg")
HEAD = f"""\
# Operators

<!-- Written by python/write_operator_docs.py from the catalogue in pipeline/src. Run `make stubs`. -->

These are the steps of a [pipeline](pipelines.md), and the functions of `feedmill.ops`. Each also takes
[`when`](pipelines.md#composition). A parameter may be an [expression](#functions) unless it is marked *fixed*.
Amounts of colour are in 8-bit levels, also for float images; fill colours are in the image's own units.
Where a reference is Pillow or a PIL image, it is Pillow 13.1. Older releases truncate in `ImageEnhance`, `blend` and
`autocontrast`, and so can be one level darker.

![A drawing of a windmill, after each operator]({SHEET.name})
"""
WIDTH = 120
SIDE, CAPTION, COLUMNS = 112, 16, 8
# What the sheet shows.
SHOWN: dict[str, dict[str, Any]] = {
    "decode": {},
    "resize": {"size": [64, 112]},
    "crop": {"size": 72},
    "random_resized_crop": {"size": SIDE, "scale": [0.2, 0.4]},
    "pad": {"padding": 20, "mode": "reflect"},
    "flip": {"horizontal": True},
    "rotate": {"angle": 25, "filter": "linear"},
    "affine": {"shear": [20, 0], "scale": 0.8, "filter": "linear"},
    "perspective": {"distortion": 0.6},
    "fisheye": {},
    "lens_correction": {"focal": 70, "center": 56, "distortion": [0.4, 0, 0, 0, 0]},
    "water": {"amplitude": 3, "frequency": 0.2},
    "brightness": {"factor": 1.4},
    "contrast": {"factor": 0.4},
    "exposure": {"stops": -1},
    "gamma": {"gamma": 2.5},
    "invert": {},
    "posterize": {"bits": 2},
    "solarize": {},
    "vignette": {"intensity": 20},
    "equalize": {},
    "autocontrast": {"cutoff": 15},
    "hue": {"shift": 0.3},
    "saturation": {"factor": 2.5},
    "color_jitter": {"brightness": [0.6, 1.4], "saturation": [0.2, 1.8], "hue": [-0.2, 0.2]},
    "color_twist": {"hue": 60, "contrast": 1.3},
    "hsv_twist": {"hue": 180},
    "color_cast": {"color": [255, 120, 0], "alpha": 0.6},
    "color_temperature": {"shift": 50},
    "grayscale": {},
    "channel_order": {"order": [2, 1, 0]},
    "box_blur": {"window": 7},
    "gaussian_blur": {"sigma": 2},
    "sharpness": {"factor": 6},
    "median": {"window": 5},
    "erode": {},
    "dilate": {},
    "gaussian_noise": {"sigma": 30},
    "shot_noise": {"factor": 10},
    "salt_and_pepper": {},
    "jitter": {"window": 7},
    "glitch": {"red": [4, 0], "blue": [-4, 2]},
    "pixelate": {"percent": 20},
    "grid_mask": {"tile": 28, "ratio": 0.4},
    "random_erasing": {"scale": [0.15, 0.25], "value": 128, "noise": 60},
    "rand_augment": {"magnitude": 20},
    "augmix": {"severity": 8},
    "wgsl": {"code": "return rgb * (0.75 + 0.25 * sin(f32(at.x + at.y)));"},
}


def page() -> str:
    operators = CATALOGUE["operators"]
    index = ", ".join(f"[{each['name']}](#{each['name']})" for each in operators)
    parts = [HEAD, wrap(index), *(part for each in operators for part in section(each)), *functions()]
    return "\n\n".join(part.strip() for part in parts) + "\n"


def wrap(text: str) -> str:
    return textwrap.fill(text, WIDTH, break_long_words=False, break_on_hyphens=False)


def literal(text: str) -> str:
    return text.translate({ord(mark): f"\\{mark}" for mark in "|*<"})


def table(head: list[str], rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(cells)} |" for cells in [head, ["---"] * len(head), *rows])


def section(operator: Mapping[str, Any]) -> Iterator[str]:
    yield f"## {operator['name']}"
    yield wrap(literal(operator["doc"]))
    if rows := [parameter(each) for each in operator["params"] if each["name"] != "when"]:
        yield table(["Parameter", "Default", "Takes", "Meaning"], rows)
    yield wrap(f"**Reference and tolerance:** {literal(operator['reference'])}")


def parameter(param: Mapping[str, Any]) -> list[str]:
    absent = "required" if param["required"] else "none"
    default = absent if param["default"] is None else f"`{json.dumps(param['default'])}`"
    takes = literal(param["expects"]) + ("" if param["random"] else "; *fixed*")
    return [f"`{param['name']}`", default, takes, literal(param["doc"])]


def functions() -> Iterator[str]:
    yield "## Functions"
    yield "These make up [expressions](pipelines.md#expressions), and are those of `feedmill.expr`."
    rows = [
        [f"`{each['name']}`", ", ".join(each["args"]) or "one or more", literal(each["doc"])]
        for each in CATALOGUE["functions"]
    ]
    yield table(["Function", "Arguments", "Result"], rows)


def windmill() -> bytes:
    """A PNG with smooth colours, edges and thin lines."""
    down, across = np.mgrid[0:1:448j, 0:1:448j]
    image = Image.fromarray(np.uint8(np.dstack([60 + 170 * down, 120 + 90 * down, 220 - 50 * across])))
    pen = ImageDraw.Draw(image)
    pen.ellipse((330, 40, 410, 120), "#ffd23f")
    pen.ellipse((-200, 320, 380, 600), "#4c9a4a")
    pen.ellipse((150, 350, 650, 620), "#c9a227")
    pen.polygon([(120, 390), (150, 180), (220, 180), (250, 390)], "#b5432f")
    pen.polygon([(140, 185), (185, 130), (230, 185)], "#40302a")
    pen.rectangle((168, 325, 202, 390), "#40302a")
    for quarter in range(4):
        turn = complex(math.cos(0.5), math.sin(0.5)) * 1j**quarter
        for step in range(20, 150, 26):
            corners = [185 + 180j + turn * each for each in (step, step + 26, step + 26 + 40j, step + 40j)]
            pen.polygon([(each.real, each.imag) for each in corners], "#f4efe2", "#40302a", 3)
    content = io.BytesIO()
    image.resize((SIDE, SIDE), Image.Resampling.LANCZOS).save(content, "PNG")
    return content.getvalue()


def sheet() -> Image.Image:
    steps = [{"op": op, "name": op, **args} for op, args in SHOWN.items()]
    steps[1:] = [{**step, "inputs": ["decode"]} for step in steps[1:]]
    stored = {"version": CATALOGUE["version"], "steps": steps, "outputs": [{"from": op} for op in SHOWN]}
    with feedmill.Transformer(feedmill.Pipeline.parse(json.dumps(stored))) as transform:
        results = transform(windmill())

    width, height = SIDE + 8, SIDE + CAPTION + 8
    image = Image.new("RGB", (COLUMNS * width, math.ceil(len(SHOWN) / COLUMNS) * height), "white")
    for index, (op, (pixels,)) in enumerate(zip(SHOWN, results, strict=True)):
        cell, left, top = Image.fromarray(pixels), index % COLUMNS * width + 4, index // COLUMNS * height + 4
        cell.thumbnail((SIDE, SIDE))
        image.paste(cell, (left + (SIDE - cell.width) // 2, top + (SIDE - cell.height) // 2))
        ImageDraw.Draw(image).text((left + SIDE // 2, top + SIDE + 2), op, "black", anchor="ma", font_size=11)
    return image


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
    sheet().save(SHEET, quality=80, optimize=True)

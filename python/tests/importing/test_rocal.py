"""rocAL's pipelines give what its published formulas give in numpy. No running rocAL is involved."""

import colorsys

import feedmill
import numpy as np
import pytest
from comparing import assert_alike, ramp
from imported import (
    SAMPLES,
    assert_rows_close,
    from_feedmill,
    loader_of,
    schema,
    write_picture,
    write_pictures,
)
from PIL import Image
from scipy import ndimage

pytestmark = pytest.mark.usefixtures("data")

F32, F16, U8 = 0, 1, 2
MEAN, STD = np.float32([123.675, 116.28, 103.53]), np.float32([58.395, 57.12, 57.375])


@pytest.fixture(scope="module")
def pictures(tmp_path_factory):
    return write_pictures(tmp_path_factory.mktemp("pictures"))


class Recipe:
    """The label reader and the loader of a sample, with augmentations to add."""

    def __init__(self, messages, folder, capacity=(200, 200), **loader):
        self.definition = messages.PipelineDef.FromString((SAMPLES / "exposure-random.rocal").read_bytes())
        del self.definition.operators[2:], self.definition.pipe_outputs[:]
        self.labels, self.loader = sorted(self.definition.operators, key=lambda each: each.name, reverse=True)
        self.definition.batch_size, self.images = 3, self.loader.outputs[0]
        self.images.dims[1:3] = capacity
        write_args(self.labels, source_path=str(folder))
        write_args(self.loader, **{"source_path": str(folder), "shuffle": False} | loader)

    def add(self, name, *inputs, size=None, dtype=U8, planar=False, is_output=True, **args):
        count = len(self.definition.operators)
        operator = self.definition.operators.add(name=f"{name}Node_{count}", inputs=inputs or [self.images])
        height, width = size or self.images.dims[1:3]
        dims = [3, 3, height, width] if planar else [3, height, width, 3]
        result = operator.outputs.add(name=f"t{count}", dtype=dtype, layout=int(planar), dims=dims)
        write_args(operator, **args)
        self.definition.pipe_outputs.extend([result] if is_output else [])
        return result

    def __bytes__(self):
        return self.definition.SerializeToString()


def write_args(operator, **args):
    """None is an unset parameter, a tuple a range, and a dictionary choices with their weights."""
    for name, value in args.items():
        arg = next((arg for arg in operator.args if arg.name == name), None) or operator.args.add()
        arg.Clear()
        arg.name, arg.type = name, "float"
        if value is None:
            arg.type = "nullptr"
        elif isinstance(value, str):
            arg.strings.append(value)
        elif isinstance(value, tuple | dict):
            arg.instance_name = "UniformRand" if isinstance(value, tuple) else "CustomRand"
            arg.param.param_val_float.extend(value)
            arg.param.frequency.extend(value.values() if isinstance(value, dict) else [])
        elif np.ndim(value):
            arg.float_vectors.add(values=value)
        else:
            (arg.floats if isinstance(value, float) else arg.ints).append(value + 0)


@pytest.fixture(scope="module")
def recipe(tmp_path_factory):
    messages = schema("rocal", tmp_path_factory.mktemp("schema"))
    return lambda folder, **options: Recipe(messages, folder, **options)


def levels(values):
    return np.clip(np.round(values), 0, 255).astype(np.uint8)


def twist(image, hue=0, sat=1.0, alpha=1.0, beta=0.0):
    h, s, v = np.vectorize(colorsys.rgb_to_hsv)(*np.moveaxis(image, 2, 0))
    rgb = np.vectorize(colorsys.hsv_to_rgb)((h + int(hue) / 360) % 1, np.clip(s * sat, 0, 1), v)
    return alpha * np.dstack(rgb) + beta


def from_middle(image, size=None):
    y, x = np.indices(size or image.shape[:2])
    return x - image.shape[1] // 2, y - image.shape[0] // 2


def vignette(image, k):
    dx, dy = from_middle(image)
    return image * np.exp(-0.25 * k * (dx**2 + dy**2) / (max(image.shape[:2]) // 2) ** 2)[..., None]


def warp(image, m, size=None, order=1):
    dx, dy = from_middle(image, size)
    places = [
        m[3] * dx + m[4] * dy + m[5] + image.shape[0] // 2,
        m[0] * dx + m[1] * dy + m[2] + image.shape[1] // 2,
    ]
    return np.dstack(
        [
            ndimage.map_coordinates(plane, places, order=order, mode="grid-constant")
            for plane in np.moveaxis(image, 2, 0)
        ]
    )


def keys(t):
    return np.where(
        t < 1, (1.5 * t - 2.5) * t * t + 1, np.where(t < 2, ((-0.5 * t + 2.5) * t - 4) * t + 2, 0)
    )


# By rocAL's numbers: the curve, and whether it widens.
FILTERS = {
    1: (lambda t: np.maximum(1 - t, 0), False),
    2: (keys, False),
    3: (lambda t: np.sinc(t) * np.sinc(t / 3) * (t < 3), True),
    4: (lambda t: np.exp(-4 * t * t) * (t < 1), True),
    5: (lambda t: np.maximum(1 - t, 0), True),
}


def resize(image, size, number=1):
    curve, widens = FILTERS[number]
    for axis, (length, wanted) in enumerate(zip(image.shape, size, strict=False)):
        ratio, taps = length / wanted, np.arange(-50, length + 50)
        distances = np.abs((np.arange(wanted)[:, None] + 0.5) * ratio - 0.5 - taps)
        weights = curve(distances / (max(ratio, 1) if widens else 1))
        image = np.tensordot(
            weights / weights.sum(1)[:, None], image.take(taps, axis, mode="clip"), (1, axis)
        ).swapaxes(0, axis)
    return image


def scaled(image, scale, number=1):
    return resize(image, [int(side * scale + 0.5) for side in image.shape[:2]], number)


def anchored(image, height, width, anchor=(0.5, 0.5), mirror=False):
    (h, w), slot = np.minimum(image.shape[:2], (height, width)), np.zeros((height, width, 3))
    top, left = round(anchor[1] * (image.shape[0] - h)), round(anchor[0] * (image.shape[1] - w))
    slot[:h, :w] = image[top : top + h, left : left + w][:, :: -1 if mirror else 1]
    return slot


def sizing(width, height, mode, number=1, most=()):
    return {
        "dest_width": width,
        "dest_height": height,
        "scaling_mode": mode,
        "interpolation_type": number,
        "max_size": list(most),
    }


COS, SIN = np.cos(np.radians(25)), np.sin(np.radians(25))
CROP = {"crop_h": 40, "crop_w": 30}
NORMAL = {"mean": MEAN, "std_dev": STD}
# The class, its arguments, its formula, and the tolerance.
CASES = [
    ("Copy", {"planar": True}, lambda p: p.transpose(2, 0, 1), 0),
    ("Brightness", {"alpha": 0.5, "beta": 10.0}, lambda p: 0.5 * p + 10, 0),
    ("Brightness", {"alpha": 0.5, "beta": 10.0, "conditional_execution": 0}, lambda p: p, 0),
    ("Exposure", {"exposure_factor_param": -1.0}, lambda p: p / 2, 0),
    ("Gamma", {"gamma": 2.2}, lambda p: 255 * (p / 255) ** 2.2, 0),
    ("Contrast", {"contrast_factor": 1.5, "contrast_center": 80.0}, lambda p: (p - 80) * 1.5 + 80, 0),
    ("ColorCast", {"alpha": 0.75, "rgb": [10, 20, 200] * 3}, lambda p: 0.75 * p + 0.25 * np.array([200, 20, 10]), 0),
    ("Hue", {"hue": -100.9}, lambda p: twist(p, hue=-100), 1),
    ("Saturation", {"saturation": 1.6}, lambda p: twist(p, sat=1.6), 1),
    ("ColorTwist", {"alpha": 1.2, "beta": 5.0, "hue": 33.0, "sat": 0.4}, lambda p: twist(p, 33, 0.4, 1.2, 5), 1),
    ("ColorTemperature", {"adjustment": 40}, lambda p: p + np.array([40, 0, -40]), 0),
    ("Vignette", {"sdev": 5.0}, lambda p: vignette(p, 5), 1),
    ("Blur", {}, lambda p: ndimage.uniform_filter(p, (3, 3, 1), mode="nearest"), 0),
    ("Flip", {"h_flag": None, "v_flag": 1}, lambda p: p[::-1], 0),
    ("Crop", CROP, lambda p: anchored(p, 40, 30), 0),
    ("Crop", {**CROP, "x_drift": 7.9, "y_drift": 500.0}, lambda p: p[:40, 7:37], 0),
    ("Crop", {"crop_h_factor": 0.5, "crop_w_factor": 0.75, "x_drift": 1.0, "y_drift": 0.0}, lambda p: p[: len(p) // 2, -(p.shape[1] * 3 // 4) :], 0),
    ("CropMirrorNormalize", {"crop_h": 60, "crop_w": 60, "anchor_x": 0.5, "anchor_y": 0.25, "mirror": 1, "dtype": F32, "planar": True, **NORMAL},
     lambda p: ((anchored(p, 60, 60, (0.5, 0.25), True) - MEAN) / STD).transpose(2, 0, 1), 1e-6),
    ("CropMirrorNormalize", {**CROP, "anchor_x": 0.5, "anchor_y": 0.5, "mirror": None, "mean": [100], "std_dev": [0.5]}, lambda p: (anchored(p, 40, 30) - 100) * 2, 0),
    ("CropResize", {**CROP, "x_drift": 3.0, "y_drift": 4.0, "interpolation_type": 2, "size": (17, 50)}, lambda p: resize(p[4:44, 3:33], (17, 50), 2), 1),
    ("ResizeCropMirror", {**CROP, "mirror": 1, "interpolation_type": 1, "size": (25, 20)}, lambda p: resize(p[:40, :30], (25, 20))[:, ::-1], 1),
    *(("Resize", sizing(70, 33, 1, number), lambda p, number=number: resize(p, (33, 70), number), 1) for number in FILTERS),
    ("Resize", sizing(0, 33, 1), lambda p: resize(p, (33, p.shape[1])), 1),
    ("Resize", sizing(41, 0, 0), lambda p: scaled(p, 41 / p.shape[1]), 1),
    ("Resize", sizing(40, 40, 2, 5, [80, 80]), lambda p: scaled(p, min(40 / min(p.shape[:2]), 80 / max(p.shape[:2])), 5), 1),
    ("Resize", sizing(43, 43, 3), lambda p: scaled(p, 43 / max(p.shape[:2])), 1),
    ("ResizeMirrorNormalize", {**sizing(0, 0, 4, 3, [40, 61]), "mirror": 1, "dtype": F16, **NORMAL},
     lambda p: (scaled(p, min(40 / min(p.shape[:2]), 61 / max(p.shape[:2])))[:, ::-1] - MEAN) / STD, 2e-3),
    ("Rotate", {"angle": 25.0, "interpolation_type": 1}, lambda p: warp(p, [COS, -SIN, 0, SIN, COS, 0]), 1),
    ("Rotate", {"angle": 90.0, "interpolation_type": 0, "size": (50, 70)}, lambda p: warp(p, [0, -1, 0, 1, 0, 0], (50, 70), 0), 0),
    ("WarpAffine", {"x0": 1.1, "y0": 0.2, "x1": 3.0, "y1": -0.1, "o0": 0.8, "o1": -4.0, "interpolation_type": 1}, lambda p: warp(p, [1.1, 0.2, 3, -0.1, 0.8, -4]), 1),
]  # fmt: skip


def decoded(folder):
    return [np.asarray(Image.open(path), np.float64) for path in sorted(folder.glob("*/*"))]


def test_augmentations_follow_their_formulas(recipe, pictures):
    pipeline = recipe(pictures)
    for name, args, _, _ in CASES:
        pipeline.add(name, **args)
    *outputs, labels = from_feedmill(bytes(pipeline))
    assert_rows_close(labels, list(np.arange(6, dtype=np.int32)), 0)
    for (name, args, formula, tolerance), rows in zip(CASES, outputs, strict=True):
        convert = {U8: levels, F16: np.float16, F32: np.float32}[args.get("dtype", U8)]
        assert_rows_close(
            rows, [convert(formula(image)) for image in decoded(pictures)], tolerance, name=f"{name} {args}"
        )


def test_floats_are_clamped_and_two_images_blend(recipe, pictures):
    pipeline = recipe(pictures)
    window = {
        **CROP,
        "anchor_x": 0.5,
        "anchor_y": 0.5,
        "mean": [0],
        "std_dev": [255],
        "dtype": F32,
        "is_output": False,
    }
    plain, mirrored = (pipeline.add("CropMirrorNormalize", mirror=flag, **window) for flag in (0, 1))
    pipeline.add("Brightness", plain, alpha=1.5, beta=-51.0, dtype=F32)
    pipeline.add("Blend", plain, mirrored, ratio=0.3, dtype=F32)
    brighter, blended, _ = from_feedmill(bytes(pipeline))
    images = [np.float32(anchored(image, 40, 30) / 255) for image in decoded(pictures)]
    assert_rows_close(brighter, [np.clip(1.5 * image - 0.2, 0, 1) for image in images], 1e-6)
    assert_rows_close(blended, [0.3 * image + 0.7 * image[:, ::-1] for image in images], 1e-6)


def test_parameters_and_windows_are_drawn_as_published(recipe, tmp_path):
    Image.fromarray(ramp(30, 40)).save(tmp_path / "ramp.png")
    pipeline, count, random = recipe(tmp_path), 600, np.random.default_rng(0)
    pipeline.add("Brightness", alpha=None, beta=0.0)
    pipeline.add("ColorTemperature", adjustment=(-2, 3))
    pipeline.add("Brightness", alpha=0.0, beta={10: 5, 20: 1, 70: 4})
    pipeline.add("Crop", crop_h_factor=None, crop_w_factor=None, x_drift=None, y_drift=None)
    pipeline.add(
        "CropResize", area=None, aspect_ratio=None, x_center_drift=None, y_center_drift=None, size=(90, 90)
    )
    pipeline.add("SnPNoise", noise_prob=0.4, salt_prob=0.25, salt_value=1.0, pepper_value=0.2, seed=1)
    pipeline.add("Jitter", kernel_size=3, seed=1)
    bright, warm, weighted, crops, resized, noisy, jittered, labels = from_feedmill(
        bytes(pipeline), epoch_length=count, batch_size=200
    )
    assert not any(labels)

    def uniform(low, high):
        return random.uniform(low, high, count)

    assert_alike([image[0, -1, 0] for image in bright], np.round(40 * uniform(0.1, 1.95)))
    assert_alike([200 - int(image[0, 0, 2]) for image in warm], np.trunc(uniform(-2, 3)))
    assert_alike(
        [image[0, 0, 0] for image in weighted], random.choice([10, 20, 70], count, p=[0.5, 0.1, 0.4])
    )
    widths = np.trunc(40 * uniform(0.55, 0.95))
    assert_alike(
        [(image.shape[1], image[0, 0, 0] - 1) for image in crops],
        np.column_stack([widths, np.trunc(uniform(0.01, 0.99) * (40 - widths))]),
    )

    def tried():
        for area, ratio in random.uniform((0.08, 0.75), (0.99, 1.333), (5, 2)):
            width, height = int((1200 * area * ratio) ** 0.5), int((1200 * area / ratio) ** 0.5)
            if width < 40 and height < 30:
                return width, height
        return 39, 30

    assert_alike(
        [image[-1, -1, :2] - image[0, 0, :2] + 1 for image in resized], [tried() for _ in range(count)]
    )
    assert np.allclose(
        [np.mean(np.array(noisy)[..., 2] == level) for level in (255, 51, 200)], [0.1, 0.3, 0.6], atol=0.005
    )
    assert set(np.unique(np.array(jittered, int)[..., :2] - ramp(30, 40)[..., :2])) == {-1, 0, 1}


@pytest.mark.parametrize("keeps", [True, False])
def test_images_are_scaled_by_eighths_to_fit(recipe, tmp_path, keeps):
    pipeline = recipe(
        write_pictures(tmp_path, [(30, 30), (70, 100), (97, 41), (12, 600)]),
        capacity=(50, 60),
        decoder_keep_orig=keeps,
    )
    pipeline.add("Copy")
    images, _ = from_feedmill(bytes(pipeline), batch_size=4)
    assert [image.shape[:2] for image in images] == [
        (30, 30) if keeps else (49, 49),
        (35, 50),
        (49, 21),
        (2, 60),
    ]
    with Image.open(tmp_path / "01/1.jpg") as halved:
        halved.draft("YCbCr", (50, 35))
        luma = np.asarray(Image.fromarray(images[1]).convert("L"), float)
        assert np.abs(luma - np.asarray(halved)[..., 0]).mean() < 1


@pytest.mark.parametrize(
    ("loader", "expected"),
    [
        ({"pad_last_batch_repeated": False}, [[0, 1, 2], [3, 4, 0]] * 2),
        ({"pad_last_batch_repeated": True, "shard_id": 1}, [[5, 6, 7], [8, 9, 9]] * 2),
        ({"last_batch_policy": 1}, [[0, 1, 2]] * 2),
        ({"last_batch_policy": 2, "stick_to_shard": False}, [[0, 1, 2], [3, 4], [5, 6, 7], [8, 9]]),
    ],
)
def test_shards_and_last_batches(recipe, tmp_path, loader, expected):
    pipeline = recipe(
        write_pictures(tmp_path, [(8, 8)] * 10),
        **{"shard_id": 0, "shard_count": 2, "last_batch_policy": 0} | loader,
    )
    pipeline.add("Copy")
    with loader_of(bytes(pipeline) + b"\0") as batches:
        assert [batch["labels"].tolist() for _ in range(2) for batch in batches] == expected


def test_labels_come_from_folders_or_from_a_list(recipe, tmp_path):
    for name in (
        "images/b/1.jpg",
        "images/b/deep/2.jpg",
        "images/c/3.PNG",
        "images/c/4.jpg",
        "images/c/5.gif",
    ):
        write_picture(tmp_path / name)
    (tmp_path / "images/a").mkdir()
    (tmp_path / "labels.txt").write_text("4.jpg 7\n1.jpg 9\n")
    pipeline = recipe(tmp_path / "images", last_batch_policy=2)
    pipeline.add("Copy")
    assert from_feedmill(bytes(pipeline))[1] == [1, 2, 2]
    write_args(pipeline.labels, reader_type=1, source_path=str(tmp_path / "labels.txt"))
    assert from_feedmill(bytes(pipeline))[1] == [9, 7]


def test_one_error_lists_all_that_is_lost_or_unsupported(recipe, pictures):
    pipeline = recipe(pictures, storage_type=1, shard_size=8)
    pipeline.add("Gamma", pipeline.add("Fog", pipeline.add("Blur", radius=5)))
    pipeline.add("Copy").name = "renamed"
    with pytest.raises(feedmill.PipelineError) as refusal:
        feedmill.Pipeline.parse(bytes(pipeline))
    for part in [
        "storage_type=1, shard_size=8",
        "its argument radius",
        "FogNode_3: this class",
        "without its argument gamma",
        "leaves out all loaders",
    ]:
        assert part in str(refusal.value)

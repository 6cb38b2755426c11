"""Each operator gives what DALI's CPU backend gives. Values that vary come from the label, not from a draw."""

from types import SimpleNamespace

import feedmill
import numpy as np
import pytest
from imported import assert_rows_close, define, from_dali, from_feedmill, write_pictures
from nvidia.dali import fn, math, types

MEAN, STD = [123.675, 116.28, 103.53], [58.395, 57.12, 57.375]
FLOAT, UINT8, INT32 = types.FLOAT, types.UINT8, types.INT32
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


def case(graph, tolerance=0, outliers=0.0):
    return SimpleNamespace(graph=graph, tolerance=tolerance, outliers=outliers)


def floats(*values):
    return np.float32(values)


def fixed(s):
    return fn.crop(s.image, crop=(40, 48))


def padded(image, **options):
    return fn.crop_mirror_normalize(image, pad_output=True, **options)


def unit(s):
    return fn.cast(s.image, dtype=FLOAT) / 255


# `s.index` runs from 0 to 5, `s.share` from 0 to 1, and `s.odd` alternates.
GROUPS = {
    "decoders": {
        "rgb": case(lambda s: s.image),
        "bgr": case(lambda s: fn.decoders.image(s.file, output_type=types.BGR)),
        "ycbcr": case(lambda s: fn.decoders.image(s.file, output_type=types.YCbCr), 1),
        "float": case(lambda s: fn.experimental.decoders.image(s.file, dtype=FLOAT), 1e-6),
        "crop": case(lambda s: fn.decoders.image_crop(s.file, crop=(31, 40), crop_pos_x=s.share)),
        "slice": case(lambda s: fn.decoders.image_slice(s.file, floats(0.1, 0.25), floats(0.5, 0.6))),
        "named slice": case(lambda s: fn.decoders.image_slice(s.file, start=[3, 4], end=[30, 41], axes=[0, 1])),
        "peek": case(lambda s: fn.peek_image_shape(s.file)),
    },
    "grey decoders": {
        "whole": case(lambda s: fn.decoders.image(s.file, output_type=types.GRAY)),
        "crop": case(lambda s: fn.decoders.image_crop(s.file, crop=(31, 40), output_type=types.GRAY)),
        "peek": case(lambda s: fn.peek_image_shape(s.file)),
    },
    "resize": {
        "size": case(lambda s: fn.resize(s.image, size=[33, 70]), 1),
        "shorter": case(lambda s: fn.resize(s.image, resize_shorter=40), 1),
        "longer": case(lambda s: fn.resize(s.image, resize_longer=150), 1),
        "one side": case(lambda s: fn.resize(s.image, resize_x=37), 1),
        "stretch": case(lambda s: fn.resize(s.image, resize_y=37, mode="stretch"), 1),
        "not larger": case(lambda s: fn.resize(s.image, size=[30, 50], mode="not_larger"), 1),
        "limit": case(lambda s: fn.resize(s.image, resize_shorter=60, max_size=[70]), 1),
        "limit of a side": case(lambda s: fn.resize(s.image, resize_x=60, max_size=[50, 80]), 1),
        "whole pixels": case(lambda s: fn.resize(s.image, resize_shorter=40, subpixel_scale=False), 1),
        "varying": case(lambda s: fn.resize(s.image, resize_shorter=30.3 + 50 * s.share), 1),
        "aliased": case(lambda s: fn.resize(s.image, size=[20, 23], antialias=False), 1),
        "nearest": case(lambda s: fn.resize(s.image, resize_shorter=41, interp_type=types.INTERP_NN), 0, 0.06),
        "cubic": case(lambda s: fn.resize(s.image, size=[50, 70], interp_type=types.INTERP_CUBIC), 1),
        "lanczos": case(lambda s: fn.resize(s.image, size=[50, 70], interp_type=types.INTERP_LANCZOS3), 1),
        "gaussian": case(lambda s: fn.resize(s.image, size=[66, 70], interp_type=types.INTERP_GAUSSIAN), 1),
        # Taps lie on both ends of the filter. In the first rows, DALI's f32 takes the other end.
        "gaussian at a tie": case(lambda s: fn.resize(fixed(s), size=[40, 70], interp_type=types.INTERP_GAUSSIAN)[3:], 1),
        "two filters": case(lambda s: fn.resize(s.image, size=[55, 91], mag_filter=types.INTERP_CUBIC), 1),
        "region": case(lambda s: fn.resize(s.image, size=[30, 30], roi_start=[5.5, 8], roi_end=[40, 47.2]), 1),
        "mirrored region": case(
            lambda s: fn.resize(s.image, resize_x=30, roi_start=[0.1, 0.9], roi_end=[0.8, 0.2], roi_relative=True), 1
        ),
        "to float": case(lambda s: fn.resize(s.image, size=[33, 70], dtype=FLOAT), 0.02),
        "planar": case(lambda s: fn.resize(fn.transpose(s.image, perm=[2, 0, 1]), size=[33, 70]), 1),
        "with crop": case(
            lambda s: fn.resize_crop_mirror(s.image, resize_shorter=40, crop=(30, 33), crop_pos_x=0.2, mirror=s.index % 4),
            1,
        ),
    },
    "windows": {
        "centre": case(lambda s: fn.crop(s.image, crop=(40, 44))),
        "placed": case(lambda s: fn.crop(s.image, crop_h=20.7, crop_w=30.0 + s.index, crop_pos_y=s.share)),
        "truncated": case(lambda s: fn.crop(s.image, crop=(40, 44), rounding="truncate")),
        "padded": case(lambda s: fn.crop(s.image, crop=(70, 70), out_of_bounds_policy="pad", fill_values=[1, 2, 3])),
        "trimmed": case(lambda s: fn.crop(s.image, crop=(70, 70), out_of_bounds_policy="trim_to_shape")),
        "flip": case(lambda s: fn.flip(s.image, vertical=s.odd)),
        "paste": case(lambda s: fn.paste(s.image, ratio=1.1 + s.share, paste_x=s.share, fill_value=[9, 8, 7])),
        "canvas": case(lambda s: fn.paste(s.image, ratio=1.0, min_canvas_size=100, fill_value=114)),
        "pad": case(lambda s: fn.pad(s.image, axes=[0, 1], shape=[128, 130], fill_value=7)),
        "align": case(lambda s: fn.pad(s.image, axis_names="HW", shape=[1, 1], align=[32])),
        "slice": case(lambda s: fn.slice(s.image, fn.stack(s.share * 0.3, s.share * 0.1), floats(0.55, 0.7))),
        "slice in pixels": case(lambda s: fn.slice(s.image, start=[4, 5], shape=[20, 30], axis_names="HW")),
        "slice to the end": case(lambda s: fn.slice(s.image, rel_start=[0.25], axes=[1], dtype=FLOAT)),
        "slice outside": case(
            lambda s: fn.slice(s.image, start=[-4, -5], rel_end=[1.1, 0.5], out_of_bounds_policy="pad", fill_values=9)
        ),
        "slice of channels": case(lambda s: fn.slice(s.image, start=[1], shape=[1], axes=[2])),
        "index": case(lambda s: s.image[3:-4, s.index : 30]),
        "index backwards": case(lambda s: s.image[::-1, 40:5:-1, ::-1]),
        "planes": case(lambda s: fn.stack(s.image[:, :, 2], s.image[:, :, 0], s.image[:, :, 1], axis=0)),
        "square": case(lambda s: fn.crop(s.image, crop_h=s.side, crop_w=s.side)),
        "erase": case(lambda s: fn.erase(s.image, anchor=[5, 9, 30, 2], shape=[10, 20, 99, 7], fill_value=[1, 2, 3])),
        "erase relative": case(
            lambda s: fn.erase(
                s.image, anchor=fn.stack(s.share, s.share), shape=[0.3, 0.4], normalized=True, centered_anchor=True
            )
        ),
        "erase rows": case(lambda s: fn.erase(s.image, anchor=[5], shape=[10], axis_names="H")),
        "grid": case(lambda s: fn.grid_mask(s.image, tile=17, ratio=0.4, angle=0.3, shift_x=3, shift_y=5), 0, 0.002),
    },
    "normalize": {
        "fused": case(lambda s: fn.crop_mirror_normalize(s.image, crop=(40, 44), mirror=s.odd, mean=MEAN, std=STD), 1e-5),
        "half": case(
            lambda s: fn.crop_mirror_normalize(s.image, mean=MEAN, std=STD, dtype=types.FLOAT16, output_layout="HWC"), 2e-3
        ),
        "scaled": case(lambda s: fn.crop_mirror_normalize(s.image, mean=floats(*MEAN), std=50, scale=-2, shift=1), 1e-5),
        "bytes": case(lambda s: fn.crop_mirror_normalize(s.image, mirror=1, dtype=UINT8)),
        "signed": case(lambda s: fn.crop_mirror_normalize(s.image, mean=100, std=0.9, dtype=types.INT8), 1),
        "padded": case(
            lambda s: fn.crop_mirror_normalize(
                s.image, crop=(71, 70), out_of_bounds_policy="pad", fill_values=5, mirror=s.odd, mean=MEAN, std=STD
            ),
            1e-5,
        ),
        "given": case(lambda s: fn.normalize(s.image, mean=floats([MEAN]), stddev=floats([STD]), axes=[0, 1]), 1e-5),
        "whole image": case(lambda s: fn.normalize(s.image), 1e-4),
        "each channel": case(lambda s: fn.normalize(unit(s), axis_names="HW", epsilon=0.01), 1e-4),
        "own deviation": case(lambda s: fn.normalize(s.image, mean=100.0, scale=64, shift=128, dtype=UINT8), 1),
        "own mean": case(lambda s: fn.normalize(s.image, stddev=2.0, axes=[0, 1]), 1e-3),
    },
    "pad_output": {
        "planar": case(lambda s: padded(s.image, crop=(40, 44), mirror=s.odd, mean=MEAN, std=STD), 1e-5),
        "half": case(lambda s: padded(fixed(s), mean=MEAN, std=STD, dtype=types.FLOAT16, output_layout="HWC"), 2e-3),
        "shifted": case(lambda s: padded(s.image, crop=(31, 33), shift=2, output_layout="HWC"), 1e-5),
        "signed": case(lambda s: padded(s.image, crop=(31, 33), mean=100, dtype=types.INT8, output_layout="HWC")),
        "filled": case(lambda s: padded(s.image, crop=(71, 70), out_of_bounds_policy="pad", mean=MEAN), 1e-5),
        "grey": case(lambda s: padded(s.image[:, :, 1:2], crop=(31, 33))),
    },
    "colour": {
        "twist": case(lambda s: fn.color_twist(s.image, hue=90 * s.share, saturation=1.3, brightness=0.9, contrast=1.2), 1),
        "twist to float": case(lambda s: fn.color_twist(s.image, hue=20, contrast=0.7, dtype=FLOAT), 0.01),
        "twist of floats": case(lambda s: fn.color_twist(unit(s), hue=20, contrast=1.7), 1e-4),
        "hsv": case(lambda s: fn.hsv(s.image, hue=-40, saturation=s.share, value=1.1), 1),
        "hue": case(lambda s: fn.hue(s.image, hue=120), 1),
        "saturation": case(lambda s: fn.saturation(s.image, saturation=-0.5), 1),
        "brightness": case(lambda s: fn.brightness(s.image, brightness=0.5 + s.share, brightness_shift=0.1), 1),
        "contrast": case(lambda s: fn.contrast(s.image, contrast=1.4, contrast_center=90), 1),
        "both": case(lambda s: fn.brightness_contrast(s.image, brightness=1.1, contrast=0.5 + s.share), 1),
        "both to float": case(lambda s: fn.brightness_contrast(s.image, brightness_shift=0.2, contrast=2, dtype=FLOAT), 1e-3),
        "both of floats": case(lambda s: fn.brightness_contrast(unit(s), brightness_shift=0.2, contrast=2), 1e-5),
        "grey": case(lambda s: fn.color_space_conversion(s.image, image_type=types.BGR, output_type=types.GRAY), 1),
        "to ycbcr": case(lambda s: fn.color_space_conversion(s.image, image_type=types.RGB, output_type=types.YCbCr), 1),
        "from ycbcr": case(lambda s: fn.color_space_conversion(s.image, image_type=types.YCbCr, output_type=types.BGR), 1),
        "luma": case(lambda s: fn.color_space_conversion(s.image, image_type=types.YCbCr, output_type=types.GRAY), 1),
        "from grey": case(lambda s: fn.color_space_conversion(s.image[:, :, :1], image_type=types.GRAY, output_type=types.RGB)),
        "matrix": case(lambda s: fn.coord_transform(s.image, M=[0, 1, 0, 0.5, 0, 0.5, 1, 1, -1], T=[1, 2, 3]), 1e-4),
        "equalize": case(lambda s: fn.equalize(s.image), 1),
        "table": case(lambda s: fn.lookup_table(s.image, keys=[100, 101, 7], values=[0.5, -3, 9], default_value=2)),
    },
    "filters": {
        "sigma": case(lambda s: fn.gaussian_blur(s.image, sigma=0.3 + 2 * s.share), 1),
        "window": case(lambda s: fn.gaussian_blur(s.image, window_size=[3, 9]), 1),
        "both": case(lambda s: fn.gaussian_blur(s.image, window_size=23, sigma=[0.5, 4.0], dtype=FLOAT), 1e-3),
        "kernel": case(lambda s: fn.filter(s.image, floats([0, -1, 0], [-1, 5, -1], [0.5, -1, 0])), 1),
        "even kernel": case(lambda s: fn.filter(s.image, floats([1, -1], [2, 0]), border="clamp", dtype=FLOAT), 1e-4),
        "anchor": case(lambda s: fn.filter(s.image, floats([0.3, 0.2, 0.5]), anchor=[0, 0], border="reflect_1001"), 1),
    },
    "warps": {
        "rotate": case(lambda s: fn.rotate(s.image, angle=37.0 * s.index - 20), 1),
        "quarter turns": case(lambda s: fn.rotate(s.image, angle=90.0 * s.index), 1),
        "same size": case(lambda s: fn.rotate(s.image, angle=25, keep_size=True, fill_value=128), 1),
        "nearest": case(lambda s: fn.rotate(s.image, angle=25, size=[50, 40], interp_type=types.INTERP_NN, fill_value=0), 0, 0.003),
        "matrix": case(lambda s: fn.warp_affine(s.image, matrix=[1.1, 0.2, -5, -0.1, 0.8, 7]), 1),
        "forwards": case(lambda s: fn.warp_affine(s.image, floats([1, 0.2, 3], [0, 2, 1]), inverse_map=False, size=[70, 60], dtype=FLOAT), 0.02),
        "chain": case(lambda s: fn.warp_affine(s.image, matrix=chain(s), inverse_map=False, fill_value=9), 1),
        "transforms": case(lambda s: chain(s), 1e-4),
        "crop": case(lambda s: fn.transforms.crop(from_start=[9, 2], from_end=[1, 4], to_end=[3, 8], absolute=True), 1e-6),
    },
    "arithmetic": {
        "normalize": case(lambda s: fn.transpose((s.image / 255 - floats(0.4, 0.5, 0.6)) / floats(0.2, 0.3, 0.4), perm=[2, 0, 1]), 1e-5),
        "planar": case(lambda s: fn.transpose(s.image, perm=[2, 0, 1]) * floats([[1]], [[-2]], [[3]])),
        "wraps": case(lambda s: s.image * s.image + types.Constant(200, dtype=UINT8)),
        "widens": case(lambda s: fn.cast((s.image * 3 - 100) // 7 % 50, dtype=types.INT8)),
        "gamma": case(lambda s: fn.cast(255 * (s.image / 255) ** (0.5 + s.share), dtype=UINT8), 1),
        "functions": case(lambda s: math.clamp(math.sqrt(s.image) - math.log(s.image + 1.0) + math.sin(unit(s)), 1, 9), 1e-3),
        "mask": case(lambda s: (s.image > 100) * (s.image & 0xF0) * 1.0),
        "two images": case(lambda s: s.image * s.share + fn.flip(unit(s)), 1e-4),
        "three images": case(lambda s: (s.image * 1.0 + fn.flip(s.image) + fn.flip(s.image, vertical=1)) / 3, 1e-4),
        "statistics": case(lambda s: (s.image - fn.reductions.mean(s.image)) / fn.reductions.max(s.image, axes=[0, 1]), 1e-5),
        "deviation": case(lambda s: s.image / fn.reductions.std_dev(s.image, fn.reductions.mean(s.image, axes=[0, 1]), axes=[0, 1]), 1e-4),
        "variance": case(lambda s: s.image / fn.reductions.variance(s.image, 100.0), 1e-6),
        "channel mean": case(lambda s: fn.reductions.mean(s.image, axis_names="C", keep_dims=True), 1e-4),
        "half": case(lambda s: fn.cast(fn.cast(unit(s), dtype=types.FLOAT16), dtype=FLOAT), 5e-4),
        "swap": case(lambda s: fn.transpose(s.image, perm=[1, 0, 2])),
        "flat": case(lambda s: fn.reshape(fixed(s) / 2, shape=[-1])),
        "planar grey": case(lambda s: fn.reshape(fixed(s)[:, :, 1:2], shape=[1, 40, 48]) / 2),
        "plane": case(lambda s: fixed(s)[:, :, 1]),
        "one more axis": case(lambda s: fn.expand_dims(fn.crop_mirror_normalize(fixed(s), std=2), axes=[0])),
        "moved axis": case(lambda s: fn.reshape(s.image[:, :, :1], src_dims=[2, 0, 1])),
        "relabel": case(lambda s: fn.reshape(fixed(s), shape=[40, -1, 3], layout="HWC")),
    },
    "numbers": {
        "label": case(lambda s: s.label),
        "long": case(lambda s: fn.squeeze(fn.cast(s.label, dtype=types.INT64), axes=[0]) - 1),
        "one hot": case(lambda s: fn.one_hot(s.label, num_classes=7)),
        "smooth": case(lambda s: fn.one_hot(s.label, num_classes=1000, on_value=0.9, off_value=0.001)),
        "smoothed": case(lambda s: fn.cast(fn.one_hot(s.label, num_classes=100) * 0.9 + 0.001, dtype=types.FLOAT16)),
        "table": case(lambda s: fn.lookup_table(s.label, keys=[1, 3], values=[7, 9], dtype=INT32)),
        "shape": case(lambda s: fn.resize(s.image, resize_shorter=40).shape()),
        "division": case(lambda s: fn.stack((s.index - 3) // 2, (s.index - 3) % 2, s.index**2, s.index & 6)),
        "rounding": case(lambda s: fn.cast(s.index * floats(-2.5, 0.5, 1.5, 300), dtype=types.INT8)),
        "rows": case(lambda s: types.Constant(np.arange(24, dtype=np.float32).reshape(6, 2, 2))[s.index, ::-1]),
        "reshaped": case(lambda s: fn.transpose(fn.reshape(fn.cat(s.label, s.label + 1, s.label * 3, s.label), shape=[2, -1]), perm=[1, 0])),
        "padded": case(lambda s: fn.pad(fn.expand_dims(s.label, axes=[0]), shape=[2, 3], fill_value=-1)),
        "functions": case(lambda s: math.exp(s.share) / math.sqrt(1 + s.index) + math.abs(math.cos(s.index)), 1e-6),
    },
}  # fmt: skip


def chain(s):
    turned = fn.transforms.rotation(
        fn.transforms.scale(scale=[1.2, 0.9]), angle=40 * s.share, center=[30, 20]
    )
    sheared = fn.transforms.shear(turned, angles=[10, -5], center=[3, 4], reverse_order=True)
    return fn.transforms.combine(sheared, fn.transforms.translation(offset=fn.stack(s.share, s.share * -9)))


@pytest.fixture(scope="module")
def pictures(tmp_path_factory, data):
    return write_pictures(tmp_path_factory.mktemp("pictures"))


def sample(folder):
    file, label = fn.readers.file(file_root=str(folder))
    image, index = fn.decoders.image(file), label[0]
    side = fn.cast(fn.reductions.min(fn.peek_image_shape(file)[:2]), dtype=FLOAT)
    return SimpleNamespace(
        file=file, label=label, image=image, index=index, share=index / 5, odd=index % 2, side=side
    )


@pytest.mark.parametrize("group", GROUPS)
def test_operators_give_what_dali_gives(pictures, group):
    def graph():
        inputs = sample(pictures)
        return tuple(each.graph(inputs) for each in GROUPS[group].values())

    pipeline = define(graph)
    ours, theirs, failures = from_feedmill(pipeline.serialize()), from_dali(pipeline), []
    for (name, each), own, other in zip(GROUPS[group].items(), ours, theirs, strict=True):
        try:
            assert_rows_close(own, other, each.tolerance, each.outliers, name)
        except AssertionError as failure:
            failures.append(str(failure))
    assert not failures, "\n".join(failures)


def test_an_image_decoded_both_as_grey_and_in_colour_is_refused(pictures):
    def graph():
        inputs = sample(pictures)
        return inputs.image, fn.decoders.image(inputs.file, output_type=types.GRAY)

    with pytest.raises(feedmill.PipelineError, match="both as grey and in colour"):
        from_feedmill(define(graph).serialize())

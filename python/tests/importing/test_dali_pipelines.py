"""Whole pipelines as DALI's users write them: conditionals, draws, automatic augmentations, and refusals."""

import feedmill
import numpy as np
import pytest
from comparing import assert_alike, assert_images_alike
from imported import assert_rows_close, define, from_dali, from_feedmill, write_pictures
from nvidia.dali import fn, math, types
from nvidia.dali.auto_aug import augmentations, auto_augment, rand_augment, trivial_augment
from nvidia.dali.auto_aug.core import select, signed_bin

pytestmark = [pytest.mark.usefixtures("data"), pytest.mark.filterwarnings("ignore::DeprecationWarning")]


@pytest.fixture(scope="module")
def pictures(tmp_path_factory):
    return write_pictures(tmp_path_factory.mktemp("pictures"))


def both(graph, batch_size=6):
    pipeline = define(graph, batch_size, conditionals=True)
    return from_feedmill(pipeline.serialize()), from_dali(pipeline)


def copies(pictures, count):
    """One picture, with the labels from 0 up."""
    return fn.readers.file(files=[str(pictures / "03/3.jpg")] * count)


def test_conditionals_take_each_samples_own_branch(pictures):
    def graph():
        file, label = fn.readers.file(file_root=str(pictures))
        image, index = fn.decoders.image(file), label[0]
        if image.shape()[0] >= 70 and not index > 4:
            # The other images are too small for this.
            image, factor = fn.crop(image, crop=(70, 50)), 0.5
        elif index < 1 or index == 3:
            image, factor = fn.flip(image), 2.0
        else:
            factor = 1.0
        return image, image * factor

    for ours, theirs in zip(*both(graph), strict=True):
        assert_rows_close(ours, theirs, 0)


def test_letterbox_gives_one_tensor(pictures):
    def graph():
        file, _ = fn.readers.file(file_root=str(pictures))
        image = fn.pad(
            fn.resize(fn.decoders.image(file), resize_longer=48), axes=[0, 1], shape=[48, 48], fill_value=114
        )
        return fn.crop_mirror_normalize(image, std=255)

    (ours,), (theirs,) = both(graph)
    assert_rows_close(ours, theirs, 1.001 / 255)
    assert feedmill.Pipeline.parse(define(graph).serialize()).outputs[0].shape == (3, 48, 48)


def test_a_long_image_is_resized_and_cropped_like_any_other(tmp_path):
    def graph():
        image = fn.decoders.image(fn.readers.file(file_root=str(tmp_path))[0])
        return fn.crop(fn.resize(image, resize_shorter=20), crop=(16, 16))

    write_pictures(tmp_path, [(2, 1700)])
    (ours,), (theirs,) = both(graph, 1)
    assert_rows_close(ours, theirs, 1)


def test_a_window_outside_the_image_fails_with_the_users_line(pictures):
    def graph():
        return fn.crop(fn.decoders.image(fn.readers.file(file_root=str(pictures))[0]), crop=(60, 40))

    with pytest.raises(
        feedmill.FeedmillError, match=r"3\.jpg.*test_dali_pipelines.py:\d+.*does not lie within"
    ):
        from_feedmill(define(graph).serialize())


def test_draws_have_dalis_distributions(pictures):
    def graph():
        shared = fn.random.uniform(range=[2, 5])
        return (
            copies(pictures, 1000)[1],
            fn.stack(shared, shared * shared, shared - fn.random.uniform()),
            fn.random.uniform(values=[1, 2, 2, 9], shape=[2]),
            fn.random.uniform(range=[0, 3], dtype=types.INT32),
            fn.random.normal(mean=shared, stddev=0.5),
            fn.random.normal(stddev=3, dtype=types.INT32),
            fn.random.coin_flip(probability=0.2),
            fn.random.beta(alpha=0.4, beta=2),
            fn.random.choice(4, p=[0.1, 0.2, 0.3, 0.4]),
            fn.random.choice(np.float32([[1, 2], [3, 4], [5, 9]])),
            math.exp(fn.random.uniform(range=[-0.3, 0.3])),
        )

    for index, (ours, theirs) in enumerate(zip(*both(graph, 1000), strict=True)):
        assert (ours[0].shape, ours[0].dtype) == (theirs[0].shape, theirs[0].dtype), index
        assert_alike(ours, theirs)


def test_noise_has_dalis_distributions(pictures):
    def graph():
        image = fn.decoders.image(copies(pictures, 1)[0])
        return (
            image,
            fn.noise.gaussian(image, mean=3, stddev=10),
            fn.noise.gaussian(image / 1, stddev=40),
            fn.noise.salt_and_pepper(image, prob=0.3, salt_vs_pepper=0.2),
            fn.noise.salt_and_pepper(image / 1, prob=0.3),
            fn.noise.shot(image, factor=3),
            image + fn.random.normal(image, stddev=5),
            image * fn.random.uniform(image, range=[0.5, 2]),
        )

    ((image,), *ours), (_, *theirs) = both(graph, 1)
    for (own,), (other,) in zip(ours, theirs, strict=True):
        assert own.dtype == other.dtype
        assert_alike((own * 1.0 - image)[..., 0].ravel(), (other * 1.0 - image)[..., 0].ravel())


def test_random_resized_crop_reads_past_its_window_as_dali_does(pictures):
    def graph():
        image = fn.decoders.image(copies(pictures, 200)[0])
        return fn.random_resized_crop(
            image, size=[9, 9], random_area=[0.37, 0.37], random_aspect_ratio=[1, 1]
        )

    # There are 152 windows, so many are among the draws of both.
    (ours,), (theirs,) = both(graph, 200)
    errors = np.abs(np.array(ours, int)[:, None] - theirs).max((2, 3, 4)).min(1)
    assert np.mean(errors <= 1) > 0.6


def test_each_automatic_augmentation_gives_dalis_pixels(pictures):
    suite = [
        *rand_augment.get_rand_augment_suite(use_shape=True),
        augmentations.invert,
        augmentations.solarize_add,
    ]

    def graph():
        file, label = copies(pictures, 3 * len(suite))
        index = label[0]
        magnitude = signed_bin(index % 3 * 4 + 1, random_sign=index % 2)
        options = {"magnitude_bin": magnitude, "num_magnitude_bins": 10, "shape": fn.peek_image_shape(file)}
        return select(suite, index // 3, fn.decoders.image(file), **options)

    (ours,), (theirs,) = both(graph, 3 * len(suite))
    for index, augmentation in enumerate(suite):
        assert_rows_close(ours[3 * index :][:3], theirs[3 * index :][:3], 1, name=augmentation.name)


def with_rand_augment(image, _):
    return rand_augment.rand_augment(image, n=3, m=12)


def with_trivial_augment(image, shape):
    return trivial_augment.trivial_augment_wide(image, shape=shape)


def with_auto_augment(image, shape):
    return auto_augment.auto_augment_image_net(image, shape=shape)


@pytest.mark.parametrize("augment", [with_rand_augment, with_trivial_augment, with_auto_augment])
def test_automatic_augmentations_have_dalis_distribution(pictures, augment):
    def graph():
        file, _ = copies(pictures, 400)
        return augment(fn.decoders.image(file), fn.peek_image_shape(file))

    (ours,), (theirs,) = both(graph, 400)
    assert_images_alike(ours, theirs)


@pytest.mark.parametrize(
    ("finish", "options", "reason"),
    [
        (fn.copy, {"crop": (8, 8), "out_of_bounds_policy": "pad", "fill_values": 5}, "fill_values of 0"),
        (fn.copy, {}, "colour images of one size"),
        (fn.flip, {"crop": (8, 8)}, "can only be an output"),
    ],
)
def test_pad_output_is_refused_where_it_would_differ(finish, options, reason):
    def graph():
        file, _ = fn.readers.file(file_root="/images")
        return finish(fn.crop_mirror_normalize(fn.decoders.image(file), pad_output=True, **options))

    with pytest.raises(feedmill.PipelineError, match=reason):
        feedmill.Pipeline.parse(define(graph).serialize())


def test_one_error_lists_all_that_is_unsupported():
    def graph():
        file, _, label = fn.readers.coco(file_root="/images", annotations_file="/boxes.json")
        image = fn.water(fn.decoders.image(file))
        image = fn.normalize(image, batch=True, ddof=1)
        image = fn.pad(fn.resize(image, resize_x=8))
        return fn.crop_mirror_normalize(image, crop_d=2), fn.permute_batch(label, indices=[0])

    with pytest.raises(feedmill.PipelineError) as refusal:
        feedmill.Pipeline.parse(define(graph).serialize())
    first = graph.__code__.co_firstlineno
    for line, name, reason in [
        (1, "readers.coco", "this operator is not supported"),
        (2, "water", "this operator is not supported"),
        (3, "normalize", "its argument batch is not supported"),
        (3, "normalize", "its argument ddof is not supported"),
        (4, "pad", "padding to the largest sample"),
        (5, "crop_mirror_normalize", "its argument crop_d"),
        (5, "permute_batch", "this operator"),
    ]:
        assert f"fn.{name} at test_dali_pipelines.py:{first + line}: {reason}" in str(refusal.value)
    assert str(refusal.value).count("\n") == 7

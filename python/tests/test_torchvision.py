import feedmill
import numpy as np
import open_clip
import pytest
import timm
import torch
from feedmill import ConversionError, Pipeline, ops
from PIL import Image
from scipy.stats import binomtest, ks_2samp
from support import NORMALIZE
from torchvision import models
from torchvision import transforms as v1
from torchvision.datasets import ImageFolder
from torchvision.transforms import InterpolationMode, v2


def both(open_loader, transform, folder):
    """All the images that Feedmill makes, and those that torchvision does."""
    loader = open_loader(Pipeline.from_torchvision(transform), folder, batch_size=128, framework="torch")
    reference = ImageFolder(folder, transform)
    images, labels = next(iter(loader))
    assert (labels.tolist(), loader.dataset.class_to_idx) == (reference.targets, reference.class_to_idx)
    return images, torch.from_numpy(np.stack([image for image, _ in reference]))


def crop(T):
    return [T.Resize(24), T.CenterCrop(21)]


EXACT = {
    "PIL": lambda T: crop(T),
    "levels": lambda T: [*crop(T), T.PILToTensor()],
    "normalised": lambda T: [*crop(T), T.ToTensor(), T.Normalize(**NORMALIZE)],
    "then half": lambda T: [
        *crop(T),
        T.ToTensor(),
        T.Normalize([0.5], [0.2]),
        T.ConvertImageDtype(torch.half),
    ],
    "half": lambda T: [*crop(T), T.PILToTensor(), T.ConvertImageDtype(torch.half)],
    "padded": lambda T: [T.Resize(16, max_size=20), T.ToTensor(), T.CenterCrop((19, 23))],
    "flipped": lambda T: [
        T.Compose(crop(T)),
        T.RandomHorizontalFlip(1),
        T.ToTensor(),
        T.RandomVerticalFlip(1),
    ],
    "not flipped": lambda T: [*crop(T), T.RandomHorizontalFlip(0)],
    "Pillow's constant": lambda T: [T.Resize((9, 31), Image.Resampling.LANCZOS)],
    **{mode.value: lambda T, mode=mode: [T.Resize((17, 40), mode)] for mode in InterpolationMode},
}


@pytest.mark.filterwarnings("ignore:The transform `ToTensor")
@pytest.mark.parametrize("T", [v1, v2], ids=["v1", "v2"])
@pytest.mark.parametrize("case", EXACT)
def test_converted_transform_gives_the_same_tensors(open_loader, data, T, case):
    torch.testing.assert_close(*both(open_loader, T.Compose(EXACT[case](T)), data), rtol=0, atol=0)


@pytest.mark.parametrize("scale", [False, True])
def test_v2_recipe_differs_only_by_the_rounding_of_its_multiplication(open_loader, data, scale):
    steps = [v2.RGB(), *crop(v2), v2.ToImage(), v2.ToDtype(torch.float32, scale), v2.Normalize(**NORMALIZE)]
    ours, theirs = both(open_loader, v2.Compose([*steps, v2.ToPureTensor()]), data)
    torch.testing.assert_close(ours, theirs, rtol=0, atol=1e-6 if scale else 0)


@pytest.mark.parametrize(
    "transform",
    [
        timm.data.create_transform(32, interpolation="bicubic", crop_pct=0.95),
        timm.data.create_transform(32, crop_mode="squash", use_prefetcher=True),
        open_clip.image_transform(32, is_train=False),
        open_clip.image_transform(32, is_train=False, resize_mode="squash"),
        models.ResNet50_Weights.DEFAULT.transforms(crop_size=30, resize_size=33),
    ],
    ids=["timm", "timm squashed", "open_clip", "open_clip squashed", "weights"],
)
def test_validation_transforms_of_libraries_give_the_same_tensors(open_loader, data, transform):
    assert torch.equal(*both(open_loader, transform, data))


def test_photos_stay_as_they_are_stored_as_in_image_folder(open_loader, data, tmp_path):
    (tmp_path / "turned").mkdir()
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.open(data / "class_0/000.jpg").save(tmp_path / "turned/photo.jpg", exif=exif)
    assert torch.equal(*both(open_loader, v1.Compose(crop(v1)), tmp_path))


def test_pretrained_resnet_predicts_the_same_on_real_photos(open_loader, photos):
    model = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    ours, theirs = both(open_loader, transform, photos)
    assert torch.equal(ours, theirs)

    with torch.inference_mode():
        predictions = model(ours).argmax(1).tolist()
        assert predictions == model(theirs).argmax(1).tolist()
    info = timm.data.ImageNetInfo()
    paths = [path for path, _ in ImageFolder(photos).samples]
    right = [info.index_to_label_name(each) in path for each, path in zip(predictions, paths, strict=True)]
    assert np.mean(right) > 0.6


def test_random_crops_and_flips_follow_torchvisions_distributions(open_loader, tmp_path):
    # Red is the column and green the row, so a result's corners tell its window and its flips.
    (tmp_path / "ramp").mkdir()
    rows, columns = np.indices((48, 72), np.uint8)
    ramp = Image.fromarray(np.dstack([columns, rows, rows]))
    ramp.save(tmp_path / "ramp/ramp.png")
    window = v1.RandomResizedCrop(16, interpolation=InterpolationMode.NEAREST)
    transform = v1.Compose([window, v1.RandomHorizontalFlip(), v1.RandomVerticalFlip(0.2)])

    def measures(images):
        first, last = images[:, 0, 0, :2].astype(int), images[:, -1, -1, :2].astype(int)
        (width, height), (left, top) = abs(last - first).T, np.minimum(first, last).T
        return [left, top, width * height, width / height], (first > last).sum(0)

    torch.manual_seed(0)
    loader = open_loader(Pipeline.from_torchvision(transform), tmp_path, batch_size=500, epoch_length=2000)
    ours, flips = measures(np.concatenate([images for images, _ in loader]))
    theirs, _ = measures(np.stack([transform(ramp) for _ in range(2000)]))
    assert min(ks_2samp(*pair).pvalue for pair in zip(ours, theirs, strict=True)) > 0.001
    assert min(binomtest(count, 2000, p).pvalue for count, p in zip(flips, (0.5, 0.2), strict=True)) > 0.001


class Mirror:
    def __call__(self, image):
        return image.transpose(Image.Transpose.FLIP_LEFT_RIGHT)


class OddResize(v1.Resize):
    pass


def test_each_transform_that_cannot_be_converted_is_named():
    steps = [OddResize(8), v1.Lambda(abs), v1.ToTensor(), v1.Resize(8), lambda image: image]
    with pytest.raises(ConversionError) as refusal:
        Pipeline.from_torchvision(v1.Compose(steps))
    names = [line.split(":")[0].rsplit(".", 1)[1] for line in str(refusal.value).splitlines()[1:]]
    assert names == ["OddResize", "Lambda", "Resize", "<lambda>"]
    assert "move it before ToTensor" in str(refusal.value)


@pytest.mark.parametrize(
    "steps",
    [
        [v2.ToImage(), v2.RandomResizedCrop(8)],
        [v2.ToImage(), v2.ToDtype(torch.half, scale=True), v2.Normalize([0], [1])],
        [v2.ToImage(), v2.ToDtype(torch.float64)],
        [v1.ToTensor(), v1.ConvertImageDtype(torch.uint8)],
        [v1.ToTensor(), v1.Normalize([0], [1]), v1.CenterCrop(8)],
        [v1.ToTensor(), v1.Normalize([0], [1]), v1.Normalize([0], [1])],
    ],
)
def test_order_that_would_give_other_values_is_refused(steps):
    with pytest.raises(ConversionError, match=rf"convert:\n- \S+{type(steps[-1]).__name__}: [^\n]+$"):
        Pipeline.from_torchvision(v2.Compose([v2.CenterCrop(8), *steps]))


def test_users_converter_handles_their_own_class(open_loader, data):
    @feedmill.converts(Mirror)
    def mirror(transform, image):
        return image.then(ops.flip, horizontal=True)

    assert torch.equal(*both(open_loader, v1.Compose([Mirror(), *crop(v1), v1.ToTensor()]), data))

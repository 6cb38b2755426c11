"""Transforms that make a tensor of the image, or change its type or scale."""

from dataclasses import replace
from typing import Any

from .. import ops
from .._errors import ConversionError
from .._graph import plain
from .registry import Conversion, TensorForm, converts, torchvision

_DTYPES = {"torch.uint8": "u8", "torch.float16": "f16", "torch.float32": "f32"}


@converts(
    *torchvision("ToTensor"),
    "timm.data.transforms.MaybeToTensor",
    "open_clip.transform.MaybeToTensor",
)
def to_tensor(transform: Any, image: Conversion) -> Conversion:
    if image.tensor is not None:
        raise ConversionError("the image is a tensor already; remove it")
    return replace(image, tensor=TensorForm("f32", divisor=255))


@converts(*torchvision("PILToTensor", "ToImage"), "timm.data.transforms.MaybePILToTensor")
def to_levels(transform: Any, image: Conversion) -> Conversion:
    return replace(image, tensor=image.tensor or TensorForm())


@converts(*torchvision("ToDtype"))
def to_dtype(transform: Any, image: Conversion) -> Conversion:
    if isinstance(transform.dtype, dict):
        raise ConversionError("it has a type for each kind of input; give one type")
    return _cast(image, transform.dtype, transform.scale)


@converts(*torchvision("ConvertImageDtype"))
def convert_image_dtype(transform: Any, image: Conversion) -> Conversion:
    return _cast(image, transform.dtype, scale=True)


def _cast(image: Conversion, torch_dtype: object, scale: bool) -> Conversion:
    form, dtype = _tensor(image), _DTYPES.get(str(torch_dtype))
    if dtype is None:
        raise ConversionError(f"its type is {torch_dtype}; use {', '.join(_DTYPES)}")
    if form.dtype == "u8" and dtype != "u8":
        form = replace(form, divisor=255 if scale else 1)
    elif dtype != form.dtype and (form.dtype != "f32" or dtype == "u8"):
        raise ConversionError(f"it would round {form.dtype} a second time; cast only once")
    return replace(image, tensor=replace(form, dtype=dtype))


@converts(*torchvision("Normalize"))
def normalize(transform: Any, image: Conversion) -> Conversion:
    form = _tensor(image)
    if form.dtype != "f32":
        raise ConversionError(f"its input is {form.dtype}; normalise in float32, then cast")
    if form.mean is not None:
        raise ConversionError("the image is normalised already; merge the two")
    return replace(image, tensor=replace(form, mean=plain(transform.mean), std=plain(transform.std)))


@converts("torchvision.transforms.v2.GaussianNoise")
def gaussian_noise(transform: Any, image: Conversion) -> Conversion:
    if _tensor(image).dtype == "u8" or not transform.clip:
        raise ConversionError("only clipped noise on floats has a twin; put it after ToDtype, with clip=True")
    return image.settle().then_move(
        ops.gaussian_noise, mean=255 * transform.mean, sigma=255 * transform.sigma
    )


def _tensor(image: Conversion) -> TensorForm:
    if image.tensor is None:
        raise ConversionError("its input is a PIL image; put ToTensor or ToImage before it")
    return image.tensor

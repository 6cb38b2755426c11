"""Finds each transform's converter, and follows what has become of the image."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from .. import ops
from .._errors import ConversionError
from .._graph import IMAGE, Node


@dataclass(frozen=True)
class TensorForm:
    """The arithmetic since the image became a tensor. One last step does all of it."""

    dtype: str = "u8"
    divisor: float = 1
    mean: Any = None
    std: Any = None


@dataclass(frozen=True)
class Conversion:
    """The image after the transforms so far. A converter returns the one after its own."""

    node: Node
    """The 8-bit pixels."""
    tensor: TensorForm | None = None
    """Absent while torchvision would still hold a PIL image."""
    refusals: tuple[str, ...] = ()

    def then(self, op: Callable[..., Node], /, **args: Any) -> Conversion:
        """Adds a step that gives what the transform gives on a PIL image."""
        if self.tensor is not None:
            raise ConversionError(
                "on a tensor it gives other pixels than on a PIL image; move it before "
                "ToTensor, PILToTensor or ToImage"
            )
        return self.then_move(op, **args)

    def then_move(self, op: Callable[..., Node], /, **args: Any) -> Conversion:
        """Adds a step that only moves pixels, and so does the same to a tensor."""
        return replace(self, node=op(self.node, **args))

    def through(self, *transforms: object) -> Conversion:
        """Converts other transforms, such as those that a container holds."""
        image = self
        for transform in transforms:
            try:
                image = _converter(transform)(transform, image)
            except ConversionError as error:
                refusal = f"{_name(transform)}: {error}"
                image = replace(image, refusals=(*image.refusals, refusal))
        return image


_Converter = TypeVar("_Converter", bound=Callable[[Any, Conversion], Conversion])
_CONVERTERS: dict[object, Callable[[Any, Conversion], Conversion]] = {}


def converts(*kinds: object) -> Callable[[_Converter], _Converter]:
    """Registers a function that converts transforms for `Pipeline.from_torchvision`.

    It gets the transform and a `Conversion`, and returns the next `Conversion`, or
    raises `ConversionError` with the reason.

    Args:
        kinds: Classes, functions, or their dotted names without private modules.
            A subclass may do anything, so it needs an entry of its own.
    """

    def register(converter: _Converter) -> _Converter:
        _CONVERTERS.update(dict.fromkeys(kinds, converter))
        return converter

    return register


def torchvision(*names: str) -> list[str]:
    """The dotted names of these transforms in v1 and in v2."""
    modules = ("torchvision.transforms.transforms", "torchvision.transforms.v2")
    return [f"{module}.{name}" for module in modules for name in names]


def convert(transform: object) -> Node:
    """The step whose result is what `transform` makes of an `ImageFolder`'s image."""
    image = Conversion(ops.decode(IMAGE, upright=False)).through(transform)
    if image.refusals:
        raise ConversionError("\n- ".join(["cannot convert:", *image.refusals]))
    if image.tensor is None:
        return image.node
    return ops.crop_mirror_normalize(image.node, **vars(image.tensor))


def _converter(transform: object) -> Callable[[Any, Conversion], Conversion]:
    converter = _CONVERTERS.get(_kind(transform)) or _CONVERTERS.get(_name(transform))
    if converter is None:
        raise ConversionError(
            "it has no converter; register one with feedmill.converts, or apply it to "
            "whole batches with the loader's map_batch"
        )
    return converter


def _kind(transform: Any) -> Any:
    """A function stands for itself, and anything else for its class."""
    return transform if hasattr(transform, "__qualname__") else type(transform)


def _name(transform: object) -> str:
    kind = _kind(transform)
    modules = (getattr(kind, "__module__", None) or "").split(".")
    public = [name for name in modules if name and not name.startswith("_")]
    return ".".join([*public, kind.__qualname__])

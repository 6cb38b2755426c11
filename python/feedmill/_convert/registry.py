"""Finds each transform's converter, and follows what has become of the image."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from .. import ops
from .._errors import ConversionError
from .._graph import IMAGE, LABEL, Node, field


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
    """The pixels, without the arithmetic in `tensor`."""
    tensor: TensorForm | None = None
    """Absent while torchvision would still hold a PIL image."""
    settled: TensorForm | None = None
    """The form that changes nothing, once `node` is a tensor itself."""
    channels: int = 3
    soft_labels: Mapping[str, Any] | None = None
    """The arguments of `one_hot`, once samples are mixed."""
    refusals: tuple[str, ...] = ()

    def then(self, op: Callable[..., Node], /, **args: Any) -> Conversion:
        """Adds a step that gives what the transform gives on a PIL image."""
        if self.tensor is not None:
            raise ConversionError(
                "on a tensor it gives other pixels than on a PIL image; move it before "
                "ToTensor, PILToTensor or ToImage"
            )
        return self.then_move(op, **args)

    def then_on_levels(self, op: Callable[..., Node], /, **args: Any) -> Conversion:
        """Adds a step that does the same to a PIL image and to an 8-bit tensor."""
        return (self.then_move if self.tensor == TensorForm() else self.then)(op, **args)

    def then_move(self, op: Callable[..., Node], /, **args: Any) -> Conversion:
        """Adds a step that only moves pixels, and so does the same to a tensor."""
        return replace(self, node=op(self.node, **args))

    def settle(self) -> Conversion:
        """Does the tensor's arithmetic now, for a step that needs its values."""
        if self.tensor is None or self.tensor == self.settled:
            return self
        form = TensorForm(self.tensor.dtype)
        node = ops.crop_mirror_normalize(self.node, **vars(self.tensor))
        return replace(self, node=node, tensor=form, settled=form)

    def through(self, *transforms: object) -> Conversion:
        """Converts other transforms, such as those that a container holds."""
        image = self
        for transform in transforms:
            try:
                image = _converter(transform)(transform, image)
            except ConversionError as error:
                refusal = f"{name_of(transform)}: {error}"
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


def views(transform: object) -> dict[str, Conversion]:
    """What `transform`, or each in a mapping, makes of an `ImageFolder`'s image."""
    transforms = transform if isinstance(transform, Mapping) else {"images": transform}
    decoded = Conversion(ops.decode(IMAGE, upright=False))
    made = {
        name: decoded if each is None else decoded.through(each).settle() for name, each in transforms.items()
    }
    refusals = dict.fromkeys(refusal for view in made.values() for refusal in view.refusals)
    if refusals:
        raise ConversionError("\n- ".join(["cannot convert:", *refusals]))
    return made


def convert(transform: object, labels: bool, fields: Mapping[str, str | Node]) -> dict[str, Node]:
    """The outputs: the views, the labels if they are wanted, and a field under each name."""
    made = views(transform)
    soft = [ops.one_hot(LABEL, view.node, **view.soft_labels) for view in made.values() if view.soft_labels]
    if soft and len(made) > 1:
        raise ConversionError("a mixed view needs labels of its own; mix only a single view")
    outputs = {name: view.node for name, view in made.items()}
    others = [("labels", soft[0] if soft else LABEL)] if labels else []
    others += [(name, field(each) if isinstance(each, str) else each) for name, each in fields.items()]
    for name, node in others:
        if name in outputs:
            raise ConversionError(f'two outputs are called "{name}"; rename a view or a field')
        outputs[name] = node
    return outputs


def _converter(transform: object) -> Callable[[Any, Conversion], Conversion]:
    converter = _CONVERTERS.get(_kind(transform)) or _CONVERTERS.get(name_of(transform))
    if converter is None and (held := _only_called(transform)) is not None:
        inner = _converter(held)
        return lambda _, image: inner(held, image)
    if converter is None:
        raise ConversionError(
            "it has no converter; register one with feedmill.converts, or apply it to "
            "whole batches with a Loader's map_batch or a DataLoader's collate_fn"
        )
    return converter


def _only_called(transform: object) -> object:
    """The transform that a wrapper holds, if its `__call__` is just `return self.NAME(image)`."""

    def passes_on(self: Any, image: Any) -> Any:
        return self.held(image)

    code, usual = getattr(type(transform).__call__, "__code__", None), passes_on.__code__
    if code is None or (code.co_code, code.co_argcount) != (usual.co_code, usual.co_argcount):
        return None
    return getattr(transform, "__dict__", {}).get(code.co_names[0])


def _kind(transform: Any) -> Any:
    """A function stands for itself, and anything else for its class."""
    return transform if hasattr(transform, "__qualname__") else type(transform)


def name_of(transform: object) -> str:
    kind = _kind(transform)
    modules = (getattr(kind, "__module__", None) or "").split(".")
    public = [name for name in modules if name and not name.startswith("_")]
    return ".".join([*public, kind.__qualname__])

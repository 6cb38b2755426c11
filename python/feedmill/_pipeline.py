"""A checked pipeline, and the ways to get and to keep one."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from . import _native
from ._catalogue import CATALOGUE
from ._convert import convert
from ._graph import Node, plain, stored


class Output(NamedTuple):
    """One tensor of each batch."""

    name: str
    dtype: str
    """Such as "u8" or "f16"."""
    shape: tuple[int, ...]
    """Of one sample. A batch adds a leading axis. A length that varies is 0."""


class Pipeline:
    """What is done to each sample. It is checked when it is made, and never changes.

    Args:
        outputs: The tensors of a batch by name, in the order in which they unpack.
        shuffle: Whether each epoch has a new random order.
        data, batch_size, seed: Defaults, which a loader may override.

    Raises:
        PipelineError: With the line that made the faulty step.
    """

    def __init__(
        self,
        outputs: Mapping[str, Node],
        *,
        shuffle: bool = False,
        data: str | os.PathLike[str] | None = None,
        batch_size: int | None = None,
        seed: int | None = None,
    ) -> None:
        if not isinstance(outputs, Mapping) or not all(isinstance(node, Node) for node in outputs.values()):
            raise TypeError(
                f"the outputs are {outputs!r}; give the results of steps by name, as in "
                '{"images": image, "labels": feedmill.LABEL}'
            )
        settings = {
            "version": CATALOGUE["version"],
            "shuffle": shuffle,
            "data": data and os.fspath(data),
            "batch_size": batch_size,
            "seed": seed,
        }
        given = {key: plain(each) for key, each in settings.items() if each is not None}
        self._checked = _native.Pipeline(json.dumps(given | stored(outputs)).encode())

    @classmethod
    def from_torchvision(
        cls,
        transform: object,
        *,
        shuffle: bool = False,
        labels: bool = True,
        fields: Mapping[str, str | Node] | Iterable[str] = (),
    ) -> Pipeline:
        """Gives the `images` and `labels` that `ImageFolder(root, transform)` would.

        It takes a v1 or v2 transform or `Compose`, the preset of torchvision's weights,
        or a transform of timm or open_clip. See `converts` for your own. A dict of
        transforms gives one view of the image under each name, in place of `images`.

        Args:
            labels: False leaves that output out, for data that has none.
            fields: Columns or shard members to add as outputs, such as `["caption"]`, or
                `{"caption": "txt"}` to give one another name. A value may also be a
                `feedmill.field("txt", optional=True)`.

        Raises:
            ConversionError: Naming each transform that would give other pixels.
        """
        names = [fields] if isinstance(fields, str) else fields
        named = fields if isinstance(fields, Mapping) else {name: name for name in names}
        return cls(convert(transform, labels, named), shuffle=shuffle)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Pipeline:
        """Reads a pipeline file. Its content decides the format."""
        return cls._of(_native.Pipeline.read(path))

    @classmethod
    def parse(cls, content: str | bytes) -> Pipeline:
        """Reads what a pipeline file would hold."""
        content = content.encode() if isinstance(content, str) else content
        return cls._of(_native.Pipeline(content))

    @classmethod
    def _of(cls, checked: _native.Pipeline) -> Pipeline:
        pipeline = cls.__new__(cls)
        pipeline._checked = checked
        return pipeline

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes binary protobuf if `path` ends in .pb or .binpb, and otherwise JSON, whole or not at all."""
        self._checked.save(path)

    def to_json(self) -> str:
        """The JSON form, with one line for each step."""
        return self._checked.to_json()

    @property
    def outputs(self) -> tuple[Output, ...]:
        """The tensors of each batch, in order."""
        described = self._checked.outputs()
        return tuple(Output(name, kind, tuple(shape)) for name, kind, shape in described)

    def __bytes__(self) -> bytes:
        return self._checked.to_binary()

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self).parse, (bytes(self),)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Pipeline) and bytes(self) == bytes(other)

    def __hash__(self) -> int:
        return hash(bytes(self))

    def __repr__(self) -> str:
        return f"Pipeline({self.to_json().rstrip()})"


def checked(pipeline: Pipeline) -> _native.Pipeline:
    if not isinstance(pipeline, Pipeline):
        raise TypeError(
            f"a Pipeline is needed, not {type(pipeline).__name__}; make one with "
            "Pipeline.from_torchvision(transform) or Pipeline.load(path)"
        )
    return pipeline._checked

"""Reads from a dataset object which files it would open, and what it would make of them."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ._convert.registry import name_of
from ._errors import JobError


@dataclass(frozen=True)
class Samples:
    """Describes a dataset whose item is `(transform(image), target_transform(target))`.

    The image is what Pillow's `open(path).convert("RGB")` gives.

    Args:
        paths: Each sample's file or URL.
        targets: One for each sample, of any type. Without them, an item is only the image.
        transform: Any that `Pipeline.from_torchvision` takes.
        item: Makes an item of another form from the image and the target, such as a dict.
        skips_bad_files: Whether the dataset gives another sample for a file that it cannot decode.
    """

    paths: Sequence[Any]
    targets: Sequence[Any] | None = None
    transform: Any = None
    target_transform: Callable[[Any], Any] | None = None
    item: Callable[..., Any] | None = None
    skips_bad_files: bool = False


class Contents(NamedTuple):
    """The rows of a dataset, which may come from several."""

    paths: list[Any]
    targets: list[Any]
    sources: list[Samples]
    source_of_row: Any
    """An array of indices into `sources`."""

    def target(self, row: int) -> Any:
        transform = self.sources[self.source_of_row[row]].target_transform
        return self.targets[row] if transform is None else transform(self.targets[row])


_Reader = TypeVar("_Reader", bound=Callable[[Any], Any])
_READERS: dict[object, Callable[[Any], Samples | Contents]] = {}
_FETCHING = ("__getitem__", "__getitems__", "__len__")


def reads(*classes: object) -> Callable[[_Reader], _Reader]:
    """Registers a function that gives the `Samples` of a dataset, so that `DataLoader` takes it.

    It is called before each loop, and may raise `JobError` with a reason.

    Args:
        classes: Classes, or their dotted names without private modules. An entry also serves
            the subclasses that fetch their items in the same way.
    """

    def register(reader: _Reader) -> _Reader:
        _READERS.update(dict.fromkeys(classes, reader))
        return reader

    return register


def contents_of(dataset: Any) -> Contents:
    found = _reader(type(dataset))(dataset)
    if isinstance(found, Contents):
        return found
    if not isinstance(found, Samples):
        raise TypeError(f"the reader of {name_of(type(dataset))} gave {type(found).__name__}; return Samples")
    paths = list(found.paths)
    targets = [None] * len(paths) if found.targets is None else list(found.targets)
    if not len(paths) == len(targets) == len(dataset):
        raise JobError(
            f"{name_of(type(dataset))} has {len(dataset)} samples, {len(paths)} paths and {len(targets)} targets; "
            "give one of each for every sample"
        )
    return Contents(paths, targets, [found], np.zeros(len(paths), np.int32))


def _reader(kind: type) -> Callable[[Any], Samples | Contents]:
    for base in kind.__mro__:
        if reader := _READERS.get(base) or _READERS.get(name_of(base)):
            own = [name for name in _FETCHING if getattr(kind, name, None) is not getattr(base, name, None)]
            if own:
                raise _refusal(kind, f"it has a {own[0]} of its own")
            return reader
    raise _refusal(kind, "Feedmill does not know which files it reads")


def _refusal(kind: type, reason: str) -> JobError:
    return JobError(
        f"feedmill.DataLoader cannot take {name_of(kind)}: {reason}. Describe its files, targets and transform "
        "with @feedmill.reads, give its files or shards to feedmill.Loader, or keep torch's DataLoader for it"
    )


@reads("torchvision.datasets.folder.DatasetFolder")
def _folder(dataset: Any) -> Samples:
    folder, backend = (
        sys.modules["torchvision.datasets.folder"],
        sys.modules["torchvision"].get_image_backend(),
    )
    if not (
        dataset.loader is folder.pil_loader or dataset.loader is folder.default_loader and backend == "PIL"
    ):
        reason = (
            f"its loader, {name_of(dataset.loader)}, may give other pixels. If that only opens a file and converts "
            "it to RGB, use torchvision.datasets.folder.pil_loader"
        )
        raise _refusal(type(dataset), reason)
    paths, targets = [path for path, _ in dataset.samples], [target for _, target in dataset.samples]
    return Samples(paths, targets, dataset.transform, dataset.target_transform)


@reads("timm.data.dataset.ImageDataset")
def _timm(dataset: Any) -> Samples:
    if name_of(type(dataset.reader)) != "timm.data.readers.reader_image_folder.ReaderImageFolder":
        raise _refusal(type(dataset), f"its reader, {type(dataset.reader).__name__}, reads no folder")
    if dataset.load_bytes or dataset.input_img_mode != "RGB" or getattr(dataset, "additional_features", None):
        raise _refusal(type(dataset), "it sets load_bytes, input_img_mode or additional_features")
    samples = dataset.reader.samples
    paths, targets = (
        [path for path, _ in samples],
        [-1 if target is None else target for _, target in samples],
    )
    return Samples(paths, targets, dataset.transform, dataset.target_transform, skips_bad_files=True)


@reads("torch.utils.data.dataset.Subset")
def _subset(dataset: Any) -> Contents:
    whole, indices = contents_of(dataset.dataset), dataset.indices
    rows = indices.tolist() if hasattr(indices, "tolist") else list(indices)
    paths, targets = ([column[row] for row in rows] for column in (whole.paths, whole.targets))
    return Contents(paths, targets, whole.sources, whole.source_of_row[np.asarray(rows, np.int64)])


@reads("torch.utils.data.dataset.ConcatDataset")
def _concatenation(dataset: Any) -> Contents:
    paths, targets, source_of_row = [], [], []
    sources: list[Samples] = []
    for part in map(contents_of, dataset.datasets):
        paths += part.paths
        targets += part.targets
        source_of_row.append(part.source_of_row + len(sources))
        sources += part.sources
    return Contents(paths, targets, sources, np.concatenate(source_of_row))

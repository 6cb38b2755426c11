"""Turns the pipelines' batches into the dataset's items, and collates them as torch's DataLoader would."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import torch
from torch.utils.data import default_collate
from torch.utils.data._utils import collate

from .._datasets import Contents
from .._loops import Failed

_Tag = TypeVar("_Tag")


class Part(NamedTuple):
    """What one pipeline has made of its rows of a batch."""

    rows: list[int]
    """With the substitutes of files that were skipped."""
    outputs: list[Any]


class Prepared(NamedTuple):
    rows: list[int]
    parts: list[Part | Failed | None]
    """One for each pipeline."""

    def checked_parts(self) -> list[Part | None]:
        for part in self.parts:
            if isinstance(part, Failed):
                raise part.error
        return [part for part in self.parts if not isinstance(part, Failed)]


@dataclass(frozen=True)
class Items:
    contents: Contents
    pipeline_of_source: Any
    gives_pil: list[bool]
    """For each source."""
    are_outputs: bool
    """Whether an item is just a row of each output."""

    def pipelines_of(self, rows: list[int] | slice) -> Any:
        return self.pipeline_of_source[self.contents.source_of_row[rows]]

    def __getitems__(self, prepared: Prepared) -> list[Any]:
        """What the dataset would give. By this name, torch's workers take it for a dataset."""
        made = [iter(()) if part is None else self._of_part(part) for part in prepared.checked_parts()]
        return [next(made[owner]) for owner in self.pipelines_of(prepared.rows)]

    def collate(self, prepared: Prepared, collate_fn: Callable[[Any], Any]) -> Any:
        """The default `collate_fn` copies nothing where the outputs are stacked already."""
        parts = prepared.checked_parts()
        whole = parts[0] if len(parts) == 1 and collate_fn is default_collate else None
        if whole is None or not all(map(torch.is_tensor, whole.outputs)) or any(self.gives_pil):
            is_on_gpu = any(
                getattr(each, "is_cuda", False) for part in parts if part for each in part.outputs
            )
            with _one_thread() if is_on_gpu else nullcontext():
                return collate_fn(self.__getitems__(prepared))
        if self.are_outputs:
            return whole.outputs
        stacked = whole.outputs[0]
        images = stacked.unbind()

        def stack(tensors: Sequence[Any], *, collate_fn_map: Any) -> Any:
            is_images = list(map(id, tensors)) == list(map(id, images))
            return stacked if is_images else collate.collate_tensor_fn(tensors)

        items = list(map(self._item, whole.rows, images))
        return collate.collate(items, collate_fn_map=collate.default_collate_fn_map | {torch.Tensor: stack})

    def _of_part(self, part: Part) -> Iterator[Any]:
        if not self.are_outputs or any(self.gives_pil):
            return map(self._item, part.rows, part.outputs[0])
        # Labels are numbers in an item, as they are in a dataset's.
        columns = (
            each.tolist() if torch.is_tensor(each) and each.ndim == 1 else each for each in part.outputs
        )
        return zip(*columns, strict=True)

    def _item(self, row: int, image: Any) -> Any:
        index = self.contents.source_of_row[row]
        source = self.contents.sources[index]
        if self.gives_pil[index]:
            from PIL import Image

            image = Image.fromarray(image.squeeze(-1).cpu().numpy())
        parts = (image,) if source.targets is None else (image, self.contents.target(row))
        if source.item is not None:
            return source.item(*parts)
        return parts if len(parts) > 1 else image


def collated_here(
    steps: Iterator[tuple[_Tag, Prepared]], collate_one: Callable[[Prepared], Any]
) -> Iterator[tuple[_Tag, Any]]:
    for tag, prepared in steps:
        yield tag, _attempt(collate_one, prepared)


def collated_by_workers(
    steps: Iterator[tuple[_Tag, Prepared]], items: Items, **torch_options: Any
) -> Iterator[tuple[_Tag, Any]]:
    """A `collate_fn` on the host can take longer than a training step, so it runs where torch would run it."""
    tags: deque[_Tag] = deque()
    interruptions: list[Exception] = []

    def sent() -> Iterator[Prepared]:
        try:
            for tag, prepared in steps:
                tags.append(tag)
                yield prepared
        except Exception as error:  # noqa: BLE001
            # Raised here, it would pass for the failure of an earlier batch.
            interruptions.append(error)

    results = iter(torch.utils.data.DataLoader(items, batch_sampler=sent(), **torch_options))
    while tags:
        result = _attempt(next, results)
        yield tags.popleft(), result
    if interruptions:
        raise interruptions[0]


@contextmanager
def _one_thread() -> Iterator[None]:
    """As in torch's workers. After any small step on the host, such as making labels one-hot, OpenMP's idle
    threads would spin on the cores that prepare the next batches."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


def _attempt(function: Callable[[Any], Any], argument: Any) -> Any:
    """As with torch, a batch that fails does not end its loop."""
    try:
        return function(argument)
    except Exception as error:  # noqa: BLE001
        return Failed(error)

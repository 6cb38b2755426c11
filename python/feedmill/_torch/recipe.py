"""Turns a dataset object into a table and pipelines, and their batches into what torch's DataLoader would yield."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch.utils._pytree import tree_map_only
from torch.utils.data import default_collate
from torch.utils.data._utils import collate

from .. import _native
from .._batch import Batch
from .._columns import table_of
from .._convert import registry
from .._datasets import Samples, contents_of
from .._errors import ConversionError
from .._graph import LABEL
from .._pipeline import Pipeline, checked


class Recipe:
    """A dataset as it is now. Its transforms are converted, unless a `pipeline` replaces them."""

    def __init__(self, dataset: Any, pipeline: Pipeline | None, earlier: Recipe | None = None) -> None:
        self._contents = contents = contents_of(dataset)
        self._is_replaced = pipeline is not None
        sources, targets = contents.sources, contents.targets
        is_mapped = any(each.target_transform for each in sources)
        if pipeline is not None and is_mapped:
            targets = list(map(self._target, range(len(targets))))
        # Plain labels travel with the images, which spares the loop a step.
        self._has_labels = (self._is_replaced or not is_mapped) and set(map(type, targets)) == {int}
        self._columns = {"path": contents.paths} | ({"label": targets} if self._has_labels else {})
        self._table: _native.Table | None = None
        if earlier is not None and earlier._columns == self._columns:
            self._table = earlier._table

        converted = [(checked(pipeline), False) if pipeline else self._convert(each) for each in sources]
        by_digest = {each.digest: each for each, _ in converted}
        self.pipelines = list(by_digest.values())
        self._gives_pil = [gives_pil for _, gives_pil in converted]
        self._pipeline_of_source = np.array([list(by_digest).index(each.digest) for each, _ in converted])
        self.skips_bad_files = all(each.skips_bad_files for each in sources)

    def _convert(self, source: Samples) -> tuple[_native.Pipeline, bool]:
        try:
            image = registry.views(source.transform)["images"]
        except ConversionError as error:
            raise ConversionError(
                f"{error}\nfeedmill.DataLoader runs the dataset's transform on the GPU. It has no map_batch: apply "
                "such a step in collate_fn or in the loop, or keep torch's DataLoader for this dataset"
            ) from None
        outputs = {"images": image.node} | ({"labels": LABEL} if self._has_labels else {})
        return checked(Pipeline(outputs)), image.tensor is None

    @property
    def table(self) -> _native.Table:
        if self._table is None:
            self._table = table_of(self._columns)
        return self._table

    def wrapped(self, rows: list[int]) -> list[int]:
        """Indices count from the end if they are negative, as in a list."""
        samples, least = len(self._contents.paths), min(rows, default=0)
        if least < -samples or max(rows, default=0) >= samples:
            row = least if least < -samples else max(rows)
            raise IndexError(f"the sampler yields the index {row}, and the dataset has {samples} samples")
        return [row % samples for row in rows] if least < 0 else rows

    def split(self, rows: list[int]) -> list[list[int]]:
        """The rows that each pipeline prepares."""
        if len(self.pipelines) == 1:
            return [rows]
        owners = self._pipeline_of_source[self._contents.source_of_row[rows]]
        return [np.asarray(rows, np.int64)[owners == index].tolist() for index in range(len(self.pipelines))]

    def first_rows(self, count: int) -> list[list[int]]:
        """So many of each pipeline's."""
        owners = self._pipeline_of_source[self._contents.source_of_row]
        return [np.flatnonzero(owners == index)[:count].tolist() for index in range(len(self.pipelines))]

    def collate(self, rows: list[int], batches: list[Batch | None], collate_fn: Callable[[Any], Any]) -> Any:
        """`batches` has what each pipeline made of its part of the `rows`."""
        whole = batches[0] if len(batches) == 1 and collate_fn is default_collate else None
        if whole is None or not all(map(torch.is_tensor, whole)) or any(self._gives_pil):
            return collate_fn(self.items(rows, batches))
        if self._is_replaced or self._has_labels and not any(each.item for each in self._contents.sources):
            return list(whole)
        images = whole["images"].unbind()

        def stack(tensors: Sequence[Any], *, collate_fn_map: Any) -> Any:
            """The images are stacked already."""
            is_images = len(tensors) == len(images) and all(
                a is b for a, b in zip(tensors, images, strict=True)
            )
            return whole["images"] if is_images else collate.collate_tensor_fn(tensors)

        items = list(map(self._item, _ids(rows, whole), images))
        return collate.collate(items, collate_fn_map=collate.default_collate_fn_map | {torch.Tensor: stack})

    def items(self, rows: list[int], batches: list[Batch | None]) -> list[Any]:
        """What the dataset would give for each of the `rows`."""
        made: list[Iterator[Any]] = []
        for part, batch in zip(self.split(rows), batches, strict=True):
            if batch is None:
                made.append(iter(()))
            elif self._is_replaced:
                made.append(zip(*(_rows_of(output) for output in batch), strict=True))
            else:
                made.append(map(self._item, _ids(part, batch), batch["images"]))
        return [next(made[owner]) for owner in self._pipeline_of_source[self._contents.source_of_row[rows]]]

    def _item(self, row: int, image: Any) -> Any:
        index = self._contents.source_of_row[row]
        source = self._contents.sources[index]
        if self._gives_pil[index]:
            from PIL import Image

            image = Image.fromarray(image.squeeze(-1).cpu().numpy())
        parts = (image,) if source.targets is None else (image, self._target(row))
        if source.item is not None:
            return source.item(*parts)
        return parts if len(parts) > 1 else image

    def _target(self, row: int) -> Any:
        target = self._contents.targets[row]
        transform = self._contents.sources[self._contents.source_of_row[row]].target_transform
        return target if transform is None else transform(target)


def _ids(rows: list[int], batch: Batch) -> list[int]:
    """The rows that the batch holds. Reading its own ids would wait for the device."""
    return batch.ids.tolist() if batch.skipped else rows


def _rows_of(output: Any) -> Any:
    """Labels are numbers in an item, as they are in a dataset's."""
    return output.tolist() if torch.is_tensor(output) and output.ndim == 1 else output


def moved(result: Any, device: Any) -> Any:
    return tree_map_only(torch.Tensor, lambda tensor: tensor.to(device, non_blocking=True), result)

"""Turns a dataset object into a table and pipelines."""

from __future__ import annotations

from typing import Any

import numpy as np

from .. import _native
from .._columns import table_of
from .._convert import registry
from .._datasets import Samples, contents_of
from .._errors import ConversionError
from .._graph import LABEL, Node
from .._pipeline import Pipeline, checked
from .items import Items


class Recipe:
    """A dataset as it is now. Its transforms are converted, unless a `pipeline` replaces them."""

    def __init__(self, dataset: Any, pipeline: Pipeline | None, earlier: Recipe | None = None) -> None:
        contents = contents_of(dataset)
        sources, targets = contents.sources, contents.targets
        is_mapped = any(each.target_transform for each in sources)
        if pipeline is not None and is_mapped:
            targets = list(map(contents.target, range(len(targets))))
        # Plain labels travel with the images, which spares the loop a step.
        has_labels = (pipeline is not None or not is_mapped) and set(map(type, targets)) == {int}
        self._columns = {"path": contents.paths} | ({"label": targets} if has_labels else {})
        self._table: _native.Table | None = None
        if earlier is not None and earlier._columns == self._columns:
            self._table = earlier._table

        labels = {"labels": LABEL} if has_labels else {}
        converted = [(checked(pipeline), False) if pipeline else _convert(each, labels) for each in sources]
        by_digest = {each.digest: each for each, _ in converted}
        self.pipelines = list(by_digest.values())
        self.skips_bad_files = all(each.skips_bad_files for each in sources)
        self.items = Items(
            contents,
            pipeline_of_source=np.array([list(by_digest).index(each.digest) for each, _ in converted]),
            gives_pil=[gives_pil for _, gives_pil in converted],
            are_outputs=pipeline is not None or has_labels and not any(each.item for each in sources),
        )

    @property
    def table(self) -> _native.Table:
        if self._table is None:
            self._table = table_of(self._columns)
        return self._table

    def wrapped(self, rows: list[int]) -> list[int]:
        """Indices count from the end if they are negative, as in a list."""
        samples, least = len(self._columns["path"]), min(rows, default=0)
        if least < -samples or max(rows, default=0) >= samples:
            row = least if least < -samples else max(rows)
            raise IndexError(f"the sampler yields the index {row}, and the dataset has {samples} samples")
        return [row % samples for row in rows] if least < 0 else rows

    def split(self, rows: list[int]) -> list[list[int]]:
        """The rows that each pipeline prepares."""
        if len(self.pipelines) == 1:
            return [rows]
        owners = self.items.pipelines_of(rows)
        return [np.asarray(rows, np.int64)[owners == index].tolist() for index in range(len(self.pipelines))]

    def any_row(self, pipeline: int) -> list[int]:
        """One that this pipeline prepares, if there is one."""
        return list(np.flatnonzero(self.items.pipelines_of(slice(None)) == pipeline)[:1].tolist())


def _convert(source: Samples, labels: dict[str, Node]) -> tuple[_native.Pipeline, bool]:
    """The pipeline, and whether the transform would give a PIL image."""
    try:
        image = registry.views(source.transform)["images"]
    except ConversionError as error:
        raise ConversionError(f"{error}\nOr keep torch's DataLoader for this dataset.") from None
    return checked(Pipeline({"images": image.node, **labels})), image.tensor is None

"""What a loader yields."""

from __future__ import annotations

from collections.abc import Iterator, KeysView
from dataclasses import dataclass, field
from typing import Any


@dataclass(eq=False, repr=False)
class Batch:
    """The pipeline's outputs for some samples. Keep it as long as you like.

    It unpacks like a tuple, `images, labels = batch`, and takes an index or a name.
    """

    tensors: dict[str, Any]
    """The outputs by name. One whose shape varies is a list."""
    ids: Any
    """Each row's index in the dataset, as a tensor beside the others."""
    valid: Any
    """False for padding and for substitutes: real samples that are not to be counted."""
    skipped: list[tuple[str, str]]
    """The name of each file that was replaced in this batch, and what is wrong with it."""
    paths: list[str] = field(default_factory=list)
    """Each row's file. For a tar member it is the shard, a slash and the member's name."""

    def __getitem__(self, key: str | int | slice) -> Any:
        return self.tensors[key] if isinstance(key, str) else tuple(self)[key]

    def __iter__(self) -> Iterator[Any]:
        return iter(self.tensors.values())

    def __len__(self) -> int:
        return len(self.tensors)

    def __contains__(self, name: object) -> bool:
        return name in self.tensors

    def keys(self) -> KeysView[str]:
        """The outputs' names, so that `dict(batch)` and `model(**batch)` work."""
        return self.tensors.keys()

    def to(self, device: Any, non_blocking: bool = False) -> Batch:
        """Moves a batch of torch tensors to `device`, as training frameworks expect."""

        def move(tensor: Any) -> Any:
            if isinstance(tensor, list):
                return [move(row) if hasattr(row, "to") else row for row in tensor]
            return tensor.to(device=device, non_blocking=non_blocking)

        tensors = {name: move(tensor) for name, tensor in self.tensors.items()}
        return Batch(tensors, move(self.ids), move(self.valid), self.skipped, self.paths)

    def __repr__(self) -> str:
        def describe(each: Any) -> str:
            return f"list of {len(each)}" if isinstance(each, list) else f"{each.dtype}{list(each.shape)}"

        parts = (f"{name}: {describe(each)}" for name, each in self.tensors.items())
        return f"Batch({', '.join(parts)})"

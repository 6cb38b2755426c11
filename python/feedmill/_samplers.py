"""What can be told from a sampler's attributes: its rank, its epoch and its generators."""

from __future__ import annotations

import operator
import sys
from collections.abc import Iterable, Iterator
from numbers import Integral
from typing import Any

from ._errors import JobError
from ._ranks import Share

# What samplers call their rank and their world size. The last pair is DINOv2's.
_RANK_NAMES = ("rank", "_rank", "global_rank", "process_index")
_SIZE_NAMES = ("num_replicas", "_num_replicas", "world_size", "_world_size", "num_processes")
_SHARE_NAMES = [*((rank, size) for rank in _RANK_NAMES for size in _SIZE_NAMES), ("_start", "_step")]


def layers(sampler: Any) -> Iterator[Any]:
    """The sampler, and those that it wraps."""
    seen: set[int] = set()
    while isinstance(sampler, Iterable) and id(sampler) not in seen:
        seen.add(id(sampler))
        yield sampler
        inner = getattr(sampler, "batch_sampler", None)
        sampler = getattr(sampler, "sampler", None) if inner is None else inner


def share_names(sampler: Any) -> tuple[str, str] | None:
    """The attributes with the rank and the world size of a sampler that yields one rank's rows of several."""
    for names in _SHARE_NAMES:
        rank, size = (getattr(sampler, name, None) for name in names)
        if isinstance(rank, Integral) and isinstance(size, Integral) and int(size) > 1:
            return names
    return None


def share_of(sampler: Any) -> Share | None:
    for layer in layers(sampler):
        if names := share_names(layer):
            return Share(*(int(getattr(layer, name)) for name in names))
    return None


def generators(holders: Iterable[Any]) -> list[Any]:
    """The generators of torch that these hold, each once."""
    torch, found = sys.modules.get("torch"), (getattr(each, "generator", None) for each in holders)
    return list({id(each): each for each in found if torch and isinstance(each, torch.Generator)}.values())


class _Seen(int):
    """A sampler's epoch that the loader knows of. `set_epoch` replaces it, even with the same number."""

    def __reduce__(self) -> tuple[Any, ...]:
        return int, (int(self),)


def newly_set_epoch(sampler: Any) -> int | None:
    """The epoch that the script has given the sampler itself since the last call, if any."""
    for layer in layers(sampler):
        epoch = getattr(layer, "__dict__", {}).get("epoch")
        if hasattr(layer, "set_epoch") and isinstance(epoch, Integral):
            layer.epoch = _Seen(epoch)
            return None if isinstance(epoch, _Seen) or int(epoch) < 0 else int(epoch)
    return None


def set_epoch(sampler: Any, epoch: int) -> None:
    for layer in layers(sampler):
        if hasattr(layer, "set_epoch"):
            layer.set_epoch(epoch)
    newly_set_epoch(sampler)


def as_rows(indices: Iterable[Any]) -> list[int]:
    try:
        return list(map(operator.index, indices))
    except TypeError as error:
        raise JobError(f"the sampler must yield one row at a time, as a whole number, but {error}") from None

"""Turns a torch sampler into each epoch's rows for all ranks together."""

from __future__ import annotations

import copy
import operator
import random
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np

from ._errors import JobError


class SampledRows:
    """Runs a sampler so that every rank, and every restart, gets the same rows."""

    def __init__(self, sampler: Iterable[int], seed: int, batch_size: int, world_size: int) -> None:
        if isinstance(sampler, Iterator):
            raise JobError("the sampler can be read only once; give a list of its rows")
        self._sampler: Any = sampler
        self._seed, self._batch_size, self._world_size = seed, batch_size, world_size
        self.drawn_epoch: int | None = None
        self._seen_epoch: int | None = None

    def requested_epoch(self) -> int | None:
        """The epoch that the user has newly set on the sampler itself, if any."""
        epoch = getattr(self._sampler, "epoch", None)
        is_new, self._seen_epoch = epoch != self._seen_epoch, epoch
        return epoch if is_new else None

    def draw(self, epoch: int) -> list[int]:
        if hasattr(self._sampler, "set_epoch"):
            self._sampler.set_epoch(epoch)
        shares = []
        for sampler in self._for_each_rank():
            with _seeded(sampler, random.Random(f"{self._seed} {epoch}").getrandbits(32)):
                shares.append(_rows(sampler))
        self._seen_epoch = getattr(self._sampler, "epoch", None)
        if len(shares) == 1:
            return shares[0]
        size = self._batch_size
        starts = range(0, max(map(len, shares)), size)
        return [row for at in starts for share in shares for row in share[at : at + size]]

    def _for_each_rank(self) -> list[Any]:
        """The sampler, or a copy for each rank if it yields only one rank's share."""
        sampler = self._sampler
        if getattr(sampler, "num_replicas", 1) == 1 or not hasattr(sampler, "rank"):
            return [sampler]
        if sampler.num_replicas != self._world_size:
            raise JobError(
                f"the sampler is for {sampler.num_replicas} ranks and the loader for "
                f"{self._world_size}; give both the same world size"
            )
        if type(sampler) is sys.modules["torch"].utils.data.DistributedSampler:
            # Its permutation without the padding is the same for any world size.
            rows = sampler.total_size if sampler.drop_last else len(sampler.dataset)
            whole = {"num_replicas": 1, "num_samples": rows, "total_size": rows}
            return [_changed(sampler, rank=0, **whole)]
        return [_changed(sampler, rank=rank) for rank in range(self._world_size)]


def _changed(sampler: Any, **attributes: int) -> Any:
    sampler = copy.copy(sampler)
    vars(sampler).update(attributes)
    return sampler


def _rows(sampler: Any) -> list[int]:
    given = list(sampler)
    try:
        rows = list(map(operator.index, given))
    except TypeError as error:
        raise JobError(f"the sampler must yield one row at a time, but {error}") from None
    if min(rows, default=0) < 0:
        raise JobError(f"the sampler yields the row {min(rows)}; count rows from 0")
    return rows


@contextmanager
def _seeded(sampler: Any, seed: int) -> Iterator[None]:
    """Seeds the generators that samplers draw from, and then puts them back."""
    with ExitStack() as restore:
        restore.callback(random.setstate, random.getstate())
        restore.callback(np.random.set_state, np.random.get_state())
        random.seed(seed)
        np.random.seed(seed)
        if torch := sys.modules.get("torch"):
            for each in (torch.default_generator, getattr(sampler, "generator", None)):
                if isinstance(each, torch.Generator):
                    restore.callback(each.set_state, each.get_state())
                    each.manual_seed(seed)
        yield

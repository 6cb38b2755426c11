"""Runs a `Loader`'s sampler so that every rank, and every restart, gets the same rows."""

from __future__ import annotations

import copy
import sys
from collections.abc import Iterable, Iterator, Sized
from itertools import islice
from typing import Any

import numpy as np

from . import _samplers, _seeds
from ._errors import JobError
from ._ranks import Share

# A job that lists more rows would be too large to send.
_MOST_LISTED = 1 << 25
_ROWS_AT_ONCE = 1024


class SampledRows:
    def __init__(self, sampler: Iterable[int], shuffles: bool) -> None:
        if isinstance(sampler, Iterator):
            raise JobError("the sampler can be read only once; give a list of its rows, or an iterable")
        self.sampler: Any = sampler
        self._shuffles = shuffles and hasattr(sampler, "__getitem__")
        self.share = _samplers.share_of(sampler)
        """Present if the sampler yields only one rank's rows."""
        self._overruns = False
        self._kept: dict[object, list[int] | None] = {}

    def check(self, share: Share) -> None:
        if self.share not in (None, share):
            raise JobError(
                "the sampler is for rank {} of {}, and the loader for rank {} of {}; give both the same".format(
                    *self.share, *share
                )
            )

    def listed(
        self, seed: int, epoch: int, batch_size: int, samples: int, as_version_1: bool
    ) -> list[int] | None:
        """The epoch's rows for all ranks together, or None if they may have no end.

        The first release listed every sampler and shuffled none, and its checkpoints finish their epoch so.
        """
        key = seed, epoch, batch_size, samples, as_version_1
        if key not in self._kept:
            self._kept = {key: self._list(*key)}
        return self._kept[key]

    def forget(self) -> None:
        """Rows that were listed to describe an epoch serve its first loop, and no other."""
        self._kept = {}

    def _list(
        self, seed: int, epoch: int, batch_size: int, samples: int, as_version_1: bool
    ) -> list[int] | None:
        is_listable = isinstance(self.sampler, Sized) and len(self.sampler) <= _MOST_LISTED
        if not as_version_1 and (self._overruns or not is_listable):
            return None
        _samplers.set_epoch(self.sampler, epoch)
        shares = []
        for sampler in self._for_each_rank():
            most = sys.maxsize if as_version_1 else max(len(sampler), len(self.sampler)) + 1
            shares.append(list(islice(self._rows(sampler, seed, epoch, samples, most), most)))
            if len(shares[-1]) == most:
                self._overruns = True
                return None
        if len(shares) > 1:
            starts = range(0, max(map(len, shares)), batch_size)
            return [row for at in starts for share in shares for row in share[at : at + batch_size]]
        if self._shuffles and not as_version_1:
            # Unlike NumPy's newer generators, this one gives the same in every version.
            return list(np.random.RandomState(_seeds.of_epoch(seed, epoch)).permutation(shares[0]).tolist())
        return shares[0]

    def streamed(self, seed: int, epoch: int, samples: int, is_loop: bool) -> Iterator[int]:
        """This sampler's own rows, which are read as they are needed. Only a loop moves on one that counts its passes."""
        _samplers.set_epoch(self.sampler, epoch)
        sampler = self.sampler if is_loop else copy.copy(self.sampler)
        return self._rows(sampler, seed, epoch, samples, _ROWS_AT_ONCE)

    def _rows(self, sampler: Any, seed: int, epoch: int, samples: int, at_once: int) -> Iterator[int]:
        subsets = _subsets(self.sampler, samples)
        generators = _samplers.generators(_samplers.layers(sampler))
        indices = _seeds.seeded(sampler, _seeds.of_epoch(seed, epoch), generators, at_once)
        while rows := _samplers.as_rows(list(islice(indices, at_once))):
            for subset in subsets:
                rows = _samplers.as_rows(subset[row] for row in rows)
            if min(rows) < 0:
                raise JobError(f"the sampler yields the row {min(rows)}; count rows from 0")
            yield from rows

    def _for_each_rank(self) -> list[Any]:
        """The sampler, or a copy for each rank if it yields only one rank's share."""
        sampler = self.sampler
        if self.share is None:
            return [sampler]
        torch_data = sys.modules.get("torch.utils.data")
        if torch_data and type(sampler) is torch_data.DistributedSampler:
            # Its permutation without the padding is the same for any world size.
            rows = sampler.total_size if sampler.drop_last else len(sampler.dataset)
            return [_changed(sampler, rank=0, num_replicas=1, num_samples=rows, total_size=rows)]
        names = _samplers.share_names(sampler)
        # A wrapper's rank cannot be changed. This rank's rows are right all the same.
        ranks = range(self.share.world_size)
        return [_changed(sampler, **{names[0]: rank}) if names else sampler for rank in ranks]


def _changed(sampler: Any, **attributes: int) -> Any:
    sampler = copy.copy(sampler)
    vars(sampler).update(attributes)
    return sampler


def _subsets(sampler: Any, samples: int) -> list[Any]:
    """The indices of each `Subset` between the sampler's dataset and the loader's, which has so many samples."""
    torch_data = sys.modules.get("torch.utils.data")
    found = (
        getattr(layer, name, None)
        for layer in _samplers.layers(sampler)
        for name in ("dataset", "data_source")
    )
    datasets: list[Any] = [
        next((each for each in found if torch_data and isinstance(each, torch_data.Dataset)), None)
    ]
    if torch_data is None or not isinstance(datasets[0], Sized):
        return []
    while isinstance(datasets[-1], torch_data.Subset):
        datasets.append(datasets[-1].dataset)
    for depth in reversed(range(len(datasets))):
        if len(datasets[depth]) == samples:
            return [subset.indices for subset in datasets[:depth]]
    raise JobError(
        f"the sampler counts the {len(datasets[-1])} samples of a {type(datasets[-1]).__name__}, and the loader's data "
        f"has {samples}, so its rows would be other files; give that dataset to feedmill.DataLoader"
    )

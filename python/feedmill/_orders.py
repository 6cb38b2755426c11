"""The two ways in which a `Loader` runs an epoch: the cluster knows all its rows, or gets them step by step."""

from __future__ import annotations

from collections.abc import Iterator, Sized
from contextlib import AbstractContextManager
from itertools import chain, count, islice
from typing import Any

from ._batch import Batch
from ._errors import CheckpointError, JobError
from ._feeds import SUBSTITUTES, Feed, Feeds, Job, given_ahead
from ._sampled_rows import SampledRows

Taken = tuple[Batch, int, bool]
"""A batch, the position after it, and whether it is the epoch's last."""


class Listed:
    def __init__(self, job: Job, epoch: int) -> None:
        self.job, self._epoch = job, epoch

    def open(self, feeds: Feeds, position: int, works_ahead: bool) -> AbstractContextManager[Feed]:
        # A sampler's next epoch is not known yet.
        end = None if self.job["rows"] is None else self._epoch + 1
        return feeds.at(self.job, self._epoch, position, end if works_ahead else 0)

    def checkpoint(self, feed: Feed) -> dict[str, Any]:
        return feed.checkpoint()

    def length(self, feed: Feed) -> int | None:
        return feed.info["batches_per_epoch"]

    def is_at_end(self, feed: Feed, position: int) -> bool:
        feed.go(self.job, self._epoch, position, 0)
        return feed.info["batches_left"] == 0

    def batches(self, feed: Feed, position: int) -> Iterator[Taken]:
        for left in reversed(range(feed.info["batches_left"])):
            yield *feed.take(), left == 0


class Streamed:
    """For a sampler that may have no end."""

    def __init__(self, job: Job, epoch: int, sampled: SampledRows, rows: Iterator[int]) -> None:
        if job["repeats"] > 1 or job["epoch_length"] is not None:
            raise JobError(
                "repeats and epoch_length need a sampler with a length; give it one, or leave them out"
            )
        self._epoch, self._sampler = epoch, sampled.sampler
        self._rank, self._world_size = job["rank"], job["world_size"]
        self._is_per_rank = sampled.share is not None
        self._rows = rows
        self._first_rows = list(islice(self._rows, SUBSTITUTES))
        alone = {"rank": 0, "world_size": 1} if self._is_per_rank else {}
        self.job: Job = job | {"rows": self._first_rows, "streamed": True, **alone}
        # How many of this sampler's rows make a step, and for how many positions each stands.
        self._ranks_per_row = self._world_size if self._is_per_rank else 1
        self._rows_per_step = job["batch_size"] * self.job["world_size"]
        self._drops_last = job["last_batch"] == "LAST_BATCH_DROP"

    def open(self, feeds: Feeds, position: int, works_ahead: bool) -> AbstractContextManager[Feed]:
        return feeds.at(self.job, self._epoch)

    def checkpoint(self, feed: Feed) -> dict[str, Any]:
        """Each rank's own rows would give each another digest."""
        own = {"order_digest": f"a sampler for each of {self._world_size} ranks"} if self._is_per_rank else {}
        return feed.checkpoint() | own

    def length(self, feed: Feed) -> int | None:
        if not isinstance(self._sampler, Sized):
            return None
        whole, rest = divmod(len(self._sampler), int(self._rows_per_step))
        return whole + (rest > 0 and not self._drops_last)

    def is_at_end(self, feed: Feed, position: int) -> bool:
        if position % self._ranks_per_row:
            raise CheckpointError("the state was taken with another world size; use the same, or a new epoch")
        return False

    def batches(self, feed: Feed, position: int) -> Iterator[Taken]:
        def give(step: tuple[int, list[int]]) -> None:
            start, rows = step
            feed.give(start + (self._rank * len(rows) if self._is_per_rank else 0), rows)

        for (start, rows), is_last in given_ahead(self._steps(position), give, feed.info["window"]):
            yield feed.take()[0], start + len(rows) * self._ranks_per_row, is_last

    def _steps(self, position: int) -> Iterator[tuple[int, list[int]]]:
        left = islice(chain(self._first_rows, self._rows), position // self._ranks_per_row, None)
        for start in count(position, self._rows_per_step * self._ranks_per_row):
            rows = list(islice(left, self._rows_per_step))
            if len(rows) < (self._rows_per_step if self._drops_last else 1):
                return
            yield start, rows


Order = Listed | Streamed

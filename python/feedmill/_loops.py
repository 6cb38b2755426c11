"""The rules of loops: which epoch each one runs, and which place a checkpoint holds.

A loop starts when its first batch is asked for, and the loop after it is the next epoch. Among several ranks,
one that takes a single batch is only a *look*, which the other ranks may not have made, so it does not count.
"""

from __future__ import annotations

import threading
import warnings
import weakref
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Protocol, TypeVar

from ._agreement import Agreement
from ._errors import FeedmillError

_Yielded = TypeVar("_Yielded")


@dataclass(frozen=True)
class Place:
    """Where a loop starts or goes on."""

    epoch: int
    position: int = 0
    """The samples of the epoch that all ranks together have taken."""
    notes: Mapping[str, Any] = field(default_factory=dict)
    """What else the loader needs to go on from here. It is part of a checkpoint."""
    skipped: int = 0
    """Batches to leave out, as a framework asks when it resumes."""


class Failed(NamedTuple):
    """Stands in for a batch. The loop raises the error, and can go on with the next batch."""

    error: Exception


Batches = Generator[tuple[Any, Place], None, None]
"""The rest of an epoch: each batch, and the place after it. After the last, that is the next epoch's start."""


class Looped(Protocol):
    """What a loop needs of its loader."""

    _epochs: Epochs
    _agreement: Agreement

    def _next_start(self) -> Place: ...
    def _read(self, start: Place) -> Batches: ...
    def __len__(self) -> int: ...


class _FirstBatch(NamedTuple):
    """A loop that has taken one batch so far."""

    loop: Callable[[], Loop[Any] | None]
    start: Place
    outer: Place | None
    """Where the loop stood in whose body this one ran, if any."""


class Epochs:
    def __init__(self, rewinds: bool = False) -> None:
        self.starting = threading.RLock()
        self._rewinds = rewinds
        self.restore(Place(0))

    def restore(self, place: Place) -> None:
        self._upcoming = self._reached = place
        self._loops: list[Callable[[], Loop[Any] | None]] = []
        self._first: _FirstBatch | None = None
        self._looked_from: Place | None = None
        self._is_unfinished = False

    def upcoming(self, is_shared: bool) -> Place:
        """Where the next loop starts."""
        return self._looked_from if is_shared and self._looked_from else self._upcoming

    def set_epoch(self, epoch: int, is_shared: bool) -> None:
        upcoming = self.upcoming(is_shared)
        self.restore(upcoming if upcoming.epoch == epoch else Place(epoch))

    def reached(self, agreement: Agreement) -> Place:
        """The place after the last batch that was yielded, unless that was only a look."""
        first = self._first
        if first is None or first.loop() is not None:
            return self._reached
        if first.outer is not None:
            return first.outer
        return self._reached if agreement.is_noted_by_all(_left(first.start)) else first.start

    def record_first(self, loop: Loop[Any], start: Place, after: Place) -> None:
        if self._is_unfinished and start is self._upcoming:
            warnings.warn(
                f"the last loop did not finish epoch {start.epoch}, and rewind=True replays it with the same "
                "order and draws; without rewind, each loop is a whole new epoch",
                stacklevel=4,
            )
        epoch = after.epoch - (after.position == 0)
        self._upcoming, self._is_unfinished = Place(epoch + (not self._rewinds)), self._rewinds
        self._looked_from = self._looked_from or start
        self.record(loop, after)
        running = [other for each in self._loops if (other := each()) is not None and other.is_running]
        self._first = _FirstBatch(weakref.ref(loop), start, running[-1].place if running else None)
        self._loops = list(map(weakref.ref, [*running, loop]))

    def record(self, loop: Loop[Any], after: Place) -> None:
        self._reached, self._first = after, None
        if self._is_unfinished and after == Place(self._upcoming.epoch + 1):
            self._upcoming, self._is_unfinished = after, False

    def count(self, loop: Loop[Any], start: Place) -> None:
        """A second batch is asked for, so the loop is no look."""
        if self._looked_from and self._looked_from.epoch <= start.epoch:
            self._looked_from = None
        if self._first and self._first.loop() is loop:
            self._first = None


def _left(start: Place) -> str:
    return f"left after one batch from {start.epoch} {start.position}"


class Loop(Iterator[_Yielded]):
    """One epoch. After an exception, it goes on from the first batch that it has not yielded."""

    def __init__(self, loader: Looped, skipped: int = 0) -> None:
        self._loader, self._skipped = loader, skipped
        self._lock = threading.RLock()
        self._batches: Batches | None = None
        self.place: Place | None = None
        """After the last batch that it has yielded."""
        self._look: tuple[Place, weakref.finalize[[str], Any]] | None = None
        self._is_over = False

    @property
    def is_running(self) -> bool:
        """Whether the script may still be in its body."""
        return self._batches is not None

    def __len__(self) -> int:
        return max(len(self._loader) - self._skipped, 0)

    def __next__(self) -> _Yielded:
        try:
            with self._lock, self._loader._epochs.starting if self.place is None else nullcontext():
                result: _Yielded | Failed = self._take()
        except FeedmillError:
            if threading.current_thread().daemon and not threading.main_thread().is_alive():
                # The exit has closed the loader. A traceback now could abort the interpreter.
                raise SystemExit from None
            raise
        if isinstance(result, Failed):
            raise result.error
        return result

    def _take(self) -> Any:
        loader, batches, self._batches = self._loader, self._batches, None
        if self._look is not None:
            (start, leaving), self._look = self._look, None
            leaving.detach()
            loader._epochs.count(self, start)
        if self._is_over:
            raise StopIteration
        start = self.place or loader._next_start()
        if batches is None:
            is_skipping = self._skipped and self.place is None
            batches = loader._read(replace(start, skipped=self._skipped) if is_skipping else start)
        try:
            result, after = next(batches)
        except StopIteration:
            self._is_over = True
            raise
        if self.place is None:
            loader._epochs.record_first(self, start, after)
            self._look = start, weakref.finalize(self, loader._agreement.note, _left(start))
            self._look[1].atexit = False
        else:
            loader._epochs.record(self, after)
        self._batches, self.place, self._is_over = batches, after, after.position == 0
        return result

    def close(self) -> None:
        """Ends the loop, as dropping it does."""
        with self._lock:
            self._batches, self._is_over = None, True

"""The jobs that a loader holds open on a cluster.

Each running loop has a job of its own, so that loops never disturb each other. When it ends, the job waits
for the next loop with all that it has prefetched.
"""

from __future__ import annotations

import json
import operator
import os
import threading
import time
import warnings
import weakref
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from typing import Any, TypeVar

from . import _native, _ranks
from ._batch import Batch
from ._delivery import Delivery, delivery_for
from ._delivery.host import Staged
from ._errors import BadSampleError, FeedmillError, JobError
from ._security import Security, flags
from ._views import Stats

_Step = TypeVar("_Step")

Job = dict[str, Any]
"""What fixes the batches, as the native client takes it."""

PLAIN_JOB: Mapping[str, Any] = {
    "location": None,
    "table": None,
    "classes": {},
    "image_field": "",
    "label_field": "",
    "rank": 0,
    "world_size": 1,
    "shuffle": None,
    "weights": [],
    "replacement": False,
    "repeats": 1,
    "epoch_length": None,
    "rows": None,
    "streamed": False,
    "last_batch": "LAST_BATCH_SHORT",
}

SUBSTITUTES = 256
"""A streamed job replaces bad files with some of so many of the epoch's first rows."""


@dataclass(frozen=True, kw_only=True)
class Route:
    """Where batches come from and go to. Nothing here changes their content."""

    framework: str
    device: Any
    coordinator: str | None
    security: Security | None
    timeout: float | None
    prefetch: int | None = None
    pins: bool = False

    def delivery(self) -> Delivery:
        """It may differ from call to call, since a script can choose its current device late."""
        return delivery_for(self.framework, self.device, self.pins)

    def gpu(self, delivery: Delivery) -> int:
        return _ranks.own_gpu() if delivery.named_gpu is None else delivery.named_gpu

    def settings(self, pipeline: _native.Pipeline, delivery: Delivery) -> dict[str, Any]:
        """What the native client takes."""
        return {
            "coordinator": self.coordinator,
            "security": flags(self.security),
            "gpu": self.gpu(delivery),
            "manifest_digest": None,
            "compact": delivery.is_compact_for(pipeline),
            "allocator": delivery.allocator,
            "recycles": delivery.recycles,
            "prefetch": self.prefetch,
            "timeout": self.timeout,
        }


class Feed:
    """One open job, and the way from its batches to the framework's tensors."""

    def __init__(self, kind: object, client: _native.Loader, delivery: Delivery) -> None:
        self.kind, self.client, self._delivery = kind, client, delivery
        # It also runs at exit, before which the engine's threads must have stopped.
        self.close = weakref.finalize(self, close, client, delivery, os.getpid())

    def go(self, job: Job, epoch: int, position: int, end_epoch: int | None) -> None:
        self._ahead: tuple[Staged, int] | None = None
        self._given: deque[tuple[int, list[int]]] = deque()
        self._start = job, epoch, position, end_epoch
        self.client.go(*self._start)
        self.info = self.client.info()
        self._delivery.field_kinds = self.info["field_kinds"]

    def checkpoint(self) -> dict[str, Any]:
        return dict(json.loads(self.client.checkpoint()))

    def give(self, position: int, rows: list[int]) -> None:
        """Adds a step to a streamed job."""
        self.client.give(position, rows)
        self._given.append((position, rows))

    def take(self) -> tuple[Batch, int]:
        """The next batch, and the position after it. A streamed job goes on past a batch with a bad file."""
        if self._given:
            self._given.popleft()
        try:
            upcoming, self._ahead = self._ahead or self._stage(self.client.next()), None
        except BadSampleError:
            if self._start[0]["streamed"]:
                later = list(self._given)
                self.go(*self._start)
                for step in later:
                    self.give(*step)
            raise
        assert upcoming is not None, "callers count the batches that are left"
        staged, position = upcoming
        batch = staged()
        if self._delivery.stages_ahead:
            self._ahead = self._stage(self.client.next_if_ready())
        return batch, position

    def _stage(self, received: _native.Batch | None) -> tuple[Staged, int] | None:
        return None if received is None else (self._delivery.stage(received), received.position)


class Feeds:
    """Lends out open jobs. All those on the same data see the same listing."""

    def __init__(self, route: Route) -> None:
        self._route = route
        self._open: list[Feed] = []
        self._idle: list[Feed] = []
        self._lock = threading.RLock()
        self._is_closed = False
        self._listing: tuple[_native.Table | None, str | None] = None, None
        self._past, self._made_at = _native.Stats(), time.monotonic()

    @contextmanager
    def at(self, job: Job, epoch: int, position: int = 0, end_epoch: int | None = None) -> Iterator[Feed]:
        """One that stands at this position, and works ahead until `end_epoch`."""
        feed = self._lend(job)
        try:
            feed.go(job, epoch, position, end_epoch)
            yield feed
        finally:
            with self._lock:
                self._retire([each for each in self._idle if each.kind == feed.kind])
                self._idle.append(feed)

    def _lend(self, job: Job) -> Feed:
        if self._is_closed:
            raise closed()
        delivery = self._route.delivery()
        kind = job["pipeline"].digest, job["table"], delivery.place, self._route.gpu(delivery)
        with self._lock:
            for feed in self._idle:
                if feed.kind == kind:
                    self._idle.remove(feed)
                    return feed
        table, name = self._listing
        listing = {"manifest_digest": name if table is job["table"] else None}
        client = _native.Loader(job, self._route.settings(job["pipeline"], delivery) | listing)
        feed = Feed(kind, client, delivery)
        self._listing = job["table"], client.info()["listing"]
        with self._lock:
            self._open.append(feed)
            # Only now, or an embedded cluster would stop in between.
            self._retire(list(self._idle))
        if listing["manifest_digest"] is None:
            for warning in client.info()["warnings"]:
                warnings.warn(warning)
        return feed

    def _retire(self, idle: list[Feed]) -> None:
        for feed in idle:
            self._idle.remove(feed)
            if feed.close.alive and not self._is_closed:
                self._open.remove(feed)
                self._past += feed.client.stats()
                feed.close()

    def labels(self) -> list[int]:
        return self._open[-1].client.labels()

    def stats(self) -> Stats:
        if self._is_closed:
            raise closed()
        with self._lock:
            current = [feed.client.stats() for feed in self._open]
            total, ready = sum(current, self._past), sum(each.ready for each in current)
        return Stats(**total.figures(time.monotonic() - self._made_at, ready))

    def close(self) -> None:
        self._is_closed = True
        for feed in list(self._open):
            feed.close()


def given_ahead(
    steps: Iterator[_Step], give: Callable[[_Step], None], window: int
) -> Iterator[tuple[_Step, bool]]:
    """Each step, and whether it is the last, once the `window` of steps after it have been given too."""
    given: deque[_Step] = deque()
    while True:
        for step in islice(steps, window + 1 - len(given)):
            give(step)
            given.append(step)
        if not given:
            return
        yield given.popleft(), not given


def close(client: _native.Loader | _native.Transformer, delivery: Delivery, owner: int) -> None:
    try:
        if os.getpid() == owner:
            delivery.close()
    finally:
        client.close()


def closed() -> FeedmillError:
    return FeedmillError("the loader is closed; open a new one")


def check_on_error(on_error: object) -> None:
    """For callers that do not open a job at once, which would refuse it."""
    if on_error not in ("fail", "skip"):
        raise JobError(f'on_error is {on_error!r}; give "fail" or "skip"')


def check_least(least: int, **numbers: int | None) -> None:
    for name, number in numbers.items():
        is_whole = hasattr(number, "__index__")
        if number is not None and not (is_whole and operator.index(number) >= least):
            raise JobError(f"{name} is {number!r}; give a whole number from {least}")

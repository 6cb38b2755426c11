"""Lets the ranks of a process group compare their loaders, and settle on one seed.

It uses the group's key-value store and no collective, so a rank can look at a batch while the others are
elsewhere. Ranks match their loaders by the order in which they made them.
"""

from __future__ import annotations

import itertools
import json
import os
import time
import weakref
from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Any

from ._errors import JobError
from ._ranks import Share, process_group, process_number

LOOK_SECONDS = 10.0
"""How long a first batch waits for ranks that have not made their loader yet."""
_NOTE_SECONDS = 2.0

_NUMBERS: dict[str, itertools.count[int]] = defaultdict(itertools.count)
_UNNAMED: weakref.WeakKeyDictionary[Agreement, None] = weakref.WeakKeyDictionary()


class Agreement:
    """Until `join` finds a process group, it waits for nobody and refuses nothing."""

    def __init__(self, kind: str | None) -> None:
        """Loaders are counted for each `kind`. Without one, this loader is never shared."""
        self._kind, self._name, self._revision = kind, "", 0
        self._store: Any = None
        self._process, self._is_complete = os.getpid(), False
        if kind is not None:
            _UNNAMED[self] = None

    def join(self, share: Share, terms: Callable[[], Mapping[str, Any]], seed: Callable[[], int]) -> bool:
        """Tells the others this rank's `terms`, once. False unless the ranks of a process group share the loader."""
        store = _store_of(share.world_size)
        if self._kind is None or store is None:
            return False
        if store is not self._store:
            _name_all()
            own = {"process": process_number(), **terms()}
            own_seed = seed()
            if own["process"] == 0:
                store.compare_set(f"{self._name}/seed", "", str(own_seed))
            first = json.loads(store.compare_set(self._key("terms"), "", json.dumps(own)))
            fault = _difference(first, own)
            if store.add(self._key(f"rank {share.rank}"), 1) > 1:
                fault = f"two processes both claim rank {share.rank}; give each its own"
            if fault:
                store.set(self._key("fault"), fault)
            store.add(self._key("ranks"), 1)
            self._store, self._size, self._is_complete = store, share.world_size, False
        return True

    def revise(self) -> None:
        """The terms are new, on all ranks. The next `join` tells them anew."""
        self._revision += 1
        self._store = None

    def leave(self) -> None:
        """A loader that is closed before there is a group may have been this process's alone."""
        _UNNAMED.pop(self, None)

    def seed(self, seconds: float) -> int | None:
        """That of process 0, unless it has not joined within so long."""
        key = f"{self._name}/seed"
        is_there = self._is_joined() and _wait(lambda: self._store.check([key]), seconds)
        return int(self._store.get(key)) if is_there else None

    def check(self, seconds: float) -> bool:
        """Fails if ranks differ. False if some have not joined within so long."""
        if self._is_complete or not self._is_joined():
            return True
        store, fault = self._store, self._key("fault")
        is_complete = _wait(
            lambda: store.add(self._key("ranks"), 0) >= self._size or store.check([fault]), seconds
        )
        if store.check([fault]):
            raise JobError(
                f"{store.get(fault).decode()}. All ranks must make the loaders that they share in the same order"
            )
        self._is_complete = is_complete
        return is_complete

    def is_as_first(self, topic: str, value: str) -> bool:
        """Whether the first rank that spoke of `topic` had this value too."""
        return not self._is_joined() or self._store.compare_set(self._key(topic), "", value).decode() == value

    def note(self, event: str) -> None:
        if self._is_joined():
            self._store.set(self._key(f"{event} {process_number()}"), "")

    def is_noted_by_all(self, event: str) -> bool:
        if not self._is_joined():
            return True
        keys = [self._key(f"{event} {rank}") for rank in range(self._size)]
        return _wait(lambda: self._store.check(keys), _NOTE_SECONDS)

    def _is_joined(self) -> bool:
        return (
            self._store is not None and self._process == os.getpid() and self._store is _store_of(self._size)
        )

    def _key(self, name: str) -> str:
        return f"{self._name}/{self._revision}/{name}"


def _store_of(world_size: int) -> Any:
    group = process_group()
    if world_size == 1 or group is None or group.get_world_size() != world_size:
        return None
    return group.distributed_c10d._get_default_store()


def _name_all() -> None:
    # torchrun keeps its store when it restarts the ranks.
    restarts = os.environ.get("TORCHELASTIC_RESTART_COUNT", "0")
    for each in list(_UNNAMED):
        each._name = f"feedmill/{restarts}/{each._kind} {next(_NUMBERS[each._kind or ''])}"
    _UNNAMED.clear()


def _difference(first: Mapping[str, Any], own: Mapping[str, Any]) -> str | None:
    for term in own:
        if term != "process" and own[term] != first.get(term):
            return (
                f"the ranks differ in their {term}: process {first['process']} has {first.get(term)}, and "
                f"process {own['process']} has {own[term]}; give all the same"
            )
    return None


def _wait(is_done: Callable[[], bool], seconds: float) -> bool:
    """The store's own wait cannot be interrupted, and logs an error when its time is up."""
    deadline, pause = time.monotonic() + seconds, 0.001
    while not is_done():
        if time.monotonic() >= deadline:
            return False
        time.sleep(pause)
        pause = min(2 * pause, 0.2)
    return True

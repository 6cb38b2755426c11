"""Settles which share of each epoch a `Loader` takes, and under which seed.

Frameworks make the process group late, so both are worked out anew whenever they are needed.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from . import _ranks, _samplers, _seeds
from ._agreement import LOOK_SECONDS, Agreement
from ._errors import WaitTimeout
from ._feeds import Route
from ._ranks import ALONE, Share

_DEFAULT_TIMEOUT = 600.0


class Sharing:
    def __init__(
        self, rank: int | None, world_size: int | None, seed: int | None, sampler: Any, route: Route
    ) -> None:
        self._given, self._sampler, self._framework = (rank, world_size), sampler, route.framework
        self._timeout = route.timeout or _DEFAULT_TIMEOUT
        self.given_seed = seed
        self.settled_seed = seed
        """The one that was given, restored or agreed on."""
        self._own_seed: int | None = None
        self._terms: dict[str, Any] = {}
        self.agreement = Agreement(None if world_size == 1 else "Loader")

    def share(self) -> Share:
        share = _ranks.resolve(*self._given, self._framework)
        if share is None:
            raise _ranks.unknown(*self._given)
        return share

    def share_so_far(self) -> Share:
        share = _ranks.resolve(*self._given, self._framework) or ALONE
        # A sampler can know its rank before there is a process group.
        return (_samplers.share_of(self._sampler) if share == ALONE else None) or share

    def is_shared(self) -> bool:
        return self.share_so_far().world_size > 1

    def seed(self) -> int:
        share = self.share()
        if self.settled_seed is not None:
            return self.settled_seed
        if share.world_size == 1:
            return self._draw_seed()
        if not self._join(share):
            # Ranks that cannot talk can agree only on a constant.
            return 0
        self.settled_seed = self.agreement.seed(self._timeout)
        if self.settled_seed is None:
            raise self._lonely()
        return self.settled_seed

    def _draw_seed(self) -> int:
        if self._own_seed is None:
            self._own_seed = _seeds.draw(*_samplers.generators(_samplers.layers(self._sampler))[:1])
        return self._own_seed

    def offer(self, terms: Mapping[str, Any]) -> None:
        """Adds to what all ranks must have alike, and tells them as soon as there is a process group."""
        self._terms.update(terms)
        self.agreement.revise()
        self._join(self.share_so_far())

    def check_ranks(self, is_look: bool) -> None:
        """Fails if the ranks differ. A look goes on without those that have not made their loader yet."""
        self._join(self.share())
        if not self.agreement.check(LOOK_SECONDS if is_look else self._timeout) and not is_look:
            raise self._lonely()

    def _join(self, share: Share) -> bool:
        return self.agreement.join(share, self._terms.copy, self._proposed_seed)

    def _proposed_seed(self) -> int:
        return self._draw_seed() if self.settled_seed is None else self.settled_seed

    def _lonely(self) -> WaitTimeout:
        return WaitTimeout(
            f"after {self._timeout:g} s, not all ranks have made this loader; make it on all, in the same order "
            "as the others, or give world_size=1 to a loader that one rank uses alone"
        )

"""Runs a `DataLoader`'s samplers as torch does, and keeps what it takes to run an epoch of them again."""

from __future__ import annotations

import base64
import warnings
import zlib
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, islice
from types import SimpleNamespace
from typing import Any, NamedTuple

import torch
from torch.utils.data import BatchSampler, DistributedSampler

from .. import _samplers, _seeds
from .._agreement import LOOK_SECONDS, Agreement
from .._errors import CheckpointError
from .._feeds import SUBSTITUTES
from .._loops import Place
from .._ranks import ALONE, process_number
from .recipe import Recipe

_KIND, _VERSION = "DataLoader", 1
_NOTES = ("step", "dataset", "world_size", "first_rows", "generators")
_BATCHES_AT_ONCE = 8
# What their samplers take from the global generators is an order and nothing else.
_KNOWN_MODULES = ("torch.utils.data.", "accelerate.")


class Step(NamedTuple):
    rows: list[int]
    position: int
    """That of the first row, which fixes the random draws."""
    after: Place


class Epoch(NamedTuple):
    seed: int
    first_rows: list[int]
    usual_batch_size: int
    steps: Iterator[Step]


class Sampling:
    def __init__(self, sampler: Any, yields_batches: bool, generator: Any, seed: int | None) -> None:
        self._sampler, self._yields_batches, self._generator = sampler, yields_batches, generator
        self.share = _samplers.share_of(sampler) or ALONE
        self._given_seed = self._seed = seed
        self._epoch_of_draw: dict[int, int] = {}

    def terms(self) -> dict[str, Any]:
        """What ranks that share an epoch must have alike."""
        seeds = [
            each.seed for each in _samplers.layers(self._sampler) if isinstance(each, DistributedSampler)
        ]
        batch_size = getattr(self._sampler, "batch_size", None)
        return {"batch size": repr(batch_size), "seed": repr(self._given_seed), "sampler's seed": repr(seeds)}

    def proposed_seed(self) -> int:
        return _seeds.foresee(self._generator)

    def begin(self, agreement: Agreement, upcoming: Place) -> int:
        """Settles the seed, and gives the loop's epoch. That is an earlier loop's if the script has put torch's
        generator back to where it was before that one, since torch would then repeat its order and draws."""
        drawn = _seeds.draw(self._generator)
        if self._seed is None:
            agreed = agreement.seed(LOOK_SECONDS)
            self._seed = drawn if agreed is None else agreed
        if self._given_seed is not None or self.share != ALONE or upcoming.position:
            return upcoming.epoch
        latest = next(reversed(self._epoch_of_draw.values()), -1)
        return self._epoch_of_draw.setdefault(drawn, max(upcoming.epoch, latest + 1))

    def forget_loops(self) -> None:
        """An epoch that is named counts, whatever the generator's state."""
        self._epoch_of_draw.clear()

    def read(self, start: Place, recipe: Recipe) -> Epoch:
        seed = self._seed or 0
        if start.position:
            self._set_generators(start.notes.get("generators"))
        notes = {"generators": self._generator_states(), "world_size": self.share.world_size}
        batches = map(recipe.wrapped, map(_samplers.as_rows, self._batches(seed, start.epoch)))
        first: list[list[int]] = []
        while sum(map(len, first)) < SUBSTITUTES and (rows := next(batches, None)) is not None:
            first.append(rows)
        first_rows = list(chain.from_iterable(first))[:SUBSTITUTES]
        if first_rows:
            notes["dataset"] = recipe.table.digest.hex()
        if self.share == ALONE:
            notes["first_rows"] = zlib.crc32(repr(first_rows).encode())
            if start.notes.get("first_rows", notes["first_rows"]) != notes["first_rows"]:
                warnings.warn(
                    "the sampler gives another order than before the checkpoint, so the rest of this epoch repeats "
                    "some samples and leaves out others; let it draw from a generator of its own, or by set_epoch"
                )
        steps = self._steps(chain(first, batches), start, notes)
        return Epoch(seed, first_rows, max(map(len, first), default=0), steps)

    def _batches(self, seed: int, epoch: int) -> Iterable[Any]:
        batches = self._sampler
        if all(type(each).__module__.startswith(_KNOWN_MODULES) for each in _samplers.layers(batches)):
            # So a checkpoint fixes the order of all later epochs. Other samplers get the script's generators.
            batches = _seeds.seeded(batches, _seeds.of_epoch(seed, epoch), [], _BATCHES_AT_ONCE)
        return batches if self._yields_batches else ([index] for index in batches)

    def _steps(self, batches: Iterator[list[int]], start: Place, notes: Mapping[str, Any]) -> Iterator[Step]:
        (rank, world_size), position = self.share, 0
        done, to_skip = 0, start.skipped + start.notes.get("step", 0)
        if start.position and self._is_regular():
            # Its batches are cut anew, so any batch size goes on from here.
            rows = islice(chain.from_iterable(batches), start.position // world_size, None)
            batches = iter(BatchSampler(rows, self._sampler.batch_size, self._sampler.drop_last))
            position, done = start.position, to_skip
        for step, rows_of_step in enumerate(batches, start=done + 1):
            own, position = position + rank * len(rows_of_step), position + world_size * len(rows_of_step)
            if step > to_skip:
                yield Step(rows_of_step, own, Place(start.epoch, position, {**notes, "step": step}))

    def _is_regular(self) -> bool:
        return type(self._sampler) is BatchSampler

    def _generators(self) -> list[Any]:
        holders = [SimpleNamespace(generator=self._generator), *_samplers.layers(self._sampler)]
        # Accelerate's sampler seeds its generator at each epoch, and makes it only then.
        return _samplers.generators(each for each in holders if not hasattr(each, "initial_seed"))

    def _generator_states(self) -> list[str]:
        return [base64.b64encode(bytes(each.get_state().tolist())).decode() for each in self._generators()]

    def _set_generators(self, states: list[str] | None) -> None:
        for generator, state in zip(self._generators(), states or (), strict=False):
            generator.set_state(_decoded(state))

    def state(self, place: Place) -> dict[str, Any]:
        epochs = (getattr(each, "epoch", None) for each in _samplers.layers(self._sampler))
        state = {
            "kind": _KIND,
            "version": _VERSION,
            "epoch": place.epoch,
            "position": place.position,
            "seed": self._seed,
            "sampler_epoch": next((int(each) for each in epochs if isinstance(each, int)), None),
            **(place.notes if place.position else {"generators": self._generator_states()}),
        }
        is_own = self.share == ALONE or state.get("generators")
        return state | {"process": process_number()} if is_own else state

    def restore(self, state: Mapping[str, Any], recipe: Recipe) -> Place:
        if state.get("kind") != _KIND:
            raise CheckpointError("this is no DataLoader's state; give what its state_dict returned")
        if state["version"] != _VERSION:
            raise CheckpointError(f"the state has version {state['version']}; upgrade Feedmill")
        notes = {name: state[name] for name in _NOTES if name in state}
        # A framework may give all ranks the first one's state. What a rank draws by itself then stays its own.
        is_own = state.get("process") in (None, process_number())
        if state["position"]:
            self._check_within_epoch(state, recipe, is_own)
        pairs = zip(self._generators(), notes.get("generators", ()), strict=False)
        if not is_own and any(own.initial_seed() != _initial_seed(own, stored) for own, stored in pairs):
            del notes["generators"]
        if not is_own:
            notes.pop("first_rows", None)
        if self._given_seed is None and state["seed"] is not None and (is_own or self.share != ALONE):
            self._seed = state["seed"]
        self._set_generators(notes.get("generators"))
        if state["sampler_epoch"] is not None:
            _samplers.set_epoch(self._sampler, state["sampler_epoch"])
        self.forget_loops()
        return Place(state["epoch"], state["position"], notes if state["position"] else {})

    def _check_within_epoch(self, state: Mapping[str, Any], recipe: Recipe, is_own: bool) -> None:
        if state["dataset"] != recipe.table.digest.hex() and is_own:
            raise CheckpointError(
                "the dataset's files or labels have changed since the checkpoint; restore them, or start a new epoch"
            )
        if self._given_seed not in (None, state["seed"]):
            raise CheckpointError(f"the seed was {state['seed']}; use the same, or start a new epoch")
        world_size = self.share.world_size
        # Its ranks take the rows of one order in turn, whatever their number.
        takes_turns = self._is_regular() and (
            world_size == 1 or type(self._sampler.sampler) is DistributedSampler
        )
        if state["world_size"] != world_size and not (takes_turns and state["position"] % world_size == 0):
            raise CheckpointError(
                f"the state was taken on {state['world_size']} ranks after {state['position']} samples, where this "
                f"sampler cannot go on with {world_size}; use the same number, or a state from an epoch's end"
            )


def _decoded(state: str) -> Any:
    return torch.frombuffer(bytearray(base64.b64decode(state)), dtype=torch.uint8)


def _initial_seed(like: Any, state: str) -> int:
    generator = torch.Generator(like.device)
    generator.set_state(_decoded(state))
    return int(generator.initial_seed())

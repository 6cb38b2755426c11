"""Takes seeds from torch's generators, and runs samplers under generators of a known seed."""

from __future__ import annotations

import random
import sys
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import Any, TypeVar

import numpy as np

_Item = TypeVar("_Item")

# Seeds stay below 2**53, since a checkpoint may pass through a JSON reader that has only floats.
_DROPPED_BITS = 10
_SWAPPING = threading.RLock()
_FORESEEN: Counter[int] = Counter()


def has_source() -> bool:
    return "torch" in sys.modules


def draw(generator: Any = None) -> int:
    """A number from torch's generator, taken as a DataLoader takes its workers' seed. 0 without torch."""
    _FORESEEN.clear()
    return _number(generator)


def foresee(generator: Any = None) -> int:
    """Like `draw`, but it leaves the generator as it is, so that a model made next gets the same weights."""
    torch = sys.modules["torch"]
    copy = torch.Generator()
    copy.set_state((generator or torch.default_generator).get_state())
    number = _number(copy)
    _FORESEEN[number] += 1
    return number + _FORESEEN[number] - 1


def _number(generator: Any) -> int:
    if (torch := sys.modules.get("torch")) is None:
        return 0
    device = "cpu" if generator is None else generator.device
    with _SWAPPING:
        return (
            int(torch.empty((), dtype=torch.int64, device=device).random_(generator=generator))
            >> _DROPPED_BITS
        )


def of_epoch(seed: int, epoch: int) -> int:
    """What an epoch's sampler is seeded with. Checkpoints rely on it."""
    return random.Random(f"{seed} {epoch}").getrandbits(32)


def seeded(items: Iterable[_Item], seed: int, generators: Sequence[Any], at_once: int) -> Iterator[_Item]:
    """Reads `items` as if the generators of Python, NumPy and torch, and these of torch, had been given `seed`
    and served nothing else. The script finds them all as it left them."""
    swapped: list[tuple[Callable[[], Any], Callable[[Any], Any], Callable[[int], Any]]] = [
        (random.getstate, random.setstate, random.seed),
        (np.random.get_state, np.random.set_state, np.random.seed),
    ]
    if torch := sys.modules.get("torch"):
        distinct = {id(each): each for each in (torch.default_generator, *generators)}.values()
        swapped += [(each.get_state, each.set_state, each.manual_seed) for each in distinct]

    iterator, own = None, [seed] * len(swapped)
    while True:
        with _SWAPPING:
            scripts = [get() for get, _, _ in swapped]
            try:
                for (_, put, start), state in zip(swapped, own, strict=True):
                    (start if iterator is None else put)(state)
                iterator = iter(items) if iterator is None else iterator
                chunk = list(islice(iterator, at_once))
                own = [get() for get, _, _ in swapped]
            finally:
                for (_, put, _), state in zip(swapped, scripts, strict=True):
                    put(state)
        yield from chunk
        if len(chunk) < at_once:
            return

"""Works with Hugging Face's Accelerate, and so with its Trainer.

Accelerate keeps no DataLoader that it is given. It copies the arguments into a new one of torch's class, and has
no setting for another class. So the name by which it calls that class is replaced here, with one that knows
ours by their `worker_init_fn` and passes all others on.
"""

from __future__ import annotations

import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from ._loops import Loop


class Origin:
    """A `worker_init_fn` that leads back to the loader whose arguments were copied."""

    def __init__(self, loader: Any, function: Callable[[int], None] | None) -> None:
        self.loader, self.function = loader, function

    def __call__(self, worker: int) -> None:
        if worker == 0:
            warnings.warn("a copy of a Feedmill loader is of torch's class, so torch prepares its batches")
        if self.function is not None:
            self.function(worker)


def origin(loader: Any, function: Callable[[int], None] | None) -> Origin | None:
    """None unless Accelerate is imported, which is the case when it asks."""
    module: Any = sys.modules.get("accelerate.data_loader")
    if module is None:
        return None
    if not isinstance(module.DataLoader, _Choosing):
        module.DataLoader = _Choosing("DataLoader", (module.DataLoader,), {})
    return Origin(loader, function)


class _Choosing(type):
    def __call__(cls, *args: Any, **arguments: Any) -> Any:
        found, batches = arguments.get("worker_init_fn"), arguments.get("batch_sampler")
        if not isinstance(found, Origin):
            return cls.__bases__[0](*args, **arguments)
        if hasattr(batches, "skip_batches"):
            return _Resumed(found.loader, batches)
        if not hasattr(found.loader, "_copied"):
            raise TypeError(
                "a feedmill.Loader shares its epochs out itself; use it as it is, or through prepare()"
            )
        return found.loader._copied(*args, **arguments | {"worker_init_fn": found.function})

    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, cls.__bases__[0])


class _Resumed:
    """A loader whose loops leave out their first batches, without preparing them."""

    def __init__(self, loader: Any, batch_sampler: Any) -> None:
        self._loader, self.batch_sampler = loader, batch_sampler

    def __iter__(self) -> Loop[Any]:
        return Loop(self._loader, self.batch_sampler.skip_batches)

    def __len__(self) -> int:
        return len(iter(self))

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_loader"), name)


def is_running() -> bool:
    """Whether the script has made an `Accelerator`."""
    module = sys.modules.get("accelerate.state")
    return module is not None and bool(module.AcceleratorState._shared_state)


class Progress:
    """What `gather_for_metrics` and `accumulate` ask of the loader whose loop is running."""

    end_of_dataloader = False
    remainder = -1

    def end(self, remainder: int) -> None:
        """This is the last batch. The `remainder` of valid rows on all ranks is 0 if it is full."""
        self.end_of_dataloader, self.remainder = True, remainder


@contextmanager
def progress() -> Iterator[Progress]:
    """For a `Loader`, which Accelerate's `prepare` hands back as it is."""
    running = Progress()
    if not is_running():
        yield running
        return
    gradients = sys.modules["accelerate.state"].GradientState()
    gradients._add_dataloader(running)
    try:
        yield running
    finally:
        if gradients.initialized:
            gradients._remove_dataloader(running)

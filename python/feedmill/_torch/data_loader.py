"""A DataLoader whose samplers are torch's, and whose batches are Feedmill's."""

from __future__ import annotations

import sys
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack
from typing import Any, Literal

import torch
from torch.utils._pytree import tree_map_only
from torch.utils.data import default_collate
from torch.utils.data._utils.pin_memory import pin_memory as pinned

from .. import _accelerate, _samplers
from .._agreement import LOOK_SECONDS, Agreement
from .._errors import BadSampleError
from .._feeds import PLAIN_JOB, Feed, Feeds, Route, check_least, check_on_error, given_ahead
from .._loops import Batches, Epochs, Failed, Loop, Place
from .._pipeline import Pipeline
from .._ranks import ALONE
from .._security import Security
from .._views import Stats
from .items import Items, Part, Prepared, collated_by_workers, collated_here
from .recipe import Recipe
from .sampling import Sampling, Step

_FIXED = ("device", "seed", "on_error", "error_budget", "coordinator", "security", "prefetch")
_FOR_WORKERS = (
    "num_workers",
    "collate_fn",
    "pin_memory",
    "timeout",
    "multiprocessing_context",
    "prefetch_factor",
)


class DataLoader(torch.utils.data.DataLoader):
    """Takes the arguments of torch's DataLoader, and yields what that would, prepared by Feedmill.

    It takes `ImageFolder`, `DatasetFolder`, timm's `ImageDataset`, `Subset`, `ConcatDataset`, and
    the classes that `feedmill.reads` has registered. Their files, targets and transforms are read
    before each loop. As with torch, the sampler decides which samples a rank gets.

    Worker processes are started only to run a `collate_fn` of the script's own on the host. With a
    `device`, that function gets its tensors there, and runs in the loop's thread.

    Args:
        device: Where the batches go, such as "cuda". That is much faster than moving them later.
        pipeline: Replaces the dataset's transform. A batch is then the list of its outputs.
        seed: Fixes the random draws, and the order of `shuffle`. By default torch's generator gives one.
        on_error: With "skip", another sample stands in for a file that cannot be decoded. That is the
            default where the dataset does the same, or Pillow's `LOAD_TRUNCATED_IMAGES` is set.
        error_budget, coordinator, security, prefetch: As for `Loader`.

    Raises:
        JobError: For a dataset that it cannot take.
        ConversionError: For a transform that would give other pixels.
    """

    def __init__(
        self,
        dataset: Any,
        batch_size: int | None = 1,
        shuffle: bool | None = None,
        sampler: Iterable[int] | None = None,
        batch_sampler: Iterable[Iterable[int]] | None = None,
        num_workers: int = 0,
        collate_fn: Callable[[Any], Any] | None = None,
        pin_memory: bool = False,
        drop_last: bool = False,
        timeout: float = 0,
        worker_init_fn: Callable[[int], None] | None = None,
        multiprocessing_context: Any = None,
        generator: Any = None,
        *,
        device: Any = None,
        pipeline: Pipeline | None = None,
        seed: int | None = None,
        on_error: Literal["fail", "skip"] | None = None,
        error_budget: int | None = None,
        coordinator: str | None = None,
        security: Security | None = None,
        prefetch: int | None = None,
        **torch_options: Any,
    ) -> None:
        check_least(0, seed=seed, error_budget=error_budget)
        check_least(1, prefetch=prefetch)
        if on_error is not None:
            check_on_error(on_error)
        self._recipe = Recipe(dataset, pipeline)
        batching = batch_size, shuffle, sampler, batch_sampler, num_workers, collate_fn, pin_memory, drop_last
        workers = timeout, worker_init_fn, multiprocessing_context, generator
        super().__init__(dataset, *batching, *workers, **torch_options)
        # Lightning makes its copy from the attributes that have the arguments' names.
        self.device, self.pipeline, self.seed, self.prefetch = device, pipeline, seed, prefetch
        self.on_error, self.error_budget = on_error, error_budget
        self.coordinator, self.security = coordinator, security
        self._sampling = Sampling(self._index_sampler, self._auto_collation, self.generator, seed)
        self._start(Place(0))

    def _start(self, place: Place) -> None:
        """Nothing is opened before the first loop, so that the process can still fork."""
        self._on_host = self.device is None or any(self._recipe.items.gives_pil)
        route = Route(
            framework="torch",
            device=None if self._on_host else self.device,
            coordinator=self.coordinator,
            security=self.security,
            timeout=self.timeout or None,
            prefetch=self.prefetch,
            pins=self.pin_memory and self._on_host and self.collate_fn is default_collate,
        )
        self._epochs = Epochs()
        self._epochs.restore(place)
        self._agreement = Agreement(None if self._sampling.share == ALONE else "DataLoader")
        self._join()
        self._feeds = Feeds(route)

    def _join(self) -> None:
        def terms() -> dict[str, Any]:
            return {"files or labels": self._recipe.table.digest.hex()[:16], **self._sampling.terms()}

        self._agreement.join(self._sampling.share, terms, self._sampling.proposed_seed)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in _FIXED and "_feeds" in vars(self):
            raise ValueError(f"a loader's {name} cannot be changed; make a new loader")
        super().__setattr__(name, value)

    def __getstate__(self) -> dict[str, Any]:
        state = {name: value for name, value in vars(self).items() if name not in ("_feeds", "_agreement")}
        return state | {"_epochs": self._epochs.upcoming(self._is_shared()), "_recipe": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        for name, value in state.items():
            object.__setattr__(self, name, value)
        self._recipe = Recipe(self.dataset, self.pipeline)
        self._start(state["_epochs"])

    @property
    def worker_init_fn(self) -> Callable[[int], None] | None:
        return _accelerate.origin(self, self._worker_init_fn) or self._worker_init_fn

    @worker_init_fn.setter
    def worker_init_fn(self, function: Callable[[int], None] | None) -> None:
        self._worker_init_fn = function

    def check_worker_number_rationality(self) -> None:
        """torch warns of more workers than cores, and mostly none are started."""

    def _copied(self, dataset: Any, **torch_options: Any) -> DataLoader:
        own = {name: getattr(self, name) for name in (*_FIXED, "pipeline")}
        return DataLoader(dataset, **torch_options, **own)

    def __iter__(self) -> Loop[Any]:
        return Loop(self)

    def _is_shared(self) -> bool:
        return self._sampling.share != ALONE

    def _next_start(self) -> Place:
        self._join()
        self._agreement.check(LOOK_SECONDS)
        self._follow_sampler()
        upcoming = self._epochs.upcoming(self._is_shared())
        epoch = self._sampling.begin(self._agreement, upcoming)
        return upcoming if epoch == upcoming.epoch else Place(epoch)

    def _follow_sampler(self) -> None:
        if (epoch := _samplers.newly_set_epoch(self._index_sampler)) is not None:
            self._name_epoch(epoch)

    def _name_epoch(self, epoch: int) -> None:
        self._sampling.forget_loops()
        self._epochs.set_epoch(epoch, self._is_shared())

    def _read(self, start: Place) -> Batches:
        self._recipe = recipe = Recipe(self.dataset, self.pipeline, self._recipe)
        epoch = self._sampling.read(start, recipe)
        if not epoch.first_rows:
            return
        tolerates = getattr(sys.modules.get("PIL.ImageFile"), "LOAD_TRUNCATED_IMAGES", False)
        job = {
            **PLAIN_JOB,
            "table": recipe.table,
            "seed": epoch.seed,
            "batch_size": epoch.usual_batch_size,
            "streamed": True,
            "on_error": self.on_error or ("skip" if recipe.skips_bad_files or tolerates else "fail"),
            "error_budget": self.error_budget,
        }
        with ExitStack() as lent:
            feeds = []
            for index, rows in enumerate(recipe.split(epoch.first_rows)):
                own = job | {"pipeline": recipe.pipelines[index], "rows": rows or recipe.any_row(index)}
                feeds.append(lent.enter_context(self._feeds.at(own, start.epoch)))
            steps = _prepared(epoch.steps, recipe, feeds, Place(start.epoch + 1))
            for after, result in self._collated(
                steps, recipe.items, f"{epoch.seed} {start.epoch} {start.position}"
            ):
                if after.position == 0:
                    lent.close()
                yield result if self.device is None else _moved(result, self.device), after

    def _collated(
        self, steps: Iterator[tuple[Place, Prepared]], items: Items, seed: str
    ) -> Iterator[tuple[Place, Any]]:
        def collate(prepared: Prepared) -> Any:
            if self._auto_collation:
                result = items.collate(prepared, self.collate_fn)
            else:
                result = self.collate_fn(*items.__getitems__(prepared))
            return (
                pinned(result) if self.pin_memory and self._on_host and torch.cuda.is_available() else result
            )

        if (
            not (self.num_workers and self._on_host and self._auto_collation)
            or self.collate_fn is default_collate
        ):
            return collated_here(steps, collate)
        return collated_by_workers(
            steps,
            items,
            generator=torch.Generator().manual_seed(
                zlib.crc32(f"{seed} {self._sampling.share.rank}".encode())
            ),
            worker_init_fn=self._worker_init_fn,
            **{name: getattr(self, name) for name in _FOR_WORKERS},
        )

    def set_epoch(self, epoch: int) -> None:
        """Names the next loop's epoch, for the random draws and for a sampler that has `set_epoch`."""
        check_least(0, epoch=epoch)
        _samplers.set_epoch(self._index_sampler, epoch)
        self._name_epoch(int(epoch))

    def state_dict(self) -> dict[str, Any]:
        """The position after the last yielded batch. It is JSON-safe, and any rank's serves all ranks."""
        self._follow_sampler()
        return self._sampling.state(self._epochs.reached(self._agreement))

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Makes the next loop go on from a `state_dict`. A loader that was given no seed takes the state's.

        Raises:
            CheckpointError: If the state lies within an epoch of another dataset, or at a position
                that this world size cannot reach.
        """
        self._recipe = Recipe(self.dataset, self.pipeline, self._recipe)
        self._epochs.restore(self._sampling.restore(state, self._recipe))

    def stats(self) -> Stats:
        """How long the trainer has waited, and which stage is the limit."""
        return self._feeds.stats()

    def close(self) -> None:
        """Ends the job, as dropping the loader and exiting do. Batches stay usable."""
        self._feeds.close()


def _prepared(
    steps: Iterator[Step], recipe: Recipe, feeds: list[Feed], end: Place
) -> Iterator[tuple[Place, Prepared]]:
    """What the pipelines make of each step, with the place after it."""

    def give(step: Step) -> None:
        position = step.position
        for feed, rows in zip(feeds, recipe.split(step.rows), strict=True):
            if rows:
                feed.give(position, rows)
                position += len(rows)

    def take(feed: Feed, rows: list[int]) -> Part | Failed | None:
        if not rows:
            return None
        try:
            batch, _ = feed.take()
        except BadSampleError as error:
            return Failed(error)
        # Reading the batch's own ids waits for the device.
        return Part(batch.ids.tolist() if batch.skipped else rows, list(batch))

    for step, is_last in given_ahead(steps, give, feeds[0].info["window"]):
        yield (
            end if is_last else step.after,
            Prepared(step.rows, list(map(take, feeds, recipe.split(step.rows)))),
        )


def _moved(result: Any, device: Any) -> Any:
    return tree_map_only(torch.Tensor, lambda tensor: tensor.to(device, non_blocking=True), result)

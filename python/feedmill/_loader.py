"""The loader. Its position counts only the batches that it has yielded."""

from __future__ import annotations

import json
import operator
import os
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, Generic, Literal, NoReturn, cast

import numpy as np

from . import _native, _ranks
from ._batch import Batch
from ._delivery import Delivery, delivery_for
from ._delivery.host import Staged
from ._errors import CheckpointError, FeedmillError, JobError
from ._pipeline import Pipeline
from ._sampler import SampledRows
from ._security import Security, flags
from ._views import DatasetView, SamplerView, Stats

if TYPE_CHECKING:
    from numpy.typing import ArrayLike
    from typing_extensions import Self, TypeVar

    _Yielded = TypeVar("_Yielded", default=Batch)
else:
    from typing import TypeVar

    _Yielded = TypeVar("_Yielded")


class Loader(Generic[_Yielded]):
    """Yields one rank's batches, once and in order, and works ahead in the background.

    A loop goes on from the current position to the end of the epoch. Only reaching
    that end starts the next epoch. Arguments left at None come from the pipeline.

    Args:
        pipeline: What is done to each sample.
        data: A folder, list, shard pattern or URL, as the cluster's machines see it.
        batch_size: The samples of one rank in one step.
        shuffle: Whether each epoch has a new random order.
        seed: Fixes the order and every random draw. Give all ranks the same.
        drop_last: Leaves out a tail that does not fill a batch on every rank.
        pad_last: Fills that tail with rows that `Batch.valid` marks as false.
        rewind: Makes each loop start its epoch again, as a DataLoader's does.
        framework: "numpy" by default, and "torch" if there is a `device`.
        device: Where the tensors go, such as "cuda". JAX also takes a sharding.
        rank, world_size: By default those of `torch.distributed`, torchrun or JAX.
        weights: One for each sample, which is drawn in proportion to it.
        replacement: Whether a sample can be drawn again. By default, with `weights`.
        repeats: Repeated augmentation: each drawn sample fills this many positions.
        epoch_length: The samples of an epoch, for all ranks together.
        sampler: A torch sampler or a list of rows, which the ranks share out.
        map_batch: Is called here with each `Batch`, and its result is yielded.
        classes: The label of each class name, such as another loader's `class_to_idx`.
        image_field, label_field: The columns or shard members to read, if unusual.
        on_error: What a file that cannot be decoded does. With "skip", another sample
            takes its row, which is marked invalid.
        error_budget: The most files to skip: by default 1% of them, and at least 16.
        coordinator: The cluster's HOST:PORT, by default FEEDMILL_COORDINATOR. Commas
            separate several. Without any, a coordinator and a worker run inside this process.
        security: The cluster's token and TLS settings, by default from FEEDMILL_* variables.
        prefetch: How many batches to work ahead, by default about 5,000 samples' worth,
            and at most 256.
        timeout: Seconds without progress after which a wait fails, by default 600.
    """

    batch_sampler = None
    """The loader makes its own batches. Lightning asks for this."""

    def __init__(
        self,
        pipeline: Pipeline,
        data: str | os.PathLike[str] | None = None,
        batch_size: int | None = None,
        *,
        shuffle: bool | None = None,
        seed: int | None = None,
        drop_last: bool = False,
        pad_last: bool = False,
        rewind: bool = False,
        framework: Literal["numpy", "torch", "jax"] | None = None,
        device: Any = None,
        rank: int | None = None,
        world_size: int | None = None,
        weights: ArrayLike | None = None,
        replacement: bool | None = None,
        repeats: int = 1,
        epoch_length: int | None = None,
        sampler: Iterable[int] | None = None,
        map_batch: Callable[[Batch], _Yielded] | None = None,
        classes: Mapping[str, int] | None = None,
        image_field: str | None = None,
        label_field: str | None = None,
        on_error: Literal["fail", "skip"] = "fail",
        error_budget: int | None = None,
        coordinator: str | None = None,
        security: Security | None = None,
        prefetch: int | None = None,
        timeout: float | None = None,
    ) -> None:
        if not isinstance(pipeline, Pipeline):
            raise TypeError(
                f"a loader takes a Pipeline, not {type(pipeline).__name__}; make one with "
                "Pipeline.from_torchvision(transform) or Pipeline.load(path)"
            )
        if not isinstance(data, str | os.PathLike | None):
            raise TypeError(f"data is {type(data).__name__}; give the dataset's path or URL")
        _check_least(0, seed=seed, rank=rank, epoch_length=epoch_length)
        _check_least(0, error_budget=error_budget)
        _check_least(1, batch_size=batch_size, world_size=world_size)
        _check_least(1, repeats=repeats, prefetch=prefetch)

        framework = framework or ("numpy" if device is None else "torch")
        self._delivery = delivery_for(framework, device)
        self.pipeline, self.drop_last = pipeline, drop_last
        self.rank, self.world_size = _ranks.resolve(rank, world_size, framework)
        self._rewind, self._map_batch = rewind, map_batch
        self.batch_size, self.seed = pipeline._checked.settle(batch_size, seed)

        epoch, rows = 0, None
        self._sampled = None
        if sampler is not None:
            self._sampled = SampledRows(sampler, self.seed, self.batch_size, self.world_size)
            epoch = self._sampled.drawn_epoch = self._sampled.requested_epoch() or 0
            rows = self._sampled.draw(epoch)
        job = {
            "pipeline": pipeline._checked,
            "data": data,
            "classes": dict(classes or {}),
            "image_field": image_field or "",
            "label_field": label_field or "",
            "batch_size": batch_size,
            "seed": seed,
            "rank": self.rank,
            "world_size": self.world_size,
            "shuffle": shuffle if shuffle is None else bool(shuffle),
            "weights": [] if weights is None else _weights(weights),
            "replacement": weights is not None if replacement is None else replacement,
            "repeats": repeats,
            "epoch_length": epoch_length,
            "rows": rows,
            "drop_last": bool(drop_last),
            "pad_last": bool(pad_last),
            "on_error": on_error,
            "error_budget": error_budget,
        }
        run = {
            "coordinator": coordinator,
            "security": flags(security),
            "gpu": _ranks.own_gpu(),
            "epoch": epoch,
            "end_epoch": None if sampler is None else epoch + 1,
            "compact": self._delivery.is_compact_for(pipeline._checked),
            "allocator": self._delivery.allocator,
            "prefetch": prefetch,
            "timeout": timeout,
        }
        self._client = _native.Loader(job, run)
        # It also runs at exit, before which the engine's threads must have stopped.
        self._close = weakref.finalize(self, _close, self._client, self._delivery, os.getpid())
        self._settle()

    def _settle(self) -> None:
        """Takes the client's position as the loader's."""
        # A batch that is staged but not yielded yet, and the checkpoint after it.
        self._ahead: tuple[Staged, str] | None = None
        self._checkpoint = self._client.checkpoint()
        self._info = self._client.info()
        self._delivery.field_kinds = self._info["field_kinds"]

    def __iter__(self) -> Iterator[_Yielded]:
        try:
            yield from self._rest_of_epoch()
        except FeedmillError:
            if threading.current_thread().daemon and not threading.main_thread().is_alive():
                # The exit has closed the loader. A traceback now could abort the interpreter.
                raise SystemExit from None
            raise

    def _rest_of_epoch(self) -> Iterator[_Yielded]:
        self._find_start()
        while upcoming := self._take():
            staged, checkpoint = upcoming
            batch = staged()
            result = cast("_Yielded", batch) if self._map_batch is None else self._map_batch(batch)
            ahead = self._stage(self._client.next_if_ready()) if self._delivery.stages_ahead else None
            # No call comes between this and the yield, so neither does a signal handler.
            self._checkpoint, self._ahead = checkpoint, ahead
            yield result
        self._settle()

    def _find_start(self) -> None:
        sampled = self._sampled
        if sampled is not None and (epoch := sampled.requested_epoch()) is not None:
            self.set_epoch(epoch)
        if self._rewind or (sampled is not None and sampled.drawn_epoch != self.epoch):
            self._start_epoch(self.epoch)
        elif self._ahead is None:
            # An exception may have come between taking a batch and yielding it.
            self._client.restore(self._checkpoint, False)

    def _take(self) -> tuple[Staged, str] | None:
        ahead, self._ahead = self._ahead, None
        return ahead or self._stage(self._client.next())

    def _stage(self, received: _native.Batch | None) -> tuple[Staged, str] | None:
        return None if received is None else (self._delivery.stage(received), received.checkpoint)

    def _start_epoch(self, epoch: int) -> None:
        self._ahead = None
        if self._sampled is None or self._sampled.drawn_epoch == epoch:
            self._client.set_epoch(epoch)
        else:
            self._client.set_rows(epoch, self._sampled.draw(epoch))
            self._sampled.drawn_epoch = epoch
        self._settle()

    def __len__(self) -> int:
        """The batches of a whole epoch, which are as many on every rank."""
        return self._info["batches_per_epoch"]

    @property
    def epoch(self) -> int:
        """The epoch that the next loop runs in, counted from 0."""
        return _native.Loader.epoch_of(self._checkpoint)

    def set_epoch(self, epoch: int) -> None:
        """Goes to the start of `epoch`, unless the loader is somewhere in it."""
        _check_least(0, epoch=epoch)
        if epoch != self.epoch:
            self._start_epoch(epoch)

    def state_dict(self) -> dict[str, Any]:
        """The position after the last yielded batch: small, JSON-safe, alike on all ranks."""
        return dict(json.loads(self._checkpoint))

    def load_state_dict(self, state: Mapping[str, Any], *, allow_pipeline_change: bool = False) -> None:
        """Goes on from a `state_dict`, taken at any batch size and world size.

        Raises:
            CheckpointError: If the dataset, the seed or the sampling differs, or the
                pipeline does and that is not allowed. The position then stays.
        """
        before = self.state_dict()
        try:
            self._restore(state, allow_pipeline_change)
        except CheckpointError:
            self._restore(before, False)
            raise

    def _restore(self, state: Mapping[str, Any], allow_pipeline_change: bool) -> None:
        self._ahead = None
        checkpoint = json.dumps(state, default=repr)
        epoch = _native.Loader.epoch_of(checkpoint)
        if self._sampled is not None:
            self._start_epoch(epoch)
            if state["position"] == 0:
                # Between epochs, the sampler had not been asked for this one's rows yet.
                order = {"order_digest": self.state_dict()["order_digest"]}
                checkpoint = json.dumps({**state, **order}, default=repr)
        self._client.restore(checkpoint, allow_pipeline_change)
        self._settle()

    @property
    def classes(self) -> list[str]:
        """The class names in the order of their labels."""
        return self.dataset.classes

    @property
    def dataset(self) -> DatasetView:
        """The dataset's length, `targets`, `classes` and `class_to_idx`."""
        return DatasetView(self)

    @property
    def sampler(self) -> SamplerView:
        """For scripts and frameworks that call `loader.sampler.set_epoch`."""
        return SamplerView(self)

    @cached_property
    def _targets(self) -> list[int]:
        return self._client.labels()

    def stats(self) -> Stats:
        """How long the trainer has waited, and which stage is the limit."""
        return Stats(**self._client.stats())

    def close(self) -> None:
        """Ends the job, as dropping the loader and exiting do. Batches stay usable."""
        self._ahead = None
        self._close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> NoReturn:
        raise TypeError("a loader cannot be pickled; pickle its pipeline and its state_dict")


def _close(client: _native.Loader | _native.Transformer, delivery: Delivery, owner: int) -> None:
    try:
        if os.getpid() == owner:
            delivery.close()
    finally:
        client.close()


def _check_least(least: int, **numbers: int | None) -> None:
    for name, number in numbers.items():
        is_whole = hasattr(number, "__index__")
        if number is not None and not (is_whole and operator.index(number) >= least):
            raise JobError(f"{name} is {number!r}; give a whole number from {least}")


def _weights(weights: ArrayLike) -> list[float]:
    array = np.asarray(weights, np.float64)
    if array.ndim != 1 or not array.size:
        raise JobError(f"weights has the shape {array.shape}; give one for each sample")
    return list(array.tolist())

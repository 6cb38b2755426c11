"""The loader, which shares each epoch out among the ranks. Its position counts only what it has yielded."""

from __future__ import annotations

import json
import math
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Generic, Literal, NoReturn, cast

import numpy as np

from . import _accelerate, _native, _samplers, _seeds
from ._batch import Batch
from ._columns import table_of
from ._delivery import framework_for
from ._errors import JobError
from ._feeds import PLAIN_JOB, Feed, Feeds, Job, Route, check_least
from ._loops import Batches, Epochs, Loop, Place
from ._orders import Listed, Order, Streamed
from ._pipeline import Pipeline, checked
from ._ranks import Share
from ._sampled_rows import SampledRows
from ._security import Security
from ._sharing import Sharing
from ._views import DatasetView, SamplerView, Stats

if TYPE_CHECKING:
    from numpy.typing import ArrayLike
    from typing_extensions import Self, TypeVar

    _Yielded = TypeVar("_Yielded", default=Batch)
else:
    from typing import TypeVar

    _Yielded = TypeVar("_Yielded")

# Marks the places of an epoch that a checkpoint of the first release has resumed.
_AS_VERSION_1 = "rows_as_in_version_1"


class Loader(Generic[_Yielded]):
    """Yields one rank's batches, once and in order, and works ahead in the background.

    Each loop is a whole epoch, and the loop after it is the next one, whether it was finished
    or not. Arguments left at None come from the pipeline.

    Args:
        pipeline: What is done to each sample.
        data: A folder, list, shard pattern or URL, as the cluster's machines see it. Or the
            samples themselves: a list of paths, or a dict of columns or a DataFrame with one.
        batch_size: The samples of one rank in one step.
        shuffle: Whether each epoch has a new random order.
        seed: Fixes the order and every random draw. By default torch's generator gives one,
            on which the ranks of a process group agree.
        drop_last: Leaves out a tail that does not fill a batch on every rank.
        pad_last: Fills that tail with rows that `Batch.valid` marks as false.
        rewind: Makes the loop after an unfinished one replay that epoch, with a warning.
        framework: "numpy" by default, and "torch" if there is a `device`.
        device: Where the tensors go, such as "cuda". JAX also takes a sharding.
        rank, world_size: By default those of `torch.distributed`, torchrun or JAX when
            a loop starts.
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
        data: str | os.PathLike[str] | Iterable[Any] | None = None,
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
        check_least(0, seed=seed, rank=rank, epoch_length=epoch_length, error_budget=error_budget)
        check_least(1, batch_size=batch_size, world_size=world_size, repeats=repeats, prefetch=prefetch)
        if drop_last and pad_last:
            raise JobError("drop_last and pad_last are both set; choose one")
        stored = checked(pipeline)
        is_location = isinstance(data, str | os.PathLike | None)
        self._job: Job = {
            **PLAIN_JOB,
            "pipeline": stored,
            "location": (stored.data if data is None else data) if is_location else None,
            "table": None if is_location else table_of(data, image_field or "", label_field or ""),
            "classes": dict(classes or {}),
            "image_field": image_field or "",
            "label_field": label_field or "",
            "batch_size": batch_size or stored.batch_size,
            "shuffle": shuffle if shuffle is None else bool(shuffle),
            "weights": [] if weights is None else _weights(weights),
            "replacement": weights is not None if replacement is None else replacement,
            "repeats": repeats,
            "epoch_length": epoch_length,
            "last_batch": "LAST_BATCH_" + ("DROP" if drop_last else "PAD" if pad_last else "SHORT"),
            "on_error": on_error,
            "error_budget": error_budget,
        }
        route = Route(
            framework=framework_for(framework, device),
            device=device,
            coordinator=coordinator,
            security=security,
            timeout=timeout,
            prefetch=prefetch,
        )
        self._pipeline, self._map_batch = pipeline, map_batch
        self._sampled = None if sampler is None else SampledRows(sampler, bool(shuffle))
        self._sharing = Sharing(rank, world_size, stored.seed if seed is None else seed, sampler, route)
        self._feeds, self._epochs, self._agreement = Feeds(route), Epochs(rewind), self._sharing.agreement
        self._lengths: dict[tuple[Share, int], int | None] = {}
        self._open()

    def _open(self) -> None:
        """Lists the data, refuses what cannot work, and works ahead if the seed is known."""
        share, given_seed = self._sharing.share_so_far(), self._sharing.given_seed
        job = self._job | {"seed": given_seed or 0, "streamed": self._sampled is not None, **share._asdict()}
        with self._feeds.at(job, 0, end_epoch=0) as feed:
            self._info, self._checkpoint = feed.info, feed.checkpoint()
        listing, order = (self._checkpoint[name][:16] for name in ("manifest_digest", "order_digest"))
        terms = {"batch size": self.batch_size, "files or labels": listing, "drop_last": self.drop_last}
        own_orders = self._job["pipeline"].reads_one_shard
        self._sharing.offer(terms if own_orders else terms | {"seed": given_seed, "sampling": order})
        is_known = (given_seed is not None or not _seeds.has_source()) and not _accelerate.is_running()
        self._describe(share, given_seed or 0, self._next_start(), works_ahead=is_known)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in Loader.__init__.__annotations__ and name not in ("batch_size", "pipeline"):
            raise AttributeError(f"a loader's {name} cannot be changed; make a new loader")
        super().__setattr__(name, value)

    @property
    def pipeline(self) -> Pipeline:
        """A new one takes effect at the next loop."""
        return self._pipeline

    @pipeline.setter
    def pipeline(self, pipeline: Pipeline) -> None:
        self._job = self._job | {"pipeline": checked(pipeline)}
        self._pipeline = pipeline

    @property
    def batch_size(self) -> int:
        """A new one takes effect at the next loop. Give it on all ranks."""
        return int(self._job["batch_size"])

    @batch_size.setter
    def batch_size(self, batch_size: int) -> None:
        check_least(1, batch_size=batch_size or 0)
        self._job = self._job | {"batch_size": batch_size}
        self._sharing.offer({"batch size": self.batch_size})

    @property
    def drop_last(self) -> bool:
        return bool(self._job["last_batch"] == "LAST_BATCH_DROP")

    @property
    def rank(self) -> int:
        return self._sharing.share().rank

    @property
    def world_size(self) -> int:
        return self._sharing.share().world_size

    @property
    def seed(self) -> int:
        """The one that was given or restored, or else the one that the ranks take from torch."""
        return self._sharing.seed()

    def _order(self, share: Share, seed: int, start: Place, is_loop: bool = False) -> Order:
        job = self._job | {"seed": seed, **share._asdict()}
        if share.world_size > 1 and not self.drop_last and _accelerate.is_running():
            job["last_batch"] = "LAST_BATCH_FILL"
        if self._sampled is None:
            return Listed(job, start.epoch)
        self._sampled.check(share)
        samples = self._info["samples"]
        rows = self._sampled.listed(
            seed, start.epoch, job["batch_size"], samples, _AS_VERSION_1 in start.notes
        )
        if is_loop:
            self._sampled.forget()
        if rows is None:
            streamed = self._sampled.streamed(seed, start.epoch, samples, is_loop)
            return Streamed(job, start.epoch, self._sampled, streamed)
        return Listed(job | {"rows": rows}, start.epoch)

    def _describe(self, share: Share, seed: int, start: Place, works_ahead: bool = False) -> None:
        """Learns the length and the digests of the epoch that starts there."""
        order = self._order(share, seed, start)
        with order.open(self._feeds, 0, works_ahead) as feed:
            self._learn(order, feed, share)

    def _learn(self, order: Order, feed: Feed, share: Share) -> None:
        self._info, self._checkpoint = feed.info, order.checkpoint(feed)
        self._lengths[share, order.job["batch_size"]] = order.length(feed)

    def __iter__(self) -> Iterator[_Yielded]:
        return Loop(self)

    def _next_start(self) -> Place:
        if self._sampled and (epoch := _samplers.newly_set_epoch(self._sampled.sampler)) is not None:
            self.set_epoch(epoch)
        return self._epochs.upcoming(self._sharing.is_shared())

    def _read(self, start: Place) -> Batches:
        share = self._sharing.share()
        self._sharing.check_ranks(is_look=True)
        seed = self.seed
        order = self._order(share, seed, start, is_loop=True)
        stride = order.job["batch_size"] * share.world_size
        position, step = start.position + start.skipped * stride, None
        if start.skipped and start.skipped >= (self._lengths.get((share, self.batch_size)) or math.inf):
            return
        with ExitStack() as lent, _accelerate.progress() as progress:
            feed = lent.enter_context(order.open(self._feeds, position, works_ahead=True))
            self._learn(order, feed, share)
            self._check_rows(seed, start.epoch)
            notes = _notes({**start.notes, **self._checkpoint})
            for step, (batch, after, is_last) in enumerate(order.batches(feed, position)):
                if step == 1:
                    self._sharing.check_ranks(is_look=False)
                result = cast("_Yielded", batch) if self._map_batch is None else self._map_batch(batch)
                if is_last:
                    lent.close()
                    progress.end(remainder=(after - position) % stride)
                yield result, Place(start.epoch + 1) if is_last else Place(start.epoch, after, notes)
        if step is None and start.position:
            # With drop_last, more ranks than a checkpoint was taken with may fill no batch of its epoch.
            yield from self._read(Place(start.epoch + 1))

    def _check_rows(self, seed: int, epoch: int) -> None:
        if self._sampled is None or self._sampled.share is not None:
            return
        if not self._agreement.is_as_first(f"rows {seed} {epoch}", self._checkpoint["order_digest"]):
            raise JobError(
                "the ranks' samplers yield different rows, so the loader cannot share them out; if each yields "
                "only its rank's share, give it the attributes rank and num_replicas"
            )

    def __len__(self) -> int:
        """The batches of a whole epoch, which are as many on every rank."""
        share = self._sharing.share()
        if (share, self.batch_size) not in self._lengths:
            self._describe(share, self._checkpoint["seed"], self._epochs.upcoming(self._sharing.is_shared()))
        length = self._lengths[share, self.batch_size]
        if length is None:
            raise TypeError("the sampler has no length, so the loader has none")
        return length

    @property
    def epoch(self) -> int:
        """The epoch that the next loop runs, counted from 0."""
        return self._next_start().epoch

    def set_epoch(self, epoch: int) -> None:
        """Names the next loop's epoch. A position that `load_state_dict` has set in that epoch stays."""
        check_least(0, epoch=epoch)
        self._epochs.set_epoch(int(epoch), self._sharing.is_shared())

    def state_dict(self) -> dict[str, Any]:
        """The position after the last yielded batch: small, JSON-safe, alike on all ranks."""
        upcoming, seed = self._next_start(), self.seed
        if seed != self._checkpoint["seed"]:
            self._describe(self._sharing.share(), seed, upcoming)
        place = self._epochs.reached(self._agreement)
        state = self._checkpoint | {"epoch": place.epoch, "position": place.position, **place.notes}
        return state if place.position else state | {"pipeline_digest": self._job["pipeline"].digest}

    def load_state_dict(self, state: Mapping[str, Any], *, allow_pipeline_change: bool = False) -> None:
        """Makes the next loop go on from a `state_dict`, taken at any batch size and world size.

        A loader that was given no seed takes the state's.

        Raises:
            CheckpointError: If the dataset, the seed or the sampling differs, or the
                pipeline does and that is not allowed. The position then stays.
        """
        stored = json.dumps(state, default=repr)
        _native.Loader.check(stored, stored, False)
        given_seed = self._sharing.given_seed
        seed = state.get("seed") or 0 if given_seed is None else given_seed
        is_old = self._sampled is not None and ("seed" not in state or _AS_VERSION_1 in state)
        place = Place(state["epoch"], state["position"], {_AS_VERSION_1: True} if is_old else {})
        share = self._sharing.share_so_far()
        order = self._order(share, seed, place)
        with order.open(self._feeds, 0, works_ahead=False) as feed:
            stored, current = feed.client.upgraded(stored), order.checkpoint(feed)
            if self._sampled is not None and place.position == 0:
                # Between epochs, the sampler had not been asked for this one's rows yet.
                current["order_digest"] = state["order_digest"]
            _native.Loader.check(stored, json.dumps(current), allow_pipeline_change)
            is_at_end = order.is_at_end(feed, place.position)
            self._learn(order, feed, share)
        self._sharing.settled_seed = seed
        if (windowed_epoch := json.loads(stored).get("windowed_epoch")) != self._job.get("windowed_epoch"):
            self._job = self._job | {"windowed_epoch": windowed_epoch}
            self._describe(share, seed, place)
        notes = _notes({**place.notes, **self._checkpoint})
        self._epochs.restore(Place(place.epoch + 1) if is_at_end else replace(place, notes=notes))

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

    @property
    def worker_init_fn(self) -> _accelerate.Origin | None:
        """There are no worker processes. Accelerate finds its way back to the loader by this."""
        return _accelerate.origin(self, None)

    @cached_property
    def _targets(self) -> list[int]:
        return self._feeds.labels()

    def stats(self) -> Stats:
        """How long the trainer has waited, and which stage is the limit."""
        return self._feeds.stats()

    def close(self) -> None:
        """Ends the job, as dropping the loader and exiting do. Batches stay usable."""
        self._agreement.leave()
        self._feeds.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> NoReturn:
        raise TypeError("a loader cannot be pickled; pickle its pipeline and its state_dict")


def _notes(checkpoint: Mapping[str, Any]) -> dict[str, Any]:
    """What stays with a place, since another loop may run meanwhile with other rows or another pipeline."""
    return {
        key: checkpoint[key]
        for key in ("order_digest", "pipeline_digest", _AS_VERSION_1)
        if key in checkpoint
    }


def _weights(weights: ArrayLike) -> list[float]:
    array = np.asarray(weights, np.float64)
    if array.ndim != 1 or not array.size:
        raise JobError(f"weights has the shape {array.shape}; give one for each sample")
    return list(array.tolist())

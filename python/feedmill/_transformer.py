"""Runs a pipeline on images that the caller holds."""

from __future__ import annotations

import os
import threading
import weakref
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Literal

from . import _native
from ._batch import Batch
from ._delivery import framework_for
from ._errors import JobError
from ._feeds import Route, check_least, check_on_error, close
from ._pipeline import Pipeline, checked
from ._security import Security

if TYPE_CHECKING:
    from typing_extensions import Self

Encoded = bytes | bytearray | memoryview


class Transformer:
    """Takes the content of image files, and gives a `Batch`. Threads may share one.

    It serves inference, and data that the cluster cannot reach. The arguments are
    those of `Loader`.

    Args:
        on_error: With "skip", an image that cannot be decoded gives a black row that
            `Batch.valid` marks as false, and `Batch.skipped` has the cause.
    """

    def __init__(
        self,
        pipeline: Pipeline,
        *,
        seed: int | None = None,
        framework: Literal["numpy", "torch", "jax"] | None = None,
        device: Any = None,
        on_error: Literal["fail", "skip"] = "fail",
        coordinator: str | None = None,
        security: Security | None = None,
        timeout: float | None = None,
    ) -> None:
        check_on_error(on_error)
        check_least(0, seed=seed)
        self.pipeline, self._skip = pipeline, on_error == "skip"
        route = Route(
            framework=framework_for(framework, device),
            device=device,
            coordinator=coordinator,
            security=security,
            timeout=timeout,
        )
        self._delivery, self._delivering = route.delivery(), threading.Lock()
        stored = checked(pipeline)
        self._client = _native.Transformer(stored, seed, route.settings(stored, self._delivery))
        self._close = weakref.finalize(self, close, self._client, self._delivery, os.getpid())

    def __call__(
        self,
        images: Encoded | Iterable[Encoded],
        labels: Iterable[int] | None = None,
        *,
        position: int | None = None,
        epoch: int = 0,
    ) -> Batch:
        """Gives one row for each image. A single image gives a batch of one.

        Args:
            images: Up to 65,536 files, and 120 MiB in all.
            labels: One for each image. Without them, an output of labels holds -1.
            position, epoch: Fix the random draws, as those of a loader's samples from
                that position on. By default, positions count on from call to call.
        """
        check_least(0, position=position, epoch=epoch)
        if epoch and position is None:
            raise JobError("epoch is given without position; give both")
        files = [images] if isinstance(images, bytes | bytearray | memoryview | str) else list(images)
        start = None if position is None else (epoch, position)
        given = [] if labels is None else list(labels)
        received = self._client.transform(list(map(_content, files)), given, start, self._skip)
        with self._delivering:
            return self._delivery.stage(received)()

    def close(self) -> None:
        """Lets go of the cluster, as dropping it and exiting do. Batches stay usable."""
        self._close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def _content(image: Any) -> bytes:
    if isinstance(image, bytes):
        return image
    try:
        return bytes(memoryview(image))
    except TypeError:
        raise TypeError(
            f"an image is {type(image).__name__}; give a file's content, such as Path.read_bytes()"
        ) from None

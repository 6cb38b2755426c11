"""What a loader tells about itself, partly in the shapes that a DataLoader has."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ._loader import Loader


@dataclass(frozen=True)
class Stats:
    """What a loader has done since it was opened. Times are in seconds."""

    batches: int
    samples: int
    """Valid rows."""
    elapsed: float
    waited: float
    """The part of `elapsed` that the caller spent waiting for batches."""
    limit: str
    """It is "trainer" if that waited under 5% of the time, or else the longest stage."""
    stages: dict[str, float]
    """Where batches spent their time, summed over the many that travel at once: `queued`
    for a worker's memory, `prepare` on a worker, `transfer`, and `look_up` on the client."""
    ready: int
    """Batches that wait for the caller now."""
    retries: int
    bad_samples: int
    """Different files that were skipped."""


@dataclass(frozen=True)
class DatasetView:
    """What scripts read from an `ImageFolder`. The samples come only in batches."""

    _loader: Loader[Any]

    def __len__(self) -> int:
        return self._loader._info["samples"]

    @property
    def targets(self) -> list[int]:
        """Every sample's label, or -1 where it has none."""
        return self._loader._targets

    @property
    def classes(self) -> list[str]:
        """The class names in the order of their labels."""
        return list(self.class_to_idx)

    @property
    def class_to_idx(self) -> dict[str, int]:
        """The label of each class name."""
        classes = self._loader._info["classes"]
        return dict(sorted(classes.items(), key=lambda item: item[1]))


@dataclass(frozen=True)
class SamplerView:
    """What scripts use of a `DistributedSampler`."""

    _loader: Loader[Any]

    def __len__(self) -> int:
        """The most samples that one rank gets in an epoch."""
        return len(range(0, self._loader._info["epoch_length"], self._loader.world_size))

    def set_epoch(self, epoch: int) -> None:
        """The same as the loader's `set_epoch`."""
        self._loader.set_epoch(epoch)

"""Finds out which share of each epoch this process takes, and which GPU is its own."""

import os
import sys
from typing import Any, NamedTuple

from ._errors import JobError

_LOCAL_RANKS = ("LOCAL_RANK", "SLURM_LOCALID", "OMPI_COMM_WORLD_LOCAL_RANK")


class Share(NamedTuple):
    rank: int
    world_size: int


ALONE = Share(0, 1)


def resolve(rank: int | None, world_size: int | None, framework: str) -> Share | None:
    """Fills in whichever of `rank` and `world_size` is not given, or gives None if that is not possible yet."""
    if rank is not None and world_size is not None:
        return Share(rank, world_size)
    if world_size == 1:
        return ALONE
    found = _of_this_process(framework)
    if world_size not in (None, found.world_size) or (rank or 0) >= found.world_size:
        return None
    return Share(found.rank if rank is None else rank, found.world_size)


def unknown(rank: int | None, world_size: int | None) -> JobError:
    if rank is None:
        return JobError(f"world_size is {world_size}, and the rank is unknown; give it too")
    return JobError(f"rank is {rank}, and the world size is unknown or no larger; give it too")


def process_group() -> Any:
    """The module `torch.distributed`, if it has a process group."""
    group = sys.modules.get("torch.distributed")
    return group if group is not None and group.is_available() and group.is_initialized() else None


def process_number() -> int:
    """This process's rank in the process group, whichever share its loaders take. 0 without a group."""
    group = process_group()
    return int(group.get_rank()) if group else 0


def own_gpu() -> int:
    """The CUDA device that this process trains on, as far as it has said. Past the last, it wraps around."""
    cuda = sys.modules.get("torch.cuda")
    # Device 0 is current until a script chooses one, so it tells nothing.
    if cuda is not None and cuda.is_initialized() and cuda.current_device() > 0:
        return int(cuda.current_device())
    if "LOCAL_RANK" not in os.environ and os.environ.get("SLURM_NTASKS", "1") == "1" and process_group():
        # These ranks were spawned by the script, so a launcher's number is the same for all.
        return int(os.environ.get("OMPI_COMM_WORLD_LOCAL_RANK") or process_number())
    local_rank = next(filter(None, map(os.environ.get, _LOCAL_RANKS)), 0)
    return max(int(local_rank), 0)


def _of_this_process(framework: str) -> Share:
    if group := process_group():
        return Share(group.get_rank(), group.get_world_size())
    if "RANK" in os.environ and "WORLD_SIZE" in os.environ:
        return Share(int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"]))
    if framework == "jax":
        return Share(sys.modules["jax"].process_index(), sys.modules["jax"].process_count())
    return ALONE

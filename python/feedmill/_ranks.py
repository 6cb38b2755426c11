"""Finds out which share of each epoch this process takes, and which GPU is its own."""

import os
import sys

from ._errors import JobError


def resolve(rank: int | None, world_size: int | None, framework: str) -> tuple[int, int]:
    """Fills in whichever of `rank` and `world_size` is not given."""
    if rank is not None and world_size is not None:
        return rank, world_size
    if world_size == 1:
        return 0, 1
    found_rank, found_size = _of_this_process(framework)
    if world_size not in (None, found_size):
        raise JobError(f"world_size is {world_size}, and the rank is unknown; give it too")
    return found_rank if rank is None else rank, found_size


def own_gpu() -> int:
    """The number, among all the machine's GPUs, of the one that this rank trains on."""
    local_rank = int(os.environ.get("LOCAL_RANK") or 0)
    visible = [each.strip() for each in os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",")]
    return int(visible[local_rank % len(visible)]) if all(map(str.isdecimal, visible)) else max(local_rank, 0)


def _of_this_process(framework: str) -> tuple[int, int]:
    group = sys.modules.get("torch.distributed")
    if group is not None and group.is_available() and group.is_initialized():
        return group.get_rank(), group.get_world_size()
    # Without this, a loader made before init_process_group would give every rank the same.
    if "RANK" in os.environ and "WORLD_SIZE" in os.environ:
        return int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    if framework == "jax":
        return sys.modules["jax"].process_index(), sys.modules["jax"].process_count()
    return 0, 1

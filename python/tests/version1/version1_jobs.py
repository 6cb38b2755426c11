"""The jobs behind `checkpoints.json`, and what is recorded of their batches."""

import hashlib
from pathlib import Path

import feedmill
import torch
from torch.utils.data import DistributedSampler, RandomSampler

HERE = Path(__file__).parent


class Backwards:
    """A sampler without a length."""

    def __iter__(self):
        return reversed(range(14))


def cases():
    """Each job's pipeline, data and options, by its name."""
    return {
        "folders": ("train.json", "folders", {}),
        "given seed": ("train.json", "folders", {"seed": 3}),
        "pipeline's seed": ("seeded.pb", "folders", {}),
        "manifest": ("train.json", "folders.manifest", {"drop_last": True}),
        "list": ("captions.json", "list.csv", {}),
        "list's manifest": ("captions.json", "list.manifest", {}),
        "tar": ("cutmix.json", "shard.tar", {}),
        "tar's manifest": ("train.json", "shard.manifest", {}),
        "parquet": ("train.json", "rows.parquet", {}),
        "parquet's manifest": ("captions.json", "rows.manifest", {}),
        "second rank": ("train.json", "folders", {"rank": 1, "world_size": 2, "pad_last": True}),
        "weights": ("train.json", "folders", {"weights": range(14), "repeats": 2, "epoch_length": 20}),
        "sampler": ("train.json", "folders", {"sampler": RandomSampler(range(14))}),
        "sampler's generator": (
            "train.json",
            "folders",
            {"sampler": RandomSampler(range(14), generator=torch.Generator().manual_seed(5))},
        ),
        "distributed sampler": (
            "train.json",
            "folders",
            {"sampler": DistributedSampler(range(14), 2, 1), "rank": 1, "world_size": 2},
        ),
        "rows with shuffle": ("train.json", "folders", {"sampler": list(range(1, 14)), "shuffle": True}),
        "sampler without a length": ("train.json", "folders", {"sampler": Backwards()}),
    }


def open_loader(name):
    pipeline, data, options = cases()[name]
    return feedmill.Loader(feedmill.Pipeline.load(HERE / pipeline), HERE / data, 3, prefetch=2, **options)


def record(batches):
    """For each batch, its rows and a hash of all its outputs."""
    records = []
    for batch in batches:
        content = b"".join(
            repr(each).encode() if isinstance(each, list) else each.tobytes() for each in batch
        )
        records.append(f"{batch.ids.tolist()} {hashlib.sha256(content).hexdigest()[:16]}")
    return records

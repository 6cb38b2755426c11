"""One script on an `ImageFolder`, with torch's DataLoader and with Feedmill's in its place."""

from collections.abc import Callable
from functools import partial
from typing import Any

import feedmill
import torch
from consumer import Batches, consume
from harness import CORES, Result
from interfaces import TIMEOUT_SECONDS, endless
from rows import MEAN, SIZE, STD, Trial
from torchvision import datasets, transforms
from torchvision.transforms import v2


def script(trial: Trial, make_loader: Callable[..., Any]) -> Result:
    """Each epoch is a loop of its own, so the rate includes the start of each."""
    steps = [transforms.RandomResizedCrop(SIZE), transforms.RandomHorizontalFlip(), transforms.ToTensor()]
    transform = transforms.Compose([*steps, transforms.Normalize(MEAN, STD)])

    def batches() -> Batches:
        dataset = datasets.ImageFolder(trial.data, transform)
        mix = v2.RandomChoice([kind(num_classes=1000) for kind in (v2.MixUp, v2.CutMix)])
        loader = make_loader(
            dataset,
            trial.row.batch_size,
            shuffle=True,
            drop_last=True,
            num_workers=CORES,
            persistent_workers=True,
            pin_memory=trial.device == "cuda",
            collate_fn=partial(mixed, mix) if trial.row.collates else None,
        )
        for batch in endless(loader):
            yield [tensor.to(trial.device, non_blocking=True) for tensor in batch]

    return consume(trial, batches(), in_torch=True, stride=CORES)


def mixed(mix: Callable[..., Any], items: list[Any]) -> Any:
    return mix(*torch.utils.data.default_collate(items))


def stock(trial: Trial) -> Result:
    return script(trial, torch.utils.data.DataLoader)


def drop_in(trial: Trial) -> Result:
    return drop_in_host(trial, device=trial.device)


def drop_in_host(trial: Trial, **options: Any) -> Result:
    options |= {"coordinator": trial.coordinator, "timeout": TIMEOUT_SECONDS}
    return script(trial, partial(feedmill.DataLoader, **options))

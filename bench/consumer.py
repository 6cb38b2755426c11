"""The loop that takes any loader's batches, with or without a training step."""

import itertools
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from functools import cache
from pathlib import Path
from typing import Any

from harness import Result, measure
from inputs import find_images
from rows import Trial

Batches = Generator[Any, None, None]
"""Endless. Its first step opens the loader, and each batch starts with its images."""
PUSHED_FILES = 2048


def consume(trial: Trial, batches: Batches, in_torch: bool = False, stride: int = 1) -> Result:
    with closing(batches):
        if trial.row.trains:
            return train(trial, batches)
        synchronize = finisher(trial.device) if in_torch else lambda: None
        window = trial.window * trial.row.ranks if trial.row.way in ("numpy", "device") else 0
        sizes = (len(batch[0]) for batch in batches)
        return measure(sizes, trial.seconds, trial.runs, synchronize, stride, window)


def finisher(device: str) -> Callable[[], None]:
    """Waits for the consumer's stream alone, since loaders work ahead on others."""
    import torch

    return torch.cuda.current_stream().synchronize if device == "cuda" else lambda: None


def pushed_batches(trial: Trial) -> Iterator[list[bytes]]:
    files = itertools.cycle([path.read_bytes() for path in find_images(Path(trial.data))[:PUSHED_FILES]])
    return (list(itertools.islice(files, trial.row.batch_size)) for _ in itertools.count())


def train(trial: Trial, batches: Batches) -> Result:
    """A wait lasts from the end of one step on the device until the next batch is there and normalised."""
    step, finish = resnet_step(trial.device, trial.row.batch_size), finisher(trial.device)
    waits: list[tuple[float, float]] = []

    def batch_sizes() -> Iterator[int]:
        while True:
            asked = time.time()
            images, labels = next(batches)
            finish()
            waits.append((asked, time.time() - asked))
            step(images, labels)
            finish()
            yield len(images)

    result = measure(batch_sizes(), trial.seconds, trial.runs)
    timed = sorted(wait for asked, wait in waits if asked >= result["started_at"])
    return {
        **result,
        "first_batch_seconds": waits[0][1],
        "median_wait_seconds": timed[len(timed) // 2],
        "p99_wait_seconds": timed[len(timed) * 99 // 100],
        "waiting": sum(timed) / (result["ended_at"] - result["started_at"]),
    }


def no_loader(trial: Trial) -> Result:
    """A loader on the same GPU also slows the step itself, which this shows."""
    return train(
        trial, (batch for batch in itertools.repeat(made_up_batch(trial.device, trial.row.batch_size)))
    )


def made_up_batch(device: str, rows: int) -> tuple[Any, Any]:
    import torch

    return torch.randn(rows, 3, 224, 224, device=device).half(), torch.randint(1000, (rows,), device=device)


@cache
def resnet_step(device: str, rows: int) -> Callable[[Any, Any], None]:
    import torch
    from torchvision.models import resnet50

    torch.backends.cudnn.benchmark = True
    model = resnet50().to(device, memory_format=torch.channels_last)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)

    def step(images: Any, labels: Any) -> None:
        images = images.to(
            torch.bfloat16 if device == "cuda" else torch.float32, memory_format=torch.channels_last
        )
        with torch.autocast(device, torch.bfloat16, enabled=device == "cuda"):
            loss = torch.nn.functional.cross_entropy(model(images), labels.to(device))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()

    step(*made_up_batch(device, rows))
    return step

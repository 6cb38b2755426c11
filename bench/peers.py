"""The ImageNet training recipe in DALI and in PyTorch's DataLoader, each at its best."""

import itertools
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from harness import RUNS, SECONDS, Rate, measure

MEAN = (0.485, 0.456, 0.406)
STD = (0.229, 0.224, 0.225)
SIZE = 224
SWEEP_SECONDS = 1.0


@dataclass(frozen=True)
class DaliSetting:
    threads: int
    hw_decoder_load: float
    on_gpu: bool = field(default=True, repr=False)


DALI_SETTINGS = [DaliSetting(*pair) for pair in itertools.product((4, 8, 16), (0.65, 0.8, 0.9, 1.0))]

# Takes the encoded files, their labels and the decoder's options, and gives a pipeline's outputs.
DaliRecipe = Callable[[Any, Any, dict[str, Any]], tuple[Any, ...]]


def dali_normalize(images: Any, **options: Any) -> Any:
    from nvidia.dali import fn, types

    mean, std = ([255 * value for value in values] for values in (MEAN, STD))
    return fn.crop_mirror_normalize(images, mean=mean, std=std, dtype=types.FLOAT16, **options)


def dali_training_recipe(files: Any, labels: Any, decoder: dict[str, Any]) -> tuple[Any, ...]:
    """The fused crop decoder, then normalised f16 NCHW images that stay on the GPU."""
    from nvidia.dali import fn

    images = fn.resize(fn.decoders.image_random_crop(files, **decoder), size=[SIZE, SIZE])
    return dali_normalize(images, mirror=fn.random.coin_flip()), labels


def dali_pipeline(
    data: Path, batch_size: int, setting: DaliSetting, recipe: DaliRecipe = dali_training_recipe
) -> Any:
    from nvidia.dali import fn, pipeline_def

    def graph() -> tuple[Any, ...]:
        files, labels = fn.readers.file(file_root=str(data), random_shuffle=True, name="reader")
        decoder = {
            "device": "mixed",
            "hw_decoder_load": setting.hw_decoder_load,
            # What DALI's own ResNet example reserves for ImageNet, so that it never reallocates.
            "preallocate_width_hint": 5980,
            "preallocate_height_hint": 6430,
        }
        return recipe(files, labels, decoder if setting.on_gpu else {})

    define = pipeline_def(graph, enable_conditionals=recipe is not dali_training_recipe)
    device = 0 if setting.on_gpu else None
    pipeline = define(
        batch_size=batch_size, num_threads=setting.threads, device_id=device, prefetch_queue_depth=3
    )
    pipeline.build()
    return pipeline


def best_dali(
    data: Path,
    batch_size: int,
    recipe: DaliRecipe = dali_training_recipe,
    seconds: float = SECONDS,
    runs: int = RUNS,
    settings: list[DaliSetting] = DALI_SETTINGS,
) -> tuple[DaliSetting, Rate]:
    """Sweeps the settings with short runs, and then times the best one in full."""

    def rate(setting: DaliSetting, seconds: float, runs: int) -> Rate:
        pipeline = dali_pipeline(data, batch_size, setting, recipe)
        measured = measure((len(pipeline.run()[0]) for _ in itertools.count()), seconds, runs)
        print(f"  DALI, {setting}: {measured}", flush=True)
        return measured

    best = max(settings, key=lambda setting: len(settings) == 1 or rate(setting, SWEEP_SECONDS, 1).median)
    return best, rate(best, seconds, runs)


def dali_batches(
    data: Path, batch_size: int, setting: DaliSetting, recipe: DaliRecipe = dali_training_recipe
) -> Iterator[tuple[Any, Any]]:
    """Endless torch tensors: images on the GPU, and labels."""
    from nvidia.dali.plugin.pytorch import DALIGenericIterator

    pipeline = dali_pipeline(data, batch_size, setting, recipe)
    for (batch,) in DALIGenericIterator([pipeline], ["images", "labels"]):
        yield batch["images"], batch["labels"].squeeze(-1).long()


def data_loader_batches(data: Path, batch_size: int, device: str) -> Iterator[tuple[Any, Any]]:
    """Endless torch tensors on `device`. A worker for each core makes 8-bit images; the device normalises."""
    import torch
    from torch.utils.data import DataLoader
    from torchvision import datasets, transforms

    steps = [transforms.RandomResizedCrop(SIZE), transforms.RandomHorizontalFlip(), transforms.PILToTensor()]
    dataset = datasets.ImageFolder(data, transforms.Compose(steps))
    # One long epoch spares the workers a pause every 20,000 images.
    sampler = torch.utils.data.RandomSampler(dataset, num_samples=1 << 40)
    workers = len(os.sched_getaffinity(0))
    loader = DataLoader(dataset, batch_size, sampler=sampler, num_workers=workers, pin_memory=device != "cpu")
    mean, std = (255 * torch.tensor(values, device=device).view(3, 1, 1) for values in (MEAN, STD))
    for images, labels in loader:
        images = images.to(device, non_blocking=True)
        yield ((images - mean) / std).half(), labels.to(device, non_blocking=True)

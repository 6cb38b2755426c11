"""DALI on each row's input. Its batches stay on the GPU, unless ours go to the host."""

import gc
import itertools
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from consumer import Batches, consume, pushed_batches
from dali_recipes import RECIPES
from harness import Result
from inputs import CAMERA_SIZE
from nvidia.dali import backend, fn, pipeline_def
from rows import Trial

# Room for any of the photos, so that the hardware decoder never reallocates.
PHOTO_SIZE = (2048, 2048)


def read(trial: Trial, rank: int) -> Any:
    options = {"random_shuffle": trial.row.recipe != "val", "shard_id": rank, "num_shards": trial.row.ranks}
    if trial.row.data == "tar":
        shards = sorted(map(str, Path(trial.data).iterdir()))
        return fn.readers.webdataset(paths=shards, ext=["jpg", "cls"], **options)
    return fn.readers.file(file_root=trial.data, **options)


def build(trial: Trial, source: Callable[[], Any], to_host: bool = False, depth: int = 3) -> Any:
    on_gpu, (width, height) = (
        trial.device == "cuda",
        CAMERA_SIZE if trial.row.data == "camera" else PHOTO_SIZE,
    )
    decoder = {
        "device": "mixed",
        "hw_decoder_load": trial.dali.hw_decoder_load,
        "preallocate_width_hint": width,
        "preallocate_height_hint": height,
    }
    recipe = RECIPES[trial.row.recipe]

    def graph() -> tuple[Any, ...]:
        files, labels = source()
        outputs = recipe(files, labels, decoder if on_gpu else {})
        return tuple([output.cpu() if to_host and on_gpu else output for output in outputs])

    define = pipeline_def(graph, enable_conditionals=trial.row.recipe in ("deit", "simclr"))
    pipeline = define(
        batch_size=trial.row.batch_size,
        num_threads=trial.dali.threads,
        device_id=0 if on_gpu else None,
        prefetch_queue_depth=depth,
    )
    pipeline.build()
    return pipeline


def timed(trial: Trial, batches: Batches, in_torch: bool = False) -> Result:
    try:
        return {**consume(trial, batches, in_torch), "setting": vars(trial.dali)}
    finally:
        gc.collect()
        # Without a GPU, there is no pool.
        with suppress(RuntimeError):
            backend.ReleaseUnusedMemory()


def pipeline_batches(trial: Trial, to_host: bool) -> Batches:
    ranks = trial.row.ranks
    trial = replace(trial, dali=replace(trial.dali, threads=max(trial.dali.threads // ranks, 2)))
    pipelines = [build(trial, lambda rank=rank: read(trial, rank), to_host) for rank in range(ranks)]  # type: ignore[misc]
    for pipeline in itertools.cycle(pipelines):
        yield pipeline.run()


def dali(trial: Trial) -> Result:
    return timed(trial, pipeline_batches(trial, to_host=False))


def dali_to_host(trial: Trial) -> Result:
    return timed(trial, pipeline_batches(trial, to_host=True))


def dali_push(trial: Trial) -> Result:
    """A single image is fed when it is asked for, and comes back to the host. Batches are prefetched."""
    arrays = ([np.frombuffer(file, np.uint8) for file in files] for files in pushed_batches(trial))

    def batches() -> Batches:
        if trial.row.batch_size == 1:
            pipeline = build(
                trial, lambda: (fn.external_source(name="files"), fn.random.coin_flip()), True, 1
            )
            for files in arrays:
                pipeline.feed_input("files", files)
                yield pipeline.run()
        pipeline = build(trial, lambda: (fn.external_source(lambda: next(arrays)), fn.random.coin_flip()))
        while True:
            yield pipeline.run()

    return timed(trial, batches())


def torch_batches(trial: Trial) -> Batches:
    from nvidia.dali.plugin.pytorch import DALIGenericIterator

    for (batch,) in DALIGenericIterator([build(trial, lambda: read(trial, 0))], ["images", "labels"]):
        yield batch["images"], batch["labels"].squeeze(-1).long().to(trial.device, non_blocking=True)


def dali_torch(trial: Trial) -> Result:
    return timed(trial, torch_batches(trial), in_torch=True)


def dali_timm(trial: Trial) -> Result:
    """DALI has neither random erasing nor MixUp, so timm does them on DALI's device, as in its own training."""
    from timm.data import Mixup
    from timm.data.random_erasing import RandomErasing

    erase = RandomErasing(0.25, mode="pixel", device=trial.device)
    mix = Mixup(mixup_alpha=0.8, cutmix_alpha=1.0, label_smoothing=0.1, num_classes=1000)
    return timed(
        trial, (mix(erase(images), labels) for images, labels in torch_batches(trial)), in_torch=True
    )

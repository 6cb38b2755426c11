"""The recipes in torchvision."""

import io

import torch
from consumer import Batches, consume, pushed_batches
from harness import CORES, Result
from PIL import Image
from rows import MEAN, SIZE, STD, Trial
from torchvision import datasets, transforms


def data_loader(trial: Trial) -> Result:
    """A worker for each core makes 8-bit images. Unless those are the result, the device normalises them."""
    row = trial.row
    normalizes = row.recipe != "train-u8"

    def batches() -> Batches:
        crop = transforms.RandomResizedCrop(32 if row.recipe == "train-32" else SIZE)
        steps = transforms.Compose([crop, transforms.RandomHorizontalFlip(), transforms.PILToTensor()])
        dataset = datasets.ImageFolder(trial.data, steps)
        # One long epoch spares the workers a pause at the end of each.
        sampler = torch.utils.data.RandomSampler(dataset, num_samples=1 << 40)
        pins = normalizes and trial.device == "cuda"
        loader = torch.utils.data.DataLoader(
            dataset, row.batch_size, sampler=sampler, num_workers=CORES, pin_memory=pins
        )
        if not normalizes:
            yield from loader
        mean, std = (255 * torch.tensor(values, device=trial.device).view(3, 1, 1) for values in (MEAN, STD))
        for batch in loader:
            images, labels = (tensor.to(trial.device, non_blocking=True) for tensor in batch)
            yield ((images - mean) / std).half(), labels

    return consume(trial, batches(), in_torch=normalizes, stride=CORES)


def pillow(trial: Trial) -> Result:
    """The validation recipe on one image at a time, in the caller's thread."""
    geometry = [transforms.Resize(256), transforms.CenterCrop(SIZE)]
    steps = transforms.Compose([*geometry, transforms.ToTensor(), transforms.Normalize(MEAN, STD)])
    threads, files = torch.get_num_threads(), pushed_batches(trial)
    # Waking other threads costs more than it saves on one image.
    torch.set_num_threads(1)
    try:
        return consume(trial, ([[steps(Image.open(io.BytesIO(file)).convert("RGB"))]] for (file,) in files))
    finally:
        torch.set_num_threads(threads)

"""Times how long a ResNet-50 training step waits for data from Feedmill, DataLoader and DALI.

    pip install .
    python bench/resnet_wait.py --data PHOTOS

A wait lasts from the end of one step on the GPU until the next batch is there and normalised. A loader on the
same GPU also slows the step itself, so compare each rate with that of a batch that is already there.
"""

import itertools
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from harness import copy_photos, measure
from peers import SIZE, DaliSetting, dali_batches, data_loader_batches
from python_rate import coordinator_for, endless, open_loader, parser_for
from torchvision.models import resnet50

SECONDS = 8.0


class Trainer:
    def __init__(self, device: str) -> None:
        torch.backends.cudnn.benchmark = True
        self.device = device
        self.dtype = torch.bfloat16 if device == "cuda" else torch.float32
        self.model = resnet50().to(device, memory_format=torch.channels_last)
        self.optimizer = torch.optim.SGD(self.model.parameters(), lr=0.01, momentum=0.9)

    def finish(self) -> None:
        """Waits for the trainer's stream alone, since loaders work ahead on others."""
        if self.device == "cuda":
            torch.cuda.current_stream().synchronize()

    def step(self, images: torch.Tensor, labels: torch.Tensor) -> None:
        images = images.to(self.dtype, memory_format=torch.channels_last)
        with torch.autocast(self.device, torch.bfloat16, enabled=self.device == "cuda"):
            loss = torch.nn.functional.cross_entropy(self.model(images), labels.to(self.device))
        self.optimizer.zero_grad()
        loss.backward()
        self.optimizer.step()
        self.finish()

    def report(self, name: str, batches: Iterator[Any], seconds: float) -> None:
        waited = 0.0
        # The time and the wait so far, at the end of the warm-up and at the end of the run.
        marks: list[tuple[float, float]] = []

        def batch_sizes() -> Iterator[int]:
            nonlocal waited
            while True:
                started = time.perf_counter()
                images, labels = next(batches)
                self.finish()
                waited += time.perf_counter() - started
                self.step(images, labels)
                yield len(images)

        rate = measure(batch_sizes(), seconds, 1, lambda: marks.append((time.perf_counter(), waited)))
        (start, waited_before), (end, _) = marks
        print(f"{name}: waits {(waited - waited_before) / (end - start):.1%} of the time; {rate}", flush=True)


def main() -> None:
    parser = parser_for(__doc__, SECONDS)
    parser.add_argument("--dali-threads", type=int, default=8)
    parser.add_argument("--dali-hw-decoder-load", type=float, default=0.8)
    args = parser.parse_args()
    trainer, batch_size = Trainer(args.device), args.batch_size

    images = torch.randn(batch_size, 3, SIZE, SIZE, device=args.device).half()
    labels = torch.randint(1000, (batch_size,), device=args.device)
    trainer.report("No loader", itertools.repeat((images, labels)), args.seconds / 2)
    with tempfile.TemporaryDirectory() as scratch:
        data = copy_photos(args.data, Path(scratch), args.files)
        with (
            coordinator_for(data) as coordinator,
            open_loader(args, data, coordinator, args.device) as loader,
        ):
            trainer.report("Feedmill", endless(loader), args.seconds)
        trainer.report("DataLoader", data_loader_batches(data, batch_size, args.device), args.seconds)
        if args.device == "cuda":
            setting = DaliSetting(args.dali_threads, args.dali_hw_decoder_load)
            trainer.report(f"DALI, {setting}", dali_batches(data, batch_size, setting), args.seconds)


if __name__ == "__main__":
    main()

"""Trains a small network with Lightning, whose checkpoints then hold the loader's position too.

python examples/train_lightning.py /data/imagenet/train /data/imagenet/val
"""

import argparse
from pathlib import Path

import feedmill
import lightning
import torch
from torch import nn

HERE = Path(__file__).parent


class Classifier(lightning.LightningModule):
    def __init__(self, args: argparse.Namespace) -> None:
        super().__init__()
        self.args = args
        features = [nn.Conv2d(3, 32, 16, stride=16), nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten()]
        self.network = nn.Sequential(*features, nn.Linear(32, args.classes))

    # Lightning calls these two once each rank has its device.
    def train_dataloader(self) -> feedmill.Loader:
        pipeline = feedmill.Pipeline.load(HERE / "imagenet-train.json")
        return feedmill.Loader(
            pipeline, self.args.train, self.args.batch_size, device=self.device, drop_last=True
        )

    def val_dataloader(self) -> feedmill.Loader:
        pipeline = feedmill.Pipeline.load(HERE / "imagenet-val.json")
        return feedmill.Loader(pipeline, self.args.val, self.args.batch_size, device=self.device)

    def training_step(self, batch: feedmill.Batch) -> torch.Tensor:
        images, labels = batch
        return nn.functional.cross_entropy(self.network(images.float()), labels)

    def validation_step(self, batch: feedmill.Batch) -> None:
        right = self.network(batch["images"]).argmax(1) == batch["labels"]
        for name, rows in {"right": right & batch.valid, "samples": batch.valid}.items():
            self.log(name, rows.sum().float(), reduce_fx="sum", sync_dist=True, batch_size=1)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.AdamW(self.parameters())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train")
    parser.add_argument("val")
    parser.add_argument("--classes", type=int, default=1000)
    parser.add_argument("--batch-size", type=int, default=256)
    parser.add_argument("--epochs", type=int, default=10)
    parser.add_argument("--resume", metavar="CHECKPOINT")
    args = parser.parse_args()

    trainer = lightning.Trainer(max_epochs=args.epochs, logger=False)
    trainer.fit(Classifier(args), ckpt_path=args.resume)
    right, samples = (int(trainer.callback_metrics[name]) for name in ("right", "samples"))
    trainer.print(f"after {trainer.global_step} steps: {right} of {samples} right")


if __name__ == "__main__":
    main()

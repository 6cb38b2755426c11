"""Trains a ResNet with DDP, and resumes from its checkpoint on any number of ranks.

torchrun --nproc-per-node 8 examples/train_resnet.py /data/imagenet/train /data/imagenet/val
"""

import argparse
import os
from pathlib import Path

import feedmill
import torch
import torch.distributed as dist
from torchvision import models
from torchvision import transforms as T


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train")
    parser.add_argument("val")
    parser.add_argument("--model", default="resnet50")
    parser.add_argument("--size", type=int, default=224)
    parser.add_argument("--batch-size", type=int, default=256)
    parser.add_argument("--epochs", type=int, default=90)
    parser.add_argument("--checkpoint", type=Path, default=Path("checkpoint.pt"))
    parser.add_argument("--save-every", type=int, default=1000, metavar="STEPS")
    return parser.parse_args()


def open_loaders(args: argparse.Namespace, device: torch.device) -> tuple[feedmill.Loader, feedmill.Loader]:
    normalize = [T.ToTensor(), T.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])]
    augment = T.Compose([T.RandomResizedCrop(args.size), T.RandomHorizontalFlip(), *normalize])
    centre = T.Compose([T.Resize(args.size * 8 // 7), T.CenterCrop(args.size), *normalize])

    pipeline = feedmill.Pipeline.from_torchvision(augment)
    train = feedmill.Loader(
        pipeline, args.train, args.batch_size, shuffle=True, drop_last=True, device=device
    )
    pipeline = feedmill.Pipeline.from_torchvision(centre)
    val = feedmill.Loader(
        pipeline, args.val, args.batch_size, classes=train.dataset.class_to_idx, device=device
    )
    return train, val


@torch.no_grad()
def validate(model: torch.nn.Module, loader: feedmill.Loader, device: torch.device) -> tuple[int, int]:
    """How many samples all the ranks got right, and how many there are."""
    model.eval()
    counts = torch.zeros(2, dtype=torch.int64, device=device)
    for batch in loader:
        right = model(batch["images"]).argmax(1) == batch["labels"]
        counts += torch.stack([(right & batch.valid).sum(), batch.valid.sum()])
    if dist.is_initialized():
        dist.all_reduce(counts)
    return int(counts[0]), int(counts[1])


def main() -> None:
    args = arguments()
    device = torch.device("cpu")
    if torch.cuda.is_available():
        device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", "0")))
        torch.cuda.set_device(device)
    if "RANK" in os.environ:
        dist.init_process_group("nccl" if device.type == "cuda" else "gloo")

    train, val = open_loaders(args, device)
    model = models.get_model(args.model, num_classes=len(train.classes)).to(device)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9, weight_decay=1e-4)
    parts = {"model": model, "optimizer": optimizer, "loader": train}
    if args.checkpoint.exists():
        for name, state in torch.load(args.checkpoint, map_location=device).items():
            parts[name].load_state_dict(state)
    parallel = torch.nn.parallel.DistributedDataParallel(model) if dist.is_initialized() else model

    def save() -> None:
        if train.rank == 0:
            unfinished = args.checkpoint.with_suffix(".tmp")
            torch.save({name: part.state_dict() for name, part in parts.items()}, unfinished)
            unfinished.replace(args.checkpoint)

    for epoch in range(train.epoch, args.epochs):
        parallel.train()
        optimizer.param_groups[0]["lr"] = 0.1 * 0.1 ** (epoch // 30)
        for step, (images, labels) in enumerate(train, start=1):
            with torch.autocast(device.type, torch.bfloat16, enabled=device.type == "cuda"):
                loss = torch.nn.functional.cross_entropy(parallel(images), labels)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            if step % args.save_every == 0:
                save()
        save()
        right, total = validate(model, val, device)
        if train.rank == 0:
            print(f"epoch {epoch}: {right} of {total} right; waited {train.stats().waited:.1f} s for data")
    if dist.is_initialized():
        dist.destroy_process_group()


if __name__ == "__main__":
    main()

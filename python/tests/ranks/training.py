"""Run on two ranks: training scripts, each with torch's DataLoader and then with Feedmill's loaders.

Only the function that makes a loader differs. The transform draws nothing, so equal orders give equal models.
"""

import sys
import warnings
from pathlib import Path

import feedmill
import torch
import torch.distributed as dist
from support import image_folder, report
from torch import nn
from torch.nn.functional import cross_entropy
from torch.utils.data import DataLoader, DistributedSampler

warnings.simplefilter("ignore")
train_folder, val_folder, scratch = map(Path, sys.argv[2:])


def sealed_loader(dataset, *args, **options):
    """Its dataset cannot give an item, so whatever arrives comes from Feedmill."""
    dataset.__class__ = Sealed
    return feedmill.DataLoader(dataset, *args, prefetch=2, **options)


class Sealed(type(image_folder(train_folder))):
    def __getitem__(self, index):
        raise AssertionError("torch has read the dataset")


feedmill.reads(Sealed)(
    lambda dataset: feedmill.Samples(*zip(*dataset.samples, strict=True), dataset.transform)
)


def plain_loader(dataset, batch_size, shuffle=False, collate_fn=None):
    pipeline = feedmill.Pipeline.from_torchvision(dataset.transform)
    map_batch = dict if collate_fn else None
    options = {"shuffle": shuffle, "framework": "torch", "map_batch": map_batch, "prefetch": 2}
    return feedmill.Loader(pipeline, dataset.root, batch_size, **options)


def network():
    return nn.Sequential(nn.Flatten(), nn.Linear(192, 3))


def by_hand(make):
    train_set, val_set = image_folder(train_folder), image_folder(val_folder)
    sampler = DistributedSampler(train_set)
    train = make(train_set, batch_size=2, sampler=sampler)
    val = make(val_set, batch_size=4, sampler=DistributedSampler(val_set, shuffle=False))
    model = nn.parallel.DistributedDataParallel(network())
    optimizer, steps, metrics = torch.optim.SGD(model.parameters(), 0.01), 0, []
    for epoch in range(2):
        sampler.set_epoch(epoch)
        for images, labels in train:
            optimizer.zero_grad()
            cross_entropy(model(images), labels).backward()
            optimizer.step()
            steps += 1
        with torch.no_grad():
            rows = torch.cat(
                [cross_entropy(model(images), labels, reduction="none") for images, labels in val]
            )
        sums = torch.tensor([len(rows), rows.sum()])
        dist.all_reduce(sums)
        metrics.append(sums.tolist())
    return {"steps": steps, "metrics": metrics}


def with_lightning(make):
    import lightning

    class Module(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.network, self.trained, self.validated = network(), [], []

        def training_step(self, batch):
            images, labels = batch
            self.trained.append([self.current_epoch, images.sum((1, 2, 3)).tolist()])
            return cross_entropy(self.network(images), labels)

        def on_validation_start(self):
            self.validated.append(0)

        def validation_step(self, batch):
            images, labels = batch
            self.validated[-1] += len(labels)
            self.log(
                "loss", cross_entropy(self.network(images), labels), sync_dist=True, batch_size=len(labels)
            )

        def predict_step(self, batch):
            return len(batch[1])

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.01)

    def fit(checkpoint=None):
        train = make(image_folder(train_folder), batch_size=2, shuffle=True)
        val = make(image_folder(val_folder), batch_size=4)
        saving = lightning.pytorch.callbacks.ModelCheckpoint(
            folder, "{step}", every_n_train_steps=2, save_top_k=-1
        )
        quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
        trainer = lightning.Trainer(
            devices=2,
            strategy="ddp",
            max_epochs=3,
            val_check_interval=0.5,
            callbacks=[] if checkpoint else saving,
            enable_checkpointing=not checkpoint,
            **quiet,
        )
        module = Module()
        trainer.fit(module, train, val, ckpt_path=checkpoint)
        result = {"steps": trainer.global_step, "trained": module.trained, "validated": module.validated}
        result["metrics"] = trainer.callback_metrics["loss"].item()
        return result | {"predicted": sum(trainer.predict(module, val))}

    folder = scratch / make.__name__
    result = fit()
    return result | {"resumed": [fit(folder / f"step={step}.ckpt")["trained"] for step in (8, 12)]}


def with_accelerate(make):
    from accelerate import Accelerator

    accelerator, model = Accelerator(cpu=True, gradient_accumulation_steps=4), network()
    train = make(image_folder(train_folder), batch_size=2, shuffle=True)
    val = make(image_folder(val_folder), batch_size=4)
    optimizer = torch.optim.SGD(model.parameters(), 0.01)
    model, optimizer, train, val = accelerator.prepare(model, optimizer, train, val)
    updates, metrics, labelled = [], [], []
    for _ in range(2):
        for images, labels in train:
            with accelerator.accumulate(model):
                accelerator.backward(cross_entropy(model(images), labels))
                optimizer.step()
                optimizer.zero_grad()
            updates.append(accelerator.sync_gradients)
        losses, labelled = [], []
        for images, labels in val:
            with torch.no_grad():
                loss = cross_entropy(model(images), labels, reduction="none")
            losses += accelerator.gather_for_metrics(loss).tolist()
            labelled += accelerator.gather_for_metrics(labels).tolist()
        metrics.append(sum(losses))
    return {"steps": updates, "labels": labelled, "metrics": metrics}


def with_trainer(make):
    import transformers

    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.network, self.trained = network(), []

        def forward(self, images, labels):
            self.trained += [images.sum((1, 2, 3)).tolist()] if self.training else []
            logits = self.network(images)
            return {"loss": cross_entropy(logits, labels), "logits": logits}

    def collate(items):
        return dict(zip(("images", "labels"), torch.utils.data.default_collate(items), strict=True))

    class Trainer(transformers.Trainer):
        def get_train_dataloader(self):
            return self.accelerator.prepare(make(self.train_dataset, 2, shuffle=True, collate_fn=collate))

        def get_eval_dataloader(self, eval_dataset=None):
            return self.accelerator.prepare(make(self.eval_dataset, 4, collate_fn=collate))

    def train(checkpoint=None):
        arguments = transformers.TrainingArguments(
            folder,
            use_cpu=True,
            ddp_backend="gloo",
            num_train_epochs=2,
            learning_rate=0.01,
            save_steps=2,
            save_strategy="no" if checkpoint else "steps",
            per_device_eval_batch_size=4,
            report_to=[],
            disable_tqdm=True,
        )
        torch.manual_seed(0)
        model = Model()
        trainer = Trainer(
            model,
            arguments,
            train_dataset=image_folder(train_folder),
            eval_dataset=image_folder(val_folder),
            compute_metrics=lambda scored: {"labels": " ".join(map(str, scored.label_ids))},
        )
        steps = trainer.train(checkpoint).global_step
        scores = trainer.evaluate()
        return {
            "steps": steps,
            "trained": model.trained,
            "labels": scores["eval_labels"],
            "metrics": scores["eval_loss"],
        }

    folder = scratch / make.__name__
    result = train()
    return result | {"resumed": [train(folder / f"checkpoint-{step}")["trained"] for step in (2, 8)]}


script = {
    "by hand": by_hand,
    "lightning": with_lightning,
    "accelerate": with_accelerate,
    "trainer": with_trainer,
}[sys.argv[1]]
makers = {"Loader": plain_loader, "torch": DataLoader, "DataLoader": sealed_loader}
if script is by_hand:
    dist.init_process_group("gloo")
    del makers["Loader"]
for name, make in makers.items():
    torch.manual_seed(0)
    report(name, script(make))
dist.barrier()
dist.destroy_process_group()

"""Run on two ranks: what loaders do once a process group joins them."""

import os
import sys
from itertools import islice
from pathlib import Path

import feedmill
import torch
import torch.distributed as dist
from support import as_bytes, ids, image_folder, report, small_pipeline
from torch.utils.data import DistributedSampler, RandomSampler, Subset
from torchvision import transforms as T

data, other_data = map(Path, sys.argv[1:])


def loader(folder=data, **options):
    return feedmill.Loader(
        small_pipeline(), folder, **{"batch_size": 2, "prefetch": 2, "timeout": 60} | options
    )


def data_loader(dataset=None, batch_size=2, **sampling):
    dataset = dataset or image_folder(data, T.Compose([T.RandomResizedCrop(8), T.ToTensor()]))
    return feedmill.DataLoader(
        dataset, batch_size, sampler=DistributedSampler(dataset, **sampling), prefetch=2
    )


def refusal(make):
    made = make()
    dist.barrier()
    try:
        next(iter(made))
    except feedmill.JobError as error:
        return str(error)


early = loader()
dist.init_process_group("gloo")
rank = dist.get_rank()
torch.manual_seed(100 + rank)
del os.environ["LOCAL_RANK"]
report("gpu of a spawned rank", feedmill._ranks.own_gpu())
report("made before the group", [ids(early), early.seed])

for looker in (0, 1):
    looked = loader()
    if rank == looker:
        next(iter(looked))
    dist.barrier()
    state = looked.state_dict()
    report(f"look by {looker}", [state, ids(looked), ids(looked)])

stopped = loader()
next(iter(stopped))
report("all stop after one step", stopped.state_dict()["position"])

seeds = []
for seed in (1, 1, 2):
    torch.manual_seed(seed + 10 * rank)
    seeds.append(loader().seed)
report("seeds", seeds)

if rank == 0:
    report("alone", len(ids(loader(world_size=1))))
report("random sampler", ids(loader(sampler=RandomSampler(range(21)))))

shared = data_loader()
if rank == 1:
    next(iter(shared))
dist.barrier()
loop = iter(shared)
list(islice(loop, 2))
states = [shared.state_dict()]
dist.broadcast_object_list(states)
is_alike, resumed = states[0] == shared.state_dict(), data_loader()
resumed.load_state_dict(states[0])
rest = [[as_bytes(images) for images, _ in each] for each in (loop, resumed)]
report("data loader", [is_alike, len(rest[0]), rest[0] == rest[1]])


def resized():
    made = loader()
    made.batch_size = 2 + rank
    return made


for name, make in {
    "seed": lambda: loader(seed=rank),
    "batch size": lambda: loader(batch_size=2 + rank),
    "new batch size": resized,
    "listing": lambda: loader([data, other_data][rank]),
    "shuffle": lambda: loader(shuffle=rank == 0),
    "rank": lambda: loader(rank=0, world_size=2),
    "own rows": lambda: loader(sampler=list(range(rank, 20, 2))),
    "data loader's seed": lambda: data_loader(seed=rank),
    "data loader's batch size": lambda: data_loader(batch_size=2 + rank),
    "data loader's listing": lambda: data_loader(Subset(image_folder(data), range(rank, 20 + rank))),
    "data loader's rank": lambda: data_loader(rank=1),
}.items():
    report(f"refusal of {name}", refusal(make))

if rank == 0:
    feedmill._sharing.LOOK_SECONDS = 0.1
    try:
        list(loader(timeout=3))
    except feedmill.WaitTimeout as error:
        report("lonely", str(error))
dist.barrier()
dist.destroy_process_group()

from itertools import islice

import pytest
import torch
from feedmill import CheckpointError
from support import ids, in_step, samples
from torch.utils.data import DistributedSampler, RandomSampler, WeightedRandomSampler

ROWS = range(21)


def test_list_of_rows_is_followed_in_every_epoch(open_loader):
    loader = open_loader(sampler=[5, 3, 3, 20, 0])
    assert (len(loader), ids(loader), ids(loader)) == (2, [5, 3, 3, 20, 0], [5, 3, 3, 20, 0])


def test_ranks_share_out_a_random_sampler_whatever_their_own_seeds(open_loader):
    loaders = []
    for rank in range(2):
        generator = torch.manual_seed(rank)
        before = generator.get_state()
        loaders.append(open_loader(sampler=RandomSampler(ROWS), rank=rank, world_size=2))
        assert torch.equal(generator.get_state(), before)
    first, second = ids(in_step(loaders)), ids(in_step(loaders))
    assert sorted(first) == sorted(second) == list(ROWS)
    assert first != second


def test_distributed_sampler_gives_torchs_steps_without_its_padding(open_loader):
    samplers = [DistributedSampler(ROWS, num_replicas=2, rank=rank, seed=3) for rank in range(2)]
    loaders = [open_loader(sampler=samplers[rank], rank=rank, world_size=2) for rank in range(2)]
    for epoch in (4, 5):
        for sampler in samplers:
            sampler.set_epoch(epoch)
        assert ids(in_step(loaders)) == [row for pair in zip(*samplers, strict=True) for row in pair][:21]
        assert loaders[0].epoch == epoch + 1


def test_each_rank_gets_the_rows_of_its_own_sharding_sampler(open_loader):
    class Backwards(DistributedSampler):
        def __iter__(self):
            return reversed(list(super().__iter__()))

    for rank in range(2):
        sampler = Backwards(ROWS, num_replicas=2, rank=rank)
        assert ids(open_loader(sampler=sampler, rank=rank, world_size=2)) == list(sampler)


@pytest.mark.parametrize("steps", [2, None], ids=["within an epoch", "between epochs"])
@pytest.mark.parametrize("generator", [lambda: None, torch.Generator], ids=["global", "own"])
def test_sampled_epoch_resumes(open_loader, steps, generator):
    loader, resumed = (
        open_loader(sampler=WeightedRandomSampler(ROWS, 16, generator=generator())) for _ in "ab"
    )
    list(loader)
    list(islice(loader, steps))
    resumed.load_state_dict(loader.state_dict())
    assert samples(resumed) == samples(loader) != []


def test_state_of_another_sampler_is_refused_and_moves_nothing(open_loader):
    loader, other = open_loader(sampler=ROWS), open_loader(sampler=ROWS[::-1])
    loader.set_epoch(3)
    next(iter(loader))
    next(iter(other))
    with pytest.raises(CheckpointError, match="sampling"):
        other.load_state_dict(loader.state_dict())
    assert (other.epoch, ids(other)) == (0, list(ROWS[::-1][4:]))

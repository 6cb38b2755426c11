from itertools import count, islice

import pytest
import torch
from feedmill import CheckpointError, JobError
from support import ids, image_folder, in_step, samples
from torch.utils.data import DistributedSampler, RandomSampler, Subset, WeightedRandomSampler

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
    loop = iter(loader)
    list(islice(loop, steps))
    resumed.load_state_dict(loader.state_dict())
    assert samples(resumed) == samples(loop if steps else loader) != []


def test_state_of_another_sampler_is_refused_and_moves_nothing(open_loader):
    loader, other = open_loader(sampler=ROWS), open_loader(sampler=ROWS[::-1])
    loader.set_epoch(3)
    next(iter(loader))
    next(iter(other))
    other.load_state_dict(other.state_dict())
    with pytest.raises(CheckpointError, match="sampling"):
        other.load_state_dict(loader.state_dict())
    assert (other.epoch, ids(other)) == (0, list(ROWS[::-1][4:]))


def test_list_of_rows_is_shuffled_if_that_is_asked_for(open_loader):
    rows = list(range(3, 20))
    loaders = [open_loader(sampler=rows, shuffle=True, rank=rank, world_size=2) for rank in range(2)]
    first, second = ids(in_step(loaders)), ids(in_step(loaders))
    assert sorted(first) == sorted(second) == rows
    assert len({tuple(first), tuple(second), tuple(rows)}) == 3


def test_epoch_that_is_set_on_the_sampler_counts_after_a_peek(open_loader):
    sampler = DistributedSampler(ROWS, num_replicas=1, rank=0)
    loader = open_loader(sampler=sampler)
    next(iter(loader))
    sampler.set_epoch(0)
    assert ids(loader) == list(sampler) == list(DistributedSampler(ROWS, num_replicas=1, rank=0))


def test_sampler_over_a_subset_never_gives_a_held_out_sample(open_loader, data):
    kept = Subset(Subset(image_folder(data), range(1, 21)), list(range(0, 20, 2)))
    loaders = [
        open_loader(sampler=DistributedSampler(kept, 2, rank), rank=rank, world_size=2) for rank in range(2)
    ]
    assert sorted(ids(in_step(loaders))) == list(range(1, 21, 2))


def test_sampler_over_a_dataset_of_other_files_is_refused(open_loader, data):
    fewer = image_folder(data, is_valid_file=lambda path: "000" not in path)
    with pytest.raises(JobError, match="20 samples of a ImageFolder.*has 21.*feedmill.DataLoader"):
        open_loader(sampler=RandomSampler(Subset(fewer, range(5))))


@pytest.mark.parametrize("names", [("rank", "world_size"), ("_rank", "_world_size"), ("_start", "_step")])
def test_share_of_one_rank_is_not_split_again(open_loader, names):
    class EveryThird:
        def __init__(self, rank):
            vars(self).update(zip(names, (rank, 3), strict=True))

        def __len__(self):
            return 7

        def __iter__(self):
            return iter(ROWS[getattr(self, names[0]) :: 3])

    for rank in range(3):
        assert ids(open_loader(sampler=EveryThird(rank), rank=rank, world_size=3)) == list(ROWS[rank::3])
    with pytest.raises(JobError, match="sampler is for rank 0 of 3, and the loader for rank 1"):
        open_loader(sampler=EveryThird(0), rank=1, world_size=3)


class Endless:
    """It draws from torch's generator, and counts the rows that are read."""

    read = 0

    def __iter__(self):
        for self.read in count(1):
            yield int(torch.randint(21, ()))


class EndlessWithLength(Endless):
    def __len__(self):
        return 21


@pytest.mark.parametrize("kind", [Endless, EndlessWithLength])
def test_endless_sampler_is_read_as_needed_shared_out_and_resumed(open_loader, kind):
    sampler = kind()
    expected = samples(islice(open_loader(sampler=sampler, batch_size=100), 15))
    assert len(expected) == 1500 < sampler.read < 5000

    loaders = [open_loader(sampler=kind(), batch_size=50, rank=rank, world_size=2) for rank in range(2)]
    assert samples(islice(in_step(loaders), 2 * 12)) == expected[:1200]
    resumed = open_loader(sampler=kind(), batch_size=30)
    resumed.load_state_dict(loaders[1].state_dict())
    assert samples(islice(resumed, 10)) == expected[1200:]


def test_sampler_that_counts_its_passes_starts_with_its_first(open_loader):
    class Counting:
        passes = 0

        def __iter__(self):
            while True:
                yield from [self.passes % 21] * 5
                self.passes += 1

    assert ids(islice(open_loader(sampler=Counting()), 3)) == list(islice(Counting(), 12))


def test_endless_sampler_of_one_rank_gives_its_rows_and_resumes_from_another_ranks_state(open_loader):
    class EndlessShare:
        def __init__(self, rank):
            self._start, self._step = rank, 2

        def __iter__(self):
            return (number % 21 for number in count(self._start, self._step))

    loaders = [open_loader(sampler=EndlessShare(rank), rank=rank, world_size=2) for rank in (0, 1, 1)]
    loops = list(map(iter, loaders[:2]))
    for rank, loop in enumerate(loops):
        assert ids(islice(loop, 7)) == list(islice(EndlessShare(rank), 28))
    assert loaders[0].state_dict() == loaders[1].state_dict()
    loaders[2].load_state_dict(loaders[0].state_dict())
    assert samples(islice(loaders[2], 3)) == samples(islice(loops[1], 3))
    with pytest.raises(TypeError, match="no length"):
        len(loaders[0])


@pytest.mark.parametrize("last", [{}, {"pad_last": True}, {"drop_last": True}])
def test_sampler_without_a_length_ends_its_epoch_as_a_list_does(open_loader, last):
    class Unsized:
        def __iter__(self):
            return iter(ROWS[:18])

    for rank in range(3):
        streamed, listed = (
            list(open_loader(sampler=sampler, rank=rank, world_size=3, **last))
            for sampler in (Unsized(), ROWS[:18])
        )
        assert samples(streamed) == samples(listed)
        assert [batch.valid.tolist() for batch in streamed] == [batch.valid.tolist() for batch in listed]

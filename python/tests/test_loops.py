"""Loops and seeds. A test that takes `make` runs with torch's DataLoader too, which defines the right result."""

import random
import threading
import warnings
from itertools import islice

import feedmill
import pytest
import torch
from support import as_bytes, ids, image_folder, in_step, samples, small_pipeline, write_dataset
from torch.utils.data import DataLoader, DistributedSampler, RandomSampler
from torchvision import transforms as T

RANDOM = T.Compose([T.RandomResizedCrop(8), T.ToTensor()])


@pytest.fixture(params=["torch", "DataLoader", "Loader"])
def make(request, data, open_loader):
    """Makes shuffling loaders without a seed."""

    def make(folder=data, batch_size=4, transform=None, sampler=None):
        dataset = image_folder(folder, transform)
        options = {"batch_size": batch_size, "shuffle": sampler is None, "sampler": sampler}
        if request.param == "Loader":
            pipeline = feedmill.Pipeline.from_torchvision(dataset.transform)
            return open_loader(pipeline, folder, seed=None, framework="torch", **options)
        return (DataLoader if request.param == "torch" else feedmill.DataLoader)(dataset, **options)

    return make


def pixels(batches):
    return [as_bytes(image) for images, _ in batches for image in images]


def test_loop_that_is_left_at_its_last_batch_is_followed_by_a_whole_one(make):
    def steps_until_break(loader):
        for step, _ in enumerate(loader, start=1):
            if step == len(loader):
                return step
        return 0

    loader = make()
    assert [steps_until_break(loader) for _ in range(4)] == [6] * 4
    assert [len(list(islice(loader, len(loader)))) for _ in range(4)] == [6] * 4


def test_zip_with_a_shorter_loader_takes_equal_steps(make):
    long, short = make(), make(batch_size=7)
    assert [len(list(zip(long, short, strict=False))) for _ in range(5)] == [3] * 5


@pytest.mark.parametrize("taken", [1, 2, 3])
def test_every_sample_is_validated_after_a_look(make, tmp_path, taken):
    loader = make(write_dataset(tmp_path, 19), batch_size=8)
    list(islice(loader, taken))
    seen = pixels(loader)
    assert len(seen) == len(set(seen)) == 19


def test_each_loop_that_is_left_early_has_new_images_and_draws(make):
    torch.manual_seed(0)
    loader = make(transform=RANDOM)
    assert len({image for _ in range(4) for image in pixels(islice(loader, 2))}) > 28


def test_peek_inside_a_loop_leaves_the_loop_alone(make):
    loader, seen = make(), []
    for batch in islice(loader, 50):
        seen += pixels([batch])
        next(iter(loader))
    assert len(seen) == len(set(seen)) == 21


def test_two_threads_each_get_a_whole_epoch(make):
    loader, seen, together = make(), [], threading.Barrier(2, timeout=60)

    def read():
        seen.append(pixels(batch for batch in loader if together.wait() >= 0))

    threads = [threading.Thread(target=read) for _ in range(2)]
    for step in (threading.Thread.start, threading.Thread.join):
        list(map(step, threads))
    assert [(len(each), len(set(each))) for each in seen] == [(21, 21)] * 2
    assert seen[0] != seen[1]


@pytest.mark.parametrize("seeds_first", [True, False])
def test_torchs_seed_decides_the_stream(make, seeds_first):
    def stream(seed):
        torch.manual_seed(seed if seeds_first else 99)
        loader = make(transform=RANDOM)
        if not seeds_first:
            torch.manual_seed(seed)
        return pixels(loader)

    assert stream(1) == stream(1)
    assert len(set(stream(1)) & set(stream(2))) < 5


def test_samplers_own_generator_decides_the_order(make):
    def order(seed):
        torch.manual_seed(0)
        return pixels(make(sampler=RandomSampler(range(21), generator=torch.Generator().manual_seed(seed))))

    assert order(1) == order(1) != order(2)


def test_loader_that_is_made_anew_each_epoch_has_a_new_order(make):
    torch.manual_seed(0)
    assert len({tuple(pixels(make())) for _ in range(3)}) == 3


@pytest.mark.parametrize("kind", [DataLoader, feedmill.DataLoader])
def test_seeding_again_repeats_a_data_loaders_loop(data, kind):
    loader, loops = kind(image_folder(data, RANDOM), 4, shuffle=True), []
    for seed in (5, 6, 5):
        torch.manual_seed(seed)
        loops.append(pixels(loader))
    assert loops[0] == loops[2] != loops[1]


@pytest.mark.parametrize("kind", [DataLoader, feedmill.DataLoader])
def test_pass_with_a_fixed_seed_between_epochs_does_not_make_them_repeat(data, kind):
    loader, fixed, epochs = kind(image_folder(data), 4, shuffle=True), set(), set()
    for _ in range(3):
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(5)
            fixed.add(tuple(pixels(loader)))
        epochs.add(tuple(pixels(loader)))
    assert (len(fixed), len(epochs)) == (1, 3)


def test_named_epoch_counts_also_where_a_data_loader_is_seeded_again(data):
    loader, orders = feedmill.DataLoader(image_folder(data), 4, shuffle=True), set()
    for epoch in range(3):
        torch.manual_seed(5)
        loader.set_epoch(epoch)
        orders.add(tuple(pixels(loader)))
    assert len(orders) == 3


def test_set_epoch_names_the_next_loop(open_loader):
    reference, loader = open_loader(), open_loader()
    first, second = samples(reference), samples(reference)
    loader.sampler.set_epoch(1)
    next(iter(loader))
    assert loader.epoch == 2
    loader.set_epoch(1)
    assert samples(loader) == second
    loader.set_epoch(0)
    assert samples(loader) == first


def test_rewind_replays_only_an_unfinished_epoch_and_says_so(open_loader):
    reference, loader = open_loader(), open_loader(rewind=True)
    next(iter(loader))
    with pytest.warns(UserWarning, match="did not finish epoch 0, and rewind=True replays it"):
        assert samples(islice(loader, 6)) == samples(reference)
    with warnings.catch_warnings(action="error"):
        assert samples(loader) == samples(reference)
    with pytest.warns(UserWarning, match="replays"):
        assert len([next(iter(loader)) for _ in islice(loader, 50)]) == 6
    assert loader.epoch == 3


@pytest.mark.parametrize("make", ["DataLoader", "Loader"], indirect=True)
def test_checkpoint_after_a_peek_inside_a_loop_is_the_loops(make):
    loader = make()
    loop = iter(loader)
    list(islice(loop, 2))
    before = loader.state_dict()
    next(iter(loader))
    next(iter(loader))
    assert loader.state_dict() == before


def test_loop_goes_on_after_an_exception(open_loader):
    calls = iter(range(100))

    def fail_at_third(batch):
        if next(calls) == 2:
            raise KeyboardInterrupt
        return batch

    loop, seen = iter(open_loader(map_batch=fail_at_third)), []
    with pytest.raises(KeyboardInterrupt):
        seen.extend(loop)
    assert samples([*seen, *loop]) == samples(open_loader())


def test_new_batch_size_and_pipeline_take_effect_at_the_next_loop(open_loader):
    loader, reference = open_loader(), open_loader(small_pipeline(size=12), batch_size=7)
    shapes = set()
    for batch in loader:
        shapes.add(batch["images"].shape)
        loader.batch_size, loader.pipeline = 7, small_pipeline(size=12)
    assert shapes == {(4, 3, 8, 8), (1, 3, 8, 8)}
    reference.load_state_dict(loader.state_dict())
    batches = list(loader)
    assert [batch["images"].shape for batch in batches] == [(7, 3, 12, 12)] * len(loader)
    assert samples(batches) == samples(reference)
    assert loader.stats().samples == 42


def test_new_pipeline_keeps_the_listing(open_loader, tmp_path):
    loader = open_loader(folder=write_dataset(tmp_path, 9))
    (tmp_path / "class_0/new.jpg").write_bytes((tmp_path / "class_0/000.jpg").read_bytes())
    loader.pipeline = small_pipeline(size=12)
    assert sorted(ids(loader)) == list(range(9))


@pytest.mark.parametrize("name", ["shuffle", "seed", "drop_last", "sampler", "device", "rank", "dataset"])
def test_other_arguments_cannot_be_assigned(open_loader, name):
    loader = open_loader()
    with pytest.raises(AttributeError):
        setattr(loader, name, 1)
    loader.num_batches = len(loader)


def test_rank_is_settled_when_a_loop_starts(open_loader, monkeypatch):
    loader = open_loader(seed=None)
    next(iter(loader))
    monkeypatch.setenv("RANK", "1")
    monkeypatch.setenv("WORLD_SIZE", "3")
    assert (len(loader), samples(loader)) == (2, samples(open_loader(rank=1, world_size=3)))


class Script:
    """Drives the loaders of all ranks at random, beside a model of the rules."""

    def __init__(self, seed, open_ranks, epoch_of):
        self.draws, self.open_ranks, self.epoch_of = random.Random(seed), open_ranks, epoch_of
        self.loaders = open_ranks(self.draws.randint(1, 3))
        self.start = 0, 0

    def loop(self):
        """Takes some steps on all ranks, with peeks among them, and perhaps resumes from there."""
        (epoch, position), world_size = self.start, len(self.loaders)
        expected = self.epoch_of(epoch)[position:]
        steps_left = -(-len(expected) // (2 * world_size))
        steps = self.draws.choice([steps_left, steps_left + 1, self.draws.randint(1, steps_left)])
        loops, seen = list(map(iter, self.loaders)), []
        is_look = steps == 1 and world_size > 1
        for step in range(steps):
            batches = [batch for loop in loops for batch in islice(loop, 1)]
            seen += self.rows(batches)
            self.start = self.start if is_look or step else (epoch + 1, 0)
            if step and batches and self.draws.random() < 0.15:
                self.peek()
        assert seen == expected[: steps * 2 * world_size]
        if self.draws.random() < 0.4:
            state = self.draws.choice(self.loaders).state_dict()
            self.loaders = self.open_ranks(self.draws.randint(1, 3))
            for loader in self.loaders:
                loader.load_state_dict(state)
            self.start = (epoch + 1, 0) if seen == expected else (epoch, position + len(seen))

    def peek(self):
        next(iter(self.draws.choice(self.loaders)))
        if len(self.loaders) == 1:
            self.start = self.start[0] + 1, 0

    def set_epoch(self):
        epoch = self.draws.choice([self.start[0], self.draws.randrange(4)])
        for loader in self.loaders:
            loader.set_epoch(epoch)
        self.start = self.start if epoch == self.start[0] else (epoch, 0)

    def unused_iterator(self):
        iter(self.draws.choice(self.loaders))

    rows = staticmethod(samples)

    def run(self):
        for _ in range(12):
            self.draws.choice(
                [self.loop, self.loop, self.loop, self.peek, self.set_epoch, self.unused_iterator]
            )()


@pytest.mark.parametrize("seed", range(24))
def test_any_mix_of_loops_peeks_epochs_and_checkpoints_follows_the_rules(open_loader, seed):
    options = {"sampler": RandomSampler(range(13))} if seed % 2 else {"epoch_length": 13}
    reference = open_loader(batch_size=13, **options)

    def epoch_of(epoch):
        reference.set_epoch(epoch)
        return samples(reference)

    def open_ranks(size):
        return [open_loader(batch_size=2, rank=rank, world_size=size, **options) for rank in range(size)]

    Script(seed, open_ranks, epoch_of).run()


@pytest.mark.parametrize("world_sizes", [(2, 2), (2, 3), (3, 1), (1, 2)])
def test_data_loader_resumes_a_distributed_sampler_on_other_ranks(data, world_sizes):
    dataset = torch.utils.data.Subset(image_folder(data), range(18))

    def ranks(size, kind=feedmill.DataLoader):
        return [kind(dataset, 3, sampler=DistributedSampler(dataset, size, rank)) for rank in range(size)]

    before, after, (whole,) = ranks(world_sizes[0]), ranks(world_sizes[1]), ranks(1, DataLoader)
    for loader in [*before, whole]:
        loader.sampler.set_epoch(4)
    loops = list(map(iter, before))
    seen = pixels(islice(in_step(loops), max(2, len(loops))))
    for loader in after:
        loader.load_state_dict(before[0].state_dict())
        loader.sampler.set_epoch(4)
    expected = pixels(whole)
    assert sorted(seen) == sorted(expected[: len(seen)])
    assert sorted(pixels(in_step(after))) == sorted(expected[len(seen) :])

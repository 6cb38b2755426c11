import json
from itertools import islice

import pytest
from feedmill import CheckpointError
from support import in_step, samples, small_pipeline, write_dataset


def test_state_of_every_step_resumes_with_the_same_samples(open_loader):
    loader = open_loader(prefetch=8)
    steps = [(samples([batch]), json.dumps(loader.state_dict())) for batch in loader]
    next_epoch = samples(loader)

    for done, (_, state) in enumerate(steps, start=1):
        resumed = open_loader(batch_size=5)
        resumed.load_state_dict(json.loads(state))
        if done < len(steps):
            assert samples(resumed) == [sample for step, _ in steps[done:] for sample in step]
        assert samples(resumed) == next_epoch
        assert len(state) < 400


def test_epoch_goes_on_across_two_four_and_one_ranks(open_loader):
    seen, state = [], open_loader().state_dict()
    for world_size, steps in [(2, 2), (4, 1), (1, 3)]:
        loaders = [open_loader(batch_size=2, rank=r, world_size=world_size) for r in range(world_size)]
        for loader in loaders:
            loader.load_state_dict(state)
        seen += samples(islice(in_step(loaders), steps * world_size))
        state = loaders[0].state_dict()
        assert all(loader.state_dict() == state for loader in loaders)
    assert seen == samples(open_loader())


def test_loader_without_a_seed_takes_the_checkpoints(open_loader):
    loader = open_loader(seed=77)
    loop, resumed = iter(loader), open_loader(seed=None)
    next(loop)
    resumed.load_state_dict(loader.state_dict())
    assert (resumed.seed, samples(resumed), samples(resumed)) == (77, samples(loop), samples(loader))


@pytest.mark.parametrize("drop_last", [False, True])
def test_state_after_the_last_batch_is_the_next_epochs_start(open_loader, drop_last):
    loader = open_loader(drop_last=drop_last)
    states = [loader.state_dict() for _ in loader]
    assert states[-1] == loader.state_dict()
    assert (states[-1]["epoch"], states[-1]["position"]) == (1, 0)


def test_batch_whose_map_failed_is_not_lost(open_loader):
    failures = [KeyboardInterrupt]

    def fail_once(batch):
        if failures:
            raise failures.pop()
        return batch

    loader = open_loader(map_batch=fail_once)
    with pytest.raises(KeyboardInterrupt):
        list(loader)
    assert loader.state_dict()["position"] == 0
    assert samples(loader) == samples(open_loader())


def test_foreign_state_is_refused_with_the_reason(open_loader, tmp_path):
    loader = open_loader()
    next(iter(loader))
    state = loader.state_dict()
    for other, given, says in [
        (open_loader(folder=write_dataset(tmp_path, 20)), state, "files or labels have changed"),
        (open_loader(seed=1), state, "the seed, the shard or the sampling"),
        (open_loader(small_pipeline(size=9)), state, "allow_pipeline_change=True"),
        (open_loader(), state | {"version": 2}, "upgrade"),
        (open_loader(), {"model": object()}, "missing field `version`"),
    ]:
        with pytest.raises(CheckpointError, match=says):
            other.load_state_dict(given)
        assert other.state_dict()["position"] == 0


def test_changed_pipeline_resumes_when_allowed(open_loader):
    loader, larger = open_loader(), open_loader(small_pipeline(size=9))
    next(iter(loader))
    larger.load_state_dict(loader.state_dict(), allow_pipeline_change=True)
    assert samples(larger) == samples(open_loader(small_pipeline(size=9)))[4:]

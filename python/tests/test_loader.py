import os
import pickle
import time
from collections import Counter

import feedmill
import numpy as np
import pytest
from support import ids, in_step, samples, small_pipeline, write_dataset


def test_batch_unpacks_and_is_indexed_by_name(open_loader):
    batch = next(iter(open_loader(shuffle=False)))
    images, labels = batch
    assert (images.shape, images.dtype, labels.dtype) == ((4, 3, 8, 8), np.float32, np.int64)
    assert batch["images"] is batch[0] is dict(batch)["images"] is images
    assert (batch.ids.tolist(), batch.valid.tolist()) == ([0, 1, 2, 3], [True] * 4)
    assert images.flags.writeable and not images.flags.owndata


def test_loader_tells_what_scripts_read_from_a_data_loader(open_loader):
    loader = open_loader()
    assert (len(loader), loader.batch_size, len(loader.dataset), len(loader.sampler)) == (6, 4, 21, 21)
    assert loader.classes == loader.dataset.classes == ["class_0", "class_1", "class_2"]
    assert loader.dataset.targets == [0] * 7 + [1] * 7 + [2] * 7
    for batch in loader:
        assert batch["labels"].tolist() == [loader.dataset.targets[id] for id in batch.ids]


def test_given_classes_set_the_labels(open_loader):
    loader = open_loader(classes={"class_0": 3, "absent": 0, "class_1": 2, "class_2": 1})
    assert loader.classes == ["absent", "class_2", "class_1", "class_0"]
    assert loader.dataset.targets[::7] == [3, 2, 1]


def test_samples_depend_on_seed_and_epoch_but_not_on_batch_size(open_loader):
    loader = open_loader()
    first, second = samples(loader), samples(loader)
    assert samples(open_loader(batch_size=7)) == first
    for other in (second, samples(open_loader(seed=1))):
        assert sorted(id for id, _ in other) == list(range(21))
        assert [id for id, _ in other] != [id for id, _ in first]
        assert len(set(other) & set(first)) < 3


@pytest.mark.parametrize("world_size", [1, 2, 4, 8])
@pytest.mark.parametrize("pad_last", [False, True])
def test_ranks_together_see_each_sample_once(open_loader, world_size, pad_last):
    loaders = [open_loader(rank=r, world_size=world_size, pad_last=pad_last) for r in range(world_size)]
    batches = list(in_step(loaders))
    assert sorted(samples(batches)) == sorted(samples(open_loader()))
    assert len(batches) == len(loaders[0]) * world_size
    assert not pad_last or {len(batch.ids) for batch in batches} == {4}


def test_rank_without_data_gets_an_invalid_row(open_loader):
    loaders = [open_loader(rank=rank, world_size=4, epoch_length=3) for rank in range(4)]
    assert [batch.valid.tolist() for batch in in_step(loaders)] == [[True], [True], [True], [False]]


def test_drop_last_leaves_only_full_batches(open_loader):
    loader = open_loader(drop_last=True)
    assert [len(batch.ids) for batch in loader] == [4] * len(loader) == [4] * 5


def test_rank_comes_from_torchrun_before_there_is_a_process_group(open_loader, monkeypatch):
    monkeypatch.setenv("RANK", "1")
    monkeypatch.setenv("WORLD_SIZE", "3")
    assert ids(open_loader()) == ids(open_loader(rank=1, world_size=3))
    assert len(ids(open_loader(world_size=1))) == 21


@pytest.mark.parametrize(
    ("variables", "gpu"),
    [
        ({}, 0),
        ({"LOCAL_RANK": "1", "SLURM_LOCALID": "0"}, 1),
        ({"SLURM_LOCALID": "3", "SLURM_NTASKS": "8"}, 3),
        ({"OMPI_COMM_WORLD_LOCAL_RANK": "2"}, 2),
    ],
)
def test_each_local_rank_asks_for_its_own_gpu(monkeypatch, variables, gpu):
    monkeypatch.setattr(os, "environ", variables)
    assert feedmill._ranks.own_gpu() == gpu


def test_unusable_coordinator_address_is_named(open_loader):
    with pytest.raises(feedmill.ClusterError, match="not an address"):
        open_loader(coordinator="not an address")


def test_kept_batches_are_never_overwritten(open_loader):
    loader = open_loader(batch_size=1, epoch_length=100)
    kept = [(batch["images"][0, 1:], batch["images"][0, 1:].copy()) for batch in loader]
    loader.close()
    assert len(kept) == 100
    assert all(np.array_equal(view, copy) for view, copy in kept)


def test_weights_repeats_and_epoch_length_shape_the_epoch(open_loader):
    drawn = Counter(ids(open_loader(weights=[0] * 19 + [1, 9], epoch_length=200, batch_size=100)))
    assert set(drawn) == {19, 20} and 5 < drawn[19] < 40

    repeated = samples(open_loader(repeats=3))
    assert sorted(Counter(id for id, _ in repeated).values()) == [3] * 7
    assert len(set(repeated)) > 18


def test_map_batch_decides_what_is_yielded(open_loader):
    assert list(open_loader(map_batch=lambda batch: len(batch.ids))) == [4, 4, 4, 4, 4, 1]


def test_bad_file_is_named_or_replaced(open_loader, tmp_path):
    (write_dataset(tmp_path, 9) / "class_1/001.jpg").write_text("<html>")
    with pytest.raises(feedmill.BadSampleError, match=r'class_1/001.jpg.*on_error="skip"'):
        list(open_loader(folder=tmp_path))

    loader = open_loader(folder=tmp_path, on_error="skip")
    batches = list(loader)
    assert sorted(ids(batches)) == [0, 1, 2, 4, 5, 6, 7, 8]
    assert {name.rsplit("/", 1)[1] for batch in batches for name, _ in batch.skipped} == {"001.jpg"}
    assert loader.stats().bad_samples == 1


def test_stats_count_what_was_received(open_loader):
    loader = open_loader(small_pipeline(size=64))
    started = time.monotonic()
    list(loader)
    looped, stats = time.monotonic() - started, loader.stats()
    assert (stats.batches, stats.samples, stats.retries) == (6, 21, 0)
    assert 0 < stats.waited <= looped <= stats.elapsed
    assert stats.stages["prepare"] > 0
    is_starved = stats.waited > stats.elapsed / 20
    assert stats.limit == (max(stats.stages, key=stats.stages.get) if is_starved else "trainer")


@pytest.mark.parametrize(
    ("options", "says"),
    [
        ({"batch_size": 0}, "batch_size is 0"),
        ({"batch_size": 2.5}, "batch_size is 2.5"),
        ({"seed": -1}, "seed is -1"),
        ({"rank": 2, "world_size": 2}, "count ranks from 0"),
        ({"drop_last": True, "pad_last": True}, "choose one"),
        ({"on_error": "ignore"}, "on_error is"),
        ({"framework": "tensorflow"}, "framework is"),
        ({"framework": "numpy", "device": "cuda"}, "NumPy has no device"),
        ({"weights": [1, 2]}, "weights"),
        ({"weights": []}, "one for each sample"),
        ({"sampler": [21]}, "21"),
        ({"sampler": [[0, 1]]}, "one row at a time"),
        ({"timeout": 0}, "timeout is 0"),
        ({"folder": None}, "names a dataset"),
        ({"folder": "no-such-folder"}, "no-such-folder"),
    ],
)
def test_bad_argument_is_refused_with_the_reason(open_loader, options, says):
    with pytest.raises(feedmill.JobError, match=says):
        open_loader(**options)


def test_rank_that_is_still_unknown_is_refused_at_the_first_loop(open_loader):
    with pytest.raises(feedmill.JobError, match="the rank is unknown"):
        next(iter(open_loader(world_size=2)))


def test_closed_or_pickled_loader_says_what_to_do(open_loader):
    loader = open_loader()
    with pytest.raises(TypeError, match="state_dict"):
        pickle.dumps(loader)
    loader.close()
    with pytest.raises(feedmill.FeedmillError, match="closed"):
        list(loader)

"""What the first release stored still opens, and goes on with the same tensors.

The files beside this one were written at commit 6a09bd6 and are never written again. Each job in
`checkpoints.json` has its states within epoch 1, after that epoch's last batch and between epochs,
and the batches that followed.
"""

import json

import pytest
from version1_jobs import HERE, open_loader, record

STORED = json.loads((HERE / "checkpoints.json").read_text())


@pytest.mark.parametrize("name", STORED)
def test_checkpoint_within_an_epoch_goes_on_with_the_same_tensors(data, name):
    with open_loader(name) as loader:
        loader.load_state_dict(STORED[name]["within"])
        assert record(loader) == STORED[name]["rest"]


@pytest.mark.parametrize("name", STORED)
def test_checkpoint_between_epochs_goes_on_with_the_same_tensors(data, name):
    with open_loader(name) as loader:
        loader.load_state_dict(STORED[name]["between"])
        assert record(loader) == STORED[name]["next_epoch"]


@pytest.mark.parametrize("name", [each for each in STORED if each != "rows with shuffle"])
def test_checkpoint_after_the_last_batch_is_the_next_epochs_start(data, name):
    with open_loader(name) as loader:
        loader.load_state_dict(STORED[name]["after_last_batch"])
        assert (loader.epoch, record(loader)) == (2, STORED[name]["next_epoch"])


@pytest.mark.parametrize("name", ["rows with shuffle", "sampler without a length", "parquet"])
def test_resumed_epoch_keeps_its_order_through_a_new_checkpoint(data, name):
    with open_loader(name) as loader, open_loader(name) as again:
        loader.load_state_dict(STORED[name]["within"])
        first = record([next(iter(loader))])
        again.load_state_dict(loader.state_dict())
        assert first + record(again) == STORED[name]["rest"]

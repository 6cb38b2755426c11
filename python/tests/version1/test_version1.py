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

"""Parquet that is sorted by class, or written again.

`windowed/sorted.parquet` has 8 classes, each a row group of 16 images that are padded to 100 MB. The checkpoint
beside it, with the batches that followed, was taken when Parquet was shuffled in windows. Neither is written again.
"""

import json
import subprocess
import sys
from pathlib import Path

import feedmill
import pyarrow
import pyarrow.parquet
import pytest
from support import small_pipeline, write_dataset
from version1.version1_jobs import record

HERE = Path(__file__).parent
STORED = json.loads((HERE / "windowed/checkpoint.json").read_text())


@pytest.fixture
def open_sorted(open_loader):
    pipeline = feedmill.Pipeline.load(HERE / "version1/train.json")
    return lambda: open_loader(pipeline, HERE / "windowed/sorted.parquet", batch_size=16)


def first_ids(loader):
    return next(iter(loader)).ids.tolist()


@pytest.fixture
def folders(open_loader, tmp_path):
    """As many samples."""
    return open_loader(folder=write_dataset(tmp_path, 128), batch_size=16)


def test_row_groups_of_100_megabytes_are_shuffled_as_folders_are(open_sorted, folders):
    batch = next(iter(open_sorted()))
    assert batch.ids.tolist() == first_ids(folders)
    assert batch["labels"].tolist() == (batch.ids // 16).tolist()
    assert len(set(batch["labels"].tolist())) > 5


def test_stored_checkpoint_finishes_its_epoch_in_windows_and_only_that(open_sorted, folders):
    loader, again = open_sorted(), open_sorted()
    fresh = loader.state_dict()
    loader.load_state_dict(STORED["within"])
    first = record([next(iter(loader))])
    again.load_state_dict(loader.state_dict())
    assert first + record(again) == STORED["rest"]

    folders.set_epoch(2)
    assert first_ids(again) == first_ids(folders)
    loader.load_state_dict(fresh | {"epoch": 1})
    folders.set_epoch(1)
    assert first_ids(loader) == first_ids(folders)


def test_file_reshuffled_under_a_saved_manifest_is_refused(open_loader, data, tmp_path):
    images = [path.read_bytes() for path in sorted(data.glob("*/*.jpg"))]
    table = pyarrow.table({"image": images, "label": range(len(images))})
    path, manifest = tmp_path / "rows.parquet", tmp_path / "rows.manifest"
    pyarrow.parquet.write_table(table, path, compression="none")
    subprocess.run([sys.executable, "-m", "feedmill", "index", path, "-o", manifest], check=True)
    size = path.stat().st_size
    pyarrow.parquet.write_table(table[::-1], path, compression="none")
    assert path.stat().st_size == size
    with pytest.raises(feedmill.FeedmillError, match=r"rows\.parquet has been written again"):
        list(open_loader(small_pipeline(), manifest))

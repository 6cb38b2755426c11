"""Samples that the script holds in memory."""

import os
import shutil
import tarfile

import feedmill
import numpy as np
import pandas
import pyarrow
import pytest
from support import ids, samples, write_dataset
from torchvision import transforms as T

CROP = T.Compose([T.RandomResizedCrop(8), T.ToTensor()])


@pytest.fixture
def files(data):
    return sorted(data.glob("*/*.jpg"))


def unlabelled(*fields):
    optional = {name: feedmill.field(name, optional=True) for name in fields}
    return feedmill.Pipeline.from_torchvision(CROP, labels=False, fields=optional)


@pytest.mark.parametrize("frame", [dict, pandas.DataFrame, pyarrow.table])
@pytest.mark.parametrize("label", [lambda file: int(file.parent.name[-1]), lambda file: file.parent.name])
def test_columns_give_the_batches_and_the_checkpoints_of_their_folder(open_loader, files, frame, label):
    columns = frame({"file_name": list(map(str, files)), "Label": list(map(label, files))})
    loader, folder = open_loader(folder=columns), open_loader()
    assert (samples(loader), loader.dataset.targets) == (samples(folder), folder.dataset.targets)
    assert loader.state_dict() == folder.state_dict()


@pytest.mark.parametrize("kind", [list, iter, lambda paths: np.array(list(map(str, paths))), pandas.Series])
def test_paths_alone_keep_their_order_and_name_each_row(open_loader, files, kind):
    chosen = [files[9], files[2], files[9], files[20], files[0]]
    batches = list(open_loader(unlabelled(), kind(chosen)))
    assert [path for batch in batches for path in batch.paths] == list(map(str, chosen))
    assert (ids(batches), list(batches[0].keys())) == ([0, 1, 2, 3, 4], ["images"])


def test_pairs_are_paths_and_labels(open_loader, files):
    assert open_loader(folder=[(files[0], 7), (files[1], np.int32(3))]).dataset.targets == [7, 3]


def test_relative_and_odd_paths_are_taken_as_they_are(open_loader, files, tmp_path, monkeypatch):
    names = [
        "a/back\\slash *{1,2}.jpg",
        "a//twice",
        "./b/" + os.fsdecode(b"\xff.jpg"),
        "a/../b/caf\u00e9.jpg",
    ]
    monkeypatch.chdir(tmp_path)
    for name, file in zip(names, files, strict=False):
        os.makedirs(os.path.dirname(name), exist_ok=True)
        shutil.copy(file, name)
    loader = open_loader(unlabelled(), names)
    monkeypatch.chdir("/")
    (batch,) = loader
    assert samples([batch]) == samples(open_loader(unlabelled(), files[:4]))
    assert all(map(os.path.samefile, batch.paths, (tmp_path / name for name in names)))


def test_fields_keep_their_values_and_types(open_loader, files):
    fields = {
        "caption": ['two\nlines, "quoted"', "", None, "\u732b"],
        "count": [1, -(2**40), None, 0],
        "target": [0.1, 2.0, -1e300, 3.0],
        "boxes": [[1, [2.5]], {"a": None}, [], np.arange(2)],
        "flag": [True, False, None, True],
        "blob": [b"\0\xff", b"", None, b"x"],
    }
    (batch,) = open_loader(unlabelled(*fields), {"image": files[:4], **fields})
    fields["boxes"][3] = [0, 1]
    assert repr({name: batch[name] for name in fields}) == repr(fields)


def test_gaps_of_a_data_frame_are_none_and_its_index_does_not_count(open_loader, files):
    frame = pandas.DataFrame({"path": files[:4], "text": ["a", None, "c", "d"], "label": [True, False] * 2})
    pipeline = feedmill.Pipeline.from_torchvision(
        CROP, fields={"caption": feedmill.field("text", optional=True)}
    )
    (batch,) = open_loader(pipeline, frame.iloc[[3, 1, 0]])
    assert (batch["caption"], batch["labels"].tolist()) == (["d", None, "a"], [0, 0, 1])


def test_columns_can_be_named_and_classes_given(open_loader, files):
    columns = {"photo": files[:2], "path": ["x", "y"], "kind": ["dog", "cat"]}
    loader = open_loader(
        folder=columns, image_field="photo", label_field="kind", classes={"dog": 0, "cat": 5}
    )
    assert loader.dataset.targets == [0, 5]


def test_other_columns_are_another_dataset_while_the_first_is_open(open_loader, files):
    loaders = [open_loader(folder={"path": files[:2], "label": labels}) for labels in ([0, 1], [1, 0])]
    assert [loader.dataset.targets for loader in loaders] == [[0, 1], [1, 0]]


def test_tar_member_is_named_with_its_shard(open_loader, files, tmp_path):
    with tarfile.open(tmp_path / "a.tar", "w") as shard:
        shard.add(files[0], "key.jpg")
    (batch,) = open_loader(unlabelled(), tmp_path / "a.tar")
    assert batch.paths == [f"{tmp_path}/a.tar/key.jpg"]


def test_cluster_gets_a_large_table_and_keeps_to_its_data_roots(open_loader, servers, files, tmp_path):
    servers.add_worker()
    columns = {"path": files * 2000, "text": [f"{row:0100}" for row in range(42_000)]}
    loader = open_loader(unlabelled("text"), columns, sampler=[41_999, 5], coordinator=servers.address)
    assert [batch["text"] for batch in loader] == [[columns["text"][41_999], columns["text"][5]]]
    outside = [files[0], *write_dataset(tmp_path / "private", 1).glob("*/*")]
    with pytest.raises(feedmill.JobError, match="private.* is outside the data roots"):
        open_loader(unlabelled(), outside, coordinator=servers.address)


@pytest.mark.parametrize(
    ("columns", "says"),
    [
        (lambda files: [], "holds no samples"),
        (lambda files: {"name": files}, r'set image_field to one of \["name"\]'),
        (lambda files: {"path": files, "label": [1]}, '"label" has 1 values for 21 paths'),
        (lambda files: [files[0], None], "no path in row 1"),
        (lambda files: [files[0].read_bytes()], "does not hold paths"),
        (lambda files: [files[0], "/absent/1.jpg"], "cannot read /absent/1.jpg"),
        (lambda files: ["a.tar", "b.tar"], "names shards"),
        (lambda files: {"path": files[:2], "label": ["1", "x"]}, '"x" is not a whole number'),
    ],
)
def test_bad_columns_are_refused_with_the_reason(open_loader, files, columns, says):
    with pytest.raises(feedmill.JobError, match=says):
        open_loader(folder=columns(files))


def test_set_of_paths_is_refused_since_its_order_varies(open_loader, files):
    with pytest.raises(TypeError, match="data is set; give a list"):
        open_loader(folder=set(files))

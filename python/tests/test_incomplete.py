"""Samples that lack their image, label or caption, in every kind of dataset."""

import io
import shutil
import tarfile

import feedmill
import numpy as np
import pandas
import pytest
from feedmill import ops

IMAGE = ops.resize(ops.decode(feedmill.IMAGE), size=(4, 4))
CAPTIONED = feedmill.Pipeline({"images": IMAGE, "labels": feedmill.LABEL, "text": feedmill.field("txt")})


def write_tar(path, members):
    with tarfile.open(path, "w") as shard:
        for name, content in members.items():
            info = tarfile.TarInfo(name)
            info.size = len(content)
            shard.addfile(info, io.BytesIO(content))
    return path


def as_tar(folder, frame):
    members = {"README.md": b"# About"}
    for row, (path, label, text) in enumerate(frame.itertuples(index=False)):
        whole = {
            "jpg": path and path.read_bytes(),
            "cls": label and label.encode(),
            "txt": text and text.encode(),
        }
        members |= {f"s{row}.{name}": content for name, content in whole.items() if content}
    return write_tar(folder / "0.tar", members)


def as_list(folder, frame):
    frame.to_csv(folder / "list.csv", index=False)
    return folder / "list.csv"


def as_parquet(folder, frame):
    images = [path and path.read_bytes() for path in frame["image"]]
    frame.assign(image=images).to_parquet(folder / "rows.parquet")
    return folder / "rows.parquet"


def as_columns(_, frame):
    return frame


@pytest.fixture
def frame(data):
    """Row 1 has no image, row 3 no label and row 4 no caption."""
    rows = [[path, str(row), f"text {row}"] for row, path in enumerate(sorted(data.glob("*/*.jpg"))[:8])]
    rows[1][0] = rows[3][1] = rows[4][2] = None
    return pandas.DataFrame(rows, columns=["image", "label", "txt"], dtype=object)


def valid(batch, name):
    return [value for value, is_valid in zip(batch[name], batch.valid, strict=True) if is_valid]


@pytest.mark.filterwarnings("ignore:1 of 8 samples have no image")
@pytest.mark.parametrize("source", [as_tar, as_list, as_parquet, as_columns])
def test_incomplete_samples_are_skipped_and_named(open_loader, frame, tmp_path, source):
    loader = open_loader(CAPTIONED, source(tmp_path, frame), batch_size=8, on_error="skip")
    (batch,) = loader
    whole = [0, 2, 5, 6, 7]
    assert (valid(batch, "labels"), valid(batch, "text")) == (whole, [f"text {row}" for row in whole])
    assert None not in batch["text"] and loader.stats().bad_samples == 3
    causes = dict(batch.skipped)
    for row, cause in [(1, ""), (3, "no label"), (4, 'no field "txt"')]:
        names = (f"s{row}", f"row {row} ", str(frame["image"][row]))
        assert any(name.startswith(names) and cause in causes[name] for name in causes), causes


@pytest.mark.parametrize("source", [as_tar, as_list, as_parquet, as_columns])
def test_missing_caption_fails_only_the_job_that_needs_it(open_loader, frame, tmp_path, source):
    data = source(tmp_path, frame.iloc[[0, 4]])
    with pytest.raises(feedmill.BadSampleError, match='no field "txt"'):
        list(open_loader(CAPTIONED, data))
    optional = feedmill.Pipeline({"images": IMAGE, "text": feedmill.field("txt", optional=True)})
    (batch,) = open_loader(feedmill.Pipeline.parse(optional.to_json()), data)
    assert (batch["text"], batch.valid.all()) == (["text 0", None], True)


def test_cluster_skips_a_listed_file_that_is_gone_and_warns_at_the_start(open_loader, servers, frame, data):
    servers.add_worker()
    paths = [frame["image"][0], data / "gone.jpg", frame["image"][2]]
    options = {
        "pipeline": feedmill.Pipeline({"images": IMAGE}),
        "folder": paths,
        "coordinator": servers.address,
    }
    with pytest.raises(feedmill.JobError, match="gone.jpg"):
        open_loader(**options)
    with pytest.warns(UserWarning, match="1 of 3 samples have no image.*gone.jpg"):
        (batch,) = open_loader(**options, on_error="skip")
    assert (batch.valid.tolist(), batch.skipped[0][0]) == ([True, False, True], str(paths[1]))


def test_sample_without_a_label_is_mixed_into_no_other(open_loader, frame):
    mixed = ops.mix(IMAGE, mixup_alpha=100)
    pipeline = feedmill.Pipeline({"images": mixed, "labels": ops.one_hot(feedmill.LABEL, mixed, classes=8)})
    (batch,) = open_loader(pipeline, frame.iloc[[0, 3]], on_error="skip")
    (alone,) = open_loader(pipeline, frame.iloc[[0]])
    assert batch.valid.tolist() == [True, False]
    assert np.array_equal(batch["images"][0], alone["images"][0])


def test_dataset_without_labels_is_refused_with_a_pointer_to_its_metadata(open_loader, frame, tmp_path):
    shutil.copy(frame["image"][0], tmp_path / "0.jpg")
    (tmp_path / "metadata.csv").write_text("file_name,label\n0.jpg,4\n")
    with pytest.raises(feedmill.JobError, match='(?s)0.jpg has no label.*"metadata.csv"'):
        open_loader(folder=tmp_path, on_error="skip")
    assert open_loader(folder=tmp_path / "metadata.csv").dataset.targets == [4]

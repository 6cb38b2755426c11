"""DALI's readers: which samples there are, their labels, and their order across shards and epochs."""

import feedmill
import numpy as np
import pytest
from imported import (
    assert_rows_close,
    define,
    from_dali,
    from_feedmill,
    loader_of,
    write_picture,
    write_pictures,
    write_tar,
)
from nvidia.dali import fn, types

pytestmark = pytest.mark.usefixtures("data")


@pytest.fixture(scope="module")
def ten(tmp_path_factory):
    return write_pictures(tmp_path_factory.mktemp("ten"), [(8, 8)] * 10)


def reading(batch_size=3, **options):
    def graph():
        file, label = fn.readers.file(**options)
        return fn.decoders.image(file), label

    return define(graph, batch_size)


def epochs_of(pipeline, count, **options):
    """The labels of each epoch's valid rows."""
    with loader_of(pipeline.serialize(), **options) as loader:
        return [[int(label) for batch in loader for label in batch[1][batch.valid, 0]] for _ in range(count)]


def assert_same_rows(pipeline, batches, epochs=1):
    for ours, theirs in zip(
        from_feedmill(pipeline.serialize(), epochs), from_dali(pipeline, batches), strict=True
    ):
        assert_rows_close(ours, theirs, 0)


def test_folders_and_files_are_those_of_dali(tmp_path):
    names = "b/2.jpg b/10.JPG b/Z.png b/deep/1.jpg b/3.gif B/1.jpeg 10/1.pnm 9/1.bmp .hid/1.jpg top.jpg .ipynb_checkpoints/1.jpg"
    for index, name in enumerate(names.split()):
        write_picture(tmp_path / name, seed=index)
    (tmp_path / "a").mkdir()
    assert_same_rows(reading(4, file_root=str(tmp_path)), 2)
    assert_same_rows(
        reading(1, file_root=str(tmp_path), file_filters=["*.jpg"], case_sensitive_filter=True), 3
    )
    assert_same_rows(reading(1, file_root=str(tmp_path), dir_filters=["*0", "9", "a"]), 2)


def test_lists_keep_their_order_and_labels(ten, tmp_path):
    names = [f"{index:02}/{index}.jpg" for index in (7, 2, 5)]
    (tmp_path / "list.txt").write_text("".join(f"{name} {40 - index}\n" for index, name in enumerate(names)))
    (tmp_path / "whole.txt").write_text("".join(f"{ten / name} 3\n" for name in names))
    assert_same_rows(reading(file_root=str(ten), file_list=str(tmp_path / "list.txt")), 1)
    assert_same_rows(reading(file_list=str(tmp_path / "whole.txt")), 1)
    assert_same_rows(reading(file_root=str(ten), files=names, labels=[9, -1, 4]), 1)
    assert_same_rows(reading(files=[str(ten / name) for name in names]), 1)
    assert epochs_of(reading(files=[f"/elsewhere/{name}" for name in names]), 1, data=ten) == [[0, 1, 2]]


@pytest.mark.parametrize("shard", range(3))
@pytest.mark.parametrize("sticks", [False, True])
def test_shards_are_padded_as_dali_pads_them(ten, shard, sticks):
    options = {"file_root": str(ten), "shard_id": shard, "num_shards": 3, "stick_to_shard": sticks}
    assert_same_rows(reading(pad_last_batch=True, **options), 6, epochs=3)
    assert_same_rows(reading(**options), 2)


def test_the_last_batch_reads_on_with_invalid_rows_or_is_dropped(ten):
    assert_same_rows(reading(4, file_root=str(ten)), 3)
    assert epochs_of(reading(4, file_root=str(ten)), 2) == [list(range(10))] * 2
    assert epochs_of(reading(4, file_root=str(ten)), 1, drop_last=True) == [list(range(8))]


@pytest.mark.parametrize("shuffle", ["random_shuffle", "shuffle_after_epoch"])
def test_shuffled_shards_hold_each_sample_once_whatever_their_seeds(ten, shuffle):
    shards = [
        epochs_of(reading(file_root=str(ten), shard_id=index, num_shards=3, **{shuffle: True}), 4, seed=index)
        for index in range(3)
    ]
    for epoch in zip(*shards, strict=True):
        assert sorted(np.concatenate(epoch)) == list(range(10))
    assert sorted(shards[0][0]) != [0, 1, 2]
    assert (sorted(shards[0][0]) == sorted(shards[0][3])) == (shuffle == "random_shuffle")


def test_a_fixed_shard_is_not_shared_out_again_and_resumes_only_on_itself(ten):
    first, second = (reading(2, file_root=str(ten), shard_id=index, num_shards=2) for index in range(2))
    assert epochs_of(second, 1, rank=1, world_size=2) == [[5, 6, 7, 8, 9]]
    with pytest.raises(feedmill.JobError, match="shard 0 of 2, and the job is rank 1 of 2"):
        loader_of(first.serialize(), rank=1, world_size=2)

    with loader_of(first.serialize()) as loader:
        next(iter(loader))
        state = loader.state_dict()
    with loader_of(first.serialize(), batch_size=3) as loader:
        loader.load_state_dict(state)
        assert next(iter(loader)).ids.tolist() == [2, 3, 4]
    with loader_of(second.serialize()) as loader, pytest.raises(feedmill.FeedmillError, match="shard"):
        loader.load_state_dict(state)


def test_webdataset_members_are_bytes(ten, tmp_path):
    images = [path.read_bytes() for path in sorted(ten.glob("*/*"))]
    write_tar(
        tmp_path / "b.tar",
        {"1.jpg": images[1], "1.cls": b"007", "1.txt": b"one", "2.png": images[2], "2.cls": b"12\n"},
    )
    write_tar(tmp_path / "a.tar", {"3.cls": b"x", "3.jpg": images[3], "3.txt": b"three"})

    def reader(behaviour, length=5, batch_size=3):
        def graph():
            paths = [str(tmp_path / name) for name in ("b.tar", "a.tar")]
            file, label, text = fn.readers.webdataset(
                paths=paths, ext=["jpg;png", "cls", "txt"], missing_component_behavior=behaviour
            )
            return fn.decoders.image(file), label, fn.pad(text, shape=[length])

        return define(graph, batch_size)

    assert_same_rows(reader("empty"), 1)
    assert_same_rows(reader("skip", batch_size=2), 1)
    with pytest.raises(feedmill.FeedmillError, match="no member txt"):
        from_feedmill(reader("error").serialize())
    with pytest.raises(feedmill.FeedmillError, match="txt has 5 bytes"):
        from_feedmill(reader("empty", 4).serialize())


@pytest.mark.parametrize("layout", ["HWC", None])
def test_external_sources_are_the_image_and_the_label(ten, layout):
    def graph():
        image = fn.external_source(name="image", layout=layout)
        return fn.flip(image), fn.external_source(name="label", dtype=types.INT64, ndim=0)

    images, labels = from_feedmill(define(graph, 5).serialize(), data=ten)
    expected, _ = from_dali(reading(10, file_root=str(ten)))
    assert_rows_close(images, [image[:, ::-1] for image in expected], 0)
    assert_rows_close(labels, list(np.arange(10)), 0)

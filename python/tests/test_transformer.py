from concurrent.futures import ThreadPoolExecutor

import feedmill
import numpy as np
import pytest
from support import as_bytes, small_pipeline


@pytest.fixture
def files(data):
    return [path.read_bytes() for path in sorted(data.glob("*/*.jpg"))]


@pytest.mark.parametrize("framework", ["numpy", "torch"])
def test_sent_images_give_what_a_loader_gives_at_their_positions(open_loader, files, framework):
    expected = next(iter(open_loader(batch_size=21, shuffle=False, seed=3)))
    with feedmill.Transformer(small_pipeline(), seed=3, framework=framework, timeout=60) as transform:
        images, labels = transform(files[:20], expected["labels"][:20])
        assert as_bytes(images) == as_bytes(expected["images"][:20])
        assert labels.tolist() == expected["labels"][:20].tolist()

        last = transform(bytearray(files[20]))
        assert as_bytes(last["images"]) == as_bytes(expected["images"][20:])
        assert (last.ids.tolist(), last["labels"].tolist()) == ([20], [-1])

        with ThreadPoolExecutor(4) as pool:
            batches = pool.map(lambda row: transform(files[row], position=row), range(21))
        assert b"".join(as_bytes(batch["images"]) for batch in batches) == as_bytes(expected["images"])
    with pytest.raises(feedmill.FeedmillError, match="closed"):
        transform(files)


def test_a_bad_image_is_named_or_marked_and_spares_the_others(files):
    images = [files[0], b"<html>", files[1]]
    with feedmill.Transformer(small_pipeline()) as transform:
        with pytest.raises(feedmill.BadSampleError, match="image 1: .*not a JPEG"):
            transform(images)
        with pytest.raises(TypeError, match="read_bytes"):
            transform("cat.jpg")
        with pytest.raises(feedmill.JobError, match="1 labels for 3 images"):
            transform(images, [0])
        expected = transform(files[1], position=2)
    with feedmill.Transformer(small_pipeline(), on_error="skip") as transform:
        batch = transform(images)
    assert batch.valid.tolist() == [True, False, True]
    assert [name for name, _ in batch.skipped] == ["image 1"]
    assert np.array_equal(batch["images"][2:], expected["images"])

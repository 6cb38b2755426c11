"""The recipes in examples/ give what they promise."""

import io
import tarfile

import numpy as np
import pytest
from feedmill import JobError, Pipeline
from support import REPOSITORY

LARGE, SMALL, LABELS = ("float16", (3, 224, 224)), ("float16", (3, 96, 96)), ("int64", ())
RECIPES = {
    "deit": [LARGE, ("float32", (1000,))],
    "simclr": [LARGE, LARGE, LABELS],
    "dino": [*[LARGE] * 2, *[SMALL] * 8, LABELS],
    "cifar": [("float32", (3, 32, 32)), LABELS],
}


def recipe(name):
    return Pipeline.load(REPOSITORY / f"examples/{name}.json")


@pytest.mark.parametrize("name", RECIPES)
def test_recipe_gives_distinct_views_of_its_published_shapes(open_loader, name):
    batch = next(iter(open_loader(recipe(name), prefetch=1)))
    assert [(each.dtype.name, each.shape[1:]) for each in batch] == RECIPES[name]
    *views, labels = batch
    assert len({row.tobytes() for view in views for row in view}) == 4 * len(views)
    assert all(np.isfinite(view).all() and view.std(dtype=np.float32) > 0.02 for view in views)
    if name == "deit":
        np.testing.assert_allclose(labels.sum(1), 1, atol=1e-5)
        np.testing.assert_allclose(labels[:, 3:], 0.1 / 1000, rtol=1e-6)


def test_clip_recipe_gives_each_image_with_its_caption(open_loader, data, tmp_path):
    photo = (data / "class_0/000.jpg").read_bytes()
    with tarfile.open(tmp_path / "shard.tar", "w") as shard:
        for name, content in {"0.jpg": photo, "0.txt": b"a cat", "1.jpg": photo, "1.txt": b"a dog"}.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            shard.addfile(member, io.BytesIO(content))
    images, captions = next(iter(open_loader(recipe("clip"), tmp_path / "shard.tar", shuffle=False)))
    assert (images.dtype.name, images.shape[1:]) == LARGE
    assert captions == ["a cat", "a dog"]
    with pytest.raises(JobError, match="txt"):
        open_loader(recipe("clip"), data)

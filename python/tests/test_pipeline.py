import inspect
import json
import pickle
import runpy

import feedmill
import numpy as np
import pytest
from feedmill import IMAGE, LABEL, Pipeline, PipelineError, expr, ops
from support import NORMALIZE, REPOSITORY, samples, small_pipeline


def steps(pipeline):
    return [
        {k: v for k, v in step.items() if k != "origin"} for step in json.loads(pipeline.to_json())["steps"]
    ]


def test_built_pipeline_is_the_one_that_a_person_writes_as_json():
    image = ops.random_resized_crop(ops.decode(IMAGE), size=(224, 224))
    image = ops.flip(image, horizontal=expr.coin(0.5))
    image = ops.crop_mirror_normalize(image, name="normalized", dtype="f16", layout="chw", **NORMALIZE)
    built = Pipeline({"images": image, "labels": LABEL}, shuffle=True)

    assert steps(built) == steps(Pipeline.load(REPOSITORY / "examples/imagenet-train.json"))
    assert built.outputs == (("images", "f16", (3, 224, 224)), ("labels", "i64", ()))


def test_branches_share_the_draws_of_their_common_steps(open_loader):
    crop = ops.random_resized_crop(ops.decode(IMAGE), size=8)
    outputs = {
        "mirrored": ops.flip(crop, horizontal=True),
        "turned": ops.flip(crop, vertical=True),
        "crop": crop,
    }
    mirrored, turned, crop = next(iter(open_loader(Pipeline(outputs))))
    assert np.array_equal(mirrored, crop[:, :, ::-1])
    assert np.array_equal(turned, crop[:, ::-1])


@pytest.mark.parametrize(
    ("args", "says"),
    [
        ({"size": 0}, "size is 0; give"),
        ({"size": float("nan")}, "nan"),
        ({"sise": 8}, 'did you mean "size"'),
        ({"size": 8, "top": expr.integer(3, 1)}, "low end first"),
    ],
)
def test_error_points_at_the_line_that_made_the_step(args, says):
    image, line = ops.crop(ops.decode(IMAGE), **args), inspect.currentframe().f_lineno
    with pytest.raises(PipelineError, match=rf"step 2 \(crop.*, test_pipeline.py:{line}\): .*{says}"):
        Pipeline({"images": image})


@pytest.mark.parametrize(
    ("slip", "says"),
    [
        (lambda: ops.crop(IMAGE, 224), "by name"),
        (lambda: ops.crop(size=224), "no input"),
        (lambda: ops.crop(IMAGE, size=object()), "cannot be an argument"),
        (lambda: ops.crop(IMAGE, op="flip"), "no argument 'op'"),
        (lambda: 1 if expr.coin(0.5) else 0, "cannot branch"),
        (lambda: Pipeline([IMAGE]), "by name"),
    ],
)
def test_slips_in_python_are_refused_at_once(slip, says):
    with pytest.raises(TypeError, match=says):
        slip()


def test_arguments_may_be_arrays_and_are_copied():
    size = np.array([4, 6])
    image = ops.crop(ops.decode(IMAGE), size=size, top=np.int64(1), left={"integer": [0, 2]})
    size[0] = 5
    assert Pipeline({"images": image}).outputs[0].shape == (4, 6, 3)


def test_overlong_chain_meets_the_stated_limit():
    image = ops.decode(IMAGE)
    for _ in range(2000):
        image = ops.flip(image, horizontal=True)
    with pytest.raises(PipelineError, match="over 1024 steps"):
        Pipeline({"images": image})


def test_saved_and_pickled_pipelines_give_the_same_samples(tmp_path, open_loader):
    pipeline = small_pipeline()
    copies = [pickle.loads(pickle.dumps(pipeline))]
    for name in ("pipeline.json", "pipeline.pb"):
        pipeline.save(tmp_path / name)
        copies.append(Pipeline.load(tmp_path / name))

    assert json.loads((tmp_path / "pipeline.json").read_text())["shuffle"] is True
    assert copies == [pipeline] * 3
    assert samples(open_loader(copies[-1])) == samples(open_loader(pipeline))


def test_unreadable_pipeline_file_is_named(tmp_path):
    with pytest.raises(FileNotFoundError, match="absent.json"):
        Pipeline.load(tmp_path / "absent.json")
    (tmp_path / "empty.json").touch()
    with pytest.raises(PipelineError, match="empty.json.*the file is empty"):
        Pipeline.load(tmp_path / "empty.json")


def test_signatures_and_docs_come_from_the_catalogue():
    parameters = inspect.signature(ops.random_resized_crop).parameters
    assert parameters["size"].default is inspect.Parameter.empty
    assert parameters["scale"].default == (0.08, 1)
    assert "The window's share of the image's area." in ops.random_resized_crop.__doc__
    assert list(inspect.signature(expr.uniform).parameters) == ["low", "high"]


def test_stubs_show_todays_catalogue():
    writer = runpy.run_path(REPOSITORY / "python/write_stubs.py")
    for module in writer["MODULES"]:
        assert writer["path_of"](module).read_text() == writer["stub"](module), "run `make stubs`"
    assert feedmill.ops in writer["MODULES"]


def test_variable_is_drawn_once_and_arithmetic_sees_the_images_size(open_loader):
    image = ops.crop(ops.decode(IMAGE), size=(6, 10))
    drawn = feedmill.variable(expr.integer(1, 5))
    sizes = [[drawn, 2 * drawn + 1], [7 - drawn, expr.clamp(expr.floor(-feedmill.WIDTH / -3), 1, 9)]]
    shapes = {f"shape{index}": ops.shape(ops.crop(image, size=size)) for index, size in enumerate(sizes)}
    first, second = next(iter(open_loader(Pipeline(shapes), batch_size=21)))
    assert len(set(first[:, 0])) > 1
    assert first[:, 1].tolist() == (2 * first[:, 0] + 1).tolist()
    assert second[:, :2].tolist() == [[7 - height, 3] for height in first[:, 0]]

"""The sample files of DALI and rocAL, on real photos."""

import json
import subprocess
import sys
import zlib

import feedmill
import numpy as np
import pytest
from comparing import assert_images_alike
from imported import SAMPLES, assert_rows_close, from_dali, from_feedmill, schema, write_tar
from nvidia import dali
from support import REPOSITORY, output_of

pytestmark = pytest.mark.usefixtures("data")

# One level, after ImageNet's normalisation.
LEVEL = 1 / 57.12 + 1e-5
COMMAND = [sys.executable, "-m", "feedmill"]


@pytest.fixture(scope="module")
def in_dali(tmp_path_factory):
    """Opens a sample in DALI, with every operator on the CPU."""
    messages = schema("dali", tmp_path_factory.mktemp("schema"))

    def in_dali(name, folder):
        definition = messages.PipelineDef.FromString(
            (SAMPLES / name).read_bytes().replace(b"\x03gpu", b"\x03cpu")
        )
        for arg in (each for op in definition.op for top in op.args for each in (top, *top.extra_args)):
            replaced = {"mixed": "cpu"} if arg.name == "device" else {}
            arg.strings[:] = [
                replaced.get(text, text).replace("/data/images", str(folder)) for text in arg.strings
            ]
        return dali.Pipeline.deserialize(definition.SerializeToString(), num_threads=1)

    return in_dali


def run(name, folder, **options):
    return from_feedmill((SAMPLES / name).read_bytes(), data=folder, **options)


@pytest.mark.parametrize("name", ["imagenet_val_cpu.dali", "imagenet_val_mixed.dali"])
def test_validation_gives_dalis_batches(name, photos, in_dali):
    (images, labels), (expected, expected_labels) = run(name, photos), from_dali(in_dali(name, photos), 3)
    assert_rows_close(labels, expected_labels, 0)
    assert_rows_close(images, expected, LEVEL)
    assert np.abs(np.subtract(images, expected)).mean() < 0.02 * LEVEL


@pytest.mark.parametrize(
    "name",
    ["imagenet_train_cpu", "imagenet_train_mixed", "color_jitter_blur", "warp_rotate", "webdataset_train"],
)
def test_training_has_dalis_distribution(name, photos, in_dali, tmp_path):
    if name == "webdataset_train":
        files = sorted(path for path in photos.glob("*/*") if path.suffix.lower() in (".jpg", ".jpeg"))
        for shard in range(2):
            members = {}
            for index, path in list(enumerate(files))[shard::2]:
                members |= {f"{index}.jpg": path.read_bytes(), f"{index}.cls": b"%d" % index}
            write_tar(tmp_path / f"train-{shard:06}.tar", members)
        photos = tmp_path
    ours, theirs = run(f"{name}.dali", photos), from_dali(in_dali(f"{name}.dali", photos), 3)
    for own, other in zip(ours, theirs, strict=True):
        assert [(row.shape, row.dtype) for row in own] == [(row.shape, row.dtype) for row in other]
    assert sorted(map(bytes, ours[1])) == sorted(map(bytes, theirs[1])) != list(map(bytes, ours[1]))
    images = [
        [row.transpose(1, 2, 0) if len(row) == 3 else row for row in rows[0]] for rows in (ours, theirs)
    ]
    assert_images_alike(*images, level=1 if name == "warp_rotate" else LEVEL)


def test_external_source_takes_sent_images(photos, in_dali):
    name = "external_source_inference.dali"
    files, pipeline = [path.read_bytes() for path in sorted(photos.glob("*/*"))[::12]], in_dali(name, photos)
    pipeline.feed_input("DALI_INPUT_0", [np.frombuffer(file, np.uint8) for file in files])
    with feedmill.Transformer(feedmill.Pipeline.load(SAMPLES / name), timeout=300) as transform:
        (images,) = transform(files)
    assert_rows_close(list(images), from_dali(pipeline)[0], LEVEL)


@pytest.mark.parametrize(
    ("name", "rows", "types"),
    [
        ("brightness-default", 96, ["uint8"]),
        ("brightness-sharded-early", 48, ["uint8"]),
        ("two-outputs", 96, ["uint8", "uint8"]),
        ("exposure-random", 96, ["uint8"]),
        ("imagenet-train", 96, ["float32"]),
        ("imagenet-val", 96, ["float16"]),
    ],
)
def test_rocal_sample_runs(name, rows, types, photos):
    *images, labels = run(f"{name}.rocal", photos)
    assert [str(output[0].dtype) for output in images] == types
    assert (len(labels), labels[0].dtype) == (rows, np.int32)
    assert all(np.ptp(row) > 0 for output in images for row in output)
    if name.startswith("imagenet"):
        assert {row.shape for row in images[0]} == {(3, 224, 224)}


def test_the_relay_takes_a_samples_bytes(data, servers):
    servers.add_worker()
    sample = SAMPLES / "imagenet_train_mixed.dali"
    printed = output_of(
        [
            sys.executable,
            REPOSITORY / "examples/grpc_client.py",
            servers.address,
            sample,
            data,
            "--batch-size=21",
        ]
    )
    outputs = enumerate(map(np.array, run(sample.name, data, batch_size=21)))
    expected = [f"output_{index} {list(rows.shape)} crc32 {zlib.crc32(rows):08x}" for index, rows in outputs]
    assert printed.splitlines() == expected


def test_commands_take_a_sample_and_its_conversion_alike(data, tmp_path):
    sample, converted = SAMPLES / "imagenet_train_mixed.dali", tmp_path / "train.json"
    output_of(
        [*COMMAND, "convert", sample, "--data", data, "--batch-size", "7", "--seed", "3", "-o", converted]
    )
    assert (
        json.loads(output_of([*COMMAND, "convert", sample]))["steps"]
        == json.loads(converted.read_text())["steps"]
    )
    output_of([*COMMAND, "run", sample, "--data", data, "--seed", "3", "-o", tmp_path / "batches.npz"])
    images, labels = from_feedmill(converted.read_bytes())
    with np.load(tmp_path / "batches.npz") as stored:
        assert np.array_equal(stored["output_0"], images)
        assert np.array_equal(stored["output_1"], labels)

    command = [*COMMAND, "convert", SAMPLES / "reject-unnamed-operators.rocal"]
    refused = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (refused.returncode, refused.stdout) == (1, "")
    assert refused.stderr.count("without its class and its arguments") == 2

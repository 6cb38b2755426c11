"""Runs the examples and the README's Python with tiny settings."""

import re
import runpy
import socket
import sys
import zlib
from functools import partial

import feedmill
import pytest
from support import REPOSITORY, output_of

EXAMPLES = REPOSITORY / "examples"


@pytest.fixture(autouse=True)
def little_prefetch(monkeypatch):
    """By default, a loader would work a hundred of these tiny epochs ahead."""
    monkeypatch.setattr(feedmill, "Loader", partial(feedmill.Loader, prefetch=2))


@pytest.fixture
def run(monkeypatch, capsys, tmp_path):
    """Runs an example in this process, which has the frameworks loaded already, and gives its output."""
    monkeypatch.chdir(tmp_path)

    def run(name, *args):
        monkeypatch.setattr(sys, "argv", [name, *map(str, args)])
        runpy.run_path(str(EXAMPLES / name), run_name="__main__")
        return capsys.readouterr().out

    return run


@pytest.mark.filterwarnings("ignore")
def test_readme_examples_run(data, capsys, monkeypatch):
    monkeypatch.setattr(feedmill, "DataLoader", partial(feedmill.DataLoader, prefetch=2), raising=False)
    for code in re.findall(r"```python\n(.*?)```", (REPOSITORY / "README.md").read_text(), re.DOTALL):
        exec(code.replace("/data/imagenet/train", str(data)).replace('device="cuda"', 'device="cpu"'), {})  # noqa: S102
    assert capsys.readouterr().out == "torch.Size([21, 3, 224, 224])\n(21, 3, 224, 224) float16\n"


def test_resnet_trains_under_torchrun_and_resumes_on_one_rank(run, data, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", f"--master-port={port}"]
    args = [str(data), str(data), "--model=resnet18", "--size=16", "--batch-size=10"]
    first = output_of(
        [*torchrun, "--master-addr=127.0.0.1", EXAMPLES / "train_resnet.py", *args, "--epochs=1"]
    )
    second = run("train_resnet.py", *args, "--epochs=2")
    assert re.findall(r"epoch (\d): \d+ of (\d+)", first + second) == [("0", "21"), ("1", "21")]


@pytest.mark.parametrize("example", ["train_jax.py", "train_numpy.py"])
def test_linear_classifier_learns(run, data, example):
    losses = re.findall(r"loss (\S+)", run(example, data, "--batch-size=8", "--epochs=12"))
    assert len(losses) == 12 and float(losses[-1]) < float(losses[0])


@pytest.mark.filterwarnings("ignore")
def test_lightning_trains_validates_every_sample_and_resumes(run, data, tmp_path):
    args = ["train_lightning.py", data, data, "--classes=3", "--batch-size=8"]
    assert re.search(r"after 2 steps: \d+ of 21 right", run(*args, "--epochs=1"))
    (checkpoint,) = tmp_path.rglob("*.ckpt")
    assert re.search(r"after 6 steps: \d+ of 21 right", run(*args, "--epochs=3", "--resume", checkpoint))


def test_plain_grpc_client_gets_the_loaders_bytes(data, servers, open_loader):
    servers.add_worker()
    pipeline = EXAMPLES / "imagenet-val.json"
    printed = output_of([sys.executable, EXAMPLES / "grpc_client.py", servers.address, pipeline, data])
    (batch,) = open_loader(feedmill.Pipeline.load(pipeline), batch_size=21)
    expected = [
        f"{name} {list(each.shape)} crc32 {zlib.crc32(each):08x}" for name, each in dict(batch).items()
    ]
    assert printed.splitlines() == expected

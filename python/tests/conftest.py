import os
import subprocess
import sys
from contextlib import ExitStack
from types import SimpleNamespace

import feedmill
import pytest
from support import REPOSITORY, small_pipeline, write_dataset

for name in list(os.environ):
    if name.startswith("FEEDMILL_") or name in ("RANK", "LOCAL_RANK", "WORLD_SIZE"):
        del os.environ[name]
os.environ["FEEDMILL_NO_KERNEL_CACHE"] = "1"
os.environ["GLOO_SOCKET_IFNAME"] = "lo"
os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"


@pytest.fixture(scope="session")
def data(tmp_path_factory):
    """21 samples in 3 classes. An open loader keeps the embedded cluster up for all tests."""
    folder = write_dataset(tmp_path_factory.mktemp("data"), 21)
    with feedmill.Loader(small_pipeline(), folder, prefetch=2):
        yield folder


@pytest.fixture
def open_loader(data):
    """Opens loaders of a small random pipeline, and closes them after the test."""
    with ExitStack() as stack:

        def open_loader(pipeline=None, folder=data, **options):
            options = {"batch_size": 4, "seed": 0, "prefetch": 2, "timeout": 60} | options
            return stack.enter_context(feedmill.Loader(pipeline or small_pipeline(), folder, **options))

        yield open_loader


@pytest.fixture(scope="session")
def photos():
    folder = REPOSITORY.parent / "shared/images/photos"
    if not folder.exists():
        pytest.skip(f"needs {folder}")
    return folder


@pytest.fixture
def servers(data, tmp_path, monkeypatch):
    """A coordinator in another process, to which a test can add a worker."""
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    with ExitStack() as stack:

        def start(*args):
            command = [sys.executable, "-m", "feedmill", *args, "--listen=127.0.0.1:0", f"--data-root={data}"]
            server = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
            stack.callback(server.kill)
            return server.stdout.readline().split()[-1]

        address = start("coordinator")
        yield SimpleNamespace(address=address, add_worker=lambda: start("worker", "--coordinator", address))

"""Waiting, signals, forks, exits and DDP."""

import json
import os
import signal
import subprocess
import sys
import threading
from contextlib import ExitStack

import feedmill
import pytest
from support import ids, output_of, python, samples


def test_package_imports_no_framework(data):
    code = """
        list(feedmill.Loader(support.small_pipeline(), sys.argv[1]))
        print(sys.modules.keys() & {"torch", "jax"})
    """
    assert output_of(python(code, data)) == "set()\n"


def test_command_reports_its_version_and_its_failures():
    assert output_of([sys.executable, "-m", "feedmill", "--version"]) == f"feedmill {feedmill.__version__}\n"
    assert (
        subprocess.run([sys.executable, "-m", "feedmill", "run", "absent.json"], check=False).returncode == 1
    )


def test_timeout_says_what_is_missing_and_the_loop_can_go_on(open_loader, servers):
    loader = open_loader(coordinator=servers.address, timeout=0.5)
    with pytest.raises(feedmill.WaitTimeout, match="none is registered"):
        list(loader)
    servers.add_worker()
    expected = samples(open_loader(coordinator=servers.address))
    assert samples(loader) == expected == samples(open_loader())


def test_other_threads_run_during_a_wait_and_ctrl_c_ends_it(open_loader, servers, request):
    # A shell's background job starts with SIGINT ignored, and Python then installs no handler.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    loader = open_loader(coordinator=servers.address)
    threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        list(loader)
    servers.add_worker()
    assert sorted(ids(loader)) == list(range(21))


def test_signal_handler_can_save_the_state_and_close_during_a_wait(open_loader, servers):
    loader, saved = open_loader(coordinator=servers.address), []

    def save_and_close(*_):
        saved.append((loader.state_dict()["position"], loader.stats().batches))
        loader.close()

    before = signal.signal(signal.SIGUSR1, save_and_close)
    threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGUSR1)).start()
    with pytest.raises(feedmill.FeedmillError, match="closed"):
        list(loader)
    signal.signal(signal.SIGUSR1, before)
    assert saved == [(0, 0)]


def test_forked_child_is_refused_and_leaves_the_parent_alone(data):
    code = """
        import os
        loader = feedmill.Loader(support.small_pipeline(), sys.argv[1], batch_size=4)
        first = next(loop := iter(loader))
        if os.fork() == 0:
            print("child reads", len(support.samples([first])))
            for use in (lambda: list(loader), lambda: feedmill.Loader(loader.pipeline, sys.argv[1])):
                try:
                    use()
                except feedmill.FeedmillError as error:
                    print("forked" in str(error))
            del first, loop, loader
            sys.exit()
        print(os.wait()[1], sorted(support.ids([first, *loop])) == list(range(21)))
    """
    assert output_of(python(code, data)).splitlines() == ["child reads 4", "True", "True", "0 True"]


def test_interpreter_exits_cleanly_with_work_in_flight(data):
    code = """
        import atexit, threading
        atexit.register(lambda: reader.join())
        threading.excepthook = lambda failure: failure.exc_type is SystemExit or print(failure)
        loaders = [feedmill.Loader(support.small_pipeline(48), sys.argv[1], batch_size=4) for _ in "ab"]
        reader = threading.Thread(target=lambda: [list(loaders[0]) for _ in range(999)], daemon=True)
        reader.start()
        kept = next(iter(loaders[1]))
        print("done")
    """
    assert output_of(python(code, data)) == "done\n"


def test_dropping_the_last_loader_stops_the_embedded_cluster(data):
    code = """
        import pathlib
        def threads():
            return [task.read_text() for task in pathlib.Path("/proc/self/task").glob("*/comm")]
        loader = feedmill.Loader(support.small_pipeline(), sys.argv[1])
        kept = next(iter(loader))
        print("prepare\\n" in threads())
        del loader
        print("prepare\\n" in threads())
    """
    assert output_of(python(code, data)).split() == ["True", "False"]


DDP_RANK = """
    import json, os, pathlib, torch
    data, folder, rank, world_size = sys.argv[1], pathlib.Path(sys.argv[2]), *map(int, sys.argv[3:])
    store, state = f"file://{folder}/store{world_size}", folder / "state.json"
    torch.distributed.init_process_group("gloo", init_method=store, rank=rank, world_size=world_size)
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(192, 3))
    loader = feedmill.Loader(support.small_pipeline(), data, batch_size=2, framework="torch", prefetch=8)
    resumed = state.exists()
    if resumed:
        loader.load_state_dict(json.loads(state.read_text()))
    for epoch in range(loader.epoch, 2):
        loader.sampler.set_epoch(epoch)
        for step, batch in enumerate(loader):
            model(batch["images"].flatten(1))[batch.valid].sum().backward()
            print(json.dumps([epoch, step, support.ids([batch])]), flush=True)
            if not resumed and (epoch, step, rank) == (1, 1, 0):
                state.write_text(json.dumps(loader.state_dict()))
            if not resumed and (epoch, step) == (1, 3):
                torch.distributed.barrier()
                os.kill(os.getpid(), 9)
    torch.distributed.destroy_process_group()
"""


def test_ddp_sees_each_sample_once_and_resumes_on_more_ranks_after_a_kill(data, tmp_path, open_loader):
    def run(world_size):
        with ExitStack() as stack:
            ranks = []
            for rank in range(world_size):
                command = python(DDP_RANK, data, tmp_path, rank, world_size)
                ranks.append(stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE)))
                stack.callback(ranks[-1].kill)
            logs = [map(json.loads, rank.communicate(timeout=300)[0].splitlines()) for rank in ranks]
            return list(zip(*logs, strict=True)), [rank.returncode for rank in ranks]

    def seen(steps):
        return [id for step in steps for _, _, share in step for id in share]

    before, statuses = run(2)
    assert -signal.SIGKILL in statuses and len(before) == 6 + 4
    reference = open_loader(seed=json.loads((tmp_path / "state.json").read_text())["seed"])
    assert seen(before[:6]) == ids(reference)
    after, statuses = run(3)
    assert statuses == [0, 0, 0]
    assert seen(before[6:8]) + seen(after) == ids(reference)

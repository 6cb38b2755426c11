"""Torch tensors. Each test of the upload runs on CUDA, and on the CPU with stand-ins for streams and events."""

import time
import weakref
from contextlib import nullcontext
from itertools import islice
from types import SimpleNamespace
from unittest.mock import Mock

import feedmill
import pytest
import torch
from feedmill._delivery import to_torch
from feedmill._delivery.torch_table import DeviceTable
from feedmill._feeds import Route
from support import NORMALIZE, as_bytes, assert_same, image_folder, samples, small_pipeline

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")


class SlowEvent:
    """Finishes only when it is waited for."""

    def __init__(self, blocking):
        self.is_done = False

    def record(self, stream):
        pass

    def query(self):
        return self.is_done

    def synchronize(self):
        self.is_done = True


def unpinned(length, pin_memory, **options):
    return torch.empty(length, **options)


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=needs_cuda)])
def device(request, monkeypatch):
    if request.param == "cpu":
        cuda = Mock(Event=SlowEvent, stream=nullcontext, device=nullcontext)
        monkeypatch.setattr(
            to_torch, "torch", SimpleNamespace(**vars(torch) | {"cuda": cuda, "empty": unpinned})
        )
        monkeypatch.setattr(to_torch, "delivery_for", lambda name: to_torch.Uploader(torch.device(name)))
        monkeypatch.setattr(torch.Tensor, "pin_memory", lambda tensor: tensor)
        monkeypatch.setattr(torch.Tensor, "record_stream", lambda tensor, stream: None)
    return request.param


def wait_until_ready(loader):
    while loader.stats().ready < 2:
        time.sleep(0.01)


def test_tensors_on_the_host_are_the_clients_memory(open_loader):
    batches = list(open_loader(framework="torch"))
    assert samples(batches) == samples(open_loader())
    assert not batches[0]["images"].untyped_storage().resizable()
    assert (batches[0].ids.dtype, batches[0].valid.dtype) == (torch.int64, torch.bool)
    assert batches[0].to("meta").valid.is_meta


@pytest.mark.filterwarnings("ignore:.*fork", "ignore:This DataLoader will create")
def test_data_loader_can_fork_in_the_middle_of_an_epoch(open_loader):
    loader = open_loader(framework="torch")
    first = next(loop := iter(loader))
    forked = torch.utils.data.DataLoader(first["images"], 4, num_workers=2, multiprocessing_context="fork")
    assert torch.equal(*forked, first["images"])
    assert samples([first, *loop]) == samples(open_loader())


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without CUDA")
def test_missing_gpu_is_reported(open_loader):
    with pytest.raises(feedmill.JobError, match="no CUDA device"):
        open_loader(device="cuda")


@pytest.mark.parametrize("layout", ["chw", "hwc"])
@pytest.mark.parametrize(
    "normalize",
    [
        {"dtype": "f16"},
        {"dtype": "f32"},
        {"dtype": "bf16"},
        {"dtype": "i8", "divisor": 2},
        {"dtype": "u8", "divisor": 2},
        {"dtype": "u8", "divisor": 1, "mean": 0, "std": 1},
    ],
    ids=["f16", "f32", "bf16", "i8", "u8", "levels"],
)
def test_uploaded_batches_have_the_hosts_bytes(open_loader, device, normalize, layout):
    pipeline = small_pipeline(size=(12, 16), layout=layout, **normalize)
    uploaded = list(open_loader(pipeline, device=device, pad_last=True))
    for ours, host in zip(uploaded, open_loader(pipeline, pad_last=True), strict=True):
        for tensor, expected in zip(
            (*ours, ours.ids, ours.valid), (*host, host.ids, host.valid), strict=True
        ):
            assert (tensor.device.type, tensor.shape) == (device, expected.shape)
            assert str(tensor.dtype) == f"torch.{expected.dtype}"
            assert as_bytes(tensor) == as_bytes(expected)


@pytest.mark.parametrize("dtype", ["f16", "bf16", "f32"])
def test_table_is_exact_and_takes_one_pass_for_the_usual_halves(device, dtype):
    generator = torch.Generator().manual_seed(0)
    usual = torch.tensor([[NORMALIZE["mean"], NORMALIZE["std"]], [[0] * 3, [1] * 3], [[0.5] * 3] * 2])
    for index, (mean, std) in enumerate([*usual, *(0.05 + torch.rand(5, 2, 3, generator=generator))]):
        entries = (torch.arange(256) / 255 - mean[:, None]) / std[:, None]
        entries = entries.to({"f16": torch.half, "bf16": torch.bfloat16, "f32": torch.float}[dtype])
        table = DeviceTable(dtype, as_bytes(entries), -3, torch.device(device))
        pixels = torch.randint(256, (3, 3, 64, 67), dtype=torch.uint8, generator=generator)
        with torch.autocast(device):
            result = table.apply(pixels.to(device))
        assert as_bytes(result) == as_bytes(entries[torch.arange(3).view(3, 1, 1), pixels.long()])
        assert table.is_one_pass or index >= len(usual) or dtype == "f32"


def test_batch_that_was_uploaded_ahead_is_neither_counted_nor_lost(open_loader, device):
    loader, reference = open_loader(device=device, prefetch=4), open_loader()
    first, second = samples(reference), samples(reference)

    def take_one(loop):
        wait_until_ready(loader)
        taken = samples(islice(loop, 1))
        assert loader._feeds._open[-1]._ahead is not None
        return taken

    loop = iter(loader)
    assert take_one(loop) == first[:4]
    state = loader.state_dict()
    assert state["position"] == 4
    assert take_one(loop) == first[4:8]
    loop.close()
    loader.load_state_dict(state)
    assert samples(islice(loader, 2)) == first[4:12]
    assert samples(loader) == second


@pytest.mark.parametrize("device", ["cpu"], indirect=True)
def test_pinned_memory_is_reused_only_after_its_copy_has_finished(open_loader, device, monkeypatch):
    stage, copies, stages = to_torch.Uploader.stage, {}, []

    def checked_stage(uploader, received):
        address = received.tensors[0].owner.data_ptr()
        assert address not in copies or copies[address].is_done
        stages.append(stage(uploader, received))
        copies[address] = uploader._unfinished[-1][0]
        return stages[-1]

    monkeypatch.setattr(to_torch.Uploader, "stage", checked_stage)
    loader = open_loader(device=device, batch_size=1, epoch_length=60)
    assert len(list(loader)) == len(stages) == 60
    assert len(copies) < 30
    loader.close()
    assert all(event.is_done for event in copies.values())


@pytest.mark.parametrize("device", ["cpu"], indirect=True)
@pytest.mark.parametrize("sends", [False, True])
def test_closing_frees_all_pinned_memory(open_loader, data, device, monkeypatch, sends):
    pinned = []

    def watched(length, **options):
        pinned.append(weakref.ref(memory := unpinned(length, **options)))
        return memory

    monkeypatch.setattr(to_torch.torch, "empty", watched)
    other = open_loader()
    if sends:
        with feedmill.Transformer(small_pipeline(), device=device) as source:
            source(next(data.glob("*/*.jpg")).read_bytes())
    else:
        with open_loader(device=device, prefetch=4) as source:
            wait_until_ready(source)
            next(iter(source))
    # Cancelled fetches end on other threads, and the next call into the package drops what they held.
    deadline = time.monotonic() + 60
    while any(memory() is not None for memory in pinned):
        assert time.monotonic() < deadline
        other.stats()
        time.sleep(0.01)
    assert pinned


@needs_cuda
@pytest.mark.parametrize("slow", ["consumer", "upload"])
def test_batches_are_right_on_any_stream_when_the_gpu_lags(open_loader, slow):
    options = {"pipeline": small_pipeline(size=128, dtype="f16"), "batch_size": 16, "epoch_length": 640}
    loader, copies = open_loader(device="cuda", **options), []
    consumer = torch.cuda.Stream()
    with torch.cuda.stream(consumer):
        for batch in loader:
            with torch.cuda.stream(
                consumer if slow == "consumer" else loader._feeds._open[-1]._delivery._side
            ):
                torch.cuda._sleep(20_000_000)
            copies.append([tensor.clone() for tensor in batch])
    torch.cuda.synchronize()
    for ours, host in zip(copies, open_loader(**options), strict=True):
        assert list(map(as_bytes, ours)) == list(map(as_bytes, host))


@needs_cuda
def test_batches_arrive_in_pinned_memory(open_loader):
    (feed,) = open_loader(device="cuda")._feeds._open
    assert all(tensor.owner.is_pinned() for tensor in feed.client.next().tensors)


@needs_cuda
def test_collate_fn_on_the_gpu_has_one_thread_and_the_script_keeps_its_own(data):
    before = torch.get_num_threads()
    loader = feedmill.DataLoader(
        image_folder(data), 4, device="cuda", collate_fn=lambda _: torch.get_num_threads()
    )
    assert {(inside, torch.get_num_threads()) for inside in loader} == {(1, before)}


@needs_cuda
def test_pinned_batch_that_is_dropped_during_its_copy_is_not_overwritten(data):
    dataset, options = image_folder(data), {"batch_size": 3, "sampler": list(range(21)) * 10}
    copies = []
    for images, _ in feedmill.DataLoader(dataset, pin_memory=True, prefetch=2, **options):
        assert images.is_pinned()
        torch.cuda._sleep(20_000_000)
        copies.append(images.to("cuda", non_blocking=True))
    assert_same(copies, [images for images, _ in torch.utils.data.DataLoader(dataset, **options)])


@pytest.mark.parametrize("collate_fn", [None, lambda items: {"all": torch.utils.data.default_collate(items)}])
def test_data_loader_puts_torchs_batches_on_the_device(data, device, collate_fn):
    dataset = image_folder(data, target_transform=float)
    ours = list(feedmill.DataLoader(dataset, 4, collate_fn=collate_fn, device=device))
    assert {tensor.device.type for tensor in torch.utils._pytree.tree_leaves(ours)} == {device}
    assert_same(ours, list(torch.utils.data.DataLoader(dataset, 4, collate_fn=collate_fn)))


@pytest.mark.parametrize(
    ("name", "current", "gpu"), [("cuda:3", 0, 3), ("cuda:0", 2, 0), ("cuda", 2, 2), ("cpu", 2, 2)]
)
def test_engine_is_asked_for_the_trainers_card(monkeypatch, name, current, gpu):
    for function, value in {"is_available": True, "is_initialized": True, "current_device": current}.items():
        monkeypatch.setattr(torch.cuda, function, Mock(return_value=value))
    route = Route(framework="torch", device=name, coordinator=None, security=None, timeout=None)
    assert route.settings(small_pipeline()._checked, route.delivery())["gpu"] == gpu

import jax
import pytest
from feedmill._delivery import to_jax
from support import samples, small_pipeline


def test_arrays_have_the_hosts_bytes_and_are_never_overwritten(open_loader):
    batches = list(open_loader(framework="jax", batch_size=2))
    assert all(isinstance(each, jax.Array) for each in (*batches[0], batches[0].ids, batches[0].valid))
    assert samples(batches) == samples(open_loader())


@pytest.mark.parametrize(("dtype", "layout"), [("f16", "chw"), ("bf16", "hwc"), ("i8", "chw")])
def test_look_up_on_the_device_gives_the_hosts_bytes(open_loader, monkeypatch, dtype, layout):
    monkeypatch.setattr(to_jax, "_is_accelerator", lambda device: True)
    pipeline = small_pipeline(size=(6, 9), dtype=dtype, divisor=9, layout=layout)
    loader = open_loader(pipeline, framework="jax", batch_size=7)
    assert loader._feeds._open[-1]._delivery.compact
    assert samples(loader) == samples(open_loader(pipeline))


def test_batches_go_to_the_named_device_or_sharding(open_loader):
    cpu = jax.local_devices(backend="cpu")[0]
    sharding = jax.NamedSharding(jax.sharding.Mesh([cpu], "rows"), jax.sharding.PartitionSpec("rows"))
    assert next(iter(open_loader(framework="jax", device="cpu")))["images"].devices() == {cpu}
    assert next(iter(open_loader(framework="jax", device=sharding)))["images"].sharding == sharding

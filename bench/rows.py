"""The matrix. Each row differs from the training recipe on photos in batches of 256 as its fields say."""

from dataclasses import dataclass, replace
from typing import Any, Literal

from harness import CORES

MEAN = (0.485, 0.456, 0.406)
STD = (0.229, 0.224, 0.225)
SIZE = 224
DEFAULT_PREFETCH = 5120
DEFAULT_PREFETCH_BATCHES = 256


@dataclass(frozen=True)
class Row:
    name: str
    title: str
    way: str
    """The function that runs it: one of `hosts.WAYS`."""
    recipe: str = "train"
    data: str = "photos"
    batch_size: int = 256
    ranks: int = 1
    cluster: Literal["shared", "new", "no-gpu", "s3", "far-s3"] = "shared"
    stretch: float = 1
    """Lengthens the runs of a row whose batches are slow."""
    checks: bool = False
    """Whether some batches are prepared again another way, and compared."""
    trains: bool = False
    """Whether a ResNet-50 step follows each batch."""
    collates: bool = False
    """Whether a `collate_fn` applies MixUp or CutMix."""
    peers: tuple[str, ...] = ()

    @property
    def is_ours(self) -> bool:
        return bool(self.peers)


@dataclass(frozen=True)
class DaliSetting:
    threads: int
    hw_decoder_load: float


@dataclass(frozen=True)
class Trial:
    """All that it takes to measure a row."""

    row: Row
    data: str
    pipeline: str
    seconds: float
    runs: int
    device: str
    prefetch: int
    """Feedmill's, in samples."""
    program: list[str]
    engine_rate: str
    coordinator: str
    dali: DaliSetting

    @property
    def window(self) -> int:
        """The batches that each of Feedmill's loaders works ahead, unless their bytes bound it."""
        return min(max(self.prefetch // self.row.batch_size, 2), DEFAULT_PREFETCH_BATCHES)


DALI_SWEEP = [
    DaliSetting(threads, load)
    for threads in dict.fromkeys((8, 4, CORES))
    for load in (0.8, 0.7, 0.65, 0.9, 1.0)
]
# The sweep's best suits the base row. Rows that lean more on the CPU also try this, and the faster counts.
DALI_ALL_CORES = DaliSetting(CORES, 0.65)
DALI_RETUNED = ["val", "batch-32", "jpeg420", "camera", "png", "progressive", "webp", "deit", "simclr"]
HEADLINES = ["u8", "cuda", "dali", "cli"]


def beside(name: str, title: str, way: str, peers: list[str], **factors: Any) -> list[Row]:
    """Our row, and one with the same factors for each of its peers' ways."""
    ours = Row(name, title, way, **factors)
    names = [f"{name}.{peer}" for peer in peers]
    theirs = [replace(ours, name=each, way=peer) for each, peer in zip(names, peers, strict=True)]
    return [replace(ours, peers=tuple(names)), *theirs]


def like_base(name: str, title: str, way: str, **factors: Any) -> Row:
    return Row(name, title, way, peers=("dali",), **factors)


# They run in this order, so those that matter most come first.
ROWS = [
    like_base("u8", "Python, NumPy, u8", "numpy", recipe="train-u8"),
    like_base("cuda", "Python, f16 on the GPU", "device", checks=True),
    Row("dali", "f16 on the GPU", "dali"),
    like_base("cli", "CLI and Rust client", "cli", checks=True),
    like_base("drop-in", "feedmill.DataLoader, f32 on the GPU", "drop-in"),
    like_base("drop-in-long", "The same, ten times the dataset", "drop-in", data="ten-times", stretch=2),
    *beside("drop-in-32", "feedmill.DataLoader, batch 32", "drop-in", ["dali"], batch_size=32),
    *beside("drop-in-host", "feedmill.DataLoader without `device`", "drop-in-host", ["stock"]),
    *beside("drop-in-mix", "feedmill.DataLoader, MixUp in `collate_fn`", "drop-in", ["stock"], collates=True),
    Row(
        "drop-in-mix-host",
        "The same without `device`",
        "drop-in-host",
        collates=True,
        peers=("drop-in-mix.stock",),
    ),
    *beside("val", "Validation recipe", "device", ["dali"], recipe="val"),
    *beside("batch-32", "Batch 32", "device", ["dali"], batch_size=32),
    *beside("jpeg420", "256-pixel 4:2:0 JPEGs", "device", ["dali"], data="jpeg420"),
    *beside("camera", "12-megapixel photos", "device", ["dali"], data="camera", stretch=3),
    *beside("push-one", "One pushed image", "push", ["dali-push", "pillow"], recipe="val", batch_size=1),
    like_base("once", "CLI, on a new cluster", "cli", cluster="new"),
    like_base("ten-times", "The same, ten times the dataset", "cli", cluster="new", data="ten-times"),
    like_base("dali-file", "imagenet_train_mixed.dali", "device", recipe="dali-file"),
    like_base("tar-cli", "Tar shards, CLI", "cli", data="tar"),
    *beside("simclr", "SimCLR recipe", "device", ["dali"], recipe="simclr", stretch=1.5),
    *beside("deit", "DeiT recipe", "device", ["dali-timm"], recipe="deit", stretch=1.5),
    Row("deit.dali", "DeiT without erasing and mixing", "dali", recipe="deit"),
    Row("deit-cli", "DeiT recipe, CLI", "cli", recipe="deit", peers=("deit.dali-timm",)),
    Row("deit-engine", "DeiT recipe, the engine alone", "engine", recipe="deit", peers=("deit.dali-timm",)),
    *beside("no-gpu", "No GPU, u8", "numpy", ["data-loader"], recipe="train-u8", cluster="no-gpu", stretch=4),
    *beside("numpy", "Python, NumPy, f16", "numpy", ["dali-to-host"]),
    Row("relay", "Relay, plain grpcio, f16", "relay", peers=("numpy.dali-to-host",)),
    Row("relay-u8", "Relay, u8 with its table", "relay-compact", peers=("numpy.dali-to-host",)),
    Row("relay-ranks", "Relay, f16, four processes", "relay", ranks=4, peers=("numpy.dali-to-host",)),
    *beside("push", "Pushed batches", "push", ["dali-push"]),
    *beside("batch-1", "Batch 1", "device", ["dali"], batch_size=1),
    *beside("batch-1024", "Batch 1,024", "device", ["dali"], batch_size=1024),
    *beside("ranks", "Eight ranks, u8", "numpy", ["dali"], recipe="train-u8", ranks=8, stretch=2),
    *beside("tar", "Tar shards", "device", ["dali"], data="tar"),
    like_base("parquet", "Parquet shards", "device", data="parquet"),
    *beside("resnet", "Feeding ResNet-50", "device", ["dali-torch", "data-loader"], trains=True, stretch=2),
    *beside(
        "resnet-drop-in",
        "feedmill.DataLoader feeding ResNet-50",
        "drop-in",
        ["stock"],
        trains=True,
        stretch=2,
    ),
    *beside(
        "resnet-mix-host",
        "The same with MixUp in `collate_fn`, without `device`",
        "drop-in-host",
        ["stock"],
        trains=True,
        collates=True,
        stretch=2,
    ),
    Row("resnet.alone", "ResNet-50 on one batch that is there", "no-loader", trains=True),
    *beside("png", "32×32 PNGs, to 32×32", "device", ["dali", "data-loader"], recipe="train-32", data="png"),
    *beside("progressive", "Progressive JPEGs", "device", ["dali", "data-loader"], data="progressive"),
    *beside("webp", "WebP", "device", ["dali", "data-loader"], data="webp"),
    *beside("s3", "Folders on S3", "cli", ["dali"], cluster="s3", stretch=2),
    *beside("far-s3", "Folders on S3, 50 ms away", "cli", ["dali"], cluster="far-s3", stretch=2),
    Row("s3-tar", "Tar on S3", "cli", data="tar", cluster="s3", stretch=2, peers=("s3.dali",)),
    Row(
        "far-s3-tar",
        "Tar on S3, 50 ms away",
        "cli",
        data="tar",
        cluster="far-s3",
        stretch=2,
        peers=("far-s3.dali",),
    ),
]


@dataclass(frozen=True)
class Target:
    title: str
    row: str
    bound: float
    key: str = "samples_per_second"
    over: str | None = "peer"
    """The row by whose figure this one is divided: "peer" for its fastest peer, and None for no division."""
    is_ceiling: bool = False


TARGETS = [
    Target("u8 in Python, over DALI", "u8", 3),
    Target("f16 on the GPU, over DALI", "cuda", 2.5),
    Target("Validation recipe, over DALI", "val", 2),
    Target("Batch 32, over DALI", "batch-32", 2),
    Target("4:2:0 files, over DALI", "jpeg420", 2),
    Target("12-megapixel photos, over DALI", "camera", 2),
    Target("One pushed image, median seconds", "push-one", 0.003, "median_wait_seconds", None, True),
    Target("A warm cluster's first batch, seconds", "cli", 0.5, "first_batch_seconds", None, True),
    Target("Rate at ten times the dataset, over once", "ten-times", 0.95, over="once"),
    Target(
        "Worker's memory at ten times the dataset, over once", "ten-times", 1.05, "worker_bytes", "once", True
    ),
    Target("Without a GPU, over DataLoader", "no-gpu", 1),
    Target("DALI's serialized pipeline, over our own recipe", "dali-file", 0.85, over="cuda"),
    Target("DeiT, over DALI", "deit", 2),
    Target("SimCLR, over DALI", "simclr", 2),
    Target("Tar shards, over folders", "tar-cli", 0.9, over="cli"),
    Target("Folders on S3 50 ms away, over near", "far-s3", 0.8, over="s3"),
    Target("Tar on S3 50 ms away, over near", "far-s3-tar", 0.8, over="s3-tar"),
]

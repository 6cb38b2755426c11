"""Prepares training data on GPUs, and feeds it to NumPy, PyTorch or JAX.

`DataLoader` takes the place of torch's. For other frameworks and for data in shards or object stores,
build, load or convert a `Pipeline`, and iterate over a `Loader`.
"""

import os
from typing import TYPE_CHECKING, Any

from . import expr, ops
from ._batch import Batch
from ._convert import Conversion, converts
from ._datasets import Samples, reads
from ._errors import (
    BadSampleError,
    CheckpointError,
    ClusterError,
    ConversionError,
    FeedmillError,
    JobError,
    PipelineError,
    WaitTimeout,
)
from ._graph import HEIGHT, IMAGE, LABEL, WIDTH, Expression, Node, field, variable
from ._loader import Loader
from ._native import VERSION
from ._pipeline import Output, Pipeline
from ._security import Security
from ._transformer import Transformer
from ._views import Stats

if TYPE_CHECKING:
    from ._torch import DataLoader as DataLoader

__version__ = VERSION

# Mesa's device-select layer looks for a display, and prints an error on machines without one.
os.environ.setdefault("NODEVICE_SELECT", "1")

__all__ = [
    "HEIGHT",
    "IMAGE",
    "LABEL",
    "WIDTH",
    "BadSampleError",
    "Batch",
    "CheckpointError",
    "ClusterError",
    "Conversion",
    "ConversionError",
    "Expression",
    "FeedmillError",
    "JobError",
    "Loader",
    "Node",
    "Output",
    "Pipeline",
    "PipelineError",
    "Samples",
    "Security",
    "Stats",
    "Transformer",
    "WaitTimeout",
    "converts",
    "expr",
    "field",
    "ops",
    "reads",
    "variable",
]


def __getattr__(name: str) -> Any:
    """`DataLoader` needs torch, so it is imported at its first use, and not by `import *`."""
    if name != "DataLoader":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from ._torch import DataLoader

    return DataLoader

"""Prepares training data on GPUs, and feeds it to NumPy, PyTorch or JAX.

Build a `Pipeline` from `ops`, load one, or convert a torchvision transform. Then iterate
over a `Loader`.
"""

import os

from . import expr, ops
from ._batch import Batch
from ._convert import Conversion, converts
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
    "Security",
    "Stats",
    "Transformer",
    "WaitTimeout",
    "converts",
    "expr",
    "field",
    "ops",
    "variable",
]

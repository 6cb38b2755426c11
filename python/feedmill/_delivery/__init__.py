"""Turns the client's batches into a framework's tensors. Frameworks load only here."""

from typing import Any

from .._errors import JobError
from .host import Delivery

__all__ = ["Delivery", "delivery_for", "framework_for"]


def framework_for(framework: str | None, device: Any) -> str:
    """A device alone means torch."""
    return framework or ("numpy" if device is None else "torch")


def delivery_for(framework: str, device: Any, pins: bool) -> Delivery:
    """`pins` asks torch for tensors in pinned memory, if it has a GPU."""
    if framework == "torch":
        from . import to_torch

        return to_torch.pinning() if pins else to_torch.delivery_for(device)
    if framework == "jax":
        from .to_jax import JaxDelivery

        return JaxDelivery(device)
    if framework != "numpy":
        raise JobError(f'framework is {framework!r}; give "numpy", "torch" or "jax"')
    if device not in (None, "cpu"):
        raise JobError(f'NumPy has no device {device!r}; set framework to "torch" or "jax"')
    return Delivery()

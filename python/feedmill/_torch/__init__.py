"""`feedmill.DataLoader`. Importing this imports torch."""

from .data_loader import DataLoader

__all__ = ["DataLoader"]

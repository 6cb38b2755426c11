# Written by python/write_stubs.py from the operator catalogue.

from ._graph import Expression

def coin(probability: float | Expression) -> Expression:
    """True with the given probability."""

def uniform(low: float | Expression, high: float | Expression) -> Expression:
    """A number drawn evenly from low to high."""

def integer(low: float | Expression, high: float | Expression) -> Expression:
    """A whole number drawn evenly from low to high, both included."""

def choice(*values: float | Expression) -> Expression:
    """One of its arguments, each as likely as the others."""

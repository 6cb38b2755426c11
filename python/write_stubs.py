"""Writes ops.pyi and expr.pyi, which show editors the catalogue's functions.

Run `make stubs` after changing an operator or an expression function.
"""

import inspect
import subprocess
import sys
import textwrap
from pathlib import Path
from types import FunctionType, ModuleType

from feedmill import expr, ops

MODULES = [ops, expr]
HEAD = """\
# Written by python/write_stubs.py from the operator catalogue.
from collections.abc import Sequence
from typing import Any, Literal

from ._graph import Expression, Node
"""


def path_of(module: ModuleType) -> Path:
    name = module.__name__.removeprefix("feedmill.")
    return Path(__file__).parent / "feedmill" / f"{name}.pyi"


def stub(module: ModuleType) -> str:
    text = HEAD + "".join(declaration(getattr(module, name)) for name in module.__all__)
    for command in (["check", "--fix-only"], ["format"]):
        ruff = [sys.executable, "-m", "ruff", *command, "--quiet"]
        ruff += ["--stdin-filename", str(path_of(module))]
        text = subprocess.check_output(ruff, input=text, encoding="utf-8")
    return text


class Verbatim(str):
    """An annotation that a signature prints without quotes."""

    def __repr__(self) -> str:
        return self


def declaration(function: FunctionType) -> str:
    signature = inspect.signature(function)
    signature = signature.replace(
        parameters=[
            each.replace(annotation=Verbatim(each.annotation)) for each in signature.parameters.values()
        ],
        return_annotation=Verbatim(signature.return_annotation),
    )
    doc = textwrap.indent(f'"""{function.__doc__}\n"""', "    ")
    return f"def {function.__name__}{signature}:\n{doc}\n"


if __name__ == "__main__":
    for module in MODULES:
        path_of(module).write_text(stub(module), encoding="utf-8")

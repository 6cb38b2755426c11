"""Makes the functions of `ops` and `expr`, with signatures and docs, from the catalogue."""

from __future__ import annotations

import json
import keyword
import textwrap
from collections.abc import Callable, Mapping
from inspect import Parameter, Signature
from typing import Any

from . import _native
from ._graph import Expression, Node, plain, step

CATALOGUE = json.loads(_native.catalogue())

# `{}` stands for one number. Other kinds take anything, and are checked like the rest.
_ANNOTATIONS = {
    "Flag": ("bool", "{0}"),
    "Integer": ("int", "{0}"),
    "Number": ("float", "{0}"),
    "Size": ("int", "{0} | Sequence[{0}]"),
    "Range": ("float", "Sequence[{0}]"),
    "PerChannel": ("float", "{0} | Sequence[{0}]"),
    "Pair": ("float", "{0} | Sequence[{0}]"),
    "List": ("float", "{0} | Sequence[{0}]"),
    "Text": ("str", "{0}"),
}
_DOC_WIDTH = 100


def operators() -> dict[str, Callable[..., Any]]:
    return {each.__name__: each for each in map(_operator, CATALOGUE["operators"])}


def functions() -> dict[str, Callable[..., Any]]:
    return {each.__name__: each for each in map(_function, CATALOGUE["functions"])}


def _operator(entry: Mapping[str, Any]) -> Callable[..., Any]:
    stored_names = {_identifier(each["name"]): each["name"] for each in entry["params"]}

    def call(*inputs: Node, **args: Any) -> Node:
        if not inputs:
            raise TypeError(f"{entry['name']} has no input; give it first")
        args = {stored_names.get(key, key): value for key, value in args.items()}
        return step(entry["name"], inputs, args)

    parameters = [
        Parameter("inputs", Parameter.VAR_POSITIONAL, annotation="Node"),
        *map(_parameter, entry["params"]),
        Parameter("name", Parameter.KEYWORD_ONLY, default=None, annotation="str | None"),
    ]
    notes = [
        f"{_identifier(each['name'])}: {each['doc']} Takes {each['expects']}." for each in entry["params"]
    ]
    notes.append("name: What errors and the stored pipeline call this step.")
    doc = "\n".join([_wrap(entry["doc"]), "", "Args:", *(_wrap(n, 4) for n in notes)])
    return _declare(call, "ops", entry["name"], doc, parameters, "Node")


def _function(entry: Mapping[str, Any]) -> Callable[..., Any]:
    kind, annotation = Parameter.POSITIONAL_OR_KEYWORD, "float | Expression"
    parameters = [Parameter(_identifier(name), kind, annotation=annotation) for name in entry["args"]] or [
        Parameter("values", Parameter.VAR_POSITIONAL, annotation=annotation)
    ]

    def call(*args: Any, **named: Any) -> Expression:
        bound = Signature(parameters).bind(*args, **named)
        return Expression(entry["name"], tuple(map(plain, bound.args)))

    doc = _wrap(entry["doc"])
    return _declare(call, "expr", entry["name"], doc, parameters, "Expression")


def _parameter(param: Mapping[str, Any]) -> Parameter:
    if param["choices"]:
        annotation = f"Literal{json.dumps(param['choices'])}"
    else:
        number, form = _ANNOTATIONS.get(param["kind"], ("", "Any"))
        annotation = form.format(f"{number} | Expression" if param["random"] else number)
    default = param["default"]
    if param["required"]:
        default = Parameter.empty
    elif default is None:
        annotation += " | None"
    elif isinstance(default, list):
        default = tuple(default)
    name = _identifier(param["name"])
    return Parameter(name, Parameter.KEYWORD_ONLY, default=default, annotation=annotation)


def _declare(
    call: Callable[..., Any],
    module: str,
    name: str,
    doc: str,
    parameters: list[Parameter],
    returns: str,
) -> Callable[..., Any]:
    call.__module__, call.__doc__ = f"feedmill.{module}", doc
    call.__name__ = call.__qualname__ = _identifier(name)
    vars(call)["__signature__"] = Signature(parameters, return_annotation=returns)
    return call


def _identifier(name: str) -> str:
    return f"{name}_" if keyword.iskeyword(name) else name


def _wrap(text: str, indent: int = 0) -> str:
    first, rest = " " * indent, " " * 2 * indent
    return textwrap.fill(text, _DOC_WIDTH, initial_indent=first, subsequent_indent=rest)

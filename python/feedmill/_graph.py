"""The values from which a pipeline is built, and their stored form.

Nothing is validated here: arguments pass through to the native checks as JSON.
"""

from __future__ import annotations

import dataclasses
import math
import os
import traceback
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any

_PACKAGE = os.path.dirname(__file__) + os.sep
# Stands in a function's place until the variable gets its name.
_VARIABLE = "variable"


@dataclass(frozen=True, eq=False)
class Node:
    """A field of a sample, or the result of a step. `feedmill.ops` makes new ones."""

    name: str | None
    op: str | None = None
    inputs: tuple[Node, ...] = dataclasses.field(default=(), repr=False)
    args: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    origin: str = ""


IMAGE = Node("image")
"""Each sample's file, still encoded."""

LABEL = Node("label")
"""Each sample's class index."""


def field(name: str, *, optional: bool = False) -> Node:
    """Another column or shard member of each sample, such as "txt". It is delivered as a list.

    A sample that lacks it is a bad sample. If it is `optional`, the list holds None instead.
    """
    return Node(f"field:{name}", args={"optional": optional})


@dataclass(frozen=True, eq=False)
class Expression:
    """An argument that is drawn anew for each sample. `feedmill.expr` makes them."""

    function: str
    args: tuple[Any, ...]

    def __add__(self, other: float | Expression) -> Expression:
        return Expression("add", (self, plain(other)))

    def __sub__(self, other: float | Expression) -> Expression:
        return Expression("subtract", (self, plain(other)))

    def __rsub__(self, other: float) -> Expression:
        return Expression("subtract", (plain(other), self))

    def __mul__(self, other: float | Expression) -> Expression:
        return Expression("multiply", (self, plain(other)))

    def __truediv__(self, other: float | Expression) -> Expression:
        return Expression("divide", (self, plain(other)))

    def __rtruediv__(self, other: float) -> Expression:
        return Expression("divide", (plain(other), self))

    def __neg__(self) -> Expression:
        return self * -1

    __radd__, __rmul__ = __add__, __mul__

    def __bool__(self) -> bool:
        raise TypeError(
            "an expression has a value only for each sample, so Python cannot branch on "
            "it; pass it as an argument of a step"
        )


# The name and the stored form of each.
_Variables = dict[Expression, tuple[str, Any]]

WIDTH = Expression("var", ("width",))
"""The width of the step's input, in pixels."""

HEIGHT = Expression("var", ("height",))
"""The height of the step's input, in pixels."""


def variable(value: Expression) -> Expression:
    """Draws `value` once for each sample, so that all steps that use the result agree."""
    return Expression(_VARIABLE, (plain(value),))


def step(op: str, inputs: Sequence[Node], args: Mapping[str, Any]) -> Node:
    """A new step, which remembers the line of the user's code that asked for it."""
    for given in inputs:
        if not isinstance(given, Node):
            raise TypeError(
                f"{op} takes feedmill.IMAGE or the result of a step as its input, not "
                f"{given!r}; give its other arguments by name"
            )
    for key in args.keys() & {"op", "inputs", "origin"}:
        raise TypeError(f"{op} has no argument {key!r}; remove it")
    given_args = {key: plain(value) for key, value in args.items() if value is not None}
    return Node(given_args.pop("name", None), op, tuple(inputs), given_args, _origin())


def _origin() -> str:
    for frame, line in traceback.walk_stack(None):
        if not frame.f_code.co_filename.startswith(_PACKAGE):
            return f"{os.path.basename(frame.f_code.co_filename)}:{line}"
    return ""


def plain(value: Any) -> Any:
    """A copy of an argument that holds only JSON's types and expressions."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)  # JSON cannot carry it. As text, it is refused with its place.
    if isinstance(value, bool | int | float | str | Expression):
        return value
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, Sequence):
        return [plain(item) for item in value]
    raise TypeError(f"{value!r} cannot be an argument; give a number, a text, a list or an expression")


def stored(outputs: Mapping[str, Node]) -> dict[str, Any]:
    """The steps that lead to `outputs`, and those, as a pipeline's JSON has them."""
    nodes = _in_order(list(outputs.values()))
    names = {node: node.name for node in nodes if node.name}
    taken = set(names.values())
    unused = (name for number in count(1) if (name := f"step{number}") not in taken)

    def name_of(node: Node) -> str:
        return names.get(node) or names.setdefault(node, next(unused))

    steps: dict[Node, dict[str, Any]] = {}
    variables: _Variables = {}
    before = IMAGE
    for node in nodes:
        if node.op is not None:
            inputs = [] if node.inputs == (before,) else list(map(name_of, node.inputs))
            args = {key: _json(value, variables) for key, value in node.args.items()}
            steps[node] = {"op": node.op, "inputs": inputs, "origin": node.origin, **args}
            before = node
    ends = [
        {"name": name, "from": name_of(node), **({} if node.op else node.args)}
        for name, node in outputs.items()
    ]
    named = [{**each, "name": names.get(node, "")} for node, each in steps.items()]
    return {"variables": dict(variables.values()), "steps": named, "outputs": ends}


def _in_order(ends: list[Node]) -> list[Node]:
    """Each node once, after its inputs."""
    done: dict[Node, None] = {}
    path: list[tuple[Node | None, Iterator[Node]]] = [(None, iter(ends))]
    while path:
        node, inputs = path[-1]
        if (due := next((each for each in inputs if each not in done), None)) is not None:
            path.append((due, iter(due.inputs)))
            continue
        path.pop()
        if node is not None:
            done[node] = None
    return list(done)


def _json(value: Any, variables: _Variables) -> Any:
    if isinstance(value, Expression) and value.function == _VARIABLE:
        if value not in variables:
            definition = _json(value.args[0], variables)
            variables[value] = f"variable{len(variables) + 1}", definition
        return {"var": variables[value][0]}
    if isinstance(value, Expression):
        return {value.function: _json(list(value.args), variables)}
    if isinstance(value, dict):
        return {key: _json(item, variables) for key, item in value.items()}
    return [_json(item, variables) for item in value] if isinstance(value, list) else value

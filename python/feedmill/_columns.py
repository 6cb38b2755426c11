"""Packs samples that the script holds in memory: paths, a dict of columns, or a DataFrame."""

from __future__ import annotations

import json
import math
import os
import sys
from collections.abc import Callable, Iterable, Mapping
from collections.abc import Set as AbstractSet
from typing import Any

import numpy as np

from . import _native
from ._errors import JobError

_PLAIN = {str, bytes, int, float, bool, type(None)}


def table_of(data: Any, image_field: str = "", label_field: str = "") -> _native.Table:
    """Relative paths start at the working directory."""
    columns = [_packed(str(name), column) for name, column in _columns(data).items()]
    return _native.Table(columns, os.getcwd(), image_field, label_field)


def _columns(data: Any) -> Mapping[Any, Any]:
    if isinstance(data, Mapping):
        return data
    names = getattr(data, "column_names", None) or getattr(data, "columns", None)
    if names is not None:
        if len(set(names)) != len(names):
            raise JobError("the data has two columns of the same name; rename one")
        return {name: data[name] for name in names}
    torch_data = sys.modules.get("torch.utils.data")
    if torch_data and isinstance(data, torch_data.Dataset):
        raise TypeError(f"data is a {type(data).__name__}; give torch's datasets to feedmill.DataLoader")
    rows = _values("data", data)
    if rows and all(isinstance(row, tuple | list) and len(row) == 2 for row in rows):
        return {"path": [path for path, _ in rows], "label": [label for _, label in rows]}
    return {"path": rows}


def _values(name: str, column: Any) -> list[Any]:
    if isinstance(column, str | bytes | AbstractSet | Mapping) or not isinstance(column, Iterable):
        raise TypeError(f"{name} is {type(column).__name__}; give a list with one entry for each sample")
    for method in ("to_pylist", "tolist", "to_list"):
        if hasattr(column, method):
            return list(getattr(column, method)())
    return column if isinstance(column, list) else list(column)


def _packed(name: str, column: Any) -> tuple[str, str, bytes, bytes]:
    """The column's name, its kind, its values one after another, and their lengths."""
    values = _values(f"the column {name!r}", column)
    types = set(map(type, values))
    if not types <= _PLAIN:
        values = list(map(_plain, values))
        types = set(map(type, values))
    if float in types and not types <= {int, float, type(None)}:
        # pandas marks a gap in any column with NaN.
        values = [None if isinstance(each, float) and math.isnan(each) else each for each in values]
        types = set(map(type, values))

    kind, encode = _kind(types - {type(None)})
    if types in ({str}, {int}) and (joined := "".join(texts := list(map(str, values)))).isascii():
        return name, kind, joined.encode(), np.fromiter(map(len, texts), np.int32).tobytes()
    encoded = [None if each is None else encode(each) for each in values]
    lengths = np.fromiter((-1 if each is None else len(each) for each in encoded), np.int32)
    return name, kind, b"".join(filter(None, encoded)), lengths.tobytes()


def _kind(types: set[type]) -> tuple[str, Callable[[Any], bytes]]:
    if types <= {str}:
        return "FIELD_KIND_TEXT", lambda text: text.encode(errors="surrogateescape")
    if types == {bytes}:
        return "FIELD_KIND_BYTES", bytes
    if types <= {int, float}:
        return "FIELD_KIND_FLOAT" if float in types else "FIELD_KIND_INTEGER", lambda each: b"%a" % each
    return "FIELD_KIND_JSON", lambda each: json.dumps(each, default=_plain_or_text).encode()


def _plain(value: Any) -> Any:
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if type(value).__name__ in ("NAType", "NaTType"):
        return None
    return value.tolist() if hasattr(value, "tolist") else value


def _plain_or_text(value: Any) -> Any:
    plain = _plain(value)
    return str(value) if plain is value else plain

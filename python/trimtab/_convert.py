"""Conversion of arguments to the built-in types that the extension module deserialises."""

import os
from collections.abc import Mapping
from typing import Any, TypeAlias

Path: TypeAlias = str | os.PathLike[str]


def to_builtin(value: Any) -> Any:
    """Convert arrays, paths, tuples and ranges, recursively. Entries that are None are dropped."""
    if isinstance(value, Mapping):
        return {key: to_builtin(entry) for key, entry in value.items() if entry is not None}
    if isinstance(value, list | tuple | range):
        return [to_builtin(entry) for entry in value]
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return value.tolist() if hasattr(value, "tolist") else value


def pack_arguments(**keywords: Any) -> dict[str, Any]:
    """The `keywords` that are not None, as built-in types.

    A float such as 3e6 becomes an int, so that it can be a count. A `case` number becomes a string.
    """
    arguments = {key: _to_int_if_whole(value) for key, value in to_builtin(keywords).items()}
    if "case" in arguments:
        arguments["case"] = str(arguments["case"])
    return arguments


def _to_int_if_whole(value: Any) -> Any:
    return int(value) if isinstance(value, float) and value.is_integer() else value

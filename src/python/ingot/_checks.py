"""Checks of what the caller passes, so that a wrong value is an `Error` that names it."""

import operator
import os
from collections.abc import Collection, Iterable, Mapping
from typing import Any, TypeVar

from ._native import Error

T = TypeVar("T")


def instance(value: object, kind: type[T], what: str, expected: str) -> T:
    if not isinstance(value, kind):
        raise Error(f"{what} must be {expected}, not {type(value).__name__}")
    return value


def by_name(value: object, what: str) -> Mapping[str, Any]:
    """A mapping whose keys are names. None is an empty one."""
    if value is None:
        return {}
    if not isinstance(value, dict | Mapping):
        raise Error(f"{what} must be a dict with names as its keys, not {type(value).__name__}")
    for key in value:
        if not isinstance(key, str):
            raise Error(f"{what} must have names as its keys, not {key!r}")
    return value


def path(value: object, what: str) -> bytes:
    if not isinstance(value, str | os.PathLike):
        raise Error(f"{what} must be a path, not {type(value).__name__}")
    encoded = os.fsencode(value)
    if b"\0" in encoded:
        raise Error(f"{what} must not hold a null character")
    return encoded


def known_options(given: Iterable[str], known: Collection[str]) -> None:
    for name in given:
        if name not in known:
            raise Error(f"there is no option '{name}'; the options are {', '.join(known)}")


def integer(value: Any, what: str) -> int:
    try:
        return operator.index(value)
    except TypeError:
        raise Error(f"{what} must be an integer, not {value!r}") from None


def size(value: object, what: str) -> int:
    number = integer(value, what)
    if not 0 <= number < 2**63:
        raise Error(f"{what} must be from 0 to 2**63 - 1, not {number}")
    return number


def sizes(values: object, what: str) -> list[int]:
    if not isinstance(values, Iterable):
        raise Error(f"{what} must be a list of sizes, not {values!r}")
    return [size(value, f"each size of {what}") for value in values]

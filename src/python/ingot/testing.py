"""Tests of a pass, by the text form of a program before and after it. A failure is an `Error` that says why."""

import numbers
from collections.abc import Mapping, Sequence
from typing import Any

from . import _checks, _native
from ._call import Call
from ._native import Error
from ._passes import AnyPass, native_passes

__all__ = ["check_pass", "check_pass_leaves"]


def check_pass(
    passes: AnyPass | Sequence[AnyPass],
    before: str,
    after: str,
    *,
    atol: float | None = None,
    rtol: float | None = None,
    inputs: Mapping[str, Any] | None = None,
) -> None:
    """A pass, or a list of them, must turn `before` into `after`, and both must give the same results on `ref`.

    Labels do not count, nor does the order of instructions, unless that is all in which the two texts differ. Without
    `atol` or `rtol`, each element may differ by what rounding can explain. `inputs` replace generated ones.
    """
    listed: Any = passes if isinstance(passes, list | tuple) else [passes]
    texts = [_checks.instance(text, str, "a program's text", "a string") for text in (before, after)]
    tolerance = None if atol is None and rtol is None else (_bound(atol, "atol"), _bound(rtol, "rtol"))
    call = Call("ref", None, (), None)
    views = {name: call.view(tensor, name) for name, tensor in _checks.by_name(inputs, "inputs").items()}
    _native.check_pass(native_passes(listed), texts[0], texts[1], tolerance, views)


def check_pass_leaves(passes: AnyPass | Sequence[AnyPass], text: str) -> None:
    """A pass, or a list of them, must change nothing."""
    check_pass(passes, text, text)


def _bound(given: object, name: str) -> float:
    if given is None:
        return 0.0
    if not isinstance(given, numbers.Real) or not float(given) >= 0:
        raise Error(f"{name} must be a number that is not negative, not {given!r}")
    return float(given)

"""Arithmetic on symbolic sizes, beyond `+ - * // %`. A condition is a size that is 1 or 0."""

from . import _native
from ._builder import Dim


def minimum(a: Dim, b: Dim) -> Dim:
    """The smaller of two sizes."""
    return _native.minimum(a, b)


def maximum(a: Dim, b: Dim) -> Dim:
    """The larger of two sizes."""
    return _native.maximum(a, b)


# Adding 0 makes an int of a constant.
def equal(a: Dim, b: Dim) -> Dim:
    """The condition `a == b`. The operator itself only tells whether two sizes are always equal."""
    return _native.equal(a, b) + 0


def less_equal(a: Dim, b: Dim) -> Dim:
    """The condition `a <= b`."""
    return _native.less_equal(a, b) + 0


def select(condition: Dim, if_true: Dim, if_false: Dim) -> Dim:
    """One size or the other."""
    return _native.select(condition, if_true, if_false) + 0

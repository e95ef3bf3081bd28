"""MIGraphX's spelling of a shape."""

import itertools
import math
import types
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from . import _checks, _native
from ._builder import Dim, Shape, symbol
from ._native import Error
from ._tensor import ENUMERATORS, TYPE_NAMES

_TYPE_STRINGS = {name: enumerator for enumerator, name in ENUMERATORS.items()}
_unnamed = itertools.count()


@dataclass(frozen=True, init=False)
class DynamicDimension:
    """The lowest and highest size of a dimension. `optimals` change nothing, since one compile serves all sizes."""

    min: int
    max: int
    optimals: frozenset[int]

    def __init__(self, min: int = 0, max: int = 0, optimals: Iterable[int] = ()) -> None:
        object.__setattr__(self, "min", _checks.size(min, "min"))
        object.__setattr__(self, "max", _checks.size(max, "max"))
        object.__setattr__(self, "optimals", frozenset(_checks.sizes(optimals, "optimals")))

    def is_fixed(self) -> bool:
        return self.min == self.max

    def __iter__(self) -> Iterator[int]:
        return iter((self.min, self.max))


class shape(Shape):
    """A `Shape` with MIGraphX's keywords and methods, such as `shape(type="half_type", lens=[8, 24])`.

    Strides describe memory for `argument_from_pointer`. A program ignores them, as layouts are the compiler's choice.
    """

    dynamic_dimension = DynamicDimension
    type_t = types.SimpleNamespace(**{name: name for name in ENUMERATORS})
    _strides: list[int] | None
    _ranges: list[DynamicDimension]

    def __init__(
        self,
        *,
        type: Any = "float",
        lens: Iterable[Dim] = (1,),
        strides: Iterable[int] | None = None,
        permutation: Sequence[int] | None = None,
        dyn_dims: Iterable[DynamicDimension] | None = None,
    ) -> None:
        ranges = [
            _checks.instance(it, DynamicDimension, "each of dyn_dims", "a dynamic_dimension") for it in dyn_dims or ()
        ]
        if dyn_dims is not None:
            lens = [symbol(f"dynamic_{next(_unnamed)}", it.min, it.max) for it in ranges]
        # "float" is float32 here, and float64 to NumPy.
        spelled = f"{type.removesuffix('_t')}_type" if isinstance(type, str) else None
        super().__init__(spelled if spelled in ENUMERATORS else type, lens)
        object.__setattr__(self, "_ranges", ranges or [DynamicDimension(*_native.range_of(it)) for it in self.dims])
        if permutation is not None:
            strides = _strides_in_order(self.lens(), permutation)
        object.__setattr__(self, "_strides", None if strides is None else _checks.sizes(strides, "strides"))
        if len(self.strides()) != self.ndim():
            raise Error(f"there are {self.ndim()} dimensions, but {len(self.strides())} strides")

    def type(self) -> str:
        """One of `shape.type_t`."""
        return self.type_string()

    def type_string(self) -> str:
        return _TYPE_STRINGS[TYPE_NAMES[self.dtype]]

    def type_size(self) -> int:
        return self.dtype.itemsize

    def lens(self) -> list[int]:
        """A symbol counts as 1, which is what MIGraphX makes of an open size, or as the nearest that it can be."""
        return [_native.value_near(dim, 1) for dim in self.dims]

    def dyn_dims(self) -> list[DynamicDimension]:
        return list(self._ranges)

    def dynamic(self) -> bool:
        return not all(it.is_fixed() for it in self._ranges)

    def ndim(self) -> int:
        return len(self.dims)

    def elements(self) -> int:
        return math.prod(self.lens())

    def strides(self) -> list[int]:
        return self._row_major() if self._strides is None else list(self._strides)

    def bytes(self) -> int:
        """From the first element to the end of the last."""
        last = sum((size - 1) * stride for size, stride in zip(self.lens(), self.strides(), strict=True))
        return (last + 1) * self.type_size() if self.elements() else 0

    def standard(self) -> bool:
        return all(
            size == 1 or a == b for size, a, b in zip(self.lens(), self.strides(), self._row_major(), strict=True)
        )

    def packed(self) -> bool:
        return self.bytes() == self.elements() * self.type_size()

    def broadcasted(self) -> bool:
        return self._strides is not None and 0 in self._strides

    def transposed(self) -> bool:
        moving = [stride for size, stride in zip(self.lens(), self.strides(), strict=True) if stride and size > 1]
        return moving != sorted(moving, reverse=True)

    def scalar(self) -> bool:
        return not any(self.strides())

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, shape):
            return isinstance(other, Shape) and (self.dtype, self.dims) == (other.dtype, other.dims)
        return (self.dtype, self._ranges, self.strides()) == (other.dtype, other._ranges, other.strides())

    def __hash__(self) -> int:
        return hash((self.dtype, self.dims)) if not self.dynamic() else hash(self.dtype)

    def __repr__(self) -> str:
        strides = "" if self.standard() else f", strides={self.strides()}"
        return f"shape(type='{self.type_string()}', lens={list(self.dims)}{strides})"

    def _row_major(self) -> list[int]:
        return _strides_in_order(self.lens(), range(self.ndim()))


def as_shape(given: object) -> shape:
    """Takes any `Shape`."""
    plain = _checks.instance(given, Shape, "the shape", "an ingot.shape or an ingot.Shape")
    return plain if isinstance(plain, shape) else shape(type=plain.dtype, lens=plain.dims)


def _strides_in_order(lens: Sequence[int], outermost_first: Sequence[int]) -> list[int]:
    if sorted(outermost_first) != list(range(len(lens))):
        raise Error(f"{list(outermost_first)} is no permutation of {len(lens)} dimensions")
    strides, step = [0] * len(lens), 1
    for axis in reversed(outermost_first):
        strides[axis] = step
        step *= lens[axis]
    return strides

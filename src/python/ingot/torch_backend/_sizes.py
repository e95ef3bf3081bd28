"""PyTorch's symbolic sizes, which are SymPy expressions, as Ingot's."""

import contextlib
import functools
import math
import operator
import struct
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import torch

from .. import _native
from .._builder import Dim, symbol
from .._native import Error
from ..sizes import equal, less_equal

SYMBOLIC = {torch.SymInt: int, torch.SymFloat: float, torch.SymBool: bool}
_OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    "Add": operator.add,
    "Mul": operator.mul,
    "FloorDiv": operator.floordiv,
    "CleanDiv": operator.floordiv,
    "Mod": operator.mod,
    "PythonMod": operator.mod,
    "Min": _native.minimum,
    "Max": _native.maximum,
    "And": _native.minimum,
    "Or": _native.maximum,
}
COMPARISONS: dict[str, Callable[[Dim, Dim], Dim]] = {
    "==": equal,
    "!=": lambda a, b: 1 - equal(a, b),
    "<=": less_equal,
    "<": lambda a, b: less_equal(a + 1, b),
    ">=": lambda a, b: less_equal(b, a),
    ">": lambda a, b: less_equal(b + 1, a),
}


def expression_of(size: Any) -> Any:
    return size.node.expr


def is_size(value: object) -> bool:
    return isinstance(value, torch.SymInt)


def dimension(name: str, bounds: Any) -> Dim:
    """A symbol for a size in that range of PyTorch's."""
    return symbol(name, int(max(bounds.lower, 0)), int(min(bounds.upper, _native.largest_size)))


@functools.lru_cache(maxsize=1024)
def _evaluate(kind: type, expression: Any, values: tuple[tuple[Any, int], ...]) -> Any:
    return kind(expression.xreplace(dict(values)))


class Sizes:
    """Knows where a call has each symbol: as a dimension of a tensor, or as an integer argument."""

    def __init__(self, examples: list[Any], symbols: Mapping[Any, Dim] | None = None) -> None:
        """With `symbols`, those are all that there are, and no Python will run in a call."""
        self._symbols = symbols
        self.dimensions: dict[Any, tuple[int, int]] = {}
        self.arguments: dict[Any, int] = {}
        # An integer reaches the executable as two sizes of an empty tensor, of which one is 0: it may be negative.
        # By its name, those two, and its value in a call.
        self.passed: dict[str, tuple[tuple[Dim, Dim], Callable[[list[Any]], int]]] = {}
        # The sizes that depend on data, and that the executable finds itself.
        self._found: dict[Any, Dim] = {}
        self._names: dict[Any, str] = {}
        self._examples = examples
        self._environment: Any = None
        for position, example in enumerate(examples):
            if is_size(example) and expression_of(example).is_Symbol:
                self.arguments[expression_of(example)] = position
                self._environment = example.node.shape_env
            for axis, size in enumerate(getattr(example, "shape", ())):
                if is_size(size) and expression_of(size).is_Symbol:
                    self.dimensions.setdefault(expression_of(size), (position, axis))
                    self._environment = size.node.shape_env

    def dim(self, size: Any) -> Dim:
        return self.convert(expression_of(size)) if is_size(size) else int(size)

    def dims(self, example: Any) -> list[Dim]:
        return [self.dim(size) for size in example.shape]

    def learn(self, traced: Sequence[Any], dims: Sequence[Dim]) -> None:
        """A result's dimensions tell what its new symbols stand for."""
        for size, dim in zip(traced, dims, strict=True) if len(traced) == len(dims) else ():
            name = expression_of(size) if is_size(size) else None
            if name is not None and name.is_Symbol and not self._is_given(name):
                self._found.setdefault(name, dim)

    @contextlib.contextmanager
    def scope(self) -> Iterator[None]:
        """What a program or a body has found means nothing outside it."""
        around = dict(self._found)
        try:
            yield
        finally:
            self._found = around

    def knows(self, traced: Any) -> bool:
        """False for a number that depends on a tensor's values."""
        return type(traced) not in SYMBOLIC or self._has_symbols_of(expression_of(traced))

    def number(self, traced: Any, inputs: list[Any]) -> Any:
        """The value in one call of a number that may be symbolic."""
        return (
            self._evaluate(SYMBOLIC[type(traced)], expression_of(traced), inputs)
            if type(traced) in SYMBOLIC
            else traced
        )

    def halves_of(self, expression: Any) -> list[Dim]:
        """The upper and the lower 32 bits of a float64 that is computed from sizes."""

        def half(upper: bool, inputs: list[Any]) -> int:
            lower_bits, upper_bits = struct.unpack("<Ii", struct.pack("<d", self._evaluate(float, expression, inputs)))
            return int(upper_bits if upper else lower_bits)

        self._expect_symbols_of(expression)
        return [self._pass((expression, upper), functools.partial(half, upper)) for upper in (True, False)]

    def convert(self, expression: Any) -> Dim:
        if expression.is_Integer:
            return int(expression)
        if expression.is_Symbol:
            known = {**self._found, **(self._symbols or {})}
            return known[expression] if expression in known else self._symbol(expression)
        if expression.is_Relational and all(side.is_integer for side in expression.args):
            return COMPARISONS[expression.rel_op](*map(self.convert, expression.args))
        if expression.is_Boolean and expression.is_Atom:
            return int(bool(expression))
        kind = type(expression).__name__
        # Ingot divides only by what is positive.
        if kind in _OPERATORS and not (kind.endswith(("Div", "Mod")) and not expression.args[1].is_nonnegative):
            return functools.reduce(_OPERATORS[kind], map(self.convert, expression.args))
        if kind in ("Pow", "PowByNatural") and expression.args[1].is_Integer and expression.args[1] > 0:
            return functools.reduce(operator.mul, [self.convert(expression.args[0])] * int(expression.args[1]))
        if kind in ("TruncToInt", "FloorToInt", "CeilToInt", "ToFloat"):
            return self._rounded(expression)
        return self._from_host(expression)

    def _from_host(self, expression: Any) -> Dim:
        """An integer or a bool that is not integer arithmetic is computed in Python, for each call."""
        self._expect_symbols_of(expression)
        if expression.is_Boolean or expression.is_Relational:
            return self._pass(expression, lambda inputs: int(self._evaluate(bool, expression, inputs)), 0, 1)
        if not expression.is_integer:
            raise Error(f"the size {expression} is not an integer")
        bounds = self._environment.bound_sympy(expression)
        return self._pass(expression, functools.partial(self._evaluate, int, expression), bounds.lower, bounds.upper)

    def _pass(self, key: Any, value_in: Callable[[list[Any]], int], low: Any = -1, high: Any = math.inf) -> Dim:
        name = self._names.setdefault(key, str(key) if key in self.arguments else f"host{len(self._names)}")
        above = symbol(name, int(max(low, 0)), int(max(min(high, _native.largest_size), 0)))
        below = 0 if low >= 0 else symbol(f"minus_{name}")
        self.passed[name] = ((above, below), value_in)
        return above - below

    def _rounded(self, expression: Any) -> Dim:
        """`math.ceil(n / 14)` and `int(n * 2.0)` and their like."""
        kind, [inner] = type(expression).__name__, expression.args
        if type(inner).__name__ == "IntTrueDiv":
            top, bottom = map(self.convert, inner.args)
        elif (
            inner.is_Mul
            and len(inner.args) == 2
            and inner.args[0].is_Float
            and float(inner.args[0] * 256) % 1 == 0
            and type(inner.args[1]).__name__ == "ToFloat"
        ):
            top, bottom = self.convert(inner.args[1]) * int(inner.args[0] * 256), 256
        else:
            return self.convert(inner) if inner.is_integer or kind == "ToFloat" else self._from_host(expression)
        if kind == "TruncToInt":
            return _native.maximum(top, 0) // bottom - _native.maximum(-top, 0) // bottom
        return top // bottom if kind == "FloorToInt" else -(-top // bottom)

    def _symbol(self, name: Any) -> Dim:
        self._expect_symbols_of(name)
        bounds = self._environment.var_to_range[name]
        if name in self.dimensions:
            return dimension(str(name), bounds)
        # Asking adds a guard, so PyTorch traces again for an argument on the other side of the limit.
        argument = self._examples[self.arguments[name]]
        if not -_native.largest_size <= argument <= _native.largest_size:
            raise Error(f"the integer argument {name} is beyond {_native.largest_size}")
        return self._pass(name, operator.itemgetter(self.arguments[name]), bounds.lower, bounds.upper)

    def _is_given(self, name: Any) -> bool:
        return name in (self._symbols or ()) or self._has_symbols_of(name)

    def _has_symbols_of(self, expression: Any) -> bool:
        return all(name in self.dimensions or name in self.arguments for name in expression.free_symbols)

    def _expect_symbols_of(self, expression: Any) -> None:
        """That Python can compute it in a call."""
        if self._symbols is not None and expression.free_symbols <= self._symbols.keys():
            raise Error(f"the size {expression} is not integer arithmetic")
        if not self._has_symbols_of(expression):
            raise Error(f"the size {expression} depends on a tensor's values")

    def _evaluate(self, kind: type, expression: Any, inputs: list[Any]) -> Any:
        return _evaluate(kind, expression, tuple((name, self._value(name, inputs)) for name in expression.free_symbols))

    def _value(self, name: Any, inputs: list[Any]) -> int:
        if name in self.arguments:
            return int(inputs[self.arguments[name]])
        position, axis = self.dimensions[name]
        return int(inputs[position].shape[axis])

"""PyTorch's symbolic sizes, which are SymPy expressions, as Ingot's."""

import functools
import operator
from collections.abc import Callable
from typing import Any

import torch

from .. import _native
from .._builder import Dim, symbol
from .._native import Error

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
}


def expression_of(size: Any) -> Any:
    return size.node.expr


def is_size(value: object) -> bool:
    return isinstance(value, torch.SymInt)


@functools.lru_cache(maxsize=1024)
def _evaluate(kind: type, expression: Any, values: tuple[tuple[Any, int], ...]) -> Any:
    return kind(expression.xreplace(dict(values)))


class Sizes:
    """Knows where a call has each symbol: as a dimension of a tensor, or as an integer argument."""

    def __init__(self, examples: list[Any]) -> None:
        self.dimensions: dict[Any, tuple[int, int]] = {}
        self.arguments: dict[Any, int] = {}
        self.used_arguments: dict[Any, tuple[Dim, Dim]] = {}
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

    def number(self, traced: Any, inputs: list[Any]) -> Any:
        """The value in one call of a number that may be symbolic."""
        if type(traced) not in SYMBOLIC:
            return traced
        expression = expression_of(traced)
        values = tuple((name, self._value(name, inputs)) for name in expression.free_symbols)
        return _evaluate(SYMBOLIC[type(traced)], expression, values)

    def convert(self, expression: Any) -> Dim:
        if expression.is_Integer:
            return int(expression)
        if expression.is_Symbol:
            return self._symbol(expression)
        kind = type(expression).__name__
        if kind in _OPERATORS:
            return functools.reduce(_OPERATORS[kind], map(self.convert, expression.args))
        if kind in ("Pow", "PowByNatural") and expression.args[1].is_Integer and expression.args[1] > 0:
            return functools.reduce(operator.mul, [self.convert(expression.args[0])] * int(expression.args[1]))
        if kind in ("TruncToInt", "FloorToInt", "CeilToInt", "ToFloat"):
            return self._rounded(expression)
        raise Error(f"the size {expression} is not integer arithmetic")

    def _rounded(self, expression: Any) -> Dim:
        """`math.ceil(n / 14)` and `int(n * 2.0)` and their like."""
        kind, [inner] = type(expression).__name__, expression.args
        if type(inner).__name__ == "IntTrueDiv":
            top, bottom = map(self.convert, inner.args)
        elif inner.is_Mul and len(inner.args) == 2 and inner.args[0].is_Float and float(inner.args[0] * 256) % 1 == 0:
            top, bottom = self.convert(inner.args[1]) * int(inner.args[0] * 256), 256
        else:
            return self.convert(inner)
        if kind == "TruncToInt":
            return _native.maximum(top, 0) // bottom - _native.maximum(-top, 0) // bottom
        return top // bottom if kind == "FloorToInt" else -(-top // bottom)

    def _symbol(self, name: Any) -> Dim:
        if name not in self.dimensions and name not in self.arguments:
            raise Error(f"the size {name} depends on a tensor's values")
        bounds = self._environment.var_to_range[name]
        high = int(min(bounds.upper, _native.largest_size))
        if name in self.dimensions:
            return symbol(str(name), int(max(bounds.lower, 0)), high)
        # An argument reaches the executable as two sizes of an empty tensor, of which one is 0: it may be negative.
        above = symbol(str(name), int(max(bounds.lower, 0)), max(high, 0))
        below = 0 if bounds.lower >= 0 else symbol(f"minus_{name}")
        self.used_arguments[name] = (above, below)
        return above - below

    def _value(self, name: Any, inputs: list[Any]) -> int:
        if name in self.arguments:
            return int(inputs[self.arguments[name]])
        position, axis = self.dimensions[name]
        return int(inputs[position].shape[axis])

"""Turns the nodes of an ATen graph into instructions. PyTorch's trace gives each result's type and sizes."""

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
import torch

from .._builder import Dim, Instruction, Module, make_op
from .._native import Error, Expr
from .._tensor import DTYPES, type_name_of
from ._sizes import Sizes, expression_of, is_size

FLOAT, DOUBLE, INT64, BOOL = (DTYPES[name] for name in ("float32", "float64", "int64", "bool"))
Type = np.dtype[Any]
Operand = Instruction | Expr | float
Lowering = Callable[..., Any]
L = TypeVar("L", bound=Lowering)

LOWERINGS: dict[str, Lowering] = {}


def lowers(*names: str) -> Callable[[L], L]:
    """Registers a function for ATen ops, by `name` or `name.overload`. It takes a `Graph`, then the op's arguments."""

    def register(function: L) -> L:
        LOWERINGS.update(dict.fromkeys(names, function))
        return function

    return register


def lowering_for(target: Any) -> Lowering | None:
    if getattr(target, "namespace", "") not in ("aten", "prims"):
        return None
    name = target.__name__ if target.namespace == "aten" else f"prims.{target.__name__}"
    return LOWERINGS.get(name) or LOWERINGS.get(name.rpartition(".")[0])


def inverse(order: Sequence[int]) -> list[int]:
    return sorted(range(len(order)), key=order.__getitem__)


def type_of(example: Any) -> Type:
    return DTYPES[type_name_of(example.dtype)]


def is_float(dtype: Type) -> bool:
    return "float" in dtype.name


def widened(dtype: Type) -> Type:
    """The type in which PyTorch does arithmetic on this one."""
    return FLOAT if is_float(dtype) and dtype.itemsize < 4 else dtype


class Graph:
    """Adds instructions for one node at a time."""

    def __init__(self, module: Module, sizes: Sizes) -> None:
        self.module = module
        self.sizes = sizes
        self.values: dict[Any, Any] = {}
        # Results that nothing reads, which must be computed for the sake of the indices that they check.
        self.checks: list[Instruction] = []
        self.node: Any = None
        self._origin = ""

    @property
    def example(self) -> Any:
        """The node's result as it was traced, or the first of its results."""
        traced = self.node.meta["val"]
        return traced[0] if isinstance(traced, tuple | list) else traced

    @property
    def dtype(self) -> Type:
        return type_of(self.example)

    @property
    def dims(self) -> list[Dim]:
        return self.sizes.dims(self.example)

    @property
    def is_on_cpu(self) -> bool:
        """PyTorch's kernels for the CPU and for GPUs differ in a few roundings and checks."""
        return bool(self.example.is_cpu)

    def promoted_type(self) -> Type:
        """The type in which PyTorch compares the node's first two arguments."""
        traced = [it.meta["val"] if isinstance(it, torch.fx.Node) else it for it in self.node.args[:2]]
        stand_ins = [{torch.SymInt: 0, torch.SymFloat: 0.0, torch.SymBool: False}.get(type(it), it) for it in traced]
        return type_of(torch.empty(0, dtype=torch.result_type(*stand_ins), device="meta"))

    def lower(self, node: Any, origin: str) -> None:
        self.node, self._origin = node, origin
        if node.target is operator.getitem:
            results, index = self.values[node.args[0]], node.args[1]
            if index >= len(results):
                raise Error(f"result {index} of {node.args[0].target} is not supported")
            result = results[index]() if callable(results[index]) else results[index]
        else:
            function = lowering_for(node.target)
            assert function is not None
            args, kwargs = torch.fx.map_arg((node.args, node.kwargs), self.value_of)
            result = function(self, *args, **kwargs)
        if isinstance(result, Instruction):
            result = self.reshape(self.convert(result, self.dtype), self.dims)
        self.values[node] = result

    def value_of(self, node: Any) -> Any:
        """Sizes are converted only where an op uses them, since most serve no more than PyTorch's own checks."""
        traced = node.meta.get("val")
        if node in self.values:
            return self.values[node]
        if is_size(traced):
            return self.sizes.dim(traced)
        if isinstance(traced, torch.SymBool):
            return self.tensor(self.sizes.convert(expression_of(traced)), BOOL)
        return self._real(expression_of(traced)) if isinstance(traced, torch.SymFloat) else traced

    def add(self, name: str, /, *inputs: Instruction, **attributes: Any) -> Instruction:
        added = self.module.add_instruction(make_op(name, **attributes), inputs)
        added.origin = self._origin
        return added

    def tensor(self, x: Operand, dtype: Type) -> Instruction:
        """`x` in that type. A number or a size becomes a tensor with no dimensions."""
        if isinstance(x, Expr):
            x = self.reshape(self.add("sizes", values=[x]), [])
        if isinstance(x, Instruction):
            return self.convert(x, dtype)
        with np.errstate(all="ignore"):
            return self.module.add_literal(np.asarray(x).astype(dtype))

    def convert(self, x: Instruction, dtype: Type) -> Instruction:
        return x if x.dtype == dtype else self.add("convert", x, target_type=dtype, saturate=0)

    def as_numbers(self, x: Instruction) -> Instruction:
        """Bools become bytes, for the ops that take only numbers."""
        return self.convert(x, DTYPES["uint8"]) if x.dtype == BOOL else x

    def reshape(self, x: Instruction, dims: Sequence[Dim]) -> Instruction:
        return x if x.dims == list(dims) else self.add("reshape", x, dims=list(dims), allowzero=1)

    def flatten(self, x: Instruction) -> Instruction:
        return self.reshape(x, [math.prod(x.dims)])

    def ranked(self, x: Instruction) -> Instruction:
        """PyTorch lets a tensor with no dimensions be indexed along axis 0."""
        return self.reshape(x, x.dims or [1])

    def broadcast(self, x: Instruction, dims: Sequence[Dim]) -> Instruction:
        return x if x.dims == list(dims) else self.add("multibroadcast", x, out_lens=list(dims))

    def transpose(self, x: Instruction, order: Sequence[int]) -> Instruction:
        return x if list(order) == sorted(order) else self.add("transpose", x, permutation=list(order))

    def positions(self, dims: Sequence[Dim], axis: int) -> Instruction:
        """Each element's index along one axis, in dimensions that broadcast to `dims`."""
        trailing = len(dims) - 1 - axis % len(dims)
        return self.reshape(self.add("iota", length=dims[axis]), [dims[axis], *[1] * trailing])

    def apply(self, name: str, *operands: Operand, dtype: Type | None = None) -> Instruction:
        """An elementwise op, after broadcasting. The type is by default that of the first tensor."""
        if dtype is None:
            dtype = next(x.dtype for x in operands if isinstance(x, Instruction))
        return self.add(name, *self.broadcast_all([self.tensor(x, dtype) for x in operands]))

    def where(self, condition: Instruction, a: Operand, b: Operand, dtype: Type) -> Instruction:
        operands = [self.convert(condition, BOOL), self.tensor(a, dtype), self.tensor(b, dtype)]
        return self.add("where", *self.broadcast_all(operands))

    def clamp(self, x: Instruction, low: Operand, high: Operand) -> Instruction:
        return self.apply("max", self.apply("min", x, high), low)

    def require(self, condition: Instruction, message: str) -> None:
        """A false condition becomes an index out of range, which kernels can report."""
        failed = self.convert(self.add("not", self.convert(condition, BOOL)), INT64)
        self.checks.append(self.add("gather", self.reshape(condition, [1]), failed, axis=0))
        self.checks[-1].origin += f": {message}"

    def broadcast_all(self, tensors: list[Instruction]) -> list[Instruction]:
        """PyTorch's guards make a symbolic size equal to those that it meets, however it is spelled."""
        all_dims = [x.dims for x in tensors]
        dims: list[Dim] = [1] * max(map(len, all_dims))
        for each in all_dims:
            for axis in range(-len(each), 0):
                if dims[axis] == 1:
                    dims[axis] = each[axis]
        return [self.broadcast(x, dims) for x in tensors]

    def _real(self, expression: Any) -> Instruction:
        """A Python float that was computed from sizes, such as a scale."""
        kind = type(expression).__name__
        names = {"Add": "add", "Mul": "mul", "FloatTrueDiv": "div", "IntTrueDiv": "div", "Pow": "pow"}
        names |= {"FloatPow": "pow", "OpaqueUnaryFn_sqrt": "sqrt", "OpaqueUnaryFn_log": "log"}
        if expression.is_number:
            return self.tensor(float(expression), DOUBLE)
        if expression.is_integer or kind == "ToFloat":
            return self.tensor(self.sizes.convert(expression), DOUBLE)
        if kind not in names:
            upper, lower = (self.tensor(it, INT64) for it in self.sizes.halves_of(expression))
            return self.add("bit_cast", self.apply("add", self.apply("mul", upper, 2**32), lower), target_type=DOUBLE)
        first, *others = map(self._real, expression.args)
        if not others:
            return self.add(names[kind], first)
        return functools.reduce(functools.partial(self.add, names[kind]), others, first)

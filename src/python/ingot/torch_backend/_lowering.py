"""Turns the nodes of an ATen graph into instructions. PyTorch's trace gives each result's type and sizes."""

import contextlib
import copy
import functools
import itertools
import math
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import torch

from .._builder import Dim, Instruction, Module, Shape, make_op, symbol
from .._native import Error, Expr
from .._tensor import DTYPES, type_name_of
from ._nodes import Refusal, computes_tensors, constant_of, origin
from ._sizes import Sizes, expression_of, is_size
from ._storage import traced_tensors

FLOAT, DOUBLE, INT64, BOOL = (DTYPES[name] for name in ("float32", "float64", "int64", "bool"))
Type = np.dtype[Any]
Operand = Instruction | Expr | float
Lowering = Callable[..., Any]
L = TypeVar("L", bound=Lowering)

LOWERINGS: dict[str, Lowering] = {}
# For the nodes that read or give complex numbers.
COMPLEX_LOWERINGS: dict[str, Lowering] = {}
_PART_TYPES = {torch.complex64: torch.float32, torch.complex128: torch.float64}


@dataclass(frozen=True)
class Complex:
    """Ingot has no complex types, so such a tensor is two of one shape."""

    real: Instruction
    imag: Instruction


Value = Instruction | Complex


def lowers(*names: str, table: dict[str, Lowering] = LOWERINGS) -> Callable[[L], L]:
    """Registers a function for ops, by `name` or `name.overload`, behind their namespace unless that is ATen.

    It takes a `Graph`, then the op's arguments.
    """

    def register(function: L) -> L:
        table.update(dict.fromkeys(names, function))
        return function

    return register


def lowering_for(target: Any, table: dict[str, Lowering] = LOWERINGS) -> Lowering | None:
    namespace = getattr(target, "namespace", "")
    name = target.__name__ if namespace == "aten" else f"{namespace}.{target.__name__}"
    return table.get(name) or table.get(name.rpartition(".")[0])


def lowering_of(node: Any) -> Lowering:
    """An error says why there is none."""
    examples = [it for each in (node, *node.all_input_nodes) for it in traced_tensors(each)]
    is_complex = any(it.is_complex() for it in examples)
    function = lowering_for(node.target, COMPLEX_LOWERINGS if is_complex else LOWERINGS)
    if function is None:
        raise Error("it has no lowering" + (" for complex numbers" if is_complex else ""))
    for example in examples:
        type_of(example)
    return function


def inverse(order: Sequence[int]) -> list[int]:
    return sorted(range(len(order)), key=order.__getitem__)


def type_of(example: Any) -> Type:
    """For complex numbers, that of their parts."""
    return DTYPES[type_name_of(_PART_TYPES.get(example.dtype, example.dtype))]


def is_float(dtype: Type) -> bool:
    return "float" in dtype.name


def widened(dtype: Type) -> Type:
    """The type in which PyTorch does arithmetic on this one."""
    return FLOAT if is_float(dtype) and dtype.itemsize < 4 else dtype


@contextlib.contextmanager
def refusing(node: Any) -> Iterator[None]:
    try:
        yield
    except Refusal as inner:
        raise Refusal(node, f"in its body, {inner.description}") from None
    except Error as reason:
        # The list of all types would bury the reason.
        raise Refusal(node, str(reason).partition("; it has ")[0]) from None


class Graph:
    """Adds instructions for one node at a time."""

    def __init__(self, module: Module, sizes: Sizes, seed: Callable[[], Instruction]) -> None:
        """`seed` adds an integer that is new in each call to the module. It is asked once, if at all."""
        self.module = module
        self.sizes = sizes
        self.seed = functools.cache(seed)
        # A body shares this count, so each number is given out once in a program.
        self.numbers = itertools.count()
        # The symbols for the iterations of the loops around the module.
        self.iterations: list[Dim] = []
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

    def body(self, module: Module) -> "Graph":
        """For the nodes of a branch or a loop. They may use the values of the modules around theirs."""
        inner = copy.copy(self)
        inner.module, inner.values, inner.checks, inner.iterations = module, {}, [], list(self.iterations)
        return inner

    def new_size(self, name: str) -> Dim:
        return symbol(f"{name}.{next(self.numbers)}")

    def lower(self, nodes: Iterable[Any]) -> None:
        """The placeholders must have their values. It raises a `Refusal` for a node that it cannot lower."""
        for node in nodes:
            with refusing(node.args[0] if node.target is operator.getitem else node):
                if node.op == "get_attr":
                    constant = constant_of(node)
                    self.values[node] = self.literal(constant) if isinstance(constant, torch.Tensor) else constant
                elif computes_tensors(node):
                    self._lower(node)

    def _lower(self, node: Any) -> None:
        self.node, self._origin = node, origin(node)
        if node.target is operator.getitem:
            results, index = self.values[node.args[0]], node.args[1]
            if index >= len(results):
                raise Error(f"result {index} of {node.args[0].target} is not supported")
            result = results[index]() if callable(results[index]) else results[index]
        else:
            function = lowering_of(node)
            args, kwargs = torch.fx.map_arg((node.args, node.kwargs), self.value_of)
            result = function(self, *args, **kwargs)
        self.values[node] = self.each_part(self._as_traced, result) if isinstance(result, Value) else result

    def _as_traced(self, x: Instruction) -> Instruction:
        self.sizes.learn(self.example.shape, x.dims)
        return self.reshape(self.convert(x, self.dtype), self.dims)

    @staticmethod
    def each_part(function: Callable[[Instruction], Instruction], x: Value) -> Value:
        return Complex(function(x.real), function(x.imag)) if isinstance(x, Complex) else function(x)

    def from_pairs(self, pairs: Instruction) -> Complex:
        """The last dimension has the real and the imaginary part, as in memory."""
        parts = [self.add("slice", pairs, axes=[-1], starts=[k], ends=[k + 1]) for k in (0, 1)]
        return Complex(*(self.reshape(it, pairs.dims[:-1]) for it in parts))

    def stored(self, x: Value, order: Sequence[int] = ()) -> Instruction:
        """With its axes in that order, and complex numbers as such pairs."""
        x = self.each_part(lambda it: self.transpose(it, order), x)
        if isinstance(x, Instruction):
            return x
        return self.add("concat", *(self.reshape(it, [*it.dims, 1]) for it in (x.real, x.imag)), axis=-1)

    def parameter(self, name: str, example: Any, order: Sequence[int] = ()) -> Value:
        """An input like `example`, whose axes come in that order."""
        dims = self.sizes.dims(example)
        dims = ([dims[axis] for axis in order] or dims) + [2] * example.is_complex()
        stored = self.module.add_parameter(name, Shape(type_of(example), dims))
        value = self.from_pairs(stored) if example.is_complex() else stored
        return self.each_part(lambda it: self.transpose(it, inverse(order)), value)

    def literal(self, tensor: Any) -> Value:
        # To ask a weight itself for its address would count as a write.
        own = tensor.detach().to("cpu", copy=True).resolve_conj().resolve_neg()
        if own.is_complex():
            return Complex(self.module.add_literal(own.real), self.module.add_literal(own.imag))
        return self.module.add_literal(own)

    def all_checks(self) -> Instruction:
        """A true scalar that depends on each of `checks`."""
        passed = [self.reshape(self.convert(it, BOOL), []) for it in self.checks] or [self.tensor(True, BOOL)]
        return functools.reduce(functools.partial(self.add, "logical_and"), passed)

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
        return self.add_around([], name, *inputs, **attributes)

    def add_around(self, bodies: list[Module], name: str, /, *inputs: Instruction, **attributes: Any) -> Instruction:
        added = self.module.add_instruction(make_op(name, **attributes), inputs, mod_args=bodies)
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

"""ATen's quotients and remainders. A rounded quotient is off by a whole unit unless each step is PyTorch's."""

import functools
import math

from .._builder import Instruction
from ._elementwise import arithmetic, copysign, trunc
from ._lowering import LOWERINGS, Graph, Operand, Type, is_float, lowers, widened


@lowers("div", "true_divide", "prims.div")
def _divide(g: Graph, a: Operand, b: Operand, rounding_mode: str | None = None) -> Instruction:
    if rounding_mode is None:
        return arithmetic("div", "", g, a, b)
    if not is_float(g.dtype):
        a, b = g.tensor(a, g.dtype), _checked_divisor(g, b)
        return g.apply("div", a, b) if rounding_mode == "trunc" else _floor_of_integers(g, a, b)
    # PyTorch divides a narrow float by one number in float32, and by a tensor in its own type.
    dtype = g.dtype if isinstance(b, Instruction) and math.prod(b.dims) != 1 else widened(g.dtype)
    a, b = g.convert(g.tensor(a, g.dtype), dtype), g.tensor(b, dtype)
    return trunc(g, _rounded(g, dtype, "div", a, b)) if rounding_mode == "trunc" else _floor_of_floats(g, a, b)


def _remainder(name: str, g: Graph, a: Operand, b: Operand) -> Instruction:
    return arithmetic(name, "", g, a, b if is_float(g.dtype) else _checked_divisor(g, b))


LOWERINGS["floor_divide"] = functools.partial(_divide, rounding_mode="floor")
LOWERINGS["remainder"] = functools.partial(_remainder, "mod")
LOWERINGS["fmod"] = functools.partial(_remainder, "fmod")


def _floor_of_integers(g: Graph, a: Instruction, b: Instruction) -> Instruction:
    return g.apply("sub", g.apply("div", a, b), _truncation_rounds_up(g, g.apply("fmod", a, b), b))


def _floor_of_floats(g: Graph, a: Instruction, b: Instruction) -> Instruction:
    """As in Python, so that it agrees with the remainder where `a / b` rounds up to a whole number."""
    rounded = functools.partial(_rounded, g, a.dtype)
    rest, quotient = g.apply("fmod", a, b), g.apply("div", a, b)
    near = rounded("sub", rounded("div", rounded("sub", a, rest), b), _truncation_rounds_up(g, rest, b))
    below = g.add("floor", near)
    whole = g.apply("add", below, g.apply("greater", g.add("sub", near, below), 0.5))
    return g.where(g.apply("equal", b, 0), quotient, copysign(g, whole, quotient), whole.dtype)


def _truncation_rounds_up(g: Graph, rest: Instruction, divisor: Instruction) -> Instruction:
    signs_differ = g.apply("logical_xor", g.apply("less", rest, 0), g.apply("less", divisor, 0))
    return g.add("logical_and", signs_differ, g.add("not", g.apply("equal", rest, 0)))


def _rounded(g: Graph, dtype: Type, name: str, *operands: Operand) -> Instruction:
    """A kernel would keep the result of an op on narrow floats in float32 for the next."""
    return g.convert(g.apply(name, *operands, dtype=widened(dtype)), dtype)


def _checked_divisor(g: Graph, b: Operand) -> Instruction:
    """To divide an integer by zero is an error in PyTorch on the CPU, and unspecified on a GPU."""
    divisor = g.tensor(b, g.dtype)
    if g.is_on_cpu and not (isinstance(b, int) and b % 256**g.dtype.itemsize):
        zeros = g.as_numbers(g.flatten(g.broadcast(g.apply("equal", divisor, 0), g.dims)))
        g.require(g.apply("equal", g.add("reduce_max", zeros), 0), "an integer was divided by zero")
    return divisor

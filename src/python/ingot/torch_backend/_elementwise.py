"""ATen's elementwise ops, and those that make a tensor from nothing."""

import functools
import math
import sys
from typing import Any

import numpy as np
import torch

from .. import _native
from .._builder import Instruction
from .._native import Expr
from ._lowering import BOOL, DOUBLE, FLOAT, INT64, LOWERINGS, Graph, Operand, Type, is_float, lowers, widened


def _working_type(result: Type, *operands: Operand) -> Type:
    def fits(x: Operand) -> bool:
        if isinstance(x, Instruction):
            return x.dtype in (result, BOOL)
        with np.errstate(all="ignore"):
            return not isinstance(x, Expr) and float(np.asarray(x).astype(result)) == x

    return result if all(map(fits, operands)) else widened(result)


def arithmetic(name: str, for_bools: str, g: Graph, *operands: Operand) -> Instruction:
    """PyTorch rounds a number to the type of a narrow float beside it, but for those that it keeps in float32 here."""
    if g.is_on_cpu:
        first_kept = 1 if name in ("mul", "div") else len(operands)
    else:
        first_kept = 0 if name in ("add", "sub", "mul", "div") else len(operands)
    rounded, kept = [g.tensor(x, g.dtype) for x in operands[:first_kept]], operands[first_kept:]
    return g.apply(for_bools if g.dtype == BOOL else name, *rounded, *kept, dtype=_working_type(g.dtype, *kept))


_UNARY = ["abs", "cos", "erf", "exp", "log", "neg", "relu", "rsqrt", "sigmoid", "sin", "sqrt", "tanh"]
_UNARY += ["acos", "acosh", "asin", "asinh", "atan", "atanh", "cosh", "expm1", "log1p", "sinh", "tan"]
LOWERINGS |= {name: functools.partial(arithmetic, name, "identity") for name in _UNARY}
LOWERINGS |= {
    aten: functools.partial(arithmetic, name, for_bools)
    for aten, name, for_bools in [
        ("reciprocal", "recip", ""),
        ("_neg_view", "neg", ""),
        ("mul", "mul", "logical_and"),
        ("maximum", "max", "logical_or"),
        ("minimum", "min", "logical_and"),
        ("bitwise_and", "bitwise_and", "logical_and"),
        ("bitwise_or", "bitwise_or", "logical_or"),
        ("bitwise_xor", "bitwise_xor", "logical_xor"),
        ("bitwise_left_shift", "shift_left", ""),
        ("__lshift__", "shift_left", ""),
        ("bitwise_right_shift", "shift_right", ""),
        ("__rshift__", "shift_right", ""),
        ("logical_and", "", "logical_and"),
        ("logical_or", "", "logical_or"),
        ("logical_xor", "", "logical_xor"),
        ("logical_not", "", "not"),
    ]
}


@lowers("sign")
def _sign(g: Graph, x: Instruction) -> Instruction:
    """It is 0 for NaN, and for -0."""
    if g.dtype == BOOL:
        return x
    return g.apply("sub", g.apply("greater", x, 0), g.apply("less", x, 0), dtype=g.dtype)


@lowers("bitwise_not")
def _bitwise_not(g: Graph, x: Instruction) -> Instruction:
    return g.add("not", x) if g.dtype == BOOL else g.apply("bitwise_xor", x, -1)


def _scaled_sum(name: str, g: Graph, a: Operand, b: Operand, alpha: Operand = 1) -> Instruction:
    if alpha == 1:
        return arithmetic(name, "logical_or", g, a, b)
    if g.dtype == BOOL:
        return g.apply("logical_or", a, g.apply("logical_and", b, alpha, dtype=BOOL), dtype=BOOL)
    if g.is_on_cpu:
        a, b, alpha = (g.tensor(it, g.dtype) for it in (a, b, alpha))
    return g.apply(name, a, g.apply("mul", b, alpha, dtype=widened(g.dtype)), dtype=widened(g.dtype))


LOWERINGS |= {name: functools.partial(_scaled_sum, name) for name in ("add", "sub")}


def _rounded(name: str, g: Graph, x: Instruction) -> Instruction:
    return g.add(name, x) if is_float(x.dtype) else x


LOWERINGS |= {name: functools.partial(_rounded, name) for name in ("floor", "ceil")}
LOWERINGS["round.default"] = functools.partial(_rounded, "nearbyint")


@lowers("round.decimals")
def _round_to(g: Graph, x: Instruction, decimals: int) -> Instruction:
    there, back = ("mul", "div") if decimals >= 0 else ("div", "mul")
    power = 10.0 ** abs(decimals)
    return g.apply(back, g.add("nearbyint", g.apply(there, x, power, dtype=widened(g.dtype))), power)


@lowers("trunc")
def trunc(g: Graph, x: Instruction) -> Instruction:
    return g.where(g.apply("less", x, 0), _rounded("ceil", g, x), _rounded("floor", g, x), x.dtype)


def _integer_power(g: Graph, base: Operand, exponent: Operand) -> Instruction:
    """By squaring, so that it wraps as products do. A negative exponent gives 0, unless the base is 1 or -1."""
    x = square = g.tensor(base, INT64)
    result = g.tensor(1, INT64)
    if isinstance(exponent, int) and exponent >= 0:
        for bit in range(exponent.bit_length()):
            result = g.add("mul", *g.broadcast_all([result, square])) if exponent >> bit & 1 else result
            square = g.add("mul", square, square)
        return g.broadcast(result, g.dims)
    count = g.tensor(exponent, INT64)
    for bit in range(63):
        is_set = g.apply("bitwise_and", count, 1 << bit)
        result = g.apply("mul", result, g.where(is_set, square, 1, INT64))
        square = g.add("mul", square, square)
    vanishes = g.apply("logical_and", g.apply("less", count, 0), g.add("not", g.apply("equal", g.add("abs", x), 1)))
    return g.where(vanishes, 0, result, INT64)


@lowers("pow")
def _pow(g: Graph, base: Operand, exponent: Operand) -> Instruction:
    if exponent in (1, 2, 3):
        x = g.tensor(base, widened(g.dtype) if exponent == 3 else g.dtype)
        return functools.reduce(functools.partial(g.add, "mul"), [x] * (1 if exponent == 1 else 2 + (exponent == 3)))
    if not is_float(g.dtype):
        return _integer_power(g, base, exponent)
    # A root differs from a power at -0 and -inf.
    if exponent in (0.5, -0.5) and not (g.is_on_cpu and g.dtype == np.float16):
        return arithmetic("sqrt" if exponent == 0.5 else "rsqrt", "", g, base)
    return arithmetic("pow", "", g, base, exponent)


def _logarithm(base: int, g: Graph, x: Instruction) -> Instruction:
    """The logarithm of a whole power is whole, for a floor that follows."""
    logarithm = g.apply("div", g.apply("log", x, dtype=DOUBLE), math.log(base))
    if g.dtype != DOUBLE:
        return logarithm
    # With no wider type to round from, it is taken from the nearest power that is a normal number.
    limit = math.floor(-math.log(sys.float_info.min, base)) - 1
    whole = g.clamp(g.add("nearbyint", logarithm), -limit, limit)
    rest = g.add("log", g.add("div", x, g.apply("pow", base, whole)))
    return g.add("add", whole, g.apply("div", rest, math.log(base)))


LOWERINGS |= {f"log{base}": functools.partial(_logarithm, base) for base in (2, 10)}


@lowers("exp2")
def _exp2(g: Graph, x: Instruction) -> Instruction:
    return arithmetic("pow", "", g, 2, x)


@lowers("ldexp")
def _ldexp(g: Graph, x: Instruction, exponent: Instruction) -> Instruction:
    if is_float(exponent.dtype) or not is_float(x.dtype):
        return g.apply("mul", x, g.apply("pow", 2, exponent, dtype=g.dtype), dtype=g.dtype)
    # A third of any exponent that matters gives a finite power, so that zero and infinity stay as they are.
    whole = g.clamp(g.convert(exponent, INT64), -2200, 2200)
    third = g.apply("div", whole, 3)
    for part in (g.apply("sub", whole, g.apply("mul", third, 2)), third, third):
        x = g.apply("mul", x, g.apply("pow", 2, part, dtype=DOUBLE), dtype=DOUBLE)
    return x


@lowers("frexp.Tensor")
def _frexp(g: Graph, x: Instruction) -> list[Instruction]:
    """Subnormal numbers are scaled up first, so that the bits of a float64 tell."""
    x = g.convert(x, DOUBLE)
    is_small = g.apply("less", g.add("abs", x), 1)
    bits = g.add("bit_cast", g.where(is_small, g.apply("mul", x, 2.0**64), x, DOUBLE), target_type=INT64)
    field = g.apply("bitwise_and", g.apply("shift_right", bits, 52), 0x7FF)
    is_plain = g.add("logical_and", g.apply("greater", field, 0), g.apply("less", field, 0x7FF))
    fraction = g.apply("bitwise_or", g.apply("bitwise_and", bits, ~(0x7FF << 52)), 1022 << 52)
    exponent = g.apply("sub", field, g.where(is_small, 1022 + 64, 1022, INT64))
    fraction = g.add("bit_cast", fraction, target_type=DOUBLE)
    return [g.where(is_plain, fraction, x, DOUBLE), g.where(is_plain, exponent, 0, INT64)]


@lowers("nextafter")
def _next_after(g: Graph, x: Instruction, goal: Instruction) -> Instruction:
    """The magnitudes of floats are in the order of their bits."""
    x, goal = g.broadcast_all([g.convert(it, g.dtype) for it in (x, goal)])
    whole = np.dtype(f"i{g.dtype.itemsize}")
    rises = g.add("less", x, goal)
    outwards = g.add("logical_xor", rises, g.apply("less", x, 0))
    stepped = g.add("add", g.add("bit_cast", x, target_type=whole), g.where(outwards, 1, -1, whole))
    smallest = g.where(rises, 1, np.iinfo(whole).min + 1, whole)
    moved = g.add("bit_cast", g.where(g.apply("equal", x, 0), smallest, stepped, whole), target_type=g.dtype)
    unmoved = g.where(g.add("isnan", x), x, goal, g.dtype)
    return g.where(g.add("logical_or", rises, g.add("greater", x, goal)), moved, unmoved, g.dtype)


@lowers("signbit")
def _signbit(g: Graph, x: Instruction) -> Instruction:
    if is_float(x.dtype):
        x = g.convert(x, widened(x.dtype))
        x = g.add("bit_cast", x, target_type=np.dtype(f"i{x.dtype.itemsize}"))
    return g.apply("less", x, 0, dtype=INT64 if x.dtype == BOOL else x.dtype)


@lowers("copysign")
def copysign(g: Graph, x: Instruction, source: Operand) -> Instruction:
    magnitude = g.add("abs", g.convert(x, widened(g.dtype)))
    negative = _signbit(g, g.tensor(source, magnitude.dtype))
    return g.where(negative, g.add("neg", magnitude), magnitude, magnitude.dtype)


def _magnitudes(g: Graph, *operands: Instruction) -> list[Instruction]:
    return g.broadcast_all([g.add("abs", g.convert(x, widened(g.dtype))) for x in operands])


@lowers("atan2")
def atan2(g: Graph, y: Instruction, x: Instruction) -> Instruction:
    up, across = _magnitudes(g, y, x)
    # Two zeros have the slope 0, and two infinities 1.
    slope = g.where(g.add("equal", up, across), g.add("sign", up), g.add("div", up, across), up.dtype)
    angle = g.add("atan", slope)
    return copysign(g, g.where(_signbit(g, x), g.apply("sub", math.pi, angle), angle, up.dtype), y)


@lowers("angle")
def _angle(g: Graph, x: Instruction) -> Instruction:
    x = g.convert(x, g.dtype)
    is_left = _signbit(g, x) if _negative_zero_has_an_angle() else g.apply("less", x, 0)
    return g.where(g.add("isnan", x), x, g.where(is_left, math.pi, 0, g.dtype), g.dtype)


@functools.cache
def _negative_zero_has_an_angle() -> bool:
    """That depends on the release of PyTorch."""
    return bool(torch.tensor(-0.0, device="cpu").angle())


@lowers("hypot")
def hypot(g: Graph, x: Instruction, y: Instruction) -> Instruction:
    a, b = _magnitudes(g, x, y)
    large = g.add("max", a, b)
    ratio = g.where(g.apply("equal", large, 0), 0, g.add("div", g.add("min", a, b), large), a.dtype)
    length = g.add("mul", large, g.add("sqrt", g.apply("add", g.add("mul", ratio, ratio), 1)))
    return g.where(g.add("logical_or", g.add("isinf", a), g.add("isinf", b)), math.inf, length, a.dtype)


def _ignoring_nan(name: str, for_bools: str, g: Graph, a: Instruction, b: Instruction) -> Instruction:
    a, b = g.convert(a, g.dtype), g.convert(b, g.dtype)
    if is_float(g.dtype):
        a, b = g.where(g.add("isnan", a), b, a, g.dtype), g.where(g.add("isnan", b), a, b, g.dtype)
    return arithmetic(name, for_bools, g, a, b)


LOWERINGS["fmax"] = functools.partial(_ignoring_nan, "max", "logical_or")
LOWERINGS["fmin"] = functools.partial(_ignoring_nan, "min", "logical_and")


@lowers("gelu")
def _gelu(g: Graph, x: Instruction, approximate: str = "none") -> Instruction:
    return g.add("gelu", x, approximate=approximate == "tanh")


@lowers("silu")
def _silu(g: Graph, x: Instruction) -> Instruction:
    return g.add("mul", x, g.add("sigmoid", x))


@lowers("clamp")
def _clamp(g: Graph, x: Instruction, low: Operand | None = None, high: Operand | None = None) -> Instruction:
    def bound(it: Operand) -> Operand:
        """A number beyond an integer type's range does not wrap."""
        if is_float(g.dtype) or g.dtype in (BOOL, INT64) or not isinstance(it, int | Expr):
            return it
        ends = np.iinfo(g.dtype)
        return _native.minimum(_native.maximum(it, ends.min), ends.max)

    x = g.convert(x, g.dtype)
    x = x if low is None else g.apply("max", x, bound(low))
    return x if high is None else g.apply("min", x, bound(high))


def _test_of_floats(name: str, g: Graph, x: Instruction) -> Instruction:
    return g.add(name, x) if is_float(x.dtype) else _full(g, None, False)


LOWERINGS |= {name: functools.partial(_test_of_floats, name) for name in ("isnan", "isinf")}


def _compare(names: list[str], g: Graph, a: Operand, b: Operand) -> Instruction:
    dtype = g.promoted_type()
    dtype = INT64 if dtype == BOOL or (not is_float(dtype) and isinstance(b, Expr)) else dtype
    return functools.reduce(functools.partial(g.add, "logical_or"), [g.apply(it, a, b, dtype=dtype) for it in names])


LOWERINGS |= {
    aten: functools.partial(_compare, names.split())
    for aten, names in [
        ("eq", "equal"),
        ("lt", "less"),
        ("gt", "greater"),
        ("le", "less equal"),
        ("ge", "greater equal"),
    ]
}


@lowers("ne")
def _not_equal(g: Graph, a: Operand, b: Operand) -> Instruction:
    return g.add("not", _compare(["equal"], g, a, b))


@lowers("where.self")
def _where(g: Graph, condition: Instruction, a: Operand, b: Operand) -> Instruction:
    return g.where(condition, a, b, g.dtype)


# A type, a device or a layout among an op's arguments is in its traced result too.
@lowers("_to_copy", "prims.convert_element_type", "prims.device_put", "clone", "alias", "detach", "lift_fresh_copy")
def _cast(g: Graph, x: Operand, *_: object, **__: object) -> Instruction:
    if not isinstance(x, Instruction):
        # `vmap` converts the numbers among an op's operands.
        return g.tensor(x, g.dtype)
    if x.dtype == g.dtype or g.dtype.itemsize >= 4 or g.dtype == BOOL:
        return x
    if not is_float(g.dtype):
        # A float beyond a narrow integer's range wraps, as -1.0 does to the byte 255.
        return g.convert(x, INT64) if is_float(x.dtype) else x
    x = g.convert(x, FLOAT) if x.dtype == DOUBLE else x
    if g.dtype.name == "float8_e8m0fnu":
        x = g.apply("max", g.apply("abs", x, dtype=FLOAT), 2.0**-127)
    return g.add("convert", x, target_type=g.dtype, saturate=_saturates(g.example.dtype))


@functools.cache
def _saturates(dtype: Any) -> bool:
    """Which FP8 types do depends on the release of PyTorch."""
    return bool(torch.tensor(math.inf, device="cpu").to(dtype).float().isfinite())


@lowers("copy")
def _copy(g: Graph, _: Instruction, source: Instruction, non_blocking: bool = False) -> Instruction:
    return g.broadcast(_cast(g, source), g.dims)


@lowers("full", "full_like", "fill", "new_full")
def _full(g: Graph, *arguments: Any, **_: object) -> Instruction:
    return g.broadcast(g.tensor(arguments[-1], g.dtype), g.dims)


LOWERINGS["scalar_tensor"] = _full


@lowers("empty", "empty_strided", "empty_permuted", "empty_like", "new_empty", "new_empty_strided")
def _empty(g: Graph, *_: object, **__: object) -> Instruction:
    return _full(g, 0)


@lowers("arange")
def _arange(g: Graph, *bounds: Operand, **_: object) -> Instruction:
    return _iota(g, start=bounds[0] if len(bounds) > 1 else 0, step=bounds[2] if len(bounds) > 2 else 1)


@lowers("prims.iota")
def _iota(g: Graph, *_: object, start: Operand, step: Operand, **__: object) -> Instruction:
    values = g.positions(g.dims, 0)
    if not is_float(g.dtype):
        start, step = (it if isinstance(it, int | Expr) else g.tensor(it, INT64) for it in (start, step))
    elif not all(isinstance(it, int | Expr) for it in (start, step)):
        values = g.convert(values, DOUBLE)
    values = values if step == 1 else g.apply("mul", values, step)
    return values if start == 0 else g.apply("add", values, start)

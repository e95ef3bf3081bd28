"""ATen's ops on complex numbers, as ops on their real and imaginary parts, and the Fourier transforms."""

import functools
import math
from collections.abc import Sequence
from typing import Any

from .._builder import Dim, Instruction
from .._native import Error
from . import _elementwise, _indexing, _layers, _ordering, _views  # noqa: F401 (they register)
from ._elementwise import atan2, copysign, hypot
from ._lowering import BOOL, COMPLEX_LOWERINGS, LOWERINGS, Complex, Graph, Operand, Type, Value, lowers

Number = Operand | Complex | complex
lowers_complex = functools.partial(lowers, table=COMPLEX_LOWERINGS)


def _part(g: Graph, x: Any, is_imag: bool) -> Any:
    if isinstance(x, list | tuple):
        return [_part(g, it, is_imag) for it in x]
    if isinstance(x, Complex | complex):
        return x.imag if is_imag else x.real
    if not is_imag:
        return x
    return g.broadcast(g.tensor(0, x.dtype), x.dims) if isinstance(x, Instruction) else 0


def _promoted(g: Graph, x: Number, dtype: Type | None = None) -> Complex:
    return Complex(*(g.tensor(_part(g, x, is_imag), dtype or g.dtype) for is_imag in (False, True)))


def _linear(name: str, data: Sequence[int], g: Graph, *arguments: Any, **keywords: Any) -> Any:
    """The op on each part. `data` has the places of the arguments that are numbers to work on."""
    options = [it for i, it in enumerate(arguments) if i not in data] + list(keywords.values())
    if g.dtype == BOOL or any(isinstance(it, complex) for it in options):
        raise Error("it has no lowering for these complex numbers")

    def on(is_imag: bool) -> Any:
        parts = [_part(g, it, is_imag) if i in data else it for i, it in enumerate(arguments)]
        return LOWERINGS[name](g, *parts, **keywords)

    if not g.example.is_complex():
        return on(False)
    real, imag = on(False), on(True)
    return list(map(Complex, real, imag)) if isinstance(real, list) else Complex(real, imag)


_LINEAR = {
    (0,): "view.default _unsafe_view reshape squeeze unsqueeze view_copy.default expand prims.broadcast_in_dim permute "
    "slice.Tensor select.int split_with_sizes split.Tensor cat repeat flip unfold.default diagonal.default "
    "index_select gather index.Tensor _unsafe_index embedding sum prims.sum mean cumsum neg _neg_view clone alias "
    "detach lift_fresh_copy _to_copy prims.convert_element_type prims.device_put scalar_tensor "
    "reflection_pad1d.default reflection_pad2d.default reflection_pad3d.default "
    "replication_pad1d.default replication_pad2d.default replication_pad3d.default "
    "empty empty_strided empty_permuted empty_like new_empty new_empty_strided",
    (0, 1): "add sub copy slice_scatter select_scatter diagonal_scatter full_like fill",
    (0, 2): "constant_pad_nd index_put _unsafe_index_put",
    (0, 3): "scatter.src scatter.value scatter_add",
    (1,): "full",
    (1, 2): "where.self",
}
COMPLEX_LOWERINGS |= {
    name: functools.partial(_linear, name, data) for data, names in _LINEAR.items() for name in names.split()
}

COMPLEX_LOWERINGS["view_as_real"] = Graph.stored
COMPLEX_LOWERINGS["view_as_complex"] = Graph.from_pairs


@lowers_complex("complex.default")
def _from_parts(g: Graph, real: Instruction, imag: Instruction) -> Complex:
    return Complex(*g.broadcast_all([real, imag]))


@lowers_complex("polar.default")
def _polar(g: Graph, radius: Instruction, angle: Instruction) -> Complex:
    return Complex(g.apply("mul", radius, g.add("cos", angle)), g.apply("mul", radius, g.add("sin", angle)))


@lowers_complex("_conj", "_conj_physical", "conj_physical")
def _conjugate(g: Graph, z: Complex) -> Complex:
    return Complex(z.real, g.add("neg", z.imag))


@lowers_complex("abs")
def _magnitude(g: Graph, z: Complex) -> Instruction:
    return hypot(g, z.real, z.imag)


@lowers_complex("angle")
def _angle(g: Graph, z: Complex) -> Instruction:
    return atan2(g, z.imag, z.real)


def _product(name: str, g: Graph, a: Number, b: Number) -> Complex:
    a, b = _promoted(g, a), _promoted(g, b)
    times = functools.partial(g.add if name == "dot" else g.apply, name)
    real = g.add("sub", times(a.real, b.real), times(a.imag, b.imag))
    return Complex(real, g.add("add", times(a.real, b.imag), times(a.imag, b.real)))


COMPLEX_LOWERINGS["mul"] = functools.partial(_product, "mul")
COMPLEX_LOWERINGS |= dict.fromkeys(("mm.default", "bmm.default"), functools.partial(_product, "dot"))


@lowers_complex("div.Tensor", "div.Scalar", "true_divide", "prims.div")
def _quotient(g: Graph, a: Number, b: Number) -> Complex:
    """By Smith's method, which squares nothing."""
    a, b = _promoted(g, a), _promoted(g, b)
    is_steep = g.add("less", g.add("abs", b.real), g.add("abs", b.imag))

    def turned(z: Complex) -> Complex:
        """A quarter turn of both numbers leaves their quotient."""
        return Complex(
            g.where(is_steep, z.imag, z.real, g.dtype), g.where(is_steep, g.add("neg", z.real), z.imag, g.dtype)
        )

    a, b = turned(a), turned(b)
    is_zero = g.add("logical_and", g.apply("equal", b.real, 0), g.apply("equal", b.imag, 0))
    slope = g.add("div", b.imag, b.real)
    length = g.add("add", b.real, g.add("mul", b.imag, slope))

    def part(name: str, own: Instruction, other: Instruction) -> Instruction:
        usual = g.apply("div", g.apply(name, own, g.apply("mul", other, slope)), length)
        return g.where(is_zero, g.apply("div", own, g.add("abs", b.real)), usual, g.dtype)

    return Complex(part("add", a.real, a.imag), part("sub", a.imag, a.real))


COMPLEX_LOWERINGS["reciprocal"] = lambda g, z: _quotient(g, 1, z)


@lowers_complex("exp")
def _exp(g: Graph, z: Complex) -> Complex:
    # The square of this root may be too large, where a part of the result is not.
    root = g.add("exp", g.apply("mul", z.real, 0.5))
    real, imag = (g.add("mul", g.add("mul", g.add(name, z.imag), root), root) for name in ("cos", "sin"))
    is_zero = g.apply("equal", root, 0)
    imag = g.where(g.apply("equal", z.imag, 0), z.imag, imag, g.dtype)
    return Complex(g.where(is_zero, 0, real, g.dtype), g.where(is_zero, 0, imag, g.dtype))


@lowers_complex("log")
def _log(g: Graph, z: Complex) -> Complex:
    return Complex(g.add("log", _magnitude(g, z)), _angle(g, z))


@lowers_complex("sqrt")
def _root(g: Graph, z: Complex) -> Complex:
    halves = [g.apply("mul", it, 0.5) for it in (_magnitude(g, z), g.add("abs", z.real))]
    large = g.add("sqrt", g.add("add", *halves))
    small = g.apply("mul", g.add("div", g.add("abs", z.imag), large), 0.5)
    small = g.where(g.apply("equal", large, 0), 0, g.where(g.add("isinf", z.imag), math.inf, small, g.dtype), g.dtype)
    is_left = g.apply("less", z.real, 0)
    return Complex(
        g.where(is_left, small, large, g.dtype), copysign(g, g.where(is_left, large, small, g.dtype), z.imag)
    )


@lowers_complex("pow.Tensor_Scalar")
def _power(g: Graph, z: Number, exponent: Number) -> Complex:
    if exponent not in (1, 2, 3):
        raise Error("only the exponents 1, 2 and 3 are supported for complex numbers")
    factors = [_promoted(g, z)] * (1 if exponent == 1 else 2 + (exponent == 3))
    return functools.reduce(functools.partial(_product, "mul", g), factors)


@lowers_complex("eq")
def _equal(g: Graph, a: Number, b: Number) -> Instruction:
    a, b = (_promoted(g, it, g.promoted_type()) for it in (a, b))
    return g.add("logical_and", g.apply("equal", a.real, b.real), g.apply("equal", a.imag, b.imag))


COMPLEX_LOWERINGS["ne"] = lambda g, a, b: g.add("not", _equal(g, a, b))
COMPLEX_LOWERINGS["isnan"] = lambda g, z: g.add("logical_or", g.add("isnan", z.real), g.add("isnan", z.imag))


def _scaled(g: Graph, x: Instruction, lengths: Sequence[Dim], mode: int, inverse: bool) -> Instruction:
    """PyTorch's modes divide by 1, by the root of the number of points, and by that number, as an inverse `dft` has."""
    halves = 2 * inverse - mode
    if halves == 0:
        return x
    count = g.tensor(math.prod(lengths), x.dtype)
    return g.apply("mul" if halves > 0 else "div", x, g.add("sqrt", count) if abs(halves) == 1 else count)


@lowers_complex("_fft_c2c.default")
def _complex_to_complex(g: Graph, z: Complex, axes: Sequence[int], mode: int, forward: bool) -> Value:
    x = g.stored(z)
    for axis in axes:
        x = g.add("dft", x, axis=axis, inverse=not forward)
    return g.from_pairs(_scaled(g, x, [z.real.dims[axis] for axis in axes], mode, not forward))


@lowers_complex("_fft_r2c.default")
def _real_to_complex(g: Graph, real: Instruction, axes: Sequence[int], mode: int, onesided: bool) -> Value:
    x = g.add("dft", g.reshape(real, [*real.dims, 1]), axis=axes[-1], onesided=onesided)
    for axis in axes[:-1]:
        x = g.add("dft", x, axis=axis)
    return g.from_pairs(_scaled(g, x, [real.dims[axis] for axis in axes], mode, inverse=False))


@lowers_complex("_fft_c2r.default")
def _complex_to_real(g: Graph, z: Complex, axes: Sequence[int], mode: int, length: Dim) -> Value:
    x = g.stored(z)
    for axis in axes[:-1]:
        x = g.add("dft", x, axis=axis, inverse=True)
    x = g.add("dft", x, axis=axes[-1], inverse=True, onesided=True, length=length)
    return _scaled(g, x, [g.dims[axis] for axis in axes], mode, inverse=True)

"""Special functions as decompositions: series that are summed in float64, and are good to the last bit of a float32."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import torch

aten = torch.ops.aten
# B2, B4, ..., for the series that hold from _LARGE on.
_BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730)
_LARGE = 10


def _polynomial(x: Any, coefficients: Sequence[float]) -> Any:
    """The constant comes first."""
    return functools.reduce(lambda total, it: total * x + it, reversed(coefficients[:-1]), coefficients[-1])


def _angle_of(x: Any) -> Any:
    """Pi times the distance from the nearest integer, which is exact."""
    return math.pi * (x - x.round())


def _lgamma(x: Any) -> Any:
    y = torch.where(x < 0.5, 1 - x, x)
    is_small = y < _LARGE
    z = torch.where(is_small, y + _LARGE, y)
    series = _polynomial(1 / (z * z), [b / (2 * k * (2 * k - 1)) for k, b in enumerate(_BERNOULLI, 1)]) / z
    result = (z - 0.5) * z.log() - z + math.log(2 * math.pi) / 2 + series
    result = result - torch.where(is_small, math.prod(y + k for k in range(_LARGE)), 1).log()
    result = torch.where(x < 0.5, (math.pi / _angle_of(x).sin().abs()).log() - result, result)
    return torch.where(x.isinf(), math.inf, torch.where((x == 1) | (x == 2), 0, result))


def _digamma(x: Any) -> Any:
    y = torch.where(x < 0, 1 - x, x)
    z = y + _LARGE
    series = _polynomial(1 / (z * z), [0, *(b / (2 * k) for k, b in enumerate(_BERNOULLI, 1))])
    result = z.log() - 0.5 / z - series - (1 / y + sum(1 / (y + k) for k in range(1, _LARGE)))
    reflected = torch.where(x == x.round(), math.nan, result - math.pi / _angle_of(x).tan())
    return torch.where(x < 0, reflected, result)


def _positive_zeta(x: Any, q: Any) -> Any:
    """By Euler and Maclaurin's formula, for x above 1 and a positive q."""
    z = q + _LARGE
    factor, tail = x / z, z / (x - 1) + 0.5
    for k, b in enumerate(_BERNOULLI, 1):
        tail = tail + b / math.factorial(2 * k) * factor
        factor = factor * (x + 2 * k - 1) * (x + 2 * k) / (z * z)
    power = z**-x
    return sum((q + k) ** -x for k in range(_LARGE)) + torch.where(power == 0, 0, power * tail)


def _zeta(x: Any, q: Any) -> Any:
    """Below 0, the terms with a negative base are those between two sums with positive ones."""
    is_negative = q < 0
    fraction = q - q.floor()
    mirrored = (_positive_zeta(x, 1 - q) - _positive_zeta(x, q.ceil() - q)) * (x % 2 * 2 - 1)
    result = _positive_zeta(x, torch.where(is_negative, fraction, q)) + torch.where(is_negative, mirrored, 0)
    result = torch.where(is_negative & (x != x.floor()), math.nan, result)
    result = torch.where((q <= 0) & (q == q.floor()), math.inf, result)
    return torch.where(x == 1, math.inf, torch.where(x < 1, math.nan, result))


def _polygamma(order: int, x: Any) -> Any:
    if order == 0:
        return _digamma(x)
    return (-1) ** (order + 1) * float(math.factorial(order)) * _zeta(torch.full_like(x, order + 1), x)


def _far_erfcx(x: Any) -> Any:
    """Laplace's continued fraction, for x from 3.5 on."""
    return 1 / (math.sqrt(math.pi) * functools.reduce(lambda rest, k: x + k / 2 / rest, range(16, 0, -1), x))


def _erfc(x: Any) -> Any:
    return torch.where(x < 3.5, 1 - x.erf(), (-x * x).exp() * _far_erfcx(x))


def _erfcx(x: Any) -> Any:
    return torch.where(x < 3.5, (x * x).exp() * (1 - x.erf()), _far_erfcx(x))


def _log_ndtr(x: Any) -> Any:
    t = x / math.sqrt(2)
    return torch.where(x < -1, (_erfcx(-t) / 2).log() - t * t, (-_erfc(t) / 2).log1p())


def _erfc_inverse(q: Any) -> Any:
    """For q up to 1: Newton's steps on the logarithm of erfc, from Winitzki's estimate."""
    logarithm = (q * (2 - q)).log()
    half = 2 / (math.pi * 0.147) + logarithm / 2
    x = ((half * half - logarithm / 0.147).sqrt() - half).clamp(min=0).sqrt()
    for _ in range(3):
        scaled = _erfcx(x)
        x = x + (scaled.log() - x * x - q.log()) * scaled * (math.sqrt(math.pi) / 2)
    return torch.where(q == 0, math.inf, x)


def _erfinv(y: Any) -> Any:
    near_zero = y * (math.sqrt(math.pi) / 2) * (1 + math.pi / 12 * y * y)
    return torch.where(y.abs() < 1e-3, near_zero, _erfc_inverse(1 - y.abs()).copysign(y))


def _ndtri(p: Any) -> Any:
    x = math.sqrt(2) * _erfc_inverse(2 * torch.minimum(p, 1 - p))
    return torch.where(p == 0.5, 0, torch.where(p < 0.5, -x, x))


def _scaled_bessel_i(order: int, x: Any) -> Any:
    """I(x) / exp(|x|), of the order 0 or 1."""
    size = x.abs()
    terms = [1 / (math.factorial(k) * math.factorial(k + order)) for k in range(32)]
    near = _polynomial(x * x / 4, terms) * (-size).exp()
    terms = [math.prod(((2 * j - 1) ** 2 - 4 * order) / (8 * j) for j in range(1, k + 1)) for k in range(12)]
    far = _polynomial(1 / size, terms) / (2 * math.pi * size).sqrt()
    return torch.where(size < 15, near * x / 2, far.copysign(x)) if order else torch.where(size < 15, near, far)


def _bessel_i(order: int, x: Any) -> Any:
    return _scaled_bessel_i(order, x) * x.abs().exp()


def _in_float64(function: Callable[[Any], Any], x: Any) -> Any:
    if x.dtype == torch.float64 or x.is_complex():
        return NotImplemented
    return function(x.double()).to(x.dtype if x.is_floating_point() else torch.get_default_dtype())


def _zeta_in_float64(x: Any, q: Any) -> Any:
    dtype = torch.result_type(x, q)
    if dtype == torch.float64:
        return NotImplemented
    device = (x if isinstance(x, torch.Tensor) else q).device
    dtype = dtype if dtype.is_floating_point else torch.get_default_dtype()
    x, q = (it if isinstance(it, torch.Tensor) else torch.full((), it, device=device) for it in (x, q))
    return _zeta(x.to(dtype).double(), q.to(dtype).double()).to(dtype)


def _polygamma_in_float64(order: int, x: Any) -> Any:
    # A higher order's factorial is beyond a float64.
    if not isinstance(order, int) or not 0 <= order <= 170:
        return NotImplemented
    return _in_float64(functools.partial(_polygamma, order), x)


_FUNCTIONS: list[tuple[Any, Callable[[Any], Any]]] = [
    (aten.lgamma, _lgamma),
    (aten.digamma, _digamma),
    (aten.erfc, _erfc),
    (aten.special_erfcx, _erfcx),
    (aten.special_log_ndtr, _log_ndtr),
    (aten.erfinv, _erfinv),
    (aten.special_ndtri, _ndtri),
    (aten.i0, functools.partial(_bessel_i, 0)),
    (aten.special_modified_bessel_i0, functools.partial(_bessel_i, 0)),
    (aten.special_i1, functools.partial(_bessel_i, 1)),
    (aten.special_modified_bessel_i1, functools.partial(_bessel_i, 1)),
    (aten.special_i0e, functools.partial(_scaled_bessel_i, 0)),
    (aten.special_i1e, functools.partial(_scaled_bessel_i, 1)),
    (aten.special_spherical_bessel_j0, lambda x: torch.where(x == 0, 1, torch.where(x.isinf(), 0, x.sin() / x))),
]
SPECIAL_FUNCTIONS: dict[Any, Callable[..., Any]] = {
    **{op.default: functools.partial(_in_float64, function) for op, function in _FUNCTIONS},
    **{getattr(aten.special_zeta, name): _zeta_in_float64 for name in ("default", "self_scalar", "other_scalar")},
    aten.polygamma.default: _polygamma_in_float64,
}

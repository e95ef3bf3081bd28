"""Prints targets/kernel/math_coefficients.hpp, before clang-format: the polynomials behind exp, tanh and erf."""

from collections.abc import Callable
from typing import Any

import mpmath as mp  # type: ignore[import-untyped]

Function = Callable[[Any], Any]
SAMPLES = 160
ROUNDS = 12


def least_squares(points: list[Any], targets: list[Any], weights: list[Any], powers: range) -> list[Any]:
    rows = [[w * x**k for k in powers] for x, w in zip(points, weights, strict=True)]
    columns = list(zip(*rows, strict=True))
    wanted = [w * y for y, w in zip(targets, weights, strict=True)]
    normal = mp.matrix([[mp.fdot(a, b) for b in columns] for a in columns])
    return list(mp.lu_solve(normal, mp.matrix([mp.fdot(a, wanted) for a in columns])))


def fit(target: Function, weight: Function, span: tuple[float, float], terms: int, bits: int) -> list[float]:
    """Coefficients of `bits` bits, lowest first, that make the largest weighted error about as small as it can be."""
    low, high = span
    points = [low + (high - low) * (1 - mp.cospi((i + mp.mpf(0.5)) / SAMPLES)) / 2 for i in range(SAMPLES)]
    targets = [target(x) for x in points]
    scales = [weight(x) for x in points]

    # Lawson's iteration: least squares, with more and more weight where the error is large.
    weights = scales
    for _ in range(ROUNDS):
        highest_first = least_squares(points, targets, weights, range(terms))[::-1]
        errors = [abs(s * (mp.polyval(highest_first, x) - y)) for x, y, s in zip(points, targets, scales, strict=True)]
        largest = max(errors)
        weights = [w * mp.sqrt(e / largest) for w, e in zip(weights, errors, strict=True)]

    # Round one coefficient at a time, so that the later ones make up for it.
    result = []
    for k in range(terms):
        exact = least_squares(points, targets, weights, range(k, terms))[0]
        with mp.workprec(bits):
            rounded = +exact
        result.append(float(rounded))
        targets = [y - rounded * x**k for x, y in zip(points, targets, strict=True)]
    return result


def fit_exp(terms: int, bits: int) -> list[float]:
    return fit(lambda r: (mp.expm1(r) - r) / r**2, lambda r: r**2 / abs(mp.expm1(r)), (-0.347, 0.347), terms, bits)


def fit_erf(limit: float, terms: int, bits: int) -> list[float]:
    return fit(lambda a: -mp.log(mp.erfc(a)) / a - 1, lambda a: a * mp.erfc(a) / mp.erf(a), (0, limit), terms, bits)


def fit_erfc(terms: int) -> list[float]:
    """For a small relative error where the result is above 1e-5, and a small absolute one beyond."""
    return fit(lambda a: mp.log(mp.erfc(a), 2) / a, lambda a: a * min(1, mp.erfc(a) * 1e5), (0, 4), terms, 24)


def print_table(name: str, coefficients: list[float]) -> None:
    print(f"inline constexpr std::array {name} = {{{', '.join(map(repr, coefficients))}}};")


def main() -> None:
    mp.mp.dps = 120
    print("#pragma once\n\n#include <array>\n")
    print("/// Written by tools/fit_polynomials.py. Coefficients are in order of rising power.")
    print("namespace ingot::kernel::coefficients {\n")
    print("/// exp(r) = 1 + r + r * r * P(r), for |r| up to log(2) / 2.")
    print_table("exp_float", fit_exp(5, 24))
    print_table("exp_double", fit_exp(11, 53))
    print("\n/// erf(a) = 1 - exp(-a - a * P(a)), for a from 0 to the limit, from where on it rounds to 1.")
    for name, limit, terms, bits in (("float", 4.0, 9, 24), ("double", 6.0, 25, 53)):
        print(f"inline constexpr double erf_{name}_limit = {limit};")
        print_table(f"erf_{name}", fit_erf(limit, terms, bits))
    print("\n/// erfc(a) = 2^(a * P(a)), roughly, for any a from 0 on.")
    print_table("erfc_quick", fit_erfc(7))
    print("\n} // namespace ingot::kernel::coefficients")


if __name__ == "__main__":
    main()

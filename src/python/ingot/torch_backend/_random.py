"""Random numbers. Each is a hash of the call's seed, its op, the iterations around it and its own position."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .._builder import Dim, Instruction
from .._native import Error
from ._lowering import DOUBLE, INT64, LOWERINGS, Graph, Operand, Type, is_float, widened
from ._ordering import count_up_to

_UINT64 = np.dtype(np.uint64)


def _draws(*names: str) -> Callable[[Callable[..., Any]], None]:
    """As `lowers`. The function gets no keywords: a type or a device is in the traced result too."""

    def register(function: Callable[..., Any]) -> None:
        def lower(g: Graph, *arguments: Any, generator: object = None, **_: object) -> Any:
            if generator is not None:
                raise Error("it has a generator of its own")
            return function(g, *arguments)

        LOWERINGS.update(dict.fromkeys(names, lower))

    return register


def _random(g: Graph, dtype: Type, dims: list[Dim] | None = None) -> Instruction:
    """Floats in [0, 1), or integers with random bits. Each use gives others."""
    seed = g.convert(g.seed(), _UINT64)
    for place in (next(g.numbers), *g.iterations):
        seed = g.add("random_uniform", g.apply("add", seed, place), seed)
    return g.add("random_uniform", seed, g.broadcast(g.tensor(0, dtype), g.dims if dims is None else dims))


def _exponential(g: Graph, dtype: Type, dims: list[Dim] | None = None) -> Instruction:
    """Of the mean 1. It is never 0, as samplers divide by it."""
    half_step = float(np.finfo(dtype).eps) / 4
    return g.add("neg", g.add("log", g.apply("max", _random(g, dtype, dims), half_step)))


def _expect(g: Graph, holds: Instruction, message: str) -> None:
    g.require(g.add("reduce_min", g.as_numbers(g.ranked(holds))), message)


def _expect_within(g: Graph, x: Operand, low: float, high: float, message: str) -> None:
    if isinstance(x, int | float):
        if not low <= x <= high:
            raise Error(message)
        return
    x = g.tensor(x, widened(x.dtype) if isinstance(x, Instruction) else DOUBLE)
    _expect(g, g.add("equal", g.clamp(x, low, high), x), message)


def _expect_positive(g: Graph, x: Operand, name: str) -> None:
    _expect_within(g, x, float(np.finfo(np.float32).tiny), math.inf, f"{name} must be positive")


@_draws("rand", "rand_like")
def _rand(g: Graph, *_: object) -> Instruction:
    return _random(g, g.dtype)


@_draws("uniform.default")
def _uniform(g: Graph, _: object, low: Operand = 0, high: Operand = 1) -> Instruction:
    if isinstance(low, int | float) and isinstance(high, int | float) and low > high:
        raise Error("the range must not end before it starts")
    dtype = widened(g.dtype)
    x = g.apply("add", g.apply("mul", g.apply("sub", high, low, dtype=dtype), _random(g, dtype)), low)
    # What rounds up to the end of the range counts as its start.
    x = g.convert(x, g.dtype)
    return g.where(g.apply("less", x, high), x, low, g.dtype)


def _normal(g: Graph, mean: Operand = 0, deviation: Operand = 1) -> Instruction:
    """By Box and Muller's method."""
    _expect_within(g, deviation, 0, math.inf, "the deviation must not be negative")
    dtype = widened(g.dtype)
    radius = g.add("sqrt", g.apply("mul", _exponential(g, dtype), 2))
    x = g.add("mul", radius, g.add("cos", g.apply("mul", _random(g, dtype), 2 * math.pi)))
    return g.apply("add", g.apply("mul", x, deviation), mean)


_draws("randn", "randn_like")(lambda g, *_: _normal(g))
_draws("normal")(lambda g, mean, deviation=1, size=None: _normal(g, mean, deviation))
_draws("normal_functional")(lambda g, _, *moments: _normal(g, *moments))


@_draws("log_normal.default")
def _log_normal(g: Graph, _: object, mean: Operand = 1, deviation: Operand = 2) -> Instruction:
    _expect_positive(g, deviation, "the deviation")
    return g.add("exp", _normal(g, mean, deviation))


@_draws("exponential.default")
def _at_a_rate(g: Graph, _: object, rate: Operand = 1) -> Instruction:
    _expect_positive(g, rate, "the rate")
    return g.apply("div", _exponential(g, widened(g.dtype)), rate)


@_draws("cauchy.default")
def _cauchy(g: Graph, _: object, median: Operand = 0, scale: Operand = 1) -> Instruction:
    _expect_positive(g, scale, "sigma")
    angle = g.apply("mul", g.apply("sub", _random(g, DOUBLE), 0.5), math.pi)
    return g.apply("add", g.apply("mul", g.add("tan", angle), scale), median)


@_draws("geometric.default")
def _geometric(g: Graph, _: object, chance: Operand) -> Instruction:
    _expect_within(g, chance, math.ulp(0), math.nextafter(1, 0), "the probability must lie between 0 and 1")
    rate = g.add("neg", g.add("log1p", g.add("neg", g.tensor(chance, DOUBLE))))
    return g.add("ceil", g.apply("div", _exponential(g, DOUBLE), rate))


def _integers(g: Graph, low: Operand, high: Operand) -> Instruction:
    is_ordered = isinstance(low, int) and isinstance(high, int) and low < high
    low, high = g.tensor(low, INT64), g.tensor(high, INT64)
    if not is_ordered:
        _expect(g, g.apply("less", low, high), "low must be less than high")
    offsets = g.apply("mod", _random(g, _UINT64), g.apply("sub", high, low))
    return g.apply("add", g.convert(offsets, INT64), low)


_draws("randint.default")(lambda g, high, size: _integers(g, 0, high))
_draws("randint.low")(lambda g, low, high, size: _integers(g, low, high))
_draws("randint_like.default")(lambda g, _, high: _integers(g, 0, high))
_draws("randint_like.low_dtype")(lambda g, _, low, high: _integers(g, low, high))


@_draws("randperm.default")
def _permutation(g: Graph, _: object) -> Instruction:
    return g.add("argsort", _random(g, INT64), axis=0)


def _bernoulli(g: Graph, chance: Operand) -> Instruction:
    _expect_within(g, chance, 0, 1, "a probability must be from 0 to 1")
    is_double = isinstance(chance, Instruction) and chance.dtype == DOUBLE
    return g.apply("less", _random(g, DOUBLE if is_double else np.dtype(np.float32)), chance)


_draws("bernoulli")(lambda g, x, chance=None: _bernoulli(g, x if chance is None else chance))


@_draws("native_dropout.default")
def _dropout(g: Graph, x: Instruction, chance: float, is_training: bool | None) -> list[Instruction]:
    if is_training is False:
        return [x, g.broadcast(g.tensor(True, np.dtype(bool)), g.dims)]
    if not is_float(x.dtype) or not isinstance(chance, int | float):
        raise Error("only floats, and a fixed probability, are supported")
    kept = _bernoulli(g, 1 - chance)
    factors = g.where(kept, 0 if chance == 1 else 1 / (1 - chance), 0, widened(x.dtype))
    return [g.apply("mul", factors, x), kept]


@_draws("multinomial.default")
def _multinomial(g: Graph, weights: Instruction, count: Dim, replacement: bool = False) -> Instruction:
    weights = g.convert(weights, widened(weights.dtype))
    _expect_within(g, weights, 0, float(np.finfo(weights.dtype).max), "the weights must be finite, and not negative")
    _expect(g, g.apply("greater", g.add("reduce_max", weights, axes=[-1]), 0), "each row needs a positive weight")
    if replacement and count != 1:
        sums = g.add("prefix_scan_sum", g.convert(weights, DOUBLE), axis=-1)
        return count_up_to(g, sums, g.apply("mul", _random(g, DOUBLE), g.add("reduce_max", sums, axes=[-1])))
    # Each class runs a race whose time is exponential, at the rate of its weight.
    speeds = g.add("div", weights, _exponential(g, weights.dtype, weights.dims))
    return g.add("argmax", speeds, axis=-1) if count == 1 else g.add("topk_indices", speeds, axis=-1, k=count)

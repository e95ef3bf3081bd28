"""float32 products on Hopper's tensor cores are as accurate as multiply-adds, which the code for sm_80 has."""

import numpy as np
import pytest

import ingot

ROWS, COLUMNS = 64, 48
TINY = float(np.finfo(np.float32).smallest_subnormal)


@pytest.fixture(params=["sim", pytest.param("cuda", marks=pytest.mark.gpu)])
def family(request):
    if request.param == "cuda" and ingot.resolve_target("gpu") != "cuda:sm_90a":
        pytest.skip("it needs a Hopper")
    return request.param


def multiply(a, b, target):
    text = f"""a = @param "a" : float[{ROWS}, {a.shape[1]}]  b = @param "b" : float[{COLUMNS}, {a.shape[1]}]
               turned = transpose{{permutation=[1, 0]}}(b)  y = dot(a, turned)"""
    return np.asarray(ingot.parse_text(text).compile(target).run({"a": a, "b": b})[0])


def in_order(a, b):
    """One multiply-add after another."""
    sums = np.zeros((ROWS, COLUMNS), np.float32)
    for left, right in zip(a.T.astype(np.float64), b.T.astype(np.float64), strict=True):
        sums = (sums + np.outer(left, right)).astype(np.float32)
    return sums


def cancelling(draw, depth):
    a, b = draw(ROWS, depth // 2), draw(COLUMNS, depth // 2)
    return np.hstack([a, a]), np.hstack([b, -b * (1 + 1e-4 * draw(COLUMNS, depth // 2))])


OPERANDS = {
    "normal": lambda draw, depth: (draw(ROWS, depth), draw(COLUMNS, depth)),
    "positive": lambda draw, depth: (abs(draw(ROWS, depth)), abs(draw(COLUMNS, depth))),
    "cancelling": cancelling,
    "wide": lambda draw, depth: tuple(draw(n, depth) * 2 ** (8 * draw(n, depth)) for n in (ROWS, COLUMNS)),
    "tiny": lambda draw, depth: (draw(ROWS, depth) * 1e-36, draw(COLUMNS, depth) * 1e30),
    "subnormal": lambda draw, depth: (draw(ROWS, depth) * 1e30, draw(COLUMNS, depth) * 1000 * TINY),
    "huge": lambda draw, depth: (np.tanh(draw(ROWS, depth)) * 3.4e38, draw(COLUMNS, depth) * 1e-3),
}


@pytest.mark.parametrize("depth", [128, 4096])
@pytest.mark.parametrize("kind", OPERANDS)
def test_the_error_is_that_of_multiply_adds(family, kind, depth):
    numbers = np.random.default_rng(0)
    a, b = (it.astype(np.float32) for it in OPERANDS[kind](lambda *dims: numbers.standard_normal(dims), depth))
    exact, scale = (each(a).astype(np.float64) @ each(b).astype(np.float64).T for each in (np.positive, abs))
    ours, plain = (
        np.sqrt(np.mean(((it - exact) / scale) ** 2)) for it in (multiply(a, b, f"{family}:sm_90a"), in_order(a, b))
    )
    print(f"{kind} {depth}: {ours:.2e} against {plain:.2e}")
    assert ours <= 1.25 * plain


def test_infinities_and_nan_are_those_of_multiply_adds(family):
    numbers = np.random.default_rng(0)
    a, b = (numbers.integers(-3, 4, (n, 256)).astype(np.float32) for n in (ROWS, COLUMNS))
    a[1, 5], a[2, 7], a[3, 9], a[3, 200], b[4, 11], b[5, 5] = np.inf, np.nan, np.inf, -np.inf, -np.inf, TINY
    a[6, 100] = np.uint32(0x7F800001).view(np.float32)
    with np.errstate(invalid="ignore"):
        np.testing.assert_array_equal(multiply(a, b, f"{family}:sm_90a"), in_order(a, b))

"""float32 products on the tensor cores are as accurate as multiply-adds."""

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


@pytest.fixture(params=["sm_90a", "sm_80"])
def target(request, family):
    return f"{family}:{request.param}"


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
def test_the_error_is_that_of_multiply_adds(target, kind, depth):
    numbers = np.random.default_rng(0)
    a, b = (it.astype(np.float32) for it in OPERANDS[kind](lambda *dims: numbers.standard_normal(dims), depth))
    exact, scale = (each(a).astype(np.float64) @ each(b).astype(np.float64).T for each in (np.positive, abs))
    ours, plain = (np.sqrt(np.mean(((it - exact) / scale) ** 2)) for it in (multiply(a, b, target), in_order(a, b)))
    print(f"{kind} {depth}: {ours:.2e} against {plain:.2e}")
    assert ours <= 1.25 * plain


def test_infinities_and_nan_are_those_of_multiply_adds(target):
    numbers = np.random.default_rng(0)
    a, b = (numbers.integers(-3, 4, (n, 256)).astype(np.float32) for n in (ROWS, COLUMNS))
    a[1, 5], a[2, 7], a[3, 9], a[3, 200], b[4, 11], b[5, 5] = np.inf, np.nan, np.inf, -np.inf, -np.inf, TINY
    a[6, 100] = np.uint32(0x7F800001).view(np.float32)
    with np.errstate(invalid="ignore"):
        np.testing.assert_array_equal(multiply(a, b, target), in_order(a, b))


ATTENTION = """q = @param "q" : float[2, 80, 64]  k = @param "k" : float[2, 64, 700]  v = @param "v" : float[2, 700, 64]
               s = dot(q, k)  p = softmax{axis=2}(s)  y = dot(p, v)"""


def attend(target, **inputs):
    exe = ingot.parse_text(ATTENTION).compile(target)
    assert "attention" in [it.family for it in exe.kernels]
    return np.asarray(exe.run(inputs)[0])


def attention_inputs(spread=1.0, values=lambda x: x):
    numbers = np.random.default_rng(0)
    q, k, v = (numbers.standard_normal(dims) for dims in ((2, 80, 64), (2, 64, 700), (2, 700, 64)))
    return {"q": np.float32(q * spread / 8), "k": np.float32(k), "v": np.float32(values(v))}


@pytest.mark.parametrize(
    ("spread", "values"),
    [(1, np.positive), (10, np.positive), (0.01, abs), (1, lambda x: x * 1e-37), (1, lambda x: x * 1e35)],
    ids=["normal", "peaked", "positive", "tiny", "huge"],
)
def test_attention_errs_as_with_multiply_adds(family, target, spread, values):
    inputs = attention_inputs(spread, values)
    scores = inputs["q"].astype(np.float64) @ inputs["k"]
    weights = np.exp(scores - scores.max(2, keepdims=True))
    weights /= weights.sum(2, keepdims=True)
    exact, scale = weights @ inputs["v"], weights @ abs(inputs["v"])
    ours, plain = (
        np.sqrt(np.mean(((attend(it, **inputs) - exact) / scale) ** 2)) for it in (target, f"{family}:sm_86")
    )
    print(f"attention {spread}: {ours:.2e} against {plain:.2e}")
    assert ours <= 1.25 * plain


def test_attention_has_the_infinities_and_nan_of_multiply_adds(family, target):
    inputs = attention_inputs()
    inputs["v"][0, 3, 5], inputs["v"][0, 650, 6], inputs["v"][0, 9, 7] = np.inf, -np.inf, np.nan
    inputs["q"][1, :, :2], inputs["q"][1, 4, 9] = (1, 0), np.nan
    inputs["k"][1, 0, 17], inputs["k"][1, 1, 18] = -np.inf, np.finfo(np.float32).min
    ours = attend(target, **inputs)
    assert np.isinf(ours).sum() == 160
    np.testing.assert_allclose(ours, attend(f"{family}:sm_86", **inputs), atol=2e-6)

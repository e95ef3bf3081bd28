"""With `tf32`, operands are rounded to nearest on every way to the tensor cores. Truncation would bias the results."""

import pickle

import numpy as np
import pytest

import ingot

PRODUCT = "t = transpose{permutation=[1, 0]}(b)  y = dot(a, t)"
CONVOLUTION = """x = transpose{permutation=[0, 3, 1, 2]}(a)  f = transpose{permutation=[0, 3, 1, 2]}(b)
                 y = convolution{padding=[1, 1, 1, 1]}(x, f)"""
ATTENTION = """t = transpose{permutation=[0, 2, 1]}(a)  s = dot(a, t)  p = softmax{axis=2}(s)  y = dot(p, b)"""
CASES = {
    "product": (PRODUCT, [256, 128], [128, 128]),
    "unaligned": (PRODUCT, [256, 130], [128, 130]),
    "few_rows": (PRODUCT, [8, 512], [256, 512]),
    "convolution": (CONVOLUTION, [2, 12, 12, 32], [64, 3, 3, 32]),
    "first_layer": (CONVOLUTION, [1, 32, 32, 3], [64, 3, 3, 3]),
    "attention": (ATTENTION, [2, 128, 32], [2, 128, 32]),
}


@pytest.fixture(params=["sim:sm_90a", "sim:sm_80", "sim:gfx942", pytest.param("gpu", marks=pytest.mark.gpu)])
def target(request):
    return request.param


def run(case, a, b, target):
    lines = CASES[case][0]
    program = ingot.parse_text(f'a = @param "a" : float{list(a.shape)}  b = @param "b" : float{list(b.shape)}  {lines}')
    exe = program.compile(target, tf32=True)
    ours = pickle.loads(pickle.dumps(exe)).run({"a": a, "b": b})
    return np.asarray(ours[0]), np.asarray(program.compile("cpu").run({"a": a, "b": b})[0])


def operands(case):
    numbers = np.random.default_rng(0)
    return [numbers.uniform(0.05, 0.5, dims).astype(np.float32) for dims in CASES[case][1:]]


@pytest.mark.parametrize("case", CASES)
def test_results_are_not_biased(target, case):
    ours, exact = run(case, *operands(case), target)
    # Each truncated operand would add 3.5e-4.
    assert abs(np.mean(ours / exact.astype(np.float64)) - 1) < 5e-5


@pytest.mark.parametrize("case", ["product", "convolution"])
def test_rounding_keeps_infinities_and_nan(target, case):
    a, b = operands(case)
    a.flat[[0, a.size // 2]] = np.inf, -np.inf
    a.view(np.uint32).flat[-1] = 0x7FFFFFFF
    ours, exact = run(case, a, b, target)
    assert np.isnan(exact).any()
    np.testing.assert_allclose(ours, exact, rtol=1e-3)

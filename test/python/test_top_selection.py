"""A GPU's top-k of long rows, against a stable sort."""

import ml_dtypes
import numpy as np
import pytest

import ingot
from ingot import Shape, make_op


def compiled(dtype, dims, k, largest=True, axis=1):
    program = ingot.Program()
    m = program.get_main_module()
    x = m.add_parameter("x", Shape(dtype, dims))
    m.add_return([m.add_instruction(make_op("topk_indices", axis=axis, k=k, largest=largest), x)])
    return program.compile("sim:sm_80")


def selects(exe):
    return any(it.family == "reduce" for it in exe.kernels)


def best(x, k, largest):
    ranks = np.unique(x.astype(np.float64) if x.dtype.itemsize < 8 else x, return_inverse=True)[1].reshape(x.shape)
    return np.argsort(-ranks if largest else ranks, axis=1, kind="stable")[:, :k]


@pytest.mark.parametrize("largest", [True, False])
@pytest.mark.parametrize("dtype", [np.float32, ml_dtypes.bfloat16, np.float64, np.uint8, np.int64])
def test_ties_and_extremes(dtype, largest):
    rng = np.random.default_rng(0)
    if np.dtype(dtype).kind in "iu":
        extremes = np.array([np.iinfo(dtype).min, np.iinfo(dtype).max], dtype)
    else:
        extremes = np.array([-np.inf, np.inf, np.nan, -np.nan, 0.0, -0.0], dtype)
    x = rng.uniform(1, 100, (3 + len(extremes), 8203)).astype(dtype)
    x[1, rng.integers(8203, size=30)] = rng.choice(extremes, 30)
    x[2] = rng.choice(extremes[-2:], 8203)
    x[3:, :-1] = extremes[:, None]
    exe = compiled(dtype, ["rows", 8203], 20, largest)
    assert selects(exe)
    np.testing.assert_array_equal(exe.run({"x": x})[0], best(x, 20, largest))


def test_the_leaders_are_selected_in_their_turn():
    x = np.random.default_rng(1).standard_normal((1, 70001, 2), np.float32)
    exe = compiled(np.float32, x.shape, 1100)
    assert sum(it.family == "reduce" for it in exe.kernels) == 1
    np.testing.assert_array_equal(exe.run({"x": x})[0], best(x, 1100, True))
    x = np.random.default_rng(2).standard_normal((1, 270001), np.float32)
    exe = compiled(np.float32, x.shape, 300)
    assert sum(it.family == "reduce" for it in exe.kernels) == 3
    np.testing.assert_array_equal(exe.run({"x": x})[0], best(x, 300, True))


@pytest.mark.parametrize(("length", "k"), [(4096, 5), (9000, 600), ("n", 5)])
def test_short_rows_many_results_and_symbolic_lengths_are_sorted(length, k):
    assert not selects(compiled(np.float32, [2, length], k))

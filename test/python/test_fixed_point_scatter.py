"""A GPU adds many narrow updates in fixed point."""

import numpy as np
import pytest

import ingot

TARGETS = ["sim:sm_80", "sim:gfx1100", pytest.param("gpu", marks=pytest.mark.gpu)]
SCATTER = """data = @param "data" : float[n, {0}]  at = @param "at" : int64[m, 1]  new = @param "new" : float[m, {0}]
             spread = multibroadcast{{out_lens=[m, {0}]}}(at)
             y = scatter_elements{{reduction="add"}}(data, spread, new)"""
LARGEST = np.finfo(np.float32).max


def add(exe, data, at, new):
    inputs = {"data": np.float32(data), "at": np.int64(at), "new": np.float32(new)}
    return np.asarray(exe.run({name: it.reshape(-1, 1) for name, it in inputs.items()})[0]).ravel()


def takes_atomics(exe):
    return any("scatter_atomic" in it.ops for it in exe.kernels)


@pytest.fixture(params=TARGETS)
def exe(request):
    compiled = ingot.parse_text(SCATTER.format(1)).compile(request.param)
    assert takes_atomics(compiled)
    return compiled


def test_each_element_has_its_own_precision_in_any_order(exe):
    numbers = np.random.default_rng(0)
    at = numbers.integers(0, 80, 9000)
    new = np.float32(numbers.standard_normal(at.size) * 10.0 ** (at - 44))
    exact = np.bincount(at, new, 80)
    got = add(exe, np.zeros(80), at, new)
    np.testing.assert_allclose(got, exact, rtol=2e-7, atol=1e-45)
    np.testing.assert_array_equal(got, add(exe, np.zeros(80), at[::-1].copy(), new[::-1].copy()))


def test_extremes(exe):
    cases = [
        (1, [np.inf, 3, np.inf], np.inf),
        (1, [-np.inf, LARGEST], -np.inf),
        (1, [np.inf, -np.inf], np.nan),
        (-np.inf, [np.inf], np.nan),
        (1, [np.inf, np.nan, 2], np.nan),
        (np.nan, [1], np.nan),
        (0, [LARGEST, LARGEST], np.inf),
        (-LARGEST, [LARGEST, LARGEST], LARGEST),
        (0, [1.99] * 4095, np.float32(np.float32(1.99).item() * 4095)),
        (-0.0, [], -0.0),
    ]
    at = [i for i, (_, updates, _) in enumerate(cases) for _ in updates]
    got = add(exe, [it[0] for it in cases], at, [each for it in cases for each in it[1]])
    np.testing.assert_array_equal(got, np.float32([it[2] for it in cases]))
    assert np.signbit(got[-1])


def test_no_updates_and_an_index_out_of_range(exe):
    assert add(exe, [4, 5], [], []).tolist() == [4, 5]
    with pytest.raises(ingot.Error, match="out of range"):
        add(exe, [4, 5], [2], [1])


def test_wide_updates_share_a_sort():
    assert not takes_atomics(ingot.parse_text(SCATTER.format(16)).compile("sim:sm_80"))

"""Sizes that only large pictures and graphs reach."""

import numpy as np
import pytest

import ingot


@pytest.mark.parametrize(
    ("image", "filters"), [([1, 1080, 1920, 64], [3, 3, 3, 64]), ([4, 512, 512, 64], [32, 7, 7, 64])]
)
def test_windows_of_more_than_a_billion_elements_keep_the_fast_kernel(image, filters):
    exe = ingot.parse_text(f"""
        x = @param "x" : half{image}
        f = @param "f" : half{filters}
        a = transpose{{permutation=[0, 3, 1, 2]}}(x)
        b = transpose{{permutation=[0, 3, 1, 2]}}(f)
        y = convolution{{padding=[1, 1]}}(a, b)
        @return(y)""").compile("cuda:sm_90a")
    assert b"wgmma.mma_async" in exe.to_bytes()


@pytest.mark.parametrize("target", ["sim:sm_90a", "sim:gfx942", pytest.param("gpu", marks=pytest.mark.gpu)])
@pytest.mark.parametrize(("dtype", "name", "width"), [(np.float16, "half", 136), (np.float64, "double", 68)])
def test_a_sum_over_edges_takes_vectors_of_a_row(target, dtype, name, width):
    nodes, edges, random = 8000, 5000, np.random.default_rng(0)
    exe = ingot.parse_text(f"""
        x = @param "x" : {name}[{nodes}, {width}]
        sources = @param "sources" : int64[{edges}]
        targets = @param "targets" : int64[{edges}, 1]
        messages = gather{{axis=0}}(x, sources)
        y = scatternd{{reduction="add"}}(x, targets, messages)
        @return(y)""").compile(target)
    x = random.integers(-4, 5, (nodes, width)).astype(dtype)
    sources, targets = random.integers(nodes, size=edges), (random.random(edges) ** 3 * nodes).astype(np.int64)
    expected = x.copy()
    np.add.at(expected, targets, x[sources])
    assert {"gather_elements", "reduce_segments"} <= set(exe.kernels[-1].ops)
    np.testing.assert_array_equal(exe.run({"x": x, "sources": sources, "targets": targets[:, None]})[0], expected)

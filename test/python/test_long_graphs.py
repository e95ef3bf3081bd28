"""Rows of slices and wide concats of symbolic lengths. The size of a program's text stands for its compile time."""

import numpy as np
import pytest

import ingot
from onnx_graphs import make_model, node, tensor_info

CONSTANTS = {"zero": [0], "one": [1], "two": [2], "three": [3], "last": [-1], "second_last": [-2], "limit": [300]}
CONSTANTS |= {"end": [2**63 - 1], "before": [-(2**63)], "tail": [-300]}

# The nodes that make `y` of `x`, whose length is `n`, and the same in NumPy.
STEPS = {
    "differences": (["Slice x one end a", "Slice x zero last b", "Sub a b y"], np.diff),
    "crop": (["Slice x one last y"], lambda x: x[1:-1]),
    "head": (["Slice x one limit y"], lambda x: x[1:300]),
    "tail": (["Slice x tail last y"], lambda x: x[-300:-1]),
    "reverse": (["Slice x second_last before zero last y"], lambda x: x[-2::-1] if len(x) != 1 else x),
    "up_to_length": (["Sub n one m", "Slice x one m y"], lambda x: x[1:-1]),
    "short_of_length": (["Sub n three m", "Slice x zero m y"], lambda x: x[: len(x) - 3]),
    "roll": (["Slice x two end a", "Slice x zero two b", "Concat a b y"], lambda x: np.r_[x[2:], x[:2]]),
}


def repeated(name, count):
    nodes = []
    for i in range(count):
        renamed = {"x": f"x{i}", "y": f"x{i + 1}", **{each: f"{each}{i}" for each in "abmn"}}
        for line in ["Shape x n", *STEPS[name][0]]:
            op, *inputs, output = [renamed.get(word, word) for word in line.split()]
            nodes.append(node(op, " ".join(inputs), output, **({"axis": 0} if op == "Concat" else {})))
    model = make_model(nodes, [tensor_info("x0", ["n"], np.int64)], [f"x{count}"], CONSTANTS)
    return ingot.parse_onnx(model.SerializeToString())


@pytest.mark.parametrize("name", STEPS)
def test_a_row_of_slices_grows_linearly(name):
    # Doubling step by step, a relapse fails before it can hang.
    lengths = [len(str(repeated(name, 2)))]
    for count in [4, 8, 16, 32, 64]:
        lengths.append(len(str(repeated(name, count))))
        assert lengths[-1] < count * 2000, lengths
    assert lengths[-1] < 2.5 * lengths[-2], lengths


@pytest.mark.parametrize("name", STEPS)
def test_a_row_of_slices_is_right_at_every_length(target, name):
    count = 9
    exe = repeated(name, count).compile(target)
    for length in [*range(30), 299, 300, 301, 320]:
        x = expected = np.random.default_rng(length).integers(-99, 99, length)
        for _ in range(count):
            expected = STEPS[name][1](expected)
        np.testing.assert_array_equal(exe.run({"x0": x})[0], expected)


def joined(count, form, ranges=None):
    parts = [f"x{i}" for i in range(count)]
    text = "".join(f'{x} = @param "{x}" : float[n{x}, 3] ' for x in parts)
    if form == "chain":
        steps = [f"c{i} = concat({f'c{i - 1}' if i > 1 else 'x0'}, x{i}) " for i in range(1, count)]
        return ingot.parse_text(text + "".join(steps))
    return ingot.parse_text(
        text + f"c = concat({', '.join(parts)})" + (" y = abs(c)" if form == "read" else ""), ranges
    )


@pytest.mark.parametrize(("count", "form"), [(100, "output"), (97, "read"), (90, "chain")])
@pytest.mark.parametrize("target", ["cpu", "sim:sm_90a", pytest.param("gpu", marks=pytest.mark.gpu)])
def test_many_symbolic_lengths_are_joined_a_few_at_a_time(target, count, form):
    exe = joined(count, form).compile(target)
    random = np.random.default_rng(count)
    inputs = {f"x{i}": random.random((random.integers(4), 3), np.float32) for i in range(count)}
    np.testing.assert_array_equal(exe.run(inputs)[0], np.concatenate(list(inputs.values())))


def test_pieces_whose_lengths_have_other_ranges_do_not_share_code():
    exe = joined(96, "output", {f"nx{i}": (0, 1) for i in range(32, 64)}).compile("cpu")
    inputs = {f"x{i}": np.arange(3 if i < 64 else 9, dtype=np.float32).reshape(-1, 3) + i for i in range(96)}
    np.testing.assert_array_equal(exe.run(inputs)[0], np.concatenate(list(inputs.values())))


@pytest.mark.parametrize("form", ["output", "chain"])
def test_the_pieces_of_a_wide_concat_share_their_code(form):
    kernels = joined(300, form).compile("cpu").kernels
    assert len(kernels) >= 300 // 41
    assert len({kernel.name for kernel in kernels}) <= 4

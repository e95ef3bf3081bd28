"""Symbolic sizes, and the shape arithmetic that the importer evaluates."""

import re

import numpy as np
import pytest
from onnx import TensorProto

import ingot
from onnx_graphs import assert_matches, make_model, node, onnxruntime_results, tensor_info

CONSTANTS = {
    "zero": 0,
    "one": 1,
    "three": 3,
    "minus_four": -4,
    "first": [0],
    "second": [1],
    "rest": [-1],
    "half": np.float32(0.5),
    "three_f": np.float32(3),
    "inexact": np.float32(0.7),
}
ROWS_AND_COLUMNS = [node("Shape", "x", "dims"), node("Gather", "dims zero", "h"), node("Gather", "dims one", "w")]


def model_of(nodes, outputs=("y",), dims=("h", "w"), **constants):
    inputs = [tensor_info("x", dims)]
    return make_model([*ROWS_AND_COLUMNS, *nodes], inputs, outputs, CONSTANTS | constants)


def ops_of(program):
    return set(re.findall(r"^\S+ = (\w+)", str(program), re.MULTILINE))


def to_float(x, y):
    return node("Cast", x, y, to=TensorProto.FLOAT)


def to_int(x, y):
    return node("Cast", x, y, to=TensorProto.INT64)


# Each computes the scalar `n` from the sizes `h` and `w`.
ARITHMETIC = {
    "product": [node("ReduceProd", "dims", "n", keepdims=0)],
    "size": [node("Size", "x", "a"), node("Sub", "a w", "n")],
    "truncation": [node("Sub", "h w", "a"), node("Div", "a three", "b"), node("Abs", "b", "n")],
    "negative_divisor": [node("Div", "h minus_four", "a"), node("Neg", "a", "n")],
    "remainder": [node("Sub", "h w", "a"), node("Mod", "a three", "n")],
    "extremes": [node("Min", "h three", "a"), node("Max", "a w", "n")],
    "choice": [node("GreaterOrEqual", "h w", "a"), node("Where", "a three w", "n")],
    "ceiling": [to_float("h", "a"), node("Div", "a three_f", "b"), node("Ceil", "b", "c"), to_int("c", "n")],
    "floor": [to_float("h", "a"), node("Mul", "a half", "b"), node("Floor", "b", "c"), to_int("c", "n")],
    "root": [node("Sqrt", "three_f", "a"), to_int("a", "b"), node("Add", "b h", "n")],
    "lists": [
        node("Concat", "dims second dims", "a", axis=0),
        node("Slice", "a rest first first rest", "b"),
        node("Tile", "b second", "c"),
        node("Gather", "c three", "n"),
    ],
}


@pytest.mark.parametrize("name", ARITHMETIC)
def test_shape_arithmetic_becomes_an_expression(target, name):
    model = model_of([*ARITHMETIC[name], node("Range", "zero n one", "y")], outputs=["y", "n"])
    # Beyond 2^24 a float32 rounds a size, so a kernel computes the output `n`.
    bound = {"h": (0, 2**24)} if name in ("ceiling", "floor") else {}
    program = ingot.parse_onnx(model.SerializeToString(), dim_params=bound)
    assert ops_of(program) == {"iota", "sizes", "reshape"}
    assert "read_sizes" not in ops_of(ingot.parse_onnx(model.SerializeToString()))
    executable = program.compile(target)
    for dims in [(1, 1), (2, 9), (10, 3), (0, 4)]:
        inputs = {"x": np.zeros(dims, np.float32)}
        if dims[0] > 0 or name != "size":
            assert_matches(executable.run(inputs), onnxruntime_results(model, inputs))


def test_a_product_that_float32_would_round_is_computed_in_float32(target):
    # In float32, 10 * 0.7 is 7; exactly, the product with the nearest float to 0.7 is below 7.
    scaled = [to_float("h", "a"), node("Mul", "a inexact", "b"), to_int("b", "n")]
    as_data = ingot.parse_onnx(model_of(scaled, outputs=["n"]).SerializeToString())
    assert as_data.compile(target).run({"x": np.zeros((10, 1), np.float32)})[0] == 7

    as_size = model_of([*scaled, node("Range", "zero n one", "y")]).SerializeToString()
    assert ingot.parse_onnx(as_size).compile(target).run({"x": np.zeros((10, 1), np.float32)})[0].shape == (7,)
    assert ingot.parse_onnx(as_size, dim_params={"h": 10}).compile("ref").outputs[0].dims == (7,)


def test_a_table_sliced_to_a_size_bounds_that_size(target):
    nodes = [node("Unsqueeze", "h first", "end"), node("Slice", "table first end", "rows"), node("Add", "x rows", "y")]
    table = np.arange(16, dtype=np.float32).reshape(8, 2)
    program = ingot.parse_onnx(model_of(nodes, dims=("h", 2), table=table).SerializeToString())
    assert "multibroadcast" not in ops_of(program)
    executable = program.compile(target)
    np.testing.assert_array_equal(executable.run({"x": np.zeros((8, 2), np.float32)})[0], table)
    with pytest.raises(ingot.Error, match="h must be from 0 to 8"):
        executable.run({"x": np.zeros((9, 2), np.float32)})


def sum_of(first, second):
    inputs = [tensor_info("a", first), tensor_info("b", second)]
    return make_model([node("Add", "a b", "y")], inputs, ["y"]).SerializeToString()


def test_either_of_two_unrelated_sizes_may_broadcast(target):
    executable = ingot.parse_onnx(sum_of([None], [-1])).compile(target)
    for m, n in [(3, 3), (1, 3), (3, 1), (1, 0)]:
        a, b = np.arange(m, dtype=np.float32), np.arange(n, dtype=np.float32) * 10
        np.testing.assert_array_equal(executable.run({"a": a, "b": b})[0], a + b)
    with pytest.raises(ingot.Error, match=r"node 'y'.*cannot broadcast"):
        executable.run({"a": np.zeros(2, np.float32), "b": np.zeros(3, np.float32)})


def test_options_fix_and_bound_sizes():
    def input_dims(model, **options):
        return [each.dims for each in ingot.parse_onnx(model, **options).compile("ref").inputs]

    model = sum_of(["batch", None], ["batch", 1])
    assert input_dims(model) == [("batch", "a_dim1"), ("batch", 1)]
    assert input_dims(model, map_input_dims={"a": [2, 3]}) == [(2, 3), (2, 1)]
    assert input_dims(model, map_input_dims={"a": [2, 3], "b": [1, 3]}) == [(2, 3), (1, 3)]
    assert input_dims(model, dim_params={"a_dim1": 4, "batch": (1, 9)}) == [("batch", 4), ("batch", 1)]
    assert input_dims(sum_of(None, [3]), map_input_dims={"a": [2, 3]}) == [(2, 3), (3,)]
    assert ingot.parse_onnx(sum_of(None, [3])).compile("ref").constant_inputs == ["a"]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"map_input_dims": {"c": [1]}}, r"no input named 'c'; the inputs are \[a, b\]"),
        ({"map_input_dims": {"a": [1, 1]}}, "'a' has 1 dimensions"),
        ({"dim_params": {"m": 1}}, r"named 'm'; the names are \[n\]"),
        ({"dim_params": {"n": (1, 4)}, "map_input_dims": {"a": [5]}}, "contradict"),
        ({"outputs": ["z"]}, "'z' is not a value"),
    ],
)
def test_options_that_fit_nothing_are_refused(options, words):
    with pytest.raises(ingot.Error, match=words):
        ingot.parse_onnx(sum_of(["n"], ["n"]), **options)

"""Calls whose sizes are not what the importer took for granted, against ONNX Runtime."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest

import ingot
from onnx_graphs import assert_matches, make_model, node, onnxruntime_results, parse_model, tensor_info
from test_driver import refuses, succeeds

RANDOM = np.random.default_rng(0)
JOINED = parse_model("(float[n] a, float[n] b) => (y) { y = Concat<axis=0>(a, b) }")
SQUEEZED = parse_model("(float[n, 1, m] x) => (y) { s = Squeeze(x)  y = Neg(s) }")
RESHAPED = parse_model("""(float[a, b] x, float[c] z) => (y) <int64[1] rest = {-1}> {
    s = Shape(z)  t = Concat<axis=0>(s, rest)  y = Reshape(x, t) }""")


def call(**dims):
    return {name: RANDOM.standard_normal(each).astype(np.float32) for name, each in dims.items()}


def parsed(model, **options):
    return ingot.parse_onnx(model.SerializeToString(), **options)


def check(exe, model, *calls):
    for inputs in calls:
        assert_matches(exe.run(inputs), onnxruntime_results(model, inputs))


@pytest.mark.parametrize("name", ["None", "?", "-1", "unk", "Dynamic"])
def test_a_placeholder_is_no_name(name):
    model = make_model([node("Relu", "x", "y")], [tensor_info("x", [name, name])], ["y"])
    exe = ingot.load(parsed(model).compile("cpu").to_bytes())
    assert exe.inputs[0].dims == ("x_dim0", "x_dim1")
    check(exe, model, call(x=(1, 3)), call(x=(2, 2)))
    assert parsed(model, dim_params={name: 2}).compile("ref").inputs[0].dims == (2, 2)


def test_placeholders_that_a_node_matches_are_assumed_to_be_equal():
    nodes = [node("Add", "a b", "s"), node("Mul", "s c", "y"), node("Neg", "d", "z")]
    model = make_model(nodes, [tensor_info(name, ["None", "None"]) for name in "abcd"], ["y", "z"])
    program = parsed(model)
    assert "broadcast" not in str(program)
    exe = program.compile("cpu")
    assert [it.dims for it in exe.inputs] == [("a_dim0", "a_dim1")] * 3 + [("d_dim0", "d_dim1")]
    usual = call(a=(2, 3), b=(2, 3), c=(2, 3), d=(4, 5))
    check(ingot.load(exe.to_bytes()), model, usual)
    check(exe, model, usual | call(b=(1, 3)), usual | call(a=(2, 1), c=(1, 1)), usual)


CALLS = {
    "one_name": (JOINED, [call(a=2, b=2), call(a=1, b=2), call(a=3, b=0), call(a=4, b=4)]),
    "squeeze": (SQUEEZED, [call(x=(n, 1, m)) for n, m in [(2, 3), (1, 3), (2, 1), (1, 1), (0, 1), (1, 4), (3, 3)]]),
    "reshape": (RESHAPED, [call(x=(2, 3), z=3), call(x=(1, 2), z=0), call(x=(3, 0), z=0), call(x=(2, 3), z=1)]),
}


@pytest.mark.parametrize("name", CALLS)
def test_a_call_that_breaks_an_assumption_compiles_again(name, target):
    model, calls = CALLS[name]
    exe = parsed(model).compile(target)
    assert not exe.constant_inputs
    assert not exe.synchronizes
    check(exe, model, *calls)


@pytest.mark.parametrize("name", CALLS)
def test_a_saved_executable_says_how_to_import_the_model(name):
    model, calls = CALLS[name]
    saved = pickle.loads(pickle.dumps(parsed(model).compile("cpu")))
    check(saved, model, calls[0])
    with pytest.raises(ingot.Error, match="cannot reshape|must be from 1" if name == "reshape" else "any_sizes"):
        saved.run(calls[1])
    text = str(parsed(model, any_sizes=True))
    check(ingot.load(ingot.parse_text(text).compile("cpu").to_bytes()), model, *calls)


def test_sizes_of_one_name_are_still_known_to_be_equal():
    model = parse_model("(float[n, 4] a, float[n, 4] b) => (y) { y = Add(a, b) }")
    program = parsed(model)
    assert "broadcast" not in str(program)
    exe = program.compile("cpu")
    assert exe.outputs[0].dims == ("n", 4)
    with pytest.raises(ingot.Error, match=r"axis 0 must have size 3.*importing the model again.*broadcast"):
        exe.run(call(a=(3, 4), b=(2, 4)))
    check(exe, model, call(a=(3, 4), b=(1, 4)), call(a=(3, 4), b=(3, 4)))


def test_a_tie_holds_in_a_call_that_compiles_again(target):
    model = parse_model("(float[n] past, float[n] new) => (present) { present = Concat<axis=0>(past, new) }")
    exe = parsed(model).compile(target, tie={"present": "past"})
    cache = np.float32([1])
    for new in (2, 3, 4):
        [cache] = exe.run({"past": cache, "new": np.float32([new])})
    np.testing.assert_array_equal(cache, [1, 2, 3, 4])


def test_an_optional_input_that_shares_a_name():
    model = parse_model("""(float[n] a, optional(float[n]) b) => (y) { has = OptionalHasElement(b)
        y = If<then_branch = t() => (float[] u) { v = OptionalGetElement(b)  u = Concat<axis=0>(a, v) },
               else_branch = e() => (float[] w) { w = Neg(a) }>(has) }""")
    check(parsed(model).compile("cpu"), model, call(a=2), call(a=2, b=3), call(a=2, b=2))


def test_a_calibrated_model_compiles_again():
    weights = RANDOM.standard_normal((8, 8)).astype(np.float32)
    nodes = [node("Concat", "a b", "c", axis=0), node("MatMul", "c w", "y")]
    model = make_model(nodes, [tensor_info(name, ["n", 8]) for name in "ab"], ["y"], {"w": weights})
    sample = call(a=(4, 8), b=(4, 8))
    exe = parsed(model).compile("cpu", "int8", calibration=[sample])
    [whole] = exe.run(sample)
    shorter = {"a": sample["a"].copy(), "b": sample["b"][:1].copy()}
    sample["a"] *= 100
    np.testing.assert_array_equal(exe.run(shorter)[0], whole[:5])


def test_a_model_that_needs_sizes_of_one_name_to_differ():
    model = parse_model("""(float[n] a, float[n] b) => (y) <int64[1] three = {3}> {
        c = Concat<axis=0>(a, b)  y = Reshape(c, three) }""")
    check(parsed(model).compile("cpu"), model, call(a=1, b=2))


def test_a_range_that_a_node_narrows_holds_only_for_its_own_input():
    model = parse_model("(float[n] a, float[n] b) => (y, z) <float[2] w = {1, 2}> { y = MatMul(a, w)  z = Neg(b) }")
    check(parsed(model).compile("cpu"), model, call(a=2, b=2), call(a=2, b=5))


def test_the_options_hold_for_each_size_of_a_name():
    exe = parsed(JOINED, dim_params={"n": (1, 4)}).compile("cpu")
    check(exe, JOINED, call(a=1, b=4))
    with pytest.raises(ingot.Error, match="must be from 1 to 4"):
        exe.run(call(a=1, b=5))
    for options in ({"dim_params": {"n": 2}}, {"map_input_dims": {"a": [2]}}):
        with pytest.raises(ingot.Error, match=r"must have size 2$"):
            parsed(JOINED, **options).compile("ref").run(call(a=2, b=3))


def test_a_squeeze_that_only_a_shape_reads(target):
    model = parse_model("(float[n, 2] x) => (y) { s = Squeeze(x)  y = Shape(s) }")
    exe = parsed(model).compile(target)
    check(exe, model, call(x=(3, 2)), call(x=(1, 2)))
    with pytest.raises(ingot.Error, match="any_sizes"):
        ingot.parse_text(str(parsed(model))).compile(target).run(call(x=(1, 2)))


def test_a_squeeze_in_a_branch():
    model = parse_model("""(bool c, float[n, 2] x) => (y) {
        y = If<then_branch = t() => (float[] a) { s = Squeeze(x)  a = Neg(s) },
               else_branch = e() => (float[] b) { b = Squeeze(x) }>(c) }""")
    calls = [call(x=(n, 2)) | {"c": np.array(c)} for n in (3, 1) for c in (True, False)]
    check(parsed(model).compile("cpu"), model, *calls)


def test_with_a_model_that_compiles_at_the_call():
    model = parse_model("""(float[n] a, float[n] b, int64[1] axes) => (y) {
        c = Concat<axis=0>(a, b)  y = Unsqueeze(c, axes) }""")
    calls = [call(a=2, b=m) | {"axes": np.array([axis])} for m, axis in [(2, 0), (3, 0), (1, 1)]]
    check(parsed(model).compile("cpu"), model, *calls)


def test_a_branch_of_another_rank_for_sizes_that_differ():
    model = parse_model("""(float[n] a, float[n] b) => (y) { p = Size(a)  q = Size(b)  same = Equal(p, q)
        y = If<then_branch = t() => (float[] u) { u = Add(a, b) },
               else_branch = e() => (float[] v) { v = ReduceSum<keepdims=0>(b) }>(same) }""")
    check(parsed(model).compile("cpu"), model, call(a=2, b=2), call(a=2, b=3), call(a=1, b=3))


def test_given_outputs_and_threads():
    exe = parsed(JOINED).compile("cpu")

    def run(size):
        inputs, y = call(a=2, b=size), np.empty(2 + size, np.float32)
        exe.run(inputs, {"y": y})
        return np.array_equal(y, np.concatenate([inputs["a"], inputs["b"]]))

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(run, range(8)))


def test_an_edited_program_is_not_imported_again():
    def swap_operands(module):
        [joined] = module.get_returns()
        module.replace_instruction(joined, joined.op, *joined.inputs[::-1])

    exe = parsed(JOINED).compile("cpu", extra_passes=[swap_operands])
    np.testing.assert_array_equal(exe.run({"a": np.float32([1]), "b": np.float32([2])})[0], [2, 1])
    with pytest.raises(ingot.Error, match="any_sizes"):
        exe.run(call(a=1, b=2))


def test_a_small_model_is_kept_and_a_large_one_is_read_again(tmp_path):
    def export(rows, value):
        nodes = [node("Concat", "a b", "c", axis=0), node("Gather", "table c", "y")]
        inputs = [tensor_info(name, ["n"], np.int64) for name in "ab"]
        onnx.save(make_model(nodes, inputs, ["y"], {"table": np.full(rows, value, np.float32)}), tmp_path / "m.onnx")
        return ingot.parse_onnx(tmp_path / "m.onnx").compile("ref")

    inputs = {"a": np.array([0]), "b": np.array([1, 2])}
    small, stale, large = export(3, 1), export(5 << 20, 2), export(5 << 20, 3)
    np.testing.assert_array_equal(small.run(inputs)[0], [1, 1, 1])
    np.testing.assert_array_equal(large.run(inputs)[0], [3, 3, 3])
    with pytest.raises(ingot.Error, match=r"m\.onnx' has changed"):
        stale.run(inputs)
    np.testing.assert_array_equal(stale.run({"a": np.array([0]), "b": np.array([1])})[0], [2, 2])


def test_the_driver_takes_any_sizes(tmp_path):
    onnx.save(JOINED, tmp_path / "m.onnx")
    for name, x in call(a=1, b=2).items():
        np.save(tmp_path / f"{name}.npy", x)
    run = ["run", tmp_path / "m.ingot", "--input", f"a={tmp_path}/a.npy", "--input", f"b={tmp_path}/b.npy"]
    succeeds("compile", tmp_path / "m.onnx", "--cpu", "-o", tmp_path / "m.ingot")
    assert "--any-sizes" in refuses(*run)
    succeeds("compile", tmp_path / "m.onnx", "--cpu", "--any-sizes", "-o", tmp_path / "m.ingot")
    assert "float[3]" in succeeds(*run)

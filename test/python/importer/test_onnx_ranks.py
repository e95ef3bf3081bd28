"""Ranks that depend on data, and branches that cannot run, against ONNX Runtime."""

import numpy as np
import pytest

import ingot
from onnx_graphs import assert_matches, onnxruntime_results, parse_model

TARGETS = ["ref", "cpu", "sim:sm_90a", pytest.param("gpu", marks=pytest.mark.gpu)]
CONSTANTS = """<int64 zero = {0}, int64 one = {1}, int64[1] first = {0}, int64[1] second = {1}, int64[1] rest = {-1},
    int64[2] rows = {-1, 2}, int64[1] three = {3}, float[3, 2] table = {1, 2, 3, 4, 5, 6}, bool yes = {1}>"""
MATCHES = [{"x": np.float32(x)} for x in ([0, 4, 0], [1, 0, 2], [0, 0, 0], [5])]
# As PyTorch exports `i.squeeze(1)` where it does not know that size.
SQUEEZE_IF_ONE = """i = NonZero(x)  dims = Shape(i)  count = Gather(dims, second)  is_one = Equal(count, second)
    s = If<then_branch = t() => (int64[] a) { a = Squeeze(i, second) },
           else_branch = e() => (int64[] b) { b = Identity(i) }>(is_one)"""
SQUEEZE = "i = NonZero(x)  s = Squeeze(i)"


def model_of(nodes, inputs="float[n] x", outputs="y"):
    return parse_model(f"({inputs}) => ({outputs}) {CONSTANTS} {{ {nodes} }}")


def check(model, target, *calls, **options):
    """One compile serves all calls. It goes through the text form, and where it can through a saved file."""
    exe = ingot.parse_text(str(ingot.parse_onnx(model.SerializeToString(), **options))).compile(target)
    if target != "ref":
        exe = ingot.load(exe.to_bytes())
    for inputs in calls:
        assert_matches(exe.run(inputs), onnxruntime_results(model, inputs))
    return exe


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("squeeze", [SQUEEZE, SQUEEZE_IF_ONE], ids=["no_axes", "if"])
def test_ranks_that_meet_again_or_reach_an_output(squeeze, target):
    model = model_of(f"{squeeze}  g = Gather(table, s)  z = Neg(g)  y = Reshape(z, rows)", outputs="y, z")
    exe = check(model, target, *MATCHES)
    assert [it.name for it in exe.outputs] == ["y", "z"]


READERS = {
    "shape": "y = Shape(s)",
    "shape_as_a_target": "d = Shape(s)  t = Concat<axis=0>(d, second)  y = Reshape(s, t)",
    "size": "k = Size(s)  y = Range(zero, k, one)",
    "two_counts": "g = Neg(x)  r = Relu(g)  j = NonZero(r)  t = Squeeze(j)  u = Unsqueeze(t, rest)  y = Add(u, s)",
    "both_operands": "a = Neg(s)  b = Mul(a, s)  y = Sub(b, a)",
    "in_a_branch": """m = ReduceMax<keepdims=0>(x)  c = Cast<to=9>(m)
        y = If<then_branch = p() => (int64[] u) { u = Neg(s) },
               else_branch = q() => (int64[] v) { v = Reshape(s, rest) }>(c)""",
    "made_in_a_branch": """m = ReduceMax<keepdims=0>(x)  c = Cast<to=9>(m)
        w = If<then_branch = p() => (int64[] u) { j = NonZero(x)  u = Squeeze(j) },
               else_branch = q() => (int64[] v) { v = Identity(i) }>(c)
        y = Gather(table, w)""",
    "carried": """k = Cast<to=7>(x)  m = ReduceMax<keepdims=0>(k)
        y = Loop<body = b(int64 turn, bool go, int64[] v) => (bool on, int64[] w) {
            on = Identity(go)  w = Add(v, v) }>(m, yes, s)""",
}


@pytest.mark.parametrize("name", READERS)
def test_what_reads_a_rank_from_data(name):
    calls = [{"x": np.float32(x)} for x in ([0, 4, 0], [1, 0, -2], [0, 0, 0], [-5], [-1, -1, 2])]
    check(model_of(f"{SQUEEZE}  {READERS[name]}"), "cpu", *calls)


def test_a_loop_that_stacks_single_matches():
    model = model_of(
        """y = Loop<body = b(int64 turn, bool go) => (bool on, int64 s) {
        on = Identity(go)  r = Gather(x, turn)  i = NonZero(r)  s = Squeeze(i) }>(three, yes)""",
        "float[3, 3] x",
    )
    exe = check(model, "cpu", {"x": np.eye(3, dtype=np.float32)[::-1].copy()})
    with pytest.raises(ingot.Error, match="must have 0 dimensions"):
        exe.run({"x": np.ones((3, 3), np.float32)})


def test_a_node_that_cannot_take_one_of_the_ranks():
    exe = check(model_of(f"{SQUEEZE}  y = Concat<axis=0>(s, three)"), "cpu", *MATCHES[1:3])
    with pytest.raises(ingot.Error, match=r"node 'y'.*cannot take the ranks"):
        exe.run(MATCHES[0])


def test_many_counts_in_one_node_do_not_multiply():
    counts = " ".join(f"r{k} = Neg(x)  i{k} = NonZero(r{k})  s{k} = Squeeze(i{k})" for k in range(24))
    joined = ", ".join(f"s{k}" for k in range(24))
    check(model_of(f"{counts}  y = Concat<axis=0>({joined})"), "ref", MATCHES[1])


def test_a_tensor_that_is_given_for_an_output_must_have_its_rank():
    exe = check(model_of(f"{SQUEEZE}  y = Gather(x, s)"), "cpu")
    for inputs, dims, expected in [(MATCHES[0], (), 4), (MATCHES[1], (2,), [1, 2])]:
        y = np.zeros(dims, np.float32)
        exe.run(inputs, {"y": y})
        np.testing.assert_array_equal(y, np.float32(expected), strict=True)
    for dims in [(1,), (1, 1)]:
        with pytest.raises(ingot.Error, match="output 'y"):
            exe.run(MATCHES[0], {"y": np.zeros(dims, np.float32)})


def test_with_any_sizes_branches_of_two_ranks_need_no_compile_at_the_call():
    model = model_of(SQUEEZE_IF_ONE.replace("NonZero", "Identity") + "  y = Neg(s)", "int64[2, n] x")
    assert ingot.parse_onnx(model.SerializeToString()).compile("ref").constant_inputs == ["x"]
    check(model, "cpu", *({"x": np.arange(2 * n).reshape(2, n)} for n in (1, 3)), any_sizes=True)


def choice_of(first, second):
    branches = (
        f"then_branch = t() => (float[] a) {{ a = {first} }}, else_branch = e() => (float[] b) {{ b = {second} }}"
    )
    return model_of(f"y = If<{branches}>(c)", "bool c, float[2] x")


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("bad", [True, False])
def test_an_impossible_branch_is_an_error_only_if_it_is_taken(bad, target):
    sides = ["Reshape(x, three)", "Constant<value_floats=[7.0]>()"]
    x = np.float32([1, 2])
    exe = check(choice_of(*(sides if bad else sides[::-1])), target, {"c": np.array(not bad), "x": x})
    with pytest.raises(ingot.Error, match=r"node 'y'.*cannot run: node '[ab]' \(Reshape\).*cannot reshape"):
        exe.run({"c": np.array(bad), "x": x})


@pytest.mark.parametrize(
    ("sides", "words"),
    [
        (["Reshape(x, three)", "MatMul(x, table)"], "cannot reshape"),
        (["Neg(x)", "Neg<odd=1>(x)"], "'odd' is not supported"),
        (["Neg(x)", "Cast<to=14>(x)"], "complex64 is not supported"),
    ],
)
def test_branches_that_are_refused_at_once(sides, words):
    with pytest.raises(ingot.Error, match=words):
        ingot.parse_onnx(choice_of(*sides).SerializeToString())


def test_the_body_of_a_loop_that_never_runs_may_be_impossible():
    model = model_of(
        """y = Loop<body = b(int64 turn, bool go, float[] v) => (bool on, float[] w) {
        on = Identity(go)  w = Reshape(x, three) }>(zero, yes, x)""",
        "float[2] x",
    )
    check(model, "cpu", {"x": np.float32([1, 2])})


def test_a_loop_whose_counter_and_condition_are_lists(target):
    model = model_of(
        """y, z = Loop<body = b(int64[1] turn, bool[1] go) => (bool[1] on, float[1] w, bool[1] v) {
        on = Identity(go)  w = Gather(x, turn)  v = Not(go) }>(k, "")""",
        "int64 k, float[3] x",
        "y, z",
    )
    check(model, target, {"k": np.array(2), "x": np.float32([5, 6, 7])})

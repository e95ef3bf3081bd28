"""If, Loop and Scan, sizes from data, and sequences and optionals, against ONNX Runtime."""

import re

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

import ingot
from onnx_graphs import assert_matches, make_model, node, onnxruntime_results, tensor_info

TARGETS = ["ref", "cpu", "sim:sm_90a", pytest.param("gpu", marks=pytest.mark.gpu)]
RANDOM = np.random.default_rng(0)
I64 = np.int64


def floats(*dims):
    return RANDOM.standard_normal(dims).astype(np.float32)


def ints(values):
    return np.array(values, I64)


def body(nodes, inputs, outputs, constants=None):
    """An input or output is a name, or what `tensor_info` gives."""
    declared = [
        [helper.make_empty_tensor_value_info(x) if isinstance(x, str) else x for x in side]
        for side in (inputs, outputs)
    ]
    initializers = [numpy_helper.from_array(np.asarray(x), name) for name, x in (constants or {}).items()]
    return helper.make_graph(nodes, "body", *declared, initializers)


def loop_body(nodes, carried, outputs, constants=None, condition="go"):
    return body(
        nodes, [tensor_info("i", [], I64), tensor_info("go", [], bool), *carried], [condition, *outputs], constants
    )


def sequence_info(name, dims):
    return helper.make_tensor_sequence_value_info(name, TensorProto.FLOAT, dims)


def compiled(model, target="cpu", **options):
    return ingot.parse_onnx(model.SerializeToString(), **options).compile(target)


def assert_same(results, expected):
    for actual, wanted in zip(results, expected, strict=True):
        if isinstance(wanted, list):
            assert_same(actual, wanted)
        elif wanted is None:
            assert actual is None
        else:
            assert_matches([actual], [wanted])


def check(model, target, *calls):
    """One compile serves all calls. It goes through the text form, and where it can through a saved file."""
    exe = ingot.parse_text(str(ingot.parse_onnx(model.SerializeToString()))).compile(target)
    if target != "ref":
        exe = ingot.load(exe.to_bytes())
    for inputs in calls:
        assert_same(exe.run(inputs), onnxruntime_results(model, inputs))
    return exe


def merged_decoder():
    """As Optimum writes it: one If on an input, whose branches use one weight and give different shapes."""
    cached = body([node("MatMul", "x w", "k1"), node("Concat", "past k1", "a", axis=1)], [], ["a"])
    first = body([node("MatMul", "x w", "b")], [], ["b"])
    inputs = [tensor_info("x", ["n", "s", 64]), tensor_info("past", ["n", "p", 64]), tensor_info("use", [1], bool)]
    return make_model(
        [node("If", "use", "present", then_branch=cached, else_branch=first)],
        inputs,
        ["present"],
        {"w": floats(64, 64)},
    )


@pytest.mark.parametrize("target", TARGETS)
def test_an_if_on_an_input_needs_no_wait(target):
    calls = [
        {"x": floats(2, s, 64), "past": floats(2, p, 64), "use": np.array([use])}
        for s, p, use in [(3, 0, False), (1, 3, True), (1, 4, True), (2, 5, False)]
    ]
    assert not check(merged_decoder(), target, *calls).synchronizes


def test_branches_share_their_weights():
    def saved_size(model):
        return len(compiled(model).to_bytes())

    def two_products(second):
        branches = [body([node("MatMul", f"x {w}", y)], [], [y]) for w, y in [("w", "a"), (second, "b")]]
        choice = node("If", "use", "y", then_branch=branches[0], else_branch=branches[1])
        inputs = [tensor_info("x", [4, 256]), tensor_info("use", [], bool)]
        return make_model([choice], inputs, ["y"], {"w": floats(256, 256), "v": floats(256, 256)})

    assert saved_size(two_products("v")) - saved_size(two_products("w")) >= 256 * 256 * 4


@pytest.mark.parametrize("target", TARGETS)
def test_nested_ifs_on_data_and_on_a_size(target):
    inner = node(
        "If",
        "long",
        "a",
        then_branch=body([node("Slice", "e two nine", "c")], [], ["c"]),
        else_branch=body([node("Neg", "e", "d")], [], ["d"]),
    )
    nodes = [
        node("Exp", "x", "e"),
        node("ReduceSum", "x", "sum", keepdims=0),
        node("Greater", "sum zero", "positive"),
        node("Shape", "x", "length"),
        node("Greater", "length two", "long"),
        node(
            "If",
            "positive",
            "y",
            then_branch=body([inner], [], ["a"]),
            else_branch=body([node("Identity", "x", "b")], [], ["b"]),
        ),
        node("Add", "y y", "z"),
    ]
    model = make_model(nodes, [tensor_info("x", ["n"])], ["z", "e"], {"zero": np.float32(0), "two": [2], "nine": [9]})
    calls = [{"x": np.float32(x)} for x in ([1, 2, 3, 4], [1, 2], [-1, -2, -3], [])]
    assert check(model, target, *calls).synchronizes == (target != "ref")


def test_a_check_holds_only_in_its_branch(target):
    paired = body([node("Reshape", "x pairs", "a")], [], ["a"], {"pairs": [-1, 2]})
    single = body([node("Reshape", "x singles", "b")], [], ["b"], {"singles": [-1, 1]})
    model = make_model(
        [node("If", "use", "y", then_branch=paired, else_branch=single)],
        [tensor_info("x", ["n"]), tensor_info("use", [], bool)],
        ["y"],
    )
    exe = check(model, target, {"x": floats(3), "use": np.array(False)}, {"x": floats(4), "use": np.array(True)})
    with pytest.raises(ingot.Error, match=r"node 'a'.*cannot reshape.*n is 3"):
        exe.run({"x": floats(3), "use": np.array(True)})


def test_a_condition_compares_large_integers_exactly(target):
    sides = {
        name: body([node(op, "x", name)], [], [name]) for name, op in [("then_branch", "Neg"), ("else_branch", "Abs")]
    }
    nodes = [node("Less", "a b", "earlier"), node("If", "earlier", "y", **sides)]
    model = make_model(nodes, [tensor_info("x", [2]), tensor_info("a", [], I64), tensor_info("b", [], I64)], ["y"])
    check(model, target, *({"x": np.float32([1, 2]), "a": ints(2**60), "b": ints(2**60 + d)} for d in (1, 0)))


@pytest.mark.parametrize("target", TARGETS)
def test_a_loop_whose_carried_values_grow_and_swap(target):
    nodes = [
        node("Cast", "i", "f", to=TensorProto.FLOAT),
        node("Mul", "scaled f", "row"),
        node("Concat", "all row", "longer", axis=0),
        node("ReduceSum", "longer zero", "sum", keepdims=0),
        node("Identity", "b", "b2"),
        node("Identity", "a", "a2"),
    ]
    carried = [tensor_info("all", [None, 3]), tensor_info("a", [None]), tensor_info("b", [None])]
    loop = node(
        "Loop", "trips _ start p q", "grown p2 q2 sums", body=loop_body(nodes, carried, ["longer", "b2", "a2", "sum"])
    )
    loop.input[1] = ""
    inputs = [
        tensor_info("trips", [], I64),
        tensor_info("start", ["n", 3]),
        tensor_info("x", [1, 3]),
        tensor_info("p", [2]),
        tensor_info("q", [5]),
    ]
    model = make_model([node("Relu", "x", "scaled"), loop], inputs, ["grown", "p2", "q2", "sums"], {"zero": [0]})
    calls = [
        {"trips": ints(t), "start": floats(n, 3), "x": floats(1, 3), "p": floats(2), "q": floats(5)}
        for t, n in [(3, 0), (0, 2), (40, 1)]
    ]
    assert not check(model, target, *calls).synchronizes


@pytest.mark.parametrize("target", TARGETS)
def test_a_while_loop_around_a_counted_one(target):
    inner = body(
        [node("Add", "v x", "v2")],
        [tensor_info("j", [], I64), tensor_info("on", [], bool), tensor_info("v", [2])],
        ["on", "v2"],
    )
    nodes = [
        node("Loop", "i go u", "u2", body=inner),
        node("ReduceMax", "u2", "top", keepdims=0),
        node("Less", "top limit", "more"),
    ]
    loop = node(
        "Loop",
        "most first x",
        "last tops",
        body=loop_body(nodes, [tensor_info("u", [2])], ["u2", "top"], condition="more"),
    )
    inputs = [tensor_info("x", [2]), tensor_info("limit", []), tensor_info("first", [], bool)]
    model = make_model([loop], inputs, ["last", "tops"], {"most": 2**63 - 1})
    check(
        model,
        target,
        *(
            {"x": np.float32([1, 2]), "limit": np.array(limit, np.float32), "first": np.array(first)}
            for limit, first in [(30, True), (0, True), (30, False)]
        ),
    )


def test_scan_outputs_must_keep_their_shape(target):
    nodes = [node("Range", "zero i one", "r")]
    model = make_model(
        [node("Loop", "trips yes", "y", body=loop_body(nodes, [], ["r"]))],
        [tensor_info("trips", [], I64)],
        ["y"],
        {"zero": 0, "one": 1, "yes": True},
    )
    exe = check(model, target, {"trips": ints(1)})
    with pytest.raises(ingot.Error, match=r"node 'y'.*one shape in all iterations"):
        exe.run({"trips": ints(2)})


def test_a_fault_in_a_loop_ends_it(target):
    nodes = [node("Gather", "flags at", "more"), node("Add", "at one", "next")]
    loop = node(
        "Loop", "most yes zero", "y", body=loop_body(nodes, [tensor_info("at", [], I64)], ["next"], condition="more")
    )
    model = make_model(
        [loop], [tensor_info("flags", [3], bool)], ["y"], {"zero": 0, "one": 1, "yes": True, "most": 2**62}
    )
    exe = compiled(model, target)
    with pytest.raises(ingot.Error, match=r"node 'more'.*out of range"):
        exe.run({"flags": np.ones(3, bool)})
    assert exe.run({"flags": np.array([True, False, True])}) == [2]


@pytest.mark.parametrize("target", TARGETS)
def test_scan_with_axes_and_directions(target):
    step = body(
        [node("Add", "h a", "t"), node("Mul", "t b", "h2"), node("Neg", "t", "o")],
        [tensor_info(x, [2, 3]) for x in "hab"],
        ["h2", "t", "o"],
    )
    scan = node(
        "Scan",
        "h0 x y",
        "last p q",
        body=step,
        num_scan_inputs=2,
        scan_input_axes=[1, -1],
        scan_input_directions=[0, 1],
        scan_output_axes=[-1, 0],
        scan_output_directions=[0, 1],
    )
    model = make_model(
        [scan],
        [tensor_info("h0", [2, 3]), tensor_info("x", [2, "n", 3]), tensor_info("y", [2, 3, "n"])],
        ["last", "p", "q"],
    )
    check(model, target, *({"h0": floats(2, 3), "x": floats(2, n, 3), "y": floats(2, 3, n)} for n in (4, 1)))


def test_scan_of_opset_8_with_lengths(target):
    step = body(
        [node("Add", "h a", "h2"), node("Neg", "h2", "o")],
        [tensor_info(x, [2]) for x in "ha"],
        [tensor_info(x, [2]) for x in ("h2", "o")],
    )
    scan = node("Scan", "lengths h0 x", "last all", body=step, num_scan_inputs=1, directions=[1])
    model = make_model(
        [scan],
        [tensor_info("lengths", [2], I64), tensor_info("h0", [2, 2]), tensor_info("x", [2, 3, 2])],
        ["last", "all"],
        opset=8,
    )
    check(model, target, {"lengths": ints([3, 1]), "h0": floats(2, 2), "x": floats(2, 3, 2)})


def test_a_function_with_a_subgraph_is_inlined_twice():
    sides = {
        name: body([node(op, "t", name)], [], [name]) for name, op in [("then_branch", "Neg"), ("else_branch", "Abs")]
    }
    function = helper.make_function(
        "own",
        "F",
        ["c", "v"],
        ["r"],
        [node("Add", "v v", "t"), node("If", "c", "r", **sides)],
        [helper.make_opsetid("", 18)],
    )
    nodes = [node("F", "p x", "h", domain="own"), node("F", "q h", "y", domain="own")]
    model = make_model(nodes, [tensor_info("x", [3]), tensor_info("p", [], bool), tensor_info("q", [], bool)], ["y"])
    model.functions.append(function)
    check(model, "cpu", {"x": floats(3), "p": np.array(False), "q": np.array(True)})


def test_bad_control_flow_is_refused():
    def refused(nodes, pattern):
        with pytest.raises(ingot.Error, match=pattern):
            compiled(
                make_model(
                    nodes, [tensor_info("x", [2, 2]), tensor_info("c", [], bool)], ["y"], {"zero": [0], "yes": True}
                )
            )

    same = body([node("Neg", "x", "a")], [], ["a"])
    refused([node("If", "c", "y", then_branch=same, else_branch=body([node("Neg", "y", "b")], [], ["b"]))], "cycle")
    refused(
        [node("If", "c", "y", then_branch=same, else_branch=body([node("Neg", "w", "b")], [], ["b"]))],
        "'w', which nothing defines",
    )
    refused(
        [node("If", "c", "y", then_branch=same, else_branch=body([node("Odd", "x", "b")], [], ["b"]))],
        r"Odd \(node 'b'\)",
    )
    refused([node("If", "x", "y", then_branch=same, else_branch=same)], "must be one bool")
    forever = helper.make_node("Loop", ["", "yes", "x"], ["y"], body=loop_body([node("Neg", "v", "w")], ["v"], ["w"]))
    refused([forever], "never end")


SIZES_FROM_INPUTS = {
    "reshape": ([node("Reshape", "x a", "y")], [{"a": [4, 6]}, {"a": [0, -1]}, {"a": [-1, 1]}]),
    "expand": ([node("Expand", "x a", "y")], [{"a": [2, 1, 1, 4]}, {"a": [0, 2, 3, 1]}]),
    "tile": ([node("Tile", "x a", "y")], [{"a": [2, 1, 3]}, {"a": [1, 0, 1]}]),
    "slice": ([node("Slice", "x a b", "y")], [{"a": [1, -2], "b": [2**63 - 1, 9]}, {"a": [-(2**63), 2], "b": [1, 1]}]),
    "steps": (
        [node("Slice", "x a b axes c", "y")],
        [
            {"a": [-1, 0], "b": [-(2**63), 9], "c": [-1, 2]},
            {"a": [9, 3], "b": [0, 0], "c": [-2, 1]},
            {"a": [-9, 9], "b": [-9, -9], "c": [-1, -3]},
        ],
    ),
    "pad": ([node("Pad", "x a", "y")], [{"a": [0, 1, 2, 1, 0, 0]}, {"a": [0, -1, 0, 0, 2, -1]}]),
    "reflect": ([node("Pad", "x a", "y", mode="reflect")], [{"a": [0, 1, 2, 0, 2, 0]}, {"a": [1, 0, 0, 0, 0, 3]}]),
    "split": ([node("Split", "x a", "y z", axis=2)], [{"a": [1, 3]}, {"a": [4, 0]}]),
    "range": (
        [node("Range", "a b c", "y")],
        [{"a": 1, "b": 8, "c": 3}, {"a": 5, "b": -2, "c": -2}, {"a": 2**60, "b": 2**60, "c": 1}],
    ),
    "fill": ([node("Mul", "a a", "d"), node("ConstantOfShape", "d", "y")], [{"a": [2, -1]}, {"a": [0, 3]}]),
    "resize": (
        [helper.make_node("Resize", ["x", "", "", "a"], ["y"], mode="linear")],
        [{"a": [2, 5, 3]}, {"a": [2, 3, 9]}],
    ),
    "top": ([node("TopK", "x a", "y z")], [{"a": [3]}, {"a": [1]}]),
    "window": ([node("HannWindow", "a", "y")], [{"a": 5}, {"a": 8}]),
}


@pytest.mark.parametrize("target", ["cpu", "sim:gfx942", pytest.param("gpu", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("name", SIZES_FROM_INPUTS)
def test_a_size_that_is_an_input_is_a_symbol(name, target):
    nodes, calls = SIZES_FROM_INPUTS[name]
    inputs = [tensor_info("x", ["n", 3, 4]), *(tensor_info(it, np.shape(x), I64) for it, x in calls[0].items())]
    model = make_model(nodes, inputs, nodes[-1].output, {"axes": [1, 2]})
    exe = check(model, target, *({"x": floats(2, 3, 4)} | {it: ints(x) for it, x in call.items()} for call in calls))
    assert not exe.constant_inputs
    assert not exe.synchronizes


def test_a_bad_size_is_refused_and_the_next_call_runs(target):
    model = make_model([node("Reshape", "x a", "y")], [tensor_info("x", [6]), tensor_info("a", [2], I64)], ["y"])
    exe = compiled(model, target)
    for dims in ([4, 2], [-2, 3], [-1, -1], [2**62, 2**62], [-1, 0]):
        with pytest.raises(ingot.Error):
            exe.run({"x": floats(6), "a": ints(dims)})
    assert exe.run({"x": floats(6), "a": ints([3, -1])})[0].shape == (3, 2)


@pytest.mark.parametrize("target", TARGETS)
def test_lengths_from_predicted_durations(target):
    """As in speech synthesis: each token lasts some frames, and all that follows has their sum as its length."""
    nodes = [
        node("Exp", "x", "e"),
        node("Ceil", "e", "durations"),
        node("ReduceSum", "durations", "total", keepdims=0),
        node("Cast", "total", "frames", to=TensorProto.INT64),
        node("Range", "zero frames one", "frame"),
        node("Cast", "frame", "time", to=TensorProto.FLOAT),
        node("Unsqueeze", "frames first", "list"),
        node("Concat", "ones list", "dims", axis=0),
        node("Reshape", "time dims", "signal"),
        node("Conv", "signal w", "y", pads=[1, 1]),
        helper.make_node("Resize", ["y", "", "scales"], ["z"]),
    ]
    constants = {
        "zero": 0,
        "one": 1,
        "first": [0],
        "ones": [1, 1],
        "w": floats(2, 1, 3),
        "scales": np.float32([1, 1, 1.37]),
    }
    exe = check(
        make_model(nodes, [tensor_info("x", ["n"])], ["y", "z"], constants), target, {"x": floats(3)}, {"x": floats(9)}
    )
    assert exe.outputs[0].dims[:2] == (1, 2)


def test_an_axis_that_is_an_input_compiles_at_the_call(tmp_path):
    nodes = [node("Neg", "negated", "axes"), node("ReduceSum", "x axes", "sum"), node("Mul", "sum factor", "y")]
    model = make_model(
        nodes, [tensor_info("x", ["n", 3]), tensor_info("negated", [1], I64), tensor_info("factor", [])], ["y"]
    )
    exe = compiled(model)
    assert exe.constant_inputs == ["negated"]
    for rows, axis in [(2, 0), (2, -1), (5, 0)]:
        inputs = {"x": floats(rows, 3), "negated": ints([-axis]), "factor": floats()}
        assert_same(exe.run(inputs), onnxruntime_results(model, inputs))
    with pytest.raises(ingot.Error, match=re.escape("'negated' is int32[1] but must be int64[1]")):
        exe.run(inputs | {"negated": np.int32([0])})
    with pytest.raises(ingot.Error, match="negated"):
        exe.save(tmp_path / "m.ingot")

    compiled(model, input_values={"negated": [0]}).save(tmp_path / "m.ingot")
    assert_same(ingot.load(tmp_path / "m.ingot").run({"x": inputs["x"], "factor": inputs["factor"]}), exe.run(inputs))


def test_a_rank_that_arrives_with_the_call():
    exe = compiled(
        make_model([node("Reshape", "x a", "y")], [tensor_info("x", None), tensor_info("a", ["rank"], I64)], ["y"])
    )
    for dims in ([6], [1, 2, 3], [3, 2, 1]):
        x = floats(*dims[::-1])
        assert_same(exe.run({"x": x, "a": ints(dims)}), [x.reshape(dims)])


def test_an_axis_from_data_is_refused():
    nodes = [node("ArgMax", "x", "axes"), node("ReduceSum", "x axes", "y")]
    with pytest.raises(ingot.Error, match=r"depends on data.*the graph's input 'x'"):
        compiled(make_model(nodes, [tensor_info("x", [2])], ["y"]))


def ragged(*lengths):
    return [floats(2, length, 3) for length in lengths]


@pytest.mark.parametrize("target", TARGETS)
def test_a_sequence_that_is_an_input(target):
    nodes = [
        node("SequenceInsert", "s x at", "longer"),
        node("SequenceErase", "s at", "shorter"),
        node("SequenceAt", "s at", "item"),
        node("SequenceLength", "longer", "length"),
        node("ConcatFromSequence", "longer", "joined", axis=1),
    ]
    inputs = [sequence_info("s", [2, None, 3]), tensor_info("x", [2, "n", 3]), tensor_info("at", [], I64)]
    model = make_model(nodes, inputs, [it.output[0] for it in nodes])
    exe = check(
        model,
        target,
        {"s": ragged(1, 0, 4), "x": floats(2, 2, 3), "at": ints(-1)},
        {"s": ragged(2), "x": floats(2, 0, 3), "at": ints(0)},
    )
    assert [it.sequence for it in exe.outputs] == [True, True, False, False, False]
    for changed, pattern in [
        ({"at": ints(2)}, "out of range"),
        ({"s": [floats(2, 3)]}, "other dimensions than declared"),
        ({"s": [np.zeros((2, 1, 3))]}, "sequence of float"),
        ({"s": floats(2, 1, 3)}, "list of tensors"),
    ]:
        with pytest.raises(ingot.Error, match=pattern):
            exe.run({"s": ragged(2), "x": floats(2, 1, 3), "at": ints(0)} | changed)


@pytest.mark.parametrize("target", TARGETS)
def test_splitting_into_sequences(target):
    nodes = [
        node("SplitToSequence", "x", "rows", axis=1, keepdims=0),
        node("SplitToSequence", "x step", "even", axis=1),
        node("SplitToSequence", "x lengths", "uneven", axis=1),
        node("ConcatFromSequence", "rows", "stacked", axis=-1, new_axis=1),
    ]
    inputs = [tensor_info("x", [2, "n", 3]), tensor_info("step", [], I64), tensor_info("lengths", ["k"], I64)]
    model = make_model(nodes, inputs, [it.output[0] for it in nodes])
    check(
        model,
        target,
        *({"x": floats(2, sum(lengths), 3), "step": ints(2), "lengths": ints(lengths)} for lengths in ([1, 4, 2], [4])),
    )


def test_a_sequence_of_fixed_length_costs_nothing():
    nodes = [
        node("SplitToSequence", "x", "s"),
        node("SequenceErase", "s zero", "t"),
        node("ConcatFromSequence", "t", "y", axis=1),
    ]
    model = make_model(nodes, [tensor_info("x", [3, "n"])], ["y"], {"zero": 0})
    exe = check(model, "cpu", {"x": floats(3, 4)})
    assert len(exe.kernels) == 1
    assert not exe.synchronizes


@pytest.mark.parametrize("target", TARGETS)
def test_a_loop_that_fills_a_sequence(target):
    """PyTorch exports `repeat_interleave` so."""
    nodes = [
        node("Gather", "x i", "row"),
        node("Gather", "repeats i", "count"),
        node("Unsqueeze", "count first", "list"),
        node("Concat", "list ones", "dims", axis=0),
        node("Expand", "row dims", "copies"),
        node("SequenceInsert", "s copies", "s2"),
    ]
    loop = node("Loop", "n yes empty", "all", body=loop_body(nodes, [sequence_info("s", None)], ["s2"]))
    main = [
        node("SequenceEmpty", "", "empty"),
        node("Size", "repeats", "n"),
        loop,
        node("ConcatFromSequence", "all", "y", axis=0),
    ]
    model = make_model(
        main,
        [tensor_info("x", ["n", 3]), tensor_info("repeats", ["n"], I64)],
        ["y"],
        {"yes": True, "first": [0], "ones": [1]},
    )
    exe = check(
        model, target, *({"x": floats(len(repeats), 3), "repeats": ints(repeats)} for repeats in ([2, 0, 3], [1]))
    )
    assert exe.outputs[0].dims[1] == 3


def test_optionals(target):
    maybe = helper.make_optional_type_proto(helper.make_tensor_type_proto(TensorProto.FLOAT, ["n"]))
    there = body(
        [node("OptionalGetElement", "bias", "b"), node("Add", "x b", "c"), node("Optional", "c", "d")], [], ["d"]
    )
    absent = body([node("Optional", "", "e", type=helper.make_tensor_type_proto(TensorProto.FLOAT, None))], [], ["e"])
    nodes = [node("OptionalHasElement", "bias", "has"), node("If", "has", "y", then_branch=there, else_branch=absent)]
    inputs = [tensor_info("x", ["n"]), helper.make_value_info("bias", maybe)]
    exe = compiled(make_model(nodes, inputs, ["y"]), target)
    x = floats(3)
    assert_same(exe.run({"x": x, "bias": x}), [x + x])
    assert exe.run({"x": x, "bias": None}) == exe.run({"x": x}) == [None]
    with pytest.raises(ingot.Error, match="has no value"):
        compiled(make_model([node("OptionalGetElement", "bias", "y")], inputs, ["y"]), target).run({"x": x})


def test_a_profile_counts_each_iteration():
    loop = node("Loop", "trips yes x", "y", body=loop_body([node("Neg", "v", "w")], ["v"], ["w"]))
    exe = compiled(make_model([loop], [tensor_info("trips", [], I64), tensor_info("x", [8])], ["y"], {"yes": True}))
    assert [it.flops for it in exe.profile({"trips": ints(5), "x": floats(8)}, 2)] == [40]


def test_a_recurrent_layer_converts_no_weights_in_its_steps():
    weights = {name: floats(1, 128, 32).astype(np.float16) for name in "wr"}
    inputs = [tensor_info("x", ["steps", 1, 32], np.float16)]
    model = make_model([node("LSTM", "x w r", "y", hidden_size=32)], inputs, ["y"], weights)
    exe = ingot.parse_onnx(model.SerializeToString()).compile("cpu")
    assert sum("convert" in it.ops for it in exe.kernels) == 2

"""What ONNX Runtime on a CPU is no oracle for: the random ops, those that it has only for GPUs, and errors."""

import math

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

import ingot
from onnx_graphs import assert_matches, make_model, node, onnxruntime_results, parse_model, tensor_info

rng = np.random.default_rng(0)
COUNT = 40_000
# A mean of COUNT draws is further than this many of one draw's deviations from its own mean once in 10^9 times.
MARGIN = 6 / math.sqrt(COUNT)


def real(*dims):
    return rng.standard_normal(dims).astype(np.float32)


def compiled(target, nodes, inputs, outputs, constants=None):
    infos = [tensor_info(name, x.shape, x.dtype) for name, x in inputs.items()]
    exe = ingot.parse_onnx(make_model(nodes, infos, outputs.split(), constants).SerializeToString()).compile(target)
    return lambda: exe.run(inputs)


def test_draws_have_their_distributions_and_are_independent(target):
    nodes = [
        node("RandomUniform", "", "a", shape=[COUNT], low=2.0, high=5.0),
        node("RandomUniformLike", "p", "b", dtype=TensorProto.FLOAT16),
        node("RandomNormal", "", "c", shape=[COUNT], mean=1.0, scale=3.0, dtype=TensorProto.DOUBLE),
        node("RandomNormalLike", "p", "d"),
        node("RandomNormalLike", "p", "e"),
        node("Bernoulli", "p", "f"),
    ]
    run = compiled(target, nodes, {"p": np.full(COUNT, 0.2, np.float32)}, "a b c d e f")
    a, b, c, d, e, f = first = run()
    assert [x.dtype.itemsize for x in first] == [4, 2, 8, 4, 4, 4]
    assert 2 <= a.min() < a.max() <= 5
    assert 0 <= b.min() < b.max() < 1
    for x, mean, deviation in [(a, 3.5, 0.75**0.5), (b, 0.4998, 12**-0.5), (c, 1, 3), (d, 0, 1), (f, 0.2, 0.4)]:
        assert x.mean(dtype=float) == pytest.approx(mean, abs=MARGIN * deviation)
        assert x.std(dtype=float) == pytest.approx(deviation, rel=MARGIN)
    assert (np.abs(d) > 2).mean() == pytest.approx(0.0455, abs=MARGIN * 0.21)
    correlations = np.corrcoef([*first, *run(), np.roll(a, 1), np.roll(e, 1)])
    assert np.abs(correlations - np.eye(len(correlations))).max() < 1.2 * MARGIN


def test_a_seed_gives_the_same_numbers_at_each_call_and_on_each_target(target):
    nodes = [node("RandomUniform", "", name, shape=[3, 33], seed=seed) for name, seed in [("a", 1.0), ("b", 2.0)]]
    run = compiled(target, nodes, {}, "a b")
    a, b = compiled("sim:gfx942", nodes, {}, "a b")()
    assert not np.array_equal(a, b)
    np.testing.assert_array_equal([run(), run()], [[a, b], [a, b]])


def test_a_seed_gives_other_numbers_in_each_iteration(target):
    model = parse_model("""(int64 n, bool flag) => (y) {
        y = Loop<body = outer(int64 i, bool c) => (bool c, float[?, 2] rows) {
            rows = Loop<body = inner(int64 j, bool d) => (bool d, float[2] row) {
                row = If<then_branch = t() => (float[2] a) { a = RandomUniform<shape=[2], seed=1.0>() },
                         else_branch = e() => (float[2] b) { b = RandomNormal<shape=[2], seed=1.0>() }>(flag)
            }>(n, "")
        }>(n, "") }""")
    program = ingot.parse_onnx(model.SerializeToString())
    exe = program.compile(target)
    uniform, normal = ({"n": np.array(4), "flag": np.array(flag)} for flag in (True, False))
    assert [len(np.unique(exe.run(each)[0])) for each in (uniform, normal)] == [32, 32]
    np.testing.assert_array_equal(exe.run(uniform), program.compile("ref").run(uniform))


def test_multinomial(target):
    chances = np.array([[0, 0.2, 0, 0.8, 0], [0.1, 0.3, 0.3, 0.2, 0.1]], np.float32)
    with np.errstate(divide="ignore"):
        logits = np.log(chances) + 100
    [drawn] = compiled(target, [node("Multinomial", "x", "y", sample_size=COUNT)], {"x": logits}, "y")()
    shares = np.array([np.bincount(row, minlength=5) for row in drawn]) / COUNT
    np.testing.assert_allclose(shares, chances, atol=MARGIN / 2)
    assert not shares[chances == 0].any()


@pytest.mark.parametrize("training", [False, True])
def test_dropout_and_its_mask_agree(target, training):
    inputs = {"x": real(COUNT), "ratio": np.array(0.25, np.float32), "training": np.array(training)}
    nodes = [node("Dropout", "x ratio training", "y mask"), node("ReduceSum", "y", "total")]
    y, mask, total = compiled(target, nodes, inputs, "y mask total")()
    kept = 0.75 if training else 1
    assert mask.mean() == pytest.approx(kept, abs=MARGIN / 2)
    np.testing.assert_allclose(y, inputs["x"] * mask / kept, rtol=1e-6)
    assert total == pytest.approx(y.sum(), abs=0.01)


def fused(op, inputs, outputs="y", **attributes):
    return node(op, inputs, outputs, domain="com.microsoft", **attributes)


def turned(x, y, *order):
    return node("Transpose", x, y, perm=order)


GROUP_NORM = [
    turned("sum", "planes", 0, 3, 1, 2),
    node("GroupNormalization", "planes g b", "normal", num_groups=2),
    turned("normal", "z", 0, 2, 3, 1),
]
SPELLED_OUT = [
    (fused("BiasAdd", "x b skip"), {"x": (2, 3, 4), "b": (4,), "skip": (2, 3, 4)}, [node("Sum", "x b skip", "y")]),
    (
        fused("BiasSplitGelu", "x b"),
        {"x": (2, 3, 8), "b": (8,)},
        [
            node("Add", "x b", "sum"),
            node("Split", "sum", "left right", axis=2, num_outputs=2),
            node("Gelu", "right", "gate"),
            node("Mul", "left gate", "y"),
        ],
    ),
    (
        fused("GemmFastGelu", "x w b"),
        {"x": (2, 3, 4), "w": (4, 5), "b": (5,)},
        [node("MatMul", "x w", "product"), fused("FastGelu", "product b")],
    ),
    (
        fused("GroupNorm", "sum g b", groups=2, activation=1),
        {"sum": (2, 3, 5, 4), "g": (4,), "b": (4,)},
        [*GROUP_NORM, node("Sigmoid", "z", "gate"), node("Mul", "z gate", "y")],
    ),
    (
        fused("SkipGroupNorm", "x g b skip bias", "z sum", groups=2, activation=0),
        {"x": (2, 3, 5, 4), "g": (4,), "b": (4,), "skip": (2, 1, 1, 4), "bias": (4,)},
        [node("Sum", "x skip bias", "sum"), *GROUP_NORM],
    ),
    (
        fused("NhwcConv", "x w b", pads=[1, 0, 1, 0]),
        {"x": (2, 5, 6, 3), "w": (4, 3, 2, 3), "b": (4,)},
        [
            turned("x", "planes", 0, 3, 1, 2),
            turned("w", "filters", 0, 3, 1, 2),
            node("Conv", "planes filters b", "z", pads=[1, 0, 1, 0]),
            turned("z", "y", 0, 2, 3, 1),
        ],
    ),
]


@pytest.mark.parametrize(("only", "shapes", "nodes"), SPELLED_OUT, ids=[it[0].op_type for it in SPELLED_OUT])
def test_a_fused_op_matches_its_parts(target, only, shapes, nodes):
    inputs = {name: real(*dims) for name, dims in shapes.items()}
    parts = make_model(nodes, [tensor_info(*it) for it in shapes.items()], only.output, opset=21)
    assert_matches(compiled(target, [only], inputs, " ".join(only.output))(), onnxruntime_results(parts, inputs))


@pytest.mark.parametrize(
    ("op", "inputs"),
    [
        ("ScatterElements", [real(4), np.array([1, 4]), real(2)]),
        ("ScatterND", [real(4, 3), np.array([[0, -4]]), real(1)]),
        ("TensorScatter", [real(1, 4, 3), real(1, 2, 3), np.array([3])]),
        ("TensorScatter", [real(1, 4, 3), real(1, 2, 3), np.array([-1])]),
        ("RoiAlign", [real(2, 1, 4, 4), np.array([[0, 0, 2, 2]], np.float32), np.array([2])]),
    ],
)
def test_an_index_out_of_range_names_its_node(target, op, inputs):
    run = compiled(target, [node(op, "a b c", "y", name="culprit")], dict(zip("abc", inputs, strict=True)), "y")
    with pytest.raises(ingot.Error, match=r"culprit.*range"):
        run()


@pytest.mark.parametrize("length", [1031, 3 * 1031, 48_000])
def test_long_fourier_transforms(target, length):
    if target == "ref" and length < 48_000:
        length = 600
    x = real(1, length, 2)
    [y] = compiled(target, [node("DFT", "x", "y")], {"x": x}, "y")()
    assert_matches([y], [np.fft.fft(x.astype(float).view(complex), axis=1).view(float).astype(np.float32)])


def sparse(name, indices, dims):
    values = numpy_helper.from_array(np.array([1.5, -2], np.float32), name)
    return helper.make_sparse_tensor(values, numpy_helper.from_array(np.array(indices)), dims)


def sum_of_sparse(initializer, constant):
    model = make_model([node("Constant", "", "b", sparse_value=constant), node("Add", "a b", "y")], [], ["y"])
    model.graph.sparse_initializer.append(initializer)
    return ingot.parse_onnx(model.SerializeToString()).compile("cpu").run({})[0]


def test_sparse_tensors_with_offsets_and_with_coordinates():
    y = sum_of_sparse(sparse("a", [1, 5], [2, 3]), sparse("", [[0, 1], [1, 0]], [2, 3]))
    np.testing.assert_array_equal(y, [[0, 3, 0], [-2, 0, -2]])


@pytest.mark.parametrize(
    ("indices", "dims", "reason"),
    [
        ([1, 6], [2, 3], "out of range"),
        ([[0, 0], [0, -1]], [2, 3], "out of range"),
        ([1], [2, 3], "do not fit"),
        ([0, 1], [1 << 33], "dense"),
    ],
)
def test_a_bad_sparse_tensor_is_refused(indices, dims, reason):
    with pytest.raises(ingot.Error, match=f"'a'.*{reason}"):
        sum_of_sparse(sparse("a", indices, dims), sparse("", [0, 1], [2, 3]))


def test_a_constructed_sequence_keeps_its_order(target):
    inputs = {"a": real(2, 3), "b": real(1, 3)}
    nodes = [node("SequenceConstruct", "b a b", "all"), node("ConcatFromSequence", "all", "y", axis=0)]
    [y] = compiled(target, nodes, inputs, "y")()
    np.testing.assert_array_equal(y, np.concatenate([inputs[name] for name in "bab"]))

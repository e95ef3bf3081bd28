"""Which loops a GPU runs as one persistent kernel, and that they give ONNX Runtime's results."""

import numpy as np
import pytest
from onnx import ModelProto, TensorProto, helper, numpy_helper

import ingot
from onnx_graphs import assert_matches, make_model, onnxruntime_results, tensor_info

rng = np.random.default_rng(0)
GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
GPUS = ["sim:sm_90a", "sim:gfx942", pytest.param("gpu", marks=pytest.mark.gpu)]


def real(*dims):
    return rng.standard_normal(dims).astype(np.float32)


def layer(op, hidden, dims, more=None, **attributes):
    """`more` has the inputs after the biases."""
    directions, rows = 2 if attributes.get("direction") == "bidirectional" else 1, GATES[op] * hidden
    weights = {"w": real(directions, rows, 5) / 3, "r": real(directions, rows, hidden) / hidden}
    weights |= {"b": real(directions, 2 * rows)} | (more or {})
    outputs = ["y", "h", "c"][: 3 if op == "LSTM" else 2]
    only = helper.make_node(op, ["x", *weights], outputs, hidden_size=hidden, **attributes)
    return make_model([only], [tensor_info("x", [*dims, 5])], outputs, weights)


def persistent_kernels(exe):
    return sum("persistent_rnn" in it.name for it in exe.kernels)


def compiled(model, target):
    return ingot.parse_onnx(model.SerializeToString()).compile(target)


def after_the_pass(model, target):
    program = ingot.parse_onnx(model.SerializeToString())
    ingot.run_passes(program, [it for it in ingot.get_passes(target) if it.name == "persist_recurrences"])
    return str(program)


LENGTHS = {"lengths": np.int32([4, 1, 3])}
STATES = {"h0": real(2, 3, 6), "c0": real(2, 3, 6), "peepholes": real(2, 18)}
LAYERS = {
    "all inputs": ("LSTM", 6, LENGTHS | STATES, {"direction": "bidirectional"}),
    "shared memory": ("LSTM", 96, {}, {"activations": ["HardSigmoid", "Softsign", "Tanh"]}),
    "two products": ("GRU", 35, LENGTHS, {"direction": "reverse"}),
    "one product": ("GRU", 64, {}, {"linear_before_reset": 1, "clip": 0.8}),
    "plain": ("RNN", 160, {}, {"activations": ["Relu"]}),
}


@pytest.mark.parametrize("target", GPUS)
@pytest.mark.parametrize("name", LAYERS)
def test_a_small_layer_is_one_kernel_for_each_direction(target, name):
    op, hidden, more, attributes = LAYERS[name]
    model, data = layer(op, hidden, [4, 3], more, **attributes), {"x": real(4, 3, 5)}
    exe = compiled(model, target)
    assert persistent_kernels(exe) == (2 if attributes.get("direction") == "bidirectional" else 1)
    assert_matches(exe.run(data), onnxruntime_results(model, data))


@pytest.mark.parametrize("target", ["cpu", *GPUS[::2]])
def test_both_directions_of_a_large_layer_in_half_share_their_steps(target):
    more = LENGTHS | {"h0": real(2, 3, 187), "c0": real(2, 3, 187), "peepholes": real(2, 561)}
    model, x = layer("LSTM", 187, [4, 3], more, direction="bidirectional"), real(4, 3, 5).astype(np.float16)
    narrow = ModelProto.FromString(model.SerializeToString())
    narrow.graph.input[0].type.tensor_type.elem_type = TensorProto.FLOAT16
    for wide, it in zip(model.graph.initializer, narrow.graph.initializer, strict=True):
        if it.data_type == TensorProto.FLOAT:
            rounded = numpy_helper.to_array(it).astype(np.float16)
            it.CopyFrom(numpy_helper.from_array(rounded, it.name))
            wide.CopyFrom(numpy_helper.from_array(rounded.astype(np.float32), it.name))
    exe = compiled(narrow, target)
    assert sum(it.family == "contract" for it in exe.kernels) == 3
    for got, wanted in zip(exe.run({"x": x}), onnxruntime_results(model, {"x": x.astype(np.float32)}), strict=True):
        np.testing.assert_allclose(got, wanted, rtol=2e-3, atol=2e-3)


@pytest.mark.parametrize("target", GPUS[::2])
def test_one_compile_serves_any_steps_and_batch(target):
    model = layer("RNN", 4, ["steps", "batch"])
    exe, reference = compiled(model, target), compiled(model, "ref")
    assert persistent_kernels(exe) == 1
    assert not exe.synchronizes
    for dims in [(7, 2), (1, 1), (0, 2), (3, 0), (2, 9000)]:
        data = {"x": real(*dims, 5)}
        assert_matches(exe.run(data), reference.run(data))


def test_the_reference_evaluates_the_persistent_op():
    model, data = layer("GRU", 6, [4, 3], LENGTHS, direction="bidirectional"), {"x": real(4, 3, 5)}
    text = after_the_pass(model, "sim:sm_90a")
    assert "persistent_rnn" in text
    assert_matches(ingot.parse_text(text).compile("ref").run(data), onnxruntime_results(model, data))


@pytest.mark.parametrize(
    ("target", "hidden", "batch"), [("cpu", 32, 1), ("sim:sm_90a", 256, 1), ("sim:sm_90a", 128, 4096)]
)
def test_a_cpu_a_large_layer_and_a_large_batch_keep_the_loop(target, hidden, batch):
    assert "persistent_rnn" not in after_the_pass(layer("LSTM", hidden, [9, batch]), target)


@pytest.mark.parametrize(
    ("position", "update", "persists"),
    [
        ("i", "next = tanh(sum)", True),
        ("i / 2", "next = tanh(sum)", False),
        ("i", "next = softmax{axis=1}(sum)", False),
        ("i", "turned = transpose{permutation=[1, 0]}(sum)  next = tanh(turned)", False),
        ("i", "square = dot(sum, h)  next = tanh(square)", False),
        ("i", "both = concat{axis=1}(sum, h)  next = slice{axes=[1], starts=[1], ends=[5]}(both)", False),
    ],
)
def test_only_a_step_that_keeps_rows_and_units_apart_persists(position, update, persists):
    inputs = 'h = @param "h" : float[4, 4]  x = @param "x" : float[3, 4, 4]  w = @param "w" : float[4, 4]'
    program = ingot.parse_text(f"""{inputs}
        step = @module {{ {inputs}
            list = sizes{{values=[{position}]}}()  at = reshape{{dims=[]}}(list)  row = gather(x, at)
            mixed = dot(h, w)  sum = add(mixed, row)  {update} }}
        all = loop{{trips=3, carried=1, defines=[i]}}(h, x, w) [step]
        last = get_tuple_elem(all)""")
    data = {"h": real(4, 4), "x": real(3, 4, 4), "w": real(4, 4) / 4}
    exe = program.compile("sim:sm_90a")
    assert persistent_kernels(exe) == persists
    assert_matches(exe.run(data), program.compile("ref").run(data))

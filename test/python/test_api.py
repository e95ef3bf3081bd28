"""The Python API with host tensors."""

from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import pytest
from onnx import TensorProto, helper

import ingot
from api_models import (
    TABLE,
    Foreign,
    check_classifier,
    classifier,
    compiled,
    embedding,
    sample,
    serialize,
    transposition,
)


@pytest.fixture
def exe(target):
    return compiled(classifier(), target)


@pytest.mark.parametrize("batch", [1, 37, 0, 8])
def test_one_executable_serves_every_size(exe, batch):
    results = exe.run({"x": sample(batch)})
    assert [(type(it), it.dtype, it.shape) for it in results] == [
        (np.ndarray, np.float32, (batch, 16)),
        (np.ndarray, np.float32, (batch, 24)),
    ]
    check_classifier(results, sample(batch))


def test_an_executable_describes_itself():
    exe = compiled(classifier(), "cpu")
    assert exe.target == "cpu"
    assert exe.inputs == [ingot.TensorInfo("x", np.dtype(np.float32), ("batch", 24))]
    assert [(it.name, it.dims) for it in exe.outputs] == [("scores", ("batch", 16)), ("negated", ("batch", 24))]
    assert exe.metadata["author"] == "nobody"
    [product] = [kernel for kernel in exe.kernels if kernel.family == "contract"]
    assert product.ops
    assert "project" in product.nodes


def test_a_profile_has_each_kernel_with_its_work():
    exe = compiled(classifier(), "cpu")
    timings = exe.profile({"x": sample(10)}, iterations=2)
    assert [it.kernel for it in timings] == exe.kernels
    assert max(it.flops for it in timings) >= 2 * 10 * 24 * 16


def misaligned(x):
    return np.frombuffer(b"\0" + x.tobytes(), x.dtype, offset=1).reshape(x.shape)


LAYOUTS = {
    "transposed": np.asfortranarray,
    "stepped": lambda x: np.repeat(x, 2, axis=1)[:, ::2],
    "reversed": lambda x: x[::-1].copy()[::-1],
    "offset": lambda x: np.append(np.float32(0), x)[1:].reshape(x.shape),
    "misaligned and read-only": misaligned,
    "big-endian": lambda x: x.astype(">f4"),
    "dlpack": lambda x: Foreign(np.asfortranarray(x)),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_layout_is_read(exe, layout):
    check_classifier(exe.run({"x": LAYOUTS[layout](sample(5))}), sample(5))


def test_a_broadcast_array_is_read(exe):
    x = np.broadcast_to(sample(1), (6, 24))
    check_classifier(exe.run({"x": x}), x)


@pytest.mark.parametrize(
    "dtype", [bool, np.uint8, np.int64, np.float16, np.float64, ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn]
)
def test_types_come_back_as_they_went_in(target, dtype):
    x = np.arange(12).reshape(3, 4).astype(dtype)
    [y] = compiled(transposition(dtype), target).run({"x": x})
    assert y.dtype == dtype
    assert y.tobytes() == x.T.tobytes()


def test_a_scalar_goes_in_and_a_result_never_shares_its_memory(target):
    model = serialize([helper.make_node("Identity", ["x"], ["y"])], [("x", TensorProto.FLOAT, [])], ["y"])
    exe = compiled(model, target)
    x = np.array(3, np.float32)
    [y] = exe.run({"x": x})
    x[()] = 4
    assert y.shape == ()
    assert y == 3
    assert exe.run({"x": np.float32(5)})[0] == 5


def test_outputs_are_written_where_the_caller_says(exe):
    scores = ingot.empty((4, 16), "float32")
    results = exe.run({"x": sample(4)}, outputs={"scores": scores})
    assert results[0] is scores
    check_classifier(results, sample(4))


def test_threads_run_one_executable_at_once(exe):
    with ThreadPoolExecutor(4) as pool:
        for batch, results in enumerate(pool.map(lambda batch: exe.run({"x": sample(batch, batch)}), range(24))):
            check_classifier(results, sample(batch, batch))


def test_an_index_out_of_range_names_its_node_and_spoils_no_later_call(target):
    exe = compiled(embedding(), target)
    with pytest.raises(ingot.Error, match="embed"):
        exe.run({"ids": np.array([1, 5])})
    np.testing.assert_array_equal(exe.run({"ids": [4, 0]})[0], TABLE[[4, 0]])


def test_sizes_can_be_fixed_or_bounded_and_the_graph_cut(tmp_path):
    path = tmp_path / "model.onnx"
    path.write_bytes(classifier())
    assert ingot.parse_onnx(path, map_input_dims={"x": [2, 24]}).compile("ref").inputs[0].dims == (2, 24)
    assert ingot.parse_onnx(str(path), dim_params={"batch": 3}).compile("ref").inputs[0].dims == (3, 24)

    exe = ingot.parse_onnx(path, dim_params={"batch": (1, 4)}, outputs=["logits"]).compile("ref")
    assert [it.name for it in exe.outputs] == ["logits"]
    with pytest.raises(ingot.Error, match="batch must be from 1 to 4"):
        exe.run({"x": sample(5)})


def test_the_text_form_parses_back():
    program = ingot.parse_text(str(ingot.parse_onnx(classifier())))
    check_classifier(program.compile("ref").run({"x": sample(3)}), sample(3))


def test_a_lower_precision_keeps_the_models_types():
    exact = compiled(classifier(), "cpu").run({"x": sample(8)})[0]
    rounded = ingot.parse_onnx(classifier()).compile("cpu", precision="fp16").run({"x": sample(8)})[0]
    assert rounded.dtype == np.float32
    assert 0 < np.abs(rounded - exact).max() < 5e-3


X = sample(2)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"inputs": {}}, "input 'x' is missing"),
        ({"inputs": {"x": X, "y": X}}, "there is no input 'y'"),
        ({"inputs": [X]}, "inputs must be a dict"),
        ({"inputs": {0: X}}, "must have names as its keys"),
        ({"inputs": {"x": X.astype(np.float64)}}, r"input 'x' is double\[2, 24\], but float\[batch, 24\] is expected"),
        ({"inputs": {"x": X[:, :5]}}, "axis 1 must have size 24"),
        ({"inputs": {"x": X.astype(np.complex64)}}, "input 'x': Ingot has no element type complex64"),
        ({"inputs": {"x": None}}, "input 'x': Ingot has no element type object"),
        ({"inputs": {"x": [[1], [2, 3]]}}, "input 'x'"),
        ({"outputs": {"logits": X}}, "there is no output 'logits'"),
        ({"outputs": {"negated": X}}, "output 'negated' overlaps input 'x'"),
        ({"outputs": {"negated": sample(3)}}, r"output 'negated' is float\[2, 24\] for these inputs"),
        ({"outputs": {"negated": misaligned(X)}}, "output 'negated': the array must be writeable"),
        ({"outputs": {"negated": np.asfortranarray(X)}}, "must be row-major"),
        ({"outputs": {"negated": [1]}}, "must be an array or a tensor"),
        ({"stream": 0}, "this executable is for cpu"),
    ],
)
def test_a_bad_call_is_an_error_that_names_the_cause(arguments, message):
    with pytest.raises(ingot.Error, match=message):
        compiled(classifier(), "cpu").run(**{"inputs": {"x": X}, **arguments})


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda: ingot.parse_onnx("no/such/file.onnx"), "no/such/file.onnx"),
        (lambda: ingot.parse_onnx(classifier()[:100]), "ONNX"),
        (lambda: ingot.parse_onnx(3), "takes a path or the bytes"),
        (lambda: ingot.parse_onnx(classifier(), map_input_dims={"x": [1.5]}), r"map_input_dims\['x'\]"),
        (lambda: ingot.parse_onnx(classifier(), dim_params={"batch": (4, 1)}), r"dim_params\['batch'\]"),
        (lambda: ingot.parse_onnx(classifier(), dim_params={"batch": -1}), r"dim_params\['batch'\]"),
        (lambda: ingot.parse_onnx(classifier(), outputs="logits"), "a list of names"),
        (lambda: ingot.parse_text("nonsense"), "1"),
        (lambda: ingot.parse_onnx(classifier()).compile("tpu"), "tpu"),
        (lambda: ingot.parse_onnx(classifier()).compile(7), "target must be a string"),
        (lambda: ingot.parse_onnx(classifier()).compile("cpu", precision="fp4"), "there is no precision 'fp4'"),
        (lambda: ingot.empty((2, -1), np.float32), "each size of shape"),
        (lambda: ingot.empty(2, "complex64"), "no element type complex64"),
        (lambda: ingot.empty(2, np.float32, "tpu"), "there is no device 'tpu'"),
        (lambda: ingot.empty(2, np.float32, "cuda:999"), "no usable NVIDIA GPU"),
        (lambda: ingot.empty((2**40, 2**40), np.float32), "cannot allocate"),
    ],
)
def test_every_failure_is_an_ingot_error(action, message):
    with pytest.raises(ingot.Error, match=message):
        action()

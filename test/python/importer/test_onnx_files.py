"""ONNX files as they are found, and files that must be refused."""

import gzip
import pickle

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

import ingot
from onnx_graphs import make_model, node, tensor_info

X = tensor_info("x", [3])
WEIGHTS = np.array([1, 2, 3], np.float32)


def add_weights():
    return make_model([node("Add", "x w", "y")], [X], ["y"], {"w": WEIGHTS})


def parse(model, **options):
    return ingot.parse_onnx(model.SerializeToString(), **options)


def at_zero(program):
    return program.compile("ref").run({"x": np.zeros(3, np.float32)})[0].tolist()


def save_with_external_data(path, location, **entries):
    model = add_weights()
    tensor = model.graph.initializer[0]
    tensor.ClearField("raw_data")
    tensor.data_location = TensorProto.EXTERNAL
    for key, value in {"location": location, **entries}.items():
        tensor.external_data.add(key=key, value=str(value))
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(model.SerializeToString())
    return path


def test_unsorted_nodes_initialisers_as_inputs_names_and_metadata():
    nodes = [node("Neg", "a/ü", "y"), node("Unknown", "x", "unused"), node("Add", "x w", "a/ü")]
    model = make_model(nodes, [X, tensor_info("w", [3])], ["y", "x"], {"w": WEIGHTS})
    helper.set_model_props(model, {"labels": "cat, dog"})
    executable = parse(model).compile("ref")
    assert [each.name for each in executable.inputs] == ["x"]
    assert [each.name for each in executable.outputs] == ["y", "x"]
    assert executable.metadata == {"labels": "cat, dog"}
    assert at_zero(parse(model)) == [-1, -2, -3]


def test_a_cut_graph_drops_the_nodes_and_inputs_that_it_does_not_need():
    nodes = [node("Add", "x w", "sum"), node("Unknown", "sum other", "y")]
    model = make_model(nodes, [X, tensor_info("other", [3])], ["y"], {"w": WEIGHTS})
    assert at_zero(parse(model, outputs=["sum"])) == [1, 2, 3]


def test_a_long_chain_in_reverse_order_does_not_overflow_the_stack():
    count = 20_000
    nodes = [node("Neg", f"v{i - 1}" if i else "x", f"v{i}") for i in reversed(range(count))]
    assert str(parse(make_model(nodes, [X], [f"v{count - 1}"]))).count("neg") == count


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint16", "uint32", "int64", "float16", "float32", "float64"])
def test_tensors_in_typed_fields(dtype):
    values = np.array([-3, 0, 100]).astype(dtype)
    tensor = helper.make_tensor("t", helper.np_dtype_to_tensor_dtype(values.dtype), [3], values)
    model = make_model([node("Constant", "", "y", value=tensor)], [], ["y"])
    np.testing.assert_array_equal(parse(model).compile("ref").run({})[0], values, strict=True)


@pytest.mark.parametrize("offset", [0, 3, 4096])
def test_external_data(tmp_path, offset):
    (tmp_path / "data").mkdir()
    (tmp_path / "data" / "w.bin").write_bytes(bytes(offset) + WEIGHTS.tobytes() + b"more")
    path = save_with_external_data(tmp_path / "m.onnx", "data/w.bin", offset=offset)
    assert at_zero(ingot.parse_onnx(path)) == [1, 2, 3]
    with pytest.raises(ingot.Error, match="give the model's path"):
        ingot.parse_onnx(path.read_bytes())


def test_external_data_through_the_links_of_a_hugging_face_cache(tmp_path):
    save_with_external_data(tmp_path / "blobs" / "aaa", "m.onnx_data")
    (tmp_path / "blobs" / "bbb").write_bytes(WEIGHTS.tobytes())
    snapshot = tmp_path / "snapshot"
    snapshot.mkdir()
    (snapshot / "m.onnx").symlink_to("../blobs/aaa")
    (snapshot / "m.onnx_data").symlink_to("../blobs/bbb")
    assert at_zero(ingot.parse_onnx(snapshot / "m.onnx")) == [1, 2, 3]


@pytest.mark.parametrize("location", ["../outside.bin", "{root}/outside.bin", "link.bin"])
def test_external_data_may_not_leave_the_folder(tmp_path, location):
    (tmp_path / "outside.bin").write_bytes(WEIGHTS.tobytes())
    path = save_with_external_data(tmp_path / "model" / "m.onnx", location.format(root=tmp_path))
    (path.parent / "link.bin").symlink_to("../outside.bin")
    with pytest.raises(ingot.Error, match="leaves the model's folder"):
        ingot.parse_onnx(path)


@pytest.mark.parametrize(
    ("location", "entries", "words"),
    [
        ("absent.bin", {}, r"'absent\.bin'.*No such file"),
        ("w.bin", {"offset": 4}, "has only 12"),
        ("w.bin", {"offset": -1}, "not a size"),
        ("w.bin", {"length": 8}, "takes 12"),
    ],
)
def test_bad_external_data(tmp_path, location, entries, words):
    (tmp_path / "w.bin").write_bytes(WEIGHTS.tobytes())
    with pytest.raises(ingot.Error, match=f"tensor 'w'.*{words}"):
        ingot.parse_onnx(save_with_external_data(tmp_path / "m.onnx", location, **entries))


@pytest.mark.parametrize(
    ("contents", "words"),
    [
        (None, "No such file"),
        (b"", "empty"),
        (b"<html>Not found</html>", "a web page, not an ONNX model"),
        (b"PK\x03\x04archive/data.pkl", "ZIP archive"),
        (b"GGUF\x03\x00\x00\x00", "GGUF"),
        (b"\x02\x01" + bytes(6) + b'{"__metadata__":', "safetensors"),
        (b"\x14\x00\x00\x00ORTM", "ONNX Runtime's own format"),
        (pickle.dumps({"weight": [1.0]}), "pickle"),
        (gzip.compress(b"model", mtime=0), "gzip"),
        (b"\xff" * 9, "not an ONNX model"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
    ],
)
def test_files_that_are_not_models(tmp_path, contents, words):
    path = tmp_path / "m.onnx"
    if contents is not None:
        path.write_bytes(contents)
    with pytest.raises(ingot.Error, match=rf"m\.onnx: .*{words}"):
        ingot.parse_onnx(path)


def test_every_truncation_is_refused():
    whole = add_weights().SerializeToString()
    for length in range(1, len(whole)):
        with pytest.raises(ingot.Error, match="truncated"):
            ingot.parse_onnx(whole[:length])


def test_all_unknown_ops_are_listed_at_once():
    nodes = [node("Foo", "x", "a", name="first"), node("Foo", "a", "b"), node("Add", "b b", "y", domain="com.example")]
    with pytest.raises(ingot.Error, match=r"Foo \(node 'first'\), com\.example\.Add \(node 'y'\)"):
        parse(make_model(nodes, [X], ["y"]))


@pytest.mark.parametrize(
    ("nodes", "words"),
    [
        ([node("Relu", "x", "y", alpha=1.0)], r"node 'y' \(Relu\): the attribute 'alpha' is not supported"),
        ([node("Softmax", "x", "y", axis=0.5)], "'axis' has the wrong type"),
        ([node("Concat", "x", "y")], "'axis' is missing"),
        ([node("Softmax", "x x", "y")], r"input 1 \('x'\) is not supported"),
        ([node("MatMul", "x", "y")], "input 1 is missing"),
        ([node("Relu", "x", "a y")], r"output 1 \('y'\) is not supported"),
        ([node("Pad", "x pads", "y", mode="mirror")], "'mirror' but must be one of 'constant', 'reflect'"),
        ([node("Resize", "x", "y")], "either scales or sizes"),
        ([node("LRN", "x", "y", size=0)], "'size' above 0"),
        ([node("BitShift", "x x", "y", direction="LEFT")], "must have an integer type"),
        ([node("Cast", "x", "y", to=TensorProto.STRING)], "string is not supported"),
        ([node("Cast", "x", "n", to=TensorProto.INT64), node("Unsqueeze", "x n", "y")], "depends on data"),
        ([node("Reshape", "x pads", "y", name="flat")], r"node 'flat' \(Reshape\).*cannot reshape"),
        ([node("Split", "x pads", "y z")], "cannot split"),
        ([node("Einsum", "x", "y", equation="i,i")], "2 terms for 1 inputs"),
        ([node("Einsum", "x", "y", equation="i.")], "only letters and one ellipsis"),
        ([node("Einsum", "x", "y", equation="ijk")], "'ijk' of the equation does not fit"),
        ([node("Einsum", "x", "y", equation="...->z")], "one that no input has"),
        ([node("QuantizeLinear", "x x", "y", axis=3)], "axis"),
        ([node("InstanceNormalization", "pads x x", "y")], "a batch and channels"),
        ([node("Neg", "y", "a"), node("Neg", "a", "y")], "cycle"),
        ([node("Neg", "absent", "y")], "'absent', which nothing defines"),
        ([node("Neg", "x", "y"), node("Abs", "x", "y")], "'y' is defined twice"),
    ],
)
def test_bad_nodes(nodes, words):
    with pytest.raises(ingot.Error, match=words):
        parse(make_model(nodes, [X], ["y"], {"pads": [1, 1]}))


@pytest.mark.parametrize("raw", [False, True])
@pytest.mark.parametrize("dims", [[4], [1 << 50], [1 << 40, 1 << 40], [-3]])
def test_a_tensor_whose_shape_is_not_its_data_is_refused(raw, dims):
    model = add_weights()
    data = {"raw_data": WEIGHTS.tobytes()} if raw else {"float_data": WEIGHTS}
    model.graph.initializer[0].CopyFrom(onnx.TensorProto(name="w", data_type=TensorProto.FLOAT, dims=dims, **data))
    with pytest.raises(ingot.Error, match="tensor 'w'"):
        parse(model)


def test_an_old_opset_is_refused():
    with pytest.raises(ingot.Error, match="opset 6"):
        parse(make_model([node("Neg", "x", "y")], [X], ["y"], opset=6))


def with_functions(nodes, *functions):
    model = make_model(nodes, [X], ["y"])
    model.functions.extend(functions)
    return model


def function(name, inputs, nodes, **options):
    return helper.make_function("local", name, inputs.split(), ["r"], nodes, [helper.make_opsetid("", 18)], **options)


def test_local_functions_bind_inputs_and_attributes():
    leak = node("LeakyRelu", "a", "t")
    leak.attribute.append(helper.make_attribute_ref("alpha", onnx.AttributeProto.FLOAT, ref_attr_name="slope"))
    clip = helper.make_node("Clip", ["t", "", "top"], ["r"])
    inner = function("Leak", "a top", [leak, clip], attribute_protos=[helper.make_attribute("slope", 0.5)])
    outer = function("Twice", "a", [node("Leak", "a", "t", domain="local"), node("Leak", "t", "r", domain="local")])
    calls = [node("Twice", "x", "t", domain="local"), node("Leak", "t", "y", domain="local", slope=8.0)]
    executable = parse(with_functions(calls, inner, outer)).compile("cpu")
    x = np.array([-4, -1, 3], np.float32)
    np.testing.assert_array_equal(executable.run({"x": x})[0], [-8, -2, 3])


def test_recursive_and_exploding_functions_are_refused():
    def doubling(name, callee):
        return function(name, "a", [node(callee, "a", "t", domain="local"), node(callee, "t", "r", domain="local")])

    call = [node("F0", "x", "y", domain="local")]
    with pytest.raises(ingot.Error, match=r"'local\.F0' is recursive"):
        parse(with_functions(call, doubling("F0", "F0")))
    with pytest.raises(ingot.Error, match="expand to more than"):
        parse(with_functions(call, *(doubling(f"F{i}", f"F{i + 1}") for i in range(70))))


def test_wrong_value_info_and_unnamed_or_negative_dimensions():
    model = make_model([node("Relu", "x", "t"), node("Neg", "t", "y")], [tensor_info("x", [None, -1])], ["y"])
    model.graph.value_info.append(tensor_info("t", [7], np.int64))
    model.graph.output[0].CopyFrom(tensor_info("y", ["rows", 5]))
    x = np.array([[1, -2, 3], [-4, 5, 6]], np.float32)
    np.testing.assert_array_equal(parse(model).compile("cpu").run({"x": x})[0], -np.maximum(x, 0))


def test_external_data_in_a_file_for_each_tensor(tmp_path):
    nodes = [node("Add", "x a", "t"), node("Mul", "t b", "y")]
    model = make_model(nodes, [X], ["y"], {"a": WEIGHTS, "b": WEIGHTS * 2})
    onnx.save(model, tmp_path / "m.onnx", save_as_external_data=True, all_tensors_to_one_file=False, size_threshold=0)
    assert len(list(tmp_path.iterdir())) == 3
    assert at_zero(ingot.parse_onnx(tmp_path / "m.onnx")) == [2, 8, 18]

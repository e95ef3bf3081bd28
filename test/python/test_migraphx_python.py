"""MIGraphX's Python calls."""

import array
import pickle
import subprocess
import sys

import ml_dtypes
import numpy as np
import pytest

import ingot as migraphx
from api_models import check_classifier, classifier, sample
from manual import BUILD
from migrating import row


def compiled(target="cpu", **options):
    p = migraphx.parse_onnx(classifier())
    p.compile(migraphx.get_target(target), **options)
    return p


def check(results, x):
    check_classifier([np.array(it) for it in results], x)


@row("get_target, compile, run, is_compiled")
def test_a_program_is_compiled_in_place(target):
    p = migraphx.parse_onnx(classifier())
    before = str(p)
    p.compile(target)
    assert not p.is_compiled()
    with pytest.raises(migraphx.Error, match="get_target"):
        p.run({"x": sample(2)})
    exe = p.compile(migraphx.get_target(target), True, False)
    assert p.is_compiled()
    assert str(p) == before
    for runner in (p, exe, pickle.loads(pickle.dumps(exe)) if target != "ref" else exe):
        results = runner.run({"x": migraphx.argument(sample(2))})
        assert results[0].get_shape().lens() == [2, 16]
        check(results, sample(2))
    with pytest.raises(migraphx.Error, match="'tpu'"):
        migraphx.get_target("tpu")


@row("get_parameter_names, get_parameter_shapes, get_output_shapes")
def test_shapes_are_the_same_before_and_after_the_compile():
    for p in (migraphx.parse_onnx(classifier()), compiled()):
        assert p.get_parameter_names() == ["x"]
        assert p.get_parameter_shapes()["x"].lens() == [1, 24]
        assert [it.lens() for it in p.get_output_shapes()] == [[1, 16], [1, 24]]


@row("offload_copy=False, run_async, gpu_sync", "to_gpu, from_gpu, allocate_gpu")
def test_outputs_as_parameters(target):
    host = target != "gpu"
    p = compiled(target, offload_copy=False)
    params = {name: migraphx.allocate_gpu(s, host) for name, s in p.get_parameter_shapes().items()}
    assert list(params) == ["x", "main:#output_0", "main:#output_1"]
    params["x"] = migraphx.to_gpu(sample(1), host)
    p.run_async(params, None if host else 0, "ihipStream_t")
    migraphx.gpu_sync()
    check([migraphx.from_gpu(params[f"main:#output_{i}"]) for i in (0, 1)], sample(1))
    check([migraphx.from_gpu(it) for it in p.run({"x": params["x"]})], sample(1))


ON_A_STAND_IN = """
import numpy as np, ingot
x = np.arange(6, dtype=np.float32).reshape(2, 3)
for given in (x, x.T, ingot.argument(x)):
    tensor = ingot.to_gpu(given)
    assert ingot.from_gpu(tensor) == ingot.argument(given)
    assert tensor.get_shape() == ingot.shape(lens=given.shape)
    assert tensor.device == ingot.allocate_gpu(tensor.get_shape()).device != "cpu"
viewed = ingot.argument_from_pointer(tensor.get_shape(), tensor.data_ptr()).on(tensor.__dlpack_device__())
assert ingot.from_gpu(viewed) == ingot.argument(x)
"""


def test_tensors_go_to_a_stand_in_for_the_gpu_and_back(monkeypatch):
    drivers = BUILD / "test/runtime/devices"
    if not (drivers / "libamdhip64.so").exists():
        pytest.skip("the stand-ins for the GPU drivers are built only where there are HIP headers")
    monkeypatch.setenv("LD_LIBRARY_PATH", str(drivers))
    monkeypatch.setenv("PYTHONPATH", str(BUILD / "python"))
    subprocess.run([sys.executable, "-c", ON_A_STAND_IN], check=True)


@row("parse_onnx, parse_onnx_buffer, get_onnx_operators")
def test_parsing(tmp_path):
    (tmp_path / "m.onnx").write_bytes(classifier())
    p = migraphx.parse_onnx(str(tmp_path / "m.onnx"), print_program_on_error=True, skip_unknown_operators=False)
    assert p.equals(migraphx.parse_onnx_buffer(classifier(), use_debug_symbols=True))
    assert "Softmax" in migraphx.get_onnx_operators()
    for name, value in (("skip_unknown_operators", True), ("external_data_path", "weights")):
        with pytest.raises(migraphx.Error, match=f"{name}: "):
            migraphx.parse_onnx_buffer(classifier(), **{name: value})


@row("map_dyn_input_dims, default_dyn_dim_value, default_dim_value")
def test_ranges_of_sizes():
    dim = migraphx.shape.dynamic_dimension
    for options in ({"map_dyn_input_dims": {"x": [dim(2, 4, {2}), dim(24, 24)]}}, {"default_dyn_dim_value": dim(2, 4)}):
        p = migraphx.parse_onnx(classifier(), **options)
        assert p.get_parameter_shapes()["x"].dyn_dims() == [dim(2, 4), dim(24, 24)]
        p.compile(migraphx.get_target("ref"))
        check(p.run({"x": sample(3)}), sample(3))
        with pytest.raises(migraphx.Error, match="'x'"):
            p.run({"x": sample(5)})
    s = migraphx.parse_onnx(classifier(), default_dim_value=5).get_parameter_shapes()["x"]
    assert s == migraphx.shape(lens=[5, 24])


@row("shape")
def test_shapes():
    s = migraphx.shape(type="half_type", lens=[2, 3])
    assert (s.type_string(), s.type_size(), s.strides(), s.elements(), s.bytes()) == ("half_type", 2, [3, 1], 6, 12)
    assert (s.standard(), s.packed(), s.transposed(), s.broadcasted(), s.dynamic()) == (True, True, False, False, False)
    assert migraphx.shape(type="float").dtype == np.float32
    turned = migraphx.shape(type="half", lens=[2, 3], strides=[1, 2])
    assert (turned.standard(), turned.packed(), turned.transposed(), turned == s) == (False, True, True, False)
    assert migraphx.shape(lens=[2, 3], strides=[0, 1]).broadcasted()
    p = migraphx.program()
    p.get_main_module().add_parameter("x", turned)
    assert p.get_parameter_shapes() == {"x": s}
    with pytest.raises(migraphx.Error, match="2 dimensions, but 1 strides"):
        migraphx.shape(lens=[2, 3], strides=[1])


@row("argument, create_argument, fill_argument, generate_argument")
def test_arguments(tmp_path):
    s = migraphx.shape(lens=[2, 2])
    made = migraphx.create_argument(s, [1, 2, 3, 4])
    assert isinstance(made, np.ndarray)
    assert (made.tolist(), made.get_shape()) == ([1, 2, 3, 4], s)
    assert made == migraphx.argument(memoryview(array.array("f", [1, 2, 3, 4]).tobytes()).cast("f", (2, 2)))
    assert made != migraphx.fill_argument(s, 3)
    assert migraphx.fill_argument(migraphx.shape(type="bf16", lens=[2]), 3).dtype == ml_dtypes.bfloat16
    assert migraphx.generate_argument(s, 1) == migraphx.generate_argument(s, 1) != migraphx.generate_argument(s, 2)
    migraphx.argument.save(made, tmp_path / "a")
    assert migraphx.argument.load(tmp_path / "a") == made
    with pytest.raises(migraphx.Error, match="4 elements, but 3 values"):
        migraphx.create_argument(s, [1, 2, 3])


@row("argument_from_pointer")
def test_a_pointer_with_strides():
    x = np.asfortranarray(sample(2))
    pointer = migraphx.argument_from_pointer(migraphx.shape(lens=[2, 24], strides=[1, 2]), x.ctypes.data)
    check(compiled().run({"x": pointer}), x)
    with pytest.raises(migraphx.Error, match="null"):
        migraphx.argument_from_pointer(migraphx.shape(), 0)


@row("program, op")
def test_building_a_branch():
    p = migraphx.program()
    mm = p.get_main_module()
    flag = mm.add_parameter("flag", migraphx.shape(type="bool"))
    x = mm.add_parameter("x", migraphx.shape(lens=[2]))
    branches = [p.create_module(name) for name in ("neg", "abs")]
    for branch, name in zip(branches, ("neg", "abs"), strict=True):
        branch.add_return([branch.add_instruction(migraphx.op(name), [x])])
    chosen = mm.add_instruction(migraphx.op("if"), [flag], branches)
    y = mm.add_instruction(migraphx.op("get_tuple_elem", index=0), args=[chosen])
    assert (y.name(), y.op().name(), y.op().values(), y.inputs()) == (*["get_tuple_elem"] * 2, {"index": 0}, [chosen])
    assert y.shape().lens() == [2]
    mm.add_return([y])
    p.compile(migraphx.get_target("cpu"))
    for taken, expected in ((True, [-1, 2]), (False, [1, 2])):
        assert p.run({"flag": np.array([taken]), "x": np.float32([1, -2])})[0].tolist() == expected


@row("to_py, sort, ==")
def test_comparing_programs():
    p, names = migraphx.parse_onnx(classifier()), {}
    exec(p.to_py(), names)
    assert names["create_program"]().sort().equals(p.sort())
    start = 'x = @param "x" : float[2] '
    first = migraphx.parse_text(start + "a = neg(x) b = exp(x) c = sub(a, b) @return(c)")
    second = migraphx.parse_text(start + "b = exp(x) a = neg(x) c = sub(a, b) @return(c)")
    assert not first.equals(second)
    assert first.sort().equals(second.sort())
    assert not first.equals(p)
    assert first != second
    assert len({first, second, first}) == 2


@row("save, load, save_buffer, load_buffer")
def test_saving(tmp_path):
    (tmp_path / "m.onnx").write_bytes(classifier())
    p = migraphx.parse_onnx(tmp_path / "m.onnx")
    migraphx.save(p, tmp_path / "m.mxr", format="json")
    assert (
        str(migraphx.load(tmp_path / "m.mxr", format="json"))
        == str(migraphx.load_buffer(migraphx.save_buffer(p)))
        == str(p)
    )
    with pytest.raises(migraphx.Error, match=r"m\.onnx"):
        migraphx.save(p, tmp_path / "m.onnx")
    migraphx.save(compiled(), tmp_path / "m.mxr")
    for loaded in (migraphx.load(tmp_path / "m.mxr"), migraphx.load_buffer(migraphx.save_buffer(compiled()))):
        assert loaded.is_compiled()
        assert loaded.get_parameter_names() == ["x"]
        check(loaded.run({"x": sample(2)}), sample(2))


@row("quantize_fp16, quantize_bf16, quantize_int8, quantize_fp8")
@pytest.mark.parametrize("precision", ["fp16", "bf16", "int8", "fp8"])
def test_quantizing(precision):
    quantize, t, inputs = getattr(migraphx, f"quantize_{precision}"), migraphx.get_target("ref"), {"x": sample(4)}
    samples = [inputs] if "8" in precision else None
    arguments = (t, samples) if samples else ()
    p = migraphx.parse_onnx(classifier())
    [expected, _] = p.compile("ref", precision, calibration=samples).run(inputs)
    assert not np.array_equal(expected, p.compile("ref").run(inputs)[0])
    quantize(p, *arguments)
    p.compile(t)
    np.testing.assert_array_equal(np.array(p.run(inputs)[0]), expected)
    with pytest.raises(migraphx.Error, match="compiled already"):
        quantize(p, *arguments)
    if precision != "fp8":
        with pytest.raises(migraphx.Error, match="keep_fp32"):
            quantize(migraphx.program(), *arguments, ins_names=["add"])


@row("parse_tf, autocast_fp8, macro")
@pytest.mark.parametrize(
    ("name", "advice"), [("parse_tf", "ONNX"), ("autocast_fp8", "ml_dtypes"), ("macro", "op_names")]
)
def test_what_has_no_meaning_here_says_what_to_use(name, advice):
    with pytest.raises(migraphx.Error, match=advice):
        getattr(migraphx, name)("gemm")

"""Ingot inside ONNX Runtime. A simulated GPU has memory of its own there, as a real one does."""

import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto, helper, numpy_helper

import ingot
from api_models import classifier, sample, serialize
from ingot import onnxruntime_ep
from programs import ROOT, build_setting, run
from provider_sessions import NAME, needs_provider, options, own_results, parsed, session_on, traced

pytestmark = needs_provider


@pytest.fixture(params=["cpu", "sim:sm_90a", pytest.param("gpu", marks=pytest.mark.gpu)])
def device(request):
    return request.param


def agree(results, expected):
    for result, wanted in zip(results, expected, strict=True):
        assert (result.dtype, result.shape) == (wanted.dtype, wanted.shape)
        np.testing.assert_allclose(result, wanted, rtol=1e-5, atol=1e-5)


def floats(*dims):
    return np.random.default_rng(0).standard_normal(dims, np.float32)


SPLIT = parsed("""g (float[n, 4] x) => (float[n, 4] y, float[n, 4] z) <float[n, 4] b> {
    a = Tanh(x)
    b = ai.onnx.ml.Scaler<offset = [0.5], scale = [2.0]>(a)
    side = Neg(a)
    c = Mul(b, side)
    y = Add(c, x)
    z = Abs(side)
}""")


def test_a_whole_model_is_one_part_for_every_size(device, tmp_path):
    _, parts, others = traced(device, classifier(), {"x": sample(3)}, tmp_path)
    assert (parts, others) == (1, [])
    session = session_on(device, classifier())
    for rows in 3, 0, 70:
        agree(session.run(None, {"x": sample(rows)}), own_results(classifier(), {"x": sample(rows)}))


def test_an_unknown_op_splits_the_model_and_is_named_once(device, tmp_path, capfd):
    results, parts, others = traced(device, SPLIT, {"x": floats(5, 4)}, tmp_path)
    agree(results, own_results(SPLIT, {"x": floats(5, 4)}))
    assert (parts, others) == (2, ["Scaler"])
    assert (
        capfd.readouterr().err.count("1 of the nodes to ONNX Runtime; the first is node 'b' (ai.onnx.ml.Scaler)") == 1
    )


def test_a_node_that_the_importer_refuses_stays_too(device, tmp_path):
    model = parsed("""g (float[3] x) => (float[3] y) {
        rounded = Floor(x)
        numbers = Cast<to = 7>(rounded)
        text = Cast<to = 8>(numbers)
        same = Identity(text)
        back = Cast<to = 1>(same)
        y = Mul(back, x)
    }""")
    results, parts, others = traced(device, model, {"x": floats(3) * 9}, tmp_path)
    agree(results, own_results(model, {"x": floats(3) * 9}))
    assert (parts, set(others)) == (2, {"Cast"})


def test_a_sequence_stays_on_one_side(tmp_path):
    inner = "items = SplitToSequence(t) one = Constant<value = int64 {1}>() y = SequenceAt(items, one)"
    model = parsed(f"g (float[3, 2] x) => (float[1, 2] y) {{ t = Tanh(x) {inner} }}")
    assert traced("cpu", model, {"x": floats(3, 2)}, tmp_path)[1:] == (1, [])
    model = parsed(f"g (float[3, 2] x) => (float[1, 2] y, seq(float[1, 2]) items) {{ t = Tanh(x) {inner} }}")
    results, parts, others = traced("cpu", model, {"x": floats(3, 2)}, tmp_path)
    assert (parts, others) == (1, ["SequenceAt", "SplitToSequence"])
    agree([results[0], *results[1]], np.tanh(floats(3, 2))[[1, 0, 1, 2], None])


@pytest.mark.parametrize(("step", "others"), [("Tanh", []), ("ai.onnx.ml.Scaler<offset = [0.5], scale = [2.0]>", None)])
def test_a_loop_is_taken_whole_or_else_its_body_in_parts(device, step, others, tmp_path):
    model = parsed(f"""g (float[2, 4] x, int64 trips) => (float[2, 4] y) <float[4] w = {{1, 0.5, -1, 2}}> {{
        shift = Neg(x)
        y = Loop(trips, , x) <body = b (int64 i, bool go, float[2, 4] p) => (bool on, float[2, 4] q) {{
            on = Identity(go)
            scaled = Mul(p, w)
            stepped = {step}(scaled)
            q = Add(stepped, shift)
        }}>
    }}""")
    inputs = {"x": floats(2, 4), "trips": np.array(3)}
    results, parts, ran = traced(device, model, inputs, tmp_path)
    agree(results, own_results(model, inputs))
    assert (parts, ran) == ((1, []) if others == [] else (3, ["Loop", "Scaler"]))


def test_sizes_axes_and_ranks_from_data(device):
    model = parsed("""g (float[n, 3] x, int64[1] axes) => (int64[2, k] places, float[a, b] sums) {
        positive = Relu(x)
        places = NonZero(positive)
        sums = ReduceSum(x, axes)
    }""")
    session = session_on(device, model)
    for axis in 0, 1:
        inputs = {"x": floats(4 + axis, 3), "axes": np.array([axis])}
        agree(session.run(None, inputs), own_results(model, inputs))


def test_weights_of_four_bits_and_one_that_the_caller_replaces(device):
    codes = helper.make_tensor("codes", TensorProto.INT4, [5], [-8, 7, 0, -1, 3])
    graph = helper.make_graph(
        [helper.make_node("DequantizeLinear", ["codes", "scale"], ["y"])],
        "g",
        [helper.make_tensor_value_info("scale", TensorProto.FLOAT, [])],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, [5])],
        [codes, numpy_helper.from_array(np.float32(2), "scale")],
    )
    model = helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 21)])
    session = session_on(device, model.SerializeToString())
    assert session.run(None, {})[0].tolist() == [-16, 14, 0, -2, 6]
    assert session.run(None, {"scale": np.array(1, np.float32)})[0].tolist() == [-8, 7, 0, -1, 3]


def test_many_threads_share_a_session(device):
    session = session_on(device, SPLIT)
    inputs = [{"x": floats(rows, 4) + rows} for rows in range(1, 41)]
    with ThreadPoolExecutor(8) as pool:
        for given, results in zip(inputs, pool.map(lambda it: session.run(None, it), inputs), strict=True):
            agree(results, own_results(SPLIT, given))


@pytest.mark.parametrize("device", ["sim:gfx942", pytest.param("gpu", marks=pytest.mark.gpu)])
def test_bound_tensors_stay_on_the_gpu(device):
    session = session_on(device, SPLIT)
    devices = onnxruntime_ep.get_devices()
    hardware = devices.get(device, next(iter(devices.values()))).device
    place = {"device_type": "gpu", "device_id": hardware.device_id, "vendor_id": hardware.vendor_id}
    x = onnxruntime.OrtValue.ortvalue_from_numpy(floats(6, 4), **place)
    y = onnxruntime.OrtValue.ortvalue_from_shape_and_type([6, 4], np.float32, **place)
    binding = session.io_binding()
    binding.bind_ortvalue_input("x", x)
    binding.bind_ortvalue_output("y", y)
    session.run_with_iobinding(binding)
    assert binding.get_outputs()[0].data_ptr() == y.data_ptr()
    assert y.device_name() != "cpu"
    agree(binding.copy_outputs_to_cpu(), own_results(SPLIT, {"x": floats(6, 4)})[:1])


def test_an_error_names_the_node_and_the_session_goes_on(device):
    node = helper.make_node("Gather", ["table", "ids"], ["y"], name="embed")
    model = serialize([node], [("ids", TensorProto.INT64, ["n"])], ["y"], [("table", floats(4, 2))])
    session = session_on(device, model)
    with pytest.raises(Exception, match=r"Ingot: .*embed.*out of range"):
        session.run(None, {"ids": np.array([1, 4])})
    agree(session.run(None, {"ids": np.array([3])}), [floats(4, 2)[3:]])


def test_the_precision_is_an_option():
    exact, halved = (
        session_on("cpu", classifier(), **it).run(None, {"x": sample(4)}) for it in ({}, {"precision": "fp16"})
    )
    own = ingot.parse_onnx(classifier()).compile("cpu", precision="fp16").run({"x": sample(4)})
    assert not np.array_equal(exact[0], halved[0])
    np.testing.assert_allclose(halved[0], own[0], atol=2e-3)
    kept = session_on("cpu", classifier(), precision="fp16", keep_fp32=["*"], use_cache=False)
    np.testing.assert_array_equal(kept.run(None, {"x": sample(4)})[0], exact[0])


def test_a_node_to_keep_may_lie_in_any_part():
    session = session_on("cpu", SPLIT, precision="fp16", keep_fp32=["a", "c"])
    agree(session.run(None, {"x": floats(2, 4)}), own_results(SPLIT, {"x": floats(2, 4)}))


@pytest.mark.parametrize(
    ("device", "given", "message"),
    [
        ("cuda:9", {}, "no device 'cuda:9'; Ingot offers .*cpu"),
        ("cpu", {"precison": "fp16"}, "precison"),
        ("cpu", {"precision": "fp15"}, "fp15"),
        ("cpu", {"precision": "fp16", "keep_fp32": "nothing"}, "'nothing', which matches the name of no node"),
        ("cpu", {"tie": "a=b"}, "tie cannot be given"),
        ("cpu", {"user_compute_stream": 1}, "for a GPU's device"),
        ("sim:sm_90a", {"user_compute_stream": "0x1"}, "address in decimal"),
        ("sim:sm_90a", {"target": "cpu"}, "compiles for its own chip"),
    ],
)
def test_a_wrong_option_is_an_error(device, given, message):
    with pytest.raises(Exception, match=message):
        session_on(device, classifier(), **given)


def with_context(device, folder, **given):
    """Gives the path of the EPContext model of SPLIT."""
    path = folder / "compiled.onnx"
    embeds = given.pop("embeds", 0)
    session_on(device, SPLIT, options(context_enable=1, context_file_path=path, context_embed_mode=embeds), **given)
    return path


@pytest.mark.parametrize("embeds", [0, 1])
def test_a_context_model_runs_what_was_compiled(device, embeds, tmp_path):
    (tmp_path / "first").mkdir()
    with_context(device, tmp_path / "first", embeds=embeds)
    path = (tmp_path / "first").rename(tmp_path / "moved") / "compiled.onnx"
    assert sorted(it.op_type for it in onnx.load(path).graph.node if "Memcpy" not in it.op_type) == [
        "EPContext",
        "EPContext",
        "Scaler",
    ]
    assert len(list(path.parent.glob("*.ingot"))) == (0 if embeds else 2)
    session = session_on(device, path)
    for rows in 1, 9:
        agree(session.run(None, {"x": floats(rows, 4)}), own_results(SPLIT, {"x": floats(rows, 4)}))


def test_a_part_whose_input_has_no_rank_runs_but_is_not_saved(tmp_path):
    model = onnx.load_from_string(SPLIT)
    del model.graph.value_info[:]
    model = model.SerializeToString()
    agree(session_on("cpu", model).run(None, {"x": floats(2, 4)}), own_results(SPLIT, {"x": floats(2, 4)}))
    with pytest.raises(Exception, match=r"arrives with the values \[b\]; declare their shapes"):
        session_on("cpu", model, options(context_enable=1, context_file_path=tmp_path / "compiled.onnx"))


def test_a_context_model_is_compiled_for_a_gpu_that_is_elsewhere(tmp_path):
    path = with_context("cpu", tmp_path, target="hip:gfx942")
    assert {ingot.load(it).target for it in tmp_path.glob("*.ingot")} == {"hip:gfx942"}
    with pytest.raises(Exception, match="is for hip:gfx942, which sim:sm_90a cannot run"):
        session_on("sim:sm_90a", path)


@pytest.mark.parametrize(
    ("name", "message"), [("../other.ingot", "in or below the model's folder"), ("absent.ingot", "absent.ingot")]
)
def test_a_context_node_with_a_wrong_file_is_refused(name, message, tmp_path):
    path = with_context("cpu", tmp_path)
    model = onnx.load(path)
    for attribute in model.graph.node[0].attribute:
        if attribute.name == "ep_cache_context":
            attribute.s = name.encode()
    onnx.save(model, path)
    with pytest.raises(Exception, match=f"EPContext.*{message}"):
        session_on("cpu", path)


def test_the_library_is_registered_by_hand_and_unregistered(tmp_path):
    (tmp_path / "model.onnx").write_bytes(classifier())
    script = f"""
import numpy, onnxruntime
for _ in range(2):
    onnxruntime.register_execution_provider_library("ingot", {onnxruntime_ep.get_library_path()!r})
    devices = [it for it in onnxruntime.get_ep_devices() if it.ep_name == {NAME!r}]
    assert not any(it.ep_metadata["device"].startswith("sim") for it in devices)
    settings = onnxruntime.SessionOptions()
    settings.add_provider_for_devices(devices[:1], {{}})
    settings.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    session = onnxruntime.InferenceSession("model.onnx", settings)
    print(session.run(None, {{"x": numpy.ones((1, 24), numpy.float32)}})[1].sum())
    del session, settings, devices
    onnxruntime.unregister_execution_provider_library("ingot")
"""
    assert run(sys.executable, "-c", script, cwd=tmp_path).split() == ["-24.0", "-24.0"]


def test_a_c_program_loads_the_library(tmp_path):
    (tmp_path / "model.onnx").write_bytes(classifier())
    (tmp_path / "libonnxruntime.so.1").symlink_to(
        next(Path(onnxruntime.__file__).parent.glob("capi/libonnxruntime.so*"))
    )
    source = ROOT / "examples/provider_from_c/run_with_ingot.c"
    flags = [f"-I{build_setting('ONNXRUNTIME_INCLUDE_DIR')}", "libonnxruntime.so.1", f"-Wl,-rpath,{tmp_path}"]
    run(build_setting("CMAKE_C_COMPILER"), source, *flags, "-o", "example", cwd=tmp_path)
    output = onnx.load(tmp_path / "model.onnx").graph.output[1].name
    assert run("./example", onnxruntime_ep.get_library_path(), "model.onnx", "x", output, cwd=tmp_path) == "-1 -2 -3\n"

"""Every row of docs/migrating.md has a test. Those for ONNX Runtime are here, and run it beside Ingot."""

import json
import sys

import numpy as np
import onnxruntime
import pytest

import ingot
import test_migraphx_driver
import test_migraphx_python
import test_pass_tools
from api_models import check_classifier, classifier, compiled, sample
from migrating import ROOT, row, rows_of, rows_tested_in_cpp, rows_tested_in_python
from test_driver import save_onnx, succeeds


def test_each_row_has_a_test_and_each_such_test_a_row():
    rows = rows_of((ROOT / "docs/migrating.md").read_text())
    tested = rows_tested_in_python(sys.modules[__name__], test_migraphx_driver, test_migraphx_python, test_pass_tools)
    assert len(rows) == len(set(rows)), "two rows start alike"
    assert set(rows) == tested | rows_tested_in_cpp()


def test_the_rows_of_every_table_are_found():
    page = "| a | b |\n|---|---|\n| `x`, `y` | 1 |\n| z | 2 |\n\ntext\n\n| c | d |\n|---|---|\n| `new` | |\n"
    assert rows_of(page) == ["x, y", "z", "new"]


def theirs(options=None):
    return onnxruntime.InferenceSession(classifier(), options, providers=["CPUExecutionProvider"])


@row("InferenceSession(path, providers=[...])", "session.run(None, inputs)")
def test_a_run_gives_all_outputs_in_order(target):
    inputs = {"x": sample(3)}
    for ours, expected in zip(compiled(classifier(), target).run(inputs), theirs().run(None, inputs), strict=True):
        np.testing.assert_allclose(ours, expected, atol=2e-6)


@row('session.run(["a"], inputs)')
def test_outputs_are_chosen_at_the_import():
    inputs = {"x": sample(3)}
    scores, logits = ingot.parse_onnx(classifier(), outputs=["scores", "logits"]).compile("ref").run(inputs)
    np.testing.assert_allclose(scores, theirs().run(["scores"], inputs)[0], atol=2e-6)
    np.testing.assert_allclose(np.exp(logits) / np.exp(logits).sum(1, keepdims=True), scores, atol=2e-6)


@row("get_inputs(), get_outputs(), get_modelmeta()")
def test_the_description_of_the_model():
    exe, session = compiled(classifier(), "ref"), theirs()
    for ours, expected in ((exe.inputs, session.get_inputs()), (exe.outputs, session.get_outputs())):
        assert [(it.name, list(it.dims)) for it in ours] == [(it.name, it.shape) for it in expected]
    assert exe.metadata == session.get_modelmeta().custom_metadata_map


@row('add_free_dimension_override_by_name("batch", 8)')
def test_a_size_is_fixed_by_its_name():
    options = onnxruntime.SessionOptions()
    options.add_free_dimension_override_by_name("batch", 8)
    [x] = ingot.parse_onnx(classifier(), dim_params={"batch": 8}).compile("ref").inputs
    assert list(x.dims) == theirs(options).get_inputs()[0].shape == [8, 24]


@row("io_binding(), OrtValue", "user_compute_stream")
def test_a_call_writes_the_callers_tensors(target):
    on_gpu = target == "gpu"
    outputs = {
        name: ingot.empty((3, n), np.float32, "gpu" if on_gpu else "cpu")
        for name, n in (("scores", 16), ("negated", 24))
    }
    exe = compiled(classifier(), target)
    exe.run({"x": ingot.to_gpu(sample(3), host=not on_gpu)}, outputs=outputs, stream=0 if on_gpu else None)
    exe.synchronize()
    check_classifier([ingot.from_gpu(it) for it in outputs.values()], sample(3))
    if not on_gpu:
        with pytest.raises(ingot.Error, match="a stream was given"):
            exe.run({"x": sample(3)}, stream=0)


@row("enable_cuda_graph")
def test_sizes_and_pointers_change_between_calls(target):
    """test/runtime/devices checks that the launches replay as a graph."""
    for seed, batch in enumerate((4, 4, 9, 4)):
        x = sample(batch, seed)
        check_classifier(compiled(classifier(), target).run({"x": x}), x)


@row("past_present_share_buffer")
def test_a_cache_grows_in_its_buffer(tmp_path):
    graph = """g (float[past, 2] "past_key_values.0", float[1, 2] new) => (float[total, 2] "present.0") {
        "present.0" = Concat<axis = 0>("past_key_values.0", new) }"""
    exe = ingot.parse_onnx(save_onnx(tmp_path / "m.onnx", graph)).compile("cpu", tie={"present.*": "past_key_values.*"})
    buffer = np.zeros((4, 2), np.float32)
    for n in range(3):
        inputs = {"past_key_values.0": buffer[:n], "new": np.full((1, 2), n + 1, np.float32)}
        exe.run(inputs, outputs={"present.0": buffer[: n + 1]})
    assert buffer[:, 0].tolist() == [1, 2, 3, 0]


@row("converting a model to float16")
def test_float16_spares_the_nodes_that_are_named():
    program, x = ingot.parse_onnx(classifier()), sample(3)
    [expected] = theirs().run(["scores"], {"x": x})
    assert 1e-5 < np.abs(program.compile("ref", precision="fp16").run({"x": x})[0] - expected).max() < 2e-3
    check_classifier(program.compile("ref", precision="fp16", keep_fp32=["*"]).run({"x": x}), x)


@row("optimized_model_filepath")
def test_an_executable_is_saved(tmp_path):
    compiled(classifier(), "cpu").save(tmp_path / "m.ingot")
    check_classifier(ingot.load(tmp_path / "m.ingot").run({"x": sample(2)}), sample(2))


@row("enable_profiling")
def test_a_profile_is_a_trace_of_the_nodes(tmp_path):
    (tmp_path / "m.onnx").write_bytes(classifier())
    succeeds("perf", tmp_path / "m.onnx", "--cpu", "-n", 2, "--trace", tmp_path / "trace.json")
    assert "project" in str(json.loads((tmp_path / "trace.json").read_text()))

"""Sessions of ONNX Runtime with Ingot's provider, which also has its simulated GPUs."""

import functools
import json

import onnxruntime
import pytest
from onnx import helper, parser

import ingot
from ingot import onnxruntime_ep

NAME = onnxruntime_ep.get_ep_name()


@functools.cache
def register():
    onnxruntime.register_execution_provider_library("ingot.virtual", onnxruntime_ep.get_library_path())


def is_built():
    try:
        onnxruntime_ep.get_library_path()
    except ingot.Error:
        return False
    return True


needs_provider = pytest.mark.skipif(
    not is_built(), reason="the provider is not built: ONNX Runtime's headers are absent"
)


def options(**entries):
    made = onnxruntime.SessionOptions()
    for key, text in entries.items():
        made.add_session_config_entry(f"ep.{key}", str(text))
    return made


def session_on(device, model, settings=None, **provider_options):
    register()
    if device == "gpu":
        device = next(iter(onnxruntime_ep.get_devices()))
    return onnxruntime_ep.InferenceSession(model, settings, device=device, **provider_options)


def own_results(model, inputs):
    return onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"]).run(None, inputs)


def traced(device, model, inputs, folder):
    """The results, how many of Ingot's parts there are, and the ops that ONNX Runtime ran itself."""
    settings = options()
    settings.enable_profiling = True
    settings.profile_file_prefix = str(folder / "profile")
    session = session_on(device, model, settings)
    results = session.run(None, inputs)
    with open(session.end_profiling()) as file:
        nodes = {it["name"]: it["args"] for it in json.load(file) if it["name"].endswith("_kernel_time")}
    ran = [it for it in nodes.values() if not it["op_name"].startswith("Memcpy")]
    others = sorted(it["op_name"] for it in ran if it["provider"] != NAME)
    return results, len(ran) - len(others), others


def parsed(text, opset=21):
    """A model from ONNX's own text form."""
    model = parser.parse_model(f'<ir_version: 10, opset_import: ["" : {opset}]> {text}')
    model.opset_import.extend([helper.make_opsetid("ai.onnx.ml", 3), helper.make_opsetid("com.microsoft", 1)])
    return model.SerializeToString()

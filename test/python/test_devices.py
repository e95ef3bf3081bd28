"""What can be shown of devices with no GPU. `test_devices_gpu.py` has the rest."""

import numpy as np
import pytest

import ingot
from api_models import TABLE, embedding
from ingot import _native


@pytest.mark.parametrize(
    ("asked", "named"),
    [("cuda:sm_121", "cuda:sm_120"), ("cuda:sm_90", "cuda:sm_90a"), ("hip:gfx1101", "hip:gfx1101")],
)
def test_a_target_names_the_chip_that_the_code_is_for(asked, named):
    exe = ingot.parse_onnx(embedding()).compile(asked)
    assert exe.target == ingot.load(exe.to_bytes()).target == ingot.resolve_target(asked) == named


@pytest.mark.parametrize("target", ["cuda:99", "hip:99", "gpu:99"])
def test_an_absent_gpu_is_an_error(target):
    with pytest.raises(ingot.Error, match=f"'{target}' needs a GPU"):
        ingot.parse_onnx(embedding()).compile(target)


def test_each_family_has_a_gpu_or_a_reason():
    report = ingot.find_gpus()
    for family in "cuda", "hip":
        assert any(it.device == f"{family}:0" for it in report.found) != (family in report.problems)
    assert all(reason in str(report) for reason in report.problems.values())
    assert bool(report) or ingot.resolve_target() == "cpu"


def test_a_call_reports_the_fault_of_another_of_its_sessions():
    """The package always waits for the CPU, so this queues the faulty call beneath it."""
    exe = ingot.parse_onnx(embedding()).compile("cpu")
    ids, rows = np.array([99]), np.empty((1, 4), np.float32)
    session, _ = exe._take_session(0)
    session.run({"ids": _native.view_buffer(ids, "int64")}, [_native.view_buffer(rows, "float32")], 0, False)
    with pytest.raises(ingot.Error, match=r"embed.*out of range"):
        exe.run({"ids": np.array([1])})
    assert exe.run({"ids": np.array([1])})[0].tolist() == TABLE[[1]].tolist()
    exe.synchronize()

"""The benchmarks' sweep, at sizes that only check the results."""

from pathlib import Path

import numpy as np
import pytest

from benchmarks.case import Settings
from benchmarks.results import Result
from benchmarks.sweep import cases, measure
from benchmarks.sweep.kinds import KINDS

TINY = Settings("cpu", tiny=True, profile=False, torch_compile=False, build=Path(), exports=Path())


@pytest.fixture(autouse=True)
def _one_call_is_enough(monkeypatch):
    monkeypatch.setattr(measure, "time_briefly", lambda function: 1.0)


@pytest.mark.parametrize("name", cases.names(0, len(KINDS), []))
def test_each_kind_matches_onnx_runtime(name):
    result = measure.Trial(name, "onnxruntime", TINY).measure()
    assert result.status == "ok", result.note


@pytest.mark.slow
@pytest.mark.parametrize("name", cases.names(0, len(KINDS), []))
def test_each_kind_matches_pytorch(name):
    result = measure.Trial(name, "torch", TINY).measure()
    assert result.status == "ok", result.note


def test_a_name_alone_decides_its_case():
    name = "sweep/layout/transpose/7.3"
    assert name in cases.names(0, 10, [name])
    names = (name, name, "sweep/layout/transpose/8.3")
    notes = [measure.Trial(it, "onnxruntime", TINY).measure().note for it in names]
    assert notes[0] == notes[1] != notes[2]


@pytest.mark.parametrize("got", [np.float32([1, 2.01]), np.float32([1, np.nan]), np.int64([1, 3])])
def test_a_wrong_result_counts_as_the_slowest(got):
    result = Result("case", milliseconds=1, peer_milliseconds=2)
    measure.check(result, [got], [np.array([1, 2], got.dtype)])
    assert (result.status, cases.speed_of(result)) == ("WRONG", 0)

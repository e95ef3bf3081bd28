"""What the owner of a card, or someone without one, can ask about its kernels."""

import dataclasses
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import ingot
from ingot import check_card
from ingot._card_cases import CASES
from programs import BUILD
from test_driver import as_json, refuses, succeeds


@pytest.fixture
def product(tmp_path):
    path = tmp_path / "product.txt"
    path.write_text(CASES["linear"].text("half", {"m": 512, "n": 512, "k": 512}))
    return path


@pytest.mark.parametrize("target", ["hip:gfx942:xnack-", "hip:gfx1100", "cuda:sm_70"])
def test_the_driver_reports_on_machine_code(product, target):
    report = as_json("machine-code", product, "--target", target)
    kernel, loop = report["kernels"][0], report["main_loops"][0]
    assert kernel["has_loop"]
    assert kernel["shared_bytes"] > 0
    assert kernel["warps_per_simd"] >= 1
    assert min(loop["matrix"], loop["loads"], loop["shared_reads"]) > 0
    others = sum(count for key, count in loop.items() if key not in ("name", "matrix"))
    assert report["matrix_loops"][0]["others_per_matrix"] == pytest.approx(others / loop["matrix"], rel=1e-2)


def test_there_is_no_report_for_the_cpu_or_a_saved_file(product, tmp_path):
    assert "name a chip" in refuses("machine-code", product, "--cpu")
    succeeds("compile", product, "--target", "hip:gfx1030", "-o", tmp_path / "saved.ingot")
    assert "keeps no assembly" in refuses("machine-code", tmp_path / "saved.ingot")


def run_check(folder, *arguments, **variables):
    command = [sys.executable, "-m", "ingot.check_card", "--tiny", *arguments]
    environment = {"PYTHONPATH": str(Path(ingot.__file__).parents[1]), **variables}
    return subprocess.run(
        command, cwd=folder, env=os.environ | environment, capture_output=True, text=True, check=False
    )


def test_the_check_of_a_card_writes_one_file(tmp_path):
    done = run_check(tmp_path, "--target", "cpu", "--only", "softmax/half", "--only", "verify")
    assert done.returncode == 0, done.stdout + done.stderr
    report = json.loads((tmp_path / "ingot-card.json").read_text())
    assert (report["ingot"], report["target"], list(report["cases"])) == (ingot.__version__, "cpu", ["softmax/half"])
    assert min(report["cases"]["softmax/half"][it] for it in ("error", "milliseconds", "torch_milliseconds")) > 0
    assert report["verify"] == {"passed": 8, "failed": {}}


def test_the_check_of_a_card_reports_each_failure_on_the_stand_in_for_hip(tmp_path):
    """The stand-in has a card, but refuses real code."""
    stand_in = BUILD / "test/runtime/devices"
    if not (stand_in / "libamdhip64.so.7").exists():
        pytest.skip("there are no HIP headers, and so no stand-in")
    done = run_check(tmp_path, "--target", "hip", "--only", "verify", LD_LIBRARY_PATH=str(stand_in))
    assert done.returncode == 1, done.stdout + done.stderr
    report = json.loads((tmp_path / "ingot-card.json").read_text())
    assert report["target"].startswith("hip:gfx")
    assert report["verify"]["failed"]
    assert all("the stand-in refuses" in it for it in report["verify"]["failed"].values())


def test_the_check_of_a_card_says_what_cannot_run(tmp_path):
    absent = "hip:gfx906" if ingot.resolve_target() != "hip:gfx906" else "hip:gfx900"
    assert run_check(tmp_path, "--target", absent, "--only", "map/float").returncode == 1
    assert json.loads((tmp_path / "ingot-card.json").read_text())["cases"]["map/float"]["status"] == "FAILED"
    refused = run_check(tmp_path, "--target", "hip:gfx803")
    assert (refused.returncode, refused.stderr[:6]) == (2, "error:")


@pytest.mark.parametrize("family", CASES)
def test_each_case_of_that_check_agrees_with_pytorch(family):
    assert check_card._run_case(f"{family}/half", "cpu", True)["status"] == "ok"


@pytest.mark.parametrize("factor", [1.01, np.nan])
def test_that_check_finds_a_wrong_result(monkeypatch, factor):
    monkeypatch.setitem(CASES, "map", dataclasses.replace(CASES["map"], peer=lambda _, x: x.tanh() * factor))
    assert check_card._run_case("map/half", "cpu", True)["status"] == "WRONG"

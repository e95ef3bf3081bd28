"""The files in test/saved were written by earlier releases, and must work for good. Never write one again.

Each has its source beside it. They need only x86-64-v2, and on another architecture they are only opened.
"""

import platform
import struct

import numpy as np
import pytest

import ingot
from programs import ROOT

FOLDER = ROOT / "test/saved"


def load_to_run(name):
    exe = ingot.load(FOLDER / name)
    assert exe.target == "cpu:x86-64-v2"
    if platform.machine() != "x86_64":
        pytest.skip("the file holds x86-64 code")
    return exe


def version_of(contents):
    return struct.unpack_from("<I", contents, 8)[0]


def test_there_is_a_file_of_each_format():
    current = version_of(ingot.parse_text('x = @param "x" : float[1]').compile("cpu").to_bytes())
    assert {version_of(path.read_bytes()) for path in FOLDER.glob("*.ingot")} == set(range(1, current + 1))


def test_format_1_with_weights_a_tie_and_a_fault():
    exe = load_to_run("1-straight.ingot")
    cache = np.full((5, 2), 10, np.float32)
    totals, present, same = exe.run({"ids": np.array([2, 0]), "past": cache[:1]})
    assert (totals.tolist(), same.tolist()) == ([[16, 18]], [2, 0])
    assert present.tolist() == cache[:3].tolist() == [[10, 10], [5, 6], [1, 2]]
    with pytest.raises(ingot.Error, match=r"embed.*out of range"):
        exe.run({"ids": np.array([3]), "past": cache[:1]})


def test_format_1_with_a_loop_and_a_size_from_data():
    exe = load_to_run("1-control.ingot")
    last, each, positions = exe.run({"count": np.array(3), "x": np.array([1, 0, -2], np.float32)})
    assert last.tolist() == [8, 0, -16]
    assert each.tolist() == [[2, 0, -4], [4, 0, -8], [8, 0, -16]]
    assert positions.tolist() == [[0, 2]]

"""The files in test/saved were written by earlier releases, and must work for good. Never write one again.

Each has its source beside it. Those for the CPU need only x86-64-v2, and elsewhere they are only opened.
"""

import platform
import struct

import numpy as np
import pytest

import ingot
from programs import BUILD, ROOT, attempt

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


@pytest.mark.parametrize("version", [1, 2])
def test_weights_a_tie_and_a_fault(version):
    exe = load_to_run(f"{version}-straight.ingot")
    cache = np.full((5, 2), 10, np.float32)
    totals, present, same = exe.run({"ids": np.array([2, 0]), "past": cache[:1]}, {"present": cache[:3]})
    assert (totals.tolist(), same.tolist()) == ([[16, 18]], [2, 0])
    assert present.tolist() == cache[:3].tolist() == [[10, 10], [5, 6], [1, 2]]
    with pytest.raises(ingot.Error, match=r"embed.*out of range"):
        exe.run({"ids": np.array([3]), "past": cache[:1]})


@pytest.mark.parametrize("version", [1, 2])
def test_a_loop_and_a_size_from_data(version):
    exe = load_to_run(f"{version}-control.ingot")
    last, each, positions = exe.run({"count": np.array(3), "x": np.array([1, 0, -2], np.float32)})
    assert last.tolist() == [8, 0, -16]
    assert each.tolist() == [[2, 0, -4], [4, 0, -8], [8, 0, -16]]
    assert positions.tolist() == [[0, 2]]


def test_format_1_for_a_miscompiled_chip_opens_but_must_be_compiled_again():
    source = FOLDER / "1-gfx942.ingot"
    for _ in range(2):
        with pytest.warns(UserWarning, match="must be compiled again.*hip:gfx942") as said:
            exe = ingot.load(source)
        assert [it.filename for it in said] == [__file__]
        assert (exe.target, exe.inputs[0].dims, exe.kernels[0].family) == ("hip:gfx942", (16, 16), "contract")
        with pytest.raises(ingot.Error, match="must be compiled again"):
            exe.run({"x": np.ones((16, 16), np.float16)})
        source = exe.to_bytes()
        assert version_of(source) == 1


def test_the_driver_reads_such_a_file_and_does_not_mend_it(tmp_path):
    copy = tmp_path / "copy.ingot"
    saved = attempt(BUILD / "bin/ingot", "compile", FOLDER / "1-gfx942.ingot", "-o", copy)
    assert saved.returncode == 0
    assert "must be compiled again" in saved.stderr
    read, ran = (attempt(BUILD / "bin/ingot", command, copy) for command in ("read", "run"))
    assert "contract kernel" in read.stdout
    assert (read.returncode, read.stderr.count("must be compiled again")) == (0, 1)
    assert ran.returncode != 0
    assert ran.stderr.count("must be compiled again") == 2


@pytest.mark.filterwarnings("error")
def test_other_files_load_in_silence():
    product = ingot.parse_text((FOLDER / "1-gfx942.txt").read_text())
    assert ingot.load(product.compile("hip:gfx942").to_bytes()).target == "hip:gfx942"
    assert ingot.load(FOLDER / "1-gfx1100.ingot").target == "hip:gfx1100"


@pytest.mark.parametrize("version", [1, 2])
def test_only_format_2_asks_the_device_for_its_multiprocessors(version):
    path = FOLDER / f"{version}-sm_90a.ingot"
    assert ingot.load(path).target == "cuda:sm_90a"
    assert (b"#multiprocessors" in path.read_bytes()) == (version == 2)


@pytest.mark.gpu
@pytest.mark.parametrize("version", [1, 2])
def test_a_persistent_product_on_hopper(version):
    exe = ingot.load(FOLDER / f"{version}-sm_90a.ingot")
    if ingot.resolve_target("gpu") != exe.target:
        pytest.skip(f"its code is for {exe.target}")
    for batch in 3, 1000:
        x = np.random.default_rng(batch).integers(-2, 3, (batch, 64, 64)).astype(np.float32)
        np.testing.assert_array_equal(exe.run({"x": x.astype(np.float16)})[0], x @ x)

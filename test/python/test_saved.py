"""Saved executables, from Python and the driver."""

import os
import resource
import signal
import struct
import subprocess
import sys

import numpy as np
import onnx
import pytest

import ingot
from api_models import TABLE, check_classifier, classifier, compiled, embedding, sample
from programs import BUILD, attempt
from test_driver import as_json, driver, refuses, succeeds


@pytest.fixture
def source(tmp_path):
    (tmp_path / "model.onnx").write_bytes(classifier())
    return tmp_path / "model.onnx"


@pytest.fixture
def file(tmp_path):
    compiled(classifier(), "cpu").save(tmp_path / "model.ingot")
    return tmp_path / "model.ingot"


@pytest.mark.parametrize("target", ["cpu", "sim:sm_90a", pytest.param("gpu", marks=pytest.mark.gpu)])
def test_a_loaded_executable_is_the_one_that_was_saved(tmp_path, target):
    exe = compiled(classifier(), target)
    exe.save(tmp_path / "m.ingot")
    assert (tmp_path / "m.ingot").read_bytes() == exe.to_bytes()
    for loaded in ingot.load(tmp_path / "m.ingot"), ingot.load(exe.to_bytes()):
        for name in "target", "inputs", "outputs", "kernels", "metadata":
            assert getattr(loaded, name) == getattr(exe, name)
        assert loaded.to_bytes() == exe.to_bytes()
        for batch in 0, 1, 9:
            check_classifier(loaded.run({"x": sample(batch)}), sample(batch))


def test_a_loaded_executable_still_names_a_fault():
    loaded = ingot.load(compiled(embedding(), "cpu").to_bytes())
    np.testing.assert_array_equal(loaded.run({"ids": np.array([4, 0])})[0], TABLE[[4, 0]])
    with pytest.raises(ingot.Error, match=r"embed.*out of range"):
        loaded.run({"ids": np.array([5])})


def test_a_file_in_use_can_be_saved_over(file):
    exe = ingot.load(file)
    compiled(embedding(), "cpu").save(file)
    check_classifier(exe.run({"x": sample(3)}), sample(3))
    exe.save(file)
    check_classifier(ingot.load(file).run({"x": sample(3)}), sample(3))


def test_a_file_for_an_absent_gpu_can_be_made_and_inspected_but_not_run(source, tmp_path):
    target = "hip:gfx90a" if as_json("targets")["default"] != "hip:gfx90a" else "cuda:sm_80"
    succeeds("compile", source, "--target", target, "-o", tmp_path / "gpu.ingot")
    assert as_json("params", tmp_path / "gpu.ingot")["target"] == target
    assert any(word in refuses("run", tmp_path / "gpu.ingot") for word in ("no usable", target.partition(":")[2]))


def test_each_level_of_processors_gives_the_right_numbers():
    levels = [it["name"] for it in as_json("targets")["targets"] if it["name"].startswith("cpu:") and it["runs_here"]]
    if not levels:
        pytest.skip("this architecture has no levels")
    for level in levels:
        check_classifier(ingot.load(compiled(classifier(), level).to_bytes()).run({"x": sample(5)}), sample(5))
    with pytest.raises(ingot.Error, match=r"no level .*'z80'"):
        compiled(classifier(), "cpu:z80")


def test_bad_files_are_refused_by_name(file, source, tmp_path):
    good = file.read_bytes()
    cases = {
        "is empty": b"",
        "not a saved executable": source.read_bytes(),
        "newer format 99": good[:8] + struct.pack("<I", 99) + good[12:],
        "cut short": good[:-1],
        "header fails its checksum": good[:40] + bytes([good[40] ^ 1]) + good[41:],
        "weights at byte": good[:-1] + bytes([good[-1] ^ 1]),
        "bytes too many": good + b"more",
    }
    for reason, contents in cases.items():
        file.write_bytes(contents)
        with pytest.raises(ingot.Error, match=f"model.ingot: .*{reason}"):
            ingot.load(file)
        assert reason in refuses("run", file)
    os.mkfifo(tmp_path / "pipe.ingot")
    for path in tmp_path / "absent.ingot", tmp_path, tmp_path / "pipe.ingot":
        with pytest.raises(ingot.Error, match=f"{path.name}: cannot read"):
            ingot.load(path)


def test_wrong_arguments_are_errors(file, tmp_path):
    exe = ingot.load(file)
    os.mkfifo(tmp_path / "pipe")
    for call, reason in [
        (lambda: exe.save(3), "must be a path"),
        (lambda: exe.save(tmp_path / "absent/m.ingot"), "No such file"),
        (lambda: exe.save(tmp_path), "a folder"),
        (lambda: exe.save(tmp_path / "pipe"), "a pipe"),
        (lambda: compiled(classifier(), "ref").save(file), "ref has no code"),
        (lambda: ingot.load(None), "must be a path"),
        (lambda: ingot.load(file, device=-1), "device must be"),
        (lambda: ingot.load(file, device=1).run({"x": sample(1)}), "no cpu device 1"),
    ]:
        with pytest.raises(ingot.Error, match=reason):
            call()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["model.ingot", "pipe"]


def test_saving_follows_a_link_and_keeps_permissions(file, tmp_path):
    file.chmod(0o600)
    (tmp_path / "link").symlink_to(file.name)
    compiled(embedding(), "cpu").save(tmp_path / "link")
    assert (tmp_path / "link").is_symlink()
    assert file.stat().st_mode & 0o777 == 0o600
    assert ingot.load(file).inputs[0].name == "ids"


@pytest.mark.parametrize("outcome", [signal.SIG_DFL, signal.SIG_IGN], ids=["killed", "disk full"])
def test_a_save_that_stops_midway_leaves_the_old_file(file, tmp_path, outcome):
    """Past a limit on the size of files, a write kills the process, or fails if it ignores the signal."""
    old = tmp_path / "folder/old.ingot"
    old.parent.mkdir()
    compiled(embedding(), "cpu").save(old)
    before = old.read_bytes()

    def limit():
        signal.signal(signal.SIGXFSZ, outcome)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (file.stat().st_size // 2,) * 2)

    result = attempt(BUILD / "bin/ingot", "compile", file, "-o", old, preexec_fn=limit)
    assert old.read_bytes() == before
    if outcome == signal.SIG_DFL:
        assert result.returncode == -signal.SIGXFSZ
    else:
        assert result.returncode == 2
        assert "old.ingot: cannot write" in result.stderr
        assert list(old.parent.iterdir()) == [old]


def test_readers_see_a_whole_file_while_another_process_saves(file, tmp_path):
    compiled(embedding(), "cpu").save(tmp_path / "other.ingot")
    script = "import ingot, sys\nboth = [ingot.load(it) for it in sys.argv[1:]]\n"
    script += "for i in range(40): both[i % 2].save(sys.argv[1])"
    command = [sys.executable, "-c", script, file, tmp_path / "other.ingot"]
    with subprocess.Popen(command, env={**os.environ, "PYTHONPATH": str(BUILD / "python")}) as writer:
        while writer.poll() is None:
            assert ingot.load(file).inputs[0].name in ("x", "ids")
    assert writer.returncode == 0


def test_every_command_takes_a_saved_file(source, tmp_path):
    file = tmp_path / "no_extension"
    assert as_json("compile", source, "--cpu", "-o", file)["files"] == [{"path": str(file)}]
    assert "executable for cpu" in succeeds("read", file)
    assert as_json("params", file)["inputs"] == as_json("params", source)["inputs"]
    assert as_json("compile", file)["kernels"] == as_json("compile", source, "--cpu")["kernels"]
    assert as_json("perf", file, "-n", 2)["iterations"] == 2
    for sizes in ["--dim-param", "@batch", 3], ["--input-dim", "@x", 3, 24]:
        assert as_json("run", file, *sizes)["outputs"] == as_json("run", source, "--cpu", *sizes)["outputs"]
    assert as_json("verify", file, "--source", source)["passed"]

    x = sample(2)
    (tmp_path / "input_0.pb").write_bytes(onnx.numpy_helper.from_array(x).SerializeToString())
    for offset, status in (0, 0), (0.01, 1):
        for i, y in enumerate(compiled(classifier(), "ref").run({"x": x})):
            (tmp_path / f"output_{i}.pb").write_bytes(onnx.numpy_helper.from_array(y + offset).SerializeToString())
        assert driver("verify", file, "--test-data", tmp_path).returncode == status


def test_generated_indices_are_in_range_for_a_saved_file(tmp_path):
    compiled(embedding(), "cpu").save(tmp_path / "m.ingot")
    succeeds("run", tmp_path / "m.ingot", "--dim-param", "@n", 200, "--output-dir", tmp_path)
    np.testing.assert_array_equal(np.unique(np.load(tmp_path / "rows.npy"), axis=0), TABLE)


def test_the_driver_refuses_what_a_saved_file_cannot_do(file, source):
    assert "--fp16 needs the program" in refuses("run", file, "--fp16")
    assert "--optimize needs the program" in refuses("read", file, "--optimize")
    assert "compiled for cpu, not for gpu" in refuses("run", file, "--gpu")
    assert "no size named 'nonsense'" in refuses("run", file, "--dim-param", "@nonsense", 3)
    assert "--input-dim gives [3, 25]" in refuses("run", file, "--input-dim", "@x", 3, 25)
    assert "--source" in refuses("verify", file)
    assert "would overwrite the model" in refuses("compile", source, "-o", source)
    assert source.read_bytes() == classifier()

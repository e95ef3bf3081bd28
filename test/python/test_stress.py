"""Many threads, many calls, no memory left, and Ctrl-C."""

import os
import signal
import subprocess
import time

import pytest

import ingot
from programs import BUILD, ROOT, attempt, run

STRESS = BUILD / "bin/ingot_stress"
ON_BOTH = pytest.mark.parametrize("where", ["cpu", pytest.param("gpu", marks=pytest.mark.gpu)])


def saved(folder, target):
    ingot.parse_text((ROOT / "tools/stress/model.txt").read_text()).compile(target).save(folder / "model.ingot")
    return folder / "model.ingot"


@ON_BOTH
def test_sixteen_threads_give_the_results_of_one(tmp_path, where):
    assert "16000 calls on 16 threads gave the same bits" in run(STRESS, saved(tmp_path, where), "threads", 1000)


def test_sixteen_threads_are_clean_under_thread_sanitizer(tmp_path):
    run("cmake", "--build", BUILD, "--target", "ingot_stress_tsan", "-j", jobs())
    result = attempt(BUILD / "bin/ingot_stress_tsan", saved(tmp_path, "cpu"), "threads", 40)
    assert (result.returncode, result.stderr) == (0, "")
    assert "640 calls on 16 threads" in result.stdout


def jobs():
    return os.environ.get("CMAKE_BUILD_PARALLEL_LEVEL", len(os.sched_getaffinity(0)))


@ON_BOTH
def test_a_million_calls_over_changing_sizes_leak_nothing(tmp_path, where):
    assert "1000000 calls grew" in run(STRESS, saved(tmp_path, where), "calls", 1_000_000)


@pytest.mark.gpu
def test_a_session_goes_on_after_the_gpu_ran_out_of_memory(tmp_path):
    assert run(STRESS, saved(tmp_path, "gpu"), "exhaust", 2).count("refused with: out of memory") == 2


def test_ctrl_c_stops_the_driver_in_a_compile(tmp_path):
    """A different size for each softmax makes hundreds of kernels, and the cache shows how many were built."""
    count = 600
    lines = [f'x{i} = @param "x{i}" : float[3, {i + 2}]  y{i} = softmax{{axis=1}}(x{i})' for i in range(count)]
    (tmp_path / "long.txt").write_text("\n".join([*lines, f"@return({', '.join(f'y{i}' for i in range(count))})"]))
    (tmp_path / "old.ingot").write_bytes(b"old")
    cache = tmp_path / "cache"
    with subprocess.Popen(
        [BUILD / "bin/ingot", "compile", tmp_path / "long.txt", "--cpu", "-o", tmp_path / "old.ingot"],
        env={**os.environ, "INGOT_CACHE_DIR": str(cache), "TMPDIR": str(tmp_path)},
        # A shell starts a background job, such as CI may be, with the signal ignored.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        while process.poll() is None and not any(cache.glob("*/*")):
            time.sleep(0.005)
        process.send_signal(signal.SIGINT)
    assert process.returncode == -signal.SIGINT
    assert len(list(cache.glob("*/*"))) < count
    assert (tmp_path / "old.ingot").read_bytes() == b"old"

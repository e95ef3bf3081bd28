"""Ingot as a guest in the caller's process: its signals, stacks, forks, threads and temporary folder."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

import ingot
from onnx_graphs import make_model, node, tensor_info
from test_driver import refuses, succeeds

PRELUDE = """
import os, signal, sys, threading, time
import numpy as np
import ingot

NEGATE = 'a = @param "a" : float[n]  b = neg(a)'
PRODUCT = 'a = @param "a" : float[m, k]  b = transpose{permutation=[1, 0]}(a)  c = dot(a, b)'

def multiply(exe):
    assert (exe.run({"a": np.ones((300, 256), "f")})[0] == 256).all()

def workers():
    names = []
    for task in os.listdir("/proc/self/task"):
        try:
            names.append(open(f"/proc/self/task/{task}/comm").read())
        except OSError:
            pass
    return names.count("ingot-worker\\n")

def settles_at(count):
    for _ in range(2000):
        if workers() == count:
            return True
        time.sleep(0.005)
    return False
"""


def run_script(script, *arguments, **variables):
    """In a process of its own, since each of these changes or may kill it."""
    inherited = {name: value for name, value in os.environ.items() if name != "INGOT_NUM_THREADS"}
    environment = inherited | {"PYTHONPATH": str(Path(ingot.__file__).parent.parent)} | variables
    command = [sys.executable, "-c", PRELUDE + script, *map(str, arguments)]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=60, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout


SIGNALS = """
import ctypes
libc = ctypes.CDLL(None)

def state():
    handlers = []
    for number in sorted(signal.valid_signals()):
        action = (ctypes.c_size_t * 32)()
        libc.sigaction(number, None, action)
        handlers.append(action[0])
    stack = (ctypes.c_size_t * 3)()
    libc.sigaltstack(None, stack)
    return handlers, list(stack), signal.pthread_sigmask(signal.SIG_BLOCK, [])

signal.signal(signal.SIGUSR1, lambda *_: None)
before = state()
for target in "ref", "cpu", "sim:sm_90a", "cuda:sm_80", "hip:gfx942":
    exe = ingot.parse_text(NEGATE).compile(target, use_cache=False)
    if not target.startswith(("cuda", "hip")):
        exe.run({"a": np.ones(4, "f")})
    assert state() == before, target
"""


def test_signals_stay_as_they_were_for_every_target():
    run_script(SIGNALS)


BLOCKED = """
multiply(ingot.parse_text(PRODUCT).compile("cpu"))
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
os.kill(os.getpid(), signal.SIGTERM)
time.sleep(0.05)
assert signal.sigtimedwait([signal.SIGTERM], 5).si_signo == signal.SIGTERM
"""


def test_a_signal_that_the_caller_waits_for_does_not_go_to_a_worker():
    run_script(BLOCKED, INGOT_NUM_THREADS="3", OPENBLAS_NUM_THREADS="1")


SMALL_STACK = """
done = []

def work():
    for target in "cpu", "ref":
        multiply(ingot.parse_text(PRODUCT).compile(target, use_cache=False))
    for target in "cpu", "sim:gfx942":
        exe = ingot.load(ingot.parse_onnx(sys.argv[1]).compile(target, use_cache=False).to_bytes())
        done.append(exe.run({"x": np.ones(2, "f")})[0].tolist())

threading.stack_size(64 << 10)
thread = threading.Thread(target=work)
thread.start()
thread.join()
assert done == [[1, 1]] * 2
"""


def write_chain(path, length):
    nodes = [node("Neg", f"x{i or ''}", f"x{i + 1}") for i in range(length)]
    onnx.save(make_model(nodes, [tensor_info("x", ["n"], np.float32)], [f"x{length}"], {}), path)
    return path


def test_a_thread_with_a_small_stack_parses_compiles_loads_and_runs(tmp_path):
    run_script(SMALL_STACK, write_chain(tmp_path / "m.onnx", 40))


# The alarm comes once the work has begun. The time is the process's own, so a busy machine does not add to it.
INTERRUPTED = """
def expect_stop(work):
    signal.signal(signal.SIGPROF, signal.default_int_handler)
    start = time.process_time()
    signal.setitimer(signal.ITIMER_PROF, 0.05)
    try:
        work()
    except KeyboardInterrupt:
        assert time.process_time() - start < 1.5
    else:
        raise AssertionError("it ended by itself")

LOOP = '''x = @param "x" : float[4]  k = @param "k" : int64[]
    known = read_sizes{defines=[trips]}(k)
    body = @module { p = @param "p" : float[4]  q = neg(p) }
    all = loop{trips=trips, carried=1, defines=[i]}(x) [body]  y = get_tuple_elem(all)'''
"""
LONG_WORK = {
    "a loop": """
for target in "cpu", "ref":
    exe = ingot.parse_text(LOOP).compile(target)
    expect_stop(lambda: exe.run({"x": np.ones(4, "f"), "k": np.int64(10**8)}))
    assert exe.run({"x": np.ones(4, "f"), "k": np.int64(3)})[0].tolist() == [-1] * 4
""",
    "one kernel": """
for target, rows in ("cpu", 12000), ("ref", 2500):
    exe, a = ingot.parse_text(PRODUCT).compile(target), np.ones((rows, 2500), "f")
    expect_stop(lambda: exe.run({"a": a}))
    multiply(exe)
""",
    "a parse": """
text = 'x0 = @param "x" : float[n] ' + " ".join(f"x{i + 1} = neg(x{i})" for i in range(1_000_000))
expect_stop(lambda: ingot.parse_text(text))
""",
    "the passes": """
program = ingot.parse_text('x0 = @param "x" : float[n] ' + " ".join(f"x{i + 1} = exp(x{i})" for i in range(300)))
expect_stop(lambda: ingot.run_passes(program, ["eliminate_common_subexpression"] * 20_000))
assert str(program).count("exp") == 300
""",
}


@pytest.mark.parametrize("work", LONG_WORK)
def test_ctrl_c_stops(work):
    run_script(INTERRUPTED + LONG_WORK[work], INGOT_NUM_THREADS="2")


FORKED = """
exe = ingot.parse_text(PRODUCT).compile("cpu", use_cache=False)
multiply(exe)
if (child := os.fork()) == 0:
    multiply(exe)
    multiply(ingot.parse_text(PRODUCT).compile("cpu", use_cache=False))
    os._exit(0 if len(os.listdir("/proc/self/task")) == 3 else 1)
assert os.waitpid(child, 0)[1] == 0
multiply(exe)
"""


def test_a_forked_worker_has_threads_of_its_own():
    run_script(FORKED, INGOT_NUM_THREADS="3")


THREADS = """
assert ingot.get_threads() == 4
exe = ingot.parse_text(PRODUCT).compile("cpu")
a = np.random.default_rng(0).standard_normal((300, 256), "f")
[first] = exe.run({"a": a})
assert settles_at(3)
for count in 1, 6, 2:
    ingot.set_threads(count)
    assert np.array_equal(exe.run({"a": a})[0], first)
    assert ingot.get_threads() == count and settles_at(count - 1)
"""


def test_the_number_of_threads_can_be_set_and_changes_no_bit():
    run_script(THREADS, INGOT_NUM_THREADS="4")


def test_the_default_is_the_cores_that_the_process_may_use():
    assert run_script("os.sched_setaffinity(0, [min(os.sched_getaffinity(0))]); print(ingot.get_threads())") == "1\n"


@pytest.mark.parametrize("count", [0, -1, 5000, 2**70, 1.5, "2"])
def test_a_bad_number_of_threads_is_refused(count):
    before = ingot.get_threads()
    with pytest.raises(ingot.Error, match="number of threads"):
        ingot.set_threads(count)
    assert ingot.get_threads() == before


def test_the_driver_takes_a_number_of_threads(tmp_path, monkeypatch):
    model = write_chain(tmp_path / "m.onnx", 1)
    monkeypatch.setenv("INGOT_NUM_THREADS", "many")
    assert "INGOT_NUM_THREADS is 'many'" in refuses("run", model, "--cpu")
    succeeds("compile", model, "--cpu", "--threads", 3, "-o", tmp_path / "m.ingot")
    succeeds("run", tmp_path / "m.ingot", "--threads", 1)
    assert "from 1 to 4096, not 0" in refuses("run", model, "--cpu", "--threads", 0)


def test_a_compile_needs_no_temporary_folder(tmp_path):
    script = """
multiply(ingot.parse_text(PRODUCT).compile("cpu", use_cache=False))
ingot.parse_text(NEGATE).compile("hip:gfx942", use_cache=False)
"""
    run_script(script, TMPDIR=str(tmp_path / "absent"))

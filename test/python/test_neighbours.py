"""Ingot beside other libraries and threads: import orders, type stubs, the GIL, and JAX's and CuPy's tensors."""

import ast
import os
import re
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

import ingot
from api_models import check_classifier, classifier, compiled, sample

PACKAGE = Path(ingot.__file__).parent
ENVIRONMENT = os.environ | {"PYTHONPATH": str(PACKAGE.parent)}

# Each library then does what needs its own LLVM, Protobuf or threads.
USE_ALL = """
import importlib, sys
for name in sys.argv[2:]:
    importlib.import_module(name)
import numpy, onnx, onnxruntime, torch, triton, ingot
from triton._C.libtriton import ir, llvm

llvm.init_targets()
ir.load_dialects(ir.context())
x = torch.randn(3, 24)
model = onnx.load(sys.argv[1]).SerializeToString()
expected = onnxruntime.InferenceSession(model).run(None, {"x": (x @ torch.eye(24)).numpy()})
ingot.parse_onnx(model).compile("cuda:sm_90a")
numpy.testing.assert_allclose(ingot.parse_onnx(model).compile("cpu").run({"x": x})[0], expected[0], atol=1e-6)
"""
OTHERS = ["torch", "triton", "onnx", "onnxruntime"]


def orders():
    """Ingot at each place among the others, in both directions. Two of those put it before and after each."""
    for others in (OTHERS, OTHERS[::-1]):
        for place in range(len(others) + 1):
            names = [*others[:place], "ingot", *others[place:]]
            marks = [] if (place, others[0]) in ((0, "torch"), (4, "onnxruntime")) else [pytest.mark.slow]
            yield pytest.param(names, id="-".join(names), marks=marks)


@pytest.mark.parametrize("names", list(orders()))
def test_it_loads_beside_others_in_any_order(tmp_path, names):
    import onnx

    model = onnx.load_from_string(classifier())
    model.ir_version = 10
    onnx.save(model, tmp_path / "model.onnx")
    command = [sys.executable, "-c", USE_ALL, tmp_path / "model.onnx", *names]
    result = subprocess.run(command, env=ENVIRONMENT, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr


def test_importing_it_brings_in_none_of_them():
    check = f"import sys, ingot; assert not sys.modules.keys() & {set(OTHERS)}"
    subprocess.run([sys.executable, "-c", check], env=ENVIRONMENT, check=True)


def declared(body):
    """From each name that a stub declares to its node."""
    names = {}
    for node in body:
        if isinstance(node, ast.AnnAssign):
            names[node.target.id] = node
        elif isinstance(node, ast.Assign):
            names[node.targets[0].id] = node
        elif isinstance(node, ast.ClassDef | ast.FunctionDef):
            names[node.name] = node
    return names


def differences(body, native, path):
    stub = declared(body)
    public = {name for name in vars(native) if not name.startswith("_")}
    yield from (f"{path}.{name} is not in the stub" for name in public - stub.keys())
    for name, node in stub.items():
        if not hasattr(native, name):
            yield f"{path}.{name} is only in the stub"
        elif isinstance(node, ast.ClassDef):
            yield from differences(node.body, getattr(native, name), f"{path}.{name}")
        elif isinstance(node, ast.AnnAssign | ast.Assign) == callable(getattr(native, name)):
            yield f"{path}.{name} is a function in only one of them"
        elif isinstance(node, ast.FunctionDef) and not hasattr(object, name):
            # nanobind states each overload's signature as a line of a stub.
            lines = [re.sub(r"\\=?\d+", "...", it[0]) for it in getattr(native, name).__nb_signature__]
            counts = [len(re.findall(r"\bself\b|\w+: ", line.partition(" -> ")[0])) for line in lines]
            if sum(isinstance(it, ast.arg) for it in ast.walk(node.args)) not in counts:
                yield f"{path}.{name} takes other arguments: {lines}"


def test_the_stub_has_the_modules_names_and_arguments():
    stub = ast.parse((PACKAGE / "_native.pyi").read_text())
    assert list(differences(stub.body, ingot._native, "_native")) == []
    assert (PACKAGE / "py.typed").exists()


def lets_another_thread_run(action):
    """With so long a switch interval, a waiting thread runs only when this one gives the GIL up."""
    go, ran = threading.Event(), []
    other = threading.Thread(target=lambda: (go.wait(), ran.append(True)))
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        other.start()
        go.set()
        # The other thread may be slow to wake.
        return any((action(), ran)[1] for _ in range(200))
    finally:
        sys.setswitchinterval(interval)
        other.join()


def test_compiling_and_running_release_the_gil():
    program, exe, x = ingot.parse_onnx(classifier()), compiled(classifier(), "cpu"), sample(20000)
    outputs = dict(zip(["scores", "negated"], exe.run({"x": x}), strict=True))
    assert not lets_another_thread_run(lambda: sum(range(1000)))
    assert lets_another_thread_run(lambda: program.compile("cpu"))
    assert lets_another_thread_run(lambda: exe.run({"x": x}, outputs))


def test_jax_arrays_are_read_where_they_lie():
    jax = pytest.importorskip("jax")
    with jax.default_device(jax.devices("cpu")[0]):
        x = jax.numpy.asarray(sample(5)) * 2
    assert ingot._call.Call("cpu", None, (), None).view(x, "x").address == x.unsafe_buffer_pointer()
    check_classifier(compiled(classifier(), "cpu").run({"x": x}), 2 * sample(5))


@pytest.mark.gpu
@pytest.mark.parametrize("library", ["jax.numpy", "cupy"])
def test_a_call_waits_for_its_input_and_its_result_is_shared(library):
    xp = pytest.importorskip(library)
    if library != "cupy" and xp.zeros(1).device.platform == "cpu":
        pytest.skip("this JAX has no GPU")
    exe, block = compiled(classifier(), "gpu"), xp.ones((4096, 4096), np.float32)
    for _ in range(2):
        late = xp.asarray(sample(8)) * ((block @ block @ block)[:8, :24] / 4096**2)
        results = exe.run({"x": late})
        shared = [xp.from_dlpack(it) for it in results]
        check_classifier([np.array(it.tolist(), np.float32) for it in shared], sample(8))
    address = shared[0].data.ptr if library == "cupy" else shared[0].unsafe_buffer_pointer()
    assert address == results[0]._argument.address


@pytest.mark.gpu
def test_a_call_runs_on_cupys_current_stream():
    cupy = pytest.importorskip("cupy")
    exe, block = compiled(classifier(), "gpu"), cupy.ones((4096, 4096), np.float32)
    x, negated = cupy.asarray(sample(8)), cupy.zeros((8, 24), np.float32)
    exe.run({"x": x})
    block @ block
    cupy.cuda.Device().synchronize()
    with cupy.cuda.Stream(non_blocking=True) as stream:
        late = x * ((block @ block @ block)[:8, :24] / 4096**2)
        scores, written = exe.run({"x": late}, outputs={"negated": negated})
        assert scores._writer[1] == stream.ptr
        assert written is negated
        check_classifier([cupy.from_dlpack(scores).get(), negated.get()], sample(8))


# Each kernel that is built becomes a file in the cache, which shows how far the compile got.
INTERRUPT = """
import os, signal, sys, threading, time
import ingot

def built():
    return sum(len(files) for _, _, files in os.walk(os.environ["INGOT_CACHE_DIR"]))

def interrupt():
    while built() < 5:
        time.sleep(0.005)
    os.kill(os.getpid(), signal.SIGINT)

kernels = [f'x{i} = @param "x{i}" : float[n, {i + 2}] y{i} = softmax(x{i})' for i in range(200)]
program = ingot.parse_text(" ".join(kernels) + f"@return({', '.join(f'y{i}' for i in range(200))})")
signal.signal(signal.SIGINT, signal.default_int_handler)
threading.Thread(target=interrupt, daemon=True).start()
try:
    program.compile("cpu")
except KeyboardInterrupt:
    print(built(), ingot.parse_text('x = @param "x" : float[2] y = neg(x)').compile("cpu").target)
"""


def test_ctrl_c_stops_a_compile_and_the_process_goes_on(tmp_path):
    environment = ENVIRONMENT | {"INGOT_CACHE_DIR": str(tmp_path)}
    done = subprocess.run(
        [sys.executable, "-c", INTERRUPT], env=environment, capture_output=True, text=True, check=True
    )
    kernels_built, target = done.stdout.split()
    assert (int(kernels_built) < 200, target) == (True, "cpu")

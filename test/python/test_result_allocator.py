"""Results whose sizes depend on data come from PyTorch's allocator, in a call with its tensors."""

import weakref

import numpy as np
import pytest

import ingot
from ingot._call import Call
from onnx_graphs import make_model, node, tensor_info

X = np.float32([[0, 1, 2], [3, 0, 0]])


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


def nonzero(target):
    model = make_model([node("NonZero", "x", "y")], [tensor_info("x", ["n", 3])], ["y"])
    return ingot.parse_onnx(model.SerializeToString()).compile(target)


def run_with(exe, make):
    """The call that `run` makes for a GPU, with the host as the device."""
    arguments = exe._view_inputs(Call("cpu", None, [X], None), {"x": X})
    return exe._take_session(0)[0].run_to_allocated(arguments, 0, make)


def test_a_result_lies_in_the_allocators_memory_and_alone_keeps_it(torch):
    made = []

    def make(size):
        memory = torch.empty(size + 256, dtype=torch.uint8)
        memory = memory[-memory.data_ptr() % 256 :]
        made.append(weakref.ref(memory))
        return memory

    exe = nonzero("cpu")
    [y] = run_with(exe, make)
    assert [it().data_ptr() for it in made] == [y.address]
    np.testing.assert_array_equal(made[0]()[:48].view(torch.int64).view(y.shape), np.nonzero(X))
    del y
    assert made[0]() is None


def test_an_allocator_that_fails_leaves_the_executable_usable(torch):
    exe = nonzero("cpu")
    with pytest.raises(ZeroDivisionError):
        run_with(exe, lambda size: size // 0)
    with pytest.raises(ingot.Error, match="at a multiple of 256"):
        run_with(exe, lambda size: torch.empty(size + 1, dtype=torch.uint8)[1:])
    np.testing.assert_array_equal(exe.run({"x": X})[0], np.nonzero(X))


@pytest.mark.gpu
def test_results_on_a_gpu_are_pytorchs_own(torch):
    exe, x = nonzero("gpu"), torch.tensor(X, device="cuda")
    before = torch.cuda.memory_allocated()
    results = [exe.run({"x": x})[0], exe.run({"x": x[:1]})[0], exe.run({"x": x}, stream=torch.cuda.Stream())[0]]
    assert torch.cuda.memory_allocated() > before
    assert [it.T.tolist() for it in results] == [it.nonzero().tolist() for it in [x, x[:1], x]]
    assert exe.run({"x": x * 0})[0].shape == (2, 0)
    del results
    assert torch.cuda.memory_allocated() == before

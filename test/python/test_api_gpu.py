"""The Python API with tensors on the GPU."""

import numpy as np
import pytest

import ingot
from api_models import Foreign, check_classifier, classifier, compiled, embedding, sample, transposition

pytestmark = pytest.mark.gpu


@pytest.fixture
def torch():
    """It takes seconds to import, so that is left until a test needs it."""
    return pytest.importorskip("torch")


@pytest.fixture
def exe():
    return compiled(classifier(), "gpu")


@pytest.fixture
def gpu_sample(torch):
    return lambda batch, seed=0: torch.tensor(sample(batch, seed), device="cuda")


def check(results, x):
    check_classifier([it.cpu().numpy() for it in results], x.cpu().numpy())


def keep_busy(torch):
    """Queues some milliseconds of work, so that anything that does not wait for the current stream runs too early."""
    block = torch.ones(4096, 4096, device="cuda")
    for _ in range(4):
        block @ block


def test_queued_calls_with_changing_sizes_and_pointers(exe, gpu_sample):
    inputs = [gpu_sample(batch, seed) for seed, batch in enumerate([4, 4, 9, 0, 3000, 4, 1, 9])]
    results = [exe.run({"x": x}) for x in inputs]
    for x, its_results in zip(inputs, results, strict=True):
        assert all(it.is_cuda for it in its_results)
        check(its_results, x)


@pytest.mark.parametrize(
    "view",
    [
        lambda x: x.T.contiguous().T,
        lambda x: x[::3],
        lambda x: x[:1].expand(7, 24),
        lambda x: x.flatten()[1:241].view(10, 24),
    ],
    ids=["transposed", "stepped", "broadcast", "misaligned"],
)
def test_any_layout_is_read(exe, gpu_sample, view):
    x = view(gpu_sample(30))
    check(exe.run({"x": x}), x)


def test_a_misaligned_output_is_written_and_nothing_beside_it(exe, gpu_sample, torch):
    x, memory = gpu_sample(5), torch.zeros(82, device="cuda")
    check(exe.run({"x": x}, outputs={"scores": memory[1:81].view(5, 16)}), x)
    assert memory[0] == memory[81] == 0


def test_a_call_runs_on_the_current_stream(exe, gpu_sample, torch):
    x, late = gpu_sample(64), gpu_sample(64, 1)
    exe.run({"x": x})
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        keep_busy(torch)
        x.copy_(late)
        check(exe.run({"x": x}), late)


def test_a_given_stream_follows_the_current_one(exe, gpu_sample, torch):
    x, late, stream = gpu_sample(64), gpu_sample(64, 1), torch.cuda.Stream()
    keep_busy(torch)
    x.copy_(late)
    results = exe.run({"x": x}, stream=stream)
    stream.synchronize()
    check(results, late)


def test_calls_on_several_streams_do_not_mix_their_scratch(exe, gpu_sample, torch):
    inputs = [gpu_sample(20000, seed) for seed in range(6)]
    streams = [torch.cuda.Stream() for _ in inputs]
    keep_busy(torch)
    results = [exe.run({"x": x}, stream=stream) for x, stream in zip(inputs, streams, strict=True)]
    exe.synchronize()
    for x, its_results in zip(inputs, results, strict=True):
        check(its_results, x)


def test_a_captured_call_replays_after_other_calls(exe, gpu_sample, torch):
    x, graph = gpu_sample(8).T.contiguous().T, torch.cuda.CUDAGraph()
    exe.run({"x": x})
    with torch.cuda.graph(graph):
        results = exe.run({"x": x})

    exe.run({"x": gpu_sample(100000)})
    x.copy_(gpu_sample(8, 1))
    graph.replay()
    check(results, x)


def test_other_tensors_come_and_go_through_dlpack(exe, gpu_sample, torch):
    x = gpu_sample(12)[::2]
    results = exe.run({"x": Foreign(x)})
    assert [(type(it), it.shape) for it in results] == [(ingot.Tensor, (6, 16)), (ingot.Tensor, (6, 24))]
    check([torch.from_dlpack(it) for it in results], x)
    check_classifier([it.numpy() for it in exe.run({"x": results[1]})], -x.cpu().numpy())


def test_an_ingot_tensor_waits_for_the_stream_that_writes_it(exe, gpu_sample, torch):
    x, negated = gpu_sample(4), ingot.empty((4, 24), np.float32, "gpu")
    with torch.cuda.stream(torch.cuda.Stream()):
        keep_busy(torch)
        assert exe.run({"x": x}, outputs={"negated": negated})[1] is negated
    assert torch.equal(torch.from_dlpack(negated), -x)


@pytest.mark.parametrize("name", ["bool", "bfloat16", "float8_e4m3fn", "int64"])
def test_types_pass_through_dlpack(torch, name):
    x = torch.arange(12, device="cuda").view(3, 4).to(getattr(torch, name))
    exe = compiled(transposition(ingot.empty((), x.dtype).dtype), "gpu")
    y = torch.from_dlpack(exe.run({"x": Foreign(x)})[0])
    assert y.dtype == x.dtype
    assert torch.equal(y.float(), x.float().T)


def test_a_queued_calls_fault_is_reported_by_synchronize(torch):
    exe = compiled(embedding(), "gpu")
    exe.run({"ids": torch.tensor([1, 99], device="cuda")})
    with pytest.raises(ingot.Error, match="embed"):
        exe.synchronize()
    exe.synchronize()


def test_a_cpu_executable_refuses_a_gpu_tensor(gpu_sample):
    with pytest.raises(ingot.Error, match=r"input 'x': it is on .*:0, but this executable is for cpu"):
        compiled(classifier(), "cpu").run({"x": gpu_sample(1)})


def test_a_profile_times_every_kernel(exe, gpu_sample):
    assert [it.kernel for it in exe.profile({"x": gpu_sample(64)}, 3) if it.seconds > 0] == exe.kernels


@pytest.mark.parametrize(
    "spoil",
    [
        lambda x: ({"x": x[:, :23]}, None),
        lambda x: ({"x": x.half()}, None),
        lambda x: ({"z": x}, None),
        lambda x: ({"x": x}, {"scores": x.new_empty(3, 16)}),
        lambda x: ({"x": x}, {"scores": x.new_empty(16, 4).T}),
        lambda x: ({"x": x}, {"score": x.new_empty(4, 16)}),
    ],
    ids=["width", "type", "input's name", "output's shape", "output's layout", "output's name"],
)
def test_a_wrong_call_gets_one_error_with_or_without_a_stream(exe, gpu_sample, torch, spoil):
    """Without one, it starts on the short way for PyTorch's tensors."""
    x, messages = gpu_sample(4), []
    for stream in (None, torch.cuda.current_stream()):
        with pytest.raises(ingot.Error) as caught:
            exe.run(*spoil(x), stream=stream)
        messages.append(str(caught.value))
    assert messages[0] == messages[1]
    check(exe.run({"x": x}), x)
